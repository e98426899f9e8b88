"""Refuses a table that has a row for each image and label, with both in the id, as in `ID_7f3a_epidural,0`.

Such a table is never reshaped: `img1_edema` and `img1_knee` have one form, and only the user knows whether the end
is a label or a part of the image's name. So the ids are only suspected, and the user can overrule that by calling
their column `WHOLE_IDS`. Where the images are at hand, they decide: an id with an image of its own is never suspected.
"""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from medcap.errors import MedcapError, listing
from medcap.formats.cells import MISSING, flag
from medcap.formats.ids import strip_image_suffix
from medcap.formats.tables import columns, headers
from medcap.formats.tables.table import Table

WHOLE_IDS = "Image file"
"""The name of a column of ids in which each is one image, whatever words it holds."""
_SAMPLE = 2000
_LONGEST_ID = 300
_CUT = re.compile(r"[\W_]+|(?<=\d)(?=[^\W\d_]{4})")
_WORD = re.compile(r"(?<![^\W_])([^\W\d_]{2,}+)\d*+(?![^\W_])")
_CODE = re.compile(r"c\d{7}|c[1-7]|(class|label|finding|category)[\W_]*\d+")  # C1 to C7 are vertebrae.
_COUNTER = r"\d++(?![^\W_]|(\.\d+){3})"  # Neither the start of `7f3a` nor that of a UID.
_COUNTED = re.compile(rf"(\D*[\W_]){_COUNTER}")
_ID_WORD = re.compile(r"(?<![^\W_])(u?id|im|img|image|study|patient)[\W_]+$", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d++([.,]\d*+)?|[.,]\d++)(e[-+]?\d++)?\s*+%?", re.IGNORECASE)
_SHARE = re.compile(r"0?[.,]\d++|\d([.,]\d*+)?e-\d++|[\d.,]++\s*+%", re.IGNORECASE)
_ID_NAMES = frozenset(headers.IMAGE_NAMES + headers.STUDY_NAMES)
_ANSWER_NAMES = (*headers.TEXT_NAMES, *headers.PREDICTION_NAMES, "target", "value", "present", "probability")
_names = str.split
_PICTURE_WORDS = frozenset(
    _names(
        "left right lt rt od os ou frontal front lateral lat ap pa ll rl cc mlo ml lcc rcc lmlo rmlo oblique "
        "axial ax coronal cor sagittal sag upper lower supine prone erect "
        "ct cta mr mri us pet xr cr dx cxr xray flair dwi adc swi pre post before after baseline followup "
        "id im img image scan slice frame view series study exam visit case patient subject sub ses run "
        "fig figure page patch tile crop copy train training val valid validation test png jpg jpeg dcm nii"
    )
)
"""Words that tell a patient's pictures apart, or number them, and name no finding."""


class _Parts(NamedTuple):
    """An id, as the image and the label that it may be made of."""

    id: str
    image: str
    label: str


def refuse_fused_ids(table: Table, keys: Iterable[int] = (), *, otherwise: str = "") -> None:
    """Refuse a table whose rows say yes or no, or give a number, for a label that is a part of the id.

    Args:
        table: The table.
        keys: Columns that hold ids, besides those with a usual name.
        otherwise: What to tell a user whose ids are images after all, if renaming their column would not help.
    """
    if not (keys := _suspect_columns(table, keys)):
        return
    declared = columns.usual(table, [headers.name_key(WHOLE_IDS)])
    images = len(set(table.column(declared[0]))) if declared else 0
    for key in keys:
        if len(ids := set(table.column(key))) > images and (
            found := _rows_of_one_image(ids, _unnumbered_cuts)
        ):
            raise MedcapError(f"{_message(table, found)}\n{otherwise or _overrule(table, key)}")


def refuse_shared_images(table: Table, joined: int, images: Sequence[str]) -> None:
    """Refuse such a table only for ids that share their image with another id.

    Args:
        table: The table.
        joined: The column that found the images.
        images: What each row was joined to, or "" if it has no image.
    """
    for key in _suspect_columns(table, [joined, *columns.id_columns(table)]):
        by_image: defaultdict[str, set[str]] = defaultdict(set)
        for image, name in zip(images, table.column(key), strict=True):
            by_image[image].add(name)
        shared = {name for image, ids in by_image.items() if image and len(ids) > 1 for name in ids}
        if found := _rows_of_one_image(shared, _cuts):
            raise MedcapError(
                f"{_message(table, found)}\nIf each row is an image of its own, set data.id_column to a column "
                f"that tells them apart. By '{table.name(joined)}', several ids share one image."
            )


def _suspect_columns(table: Table, keys: Iterable[int]) -> list[int]:
    """The columns of ids, if nothing else in the table could name the labels."""
    usual = (index for index, name in enumerate(table.keys) if name in _ID_NAMES)
    keys = list(dict.fromkeys([*keys, *usual])) or columns.id_columns(table)
    return keys if _has_one_answer(table, keys) else []


