"""What each year of ImageCLEF's caption task asks of a submission."""

import re
from dataclasses import dataclass

from medcap.contracts import Task
from medcap.errors import MedcapError, listing

CUI = re.compile("C[0-9]+")
ZIP_MEMBER = "submission.csv"
SEPARATOR_NAMES = {"\t": "a tab", "|": "'|'", ",": "a comma", ";": "';'"}


@dataclass(frozen=True)
class Edition:
    year: int
    separator: str
    """Between the id and the answer. A comma means true CSV: a header, and quotes where needed."""
    most_concepts: int = 100
    joiner: str = ";"
    has_captions: bool = True
    unconfirmed: str | None = None
    """The rules that were not read from the organisers' own program or files."""

    @property
    def is_csv(self) -> bool:
        return self.separator == ","

    @property
    def zipped(self) -> bool:
        return self.year >= 2025

    @property
    def strict(self) -> bool:
        """Whether the order of the ids, padding, line breaks and the form of a concept are checked."""
        return self.year >= 2026

    @property
    def skip_empty(self) -> bool:
        """Whether F1 leaves out images with no true concept."""
        return self.year <= 2021

    @property
    def has_secondary_f1(self) -> bool:
        return self.year >= 2022

    def mistakes_for_header(self, image_id: str) -> bool:
        return self.year >= 2023 and "ID" in image_id

    def require_ids(self, has_ids: bool) -> None:
        if self.strict and not has_ids:
            raise MedcapError(
                f"A {self.year} submission must follow the order of the official list of images. "
                "Give that list as ids=FILE."
            )


_ALL = (
    Edition(2017, "\t", 50, joiner=",", unconfirmed="the layout and the limit of 50 concepts"),
    Edition(2018, "\t", 1286),
    Edition(2019, "\t", has_captions=False, unconfirmed="the limit of 100 concepts"),
    Edition(2020, "\t", 150, has_captions=False),
    Edition(2021, "|", unconfirmed="the layout, the limit of 100 concepts and F1's rule for empty truth"),
    *(Edition(year, "|" if year < 2024 else ",") for year in range(2022, 2027)),
)
EDITIONS = {edition.year: edition for edition in _ALL}


def find_edition(year: int, task: Task) -> Edition:
    offered = [edition.year for edition in EDITIONS.values() if edition.has_captions or task == "concepts"]
    if year not in offered:
        cause = "had no caption task" if year in EDITIONS else "is not one that medcap knows"
        raise MedcapError(f"edition={year} {cause}. Choices for task={task}: {listing(offered, 40)}.")
    return EDITIONS[year]
