"""Scores a trained run on a split, or a sweep of folds on all of them, for `api.evaluate`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from medcap.cli.options import option, overrides
from medcap.errors import MedcapError
from medcap.outputs import Outputs

if TYPE_CHECKING:
    from medcap.commands.folds import CrossValidation
    from medcap.commands.mismatches import Mismatches
    from medcap.contracts import Corpus
    from medcap.inference.checkpoint import CheckpointMeta
    from medcap.runs.scored import Scored


@dataclass(frozen=True)
class Options:
    run: Path = option(
        "a run folder, a sweep of folds, a checkpoint file, an export, or hf:OWNER/NAME on the hub"
    )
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
    per: Literal["record", "patient"] = option("score each record, or one answer for each patient", "record")


class Evaluated(dict[str, Any]):
    """The content of `metrics.json`, by split, with the `folder` that holds it."""

    folder: Path


class _Outcome(NamedTuple):
    result: Scored
    about: CheckpointMeta
    corpus: Corpus
    mismatches: Mismatches
    digest: str
    whole: bool = False
    note: str = ""


def evaluate(options: Options, *, show: bool = True) -> Evaluated:
    from medcap.analysis.figures import write_figures
    from medcap.commands.folds import cross_validation_in, is_sweep
    from medcap.commands.scored_data import data_name, data_settings
    from medcap.commands.trained import run_inputs
    from medcap.data.cache_home import cache_home
    from medcap.data.corpus import write_problems
    from medcap.runs.folder import fresh_folder
    from medcap.runs.results import Evaluation, data_title, show_result, write_results

    out, split = options.out, options.split
    folds = cross_validation_in(options.run) if is_sweep(options.run) else None
    inputs = run_inputs(folds.runs if folds else [options.run], options.data)
    with Outputs(inputs, cache_home(options.cache_dir), "evaluation") as outputs:
        if out is not None:
            _name_results(outputs, out, split)
        result, about, corpus, mismatches, digest, whole, note = (
            _of_folds(folds, options) if folds else _of_one_run(options)
        )
        outputs.private = not (corpus.public and about.provenance.public)
        if out is None:  # Results name images, so they stay out of a folder that is for sharing.
            above = options.run if options.run.is_dir() and not about.is_export else Path("outputs")
            out = fresh_folder(above / "evaluations", split, private=outputs.private)
            _name_results(outputs, out, split)
        folder, settings = outputs.staged(out), data_settings(about, options.data)[0]
        title = data_title(data_name(corpus, about, settings), corpus.synthetic)
        write_problems(folder / "skipped.csv", corpus.problems)
        mismatches.write(folder / "mismatches.csv")
        write_results(
            folder, {split: result}, Evaluation(digest, not options.data, corpus.synthetic, whole), title
        )
        write_figures(folder, result.statistics, result.tables(), about.concept_names, corpus.synthetic)
    if show:
        show_result("all" if whole else split, result, title)
        print(f"\nSaved in {out}. {note}".rstrip())
    evaluated = Evaluated({split: result.metrics})
    evaluated.folder = out
    return evaluated


def _of_one_run(options: Options) -> _Outcome:
    from medcap.commands.trained import check_validation, load_model, open_split, validation_for
    from medcap.distributed import choose_device
    from medcap.inference.checkpoint import Checkpoint
    from medcap.runs.scored import check_per_patient, check_sensitivity

    checkpoint, split = Checkpoint.open(options.run), options.split
    model = load_model(checkpoint, options.search, trust=options.trust, device=options.device)
    digest = checkpoint.digest(model.predictor)
    del checkpoint  # It holds a second copy of the weights.
    if per_patient := options.per == "patient":
        check_per_patient(model.about.targets())
    if options.sensitivity is not None:
        check_sensitivity(model.predictor, options.sensitivity)
        check_validation(model.about, split)
    by, reading = tuple(dict.fromkeys(options.by)), _reading(options)
    opened, validation = open_split(model, split, options.data, by=by, **reading), None
    if options.sensitivity is not None:
        validation = validation_for(options.run, opened, split, options.data, **reading)
    device = str(choose_device(options.device))
    result = opened.score(
        device, by=by, sensitivity=options.sensitivity, validation=validation, per_patient=per_patient
    )
    return _Outcome(
        result, model.about, opened.data.corpus, opened.mismatches, digest, opened.whole, opened.note
    )


def _of_folds(folds: CrossValidation, options: Options) -> _Outcome:
    from medcap.commands.folds import NO_SENSITIVITY, pool
    from medcap.distributed import choose_device

    if options.split != "test":
        raise MedcapError(
            f"A cross-validation is scored on its held-out folds, so leave split={options.split} out. "
            "To score other data, combine the folds with ensemble runs=[FOLDS], and evaluate that."
        )
    if options.sensitivity is not None:
        raise MedcapError(NO_SENSITIVITY)
    asked: dict[str, Any] = {"by": tuple(dict.fromkeys(options.by)), "per_patient": options.per == "patient"}
    pooled = pool(
        folds, options.data, device=options.device, search=options.search, **asked, **_reading(options)
    )
    result = pooled.score(str(choose_device(options.device)), **asked)
    return _Outcome(result, pooled.about, pooled.corpus, pooled.mismatches, pooled.digest)


def _reading(options: Options) -> dict[str, Any]:
    return {"trust": options.trust, "cache_dir": options.cache_dir, "cache": options.cache}


def _name_results(outputs: Outputs, out: Path, split: str) -> None:
    """Declare the files that an evaluation will write. They may replace only what an interrupted one left."""
    from medcap.analysis.figures import FIGURE_FILES

    if any((out.resolve() / name).exists() for name in ("metrics.json", "config.yaml")):
        raise MedcapError(
            f"{out} already holds results or a run, which medcap never overwrites. Choose another out=."
        )
    outputs.folder(out)
    truth = [f"truth/{split}{end}" for end in (".csv", ".json", "_manual.csv")]
    for name in (
        "metrics.json",
        "evaluation.json",
        "skipped.csv",
        "mismatches.csv",
        "doubtful.csv",
        *FIGURE_FILES,
        f"predictions/{split}.csv",
        *truth,
    ):
        outputs.file(out / name)
        outputs.supersede(out / name)
    outputs.supersede(out / "statistics")
