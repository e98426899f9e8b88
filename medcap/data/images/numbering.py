"""Where a slice lies in its file, so that a user can find it in a viewer."""

from medcap.contracts import ImageRef, View
from medcap.data.images.headers import DicomHeader, find_header


def stored_index(image: ImageRef) -> int:
    """A slice's number, from 0, within its file as stored.

    That is the frame of a DICOM file, the tile of a mosaic, or a NIfTI volume's voxel index along the cut axis.
    It is 0 for a file that holds one picture.
    """
    view, header = image.view or View(), find_header(image)
    if header is None:
        return 0
    if isinstance(header, DicomHeader):
        return header.frames // 2 if view.frame is None else view.frame
    cut = next((cut for cut in header.other_cuts if cut.axis == view.axis), header.as_acquired)
    return cut.stored_index(view.frame)
