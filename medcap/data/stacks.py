"""The one step from a record's files to its stacks, with the reason for whatever is left out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from medcap.contracts import ImageRef, Stack, View
from medcap.data.dimensions import REPEAT, Series, Slice
from medcap.data.identity import MixedPatients, ScatteredSeries, count_patients, series_key
from medcap.data.images.headers import DicomHeader, Header, NiftiHeader
from medcap.data.images.masks import is_mask_picture, is_mask_volume
from medcap.data.images.orientation import PLANES
from medcap.data.images.roles import CAPTURE
from medcap.data.images.scans import read_scan
from medcap.data.images.storage import open_bytes
from medcap.formats.ids import base_name

File = tuple[ImageRef, Header]
MASK = "a segmentation mask"
_MOST_CAPTURES = 8
"""A longer series of captures is a scan that a workstation saved, and not a few screens."""
_MODALITIES = ("CT", "MR", "PT", "NM", "US", "CR", "DX", "MG", "XA", "RF")


class Stacked(NamedTuple):
    stacks: list[Stack]
    left_out: Counter[tuple[ImageRef, str]]
    """How many slices each file loses, by the reason."""
    only_aids: bool
    """Whether there was nothing but localisers, screens or masks, which are then kept."""
    unplaced: bool
    """Whether a CT or MR series has no positions to be ordered by."""


def check_one_patient(name: str, files: Sequence[File]) -> None:
    if (count := count_patients(header for _, header in files if isinstance(header, DicomHeader))) > 1:
        raise MixedPatients(name, count)


def find_stacks(files: Sequence[File], *, plane: str | None, split_series: bool) -> Stacked:
    """Sort one patient's files into stacks. Those of a series do not depend on its files' names or order.

    Args:
        files: Each with its header.
        plane: In which an isotropic NIfTI volume is cut. None cuts it as it is stored.
        split_series: Whether each plane, contrast and clip of a DICOM series is a stack.
    """
    aids = _find_aids(files)
    images = [file for file in files if file[0] not in aids]
    has_scans = any(header for _, header in images)
    kept = images if has_scans or (images and set(aids.values()) == {MASK}) else files
    left_out = Counter(
        {(file, aids[file]): _slices_in(header) for file, header in files if file in aids and kept is images}
    )
    stacks, unplaced = [], False
    for part in _parts(kept):
        if not isinstance(part, list):
            file, header = part
            if isinstance(header, NiftiHeader) and header.time_points > 1:
                left_out[file, REPEAT] = (header.time_points - 1) * header.as_acquired.slices
            stacks.append(_volume(file, header, plane) if isinstance(header, NiftiHeader) else _picture(file))
        elif (
            len(part) == 1 and part[0].header.tiles is None
        ):  # An ordinary image, which is shown as it is stored.
            stacks.append(Stack(_title(part, part), part[0].header.description, (part[0].file,), 1))
        else:
            series = Series(part, split=split_series)
            left_out.update((slice_.file, reason) for slice_, reason in series.left_out)
            stacks += [
                Stack(_title(found, part), found[0].header.description, tuple(map(_image, found)), len(found))
                for found in series.stacks
            ]
            if not series.is_placed and len({slice_.file for slice_ in part}) > 1:
                unplaced |= any(slice_.header.is_ct or slice_.plane >= 0 for slice_ in part)
    return Stacked(stacks, left_out, not images, unplaced)


def _find_aids(files: Sequence[File]) -> dict[ImageRef, str]:
    """The files that are no images of the patient, each with what it is."""
    dicom = [(file, header) for file, header in files if isinstance(header, DicomHeader)]
    aids = {file: header.role for file, header in dicom if header.role not in ("", CAPTURE)}
    if any(not (header.role or header.is_secondary_capture) for _, header in dicom):
        lengths: Counter[str] = Counter()
        for _, header in dicom:
            lengths[header.series] += header.frames * (header.role == CAPTURE and header.is_grey)
        aids |= {
            file: CAPTURE
            for file, header in dicom
            if header.role == CAPTURE and lengths[header.series] <= _MOST_CAPTURES
        }
    return aids | {file[0]: MASK for file in files if len(files) > 1 and _is_mask(*file)}


def _is_mask(file: ImageRef, header: Header) -> bool:
    return is_mask_volume(file) if isinstance(header, NiftiHeader) else not header and is_mask_picture(file)


def _slices_in(header: Header) -> int:
    if isinstance(header, NiftiHeader):
        return header.as_acquired.slices
    return len(header.places) if header else 1


def _parts(files: Sequence[File]) -> Iterator[File | list[Slice]]:
    """Each picture, volume and DICOM file that stands alone, in the given order, and then each series' slices."""
    scattered = ScatteredSeries()
    for file, header in files:
        if isinstance(header, DicomHeader):
            scattered.add(file, header)
    joined = scattered.joined()
    series: defaultdict[tuple[str, ...], list[Slice]] = defaultdict(list)
    for file, header in files:
        if not isinstance(header, DicomHeader):
            yield file, header
            continue
        slices = _slices(file, header)
        if header.series in joined:
            series[header.study, joined[header.series]] += slices
        elif key := series_key(file, header):
            series[key] += slices
        else:
            yield slices
    yield from (series[key] for key in sorted(series))


