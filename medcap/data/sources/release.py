"""A folder of label tables and images, loose or zipped, as ImageCLEF and ROCOv2 hand them out."""

import functools
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from medcap.contracts import SPLITS, Corpus, Task
from medcap.data.discovery import Entry
from medcap.data.sources.file_names import is_side_table, is_table, names_concepts, split_of, task_of
from medcap.data.sources.image_index import ImageIndex, without_copies
from medcap.data.sources.joining import add_split
from medcap.data.sources.label_files import read_labels
from medcap.data.sources.paths import on_disk
from medcap.errors import MedcapError, listing
from medcap.formats.concept_names import read_concept_names

log = logging.getLogger(__name__)


@dataclass
class Release:
    """The files of each split. A source may replace any that were recognised, before `read`."""

    root: Path
    labels: dict[tuple[str, Task], list[Entry]] = field(default_factory=dict)
    images: dict[str | None, list[Entry]] = field(default_factory=dict)
    """By split, with None for files whose path names no split."""
    names: list[Entry] = field(default_factory=list)
    unplaced: dict[str, Entry] = field(default_factory=dict)
    """By split, a table whose name does not say what it holds."""

    @classmethod
    def recognise(cls, root: Path, files: Sequence[Entry]) -> "Release":
        labels: dict[tuple[str, Task], list[Entry]] = defaultdict(list)
        images: dict[str | None, list[Entry]] = defaultdict(list)
        names, unplaced = [], {}
        split_of_folder = functools.cache(split_of)
        for entry in files:
            if not is_table(entry.name):
                # The folder first: an image that a later edition reuses may name another split.
                images[split_of_folder(entry.relative.rpartition("/")[0]) or split_of(entry.name)].append(
                    entry
                )
            elif names_concepts(entry.relative):
                names.append(entry)
            elif (split := split_of(entry.relative)) and (task := task_of(entry.relative)):
                labels[split, task].append(entry)
            elif split and not is_side_table(entry.name):
                unplaced[split] = entry
        return cls(root, dict(labels), dict(images), names, unplaced)

    def label_files(self) -> list[Entry]:
        return [entry for found in self.labels.values() for entry in found]

    def read(self, corpus: Corpus, cache_dir: Path, groups: Mapping[str, str] | None = None) -> None:
        """Fill the corpus's splits, problems and concept names."""
        if self.labels:
            log.info("Labels: %s.", listing((entry.relative for entry in self.label_files()), 6))
        unsorted = ImageIndex(self.images.get(None, []), self.root)
        for split in SPLITS:
            index = ImageIndex(self.images.get(split, []), self.root)
            concepts = [
                on_disk(entry, cache_dir)
                for entry in without_copies(self.labels.get((split, "concepts"), []))
            ]
            captions = [
                on_disk(entry, cache_dir)
                for entry in without_copies(self.labels.get((split, "captions"), []))
            ]
            if concepts or captions:
                rows = read_labels(concepts, captions)
                if not rows:
                    raise MedcapError(f"{(concepts or captions)[0]} has no rows. Download it again.")
                rows = [replace(row, group=groups.get(row.id)) for row in rows] if groups else rows
                add_split(corpus, split, rows, index if index.entries else unsorted)
                index.report_unlisted()
            elif split == "test" and index.entries:
                corpus.splits[split] = index.unlabelled()
            elif split != "test" and split in self.unplaced:
                raise MedcapError(
                    f"The name of {self.unplaced[split].ref} does not say what it holds, so {split} has no labels. "
                    f"Call it {split}_concepts.csv or {split}_captions.csv or, with data=imageclef, give it as "
                    f"data.{split}_concepts_file=FILE or data.{split}_captions_file=FILE."
                )
            elif index.entries:
                log.warning(
                    "%d %s image(s) in %s have no label file and are not used.",
                    len(index.entries),
                    split,
                    self.root,
                )
        unsorted.report_unlisted()
        for entry in self.names:
            corpus.concept_names |= read_concept_names(on_disk(entry, cache_dir))
