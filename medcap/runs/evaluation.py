"""Scores a trained run on a split, for `api.evaluate`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from medcap.cli.options import option, overrides
from medcap.errors import MedcapError
from medcap.outputs import ANSWERS, NEW_FILE, SKIPPED, Kind, Outputs

log = logging.getLogger(__name__)
MISMATCHES = Kind("list of mismatches", rb"Kind,Name,Count\n")


@dataclass(frozen=True)
class Options:
    run: Path = option("a run folder, a checkpoint file, an export, or its OWNER/NAME on the hub")
    split: Literal["train", "val", "test", "all"] = option(
        "the split to score; all takes every record, as of another site", "test"
    )
    out: Path | None = option("a new folder for the results; by default one under RUN/evaluations", None)
    data: tuple[str, ...] = overrides("other data, or changes to the run's own, as in training", "data")
    search: tuple[str, ...] = overrides("another search, or changes to the run's own", "search")
    device: str = option("auto, cpu, gpu or cuda:N", "auto")
    cache: bool = option("keep the images' features for the next time", True)
    cache_dir: Path | None = option("where features are kept", None)
    trust: bool = option("let the checkpoint build classes from outside medcap", False)
    by: tuple[str, ...] = option("columns or DICOM fields whose subgroups are also scored, as [sex,age]", ())
    sensitivity: float | None = option("also score at the thresholds that reach this on validation", None)


def evaluate(options: Options, *, show: bool = True) -> dict[str, Any]:
    from medcap.data.corpus import write_problems
    from medcap.distributed import choose_device
    from medcap.runs.folder import fresh_folder
    from medcap.runs.leakage import may_have_seen
    from medcap.runs.results import check_sensitivity, data_title, score_model, show_result, write_results
    from medcap.runs.scored_data import data_name, data_settings
    from medcap.runs.trained import check_validation, load_model, open_split, run_inputs, validation_for

    out, split = options.out, options.split
    outputs = Outputs(run_inputs([options.run], options.data))
    outputs.cache(options.cache_dir)
    if out is not None:
        _guard_results(outputs, out, split)
    model = load_model(options.run, options.search, trust=options.trust, device=options.device)
    if options.sensitivity is not None:
        check_sensitivity(model.predictor, model.about, options.sensitivity)
        check_validation(model.about, split)
    reading: dict[str, Any] = {"trust": options.trust, "cache_dir": options.cache_dir, "cache": options.cache}
    by = tuple(dict.fromkeys(options.by))
    opened = open_split(model, split, options.data, by=by, **reading)
    validation = None
    if options.sensitivity is not None:
        validation = validation_for(options.run, opened, split, options.data, **reading)
    corpus, (settings, _) = opened.data.corpus, data_settings(model.about, options.data)
    if split in ("val", "test") and may_have_seen(model.about, settings, split):
        log.warning(
            "If this is the run's own data, it was trained on images of this %s split, so these scores are too high.",
            split,
        )
    if out is None:  # Results name images, so they stay out of a folder that is for sharing.
        is_run = options.run.is_dir() and not model.about.is_export
        out = fresh_folder((options.run if is_run else Path("outputs")) / "evaluations", split)
    out.mkdir(parents=True, exist_ok=True)
    result = score_model(
        model.predictor,
        opened.examples,
        opened.model.about,
        str(choose_device(options.device)),
        by=by,
        sensitivity=options.sensitivity,
        validation=validation,
    )
    if options.data or split == "all":
        counts = opened.mismatches.counts()
        unchecked = [key for key in counts if key.startswith("shared") and not counts[key]]
        unknown = dict.fromkeys(unchecked if model.about.hides_training else ())
        result = replace(result, metrics=result.metrics | counts | unknown)
    outputs.remove_stale(out / "skipped.csv", SKIPPED)
    write_problems(out / "skipped.csv", corpus.problems)
    outputs.remove_stale(out / "mismatches.csv", MISMATCHES)
    opened.mismatches.write(out / "mismatches.csv")
    title = data_title(data_name(corpus, model.about, settings), corpus.synthetic)
    write_results(out, {split: result}, title)
    if show:
        show_result(split, result, title)
        print(f"\nSaved in {out}. {opened.note}".rstrip())
    return {split: result.metrics}


def _guard_results(outputs: Outputs, out: Path, split: str) -> None:
    """Only what an interrupted evaluation left may be replaced. Its truth could not be told from a user's own."""
    if any((out.resolve() / name).exists() for name in ("metrics.json", "config.yaml")):
        raise MedcapError(
            f"{out} already holds results or a run, which medcap never overwrites. Choose another out=."
        )
    from medcap.runs.results import result_files

    outputs.folder(out)
    for name in result_files(split):
        outputs.file(out / name, ANSWERS if name.startswith("predictions") else NEW_FILE)
    outputs.file(out / "skipped.csv", SKIPPED)
    outputs.file(out / "mismatches.csv", MISMATCHES)
