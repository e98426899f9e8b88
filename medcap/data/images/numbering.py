"""Where a slice lies in its file, so that a user can find it in a viewer."""

from medcap.contracts import ImageRef
from medcap.data.images.headers import DicomHeader, find_header
from medcap.data.images.nifti import Volume
from medcap.data.images.storage import open_bytes


def stored_index(image: ImageRef) -> int:
    """A slice's number, from 0, within its file as stored.

    That is the frame of a DICOM file, the tile of a mosaic, or a NIfTI volume's voxel index along the cut axis.
    It is 0 for a file that holds one picture.
    """
    frame = image.view.frame if image.view else None
    if (header := find_header(image)) is None:
        return 0
    frame = header.frames // 2 if frame is None else frame
    if isinstance(header, DicomHeader):
        return frame
    with open_bytes(image) as stream:
        return Volume(stream).stored_index(frame)
