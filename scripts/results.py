"""Make the runs behind docs/results.md, and rewrite its tables.

    python scripts/results.py out=DIR data=roco data.root=ROCO [only=[concepts,ablation]]

It skips what is already in `out`, and scores each run's test split once.
"""

import json
import re
import shlex
import statistics
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from medcap.__main__ import main as medcap
from medcap.cli.command import run_command
from medcap.cli.options import option, overrides
from medcap.errors import MedcapError, suggest
from medcap.formats import by_id
from medcap.formats.atomic import write_text
from medcap.formats.split_truth import read_saved
from medcap.runs.folder import RunFolder
from medcap.scoring import paired_difference, per_image

SEEDS = (0, 1, 2)
CONCEPTS = {
    "prior": "model=prior",
    "attn_lstm-0": "model=attn_lstm",
    "knn": "model=knn",
    "tagger": "model=tagger",
    "knn_dino": "model=knn encoder=dinov2_small",
    "tagger_dino": "model=tagger encoder=dinov2_small",
    "best_concepts_v1": "experiment=best_concepts_v1",
    "best_concepts": "experiment=best_concepts",
}
CAPTIONS = {
    "prior_captions": "model=prior task=captions",
    "nic": "model=nic task=captions",
    "transformer": "model=transformer task=captions trainer.max_epochs=8",
    "pretrained_lm": "model=pretrained_lm trainer.precision=bf16-mixed",
    "knn_captions": "model=knn task=captions",
    "best_captions": "experiment=best_captions",
    "safe_captions": "experiment=safe_captions",
}
ABLATION = (
    "encoder=resnet18 decoder.attention_size=128 decoder.standardise=true optim.lr=0.001 data.batch_size=64 "
    "trainer.max_epochs=5 trainer.precision=bf16-mixed"
)
TUNED = (
    "model=tagger encoder.output_stride=null encoder.resize=136 encoder.image_size=112 augment=light "
    "trainer.max_epochs=3 keep=last"
)
UNFROZEN = "schedule.unfreeze_epoch=1 schedule.lr=0.003"
SCHEDULES = {"frozen": ("", SEEDS), "two_phase": (UNFROZEN, SEEDS[:1]), "gradual": (UNFROZEN, SEEDS)}
CURVES = {
    "F1": ("val/f1", ".3f"),
    "Drift": ("encoder/drift", ".1%"),
    "Dead ReLUs": ("encoder/dead_relu", ".1%"),
}


@dataclass(frozen=True)
class Options:
    out: Path = option("a folder for the runs")
    data: tuple[str, ...] = overrides("the data, as in training", "data")
    only: tuple[str, ...] = option("the tables to make; otherwise all", ())
    page: Path = option("the page to rewrite", Path("docs/results.md"))


class Study:
    def __init__(self, options: Options) -> None:
        self.out, self.data = options.out.absolute(), options.data

    def train(self, name: str, arguments: str) -> Path:
        run = self.out / name
        if not (run / "metrics.json").is_file():
            _run(["train", *arguments.split(), *self.data, f"out={run}"])
        return run

    def evaluate(self, run: Path, name: str, arguments: str) -> Path:
        if not (run / name / "metrics.json").is_file():
            _run(["evaluate", f"run={run}", *arguments.split(), f"out={run / name}"])
        return run / name

    def models(self, recipes: dict[str, str], score: str, others: Sequence[str]) -> list[list[str]]:
        table = [["Command", "Validation", "Image gain", *others, "distinct", "Test", "Image gain"]]
        for name, arguments in recipes.items():
            run = self.train(name, arguments)
            val, test = _metrics(run), _metrics(self.evaluate(run, "test", "split=test"), "test")
            extras = [f"{val[other]:.3f}" for other in (*others, "distinct")]
            table.append([f"`{arguments}`", *_score(val, score), *extras, *_score(test, score)])
        if others:
            blind = [f"{val[f'{other}_baseline']:.3f}" for other in (score, *others)]
            table.append(["Each score's own image-blind answer", blind[0], "0", *blind[1:], "", "", ""])
        return table

    def concepts(self) -> list[list[str]]:
        return self.models(CONCEPTS, "f1", ())

    def captions(self) -> list[list[str]]:
        return self.models(CAPTIONS, "rouge1", ("bleu", "cider"))

    def searches(self) -> list[list[str]]:
        greedy = [self.train(f"attn_lstm-{seed}", f"model=attn_lstm seed={seed}") for seed in SEEDS]
        sampled = [self.evaluate(run, "expected_f1", "split=val search=expected_f1") for run in greedy]
        return _compared({"`search=greedy`": greedy, "`search=expected_f1`": sampled})

    def ablation(self) -> list[list[str]]:
        runs = {
            model.upper(): [
                self.train(f"cradle_{model}-{seed}", f"experiment=cradle_{model} {ABLATION} seed={seed}")
                for seed in SEEDS
            ]
            for model in "abcdef"
        }
        return _compared(runs)

    def schedules(self) -> list[list[str]]:
        groups = {
            name: [
                self.train(f"{name}-{seed}", f"{TUNED} schedule={name} {more} seed={seed}") for seed in seeds
            ]
            for name, (more, seeds) in SCHEDULES.items()
        }
        table = [
            ["Schedule", "Final F1 by seed", "Gap to frozen", *(f"{curve} by epoch" for curve in CURVES)]
        ]
        for name, runs in groups.items():
            epochs = list(zip(*(RunFolder(run).read_history() for run in runs), strict=True))
            curves = [
                ", ".join(format(statistics.mean(row[key] for row in rows), style) for rows in epochs)
                for key, style in CURVES.values()
            ]
            finals = ", ".join(f"{_metrics(run)['f1']:.3f}" for run in runs)
            table.append([f"`{name}`", finals, _gap(runs, groups["frozen"][: len(runs)]), *curves])
        return table


