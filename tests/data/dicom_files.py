"""Synthetic DICOM files."""

import numpy as np
from pydicom import DataElement, Dataset, uid
from pydicom.dataset import FileMetaDataset


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def lookup_table(entries, first, bits, form="words", syntax=uid.ImplicitVRLittleEndian):
    """A sequence of one table, whose entries are `numbers`, 16-bit `words` or `packed` bytes."""
    table, words = item(), np.asarray(entries).astype("<u2")
    count = len(words) % 2**16
    table.add_new("LUTDescriptor", "US", [count, first % 2**16, bits])
    if first < 0 and count < 2**15:  # pydicom cannot write a larger count as SS.
        table.add_new("LUTDescriptor", "SS", [count, first, bits])
    if form == "packed":
        words = np.pad(words, (0, len(words) % 2)).astype("u1").view("<u2")
    data = words.astype("<u2" if syntax.is_little_endian else ">u2").tobytes()
    table.add_new("LUTData", *(("US", words.tolist()) if form == "numbers" else ("OW", data)))
    return [table]


def write_dicom(
    path,
    pixels=None,
    photometric="MONOCHROME2",
    *,
    preamble=True,
    syntax=uid.ImplicitVRLittleEndian,
    **elements,
):
    """An image or, without pixels, a structured report."""
    kind = uid.BasicTextSRStorage if pixels is None else uid.SecondaryCaptureImageStorage
    dataset = item(SOPClassUID=kind, SOPInstanceUID="1.2.3", PatientID="synthetic")
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    if pixels is not None:
        dataset.set_pixel_data(pixels, photometric, pixels.itemsize * 8)
        if not syntax.is_little_endian:
            dataset.PixelData = pixels.byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    for keyword, value in elements.items():
        dataset.add(value) if isinstance(value, DataElement) else setattr(dataset, keyword, value)
    if not preamble:
        del dataset.file_meta
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=preamble, implicit_vr=None if preamble else True)
    return path
