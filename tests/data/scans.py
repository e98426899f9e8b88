"""Synthetic series and volumes, cut from a block of voxels that is indexed by DICOM's x, y and z."""

import itertools

import nibabel
import numpy as np
from pydicom import uid

from tests.data.dicom_files import item, write_dicom

X, Y, Z = np.eye(3, dtype=int)
AXIAL_PLANE = [1, 0, 0, 0, 1, 0]
_numbers = itertools.count(1)


def body(seed=0, shape=(12, 10, 8)):
    """In Hounsfield units."""
    return np.random.default_rng(seed).integers(-1000, 1000, shape).astype(np.int16)


def cut(voxels, across=X, down=Y):
    """Each slice's position and pixels, by equation C.7.6.2.1-1 of the standard."""
    normal, shape = np.abs(np.cross(across, down)), np.array(voxels.shape)
    corner = (shape - 1) * (across + down < 0)
    rows, columns = np.indices((shape @ np.abs(down), shape @ np.abs(across)))
    for step in range(shape @ normal):
        position = corner + step * normal
        points = position + columns[..., None] * across + rows[..., None] * down
        yield position.tolist(), voxels[tuple(np.moveaxis(points, -1, 0))]


def write_slice(path, pixels, **elements):
    usual = {"Modality": "CT", "StudyInstanceUID": "1.1", "SeriesInstanceUID": "1.1.1"}
    usual |= {"RescaleSlope": 1, "RescaleIntercept": -1024, "SOPInstanceUID": f"1.9.{next(_numbers)}"}
    return write_dicom(path, (pixels + 1024).astype(np.uint16), **usual | elements)


def write_series(folder, voxels, across=X, down=Y, seed=0, **elements):
    """Neither the files' names nor their instance numbers follow the positions."""
    slices, random = list(cut(voxels, across, down)), np.random.default_rng(seed)
    names, numbers = random.permutation(len(slices)), random.permutation(len(slices)).tolist()
    paths = []
    for (position, pixels), name, number in zip(slices, names, numbers, strict=True):
        own = {
            "ImageOrientationPatient": [*across.tolist(), *down.tolist()],
            "ImagePositionPatient": position,
        }
        paths.append(write_slice(folder / f"IM{name}", pixels, **own | {"InstanceNumber": number} | elements))
    return paths


def write_enhanced(path, voxels, across=X, down=Y, **elements):
    """One file, with its frames shuffled."""
    slices = list(cut(voxels, across, down))
    slices = [slices[at] for at in np.random.default_rng(0).permutation(len(slices))]
    plane = item(ImageOrientationPatient=[*across.tolist(), *down.tolist()])
    return write_slice(
        path,
        np.stack([pixels for _, pixels in slices]),
        SharedFunctionalGroupsSequence=[item(PlaneOrientationSequence=[plane])],
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=[item(ImagePositionPatient=position)]) for position, _ in slices
        ],
        **elements,
    )


def nifti(voxels, spacing=(1, 1, 3), kind=nibabel.Nifti1Image):
    return kind(voxels, np.diag([-spacing[0], -spacing[1], spacing[2], 1.0]))


def marked(number):
    """A small picture of this grey level, with a spot that any turn or mirror would move."""
    pixels = np.full((4, 4), number, np.uint8)
    pixels[0, 1] = 255
    return pixels


def at(height):
    """The fields that place an axial slice, counted from the feet."""
    return {"ImageOrientationPatient": AXIAL_PLANE, "ImagePositionPatient": [0, 0, round(5 * height, 3)]}


def write_files(folder, slices, **shared):
    """One MR series, unless the fields say otherwise. Each slice is pixels or a number to mark, and its fields."""
    usual = {
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "StudyInstanceUID": "1.1",
        "SeriesInstanceUID": "1.1.1",
    }
    for index, (pixels, fields) in enumerate(slices):
        own = {"InstanceNumber": index + 1, "SOPInstanceUID": f"1.9.{next(_numbers)}"}
        pixels = marked(pixels) if isinstance(pixels, int) else np.ascontiguousarray(pixels)
        write_dicom(folder / f"{index}.dcm", pixels, **usual | own | shared | fields)