def _has_one_answer(table: Table, keys: Collection[int]) -> bool:
    """Whether no cell and no heading could name a row's labels, as a list or several 0/1 columns do."""
    others = columns.other_columns(table, keys)
    if table.header is None:
        return bool(others) and _mostly(table, others[0], _NUMBER)
    if named := [index for index in others if table.keys[index] in _ANSWER_NAMES]:
        return any(_mostly(table, index, _NUMBER) for index in named)
    uses = Counter(map(table.name, others))  # Namesakes are for the reader of the labels to refuse.
    flags = columns.flag_columns(table, [*keys, *(i for i in others if uses[table.name(i)] > 1)])
    return len(flags) < 2 and any(_mostly(table, index, _SHARE) for index in others)


def _mostly(table: Table, index: int, number: re.Pattern[str]) -> bool:
    """Whether most of a column's first filled cells say yes or no, or are such a number."""
    cells = [cell for cell in table.column(index) if cell.lower() not in MISSING][:_SAMPLE]
    return sum(flag(cell) is not None or bool(number.fullmatch(cell)) for cell in cells) * 2 > len(cells)


def _rows_of_one_image(ids: Collection[str], cuts: Callable[[str, bool], Iterable[_Parts]]) -> list[_Parts]:
    """The ids that differ only in a label, for the image that shows it best. Empty if no image has any."""
    found: list[list[_Parts]] = []
    for label_first in (False, True):
        # Sorted from the image's end, the first ids hold whole images, however the rows are ordered.
        order: Callable[[str], str] = (lambda name: name[::-1]) if label_first else str
        sample = heapq.nsmallest(_SAMPLE, (name for name in ids if len(name) <= _LONGEST_ID), key=order)
        by_image: defaultdict[str, list[_Parts]] = defaultdict(list)
        for name in sample:
            for parts in cuts(name, label_first):
                by_image[parts.image].append(parts)
        uses = Counter(parts.label for rows in by_image.values() for parts in rows)
        for image, rows in by_image.items():
            is_only_image = len(rows) == len(ids) and not any(re.search(r"\d", row.label) for row in rows)
            shared = [row for row in rows if uses[row.label] > 1 or is_only_image]
            if len(shared) > 1 and _could_be_image(image, alone=is_only_image) and _are_labels(shared):
                found.append(shared)
    return max(found, key=lambda rows: (len(_meanings(rows)), len(rows[0].image)), default=[])


def _cuts(name: str, label_first: bool) -> Iterator[_Parts]:
    """Every way to part an id in two, since the image and the label may both hold the separator."""
    stem = strip_image_suffix(name)
    for cut in _CUT.finditer(stem):
        if (head := stem[: cut.start()]) and (tail := stem[cut.end() :]):
            yield _Parts(name, tail, head) if label_first else _Parts(name, head, tail)


def _unnumbered_cuts(name: str, label_first: bool) -> Iterable[_Parts]:
    """Without the cuts that split a file name made of words and a counter, such as `Viral Pneumonia-1`.

    Each class or site counts from 1, so `cat.1` and `dog.1` are two images. `edema_img_1` has an id of its own.
    """
    cuts, counted = _cuts(name, label_first), _COUNTED.match(name)
    if not label_first:
        return (cut for cut in cuts if not counted or len(cut.image) >= counted.end() or _is_code(cut.label))
    if counted and not (_ID_WORD.search(counted[1]) or _CODE.match(name.casefold())):
        return ()
    return (cut for cut in cuts if not re.match(_COUNTER, cut.image))


def _is_code(label: str) -> bool:
    return bool(_CODE.fullmatch(label.casefold()))


def _could_be_image(text: str, *, alone: bool) -> bool:
    """`left` in `smith_left` is no image. Nor is a word that all the ids share, as in `knee_smith`."""
    words = re.split(r"[\W_]+", text.casefold())
    return bool(re.search(r"\d", text)) or not (alone or _PICTURE_WORDS.issuperset(words))


def _are_labels(rows: Collection[_Parts]) -> bool:
    """Whether they name several things. Among many random ids, a few are words by chance."""
    return len(_meanings(rows)) >= max(2, len(rows) / 4)


def _meanings(rows: Iterable[_Parts]) -> set[tuple[str, ...]]:
    """The distinct labels, without their numbers, sides, views and the like."""
    found = set()
    for label in (row.label.casefold() for row in rows):
        words = [label] if _is_code(label) else _WORD.findall(label)
        found.add(tuple(word for word in words if word not in _PICTURE_WORDS))
    return found - {()}


def _overrule(table: Table, key: int) -> str:
    step = (
        f"rename the column '{table.name(key)}' to '{WHOLE_IDS}'"
        if table.header
        else f"add a header that calls the column of ids '{WHOLE_IDS}' and the next one 'Label'"
    )
    return f"If each row is an image of its own, {step}."


def _message(table: Table, rows: list[_Parts]) -> str:
    first, second, *_ = rows = sorted(rows)
    return (
        f"{table.path}: the ids seem to hold labels ({listing((row.label for row in rows), 6)}). '{first.id}' and "
        f"'{second.id}' look like two labels of '{first.image}', not like two images.\n"
        f"Reshape the table to one row for each image. Either list the labels that are present, as in "
        f"'{first.image},{first.label};{second.label}' below 'ID,Labels', or give each label a 0/1 column. "
        "Probabilities need a threshold first."
    )
