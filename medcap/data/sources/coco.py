"""COCO captions: `images[{id, file_name}]` and `annotations[{image_id, caption}]`, one file to a split."""

import logging
from dataclasses import dataclass
from pathlib import Path

from medcap.contracts import SPLITS, Corpus, ImageRef
from medcap.data.discovery import Entry, list_files, unique_ids
from medcap.data.source import Source
from medcap.data.sources.file_names import split_of
from medcap.data.sources.image_index import ImageIndex, without_copies
from medcap.data.sources.joining import Labelled, add_split, complete, refuse_repeats
from medcap.data.sources.json_files import objects, read_json
from medcap.data.sources.paths import existing_file, existing_folder, on_disk
from medcap.errors import MedcapError, listing

log = logging.getLogger(__name__)
_OTHER_ANNOTATIONS = ("instances_", "person_keypoints_", "panoptic_", "stuff_", "image_info_test-dev")


@dataclass(frozen=True, kw_only=True)
class Coco(Source):
    """`data=coco`: captions in COCO's format. The arguments are the options in `conf/data/coco.yaml`."""

    root: str
    train_file: str | None
    val_file: str | None
    test_file: str | None
    val_share: float
    split_seed: int

    def load(self, cache_dir: Path) -> Corpus:
        root = existing_folder(self.root, "root")
        files = list_files(root, into_zips=True)
        paths = self._annotation_files(files, cache_dir)
        if not paths:
            raise MedcapError(
                f"Found no annotation file, such as captions_train2017.json, in {root}. "
                "Name it with data.train_file=FILE."
            )
        corpus, index = Corpus("coco", {}), ImageIndex(files, root)
        for split, path in paths.items():
            add_split(corpus, split, _read_annotations(path, labelled=split != "test"), index)
        index.report_unlisted()
        return complete(corpus, self.val_share, self.split_seed)

    def _annotation_files(self, files: list[Entry], cache_dir: Path) -> dict[str, Path]:
        found = [e for e in files if e.name.endswith(".json") and not e.name.startswith(_OTHER_ANNOTATIONS)]
        paths = {}
        for split in SPLITS:
            if (name := getattr(self, f"{split}_file")) is not None:
                paths[split] = existing_file(name, f"{split}_file")
                continue
            # A lone file that names no split is the training set.
            fallback = "train" if len(found) == 1 and not (self.val_file or self.test_file) else None
            candidates = without_copies(
                [entry for entry in found if (split_of(entry.relative) or fallback) == split]
            )
            candidates = [entry for entry in candidates if "caption" in entry.name.lower()] or candidates
            if len(candidates) > 1:
                raise MedcapError(
                    f"Several files could be the {split} annotations: {listing(e.relative for e in candidates)}. "
                    f"Choose one with data.{split}_file=FILE."
                )
            if candidates:
                paths[split] = on_disk(candidates[0], cache_dir)
        return paths


def _read_annotations(path: Path, *, labelled: bool) -> list[Labelled]:
    content = read_json(path)
    images = objects(path, content, "images", id=int | str, file_name=str)
    names = [image["file_name"].replace("\\", "/") for image in images]
    refuse_repeats(path, "image id", (str(image["id"]) for image in images))
    refuse_repeats(path, "file_name", names)
    captions: dict[str, list[str]] = {str(image["id"]): [] for image in images}
    blank = 0
    if labelled or "annotations" in content:
        for number, note in enumerate(objects(path, content, "annotations", image_id=int | str, caption=str)):
            if str(note["image_id"]) not in captions:
                raise MedcapError(
                    f"{path}: annotations[{number}] is for image {note['image_id']}, which is not among "
                    "its images. Add that image, or remove the annotation."
                )
            if caption := note["caption"].strip():
                captions[str(note["image_id"])].append(caption)
            blank += not caption
    bare = [name for name, image in zip(names, images, strict=True) if not captions[str(image["id"])]]
    if blank or (bare and (labelled or len(bare) < len(names))):
        log.warning(
            "%s has %d empty caption(s), and %d image(s) with no caption. %s",
            path,
            blank,
            len(bare),
            listing(bare, 5),
        )
    ids = unique_ids([Entry(name, ImageRef(name)) for name in names])
    return [
        Labelled(record_id, (name,), captions=tuple(captions[str(image["id"])]))
        for record_id, name, image in zip(ids, names, images, strict=True)
    ]
