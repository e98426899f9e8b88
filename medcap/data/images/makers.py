"""What scanners' makers keep in private elements: b-values, mosaics and the parts of a complex image."""

import math
import re
import struct
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from medcap.data.images.elements import text


class _Private(NamedTuple):
    maker: str
    creator: str
    group: int
    element: int
    form: str = ""
    """Its `struct` format, for files that do not give types. It is empty for text."""


_B_VALUES = (
    _Private("SIEMENS", "SIEMENS MR HEADER", 0x0019, 0x0C),
    _Private("GE", "GEMS_PARM_01", 0x0043, 0x39),
    _Private("PHILIPS", "PHILIPS IMAGING DD 001", 0x2001, 0x03, "f"),
    _Private("UIH", "IMAGE PRIVATE HEADER", 0x0065, 0x09, "d"),
)
_TILES = _Private("SIEMENS", "SIEMENS MR HEADER", 0x0019, 0x0A, "H")
_CSA = _Private("SIEMENS", "SIEMENS CSA HEADER", 0x0029, 0x10)
_GE_PART = _Private("GE", "GEMS_PARM_01", 0x0043, 0x2F, "h")
_GE_PARTS = {1.0: "phase", 2.0: "real", 3.0: "imaginary"}
_GE_OFFSET = 10**9  # Some GE software adds this to the b-value.
_FORMS = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d", "IS": "", "DS": ""}
_BLOCKS = range(0x10, 0x16)
PRIVATE_TAGS = tuple(
    {
        field.group << 16 | tag
        for field in (*_B_VALUES, _TILES, _CSA, _GE_PART)
        for block in _BLOCKS
        for tag in (block, block << 8 | field.element)
    }
)


class MakersFields:
    """The private elements of one MR file.

    Args:
        raw: Its `PRIVATE_TAGS`, as pydicom parses them.
        fields: Its public values, by keyword.
    """

    def __init__(self, raw: Mapping[int, Any], fields: Mapping[str, Any]) -> None:
        self._raw, self._fields, self._maker = raw, fields, text(fields, "Manufacturer").upper()

    def b_value(self) -> float | None:
        for field in _B_VALUES:
            if (value := self._number(field)) is not None:
                return value % _GE_OFFSET
        if "DIFFUSION" in text(self._fields, "ImageType") and (values := self._csa_numbers("B_value")):
            return values[0]
        named = re.match(r"\*?[a-z]+_b(\d+)", text(self._fields, "SequenceName"))  # Siemens: *ep_b1000t
        return float(named[1]) if named else None

    def complex_part(self) -> str:
        return _GE_PARTS.get(self._number(_GE_PART) or 0.0, "")

    def mosaic_slices(self) -> int:
        """The number of slices in a mosaic, or 0 if the header does not say."""
        return int(self._number(_TILES) or (*self._csa_numbers("NumberOfImagesInMosaic"), 0)[0])

    def slice_normal(self) -> tuple[float, ...]:
        """The direction from one tile of a mosaic to the next, if the header gives it."""
        return self._csa_numbers("SliceNormalVector")

    def _find(self, field: _Private) -> Any:
        """Anonymisers may drop a block's creator, and the maker's name then vouches for the usual block."""
        group = field.group << 16
        for block in _BLOCKS:
            if (raw := self._raw.get(group | block << 8 | field.element)) is None:
                continue
            if (creator := self._raw.get(group | block)) is None:
                if block == _BLOCKS[0] and self._maker.startswith(field.maker):
                    return raw
            elif field.creator in str(creator.value).upper():
                return raw
        return None

    def _number(self, field: _Private) -> float | None:
        if (raw := self._find(field)) is None or not raw.value:
            return None
        with suppress(ValueError, TypeError, struct.error):
            if form := _FORMS.get(raw.VR, field.form):
                value = struct.unpack_from("><"[raw.is_little_endian] + form, raw.value)[0]
            else:
                value = float(raw.value.split(b"\\")[0].strip(b" \0"))
            return float(value) if math.isfinite(value) else None
        return None

    def _csa_numbers(self, name: str) -> tuple[float, ...]:
        with suppress(KeyError, ValueError):
            return tuple(map(float, self._csa[name]["items"]))
        return ()

    @cached_property
    def _csa(self) -> Any:
        if (raw := self._find(_CSA)) is not None:
            # nibabel warns of its other DICOM readers on import, and has no one error for a damaged header.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                from nibabel.nicom import csareader

                return csareader.read(raw.value)["tags"]  # type: ignore[no-untyped-call]
        return {}
