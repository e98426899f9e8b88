"""Scores of what a caption claims: its F1, its consistency, and whether it names a finding without support."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from medcap.contracts import Truth
from medcap.scoring.overlap import CaptionOverlap
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer
from medcap.text.claims import Claim, Reader, Reading, Vocabulary, contradicts_itself
from medcap.text.claims.verdicts import bearing


@lru_cache(maxsize=2)
def _reader(vocabulary: Vocabulary) -> Reader:
    return Reader(vocabulary)


@lru_cache(maxsize=1 << 16)
def read_claims(vocabulary: Vocabulary, text: str) -> Reading:
    """A text's claims, remembered because every score and every epoch reads the same references."""
    return _reader(vocabulary).read(text)


@lru_cache(maxsize=1 << 16)
def implied_claims(vocabulary: Vocabulary, text: str) -> frozenset[tuple[str, str, str]]:
    return _reader(vocabulary).implied(read_claims(vocabulary, text))


class ClaimF1(CaptionOverlap):
    """F1 of two sets of claims, each with the broader claims that it implies. The best reference counts."""

    def __init__(self, truth: Sequence[Truth], answers: Sequence[str], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        super().__init__(truth, answers)

    def _words(self, text: str) -> list[str]:
        return sorted(map(":".join, implied_claims(self._vocabulary, text)))


class _Judged(PairScorer):
    """`verdicts` for many pairs at once. A set of the answers' claims is an integer with one bit for each."""

    def __init__(self, truth: Sequence[Truth], answers: Sequence[str], vocabulary: Vocabulary) -> None:
        self._readings = [read_claims(vocabulary, text) for text in answers]
        self._bits: dict[Claim, int] = {}
        self._claimed = [
            sum(self._bits.setdefault(claim.unplaced, 1 << len(self._bits)) for claim in reading.claims)
            for reading in self._readings
        ]
        by_facet = defaultdict(list)
        for claim, bit in self._bits.items():
            by_facet[claim.facet].append((claim, bit))

        @cache
        def bearings(evidence: Claim) -> dict[str | None, int]:
            found: dict[str | None, int] = defaultdict(int)
            for claim, bit in by_facet[evidence.facet]:
                found[bearing(vocabulary, claim, evidence)] |= bit
            return found

        self._supported, self._contradicted = [], []
        for references in truth:
            supports = denies = allows = rivals = 0
            for text in references:
                for evidence in read_claims(vocabulary, text).claims:
                    found = bearings(evidence.unplaced)
                    supports, denies = supports | found["supports"], denies | found["denies"]
                    allows, rivals = allows | found["allows"], rivals | found["rivals"]
            self._supported.append(supports)
            self._contradicted.append((denies | rivals & ~allows) & ~supports)

    @staticmethod
    def _meet(by_image: list[int], by_answer: list[int], images: Indices, answers: Indices) -> Floats:
        pairs = zip(images.tolist(), answers.tolist(), strict=True)
        return np.array(
            [by_image[image] & by_answer[answer] != 0 for image, answer in pairs], dtype=np.float64
        )


class Consistency(_Judged):
    """1 for a caption that contradicts neither its references nor itself."""

    def __init__(self, truth: Sequence[Truth], answers: Sequence[str], vocabulary: Vocabulary) -> None:
        super().__init__(truth, answers, vocabulary)
        self._coherent = np.array([not contradicts_itself(vocabulary, reading) for reading in self._readings])

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        return np.where(
            self._coherent[answers], 1 - self._meet(self._contradicted, self._claimed, images, answers), 0
        )


class UnsupportedFindings(_Judged):
    """1 for a caption that affirms or suspects a finding which its references do not support."""

    def __init__(self, truth: Sequence[Truth], answers: Sequence[str], vocabulary: Vocabulary) -> None:
        super().__init__(truth, answers, vocabulary)
        findings = sum(bit for c, bit in self._bits.items() if c.facet == "finding" and c.status != "negated")
        self._lacking = [findings & ~supported for supported in self._supported]

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        return self._meet(self._lacking, self._claimed, images, answers)
