"""Label tables of synthetic pictures, and their audits."""

import csv
import json

import numpy as np
from PIL import Image

from medcap.__main__ import main


def table(folder, rows, header=("image", "concepts", "caption", "split", "patient")):
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return ["data=table", f"data.labels={folder / 'labels.csv'}", f"data.images={folder / 'images'}"]


def figures(folder):
    return json.loads((folder / "audit.json").read_text(encoding="utf-8"))


def draw(folder, name, seed):
    """Pictures of one seed are identical, and no others are alike."""
    (folder / "images").mkdir(exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (24, 24), dtype=np.uint8)
    Image.fromarray(pixels).save(folder / "images" / f"{name}.png")


def audit(folder, header, rows, *options, seeds=None):
    """Audit rows that start with an id, and return the page's path. `seeds` gives some ids another's picture."""
    for place, (name, *_) in enumerate(rows):
        draw(folder, name, (seeds or {}).get(name, place))
    assert main(["audit", *table(folder, rows, header.split(",")), *options, f"out={folder / 'audit'}"]) == 0
    return folder / "audit" / "audit.html"


def cells(page, section):
    """The counts of each value that a target's section lists, by its title."""
    return {
        row.locator("button").inner_text(): [int(count) for count in row.locator(".n").all_inner_texts()]
        for row in page.locator(f"{section} .values tbody tr").all()
    }


def problems(page):
    return page.locator(".problems .what").all_inner_texts()