def _slices(file: ImageRef, header: DicomHeader) -> list[Slice]:
    slices = [Slice(file, header, place) for place in header.places]
    if header.tiles and header.has_empty_tiles:
        return slices[: _filled_tiles(file, header.tiles)]
    return slices


def _filled_tiles(file: ImageRef, side: int) -> int:
    """Count a mosaic's tiles up to the last that shows anything. A smaller sheet would have held any fewer."""
    try:
        with open_bytes(file) as stream:
            scan = read_scan(stream)
            for tile in range(side**2 - 1, (side - 1) ** 2, -1):
                if (values := scan.values(View(tile, tiles=side))).min() < values.max():
                    return tile + 1
    except Exception:  # A damaged file is reported when its pixels are checked.
        return 1
    return (side - 1) ** 2 + 1


def _image(slice_: Slice) -> ImageRef:
    """A view that changes nothing is left off, so that the image keeps its cached features."""
    file, header, place = slice_
    frame = None if place.frame == header.frames // 2 and header.tiles is None else place.frame
    view = View(frame, place.orientation.turn if place.orientation else 0, tiles=header.tiles)
    return file if view == View() else file._replace(view=view)


def _title(slices: Sequence[Slice], series: Sequence[Slice]) -> str:
    """The modality and plane, and what sets these slices apart in their series."""
    first, contrast = slices[0], slices[0].place.contrast
    words = [first.header.modality if first.header.modality in _MODALITIES else "DICOM"]
    words += [PLANES[plane] for plane in sorted({slice_.plane for slice_ in slices} - {-1})]
    words += ["clip"] * (first.header.frames > 1 and not first.place.position)
    words += ["mosaic"] * bool(first.header.tiles) + [contrast.part] * bool(contrast.part)
    if any(other.place.contrast[1:3] != contrast[1:3] for other in series):
        words += [f"TE {time:g} ms" for time in contrast.echo_time] or [f"echo {n:g}" for n in contrast.echo]
    if any(any(other.place.contrast.b_value) for other in series):
        words += [f"b={value:g}" for value in contrast.b_value]
    return ", ".join(words)


def _volume(file: ImageRef, header: NiftiHeader, plane: str | None) -> Stack:
    cut = next(
        (cut for cut in header.other_cuts if PLANES[cut.orientation.axis] == plane), header.as_acquired
    )
    axis = None if cut == header.as_acquired else cut.axis
    images = tuple(file._replace(view=View(frame, axis=axis)) for frame in range(cut.slices))
    return Stack(f"NIfTI, {PLANES[cut.orientation.axis]}", _name(file), images, cut.slices)


def _picture(file: ImageRef) -> Stack:
    return Stack("picture", _name(file), (file,), 1)


def _name(file: ImageRef) -> str:
    return base_name(file.member or file.path)
