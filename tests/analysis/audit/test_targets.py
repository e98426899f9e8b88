"""Every kind of target on the page and in the terminal, with its counts, rare values and baseline."""

import statistics
from collections import Counter
from pathlib import Path

import nibabel
import pytest
from rich.cells import cell_len

from medcap.__main__ import main
from tests.analysis.audit.tables import audit, cells, problems
from tests.data.lesions import write_scans

SPLITS = ["train"] * 30 + ["val"] * 10
PLANES = ["axial"] * 18 + ["Axial"] * 2 + ["coronal"] * 7 + ["oblique"] * 2 + [""]
PLANES += ["axial"] * 6 + ["coronal"] * 3 + ["decubitus"]
DOSES = [9999, *(n / 10 for n in range(1, 30)), *(n / 10 for n in range(3, 33, 3))]
COLUMNS = ("data.label_columns=none", "data.choice_columns=[plane]", "data.number_columns=[dose]")


@pytest.fixture(scope="module")
def columns(tmp_path_factory):
    rows = [(f"s{n:02}", *row) for n, row in enumerate(zip(PLANES, DOSES, SPLITS, strict=True))]
    return audit(tmp_path_factory.mktemp("columns"), "image,plane,dose,split", rows, *COLUMNS)


@pytest.mark.parametrize("width", [1280, 390])
def test_a_choice_column_has_each_values_count_the_rare_ones_and_its_baseline(open_page, columns, width):
    page = open_page(columns, width)
    assert cells(page, "#target-0") == {
        "axial": [20, 6],
        "coronal": [7, 3],
        "oblique": [2, 0],
        "decubitus": [0, 1],
    }
    assert page.locator("#target-0 td .badge").all_inner_texts() == ["rare", "not in train"]
    assert "Accuracy, plane: 0.600 (" in page.inner_text("#target-0 .baselines")
    assert "The answer is “axial”" in page.inner_text("#target-0 .baselines")
    assert "need labels" not in page.inner_text("main") and '1 without "plane"' in page.inner_text(".notes")
    page.locator(".notes li", has_text='2 of the 4 values of "plane"').get_by_role("link").click()
    assert list(cells(page, "#target-0")) == ["oblique", "decubitus"]
    page.get_by_role("button", name="oblique").click()
    assert page.locator("#viewer li:has(img)").all_inner_texts() == ["train s27", "train s28"]
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_number_column_has_ranges_its_far_out_values_and_its_baseline(open_page, columns):
    page = open_page(columns)
    train, val = (Counter(round(10 * dose) // 5 for dose in doses) for doses in (DOSES[1:30], DOSES[30:]))
    ranges = {f"{at / 2:g} to under {(at + 1) / 2:g}": [train[at], val[at]] for at in range(7)}
    assert list(cells(page, "#target-1").items()) == [*ranges.items(), ("9999", [1, 0])]
    error = statistics.mean(abs(dose - statistics.median(DOSES[30:])) for dose in DOSES[30:])
    baseline = page.inner_text("#target-1 .baselines")
    assert f"MAE, dose: {error:.3f} (" in baseline and "lower is better" in baseline
    assert problems(page) == ['"dose" is far from its other values in 1 image: 9999.']
    page.click(".problems a")
    page.click("#target-1 tbody button")
    assert page.locator("#viewer li").all_inner_texts() == ["train s00"]


def test_a_far_out_number_is_found_among_mostly_zeros_and_a_copy_with_another_number(open_page, tmp_path):
    days = [0] * 25 + [1, 2, 3, 4, 9999]
    rows = [(f"s{n:02}", day, "train" if n % 5 else "val") for n, day in enumerate(days)]
    page = open_page(
        audit(tmp_path, "image,days,split", rows, "data.number_columns=[days]", seeds={"s26": 1})
    )
    assert sorted(problems(page)) == [
        '"days" is far from its other values in 1 image: 9999.',
        "2 images have an identical copy with different labels, in train.",
    ]


def test_captions_have_their_repeats_rare_words_and_baselines(open_page, tmp_path):
    texts = ["No finding", "No finding", "A small cyst", "A large cyst", "No finding", "A stone"]
    rows = [(f"s{n}", text, "train" if n < 4 else "val") for n, text in enumerate(texts)]
    page = open_page(audit(tmp_path, "image,caption,split", rows))
    assert cells(page, "#target-0") == {"No finding": [2, 1]}
    assert "Different words in train: 6; used only once: 2." in page.inner_text("#target-0")
    assert page.locator("#target-0 .baselines li").count() == 3


def test_a_target_that_cannot_be_learnt_is_a_problem(open_page, tmp_path):
    rows = [(f"s{n}", "axial", n if n < 4 else "", "train" if n < 4 else "val") for n in range(6)]
    page = open_page(audit(tmp_path, "image,plane,dose,split", rows, *COLUMNS))
    assert problems(page) == [
        '"plane" is the same for every image in train.',
        '"dose" is not known for any image in val.',
    ]
    assert "There is none" in page.inner_text("#target-1 .baselines")


@pytest.mark.parametrize(
    ("label", "splits", "problem"),
    [
        ("cyst", ["test", "test"], "Nothing is in train or val."),
        ("", ["train", "val"], "No image has a label, a caption or a value."),
    ],
)
def test_data_with_nothing_to_train_on_is_not_called_clean(open_page, tmp_path, label, splits, problem):
    rows = [(f"s{n}", label, split) for n, split in enumerate(splits)]
    page = open_page(audit(tmp_path, "image,labels,split", rows))
    page.click(".problems a")
    assert problems(page) == [problem] and page.inner_text("section:focus h2") == "Splits"


def test_an_unknown_label_is_counted_apart(open_page, tmp_path):
    rows = [
        (f"s{n}", cell, n % 2, "train" if n < 4 else "val") for n, cell in enumerate([1, 1, -1, 0, 1, -1])
    ]
    options = "data.label_columns=[edema,cyst]", "data.uncertain=unknown"
    page = open_page(audit(tmp_path, "image,edema,cyst,split", rows, *options))
    page.get_by_role("button", name="edema").click()
    assert "3 images: 2 in train, 1 in val. It is unknown for 2 more." in page.inner_text("#viewer")


def test_a_word_outside_a_concepts_name_leads_to_that_concept(open_page, tmp_path):
    kinds = [("C0000001", "An arrow"), ("C0000002", "The liver")]
    rows = [(f"s{n}", *kinds[n % 2], "train" if n < 12 else "val") for n in range(14)]
    (tmp_path / "names.csv").write_text("CUI,Name\nC0000001,Marrow\nC0000002,Liver\n", encoding="utf-8")
    page = open_page(
        audit(tmp_path, "image,concepts,caption,split", rows, f"data.names={tmp_path / 'names.csv'}")
    )
    page.locator(".notes li", has_text="gives Marrow").get_by_role("link").click()
    assert cells(page, "#target-0") == {"Marrow C0000001": [6, 1]}


@pytest.mark.parametrize("width", [1280, 390])
def test_every_studys_stacks_can_be_found(open_page, tmp_path, width):
    write_scans(tmp_path, {"train": 8, "val": 2}, 8, 32)
    data = "data=table", f"data.labels={tmp_path / 'labels.csv'}", f"data.images={tmp_path / 'scans'}"
    assert main(["audit", *data, "data.slices=6", f"out={tmp_path / 'audit'}"]) == 0
    page = open_page(tmp_path / "audit/audit.html", width)
    assert page.inner_text("#stacks output") == "Showing 6 of 10 records."
    page.fill("#stacks input", "val001")
    assert "NIfTI, axial: 6 of 8 images" in page.inner_text("#stacks .case")
    assert page.locator("#stacks img:visible").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_scan_that_training_would_refuse_is_a_problem_and_comes_first(open_page, tmp_path):
    write_scans(tmp_path, {"train": 8, "val": 2}, 8, 32)
    scan = nibabel.load(tmp_path / "scans/val001.nii", mmap=False)
    shifted = (scan.get_fdata() + 1100).astype("int16")
    nibabel.save(nibabel.Nifti1Image(shifted, scan.affine), tmp_path / "scans/val001.nii")
    data = "data=table", f"data.labels={tmp_path / 'labels.csv'}", f"data.images={tmp_path / 'scans'}"
    assert main(["audit", *data, "data.window=lung", f"out={tmp_path / 'audit'}"]) == 0
    page = open_page(tmp_path / "audit/audit.html")
    assert problems(page) == ["1 record has values that are not Hounsfield units, in val."]
    assert "val001 in val not Hounsfield units" in page.inner_text("#stacks .case >> nth=0")


def test_long_names_fit_80_columns_in_the_terminal_and_390_px_on_the_page(
    capfd, monkeypatch, open_page, tmp_path
):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.chdir(tmp_path)
    name, values = "plane" * 25, ["肺" * 60, "x" * 150]
    rows = [(f"{'s' * 90}{n}", values[n % 2], values[n % 2], SPLITS[5 * n]) for n in range(8)]
    path = audit(
        Path(), f"image,labels,{name},split", rows, f"data.choice_columns=[{name}]", seeds={rows[7][0]: 1}
    )
    lines = capfd.readouterr().out.splitlines()
    assert lines[0] == "Audit of table: 1 problem found in this data."
    assert 70 < max(map(cell_len, lines)) <= 80
    page = open_page(path, 390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.click("#target-1 tbody button")
    assert page.evaluate("viewer.scrollWidth <= viewer.clientWidth")
