"""ROCOv2: Zenodo's files, zipped or unpacked, or the Parquet shards of its Hugging Face copy."""

import logging
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from medcap.contracts import Corpus, ImageRef, Record
from medcap.data.discovery import Entry, list_files
from medcap.data.images.parquet import COLUMN, open_parquet, read_text_columns, with_small_groups
from medcap.data.source import Source
from medcap.data.sources.file_names import split_of
from medcap.data.sources.joining import complete, refuse_repeats
from medcap.data.sources.label_files import add_manual_concepts, read_articles
from medcap.data.sources.paths import existing_folder, on_disk
from medcap.data.sources.release import Release
from medcap.data.zenodo import fetch_files
from medcap.errors import MedcapError, listing
from medcap.formats.ids import strip_image_suffix

log = logging.getLogger(__name__)
_SPLITS = ("train", "valid", "test")
_TABLES = (
    "cui_mapping.csv",
    *(f"{split}_{task}.csv" for split in _SPLITS for task in ("concepts", "captions")),
)
_LICENCES = "license_information.csv"
_EXTRAS = (_LICENCES, *(f"{split}_concepts_manual.csv" for split in _SPLITS))


@dataclass(frozen=True, kw_only=True)
class Rocov2(Source):
    """`data=rocov2`: ROCOv2's files or shards. The arguments are the options in `conf/data/rocov2.yaml`."""

    root: str
    download: bool
    record_url: str
    val_share: float
    split_seed: int

    def load(self, cache_dir: Path) -> Corpus:
        if self.download:
            self._fetch(Path(self.root).expanduser())
        root = existing_folder(self.root, "root", "To fetch ROCOv2 there, add data.download=true.")
        files = list_files(root, into_zips=True)
        release = Release.recognise(root, files)
        shards = [entry for entry in files if entry.name.endswith(".parquet") and entry.ref.member is None]
        corpus = Corpus("rocov2", {}, public=True)
        licences = [entry for entry in files if entry.name == _LICENCES]
        articles = read_articles(on_disk(licences[0], cache_dir)) if licences else {}
        if shards and not (release.labels and any(entry.name.endswith(".jpg") for entry in files)):
            Release(root, names=release.names).read(corpus, cache_dir)
            _read_shards(corpus, shards, articles, cache_dir)
        elif release.labels:
            release.read(corpus, cache_dir, articles)
        else:
            raise MedcapError(
                f"{root} holds neither ROCOv2's label files, such as train_concepts.csv, nor Parquet shards. "
                "Give the folder that does, or add data.download=true."
            )
        add_manual_concepts(corpus, files, cache_dir)
        return complete(corpus, self.val_share, self.split_seed)

    def _fetch(self, root: Path) -> None:
        """Download the missing files. A saved run keeps `download=true`, so a complete folder needs no network."""
        zips = [
            f"{split}_images.zip"
            for split in _SPLITS
            if not any((root / name).is_dir() for name in (split, f"{split}_images"))
        ]
        if absent := [name for name in (*_TABLES, *zips) if not (root / name).is_file()]:
            log.info("ROCOv2 is licensed for non-commercial use only. Read its terms before you use it.")
            optional = [name for name in _EXTRAS if not (root / name).is_file()]
            fetch_files(self.record_url, absent, root, optional=optional)


def _read_shards(corpus: Corpus, shards: list[Entry], articles: dict[str, str], cache_dir: Path) -> None:
    corpus.partial = _incomplete_splits(shards)
    for shard in shards:
        path = Path(shard.ref.path)
        if (split := split_of(shard.relative)) is None:
            raise MedcapError(f"{path} names no split. Start its name with train, validation or test.")
        with open_parquet(path) as file:
            columns = file.schema_arrow.names
            if absent := {COLUMN, "image_id"} - set(columns):
                raise MedcapError(
                    f"{path} has no column {listing(sorted(absent))}, only {listing(columns)}. "
                    "ROCOv2's shards have image, image_id, caption and cui."
                )
            rows = read_text_columns(
                path, file, [name for name in ("image_id", "caption", "cui") if name in columns]
            )
        images = str(with_small_groups(path, cache_dir))
        for number, row in enumerate(rows):
            if row["image_id"] in (None, ""):
                raise MedcapError(f"{path}, row {number}: image_id is empty. Download the shard again.")
            name, caption = strip_image_suffix(str(row["image_id"])), (row.get("caption") or "").strip()
            image, captions = ImageRef(images, str(cache_dir), number), (caption,) if caption else ()
            record = Record(name, (image,), _concepts(row.get("cui")), captions, articles.get(name))
            corpus.splits.setdefault(split, []).append(record)
    for split, records in corpus.splits.items():
        refuse_repeats(f"The {split} shards", "image_id", (record.id for record in records))


def _concepts(cell: list[str | None] | str | None) -> tuple[str, ...] | None:
    if cell is None:
        return None
    cuis = cell.split(";") if isinstance(cell, str) else cell
    return tuple(dict.fromkeys(cui.strip().upper() for cui in cuis if cui and cui.strip()))


def _incomplete_splits(shards: list[Entry]) -> dict[str, str]:
    """The splits that lack shards, as after an interrupted download. Each shard's name gives their number."""
    matches = (re.search(r"^(.*)-\d+-of-(\d+)", shard.relative) for shard in shards)
    counts = Counter((match[1], int(match[2])) for match in matches if match)
    return {
        split: f"Only {count} of the {total} {stem} shards are there"
        for (stem, total), count in counts.items()
        if count < total and (split := split_of(stem))
    }
