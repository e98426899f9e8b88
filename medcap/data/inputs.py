"""The images that `predict` is asked about: found, put in order and checked before any is predicted."""

import logging
from pathlib import Path

from medcap.contracts import ImageRef, Problem
from medcap.data.corpus import describe_problems
from medcap.data.discovery import find_images
from medcap.data.inspection import inspect_images
from medcap.errors import MedcapError, listing
from medcap.formats.by_id import read_distinct_ids

log = logging.getLogger(__name__)


def gather_inputs(
    source: Path, ids_file: Path | None, cache_dir: Path, *, skip_bad: bool
) -> tuple[dict[str, ImageRef | None], list[Problem]]:
    """Each id's image in output order (None if missing or unreadable), and the problems found."""
    found = dict(find_images(source))
    if not found:
        raise MedcapError(
            f"{source} holds no image. Give a JPEG, PNG, TIFF, BMP or DICOM file, a folder or a zip."
        )
    ids = list(found) if ids_file is None else read_distinct_ids(ids_file)
    if not found.keys() & ids:
        raise MedcapError(
            f"No id of {ids_file} ({listing(ids, 3)}) names an image in {source} ({listing(found, 3)}). "
            "Check that the two belong together."
        )
    if unlisted := sorted(found.keys() - ids):
        log.warning(
            "%d images are not in %s, and are left out: %s.", len(unlisted), ids_file, listing(unlisted)
        )
    _, faults = inspect_images((found[name] for name in ids if name in found), cache_dir)
    problems = [
        Problem(name, str(found[name]), faults[found[name]])
        if name in found
        else Problem(name, str(source), "not found")
        for name in ids
        if name not in found or found[name] in faults
    ]
    if problems and not skip_bad:
        raise MedcapError(
            f"{describe_problems(problems, cache_dir)}\nMend them, or go on without them: skip_bad=true"
        )
    bad = {problem.id for problem in problems}
    return {name: None if name in bad else found[name] for name in ids}, problems
