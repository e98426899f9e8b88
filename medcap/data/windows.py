"""The values of `data.window`."""

import math
from typing import NamedTuple

from medcap.contracts import Window
from medcap.errors import MedcapError, suggest

CT_WINDOWS: dict[str, tuple[float, float]] = {
    "lung": (-600.0, 1500.0),
    "mediastinum": (50.0, 350.0),
    "soft_tissue": (40.0, 400.0),
    "abdomen": (40.0, 400.0),
    "liver": (30.0, 150.0),
    "bone": (400.0, 1800.0),
    "brain": (40.0, 80.0),
    "subdural": (75.0, 215.0),
}
"""Centres and widths, in Hounsfield units."""
_CHANNELS = 3


class ChosenWindow(NamedTuple):
    window: Window | None
    is_for_ct: bool
    """Whether a name was given, which presumes Hounsfield units."""


def parse_window(setting: object) -> ChosenWindow:
    if setting is None or setting == "range":
        return ChosenWindow(None if setting is None else "range", False)
    several = list(setting) if isinstance(setting, list | tuple) else []
    if not several or any(isinstance(part, int | float) for part in several):
        several = [setting]
    if len(several) > _CHANNELS:
        raise MedcapError(
            f"data.window={setting} has {len(several)} windows, and a picture has only {_CHANNELS} colour channels "
            "to hold them. Keep three at most, as in [lung,soft_tissue,bone]."
        )
    pairs = tuple(_centre_and_width(part, setting) for part in several)
    return ChosenWindow(pairs if pairs[1:] else pairs[0], any(isinstance(part, str) for part in several))


def _centre_and_width(part: object, setting: object) -> tuple[float, float]:
    match part:
        case str() if part in CT_WINDOWS:
            return CT_WINDOWS[part]
        case str():
            choices = suggest(part, [*CT_WINDOWS, *["range"] * (part is setting)])
            raise MedcapError(f"data.window={part} is not a choice. {choices} Or give [CENTRE,WIDTH].")
        case [int() | float() as centre, int() | float() as width] if width > 0 and math.isfinite(
            centre + width
        ):
            return float(centre), float(width)
    raise MedcapError(
        f"data.window={setting} is not valid. Give a name such as lung, a centre and a width above 0, as in "
        "[40,400], or a list of two or three of those, as in [lung,[40,400]]."
    )
