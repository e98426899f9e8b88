"""From the `data` settings to records whose images are known to be readable."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from medcap.components import build_component, construct
from medcap.contracts import Corpus, ImageRef, Problem, Record, Task
from medcap.data.folds import fold_splits
from medcap.data.grouping import folder_height
from medcap.data.inspection import inspect_images
from medcap.data.sampling import fixed_sample
from medcap.data.series import Sampler
from medcap.data.source import Source
from medcap.errors import MedcapError
from medcap.formats.concept_names import read_concept_names, read_semantic_types
from medcap.formats.tables import write_table
from medcap.ranges import check_range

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
    slices: int | None = None
    window: str | Sequence[float] | None = None

    def __post_init__(self) -> None:
        Sampler(self.slices, self.window)
        if self.batch_size < 1 or (self.limit is not None and self.limit < 1):
            raise MedcapError("data.batch_size and data.limit must be 1 or more.")
        check_range("data.workers", self.workers, 0, 256)
        check_range("data.folds", self.folds, 2, 1000)
        if not 0 <= (self.fold or 0) < self.folds or self.fold_as not in ("val", "test"):
            raise MedcapError(
                "data.fold must be from 0 to one less than data.folds, and data.fold_as val or test."
            )


def open_source(data: Mapping[str, Any], *, trusted: bool = True) -> tuple[Source, DataSettings]:
    shared = {field.name for field in fields(DataSettings)}
    own = {key: value for key, value in data.items() if key not in shared}
    settings = construct(DataSettings, {key: value for key, value in data.items() if key in shared}, "data")
    return build_component(own, Source, "data", trusted=trusted), settings


def read_corpus(data: Mapping[str, Any], cache_dir: Path, *, trusted: bool = True) -> Corpus:
    source, settings = open_source(data, trusted=trusted)
    corpus = source.load(cache_dir)
    if settings.names is not None:
        corpus.concept_names = corpus.concept_names | read_concept_names(Path(settings.names))
    if settings.types is not None:
        corpus.concept_types = corpus.concept_types | read_semantic_types(Path(settings.types))
    if settings.fold is not None:
        corpus.splits = fold_splits(corpus.splits, settings.folds, settings.fold, settings.fold_as)
    if (limit := settings.limit) is not None:
        corpus.splits = {
            name: [rows[i] for i in fixed_sample(len(rows), limit)] for name, rows in corpus.splits.items()
        }
    if corpus.unit == "folder":
        corpus.folder_height = folder_height(chain.from_iterable(corpus.splits.values()))
    sampler = Sampler(settings.slices, settings.window)
    corpus.splits = {name: sampler.sample_records(rows) for name, rows in corpus.splits.items()}
    sampler.report()
    return corpus


@dataclass(frozen=True)
class CheckedData:
    """A corpus cut down to the splits in use. Its `problems` are the images that were skipped."""

    corpus: Corpus
    digests: dict[ImageRef, str]
    other_splits: tuple[str, ...]

    def fingerprint(self, task: Task) -> str:
        """Covers the ids, the labels and the images' content, and not where the files lie."""
        digest = hashlib.sha256()
        for name, records in self.corpus.splits.items():
            for record in records:
                content = [self.digests[image] for image in record.images]
                digest.update(ascii((name, record.id, record.truth(task), content)).encode())
                if record.choices or record.unknown:
                    digest.update(ascii((sorted(record.choices.items()), sorted(record.unknown))).encode())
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
        other: Task = "captions" if task == "concepts" else "concepts"
        remedy = (
            f"Use task={other}."
            if any(record.truth(other) for record in records)
            else "Check the label files."
        )
        raise MedcapError(f"The {split} split of {corpus.name} has no {task}. {remedy}")
    if len(kept) < len(records):
        log.warning(
            "%d of %d %s images have no %s, and are left out.",
            len(records) - len(kept),
            len(records),
            split,
            "concepts or choices" if corpus.choice_columns else task,
        )
    if task == "concepts" and corpus.skip_empty and not any(record.concepts for record in kept):
        raise MedcapError(
            f"No image in the {split} split of {corpus.name} has a concept. Check the label files."
        )
    return kept


def check_images(corpus: Corpus, splits: Sequence[str], cache_dir: Path, *, skip_bad: bool) -> CheckedData:
    """Every missing or unreadable image is reported at once, or skipped on request."""
    records = [record for split in splits for record in corpus.splits.get(split, [])]
    digests, faults = inspect_images((image for record in records for image in record.images), cache_dir)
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
    others = tuple(split for split, rows in corpus.splits.items() if rows and split not in splits)
    return CheckedData(replace(corpus, splits=kept, problems=problems), digests, others)


def problems_of(name: str, images: Sequence[ImageRef], faults: Mapping[ImageRef, str]) -> list[Problem]:
    """One for each bad file of a record, however many of its slices were sampled."""
    return list(
        {image[:3]: Problem(name, str(image), faults[image]) for image in images if image in faults}.values()
    )


def describe_problems(problems: Sequence[Problem], cache_dir: Path) -> str:
    lines = [f"{len(problems):,} {'image is' if len(problems) == 1 else 'images are'} missing or unreadable:"]
    lines += [f"  {problem.id}: {problem.image}: {problem.reason}" for problem in problems[:PROBLEMS_SHOWN]]
    if len(problems) > PROBLEMS_SHOWN:
        write_problems(cache_dir / "bad_images.csv", problems)
        lines.append(f"  ... the whole list is in {cache_dir / 'bad_images.csv'}")
    return "\n".join(lines)


def write_problems(path: Path, problems: Sequence[Problem]) -> None:
    if problems:
        write_table(path, ("ID", "Image", "Reason"), problems)
