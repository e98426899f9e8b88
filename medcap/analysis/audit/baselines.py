"""Image-blind baselines: the scores of giving every image the same answer."""

from dataclasses import dataclass
from typing import get_args

from medcap.contracts import Answer, Corpus, Prediction, Task
from medcap.scoring import blind_answers
from medcap.scoring.records import summarise_records


@dataclass
class Baseline:
    task: Task
    score: str
    value: float | None
    low: float | None
    high: float | None
    answer: Answer | None
    resampled: str = "images"
    """What the interval resamples."""


def blind_baselines(corpus: Corpus) -> list[Baseline]:
    """The validation scores, for each task with labels in both training and validation."""
    baselines = []
    for task in get_args(Task):
        train, val = (
            [truth for record in corpus.splits.get(split, ()) if (truth := record.truth(task)) is not None]
            for split in ("train", "val")
        )
        if not (any(train) and any(val)):
            continue
        records = corpus.splits["val"]
        for score, answer in blind_answers(task, train, val, skip_empty=corpus.skip_empty).items():
            blind = Prediction(caption=answer) if isinstance(answer, str) else Prediction(concepts=answer)
            figures = summarise_records(
                task, records, [blind] * len(records), [score], skip_empty=corpus.skip_empty
            )
            value, low, high = (figures[score + end] for end in ("", "_low", "_high"))
            baselines.append(Baseline(task, score, value, low, high, answer, figures["resampled"]))
    return baselines
