"""The ImageCLEF caption task's downloads, 2017 to 2026, recognised from their names and contents."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from medcap.contracts import SPLITS, Corpus, ImageRef, Task
from medcap.data.discovery import Entry, list_files
from medcap.data.source import Source
from medcap.data.sources.file_names import is_table, split_of, task_of, years_in
from medcap.data.sources.joining import complete
from medcap.data.sources.label_files import add_manual_concepts
from medcap.data.sources.paths import existing_file, existing_folder, files_under, on_disk
from medcap.data.sources.release import Release
from medcap.errors import MedcapError, listing
from medcap.formats.submissions.editions import EDITIONS
from medcap.formats.tables import read_table

log = logging.getLogger(__name__)
FIRST_WITH_HEADER = 2022


@dataclass(frozen=True, kw_only=True)
class ImageClef(Source):
    """`data=imageclef`: a download of the caption task. The arguments are the options in
    `conf/data/imageclef.yaml`.
    """

    root: str
    edition: int | None
    train_concepts_file: str | None
    train_captions_file: str | None
    train_dir: str | None
    val_concepts_file: str | None
    val_captions_file: str | None
    val_dir: str | None
    test_concepts_file: str | None
    test_captions_file: str | None
    test_dir: str | None
    val_share: float
    split_seed: int

    def load(self, cache_dir: Path) -> Corpus:
        if self.edition is not None and self.edition not in EDITIONS:
            raise MedcapError(
                f"data.edition={self.edition} is not a year from {min(EDITIONS)} to {max(EDITIONS)}."
            )
        root = existing_folder(self.root, "root")
        files = self._of_one_edition(list_files(root, into_zips=True), root)
        release = Release.recognise(root, files)
        self._override(release)
        if not release.labels and "test" not in release.images:
            tables = listing(entry.relative for entry in files if is_table(entry.name))
            raise MedcapError(
                f"Found no ImageCLEF label file in {root}{tables and f', only {tables}'}. "
                "Its name must hold the split and the task, like "
                "train_concepts.csv. Or name the files: data.train_concepts_file=FILE data.train_dir=DIR."
            )
        corpus = Corpus("imageclef", {}, public=True, skip_empty=self._skips_empty(release, cache_dir))
        release.read(corpus, cache_dir)
        add_manual_concepts(corpus, files, cache_dir)
        return complete(corpus, self.val_share, self.split_seed)

    def _of_one_edition(self, files: list[Entry], root: Path) -> list[Entry]:
        years = _years([entry for entry in files if task_of(entry.relative) and split_of(entry.relative)])
        if len(years) < 2:
            return files
        if self.edition not in years:
            raise MedcapError(
                f"{root} holds label files of {listing(sorted(years))}. "
                f"Choose one, as in data.edition={max(years)}, or give that edition's own folder."
            )
        others = years - {self.edition}
        # An image's own name may hold any year, such as its article's.
        return [
            e
            for e in files
            if not others & years_in(e.relative if is_table(e.name) else e.relative.rpartition("/")[0])
        ]

    def _override(self, release: Release) -> None:
        for split in SPLITS:
            for task in get_args(Task):
                if (name := getattr(self, key := f"{split}_{task}_file")) is not None:
                    table = ImageRef(str(existing_file(name, key)))
                    release.labels[split, task] = [Entry(Path(name).name, table)]
            if (name := getattr(self, f"{split}_dir")) is not None:
                release.images[split] = files_under(name, f"{split}_dir")
        # Images in a folder that the user named must not also count as belonging to no split.
        claimed = {entry.ref for split in SPLITS for entry in release.images.get(split, [])}
        release.images[None] = [entry for entry in release.images.get(None, []) if entry.ref not in claimed]

    def _skips_empty(self, release: Release, cache_dir: Path) -> bool:
        """Infer the edition, and return whether its F1 leaves out images with no true concept."""
        tables = release.label_files()
        images = [found[-1] for found in release.images.values() if found]
        clues = {
            "your setting": {self.edition} if self.edition else set(),
            "the label files' names": _years(tables),
            "the images' names": _years([entry for entry in images if "imageclef" in entry.name.lower()]),
        }
        for clue, years in clues.items():
            if len(years) == 1:
                return _announce(str(min(years)), clue, EDITIONS[min(years)].skip_empty)
        if not tables:
            return False
        # Label files gained a header in the year that the rule changed.
        if read_table(on_disk(tables[0], cache_dir)).header is None:
            year, era, clue = FIRST_WITH_HEADER - 1, "earlier", "the lack of a header"
        else:
            year, era, clue = FIRST_WITH_HEADER, "later", "the label files' header"
        return _announce(f"{year} or {era}", clue, EDITIONS[year].skip_empty)


def _years(files: list[Entry]) -> set[int]:
    """Each file's year: the one in its name, else the one in its folders."""
    years = {year for entry in files for year in years_in(entry.name) or years_in(entry.relative)}
    return years & set(EDITIONS)


def _announce(edition: str, clue: str, skip_empty: bool) -> bool:
    rule = "leaves out" if skip_empty else "counts"
    log.info(
        "ImageCLEF %s, by %s (see data.edition): F1 %s images with no true concept.", edition, clue, rule
    )
    return skip_empty
