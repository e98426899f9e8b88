"""The manual's table of limits is the one that the code enforces, and leaves none out."""

import ast
import importlib
import re
from collections import defaultdict
from pathlib import Path

from medcap.data.images import limits as images
from medcap.formats import limits as formats
from medcap.jobs.sweeps.grid import MOST_JOBS
from medcap.models import limits as models
from medcap.search.consensus import ConsensusSearch
from medcap.search.sampling import SamplingSearch
from medcap.text.claims import vocabulary

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
ROWS = dict(re.findall(r"^\| ([^*|]+) \| (-?\d[^|]*) \|", PAGE, re.MULTILINE))
NUMBER = r"-?\d[\d,]*(?:\.\d+|e-\d+)?"
SIZES = {
    "A file, once unpacked": (formats, "MAX_TABLE_BYTES"),
    "A text table": (formats, "MAX_LINES"),
    "A file of captions": (formats, "MAX_ANSWER_BYTES"),
    "A table's width": (formats, "MAX_COLUMNS"),
    "Empty cells": (formats, "MAX_IMPLIED_CELLS"),
    "A cell": (formats, "MAX_CELL_CHARACTERS"),
    "A caption": (formats, "MAX_CAPTION_CHARACTERS"),
    "JSON nesting": (formats, "MAX_JSON_DEPTH"),
    "An image or DICOM frame": (images, "MAX_PIXELS"),
    "A deflated DICOM file": (images, "MAX_DEFLATED_BYTES"),
    "An image in a zip": (images, "MAX_MEMBER_BYTES"),
    "An image in a Parquet file": (images, "MAX_ROW_BYTES"),
    "A Parquet row group": (images, "MAX_GROUP_BYTES"),
    "A Parquet shard's ids": (images, "MAX_SHARD_VALUES"),
    "A decoder's layers": (models, "LARGEST_STACK"),
    "A claim vocabulary": (vocabulary, "MAX_BYTES"),
    "One phrase of a claim vocabulary": (vocabulary, "MAX_ALTERNATIVES"),
}


def number(text):
    return ast.literal_eval(text.replace(",", ""))


def stated_size(start):
    (limit,) = (limit for name, limit in ROWS.items() if name.startswith(start))
    count, _, unit = limit.partition(" ")
    return number(count) * {"MiB": 2**20, "GiB": 2**30}.get(unit, 1)


def enforced_ranges():
    """Each option's bounds, from every call of `check_range` and `check_sizes`."""
    found = defaultdict(set)
    cases = [{"task": "concepts", "self": SamplingSearch}, {"task": "captions", "self": ConsensusSearch}]
    for path in (ROOT / "medcap").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_bytes())):
            kind = getattr(getattr(call, "func", None), "id", None)
            if kind == "check_range":
                options, bounds = [call.args[0].value], ", ".join(map(ast.unparse, call.args[2:]))
            elif kind == "check_sizes":
                options = [f"{call.args[0].value}.{keyword.arg}" for keyword in call.keywords]
                bounds = f"1, {ast.unparse(call.args[1])}"
            else:
                continue
            module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            for option in options:
                found[option] |= {eval(bounds, vars(module) | case) for case in cases}
    return found


def test_the_ranges_of_options():
    stated = {
        option: {(number(low), number(high)) for low, high in re.findall(f"({NUMBER}) to ({NUMBER})", limit)}
        for names, limit in ROWS.items()
        if names.startswith("`")
        for option in re.findall("`(.+?)`", names)
    }
    assert len(stated) > 30 and stated == enforced_ranges()


def test_the_sizes_of_files_and_jobs():
    assert {start: stated_size(start) for start in SIZES} == {k: getattr(*v) for k, v in SIZES.items()}
    assert stated_size("A sweep's grid") == MOST_JOBS
    assert sum(not name.startswith("`") for name in ROWS) == len(SIZES) + 1
    constants = {(owner, name) for owner in (formats, images) for name in vars(owner) if name[:4] == "MAX_"}
    assert constants <= set(SIZES.values())
