"""From the `data` settings to records whose images are known to be readable."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from inspect import signature
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from medcap.components import build_component, construct, find_class
from medcap.contracts import Corpus, Identifier, ImageRef, Problem, Record, Task
from medcap.data.grouping import folder_height
from medcap.data.inspection import inspect
from medcap.data.related import (
    Contents,
    copies_of,
    patients_in_several,
    with_related_groups,
    with_their_patients,
    without_stock_frames,
)
from medcap.data.sampling import fixed_sample
from medcap.data.series import Sampler
from medcap.data.source import Source
from medcap.data.splits import fold_splits, split_by_group
from medcap.errors import MedcapError, check_range, listing
from medcap.formats.concept_names import read_concept_names, read_semantic_types
from medcap.formats.tables import write_table
from medcap.outputs import Outputs
from medcap.targets import COLUMN_KINDS, TASKS, Targets

log = logging.getLogger(__name__)
PROBLEMS_SHOWN = 50


@dataclass(frozen=True)
class DataSettings:
    """The keys of `data` that every source shares."""

    batch_size: int
    workers: int | None
    skip_bad: bool
    names: str | None
    types: str | None
    limit: int | None
    folds: int
    fold: int | None
    fold_as: str
    slices: int | str | None = None
    window: str | Sequence[Any] | None = None
    plane: str | None = None
    split_series: bool | None = None
    stratify: bool = False
    keep_related: bool = True
    allow_shared_patients: bool = False

    def __post_init__(self) -> None:
        Sampler.of(vars(self))
        if self.batch_size < 1 or (self.limit is not None and self.limit < 1):
            raise MedcapError("data.batch_size and data.limit must be 1 or more.")
        check_range("data.workers", self.workers, 0, 256)
        check_range("data.folds", self.folds, 2, 1000)
        if not 0 <= (self.fold or 0) < self.folds or self.fold_as not in ("val", "test"):
            raise MedcapError(
                "data.fold must be from 0 to one less than data.folds, and data.fold_as val or test."
            )


def open_source(data: Mapping[str, Any], *, trusted: bool = True) -> tuple[Source, DataSettings]:
    shared = {setting.name for setting in fields(DataSettings)}
    source_settings = {key: value for key, value in data.items() if key not in shared}
    if "value_columns" in signature(find_class(source_settings, Source, "data", trusted=trusted)).parameters:
        source_settings["value_columns"] = {
            key: source_settings.pop(kind.option(), None) for key, kind in COLUMN_KINDS.items()
        }
    settings = construct(DataSettings, {key: value for key, value in data.items() if key in shared}, "data")
    return build_component(source_settings, Source, "data", trusted=trusted), settings


def read_corpus(data: Mapping[str, Any], cache_dir: Path, *, trusted: bool = True) -> Corpus:
    source, settings = open_source(data, trusted=trusted)
    corpus = source.load(cache_dir)
    if settings.names is not None:
        corpus.concept_names = corpus.concept_names | read_concept_names(Path(settings.names))
    if settings.types is not None:
        corpus.concept_types = corpus.concept_types | read_semantic_types(Path(settings.types))
    if corpus.unit == "folder":
        corpus.folder_height = folder_height(chain.from_iterable(corpus.splits.values()))
    corpus.splits = {name: list(map(_identified, rows)) for name, rows in corpus.splits.items()}
    sampler, limit = Sampler.of(vars(settings)), settings.limit
    if limit is None:
        corpus.splits = {name: sampler.sample_records(rows) for name, rows in corpus.splits.items()}
    if settings.keep_related:
        # A quick trial on a sample does not read every image. Training still leaves its copies out.
        is_drawn = corpus.draw is not None or settings.fold is not None
        _group_related(corpus, cache_dir if is_drawn and limit is None else None)
    if settings.fold is not None:
        classes = Targets.in_corpus("concepts", corpus).classes if settings.stratify else None
        corpus.outside_folds = len(corpus.splits.get("test", ()))
        corpus.splits = fold_splits(corpus.splits, settings.folds, settings.fold, settings.fold_as, classes)
        if corpus.partial.keys() & {"train", "val"}:
            lack = corpus.partial.get("train") or corpus.partial["val"]
            corpus.partial |= dict.fromkeys(("train", "val", settings.fold_as), lack)
    if limit is not None:
        corpus.splits = {
            name: sampler.sample_records([rows[i] for i in fixed_sample(len(rows), limit)])
            for name, rows in corpus.splits.items()
        }
    sampler.report()
    corpus.stacks, corpus.unused = sampler.stacks, sampler.unused
    return corpus


def _identified(record: Record) -> Record:
    if record.identifiers or record.group is None:
        return record
    return replace(record, identifiers=(Identifier("table", record.group),))


def _group_related(corpus: Corpus, cache_dir: Path | None) -> None:
    """Join related records' groups, and draw the split again if that changes any. `cache_dir` asks for copies too."""
    records = list(chain.from_iterable(corpus.splits.values()))
    contents = inspect(_images(records), cache_dir, warn=False).contents if cache_dir else {}
    if (linked := with_related_groups(records, contents)) is None:
        return
    remaining = iter(linked)
    corpus.splits = {name: list(islice(remaining, len(rows))) for name, rows in corpus.splits.items()}
    if corpus.draw is not None:
        drawn = split_by_group(
            (row for name in corpus.draw.shares for row in corpus.splits[name]), *corpus.draw
        )
        corpus.splits |= drawn
        log.info(
            "Some records share a patient, a study or an image, so the split is drawn again with them together: %s.",
            ", ".join(f"{len(rows):,} {name}" for name, rows in drawn.items()),
        )


