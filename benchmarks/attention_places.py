"""Whether a run's maps peak on the demo set's findings, whose places are known. The data is synthetic.

    python -m medcap.train model=attn_lstm loss=weighted out=RUN
    python benchmarks/attention_places.py RUN [RUN ...]

Each rightly predicted finding of the validation split counts once. `chance` is the share of the grid's cells
whose centre lies in the finding's box. `shuffled` tries the peaks of the same finding in all other images, so
it also allows for findings and peaks both favouring the middle. `any` counts a peak on any finding of the image.
"""

import sys
from pathlib import Path

import numpy as np

from medcap.analysis.report import study_terms
from medcap.analysis.report.grounding import by_term
from medcap.commands.reporting import Reader
from medcap.contracts import Box, Evidence
from medcap.data.demo import NON_VISUAL
from medcap.data.images import load_image


def centres(evidence: Evidence) -> np.ndarray:
    """[cells, 2] places across and down the image."""
    (rows, columns), (left, top, right, bottom) = evidence.heatmap.shape, evidence.box
    down, across = np.indices((rows, columns)).reshape(2, -1) + 0.5
    return np.stack([left + across / columns * (right - left), top + down / rows * (bottom - top)], axis=1)


def inside(places: np.ndarray, box: Box) -> np.ndarray:
    return ((places >= box[:2]) & (places <= box[2:])).all(axis=-1)


def measure(run: Path) -> None:
    study = Reader("val", None, (), True, "cpu", cache=True, cache_dir=None, trust=False).study(run)
    cases = [
        (evidence, box, record)
        for record, found in zip(study.records, study.predictions, strict=True)
        for evidence in found.evidence
        if (box := study.corpus.regions[record.id].get(evidence.token))
    ]
    peaks = np.array([centres(evidence)[evidence.heatmap.argmax()] for evidence, _, _ in cases])
    tokens = np.array([evidence.token for evidence, _, _ in cases])
    square = np.array([len(set(load_image(record.images[0]).size)) == 1 for _, _, record in cases])
    rates = np.array(
        [
            (
                inside(peaks[index], box),
                inside(centres(evidence), box).mean(),
                inside(peaks[(tokens == evidence.token) & (np.arange(len(cases)) != index)], box).mean(),
                any(inside(peaks[index], other) for other in study.corpus.regions[record.id].values()),
            )
            for index, (evidence, box, record) in enumerate(cases)
        ]
    )
    print(f"\n{run}: F1 {study.metrics['f1']:.3f}")
    print(f"{'':<28}{'maps':>6}{'inside':>9}{'chance':>9}{'shuffled':>9}{'any':>9}")
    groups = {"all": square | ~square, "square images": square, "other images": ~square}
    groups |= {study.about.concept_names[token]: tokens == token for token in sorted(set(tokens))}
    for name, chosen in groups.items():
        print(
            f"{name:<28}{chosen.sum():>6}" + "".join(f"{rate:>9.1%}" for rate in rates[chosen].mean(axis=0))
        )
    print(f"\n{'':<28}{'dependence':>10}{'gate':>7}{'predicted':>10}")
    for row in by_term(study_terms(study)):
        gate = "-" if row.mean_gate is None else f"{row.mean_gate:.2f}"
        note = "  (not visual)" if row.label in NON_VISUAL else ""
        print(f"{row.name:<28}{row.dependence:>10.2f}{gate:>7}{row.predicted:>10}{note}")


if __name__ == "__main__":
    for argument in sys.argv[1:] or sys.exit(__doc__):
        measure(Path(argument))
