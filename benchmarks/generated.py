"""Synthetic data of any size, for `data=table`: noise pictures, with labels that have a long tail and no meaning."""

from pathlib import Path

import numpy as np
from PIL import Image

from medcap.formats.tables import write_table

_LETTERS = str.maketrans("0123456789", "bacedifolu")


def concept_name(number: int) -> str:
    return f"C{number:07d}"


def zipf(random: np.random.Generator, vocabulary: int, shape: tuple[int, ...]) -> np.ndarray:
    shares = 1 / np.arange(1, vocabulary + 1)
    return random.choice(vocabulary, shape, p=shares / shares.sum())


def long_tailed(
    random: np.random.Generator, rows: int, vocabulary: int, dealt: int, drawn: int
) -> list[list[int]]:
    """Each row draws common tokens, and is dealt others in turn so that the whole vocabulary occurs."""
    turns = np.arange(rows * dealt).reshape(rows, dealt) % vocabulary
    return np.hstack([zipf(random, vocabulary, (rows, drawn)), turns]).tolist()


def write_data(
    folder: Path, train: int, side: int, concepts: list[list[int]], words: list[list[int]] | None = None
) -> list[str]:
    """The rows after the first `train` are the validation split. The result is the arguments that name this data."""
    table, images = folder / "labels.csv", folder / "images"
    if not table.is_file():
        random, rows = np.random.default_rng(len(concepts)), []
        for row, own in enumerate(concepts):
            path = images / f"{row // 1000:03d}" / f"synthetic_{row:06d}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(256, size=(8, 8), dtype=np.uint8)).resize((side, side)).save(path)
            caption = " ".join(f"{word:05d}".translate(_LETTERS) for word in words[row]) if words else "noise"
            labels = ";".join(map(concept_name, dict.fromkeys(own)))
            rows.append((path.name, labels, caption, "train" if row < train else "val"))
        write_table(table, ("image", "labels", "caption", "split"), rows)
    return ["data=table", f"data.labels={table}", f"data.images={images}"]
