"""Synthetic DICOM files."""

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def write_dicom(path, pixels=None, photometric="MONOCHROME2", *, preamble=True, **elements):
    """An image or, without pixels, a structured report."""
    kind = uid.BasicTextSRStorage if pixels is None else uid.SecondaryCaptureImageStorage
    dataset = item(SOPClassUID=kind, SOPInstanceUID="1.2.3", PatientID="synthetic")
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    if pixels is not None:
        dataset.set_pixel_data(pixels, photometric, pixels.itemsize * 8)
    dataset.update(elements)
    if not preamble:
        del dataset.file_meta
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=preamble, implicit_vr=None if preamble else True)
    return path
