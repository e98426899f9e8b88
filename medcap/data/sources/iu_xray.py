"""IU X-ray, as R2Gen's `annotation.json` (the form of MIMIC-CXR too) or as Kaggle's two tables."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from medcap.contracts import Corpus
from medcap.data.discovery import list_files
from medcap.data.source import Source
from medcap.data.sources.file_names import SPLIT_WORDS
from medcap.data.sources.image_index import ImageIndex, without_copies
from medcap.data.sources.joining import Labelled, add_split, complete, refuse_repeats
from medcap.data.sources.json_files import objects, read_json
from medcap.data.sources.paths import existing_folder, files_under, on_disk
from medcap.errors import MedcapError, listing, suggest
from medcap.formats.tables import Table, columns, read_table
from medcap.formats.tables.labels import caption_cells, column_text, label_sets, tidy_caption

log = logging.getLogger(__name__)
_ANNOTATION, _REPORTS, _PROJECTIONS = "annotation.json", "indiana_reports.csv", "indiana_projections.csv"


@dataclass(frozen=True, kw_only=True)
class IuXray(Source):
    """`data=iu_xray`: chest X-rays with reports. The arguments are the options in `conf/data/iu_xray.yaml`."""

    root: str
    images: str | None
    tags: str
    sections: Sequence[str]
    val_share: float
    test_share: float
    split_seed: int

    def load(self, cache_dir: Path) -> Corpus:
        root = existing_folder(self.root, "root")
        files = list_files(root, into_zips=True)
        paths = {}
        for name in (_ANNOTATION, _REPORTS, _PROJECTIONS):
            found = without_copies([entry for entry in files if entry.name.lower() == name])
            if len(found) > 1:
                raise MedcapError(
                    f"{root} holds {listing(e.relative for e in found)}. Give the folder of one."
                )
            if found:
                paths[name] = on_disk(found[0], cache_dir)
        if _ANNOTATION in paths:
            splits, test_share = _read_annotation(paths[_ANNOTATION]), 0.0
        elif len(paths) == 2:
            splits, test_share = (
                {"train": self._read_tables(paths[_REPORTS], paths[_PROJECTIONS])},
                self.test_share,
            )
        else:
            raise MedcapError(
                f"{root} holds neither {_ANNOTATION} nor both {_REPORTS} and {_PROJECTIONS}. "
                "Give the folder that does."
            )
        if self.images is None:
            index = ImageIndex(files, root)
        else:
            index = ImageIndex(files_under(self.images, "images"), Path(self.images))
        # MIMIC-CXR and hospitals' studies reports come in an annotation.json too, under other ids.
        is_iu = _ANNOTATION not in paths or all(
            r.id.startswith("CXR") for studies in splits.values() for r in studies
        )
        corpus = Corpus("iu_xray", {}, public=is_iu)
        for split, rows in splits.items():
            add_split(corpus, split, rows, index)
        index.report_unlisted()
        return complete(corpus, self.val_share, self.split_seed, test_share)

    def _read_tables(self, reports: Path, projections: Path) -> list[Labelled]:
        files = defaultdict(list)
        table, (uid, filename) = _read_columns(projections, "uid", "filename")
        for study, name in zip(columns.ids_in(table, uid), columns.ids_in(table, filename), strict=True):
            files[study].append(name)
        sections = [self.sections] if isinstance(self.sections, str) else self.sections
        table, (uid, tags, *parts) = _read_columns(reports, "uid", self.tags, *sections)
        studies, concepts = columns.ids_in(table, uid), label_sets(table, column_text(table, tags), ";")
        texts = (caption_cells(table, column_text(table, part)) for part in parts)
        rows = []
        for study, labels, *pieces in zip(studies, concepts, *texts, strict=True):
            caption = " ".join(tidy_caption(piece) for piece in pieces if piece)
            rows.append(
                Labelled(study, tuple(files[study]), _findings(labels), (caption,) if caption else (), study)
            )
        refuse_repeats(reports, "uid", (row.id for row in rows))
        untagged, blank = sum(row.concepts is None for row in rows), sum(not row.captions for row in rows)
        if untagged or blank:
            log.info(
                "In %s, %d studies are not indexed, and %d have no report text.", reports, untagged, blank
            )
        return rows


def _findings(tags: tuple[str, ...]) -> tuple[str, ...] | None:
    """The indexers wrote "normal" for a study with no finding, and "No Indexing" for one that they left."""
    if [tag.lower() for tag in tags] in ([], ["no indexing"]):
        return None
    return tuple(tag for tag in tags if tag.lower() != "normal")


def _read_columns(path: Path, *names: str) -> tuple[Table, list[int]]:
    table = read_table(path, names=map(str, names))
    if table.header is None:
        raise MedcapError(f"{path} has no header. Its first row must name the columns: {listing(names)}.")
    if not table.rows:
        raise MedcapError(f"{path} has a header but no rows. Download it again.")
    columns.check_widths(table, ())
    return table, [columns.named(table, name) for name in names]


def _read_annotation(path: Path) -> dict[str, list[Labelled]]:
    content = read_json(path)
    splits: dict[str, list[Labelled]] = defaultdict(list)
    for key in content:
        if key.lower() not in SPLIT_WORDS:
            raise MedcapError(f"{path}: '{key}' is not a split. {suggest(key, SPLIT_WORDS)}")
        split = SPLIT_WORDS[key.lower()]
        for study in objects(path, content, key, id=int | str, image_path=list | str, report=str | None):
            names = [study["image_path"]] if isinstance(study["image_path"], str) else study["image_path"]
            text = (study.get("report") or "").strip()
            group = str(study.get("subject_id", study["id"]))
            splits[split].append(
                Labelled(str(study["id"]), tuple(map(str, names)), None, (text,) if text else (), group)
            )
        blank = [row.id for row in splits[split] if not row.captions]
        if blank and (split != "test" or len(blank) < len(splits[split])):
            log.warning("%s: %d %s studies have no 'report': %s.", path, len(blank), key, listing(blank, 5))
        refuse_repeats(path, f"{key} id", (row.id for row in splits[split]))
    if not any(splits.values()):
        raise MedcapError(f"{path} lists no study. Download it again.")
    return splits
