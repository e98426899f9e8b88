"""The reward of self-critical training: any score, or a weighted sum of scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from medcap.contracts import Answer, Record, Task
from medcap.data.sampling import fixed_sample
from medcap.scoring import ScoreRules
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.registry import build_scorer, counts_image

RARITY_RECORDS = 1000
"""CIDEr weighs n-grams by their rarity, of which one batch says too little, so this many records are added."""


class Reward:
    """A record that a score leaves out earns nothing from it, and neither does an unknown label."""

    def __init__(
        self,
        weights: Mapping[str, float],
        task: Task,
        train: Sequence[Record],
        skip_empty: bool,
        rules: ScoreRules,
    ) -> None:
        self.weights, self.task, self.skip_empty, self.rules = weights, task, skip_empty, rules
        self._background = [train[index] for index in fixed_sample(len(train), RARITY_RECORDS)]

    def __call__(self, records: Sequence[Record], answers: Sequence[Answer]) -> Floats:
        """[records, samples], from each record's answers in turn."""
        samples = len(answers) // len(records)
        owners = np.repeat(np.arange(len(records)), samples)
        known = [
            _without(answer, records[own].unknown)
            for own, answer in zip(owners.tolist(), answers, strict=True)
        ]
        ids = {record.id for record in records}
        others = [record for record in self._background if record.id not in ids]
        total = np.zeros(len(answers))
        for name, weight in self.weights.items():
            truth = [
                own.truth(self.task, name) or () for own in (*records, *(others if name == "cider" else ()))
            ]
            counted = [counts_image(name, own, self.skip_empty, self.rules) for own in truth[: len(records)]]
            if len(places := np.flatnonzero(np.repeat(counted, samples))):
                total[places] += weight * build_scorer(name, truth, known, self.rules)(owners[places], places)
        return total.reshape(-1, samples)


def _without(answer: Answer, unknown: frozenset[str]) -> Answer:
    return answer if isinstance(answer, str) else tuple(own for own in answer if own not in unknown)
