"""Tables in the terminal fit 80 columns, and lose nothing."""

import random

import pytest
from rich.cells import cell_len

from medcap.cli.tables import print_table


@pytest.mark.parametrize("seed", range(40))
def test_any_table_fits_and_keeps_every_character(capsys, seed):
    draw, letters = random.Random(seed), "abcdefghijk肺"[: 2 + seed % 11]
    header = [letter * draw.randint(1, 20) for letter in letters]
    rows = [[letter * draw.choice([1, 5, 22, 90]) for letter in letters] for _ in range(3)]
    print_table("", header, rows, [draw.random() < 0.5 for _ in letters])
    printed = capsys.readouterr().out
    assert max(map(cell_len, printed.splitlines())) <= 80
    counts = [sum(map(len, column)) for column in zip(header, *rows, strict=True)]
    parts = printed.count("a") // counts[0]
    assert parts and [printed.count(letter) for letter in letters] == [parts * counts[0], *counts[1:]]


def test_a_wide_table_repeats_its_names_and_keeps_pairs_together(capsys):
    header = ["Label", "Positives", "Negatives", "Sensitivity", "Specificity", "PPV", "NPV"]
    print_table(
        "Title",
        header,
        [["[bold]x effusion", "39", "31", *["0.974 (0.871 to 0.999)"] * 4]],
        [False, *[True] * 6],
    )
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[1::3] == [["Label", *header[at : at + 2]] for at in (1, 3, 5)]
    assert [line[0] for line in lines[2::3]] == ["[bold]x"] * 3
