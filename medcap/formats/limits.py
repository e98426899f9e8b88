"""Every limit of size, nesting or count that the readers of tables, JSON and submissions have."""

from medcap.errors import MedcapError

MAX_TABLE_BYTES = 2_000_000_000
MAX_LINES = 50_000_000
MAX_COLUMNS = 30_000
MAX_IMPLIED_CELLS = 20_000_000  # Empty cells that the file leaves out, such as the keys that an object lacks.
MAX_CELL_CHARACTERS = 1_000_000
MAX_CAPTION_CHARACTERS = 100_000
MAX_ANSWER_BYTES = 250_000_000  # A file of captions to score, which takes many times its size in memory.
MAX_JSON_DEPTH = 100
_REMEDY = "Look for a stray quote, and remove the text, rows or columns that are not needed."


def check_limit(place: object, count: int, unit: str, limit: int, remedy: str = _REMEDY) -> None:
    """Refuse something that is over a limit.

    Args:
        place: What the message starts with, such as a file and line.
        count: How much there is.
        unit: What is counted, in the plural.
        limit: The most that is allowed.
        remedy: What the user can do.
    """
    if count > limit:
        raise MedcapError(
            f"{place} holds {count:,} {unit}, more than the limit of {limit:,} {unit.split()[-1]}. {remedy}"
        )


def check_grid(place: object, rows: int, columns: int, cells: int) -> None:
    """Refuse a table that is too wide or too sparse, before its rows are padded to one width.

    Args:
        place: The file, for messages.
        rows: The number of rows.
        columns: The width of the widest row.
        cells: The number of cells that the file stores.
    """
    remedy = "Remove the columns or keys that are not needed, and list each row's labels in one column."
    check_limit(place, columns, "or more columns", MAX_COLUMNS, remedy)
    check_limit(place, rows * columns - cells, "implied empty cells", MAX_IMPLIED_CELLS, remedy)
