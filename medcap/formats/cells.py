"""What single cells mean: a list, a yes or no, a number that stands for an id, or nothing."""

import ast
import json
import re
import warnings

MISSING = frozenset(["", "-", "na", "n/a", "nan", "<na>", "null", "none", "\\n"])
"""How pandas, R and databases write an empty cell, in lower case."""
NOT_KNOWN = MISSING - {"", "-", "none"}
"""The marks that mean "not known". An empty cell, `-` and `none` can also mean that nothing was found."""
UNCERTAIN = -1
_YES = "true yes y x present positive pos + ✓ ✔ wahr vrai verdadero vero waar ja oui sí si"
_NO = "false no n absent negative neg falsch faux falso onwaar nein nee non"
_FLAGS = dict.fromkeys(_YES.split(), 1) | dict.fromkeys([*_NO.split(), *MISSING], 0) | {"uncertain": -1}
_SPLITS = {
    "train": "train training tr trn",
    "val": "val valid validation validate dev development tune tuning",
    "test": "test testing te tst holdout hold-out hold_out held-out",
}
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_UNIT = re.compile(r"([-+]?[01０１])(?:[.,]0+)?(?:e[-+]?0+)?")  # NumPy's savetxt writes 1.00e+00.
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_ITEM = re.compile(rf"np\.\w+\(({_STRING}|\d+)\)|({_STRING}|-?\d+(?:\.\d+)?)")
_ITEMS = rf"(?:[\s,]|np\.\w++\((?:{_STRING}|\d++)\)|{_STRING}|-?\d++(?:\.\d++)?)*+"
_BRACKETS = {"[": "]", "(": ")", "{": "}"}


def flag(cell: str) -> int | None:
    """Read a cell of a 0/1 column.

    Args:
        cell: Text such as `1`, `yes` or `FALSE`.

    Returns:
        1, 0 or `UNCERTAIN`, or `None` for any other text. An empty cell is 0.
    """
    text = cell.replace("−", "-").lower()
    return int(number[1]) if (number := _UNIT.fullmatch(text)) else _FLAGS.get(text)


def split_name(cell: str) -> str | None:
    """`train`, `val` or `test` for any usual spelling of one, such as `Training set`."""
    word = re.sub(r"[\W_]*(set|split|data|cohort)?\W*$", "", cell.strip().lower()[:40])
    return next((split for split, words in _SPLITS.items() if word in words.split()), None)


def whole_number(cell: str) -> str:
    """`12.0` as `12`: pandas turns a column of integers into floats if it has a gap."""
    return match[1] if cell.endswith("0") and (match := _WHOLE.fullmatch(cell)) else cell


def parse_list(cell: str) -> list[str] | None:
    """Read a JSON list, or a printed Python or NumPy collection.

    Args:
        cell: The text.

    Returns:
        The items as text, or `None` if the cell is no such list.
    """
    if cell[:1] not in _BRACKETS or cell[-1] != _BRACKETS[cell[0]]:
        return [] if cell == "set()" else None
    try:
        items = json.loads(cell)
        if isinstance(items, list) and all(isinstance(item, str | int | float) for item in items):
            return [str(item) for item in items]
    except (ValueError, RecursionError):
        pass
    # NumPy prints no commas, and Python would read ['a' 'b'] as one string, so take the items one by one.
    if not re.fullmatch(_ITEMS, cell[1:-1]):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            texts = [wrapped or bare for wrapped, bare in _ITEM.findall(cell[1:-1])]
            return [ast.literal_eval(t) if "\\" in t else t[1:-1] if t[0] in "'\"" else t for t in texts]
    except (SyntaxError, ValueError):
        return None
