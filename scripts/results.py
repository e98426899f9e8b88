"""Make the runs behind docs/results.md, and rewrite its tables.

    python scripts/results.py out=DIR data=roco data.root=ROCO [only=[concepts,ablation]]

It skips what is already in `out`, and scores each run's test split once.
"""

import json
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medcap.__main__ import main as medcap
from medcap.cli.command import run_command
from medcap.cli.options import option, overrides
from medcap.errors import MedcapError, suggest
from medcap.formats import by_id
from medcap.formats.atomic import write_text
from medcap.inference.checkpoint import Checkpoint
from medcap.scoring import paired_difference, per_image
from medcap.targets.files import read_saved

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
    "guessed_findings": "experiment=best_captions model.guess_findings=true",
    "safe_captions": "experiment=safe_captions",
}
PAPER_F1 = {"a": 0.16, "b": 0.15, "c": 0.13, "d": 0.15, "e": 0.12, "f": 0.12}
"""On the validation split of ImageCLEF 2019."""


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

    def losses(self) -> list[list[str]]:
        table = [["`model=attn_lstm`", "F1", "Gap to the image-blind answer", "Image gain", "Epoch"]]
        for loss, seed in (("standard", 0), *(("weighted", seed) for seed in SEEDS)):
            name = f"attn_lstm-{seed}" if loss == "standard" else f"{loss}-{seed}"
            run = self.train(name, f"model=attn_lstm loss={loss} seed={seed}")
            (score, gain), epoch = _score(_metrics(run), "f1"), Checkpoint.peek(run).about.epoch
            table.append([f"`loss={loss} seed={seed}`", score, _gap_to_blind(run), gain, str(epoch)])
        return table

    def ablation(self) -> list[list[str]]:
        table = [["Model", "The paper's F1", "F1 on ROCO", "Image gain", "Concepts per image"]]
        for model, published in PAPER_F1.items():
            arguments = f"experiment=cradle_{model} +trainer.check_val_every_n_epoch=20"
            found = _metrics(self.train(f"cradle_{model}", arguments))
            sizes = "{concepts_mean:.1f} ({concepts_min} to {concepts_max})".format(**found)
            table.append([model.upper(), f"{published:.2f}", *_score(found, "f1"), sizes])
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


def _gap_to_blind(run: Path) -> str:
    """The paired interval is over articles where they are known."""
    records, about = read_saved(run, "val", "concepts")[0], Checkpoint.peek(run).about
    answers = by_id.read_predictions(run / "predictions/val.csv", "concepts")
    truth, blind = [record.concepts for record in records], tuple(about.blind["f1"])
    ours, theirs = (
        per_image("f1", truth, given, skip_empty=about.skip_empty)
        for given in ([answers[record.id] for record in records], [blind] * len(records))
    )
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(
        *paired_difference(ours, theirs, [own.group for own in records])
    )


def regenerate(options: Options) -> None:
    study = Study(options)
    makers = {make.__name__: make for make in (study.concepts, study.losses, study.ablation, study.captions)}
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
