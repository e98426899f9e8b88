"""The caption word or stem that best predicts each concept, which shows how the labels were extracted."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from medcap.analysis.audit.incidence import by_frequency, incidence, overlaps
from medcap.contracts import Record
from medcap.text.normalise import stems_2017

WORD = re.compile(r"[^\W_]+")
STRONG = 0.8
"""The F1 from which a word counts as a strong predictor of the concept."""
_CONTEXT = 45


@dataclass
class Cue:
    words: list[str]
    """One word, or the forms of one stem with the commonest first."""
    f1: float
    precision: float
    """The share of the records with the word that have the concept."""
    recall: float
    in_name: bool | None
    """Whether the concept's name has the word's stem. None where the name is unknown."""
    example_id: str
    example: str

    @property
    def suspect(self) -> bool:
        return self.f1 >= STRONG and self.in_name is False


def find_cues(records: Sequence[Record], names: Mapping[str, str]) -> dict[str, Cue]:
    records = sorted((r for r in records if r.captions and r.concepts is not None), key=lambda r: r.id)
    stem = functools.cache(_stem)
    word = functools.cache(str.lower)  # Also keeps one copy of each word in memory.
    spoken = [tuple({word(found) for found in WORD.findall(" ".join(r.captions))}) for r in records]
    forms = defaultdict(list)
    for form in by_frequency(spoken):
        forms[stem(form)].append(form)
    families = {form: " ".join(family) for family in forms.values() for form in family}
    terms = incidence([(*words, *(families[form] for form in words)) for words in spoken])
    concepts = incidence([record.concepts or () for record in records])

    cues = {}
    for row, columns, shared in overlaps(concepts, terms):
        if not len(columns):
            continue
        f1 = 2 * shared / (concepts.counts[row] + terms.counts[columns])
        concept = concepts.terms[row]
        name = names.get(concept, concept)
        name_stems = {stem(word(found)) for found in WORD.findall(name)}
        # Among equally good terms, one from the name raises no false alarm, and a word says more than a stem.
        tied = {int(place): terms.terms[columns[place]].split() for place in np.flatnonzero(f1 == f1.max())}
        best = min(tied, key=lambda i: (stem(tied[i][0]) not in name_stems, len(tied[i]), tied[i]))
        example = records[np.intersect1d(concepts.records(row), terms.records(columns[best]), True)[0]]
        cues[concept] = Cue(
            words=tied[best],
            f1=float(f1[best]),
            precision=float(shared[best] / terms.counts[columns[best]]),
            recall=float(shared[best] / concepts.counts[row]),
            in_name=None if re.fullmatch(r"C\d{7}", name) else stem(tied[best][0]) in name_stems,
            example_id=example.id,
            example=_excerpt(" ".join(example.captions), tied[best]),
        )
    return cues


def _stem(word: str) -> str:
    """The stem, or the word itself for a stop word: extractors mistake some, such as "was", for abbreviations."""
    return "".join(stems_2017(word)) or word


def _excerpt(caption: str, words: list[str]) -> str:
    found = next(match for match in WORD.finditer(caption) if match[0].lower() in words)
    start = caption.rfind(" ", 0, max(found.start() - _CONTEXT, 0)) + 1
    end = caption.find(" ", found.end() + _CONTEXT)
    return ("... " if start else "") + (caption[start:] if end < 0 else caption[start:end] + " ...")
