"""How well each concept, or each word of the captions, is predicted."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from medcap.analysis.report.study import Study
from medcap.contracts import Truth
from medcap.scoring import LabelScores, per_label
from medcap.scoring.intervals import Groups, group_codes

BAND_STARTS = (1000, 100, 10, 1, 0)
Tally = tuple[int, int, int, int]
"""For one term in one patient or article: the images where it is known, true, predicted and correct."""


class Term(NamedTuple):
    label: str
    """The concept, or a word's commonest spelling."""
    name: str
    type: str
    frequency: int
    scores: LabelScores
    gates: list[float]
    """The gate's value each time that it was predicted."""
    tallies: Counter[Tally]
    """How many groups have each tally."""

    @property
    def images(self) -> int:
        return sum(tally[0] * count for tally, count in self.tallies.items())


class Band(NamedTuple):
    """Terms of similar frequency, with their counts pooled."""

    title: str
    terms: int
    support: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class Terms:
    rows: list[Term]
    """Those that are true or predicted in the split, commonest first."""
    images: int
    counted_in: str
    """The split that gives the frequencies: `train`, where the data has it."""

    def bands(self) -> list[Band]:
        bands = []
        for start, end in zip(BAND_STARTS, (float("inf"), *BAND_STARTS), strict=False):
            if scores := [term.scores for term in self.rows if start <= term.frequency < end]:
                support, predicted = sum(s.support for s in scores), sum(s.predicted for s in scores)
                correct = sum(s.correct for s in scores)
                title = f"{start:,} or more" if start == BAND_STARTS[0] else f"{start} to {end - 1}"
                rates = (correct / whole if whole else None for whole in (predicted, support))
                bands.append(Band(title if start else "none", len(scores), support, *rates))
        return bands


def study_terms(study: Study) -> Terms:
    """Score each term over the images that the main score counts. Words match by stem, less stop words."""
    target, about = study.targets.main, study.about
    counted = [
        pair for pair in zip(study.records, study.predictions, strict=True) if target.is_informative(pair[0])
    ]
    texts = [target.truth(record) or () for record, _ in counted]
    said = [found.concepts or () if found.caption is None else (found.caption,) for _, found in counted]
    truths, answers = list(map(target.terms, texts)), list(map(target.terms, said))
    train = [
        target.terms(truth)
        for record in study.corpus.splits.get("train", ())
        if (truth := target.truth(record))
    ]
    frequencies = Counter(key for keys in train or truths for key in keys)
    gates = defaultdict(list)
    for evidence in (evidence for _, found in counted for evidence in found.evidence):
        if evidence.gate is not None:
            for key in target.terms([evidence.token]):
                gates[key].append(evidence.gate)
    written = Counter(target.term_spellings(text for some in (*texts, *said) for text in some))
    spellings = {key: word for word, _ in reversed(written.most_common()) for key in target.terms([word])}
    names, types = (
        {concept.upper(): value for concept, value in known.items()}
        for known in ((about.concept_names, about.concept_types) if target.is_labels else ({}, {}))
    )
    unknown = [target.terms(record.unknown if target.is_labels else ()) for record, _ in counted]
    tallies = _tallies(truths, answers, unknown, [record.group for record, _ in counted])
    rows = [
        Term(
            spellings[key],
            names.get(key, ""),
            types.get(key, ""),
            frequencies[key],
            scores,
            gates[key],
            tallies[key],
        )
        for scores in per_label(truths, answers, unknown=unknown)
        for key in [scores.label]
    ]
    return Terms(rows, len(counted), "train" if train else study.split)


def _tallies(
    truths: Sequence[Truth], answers: Sequence[Truth], unknown: Sequence[Collection[str]], groups: Groups
) -> dict[str, Counter[Tally]]:
    codes = group_codes(groups).tolist()
    sizes = Counter(codes)
    cells: defaultdict[tuple[str, int], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    for code, truth, answer, masked in zip(codes, truths, answers, unknown, strict=True):
        true, hidden = set(truth), set(masked).difference(truth)
        for place, keys in enumerate((hidden, true, set(answer) - hidden, true.intersection(answer))):
            for key in keys:
                cells[key, code][place] += 1
    untouched = Counter((size, 0, 0, 0) for size in sizes.values())
    tallies: defaultdict[str, Counter[Tally]] = defaultdict(untouched.copy)
    for (key, code), (left_out, support, predicted, correct) in cells.items():
        tallies[key][sizes[code], 0, 0, 0] -= 1
        tallies[key][sizes[code] - left_out, support, predicted, correct] += 1
    return {key: +tally for key, tally in tallies.items()}
