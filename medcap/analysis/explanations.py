"""What `predict explain=true` saves: a PNG overlay for each map, and a retrieval model's neighbours."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from PIL import Image

from medcap.analysis.overlays import overlay
from medcap.contracts import ImageRef, Prediction
from medcap.data.images import load_image
from medcap.formats.atomic import atomic_write
from medcap.formats.tables import table_writer
from medcap.formats.tables.labels import join_labels

log = logging.getLogger(__name__)
LONGEST_SIDE = 768
MAPS, NEIGHBOURS = "maps.csv", "neighbours.csv"
TABLES = {
    MAPS: ("ID", "Token", "Name", "Gate", "File"),
    NEIGHBOURS: ("ID", "Neighbour", "Similarity", "Answer"),
}


class Explainer:
    """Saves each prediction's explanation in `folder`."""

    def __init__(self, folder: Path, images: Mapping[str, Sequence[ImageRef]], stack: ExitStack) -> None:
        self.folder, self.images, self._stack = folder, images, stack
        self._tables: dict[str, Callable[[Sequence[object]], object]] = {}
        self._count, self._answered = 0, False

    @property
    def has_maps(self) -> bool:
        return MAPS in self._tables

    def save(self, found: Prediction) -> Prediction:
        self._count += 1
        self._answered |= bool(found.answer)
        load = cache(_picture)
        for step, evidence in enumerate(found.evidence, 1):
            name = found.names.get(evidence.token, "")
            # The numbers keep names apart on any file system, whatever the ids and tokens lose.
            file = f"{self._count:05d}_{_safe(found.id)}_{step:02d}_{_safe(name or evidence.token)}.png"
            with atomic_write(self.folder / file) as partial:
                picture = load(found.image_of(evidence.token, self.images[found.id]))
                overlay(picture, evidence).save(partial, "PNG", compress_level=3)
            gate = None if evidence.gate is None else round(evidence.gate, 6)
            self._write(MAPS, found.id, evidence.token, name, gate, file)
        for near in found.neighbours:
            answer = near.answer if isinstance(near.answer, str) else join_labels(near.answer)
            self._write(NEIGHBOURS, found.id, near.id, round(near.similarity, 6), answer)
        return found

    def announce(self, folder: Path, *, show: bool = True) -> None:
        """Tell the user what was written, or why nothing was. `folder` is where the files now are."""
        if self._tables:
            if show:
                print(f"Wrote the {' and '.join(Path(name).stem for name in self._tables)} to {folder}")
            log.info("They may hold patients' images, text or ids. Share them only as you would the data.")
        elif not self._answered:
            log.warning(
                "explain=true saved nothing, because every answer is empty. A map belongs to a concept or a word."
            )
        else:
            log.warning(
                "explain=true saved nothing: these predictions have no maps and no neighbours. "
                "model=attn_lstm and model=tagger give maps, and model=knn gives neighbours."
            )

    def _write(self, table: str, *row: object) -> None:
        if table not in self._tables:
            self._tables[table] = self._stack.enter_context(table_writer(self.folder / table, TABLES[table]))
        self._tables[table](row)


def _picture(image: ImageRef) -> Image.Image:
    picture = load_image(image)
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.info.clear()  # An overlay carries none of its source's metadata.
    return picture


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[-48:]
