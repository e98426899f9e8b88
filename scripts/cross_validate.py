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
from typing import Any

import numpy as np

from medcap.__main__ import main as medcap
from medcap.cli.command import run_command
from medcap.cli.options import option, overrides
from medcap.cli.overrides import protect
from medcap.config.compose import Config, compose_config
from medcap.contracts import Prediction, Record
from medcap.errors import MedcapError
from medcap.formats.atomic import write_json
from medcap.inference.checkpoint import Checkpoint, CheckpointMeta
from medcap.scoring import paired_difference
from medcap.scoring.intervals import mean_with_interval, resampling
from medcap.scoring.registry import answer_score
from medcap.targets import column_kind_of, score_called
from medcap.targets.files import read_saved
from medcap.targets.notes import resampling_note


@dataclass(frozen=True)
class Options:
    recipes: tuple[str, ...] = option("a list, each item holding one recipe's training arguments")
    out: Path = option("a folder for the runs and for summary.json")
    data: tuple[str, ...] = overrides("the data, as in training; data.folds sets the number of folds", "data")
    scores: tuple[str, ...] = option("the scores to show; otherwise all that the first recipe reports", ())


def run(*arguments: str) -> None:
    with redirect_stdout(sys.stderr):
        if medcap(list(arguments)):
            raise MedcapError(f"This step did not finish: medcap {shlex.join(arguments)}")


def held_out(arguments: Sequence[str], config: Config, folder: Path) -> tuple[list[Record], list[Prediction]]:
    """Train one fold's run, unless that is done, and give the records that it never saw with its answers."""
    out = folder / "held_out"
    if not (folder / "metrics.json").is_file():
        started = (folder / "config.yaml").is_file()
        run("train", *([f"resume={folder}"] if started else [*arguments, f"out={folder}"]))
    if not (out / "metrics.json").is_file():
        cache = [f"cache_dir={config['cache_dir']}"] if config["cache_dir"] else []
        run("evaluate", f"run={folder}", "split=test", f"out={out}", "trust=true", *cache)
    return read_saved(out, "test", config["task"])


def cross_validate(options: Options) -> None:
    recipes = {recipe: [*options.data, *recipe.split()] for recipe in options.recipes}
    configs = {recipe: compose_config(protect(arguments)) for recipe, arguments in recipes.items()}
    if len({(config["task"], config["data"]["folds"]) for config in configs.values()}) != 1:
        raise MedcapError("Give one or more recipes, all with the same task and data.folds.")
    first = options.recipes[0]
    task = configs[first]["task"]
    for name in options.scores:
        if not column_kind_of(name):
            answer_score(task, name)
    answers: dict[str, dict[str, Prediction]] = {recipe: {} for recipe in recipes}
    pooled: dict[str, Record] = {}
    about = None
    for recipe, config in configs.items():
        # Changed settings get a folder of their own, so that an old result is never taken for theirs.
        digest = hashlib.sha256(ascii(config).encode()).hexdigest()[:8]
        for fold in range(config["data"]["folds"]):
            folder = options.out.absolute() / f"{config['name']}-{digest}" / f"fold{fold}"
            found = held_out([*recipes[recipe], f"data.fold={fold}", "data.fold_as=test"], config, folder)
            pooled = {record.id: record for record in found[0]} | pooled
            answers[recipe] |= {prediction.id: prediction for prediction in found[1]}
            about = about or Checkpoint.peek(folder).about
    if about is None or any(own.keys() != pooled.keys() for own in answers.values()):
        raise MedcapError("The recipes were scored on different images. Give the data outside recipes=.")
    records = [pooled[name] for name in sorted(pooled)]
    said = {recipe: [own[record.id] for record in records] for recipe, own in answers.items()}
    names = options.scores or about.scores
    tables = {name: found for name in names if (found := compare(name, records, said, about))}
    if not tables:
        raise MedcapError("None of these scores covers a held-out image. Choose others with scores=.")
    select = next(iter(tables))
    write_json(options.out / "summary.json", {"select": select, **tables[select], "scores": tables})
    for name, table in tables.items():
        print(
            f"| Recipe | {name} on {table['images']:,} images | 95% interval | Gap to the first (95% interval) |"
        )
        print("|---|---|---|---|")
        for recipe, own in table["recipes"].items():
            gap = "{:+.4f} ({:+.4f} to {:+.4f})".format(*own["gap"]) if recipe != first else ""
            print("| `{}` | {:.4f} | {:.4f} to {:.4f} | {} |".format(recipe, *own["score"], gap))
        print(f"\n{resampling_note(table)}\n")


def compare(
    name: str, records: Sequence[Record], said: dict[str, list[Prediction]], about: CheckpointMeta
) -> dict[str, Any] | None:
    """One score of every recipe, over all the folds' images together, with each gap to the first recipe."""
    values = {recipe: about.targets().score(name).values(records, found) for recipe, found in said.items()}
    first = next(iter(values.values()))
    if not len(kept := np.flatnonzero(~np.isnan(first))):
        return None
    groups = [records[place].group for place in kept]
    figures = {
        recipe: {
            "score": mean_with_interval(own[kept], groups, score_called(name).bounds),
            "gap": paired_difference(own[kept], first[kept], groups, score_called(name).bounds),
        }
        for recipe, own in values.items()
    }
    return {"images": len(kept), **resampling(groups), "recipes": figures}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, cross_validate, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
