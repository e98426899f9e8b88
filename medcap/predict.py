"""Predict for an image file, or for every image in a folder or a zip.

python -m medcap.predict run=RUN input=scan.dcm
python -m medcap.predict run=RUN input=DIR out=predictions.csv
python -m medcap.predict run=RUN input=DIR out=predictions.csv explain=true
python -m medcap.predict run=RUN input=DIR out=submission.zip edition=2026 ids=test_ids.csv
"""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from medcap.cli.command import run_command
from medcap.cli.options import option, overrides
from medcap.contracts import Prediction
from medcap.errors import MedcapError
from medcap.formats.answers import check_answers_name, write_answers
from medcap.formats.by_id import CONFIDENCE_HEADER
from medcap.outputs import ANSWERS, CONFIDENCES, EXPLANATIONS, SKIPPED, SUBMISSION, Outputs, keep_copy

log = logging.getLogger("medcap.predict")


@dataclass(frozen=True)
class Options:
    run: Path = option("a run folder or a checkpoint file")
    input: Path = option("an image, or a folder or zip of images")
    out: Path | None = option("the file to write; without it, predictions are printed", None)
    edition: int | None = option("write this year's ImageCLEF submission", None)
    ids: Path | None = option("the ids to predict, in the order to write them", None)
    confidences: Path | None = option("also write the concepts' confidences and names to this table", None)
    explain: bool = option("also save the maps as PNG overlays, or the neighbours, beside `out`", False)
    skip_bad: bool = option("go on without missing or unreadable images, and list them beside `out`", False)
    search: tuple[str, ...] = overrides("another search, or changes to the run's own", "search")
    device: str = option("auto, cpu, gpu or cuda:N", "auto")
    cache_dir: Path | None = option("where checked images are remembered", None)
    trust: bool = option("let the checkpoint build classes from outside medcap", False)


def predict(options: Options) -> None:
    outputs = _check_files(options)
    from medcap.analysis.explanations import Explainer
    from medcap.data.cache_home import cache_home
    from medcap.data.corpus import write_problems
    from medcap.data.inputs import gather_inputs
    from medcap.formats.submissions import check_destination, write_submission
    from medcap.formats.tables import table_writer
    from medcap.progress import track
    from medcap.runs.trained import load_model

    out, edition = options.out, options.edition
    model = load_model(options.run, options.search, trust=options.trust, device=options.device)
    if out is not None and edition is not None:
        check_destination(out, model.task, edition, has_ids=options.ids is not None)
    if options.confidences is not None and model.task != "concepts":
        raise MedcapError("confidences= is for concept models, and this one writes captions. Leave it out.")
    images, problems = gather_inputs(
        options.input, options.ids, cache_home(options.cache_dir), skip_bad=options.skip_bad
    )
    readable = {name: image for name, image in images.items() if image is not None}
    predictions = track(model.stream(readable.items(), explain=options.explain), "Predicting", len(readable))
    if out is not None:
        keep_copy(out, cache_home(options.cache_dir))
    explainer = None
    with ExitStack() as stack:
        if options.explain and out is not None:
            explainer = Explainer(_explanations_folder(out), readable, stack)
            predictions = map(explainer.save, predictions)
        if options.confidences is not None:
            write = stack.enter_context(table_writer(options.confidences, (*CONFIDENCE_HEADER, "Name")))
            predictions = _noting_confidences(predictions, write)
        if out is None:
            _print(predictions)
        elif edition is None:
            write_answers(out, model.task, ((found.id, found.answer) for found in predictions))
        else:  # A submission needs a row for every id, so a skipped image gets an empty answer.
            empty = () if model.task == "concepts" else ""
            rows = ((name, next(predictions).answer if name in readable else empty) for name in images)
            write_submission(out, model.task, edition, rows)
    for problem in problems:
        log.warning("Skipped %s: %s: %s", *problem)
    if out is not None:
        _remove_stale(options, out, outputs)
        if problems:
            write_problems(_skipped_list(out), problems)
        print(f"Wrote {len(readable):,} predictions to {out}")
    if explainer is not None:
        explainer.announce()


def _skipped_list(out: Path) -> Path:
    return out.with_name(f"{out.stem}.skipped.csv")


def _explanations_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}.explained")


def _check_files(options: Options) -> Outputs:
    from medcap.analysis.explanations import TABLES
    from medcap.runs.trained import run_inputs

    if options.edition is not None and options.out is None:
        raise MedcapError("A submission is a file. Add out=FILE.")
    if options.explain:
        if options.out is None:
            raise MedcapError("explain=true saves its files in a folder beside `out`. Add out=FILE.")
        if (folder := _explanations_folder(options.out)).resolve().is_relative_to(options.input.resolve()):
            raise MedcapError(
                f"The overlays in {folder} would pass for images of input= the next time. Put out= elsewhere."
            )
        if options.input.resolve().is_relative_to(folder.resolve()):
            raise MedcapError(f"explain=true would replace the overlays in {folder}. Choose another out=.")
    if options.out is not None and options.edition is None:
        check_answers_name(options.out)
    outputs = Outputs(chain([options.input, options.ids], run_inputs([options.run])))
    outputs.file(options.out, ANSWERS if options.edition is None else SUBMISSION)
    outputs.file(options.confidences, CONFIDENCES)
    outputs.cache(options.cache_dir)
    if options.out is not None and options.skip_bad:
        outputs.file(_skipped_list(options.out), SKIPPED)
    if options.out is not None and options.explain:
        outputs.folder(folder)
        for table in TABLES:
            outputs.file(folder / table, EXPLANATIONS)
    return outputs


def _remove_stale(options: Options, out: Path, outputs: Outputs) -> None:
    """Delete the side outputs of an earlier call, unless they go with another file, as a.csv's do for out=a.zip."""
    from medcap.analysis.explanations import TABLES, remove_overlays

    others = {out.with_suffix(suffix) for suffix in (".csv", ".tsv", ".txt", ".zip")}
    if any(path.is_file() and SUBMISSION.matches(path) for path in others - {out, options.ids}):
        return
    outputs.remove_stale(_skipped_list(out), SKIPPED)
    folder = _explanations_folder(out)
    if not options.explain and not options.input.resolve().is_relative_to(folder.resolve()):
        remove_overlays(folder)
        for table in TABLES:
            outputs.remove_stale(folder / table, EXPLANATIONS)
        with suppress(OSError):
            folder.rmdir()


def _noting_confidences(
    predictions: Iterable[Prediction], write: Callable[[Sequence[object]], object]
) -> Iterator[Prediction]:
    for found in predictions:
        for concept, confidence in (dict.fromkeys(found.concepts or (), 1.0) | found.confidences).items():
            write((found.id, concept, round(confidence, 6), found.names.get(concept, "")))
        yield found


def _print(predictions: Iterable[Prediction]) -> None:
    for found in predictions:
        named = (f"{c} ({found.names[c]})" if c in found.names else c for c in found.concepts or ())
        print(f"{found.id}: {found.caption or '; '.join(named)}")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, predict, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
