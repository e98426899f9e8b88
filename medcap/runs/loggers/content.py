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
from medcap.runs.loggers.disclosure import Disclosure
from medcap.runs.scored import Scored
from medcap.scoring.labels import LabelScores
from medcap.scoring.summary import answer_size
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
        """The samples as rows of a table.

        `row` is a sample's place in `predictions/val.csv`, counted from 1 below the header.
        """
        targets, rows = self.result.targets, []
        main = replace(targets.main, skip_empty=False)
        scores = [
            *[main.score(main.default_scores[0])] * targets.has_labels,
            *(c.score for c in targets.columns),
        ]
        for place, record, found in zip(
            self.places, self.result.records, self.result.predictions, strict=True
        ):
            row: Row = {"row": place + 1}
            for score in scores:
                (value,) = score.values([record], [found]).tolist()
                row[shown.key(score.name)] = None if math.isnan(value) else value
            if targets.has_labels:
                row[f"predicted_{main.unit}s"] = answer_size(found.answer)
                row[f"true_{main.unit}s"] = answer_size(main.as_answer(main.truth(record) or ()))
            if shown.text:
                row |= {
                    "id": record.id,
                    "predicted": targets.describe(found),
                    "truth": targets.describe_truth(record),
                }
            rows.append(row)
        return rows

    def pictures(self, shown: Disclosure) -> Iterator[tuple[int, Image.Image]]:
        """The first samples' row numbers and images, each beside its first maps."""
        result = self.result
        each = list(zip(self.places, result.records, result.predictions, strict=True))
        room = MOST_MAPS if any(found.evidence for found in result.predictions) else 0
        for place, record, found in each[:MOST_PICTURES] if shown.images else ():
            maps = [evidence for evidence in found.evidence if found.caption is None or _is_telling(evidence)]
            image = found.image_of(maps[0].token, record.images) if maps else record.cover
            maps = [one for one in maps if found.image_of(one.token, record.images) == image][:MOST_MAPS]
            names = [result.targets.main.names.get(evidence.token, evidence.token) for evidence in maps]
            titles = [name if shown.text else f"map {number}" for number, name in enumerate(names, 1)]
            yield (
                place + 1,
                map_strip(load_image(image), f"row {place + 1}", list(zip(titles, maps, strict=True)), room),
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
    """The scores of each target's commonest classes. Captions have none."""
    names, rows = result.targets.main.names if shown.text else {}, []
    for target in result.targets:
        for scores in target.class_scores(result.records, result.predictions)[:MOST_LABELS]:
            label = scores.label
            rows.append(
                _label_row(f"{names[label]} ({label})" if label in names else shown.label(label), scores)
            )
    return rows


def _label_row(name: str, scores: LabelScores) -> Row:
    figures = ("support", "predicted", "precision", "recall", "specificity", "f1")
    return {"label": name} | {key: getattr(scores, key) for key in figures}
