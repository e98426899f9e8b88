"""Turns the claims of a report into one label for each finding, with the sentence behind it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from medcap.text.claims import Claim, Reader, Reading, Vocabulary
from medcap.text.reports.findings import CHEXPERT, SUPPORT_DEVICES, expanded, of_the_lungs, values_of

PRESENT, ABSENT, UNCERTAIN = 1, 0, -1
_LABELS = {"affirmed": PRESENT, "uncertain": UNCERTAIN, "negated": ABSENT}
_RANKS = {ABSENT: 0, UNCERTAIN: 1, PRESENT: 2}
_IN_THE_CHEST = {"effusion": "pleural effusion", "oedema": "pulmonary oedema"}
"""What a chest report means by the bare word."""
_ONLY_IN_THE_CHEST = frozenset(
    ("atelectasis", "pulmonary oedema", "pneumothorax", "pneumonia", "cardiomegaly")
)
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?:\s+|(?=[A-Z][a-z]))|\n\s*\n|\n(?=[ \t]*(?:[-*•]|[A-Z][a-z]))")
_LONGEST_SIDE = 300
"""The most characters of a sentence that are kept on each side of a finding."""


class Label(NamedTuple):
    value: int
    """`PRESENT`, `ABSENT` or `UNCERTAIN`."""
    sentence: str


class Report(NamedTuple):
    """What one report says.

    Attributes:
        labels: The label of each finding that it mentions.
        named: The findings that it names itself, and not just by a narrower one.
        is_informative: Whether it affirms, doubts or denies any finding, or calls anything normal. An empty
            report does not, and nor does "See the CT report".
    """

    labels: Mapping[str, Label]
    named: frozenset[str]
    is_informative: bool


class Labeller:
    """Labels reports.

    Args:
        vocabulary: The findings, their terms and the cues.
        findings: The names to label, or `chexpert`. One that the vocabulary lacks is read as its own words. None
            takes all the vocabulary's findings.

    Attributes:
        findings: The names, in order.
        own_words: Those that are read as their own words.
    """

    def __init__(self, vocabulary: Vocabulary, findings: Sequence[str] | None = None) -> None:
        every = [value for value in vocabulary.values("finding") if not vocabulary.vague("finding", value)]
        self.vocabulary, self.findings = vocabulary, every if findings is None else expanded(findings)
        meanings = {
            name: (name,) if findings is None else values_of(name, vocabulary) for name in self.findings
        }
        self.own_words = [name for name, values in meanings.items() if values is None]
        self.reader = Reader(vocabulary, self.own_words)
        self._normal = [name for name, values in meanings.items() if values == ()]
        self._names: dict[str, list[str]] = {}
        for name, values in meanings.items():
            for value in values or ():
                self._names.setdefault(value, []).append(name)
        self._of_lungs = of_the_lungs(self.findings) if self.reader.knows_sites else set()
        self._diseases = {v for name, values in CHEXPERT.items() if name != SUPPORT_DEVICES for v in values}

    def read(self, sections: Sequence[str]) -> Report:
        """Label one report, whose sections may come from several columns.

        Of several mentions of a finding, one that affirms it wins, and then one that doubts it. A narrower finding
        counts towards a broader one, as a consolidation does towards an opacity, but its denial does not.
        """
        readings = [(text, self.reader.read(text, sites=True)) for text in sections if text]
        of_chest = self._is_of_chest([reading for _, reading in readings])
        best: dict[str, tuple[int, str, Claim]] = {}
        named: set[str] = set()
        is_informative, is_diseased = any(reading.all_clear for _, reading in readings), False
        for text, claim, site in (
            (text, *mention) for text, reading in readings for mention in reading.sites
        ):
            label, is_informative, names = _LABELS[claim.status], True, [claim.value]
            if claim.facet == "finding":
                in_lungs = site == "lungs" or (of_chest and not site)
                direct, broader = self._values(claim, in_lungs)
                names = [name for value in broader for name in self._names.get(value, ())]
                if not (in_lungs or direct in _ONLY_IN_THE_CHEST or (direct == "consolidation" and not site)):
                    names = [name for name in names if name not in self._of_lungs]
                named.update(self._names.get(direct, ()))
                is_diseased |= label != ABSENT and not self._diseases.isdisjoint(broader)
            for name in names:
                if name not in best or _RANKS[label] > _RANKS[best[name][0]]:
                    best[name] = label, text, claim
        plain = {text: self.reader.layout.without_markup(text) for text, _ in readings}
        labels = {
            name: Label(label, _sentence(plain[text], claim)) for name, (label, text, claim) in best.items()
        }
        if is_informative and not is_diseased:
            labels |= dict.fromkeys(self._normal, Label(PRESENT, ""))
        return Report(labels, frozenset(named), is_informative)

    def _values(self, claim: Claim, of_chest: bool) -> tuple[str, frozenset[str]]:
        """The finding that a claim is about, and all those whose label it gives."""
        usual = {a: b for a, b in _IN_THE_CHEST.items() if of_chest and self.vocabulary.has("finding", b)}
        value = usual.get(claim.value, claim.value)
        if claim.status == "negated":
            return value, frozenset([value, *(bare for bare, meant in usual.items() if meant == value)])
        return value, self.vocabulary.lineage("finding", value)

    def _is_of_chest(self, readings: Sequence[Reading]) -> bool:
        """Whether a report names a part of the chest, or no part of the body but the spine."""
        mentions = (mention for reading in readings for mention in reading.sites)
        if self.reader.knows_sites and any(
            s == "lungs" or c.value in _ONLY_IN_THE_CHEST for c, s in mentions
        ):
            return True
        regions = [
            self.vocabulary.lineage("region", value) for r in readings for value in r.affirmed("region")
        ]
        return any("chest" in region for region in regions) or all("spine" in region for region in regions)


def _sentence(text: str, claim: Claim) -> str:
    before = _SENTENCE_BREAK.split(text[max(claim.start - _LONGEST_SIDE, 0) : claim.start + 2])[-1]
    after = _SENTENCE_BREAK.split(text[claim.end : claim.end + _LONGEST_SIDE], maxsplit=1)[0]
    return " ".join(f"{before}{text[claim.start + 2 : claim.end]}{after}".split())
