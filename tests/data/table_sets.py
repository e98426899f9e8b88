"""Small synthetic image folders, DICOM exports and workbooks, and `data=table` as Hydra builds it."""

from pathlib import Path

import numpy as np
import openpyxl
import pydicom
from PIL import Image
from pydicom import uid

from medcap.config.compose import compose_data
from medcap.data.corpus import open_source

CONFIG = compose_data(["data=table", "data.labels=unused", "data.images=unused"])


def load_table(labels, images, **options):
    labels = labels if isinstance(labels, list) else str(labels)
    keys = {**CONFIG, "labels": labels, "images": str(images), **options}
    return open_source(keys)[0].load(Path(images))


def records_of(corpus):
    return {record.id: record for records in corpus.splits.values() for record in records}


def write_images(folder, names):
    for shade, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (16, 16), shade * 7 % 256).save(folder / name)
    return folder


def write_dicom(path, shade=0, **fields):
    """A grey image, or with `shade=None` a structured report."""
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.BasicTextSRStorage if shade is None else uid.SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[str(path)])
    if shade is not None:
        pixels = np.full((16, 16), shade % 256, np.uint8)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    dataset.update(fields)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book
