"""Scores a trained run on a split, for `api.evaluate`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from medcap.cli.options import option, overrides
from medcap.errors import MedcapError
from medcap.outputs import ANSWERS, NEW_FILE, SKIPPED, Outputs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    run: Path = option("a run folder or a checkpoint file")
    split: Literal["train", "val", "test"] = option("the split to score", "test")
    out: Path | None = option("a new folder for the results; by default one under RUN/evaluations", None)
    data: tuple[str, ...] = overrides("other data, or changes to the run's own, as in training", "data")
    search: tuple[str, ...] = overrides("another search, or changes to the run's own", "search")
    device: str = option("auto, cpu, gpu or cuda:N", "auto")
    cache: bool = option("keep the images' features for the next time", True)
    cache_dir: Path | None = option("where features are kept", None)
    trust: bool = option("let the checkpoint build classes from outside medcap", False)


def evaluate(options: Options, *, show: bool = True) -> dict[str, Any]:
    from medcap.data.corpus import write_problems
    from medcap.distributed import choose_device
    from medcap.runs.folder import fresh_folder
    from medcap.runs.leakage import may_have_seen
    from medcap.runs.results import data_title, score_split, show_result, write_results
    from medcap.runs.scored_data import data_settings
    from medcap.runs.trained import load_model, open_split, run_inputs

    out, split = options.out, options.split
    outputs = Outputs(run_inputs([options.run], options.data))
    outputs.cache(options.cache_dir)
    if out is not None:
        _guard_results(outputs, out, split)
    model = load_model(options.run, options.search, trust=options.trust, device=options.device)
    opened = open_split(
        model, split, options.data, trust=options.trust, cache_dir=options.cache_dir, cache=options.cache
    )
    corpus, examples = opened.data.corpus, opened.examples
    settings, _ = data_settings(model.about, options.data)
    if split != "train" and may_have_seen(model.about, settings, split):
        log.warning(
            "If this is the run's own data, it was trained on images of this %s split, so these scores are too high.",
            split,
        )
    if out is None:
        out = fresh_folder((options.run if options.run.is_dir() else Path("outputs")) / "evaluations", split)
    out.mkdir(parents=True, exist_ok=True)
    result = score_split(
        model.task,
        examples.records,
        model.predictor.predict_all(examples),
        opened.model.about,
        str(choose_device(options.device)),
    )
    outputs.remove_stale(out / "skipped.csv", SKIPPED)
    write_problems(out / "skipped.csv", corpus.problems)
    write_results(out, {split: result})
    if show:
        show_result(split, result, data_title(corpus.name, corpus.synthetic))
        print(f"\nSaved in {out}.")
    return {split: result.metrics}


def _guard_results(outputs: Outputs, out: Path, split: str) -> None:
    """Only what an interrupted evaluation left may be replaced. Its truth could not be told from a user's own."""
    if any((out.resolve() / name).exists() for name in ("metrics.json", "config.yaml")):
        raise MedcapError(
            f"{out} already holds results or a run, which medcap never overwrites. Choose another out=."
        )
    outputs.folder(out)
    outputs.file(out / "predictions" / f"{split}.csv", ANSWERS)
    outputs.file(out / "truth" / f"{split}.csv", NEW_FILE)
    outputs.file(out / "skipped.csv", SKIPPED)
