"""Predicts for a file, a folder or a zip, and writes or prints the answers."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from medcap.cli.options import option, overrides
from medcap.contracts import Prediction, Unit
from medcap.errors import MedcapError, listing
from medcap.formats.answers import check_answers_name
from medcap.formats.by_id import CONFIDENCE_HEADER
from medcap.outputs import Outputs
from medcap.targets import Targets
from medcap.targets.files import write_predictions

if TYPE_CHECKING:
    from medcap.analysis.explanations import Explainer
    from medcap.inference.answer_table import AnswerTable
    from medcap.inference.model import Model

log = logging.getLogger("medcap.predict")
KEY_SLICE_HEADER = ("ID", "Label", "File", "Slice")


@dataclass(frozen=True)
class Options:
    run: Path = option("a run folder, a checkpoint file, an export, or hf:OWNER/NAME for one on the hub")
    input: Path = option("an image or volume, or a folder or zip of them")
    out: Path | None = option("the file to write; without it, predictions are printed", None)
    per: Unit | None = option("what gets one answer; otherwise what the model learnt from", None)
    depth: int | None = option(
        "with per=folder, the folders' level below `input`; otherwise as in training", None
    )
    id_field: str | None = option(
        "the DICOM field that names a series or study, such as AccessionNumber", None
    )
    flags: Path | None = option(
        "also list the unfamiliar and blank inputs, and DICOM fallbacks, in this table", None
    )
    edition: int | None = option("write this year's ImageCLEF submission", None)
    ids: Path | None = option("the ids to predict, in the order to write them", None)
    confidences: Path | None = option("also write the confidences of labels and classes to this table", None)
    key_slices: Path | None = option("also list the slice that speaks most for each predicted label", None)
    unused: Path | None = option(
        "also list the screens, masks and repeats that were left out of the scans", None
    )
    explain: bool = option("also save the maps as PNG overlays, or the neighbours, beside `out`", False)
    skip_bad: bool = option("go on without missing or unreadable images, and list them beside `out`", False)
    search: tuple[str, ...] = overrides("another search, or changes to the run's own", "search")
    device: str = option("auto, cpu, gpu or cuda:N", "auto")
    cache_dir: Path | None = option("where checked images are remembered", None)
    trust: bool = option("let the checkpoint build classes from outside medcap", False)


def predict(options: Options, table: "AnswerTable | None" = None, *, show: bool = True) -> None:
    """Predict, and write the files that the options name. `table` is also given every answer."""
    from medcap.commands.trained import run_inputs
    from medcap.data.cache_home import cache_home

    cache = cache_home(options.cache_dir)
    with Outputs(chain([options.input, options.ids], run_inputs([options.run])), cache) as outputs:
        _name_files(options, outputs)
        count, explainer = _predict(options, outputs, cache, table, show)
    if show and options.out is not None:
        print(f"Wrote {count:,} predictions to {options.out}")
    if explainer is not None:
        explainer.announce(_explanations_folder(options.out or Path()), show=show)


def _predict(
    options: Options, outputs: Outputs, cache: Path, table: "AnswerTable | None", show: bool
) -> "tuple[int, Explainer | None]":
    """Returns the number of answers, and what saved their explanations."""
    from medcap.analysis.explanations import Explainer
    from medcap.commands.trained import load_model
    from medcap.data.corpus import write_problems
    from medcap.data.discovery import is_lone_file
    from medcap.data.inputs import gather_records
    from medcap.data.series import UNUSED_HEADER
    from medcap.formats.submissions import write_submission
    from medcap.formats.tables import table_writer, write_table
    from medcap.inference.checkpoint import Checkpoint
    from medcap.progress import track

    out, edition = options.out, options.edition
    model = load_model(
        Checkpoint.open(options.run), options.search, trust=options.trust, device=options.device
    )
    _check_model(options, model)
    key_slices = bool(options.key_slices or (table and table.key_slices))
    if key_slices:
        model.check_key_slices()
    targets = model.about.targets()
    per = options.per or ("file" if is_lone_file(options.input) else model.about.unit)
    grouping = model.grouping(per, options.depth, options.id_field)
    sampler = model.sampler()
    records, problems = gather_records(
        options.input, options.ids, cache, grouping, sampler, skip_bad=options.skip_bad
    )
    if options.unused is not None:
        write_table(outputs.staged(options.unused), UNUSED_HEADER, sampler.unused)
    readable = {name: images for name, images in records.items() if images}
    answers = model.stream(readable.items(), explain=options.explain, key_slices=key_slices, table=table)
    predictions = track(answers, "Predicting", len(readable))
    explainer = None
    flagged: Counter[tuple[str, ...]] = Counter()
    with ExitStack() as stack:
        if options.explain and out is not None:
            explainer = Explainer(outputs.staged(_explanations_folder(out)), readable, stack)
            predictions = map(explainer.save, predictions)
        if options.confidences is not None:
            write = stack.enter_context(
                table_writer(outputs.staged(options.confidences), (*CONFIDENCE_HEADER, "Name"))
            )
            predictions = _noting_confidences(targets, predictions, write)
        if options.key_slices is not None:
            write = stack.enter_context(table_writer(outputs.staged(options.key_slices), KEY_SLICE_HEADER))
            predictions = _noting_key_slices(predictions, write)
        write_flag = (
            stack.enter_context(table_writer(outputs.staged(options.flags), ("ID", "Flag")))
            if options.flags
            else None
        )
        predictions = _noting_flags(predictions, flagged, write_flag)
        if out is None:
            for found in predictions:
                if show:
                    print(_line(targets, found))
        elif edition is None:
            write_predictions(outputs.staged(out), targets, predictions)
        else:  # A submission needs a row for every id, so a skipped image gets an empty answer.
            empty = targets.main.empty
            rows = ((name, next(predictions).answer if name in readable else empty) for name in records)
            write_submission(outputs.staged(out), model.task, edition, rows)
    for problem in problems:
        log.warning("Skipped %s: %s: %s", *problem)
    _report_flags(flagged, options.flags)
    if out is not None and problems:
        write_problems(outputs.staged(_skipped_list(out)), problems)
    if explainer is not None and explainer.has_maps and any(len(images) > 1 for images in readable.values()):
        log.info(
            "A label's map is drawn on its key slice."
            if model.predictor.has_key_slices
            else "A map of several images is of their mean features, and is drawn on one of them."
        )
    return len(readable), explainer


def _check_model(options: Options, model: "Model") -> None:
    from medcap.formats.submissions import check_destination

    targets = model.predictor.targets
    if options.out is not None and options.edition is not None:
        if not targets.has_labels:
            raise MedcapError(
                f"A submission holds concepts or captions, and this model predicts only {listing(targets.names)}. "
                "Leave edition= out."
            )
        check_destination(options.out, model.task, options.edition, has_ids=options.ids is not None)
        if targets.columns:
            log.warning(
                "A submission has no place for %s. To get them, leave edition= out.", listing(targets.names)
            )
    if options.confidences is not None and not model.predictor.gives_probabilities:
        raise MedcapError(
            f"confidences= is for concept models, and this one predicts {targets.title}. Leave it out."
        )
    if options.flags is not None and model.predictor.familiarity is None:
        log.warning(
            "This model has no sample of its training features, so it flags no image as unfamiliar, only blank "
            "pictures and fallbacks. A finished run's best.ckpt has one, if false_alarms is set and the data allows. "
            "An export of private data keeps it only with cases=true."
        )


def _skipped_list(out: Path) -> Path:
    return out.with_name(f"{out.stem}.skipped.csv")


def _explanations_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}.explained")


def _name_files(options: Options, outputs: Outputs) -> None:
    from medcap.analysis.explanations import TABLES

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
    for path in (options.out, options.flags, options.confidences, options.key_slices, options.unused):
        outputs.file(path)
    if (out := options.out) is None:
        return
    skipped, folder = _skipped_list(out), _explanations_folder(out)
    outputs.file(skipped if options.skip_bad else None)
    if options.explain:
        outputs.folder(folder)
        for table in TABLES:
            outputs.file(folder / table)
    # An earlier call's side outputs go, unless they belong to another file, as a.csv's do for out=a.zip.
    others = {out.with_suffix(suffix) for suffix in (".csv", ".tsv", ".txt", ".zip")} - {out, options.ids}
    is_alone = not any(map(outputs.wrote, others))
    if is_alone:
        outputs.supersede(skipped)
    if options.explain or (is_alone and not options.input.resolve().is_relative_to(folder.resolve())):
        outputs.supersede(folder)


def _noting_confidences(
    targets: Targets, predictions: Iterable[Prediction], write: Callable[[Sequence[object]], object]
) -> Iterator[Prediction]:
    for found in predictions:
        for target in targets:
            for label, confidence in target.confidences(found).items():
                write((found.id, label, round(confidence, 6), found.names.get(label, "")))
        yield found


def _noting_key_slices(
    predictions: Iterable[Prediction], write: Callable[[Sequence[object]], object]
) -> Iterator[Prediction]:
    for found in predictions:
        for label, key in found.key_slices.items():
            write((found.id, label, key.file, key.slice))
        yield found


def _noting_flags(
    predictions: Iterable[Prediction],
    counts: Counter[tuple[str, ...]],
    write: Callable[[Sequence[object]], object] | None,
) -> Iterator[Prediction]:
    for found in predictions:
        counts[found.flags] += 1
        if found.flags and write:
            write((found.id, "; ".join(found.flags)))
        yield found


def _report_flags(counts: Counter[tuple[str, ...]], path: Path | None) -> None:
    if flagged := counts.total() - counts[()]:
        reasons = Counter(chain.from_iterable(counts.elements())).most_common()
        log.warning(
            "%d of %d inputs are flagged: %s. %s",
            *(
                flagged,
                counts.total(),
                listing((f"{reason} ({count})" for reason, count in reasons), separator="; "),
            ),
            f"They are listed in {path}." if path else "To list them, add flags=FILE.",
        )
    elif path:
        log.info("0 of %d inputs are flagged.", counts.total())


def _line(targets: Targets, found: Prediction) -> str:
    named = (f"{c} ({found.names[c]})" if c in found.names else c for c in found.concepts or ())
    chosen = (column.describe(found) or column.token("unsure") for column in targets.columns)
    return f"{found.id}: {found.caption or '; '.join([*named, *chosen])}"
