"""Scores a trained run on a split, for `api.evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from medcap.cli.options import option, overrides
from medcap.errors import MedcapError
from medcap.outputs import Outputs


@dataclass(frozen=True)
class Options:
    run: Path = option("a run folder, a checkpoint file, an export, or hf:OWNER/NAME for one on the hub")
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
    from medcap.commands.scored_data import data_name, data_settings
    from medcap.commands.trained import check_validation, load_model, open_split, run_inputs, validation_for
    from medcap.data.cache_home import cache_home
    from medcap.data.corpus import write_problems
    from medcap.distributed import choose_device
    from medcap.inference.checkpoint import Checkpoint
    from medcap.runs.folder import fresh_folder
    from medcap.runs.results import Evaluation, data_title, show_result, write_results
    from medcap.runs.scored import check_sensitivity

    out, split = options.out, options.split
    with Outputs(
        run_inputs([options.run], options.data), cache_home(options.cache_dir), "evaluation"
    ) as outputs:
        if out is not None:
            _name_results(outputs, out, split)
        checkpoint = Checkpoint.open(options.run)
        model = load_model(checkpoint, options.search, trust=options.trust, device=options.device)
        digest = checkpoint.digest(model.predictor)
        del checkpoint  # It holds a second copy of the weights.
        if options.sensitivity is not None:
            check_sensitivity(model.predictor, options.sensitivity)
            check_validation(model.about, split)
        reading: dict[str, Any] = {
            "trust": options.trust,
            "cache_dir": options.cache_dir,
            "cache": options.cache,
        }
        by = tuple(dict.fromkeys(options.by))
        opened = open_split(model, split, options.data, by=by, **reading)
        validation = None
        if options.sensitivity is not None:
            validation = validation_for(options.run, opened, split, options.data, **reading)
        device = str(choose_device(options.device))
        result = opened.score(device, by=by, sensitivity=options.sensitivity, validation=validation)

        corpus, (settings, _) = opened.data.corpus, data_settings(model.about, options.data)
        outputs.private = not (corpus.public and model.about.provenance.public)
        if out is None:  # Results name images, so they stay out of a folder that is for sharing.
            above = options.run if options.run.is_dir() and not model.about.is_export else Path("outputs")
            out = fresh_folder(above / "evaluations", split, private=outputs.private)
            _name_results(outputs, out, split)
        folder, title = (
            outputs.staged(out),
            data_title(data_name(corpus, model.about, settings), corpus.synthetic),
        )
        write_problems(folder / "skipped.csv", corpus.problems)
        opened.mismatches.write(folder / "mismatches.csv")
        evaluation = Evaluation(digest, not options.data, corpus.synthetic, opened.whole)
        write_results(folder, {split: result}, evaluation, title)
    if show:
        show_result("all" if opened.whole else split, result, title)
        print(f"\nSaved in {out}. {opened.note}".rstrip())
    return {split: result.metrics}


def _name_results(outputs: Outputs, out: Path, split: str) -> None:
    """Declare the files that an evaluation will write. They may replace only what an interrupted one left."""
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
        f"predictions/{split}.csv",
        *truth,
    ):
        outputs.file(out / name)
        outputs.supersede(out / name)
    outputs.supersede(out / "statistics")
