"""What a file in a downloaded data set is, told from its name and its folders."""

import re

from medcap.contracts import Task

SPLIT_WORDS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLIT_WORDS |= {"test": "test", "testing": "test"}
_TASK_WORDS: dict[str, Task] = {"concept": "concepts", "concepts": "concepts", "cuis": "concepts"}
_TASK_WORDS |= {"caption": "captions", "captions": "captions"}
_NOT_LABELS = re.compile(r"manual|licen[cs]|mapping|names|string|submission|readme|(?<![a-z])(list|ids)\b")
_CONCEPT_NAMES = re.compile(r"(cui|concept)s?[ _-]?(mapping|names)|string[ _-]?concepts|^concepts\.")
# The campaign's own name holds the word "Caption", whichever task a file is for.
_CAMPAIGN = re.compile(r"imageclef(med(ical)?)?([ _-]?caption(?![ _-]?prediction|s))?", re.IGNORECASE)
_YEAR = re.compile(r"(?<![\d.])20(?:1[7-9]|2\d)(?!\d)")


def words(name: str) -> list[str]:
    """The words of a name in lower case, without the name of the ImageCLEF campaign."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", _CAMPAIGN.sub(" ", name))]


def split_of(relative: str) -> str | None:
    """The split that a path names. Its last part that names exactly one split decides."""
    for part in reversed(relative.split("/")):
        splits = {SPLIT_WORDS[word] for word in words(part) if word in SPLIT_WORDS}
        if len(splits) == 1:
            return splits.pop()
    return None


def task_of(relative: str) -> Task | None:
    """The task whose labels a table holds, or None for any other file."""
    *folders, name = relative.split("/")
    if not is_table(name) or is_side_table(name):
        return None
    # The last word decides, as in CaptionTraining-Concepts.txt. In 2020 only the folder may say.
    for part in (name, *(folders[-1:] if name.lower().endswith(".csv") else ())):
        if tasks := [_TASK_WORDS[word] for word in words(part) if word in _TASK_WORDS]:
            return tasks[-1]
    return None


def names_concepts(relative: str) -> bool:
    """Whether this is a table of CUIs and their names."""
    name = relative.rpartition("/")[2].lower()
    labels = task_of(relative) and split_of(relative)
    return is_table(name) and not labels and _CONCEPT_NAMES.search(name) is not None


def is_side_table(name: str) -> bool:
    """Whether a table's name shows that it holds something other than labels, such as licences or ids."""
    return _NOT_LABELS.search(name.lower().replace("_", "-")) is not None


def is_table(name: str) -> bool:
    """Whether a file's suffix is a table's."""
    return name.lower().endswith((".csv", ".tsv", ".txt", ".xlsx"))


def years_in(text: str) -> set[int]:
    """The years from 2017 to 2029 that a text names."""
    return {int(year) for year in _YEAR.findall(text)}
