"""Jinja templates, with users' text always escaped."""

import functools
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from medcap import __version__


def render(template: str, /, **values: object) -> str:
    """Fill a template, named by its path under `medcap/analysis`."""
    page = _environment().get_template(template).render(**values)
    # A file's name need not be valid Unicode.
    return page.encode("utf-8", "backslashreplace").decode("utf-8")


def number(value: float | None, digits: int = 0) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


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
    environment.filters.update(number=number, percent=percent)
    environment.globals.update(version=__version__)
    return environment
