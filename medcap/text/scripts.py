"""Word boundaries in scripts other than Latin, which the organisers' scores cannot read."""

import unicodedata

import regex

UNSPACED = r"[\p{L}&&[\p{lb=ID}\p{lb=CJ}\p{lb=NS}\p{lb=SA}]]"
"""A letter of a script with no spaces between words, such as Chinese, Japanese or Thai. Each counts as a word."""

# Latin text uses a few Greek or Cyrillic letters as symbols, as in "TNF-α", so those count from three in a row.
# Full-width letters belong to Chinese and Japanese text.
_OTHER_WORD = regex.compile(
    r"(?V1)[\p{L}--\p{Latin}--\p{Common}--\p{Greek}--\p{Cyrillic}]|[\p{Greek}\p{Cyrillic}]{3}|[Ａ-Ｚａ-ｚ]"
)
_LATIN = regex.compile(r"\p{Latin}")
_OTHER_LETTER = regex.compile(r"(?V1)[\p{L}--\p{Latin}--\p{Common}]")
_SEPARATOR = regex.compile(rf"(?V1)[[\p{{P}}\p{{S}}]--\p{{ASCII}}]|({UNSPACED}\p{{M}}*)")


def is_latin(text: str) -> bool:
    if text.isascii():
        return True
    return not (_OTHER_WORD if _LATIN.search(text) else _OTHER_LETTER).search(text)


def spaced(text: str) -> str:
    """The text with spaces around its words, and in place of punctuation outside ASCII. Latin text is unchanged."""
    return text if is_latin(text) else _SEPARATOR.sub(r" \1 ", unicodedata.normalize("NFKC", text))
