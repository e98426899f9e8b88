"""A Markdown table, printed a row at a time because a row takes minutes."""

from collections.abc import Sequence


def print_row(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_headings(headings: Sequence[str]) -> None:
    print_row(headings)
    print_row(["---"] * len(headings))
