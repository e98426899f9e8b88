"""What the ImageCLEF organisers do to a caption before they score it."""

import re
import string
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

import regex

from medcap.text.scripts import is_latin, spaced
from medcap.text.stemmer import english_stemmer

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_DIGITS = re.compile(r"\d+")
_ROUGE_WORD = re.compile("[a-z0-9]+")
_LATIN_WORD = r"[\p{Latin}0-9][\p{Latin}0-9\p{M}]*"
_OTHER_WORD = r"[[\p{L}\p{M}]--\p{Latin}]+"
# All that NLTK's tokenizer of 2017 did to text with no ASCII punctuation. Each splits after three letters.
_CONTRACTIONS = re.compile(r"\b(?:(?:cannot|gimme|gonna|gotta|lemme)\b|wanna$)")


@cache
def stop_words() -> frozenset[str]:
    """NLTK's English stop list as it was in 2017."""
    lines = files("medcap.text").joinpath("stopwords.txt").read_text(encoding="utf-8").splitlines()
    return frozenset(line for line in lines if not line.startswith("#"))


@lru_cache(maxsize=1 << 18)
def _stems_of_word(word: str) -> tuple[str, ...]:
    pieces = _CONTRACTIONS.sub(lambda match: f" {match[0][:3]} {match[0][3:]} ", word).split()
    return tuple(english_stemmer()(piece) for piece in pieces if piece not in stop_words())


def plain_words(text: str) -> list[str]:
    """Lower-case words, with ASCII punctuation deleted."""
    return _PUNCTUATION.sub("", text.lower()).split()


def stems_2017(text: str) -> list[str]:
    """The words that BLEU counted in 2017, 2018 and 2021: stems, less stop words."""
    return [stem for word in plain_words(text) for stem in _stems_of_word(word)]


def text_2023(text: str) -> str:
    """The text that is scored from 2023: lower case, `number` for digits, no ASCII punctuation."""
    return _PUNCTUATION.sub("", _DIGITS.sub("number", text.strip().lower()))


def rouge_words(text: str, *, any_script: bool = True, accents: bool = True) -> list[str]:
    """The words that ROUGE counts. With both options off they are the organisers': the runs of a to z.

    `any_script` also reads scripts other than Latin. `accents` keeps a word such as "phổi" or "größe" whole.
    """
    if text.isascii():
        return _ROUGE_WORD.findall(text_2023(text))
    word = _LATIN_WORD if accents else _ROUGE_WORD.pattern
    if any_script and not is_latin(text):
        word, text = f"{word}|{_OTHER_WORD}", spaced(text)
    return list(
        regex.findall(f"(?V1){word}", text_2023(unicodedata.normalize("NFC", text) if accents else text))
    )
