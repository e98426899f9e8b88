"""The images that `predict` is asked about: found, put in order and checked before any is predicted."""

import logging
from pathlib import Path

from medcap.contracts import ImageRef, Problem
from medcap.data.corpus import describe_problems, problems_of
from medcap.data.grouping import PLURALS, Grouping
from medcap.data.inspection import inspect_images
from medcap.data.series import Sampler
from medcap.errors import MedcapError, listing
from medcap.formats.by_id import read_distinct_ids

log = logging.getLogger(__name__)


def gather_records(
    source: Path,
    ids_file: Path | None,
    cache_dir: Path,
    grouping: Grouping,
    sampler: Sampler,
    *,
    skip_bad: bool,
) -> tuple[dict[str, tuple[ImageRef, ...]], list[Problem]]:
    """Each id's readable images in output order, which may be none, and the problems found."""
    refused: dict[str, str] = {}
    found = grouping.records([source], sampler, refused if skip_bad else None)
    thing = "an image" if grouping.per == "file" else f"a {grouping.per}"
    if not found:
        raise MedcapError(
            f"{source} holds no image. Give a JPEG, PNG, TIFF, BMP, DICOM or NIfTI file, a folder or a zip."
        )
    ids = list(found) if ids_file is None else read_distinct_ids(ids_file)
    if not found.keys() & ids:
        raise MedcapError(
            f"No id of {ids_file} ({listing(ids, 3)}) names {thing} in {source} ({listing(found, 3)}). "
            "Check that the two belong together."
        )
    if unlisted := sorted(found.keys() - ids):
        log.warning(
            "%d %s are not in %s, and are left out: %s.",
            len(unlisted),
            PLURALS[grouping.per],
            ids_file,
            listing(unlisted),
        )
    _, faults = inspect_images((image for name in ids for image in found.get(name, ())), cache_dir)
    problems = [Problem(name, str(source), refused[name]) for name in ids if name in refused]
    for name in ids:
        problems += (
            problems_of(name, found[name], faults)
            if name in found
            else [Problem(name, str(source), "not found")]
        )
    if problems and not skip_bad:
        raise MedcapError(
            f"{describe_problems(problems, cache_dir)}\nMend them, or go on without them: skip_bad=true"
        )
    return {
        name: tuple(image for image in found.get(name, ()) if image not in faults) for name in ids
    }, problems
