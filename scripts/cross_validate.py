"""Compare recipes by grouped cross-validation over the training and validation splits.

  python scripts/cross_validate.py out=DIR data=roco data.root=ROCO \\
      "recipes=[model=tagger encoder=dinov2_small,model=knn encoder=dinov2_small,experiment=best_concepts]"

Each fold is scored by a model that was fitted and tuned on the other folds alone. The data's own test split is
never scored. The first recipe is the one that the others are compared with. Run it again to go on after a stop.
"""

import hashlib
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from medcap.__main__ import main as medcap
from medcap.cli.command import run_command
from medcap.cli.options import option, overrides
from medcap.cli.overrides import protect
from medcap.contracts import Truth
from medcap.errors import MedcapError
from medcap.formats.answers import read_answers
from medcap.formats.atomic import write_json
from medcap.inference.checkpoint import read_header
from medcap.runs.config import Config, compose_config
from medcap.scoring import paired_difference, per_image
from medcap.scoring.intervals import mean_with_interval


@dataclass(frozen=True)
class Options:
    recipes: tuple[str, ...] = option("a list, each item holding one recipe's training arguments")
    out: Path = option("a folder for the runs and for summary.json")
    data: tuple[str, ...] = overrides("the data, as in training; data.folds sets the number of folds", "data")


def run(*arguments: str) -> None:
    with redirect_stdout(sys.stderr):
        if medcap(list(arguments)):
            raise MedcapError(f"This step did not finish: medcap {shlex.join(arguments)}")


def fold_scores(arguments: Sequence[str], config: Config, folder: Path) -> dict[str, float]:
    """Each held-out image's score, which is NaN where the score leaves the image out."""
    held_out = folder / "held_out"
    if not (folder / "metrics.json").is_file():
        started = (folder / "config.yaml").is_file()
        run("train", *([f"resume={folder}"] if started else [*arguments, f"out={folder}"]))
    if not (held_out / "metrics.json").is_file():
        cache = [f"cache_dir={config['cache_dir']}"] if config["cache_dir"] else []
        run("evaluate", f"run={folder}", "split=test", f"out={held_out}", "trust=true", *cache)
    answers = {row.id: row.answer for row in read_answers(held_out / "predictions/test.csv", config["task"])}
    truths: dict[str, Truth] = {}
    table = held_out / "truth/test_manual.csv"
    if config["select"] != "secondary_f1" or not table.is_file():
        table = held_out / "truth/test.csv"
    for _, name, answer in read_answers(table, config["task"]):
        truths[name] = (*truths.get(name, ()), answer) if isinstance(answer, str) else answer
    skip_empty = read_header(folder)["about"]["skip_empty"]
    given = [answers[name] for name in truths]
    scores = per_image(config["select"], list(truths.values()), given, skip_empty=skip_empty)
    return dict(zip(truths, scores.tolist(), strict=True))


def cross_validate(options: Options) -> None:
    recipes = {recipe: [*options.data, *recipe.split()] for recipe in options.recipes}
    configs = {recipe: compose_config(protect(arguments)) for recipe, arguments in recipes.items()}
    if len({(config["select"], config["data"]["folds"]) for config in configs.values()}) != 1:
        raise MedcapError("Give one or more recipes, all with the same task, select and data.folds.")
    scores: dict[str, dict[str, float]] = {recipe: {} for recipe in recipes}
    for recipe, config in configs.items():
        # Changed settings get a folder of their own, so that an old result is never taken for theirs.
        folder = (
            options.out.absolute()
            / f"{config['name']}-{hashlib.sha256(ascii(config).encode()).hexdigest()[:8]}"
        )
        for fold in range(config["data"]["folds"]):
            arguments = [*recipes[recipe], f"data.fold={fold}", "data.fold_as=test"]
            scores[recipe] |= fold_scores(arguments, config, folder / f"fold{fold}")

    first = scores[options.recipes[0]]
    if any(own.keys() != first.keys() for own in scores.values()):
        raise MedcapError("The recipes were scored on different images. Give the data outside recipes=.")
    names = [name for name, value in first.items() if not np.isnan(value)]
    values = {recipe: np.array([own[name] for name in names]) for recipe, own in scores.items()}
    summary = {
        recipe: {"score": mean_with_interval(own), "gap": paired_difference(own, values[options.recipes[0]])}
        for recipe, own in values.items()
    }
    select = configs[options.recipes[0]]["select"]
    write_json(options.out / "summary.json", {"select": select, "images": len(names), "recipes": summary})
    print(f"| Recipe | {select} on {len(names):,} images | Gap to the first (95% interval) |\n|---|---|---|")
    for recipe, found in summary.items():
        gap = "{:+.4f} ({:+.4f} to {:+.4f})".format(*found["gap"]) if recipe != options.recipes[0] else ""
        print(f"| `{recipe}` | {found['score'][0]:.4f} | {gap} |")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, cross_validate, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
