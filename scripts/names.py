"""Scores for cross_validate.py, as in scores=[names.modality]: 1 if the caption affirms a claim of that kind."""

from medcap.contracts import Truth
from medcap.text.claims import Reader

READER = Reader()


def modality(truth: Truth, caption: str) -> float:
    return float(bool(READER.read(caption).affirmed("modality")))


def region(truth: Truth, caption: str) -> float:
    return float(bool(READER.read(caption).affirmed("region")))


def finding(truth: Truth, caption: str) -> float:
    return float(bool(READER.read(caption).affirmed("finding")))
