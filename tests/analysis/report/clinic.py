"""A synthetic clinic with every kind of target, and the pages that `medcap report` makes of its runs."""

import csv

import numpy as np
from PIL import Image

from medcap.__main__ import main
from tests.quick import rows

SIZES = {"train": 96, "val": 48, "test": 16}
WARDS = [f"ward {letter}, with a name as long as an organ system's" for letter in "abcdefghijklmnopqrstuv"]
LEVEL = "level_of_a_marker_with_a_very_long_name"
LABELS = ("glow", "hidden")
EVERY_COLUMN = (
    "data.label_columns=[glow,hidden]",
    "data.uncertain=unknown",
    "data.choice_columns=[tint,ward]",
    f"data.number_columns=[{LEVEL}]",
)
CAPTIONS = ("task=captions", "data.label_columns=none", "data.caption_columns=caption")


class Clinic:
    """Each patient has two images. They show `glow`, `tint` and the level, but not `hidden` or the ward.

    `tint` is given wrongly for some women, and `glow` is unknown for every seventh image.
    """

    def __init__(self, folder):
        self.folder, random, table = folder, np.random.default_rng(0), []
        for n, split in enumerate(split for split, size in SIZES.items() for _ in range(size)):
            red, bright = random.random(2) < 0.5
            pixels = random.integers(0, 30, (32, 32, 3)) + 80 * bright + [90 * red, 0, 90 * (not red)]
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"s{n:03}.png")
            finding = random.choice(["a thin-walled cyst", "an effusion", "no effusion"])
            table.append(
                {
                    "image": f"s{n:03}",
                    "patient": f"p{n // 2}",
                    "split": split,
                    "sex": "FM"[n // 2 % 2],
                    "glow": -1 if n % 7 == 0 else int(bright),
                    "hidden": int(random.random() < 0.2),
                    "tint": "red" if red ^ (n % 12 == 0) else "blue",
                    "ward": WARDS[n % len(WARDS)],
                    LEVEL: round(10 + 50 * bright + random.normal(0, 3), 1),
                    "caption": f"{'CT' if red else 'MRI'} showing {finding}.",
                }
            )
        with (folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(table[0]))
            writer.writeheader()
            writer.writerows(table)
        self.truth = {row["image"]: row for row in rows(folder / "table.csv")}

    def train(self, name, *arguments):
        """A run, which is trained the first time that it is asked for."""
        data = "data=table", f"data.labels={self.folder / 'table.csv'}", f"data.images={self.folder}"
        if not (run := self.folder / "runs" / name).exists():
            assert main(["train", *arguments, *data, f"out={run}"]) == 0
        return run

    def report(self, name, *arguments):
        """A page, which is written the first time that it is asked for."""
        if not (page := self.folder / "pages" / f"{name}.html").exists():
            assert main(["report", *arguments, f"out={page}"]) == 0
        return page

    @property
    def kernel(self):
        return self.train("kernel", "model=kernel", "encoder=tiny", *EVERY_COLUMN)

    @property
    def prior(self):
        return self.train("prior", "model=prior", *EVERY_COLUMN)

    @property
    def page(self):
        return self.report("kernel", f"runs={self.kernel}", "by=[sex]", "extra_maps=40")

    @property
    def level_page(self):
        return self.report("level", f"runs={self.kernel}", f"score=mae_{LEVEL}", "extra_maps=0")

    @property
    def captions(self):
        return self.train("captions", "model=knn", "encoder=tiny", "model.k=1", *CAPTIONS)

    @property
    def captions_page(self):
        return self.report("captions", f"runs={self.captions}", "score=unsupported_findings")

    @property
    def sweep_page(self):
        grid = "-m", "model=knn", "encoder=tiny", "model.k=1,3,5,9,90", "data.label_columns=[glow,hidden]"
        return self.report("sweep", f"runs={self.train('sweep', *grid, 'data.uncertain=unknown')}")

    def answers(self, run):
        """Each validation image's row of the table, with its row of the run's predictions."""
        return [(self.truth[row["ID"]], row) for row in rows(run / "predictions/val.csv")]


def text(page, selector):
    return " ".join(page.inner_text(selector).split())


def shown_ids(page):
    """The ids of all the gallery's cards under its present filter, in order."""
    while page.is_visible("#more"):
        page.click("#more")
    return page.locator("#cards .id").all_text_contents()
