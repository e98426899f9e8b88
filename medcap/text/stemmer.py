"""NLTK's English Snowball stemmer. Other ports stem some words differently from the organisers' BLEU."""

from collections.abc import Callable
from functools import cache


@cache
def english_stemmer() -> Callable[[str], str]:
    from nltk.stem.snowball import EnglishStemmer  # Importing NLTK takes seconds, and only stems need it.

    return EnglishStemmer().stem  # type: ignore[no-any-return]