def _run(command: list[str]) -> None:
    print("$ medcap", shlex.join(command), file=sys.stderr)
    with redirect_stdout(sys.stderr):
        code = medcap(command)
    if code:
        raise MedcapError("That command failed. Mend the cause, delete its folder and start again.")


def _metrics(run: Path, split: str = "val") -> dict[str, Any]:
    return json.loads((run / "metrics.json").read_text(encoding="utf-8"))[split]


def _score(metrics: dict[str, Any], name: str) -> list[str]:
    return [
        "{:.3f} ({:.3f} to {:.3f})".format(*(metrics[key + end] for end in ("", "_low", "_high")))
        for key in (name, f"{name}_gain")
    ]


def _per_image(run: Path) -> np.ndarray:
    truth = by_id.read_truth(run / "truth/val.csv", "concepts")
    answers = by_id.read_predictions(run / "predictions/val.csv", "concepts")
    skips = _metrics(run)["images"] < len(truth)
    return per_image("f1", list(truth.values()), [answers[name] for name in truth], skip_empty=skips)


def _gap(runs: Sequence[Path], reference: Sequence[Path]) -> str:
    """Each image's F1 is averaged over the seeds, and the interval is over articles where they are known."""
    if runs == reference:
        return ""
    ours, theirs = (np.mean([_per_image(run) for run in side], axis=0) for side in (runs, reference))
    groups = [record.group for record in read_saved(runs[0], "val", "concepts")[0]]
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(*paired_difference(ours, theirs, groups))


def _compared(groups: dict[str, list[Path]]) -> list[list[str]]:
    table = [
        ["", "F1 by seed", "Mean", "Gap to the first", "Image gain", "Its lowest bound", "Concepts per image"]
    ]
    for name, runs in groups.items():
        found = {key: [_metrics(run)[key] for run in runs] for key in _metrics(runs[0])}
        least, most = min(found["concepts_min"]), max(found["concepts_max"])
        sizes = f"{statistics.mean(found['concepts_mean']):.1f} ({least} to {most})"
        table.append(
            [
                name,
                ", ".join(f"{score:.3f}" for score in found["f1"]),
                f"{statistics.mean(found['f1']):.3f}",
                _gap(runs, next(iter(groups.values()))),
                f"{statistics.mean(found['f1_gain']):.3f}",
                f"{min(found['f1_gain_low']):.3f}",
                sizes,
            ]
        )
    return table


def regenerate(options: Options) -> None:
    study = Study(options)
    makers = {
        make.__name__: make
        for make in (study.concepts, study.searches, study.ablation, study.schedules, study.captions)
    }
    for name in options.only or makers:
        if name not in makers:
            raise MedcapError(f"There is no table '{name}'. {suggest(name, makers)}")
        head, *body = makers[name]()
        text = "\n".join("| " + " | ".join(row) + " |" for row in (head, ["---"] * len(head), *body))
        page = options.page.read_text(encoding="utf-8")
        if (slot := re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)) is None:
            raise MedcapError(
                f"{options.page} has no <!-- {name} --> ... <!-- end --> for this table:\n{text}"
            )
        write_text(options.page, f"{page[: slot.start(1)]}{text}\n{page[slot.end(1) :]}")


if __name__ == "__main__":
    sys.exit(run_command(Options, regenerate, None, __doc__))
