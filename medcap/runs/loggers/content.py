"""What the trackers record besides Lightning's curves. W&B and TensorBoard only render it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from PIL import Image

from medcap.analysis.overlays import map_strip
from medcap.contracts import Evidence
from medcap.data.images import load_image
from medcap.data.sampling import fixed_sample
from medcap.inference.choice_decision import choice_token
from medcap.runs.loggers.disclosure import Disclosure
from medcap.runs.scored import Scored
from medcap.scoring.choices import choice_scores
from medcap.scoring.labels import LabelScores, per_label
from medcap.scoring.records import per_record
from medcap.text.normalise import stop_words

Row = dict[str, Any]
MOST_PICTURES = 8
MOST_MAPS = 3
MOST_LABELS = 1000


class Samples(NamedTuple):
    """The same validation records in every epoch and every run, with their predictions."""

    places: Sequence[int]
    """Where they are in their split."""
    result: Scored

    @classmethod
    def of(cls, whole: Scored, most: int) -> "Samples":
        places = fixed_sample(len(whole.records), most)
        records, predictions = [whole.records[i] for i in places], [whole.predictions[i] for i in places]
        return cls(places, replace(whole, records=records, predictions=predictions))

    def rows(self, shown: Disclosure) -> list[Row]:
        """`row` counts from 1 in `predictions/val.csv`, below its header."""
        result, rows = self.result, []
        score, unit = ("f1", "concepts") if result.task == "concepts" else ("rouge1", "words")
        for place, record, found in zip(self.places, result.records, result.predictions, strict=True):
            truth = record.truth(result.task) or ()
            wanted = truth if result.task == "concepts" else truth[0]
            row: Row = {"row": place + 1}
            for name in [*[score] * result.has_labels, *choice_scores(result.choices)[1:]]:
                (value,) = per_record(name, result.task, [record], [found], result.choices).tolist()
                row[shown.key(name)] = None if math.isnan(value) else value
            if result.has_labels:
                sizes = [len(own.split() if isinstance(own, str) else own) for own in (found.answer, wanted)]
                row |= {f"predicted_{unit}": sizes[0], f"true_{unit}": sizes[1]}
            if shown.text:
                row |= {
                    "id": record.id,
                    "predicted": result.described(found.answer, found.choices, len(found.answer)),
                    "truth": result.described(wanted, record.choices, len(wanted)),
                }
            rows.append(row)
        return rows

    def pictures(self, shown: Disclosure) -> Iterator[tuple[int, Image.Image]]:
        """The first samples' row numbers and images, each beside its first maps."""
        result = self.result
        each = list(zip(self.places, result.records, result.predictions, strict=True))
        room = MOST_MAPS if any(found.evidence for found in result.predictions) else 0
        for place, record, found in each[:MOST_PICTURES] if shown.images else ():
            maps = [own for own in found.evidence if result.task == "concepts" or _is_telling(own)][
                :MOST_MAPS
            ]
            names = [result.names.get(own.token, own.token) for own in maps]
            titles = [name if shown.text else f"map {number}" for number, name in enumerate(names, 1)]
            image = load_image(record.cover)
            yield (
                place + 1,
                map_strip(image, f"row {place + 1}", list(zip(titles, maps, strict=True)), room),
            )


def _is_telling(evidence: Evidence) -> bool:
    word = evidence.token.strip().lower()
    return any(map(str.isalpha, word)) and word not in stop_words()


def final_scores(results: Mapping[str, Scored]) -> dict[str, float]:
    return {
        f"final/{split}_{name}": value
        for split, result in results.items()
        for name, value in result.metrics.items()
        if isinstance(value, int | float)
    }


def phase_curves(score: str) -> dict[str, str]:
    """The charts that have a line for each phase, each with its column of `history.csv`."""
    return {"phases/score": f"val/{score}", "phases/loss": "loss/total"}


def label_rows(result: Scored, shown: Disclosure) -> list[Row]:
    """The scores of the commonest labels, and of each choice column's values. Captions have none."""
    pairs, rows = list(zip(result.records, result.predictions, strict=True)), []
    if result.task == "concepts" and result.has_labels:
        known = [(record, found) for record, found in pairs if record.concepts is not None]
        scored = per_label(
            [record.concepts or () for record, _ in known],
            [found.answer for _, found in known],
            unknown=[record.unknown for record, _ in known],
        )
        for own in scored[:MOST_LABELS]:
            is_named = shown.text and own.label in result.names
            rows.append(
                _label_row(
                    f"{result.names[own.label]} ({own.label})" if is_named else shown.label(own.label), own
                )
            )
    for column in result.choices:
        given = [
            (r.choices[column], found.choices.get(column)) for r, found in pairs if r.choices.get(column)
        ]
        scored = per_label([(truth,) for truth, _ in given], [(said,) if said else () for _, said in given])
        rows += [
            _label_row(shown.label(choice_token(column, own.label)), own) for own in scored[:MOST_LABELS]
        ]
    return rows


def _label_row(name: str, scores: LabelScores) -> Row:
    figures = ("support", "predicted", "precision", "recall", "specificity", "f1")
    return {"label": name} | {key: getattr(scores, key) for key in figures}
