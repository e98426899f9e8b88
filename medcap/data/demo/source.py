"""Draws the demo set once into the cache, and reads it back as a corpus."""

import io
import json
import logging
from pathlib import Path
from random import Random
from typing import Any

from medcap.contracts import SPLITS, Corpus, ImageRef, Record
from medcap.data.demo.cases import CONCEPTS, FINDINGS, MODALITIES, invent_case
from medcap.data.source import Source
from medcap.errors import MedcapError, check_range
from medcap.formats.atomic import write_json
from medcap.permissions import make_private_folder
from medcap.progress import track

log = logging.getLogger(__name__)
DRAWING_VERSION = 1  # Raise it with any change to the cases or their pictures.
IMAGES_PER_PATIENT = 2
SMALLEST_SIZE = len(SPLITS) * IMAGES_PER_PATIENT
# Patients are dealt to the splits in turn: 70%, 15% and 15%, with some of each among the first three.
_DEAL = ("train", "val", "test", *["train"] * 4) * 2 + ("train", "val", "test", *["train"] * 3)


class Demo(Source):
    def __init__(self, size: int, seed: int) -> None:
        if type(size) is not int or size < SMALLEST_SIZE:
            raise MedcapError(f"data.size={size} is not valid. Give a whole number, {SMALLEST_SIZE} or more.")
        if type(seed) is not int:
            raise MedcapError(f"data.seed={seed} is not valid. Give a whole number.")
        check_range("data.size", size, SMALLEST_SIZE, 1_000_000)
        self.size, self.seed = size, seed

    def load(self, cache_dir: Path) -> Corpus:
        from filelock import FileLock

        folder = cache_dir.absolute() / "demo" / f"v{DRAWING_VERSION}-size{self.size}-seed{self.seed}"
        rows = _finished_rows(folder)
        if rows is None:
            make_private_folder(folder / "images")
            with FileLock(folder / "drawing.lock"):
                rows = _finished_rows(folder) or self._draw(folder)
        splits: dict[str, list[Record]] = {split: [] for split in SPLITS}
        for row in rows:
            images = (ImageRef(str(folder / row["file"])),)
            record = Record(row["id"], images, tuple(row["concepts"]), (row["caption"],), row["patient"])
            splits[row["split"]].append(record)
        return Corpus(
            "demo",
            splits,
            concept_names={concept.cui: concept.name for concept in CONCEPTS},
            concept_types={concept.cui: concept.semantic_type for concept in CONCEPTS},
            synthetic=True,
            public=True,
            regions={row["id"]: {cui: tuple(box) for cui, box in row["regions"].items()} for row in rows},
        )

    def _draw(self, folder: Path) -> list[dict[str, Any]]:
        """Draw the images. cases.json is written last, so it marks a complete set."""
        from medcap.data.demo.phantom import draw_phantom

        log.info("Drawing %d synthetic demo images into %s", self.size, folder)
        (folder / "cases.json").unlink(missing_ok=True)
        rows = []
        for index in track(range(self.size), "Drawing the demo set", self.size):
            random = Random(f"{self.seed}/{index}")
            case = invent_case(random.choice(list(MODALITIES)), random)
            name, patient = f"demo_{index:05d}", index // IMAGES_PER_PATIENT
            file = f"images/{name}.jpg"
            picture = io.BytesIO()
            draw_phantom(case, random.getrandbits(64)).save(picture, "JPEG", quality=92)
            # Another run may be reading the images that are already right.
            if not (folder / file).is_file() or (folder / file).read_bytes() != picture.getvalue():
                (folder / file).write_bytes(picture.getvalue())
            rows.append(
                {
                    "id": name,
                    "file": file,
                    "bytes": (folder / file).stat().st_size,
                    "split": _DEAL[patient % len(_DEAL)],
                    "patient": f"patient_{patient:05d}",
                    "concepts": case.concepts,
                    "caption": case.caption,
                    "regions": {FINDINGS[kind].concept.cui: box for kind, box in case.findings.items()},
                }
            )
        write_json(folder / "cases.json", rows)
        return rows


def _finished_rows(folder: Path) -> list[dict[str, Any]] | None:
    """The rows of cases.json, or None if the set is unfinished or has since lost an image."""
    try:
        rows: list[dict[str, Any]] = json.loads((folder / "cases.json").read_text(encoding="utf-8"))
        return rows if all((folder / row["file"]).stat().st_size == row["bytes"] for row in rows) else None
    except (FileNotFoundError, ValueError):
        return None
