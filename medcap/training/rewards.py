"""The reward of self-critical training: any score, or a weighted sum of scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from medcap.contracts import Answer, Record
from medcap.data.sampling import fixed_sample
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.unknowns import without_unknown
from medcap.targets import TaskTarget

RARITY_RECORDS = 1000
"""CIDEr weighs n-grams by their rarity, of which one batch says too little, so this many records are added."""


class Reward:
    """A record that a score leaves out earns nothing from it, and neither does an unknown label."""

    def __init__(self, weights: Mapping[str, float], target: TaskTarget, train: Sequence[Record]) -> None:
        self.scores = [(target.score(name), weight) for name, weight in weights.items()]
        self._background = [train[index] for index in fixed_sample(len(train), RARITY_RECORDS)]

    def __call__(self, records: Sequence[Record], answers: Sequence[Answer]) -> Floats:
        """[records, samples], from each record's answers in turn."""
        samples = len(answers) // len(records)
        owners = np.repeat(np.arange(len(records)), samples)
        known = [
            without_unknown(answer, records[own].unknown)
            for own, answer in zip(owners.tolist(), answers, strict=True)
        ]
        ids = {record.id for record in records}
        others = [record for record in self._background if record.id not in ids]
        total = np.zeros(len(answers))
        for score, weight in self.scores:
            truth = [score.truth(one) or () for one in (*records, *(others if score.name == "cider" else ()))]
            counted = list(map(score.counts, truth[: len(records)]))
            if len(places := np.flatnonzero(np.repeat(counted, samples))):
                total[places] += weight * score.scorer(truth, known)(owners[places], places)
        return total.reshape(-1, samples)