def _images(records: Iterable[Record]) -> Iterator[ImageRef]:
    return (image for record in records for image in record.images)


class LeftOut(NamedTuple):
    """A row of `left_out.csv`."""

    id: str
    split: str
    reason: str


@dataclass(frozen=True)
class CheckedData:
    """A corpus cut down to the splits in use. Its `problems` are the images that were skipped."""

    corpus: Corpus
    digests: dict[ImageRef, str]
    other_splits: tuple[str, ...]
    contents: Contents = field(default_factory=dict)
    copies: Sequence[LeftOut] = ()
    """The records that training leaves out, because they are copies of held-out ones."""

    def lacks(self, split: str) -> dict[str, Any]:
        """What `data.skip_bad` went on without, under the keys of `metrics.json`."""
        found = {"skipped_images": len(self.corpus.problems), "partial": split in self.corpus.partial}
        return {key: value for key, value in found.items() if value}

    def fingerprint(self, task: Task) -> str:
        """A hash of the ids, the labels and the images' content. It does not depend on where the files lie."""
        digest = hashlib.sha256()
        for name, records in self.corpus.splits.items():
            for record in records:
                content = [self.digests[image] for image in record.images]
                digest.update(ascii((name, record.id, record.truth(task), content)).encode())
                if record.values or record.unknown:
                    digest.update(ascii((sorted(record.values.items()), sorted(record.unknown))).encode())
        return digest.hexdigest()[:24]


def labelled(corpus: Corpus, split: str, task: Task) -> list[Record]:
    """The records of a split that have this task's labels. There must be some."""
    records = corpus.splits.get(split, [])
    kept = [record for record in records if record.labelled(task)]
    if not records:
        lost = (
            f" {len(corpus.problems):,} labelled images are missing or unreadable." if corpus.problems else ""
        )
        raise MedcapError(
            f"The {split} split of {corpus.name} is empty.{lost} Check the data's paths and splits."
        )
    if not kept:
        others = (other for other in TASKS if any(record.truth(other) for record in records))
        remedy = next((f"Use task={other}." for other in others), "Check the label files.")
        raise MedcapError(f"The {split} split of {corpus.name} has no {task}. {remedy}")
    if len(kept) < len(records):
        log.warning(
            "%d of %d %s images are not labelled with %s, and are left out.",
            len(records) - len(kept),
            len(records),
            split,
            f"{task} or further values" if corpus.columns else task,
        )
    if corpus.skip_empty and not any(record.truth(task) for record in kept):
        raise MedcapError(
            f"No image in the {split} split of {corpus.name} has a concept. Check the label files."
        )
    return kept


def read_for_training(data: Mapping[str, Any], cache_dir: Path, *, refit: bool = False) -> CheckedData:
    """The training and validation splits, with nothing to train on that a held-out split has too.

    A refit trains on validation, so only its test split is held out. Test images are only compared, never scored.
    """
    corpus, settings = read_corpus(data, cache_dir), open_source(data)[1]
    if not (corpus.public or settings.allow_shared_patients) and (
        shared := patients_in_several(corpus.splits)
    ):
        raise MedcapError(
            f"The data puts {len(shared):,} patient(s), article(s) or studies in more than one split, so a model "
            f"could score well by recognising them: {listing(shared, 5)}. Keep each in one split. With one table, "
            "data.split_column=none draws such a split. If the split is meant so, as one by date is, add "
            "data.allow_shared_patients=true."
        )
    _check_hounsfield(corpus, settings.window)
    checked = check_images(
        corpus, ("train", "val"), cache_dir, skip_bad=settings.skip_bad, keep_related=settings.keep_related
    )
    if not settings.keep_related:
        return checked
    splits, test = checked.corpus.splits, corpus.splits.get("test", [])
    contents = {**inspect(_images(test), cache_dir, warn=False).contents, **checked.contents}
    held_out, copies = {"train": [*splits["val"], *test], **({"val": test} if refit else {})}, []
    for split, others in held_out.items():
        found = same = copies_of(rows := splits[split], others, contents)
        if not (corpus.public or settings.allow_shared_patients):
            found = with_their_patients(same, rows)
        copies += [
            LeftOut(
                rows[at].id, split, f"{'a copy' if at in same else 'the patient'} of the held-out {other.id}"
            )
            for at, other in found.items()
        ]
        splits[split] = [row for at, row in enumerate(rows) if at not in found]
        if found and not splits[split]:
            raise MedcapError(
                f"Every {split} image is a copy of a held-out one, such as {copies[-1].id}. Give each split images "
                "of its own. With one table, data.split_column=none draws a split that keeps copies together."
            )
    if copies:
        log.info(
            "%d training record(s) are copies of validation or test images, and are left out: see left_out.csv.",
            len(copies),
        )
    return replace(checked, copies=copies)


