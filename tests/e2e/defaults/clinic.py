"""Small synthetic data sets, for the tests of what medcap does by default."""

import csv
import json
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

LABELS = ("Cyst", "Stone", "Polyp")
SPLITS = ("train",) * 3 + ("val", "test")


class Clinic:
    """A folder of images, and tables about them."""

    def __init__(self, folder, seed=0):
        self.folder, self.random = Path(folder), np.random.default_rng(seed)
        self.images = self.folder / "images"
        self.images.mkdir(parents=True)

    def labels(self):
        """One or two, at random."""
        return ";".join(sorted(self.random.permutation(LABELS)[: self.random.integers(1, 3)]))

    def pattern(self):
        """A picture that is easy to recognise again, and says nothing of any label."""
        tiles = self.random.uniform(-70, 70, (4, 4, 3)) + self.random.uniform(60, 195, 3)
        return tiles.repeat(8, 0).repeat(8, 1)

    def again(self, pixels):
        """The same anatomy, in a new picture."""
        return pixels + self.random.normal(0, 1.5, pixels.shape)

    def showing(self, labels):
        """Each label brightens a channel."""
        return self.random.normal([180 if label in labels else 70 for label in LABELS], 9, (32, 32, 3))

    def png(self, name, pixels, **saving):
        (path := self.images / f"{name}.png").parent.mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, **saving)

    def dicom(self, name, pixels, **fields):
        data = Dataset()
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        data.SOPClassUID, data.SOPInstanceUID = (
            SecondaryCaptureImageStorage,
            generate_uid(entropy_srcs=[name]),
        )
        data.update(fields)
        data.set_pixel_data(pixels.clip(0, 255).astype(np.uint8), "RGB", 8, generate_instance_uid=False)
        data.save_as(self.images / f"{name}.dcm", enforce_file_format=True)

    def easy(self, count, prefix="e"):
        """Write pictures that show their labels, and return each one's id and labels."""
        rows = [(f"{prefix}{number:03}", self.labels()) for number in range(count)]
        for name, labels in rows:
            self.png(name, self.showing(labels))
        return rows

    def table(self, header, rows, name="labels"):
        """Write a table, and return the arguments that name it and its images."""
        with (path := self.folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header.split(","), *rows])
        return f"data.labels={path}", f"data.images={self.images}"


def with_splits(rows):
    return [(*row, SPLITS[number % len(SPLITS)]) for number, row in enumerate(rows)]


def uid(name):
    return generate_uid(entropy_srcs=[str(name)])


def scores(folder):
    """The one split of a folder's `metrics.json`."""
    (found,) = json.loads(Path(folder, "metrics.json").read_bytes()).values()
    return found


def text(path):
    return Path(path).read_text(encoding="utf-8")
