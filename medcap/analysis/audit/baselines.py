"""Image-blind baselines: the scores of giving every image the same answer."""

from dataclasses import dataclass

from medcap.analysis.audit.values import name_of
from medcap.contracts import Answer, Corpus, Task
from medcap.scoring.intervals import resampling, stored
from medcap.targets import TASKS, Targets


@dataclass
class Baseline:
    task: Task
    target: str
    """The name of the task or column that it is for."""
    score: str
    value: float | None
    low: float | None
    high: float | None
    answer: Answer | None
    resampled: str = "images"
    """What the interval resamples."""

    @property
    def shown_value(self) -> str:
        return self._shown(self.value)

    @property
    def shown_interval(self) -> str:
        return "" if self.low is None else f"{self._shown(self.low)} to {self._shown(self.high)}"

    def _shown(self, figure: float | None) -> str:
        """An error in a column's own unit may be too small for fixed decimals."""
        return "-" if figure is None else format(figure, ".2e" if 0 < (self.value or 0) < 0.001 else ",.3f")


def blind_baselines(corpus: Corpus, *, patient_data: bool = True) -> list[Baseline]:
    """The validation scores, for each target that is known in both training and validation.

    Without `patient_data`, an answer that is free text is left out.
    """
    train, val, baselines = corpus.splits.get("train", []), corpus.splits.get("val", []), []
    for task in TASKS:
        targets = Targets.in_corpus(task, corpus)
        has_labels = all(any(map(targets.main.truth, split)) for split in (train, val))
        columns = [column for column in targets.columns if column.known_cells(val)]
        targets = Targets(targets.main, columns, has_labels)
        for target in targets:
            blind = target.blind_answers(train, val)
            blind |= target.better_blind(val, blind, is_validation=True)
            for name, answer in blind.items():
                if constant := (score := targets.score(name)).blind_prediction(blind):
                    estimate = score.estimate(val, score.values(val, [constant] * len(val)))
                    value, low, high = stored(name, estimate).values()
                    groups = [record.group for record in val if score.truth(record) is not None]
                    shown = answer if patient_data or targets.main.is_labels else None
                    unit = resampling(groups)["resampled"]
                    baselines.append(Baseline(task, name_of(target), name, value, low, high, shown, unit))
    return baselines
