"""Judges a caption's claims against its references, and against each other."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from medcap.text.claims.reader import Claim, Reading
from medcap.text.claims.vocabulary import Vocabulary

Verdict: TypeAlias = Literal["supported", "unsupported", "contradicted"]
Bearing: TypeAlias = Literal["supports", "denies", "allows", "rivals"]
_EXCLUSIVE = ("modality", "plane", "region", "side")


def bearing(vocabulary: Vocabulary, claim: Claim, evidence: Claim) -> Bearing | None:
    """What one claim of a reference says about a claim. A rival contradicts it unless another claim allows it."""
    facet = claim.facet
    if evidence.facet != facet:
        return None
    same_subject = facet != "side" or _same_subject(vocabulary, claim.about, evidence.about)
    if not same_subject and claim.about and evidence.about:
        return None
    broader = claim.value in vocabulary.lineage(facet, evidence.value)
    narrower = evidence.value in vocabulary.lineage(facet, claim.value)
    match claim.status, evidence.status:
        case ("affirmed", "affirmed") | ("uncertain", "affirmed" | "uncertain") if broader:
            return "supports"
        case "negated", "negated" if narrower:
            return "supports"
        case "affirmed", "negated" if narrower and not evidence.partial and facet != "side":
            return "denies"
        case "negated", "affirmed" if broader and not claim.partial and facet != "side":
            return "denies"
        case "affirmed", "affirmed" | "uncertain" if facet in _EXCLUSIVE:
            if vocabulary.compatible(facet, claim.value, evidence.value):
                return "allows"
            return "rivals" if same_subject and evidence.status == "affirmed" else None
    return None


def _same_subject(vocabulary: Vocabulary, first: str, second: str) -> bool:
    """Whether two sides belong to one finding or region, or to a broader and a narrower one."""
    if not first or not second or first == second:
        return bool(first and second)
    return any(
        first in vocabulary.lineage(facet, second) or second in vocabulary.lineage(facet, first)
        for facet in ("finding", "region")
        if vocabulary.has(facet, first) and vocabulary.has(facet, second)
    )


def verdict(vocabulary: Vocabulary, claim: Claim, evidence: Iterable[Claim]) -> Verdict:
    bearings = {bearing(vocabulary, claim, other) for other in evidence}
    if "supports" in bearings:
        return "supported"
    if "denies" in bearings or ("rivals" in bearings and "allows" not in bearings):
        return "contradicted"
    return "unsupported"


def verdicts(vocabulary: Vocabulary, caption: Reading, references: Sequence[Reading]) -> list[Verdict]:
    """One verdict for each of the caption's claims. An image's references count as one text."""
    evidence = [claim for reference in references for claim in reference.claims]
    return [verdict(vocabulary, claim, evidence) for claim in caption.claims]


def contradicts_itself(vocabulary: Vocabulary, caption: Reading) -> bool:
    """Whether a caption of one picture affirms what it denies, or names two rival modalities or planes."""
    if caption.panels:
        return False
    for claim, other in itertools.combinations(caption.claims, 2):
        found = bearing(vocabulary, claim, other)
        if found == "denies":
            return True
        if found == "rivals" and claim.facet in ("modality", "plane"):
            # "PET/CT" makes room for both "PET" and "CT".
            both = (claim.value, other.value)
            if not any(
                vocabulary.lineage(claim.facet, value).issuperset(both)
                for value in caption.affirmed(claim.facet)
            ):
                return True
    return False
