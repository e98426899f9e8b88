"""Jinja templates, with users' text always escaped, and the thumbnails that pages embed."""

import base64
import functools
import io
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from medcap.contracts import ImageRef
from medcap.data.images import load_image
from medcap.formats.typesetting import decimal
from medcap.version import __version__

_QUALITY = 70


def render(template: str, /, **values: object) -> str:
    """Fill a template, named by its path under `medcap/analysis`."""
    page = _environment().get_template(template).render(**values)
    # A file's name need not be valid Unicode.
    return page.encode("utf-8", "backslashreplace").decode("utf-8")


def number(value: float | None, digits: int = 0) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def signed(value: float | None) -> str:
    """A difference with its sign. A small one has more decimals, so that it does not read as zero."""
    if value is None:
        return "-"
    if abs(value) < 1e-9:
        return "0.000"
    return decimal(value, sign=True).replace("-", "−")


def percent(share: float | None) -> str:
    """A percentage that shows 0.0% and 100.0% only when they are exact."""
    if share is None:
        return "-"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parents[1], encoding="utf-8"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(decimal=decimal, number=number, percent=percent, signed=signed)
    environment.globals.update(version=__version__)
    return environment


def thumbnail(image: ImageRef | Image.Image, longest: int = 192) -> str:
    """A JPEG data URI of the image's own shape, with none of its file's metadata."""
    picture = load_image(image)
    picture.thumbnail((longest, longest))
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=_QUALITY, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode("ascii")
