"""What a caption claims about an image, and whether a reference bears it out."""

from medcap.text.claims.reader import PHRASE, Claim, Reader, Reading
from medcap.text.claims.verdicts import Verdict, contradicts_itself, verdict, verdicts
from medcap.text.claims.vocabulary import FACETS, Vocabulary, load_vocabulary

__all__ = [
    "FACETS",
    "PHRASE",
    "Claim",
    "Reader",
    "Reading",
    "Verdict",
    "Vocabulary",
    "contradicts_itself",
    "load_vocabulary",
    "verdict",
    "verdicts",
]
