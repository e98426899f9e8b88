"""Divides records by the cells of one column: a group for each value, with numbers binned."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from medcap.scoring.pair_scorer import Indices

BLANK, OTHER = "(blank)", "(other)"
MOST_NUMBERS = 8
"""More distinct numbers than this are binned. Fewer are codes or grades."""
MOST_BINS = 6
MOST_VALUES = 20
# A number with a decimal point or comma and perhaps an exponent, or a DICOM age such as 045Y.
_NUMBER = re.compile(r"([-+]?(?:\d{1,15}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?0?\d{1,2})?)|(\d{3})([YMWD])")
# A number such as 4E2 may be a ward or a room.
_CODE = re.compile(r"\d+[eE]\d+")
# Full-width forms, the minus sign and the Arabic decimal mark. Python itself reads the digits of any script.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-"), 0x066B: ord(".")}
_IN_A_YEAR = {"Y": 1, "M": 12, "W": 52.18, "D": 365.25}


def subgroups(cells: Sequence[str]) -> dict[str, Indices]:
    """The places of each group's records: numbers in order, then text from the commonest, then the blanks."""
    numbers = {cell: value for cell in set(cells) if (value := _number(cell)) is not None}
    if any(cell and cell not in numbers for cell in cells):
        numbers = {cell: value for cell, value in numbers.items() if not _CODE.fullmatch(cell)}
    if len(set(numbers.values())) > MOST_NUMBERS:
        edges = _edges([numbers[cell] for cell in cells if cell in numbers])
        titles = [f"under {edges[0]:.12g}"]
        titles += [f"{a:.12g} to under {b:.12g}" for a, b in pairwise(edges)]
        titles += [f"{edges[-1]:.12g} or more"]
        names = {cell: titles[np.searchsorted(edges, value, "right")] for cell, value in numbers.items()}
    else:
        names = {cell: f"{value:.15g}" for cell, value in sorted(numbers.items(), key=lambda pair: pair[1])}
        titles = list(names.values())
    texts = Counter(cell for cell in cells if cell and cell not in numbers)
    spellings: dict[str, str] = {}
    for cell in sorted(texts, key=lambda cell: (-texts[cell], cell)):
        if len(spellings) < MOST_VALUES:
            spellings.setdefault(cell.casefold(), cell)
        names[cell] = spellings.get(cell.casefold(), OTHER)
    places = defaultdict(list)
    for place, cell in enumerate(cells):
        places[names.get(cell, BLANK)].append(place)
    order = (*titles, *spellings.values(), OTHER, BLANK)
    return {title: np.array(places[title], dtype=np.intp) for title in order if title in places}


def _number(cell: str) -> float | None:
    if not (match := _NUMBER.fullmatch(cell.translate(_TO_ASCII).strip())):
        return None
    return float(match[1].replace(",", ".")) if match[1] else int(match[2]) / _IN_A_YEAR[match[3]]


def _edges(values: Sequence[float]) -> list[float]:
    """Round edges, such as 40, 60 and 80. They span the middle 90%, so that a code such as 999 moves nothing."""
    low, high = np.quantile(values, [0.05, 0.95], method="nearest").tolist()
    if low == high:
        low, high = min(values), max(values)
    power = 10.0 ** math.floor(math.log10((high - low) / MOST_BINS))
    for step in (power, 2 * power, 5 * power, 10 * power):
        if len(inner := range(math.floor(low / step) + 1, math.floor(high / step) + 1)) < MOST_BINS:
            break
    else:
        inner = inner[1:]
    return [float(f"{place * step:.12g}") for place in inner]