def _check_hounsfield(corpus: Corpus, window: object) -> None:
    stacks = chain.from_iterable(corpus.stacks.values())
    if files := [stack.images[0] for stack in stacks if stack.lacks_hounsfield]:
        raise MedcapError(
            f"data.window={window} is in Hounsfield units, and the values of {len(files):,} scan(s) are not: "
            f"{listing(files, 3)}. If they are CT that lost its intercept, usually -1024, convert them again or set "
            "it in their headers (scl_inter, or RescaleIntercept). Otherwise give data.window=[CENTRE,WIDTH] in "
            "their own units, or data.window=range."
        )


def check_images(
    corpus: Corpus, splits: Sequence[str], cache_dir: Path, *, skip_bad: bool, keep_related: bool = True
) -> CheckedData:
    """Every missing or unreadable image is reported at once, or skipped on request."""
    partial = {split: lack for split, lack in corpus.partial.items() if split in splits}
    if partial and not skip_bad:
        raise MedcapError(
            f"{'. '.join(dict.fromkeys(partial.values()))}. Download the rest, or go on with a part of the data: "
            "data.skip_bad=true"
        )
    records = [record for split in splits for record in corpus.splits.get(split, [])]
    digests, faults, pictures = inspect(_images(records), cache_dir)
    contents = without_stock_frames(records, pictures)
    problems = corpus.problems + [p for row in records for p in problems_of(row.id, row.images, faults)]
    if problems and not skip_bad:
        raise MedcapError(
            f"{describe_problems(problems, cache_dir)}\nMend them, or go on without them: data.skip_bad=true"
        )
    if problems:
        log.warning(
            "Skipping %d missing or unreadable images. They are listed in skipped.csv.", len(problems)
        )

    def readable(rows: list[Record]) -> list[Record]:
        if not faults:
            return rows
        whole = (
            replace(row, images=tuple(image for image in row.images if image not in faults)) for row in rows
        )
        return [row for row in whole if row.images]

    kept = {split: readable(corpus.splits.get(split, [])) for split in splits}
    if keep_related and corpus.draw is None:  # Intervals count the copies within a split once.
        kept = {split: with_related_groups(rows, contents) or rows for split, rows in kept.items()}
    others = tuple(split for split, rows in corpus.splits.items() if rows and split not in splits)
    return CheckedData(
        replace(corpus, splits=kept, problems=problems, partial=partial), digests, others, contents
    )


def problems_of(name: str, images: Sequence[ImageRef], faults: Mapping[ImageRef, str]) -> list[Problem]:
    """List one record's bad images: a problem for each bad file, however many of its slices were sampled."""
    return list(
        {image[:3]: Problem(name, str(image), faults[image]) for image in images if image in faults}.values()
    )


def describe_problems(problems: Sequence[Problem], cache_dir: Path) -> str:
    lines = [f"{len(problems):,} {'image is' if len(problems) == 1 else 'images are'} missing or unreadable:"]
    lines += [f"  {problem.id}: {problem.image}: {problem.reason}" for problem in problems[:PROBLEMS_SHOWN]]
    if len(problems) > PROBLEMS_SHOWN:
        with Outputs((), cache_dir) as outputs:
            path = cache_dir / f"bad_images_{hashlib.sha256(ascii(problems).encode()).hexdigest()[:8]}.csv"
            write_problems(outputs.staged(path), problems)
        lines.append(f"  ... the whole list is in {path}")
    return "\n".join(lines)


def write_problems(path: Path, problems: Sequence[Problem]) -> None:
    if problems:
        write_table(path, ("ID", "Image", "Reason"), problems)
