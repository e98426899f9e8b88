"""How often the 95% intervals cover the truth, in synthetic studies with eight alike images for each patient.

    python -m benchmarks.intervals [PATIENTS [STUDIES]]

A patient has the finding or not, and a level that all their images share. An image adds a little noise to it.
"""

import sys
from collections import Counter

import numpy as np

from medcap.contracts import Prediction, Record
from medcap.scoring import paired_difference
from medcap.scoring.clinical import clinical_statistics
from medcap.scoring.outcomes import Probabilities
from medcap.targets import Concepts, Targets, columns_called

IMAGES_EACH, PREVALENCE, SEPARATION, IMAGE_NOISE = 8, 0.4, 1.5, 0.3


def draw(random: np.random.Generator, patients: int, each: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's truth, and the probabilities of a model and of a weaker rival."""
    truth = np.repeat(random.random(patients) < PREVALENCE, each)
    levels = np.repeat(random.normal(size=(2, patients)), each, axis=1)
    levels += random.normal(0, IMAGE_NOISE, levels.shape)
    first = levels[0] + SEPARATION * (truth - 0.5)
    return truth, 1 / (1 + np.exp(-first)), 1 / (1 + np.exp(-first - levels[1]))


def true_values() -> dict[str, float]:
    """From a million patients, with no help from medcap."""
    truth, chances, rival = draw(np.random.default_rng(1), 1_000_000, 1)
    said, ranked = chances >= 0.5, truth[np.argsort(-chances)]
    right = (said == truth).mean()
    by_chance = said.mean() * truth.mean() + (1 - said.mean()) * (1 - truth.mean())
    return {
        "f1": right,
        "f1_gain": right - by_chance,
        "accuracy_state": right,
        "accuracy_state_gain": right - by_chance,
        "gap": right - ((rival >= 0.5) == truth).mean(),
        "sensitivity": said[truth].mean(),
        "specificity": 1 - said[~truth].mean(),
        "ppv": truth[said].mean(),
        "npv": 1 - truth[~said].mean(),
        "auroc": ranked.cumsum()[~ranked].mean() / truth.sum(),
        "average_precision": (ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].mean(),
        "brier": np.square(chances - truth).mean(),
    }


def coverage(patients: int, studies: int, *, grouped: bool = True) -> dict[str, float]:
    """For each figure, the studies in 100 whose interval holds the true value."""
    random, wanted, covered = np.random.default_rng(0), true_values(), Counter[str]()
    groups = [f"p{n // IMAGES_EACH}" if grouped else None for n in range(patients * IMAGES_EACH)]
    labels, states = [(), ("Mass",)], [{"state": "well"}, {"state": "ill"}]
    answers = [Prediction(concepts=own, values=state) for own, state in zip(labels, states, strict=True)]
    for _ in range(studies):
        truth, chances, rival = draw(random, patients, IMAGES_EACH)
        pairs = zip(truth.tolist(), groups, strict=True)
        records = [Record("", (), labels[ill], group=group, values=states[ill]) for ill, group in pairs]
        predictions = [answers[said] for said in (chances >= 0.5).tolist()]
        found = Targets.of("concepts", columns_called({"state": "choice"})).summarise(
            records, predictions, ["f1"]
        )
        answered = Targets(Concepts(labels=["Mass"])).answered(
            records, predictions, Probabilities(["Mass"], chances[:, None])
        )
        found |= clinical_statistics(answered, [])["labels"][0]
        right = (((own >= 0.5) == truth).astype(float) for own in (chances, rival))
        _, found["gap_low"], found["gap_high"] = paired_difference(*right, groups)
        ends = {name: (found[f"{name}_low"], found[f"{name}_high"]) for name in wanted}
        covered.update(
            name for name, (low, high) in ends.items() if low is not None and low <= wanted[name] <= high
        )
    return {name: 100 * covered[name] / studies for name in wanted}


if __name__ == "__main__":
    patients, studies = [*map(int, sys.argv[1:]), *(50, 2000)[len(sys.argv) - 1 :]]
    by_patient, by_image = (coverage(patients, studies, grouped=grouped) for grouped in (True, False))
    print(
        f"| {patients} patients, {studies:,} studies | Resampling patients | Resampling images |\n|---|---|---|"
    )
    for name, value in by_patient.items():
        print(f"| {name} | {value:.1f} | {by_image[name]:.1f} |")
