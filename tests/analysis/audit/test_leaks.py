"""Leaks on the page: every affected image is counted for its split, and shown."""

import pytest

from tests.analysis.audit.tables import audit, figures, problems

HEADER = "image,labels,split,patient"


def plain_rows():
    splits = ["train"] * 12 + ["val"] * 6 + ["test"] * 6
    return [[f"s{n:02}", ("cyst", "stone")[n % 2], split, f"P{n}"] for n, split in enumerate(splits)]


def captions(page, section):
    return [" ".join(text.split()) for text in page.locator(f"{section} figcaption").all_inner_texts()]


def test_clean_data_says_so(open_page, tmp_path):
    page = open_page(audit(tmp_path, HEADER, plain_rows()))
    assert page.locator("main h2").first.inner_text() == "No problems found in this data"
    assert page.locator(".passed li").count() == 4
    assert page.locator(".problems, .notes, #patients, #leaks, #faults").count() == 0


@pytest.mark.parametrize("width", [1280, 390])
def test_one_image_copied_into_five_held_out_rows_is_six_images(open_page, tmp_path, width):
    copies = dict.fromkeys(["s12", "s14", "s16", "s18", "s20"], 0)
    page = open_page(audit(tmp_path, HEADER, plain_rows(), seeds=copies | {"s03": 1, "s05": 1}), width)
    assert problems(page) == [
        "6 images have a copy or near copy in another split: 1 in train, 3 in val, 2 in test."
    ]
    assert captions(page, "#leaks") == ["train s00", "val s12", "val s14", "val s16", "test s18", "test s20"]
    assert page.locator("#leaks img:visible").count() == 6
    assert "3 images have a copy or near copy in the same split, in train." in page.inner_text(".notes")
    assert captions(page, "#repeats") == ["train s01", "train s03", "train s05"]
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_shared_patient_has_pictures_from_each_split_and_every_id(open_page, tmp_path):
    rows = plain_rows()
    for place in (*range(8), 12, 23):
        rows[place][3] = "Doe"
    page = open_page(audit(tmp_path, HEADER, rows))
    assert problems(page) == [
        "1 patient or article is in more than one split, with 10 images: 8 in train, 1 in val, 1 in test."
    ]
    assert captions(page, "#patients") == [*(f"train s0{n}" for n in range(4)), "val s12", "test s23"]
    assert page.locator("#patients img:visible").count() == 6
    assert "Doe" in page.inner_text("#patients")
    assert "Also in train: s04, s05, s06, s07" in page.inner_text("#patients")


@pytest.mark.parametrize("keep_related", ["true", "false"])
def test_the_audit_finds_the_patient_for_whom_training_is_refused(tmp_path, keep_related):
    rows = plain_rows()
    rows[0][3], rows[12][3] = "Doe", "DOE"
    found = figures(audit(tmp_path, HEADER, rows, f"data.keep_related={keep_related}").parent)
    assert [shared["ids"] for shared in found["shared_groups"]] == [{"train": ["s00"], "val": ["s12"]}]


def test_a_copy_is_not_called_a_shared_patient(tmp_path):
    rows = [(name, label, split.replace("val", "train")) for name, label, split, _ in plain_rows()]
    found = figures(audit(tmp_path, "image,labels,split", rows, seeds={"s18": 0}).parent)
    assert found["shared_groups"] == [] and found["affected"]["copied_across"]["test"] == 1
    said = [finding["text"] for finding in found["findings"]]
    assert (
        "No patients or articles are named in train, val, test, so shared ones cannot be found there." in said
    )


def test_identical_images_with_different_labels_are_a_problem(open_page, tmp_path):
    page = open_page(audit(tmp_path, HEADER, plain_rows(), seeds={"s01": 0, "s04": 2}))
    assert problems(page) == ["2 images have an identical copy with different labels, in train."]
    assert captions(page, "#conflicts") == ["train s00 cyst", "train s01 stone"]


def test_a_long_list_of_leaks_can_be_searched_and_says_what_it_hides(open_page, tmp_path):
    rows = [(f"{split}{n:02}", "ab"[n % 2], split, f"P{n}") for split in ("train", "val") for n in range(70)]
    page = open_page(audit(tmp_path, HEADER, rows))
    assert page.inner_text("#patients output") == "Showing 6 of 70 patients or articles."
    page.fill("#patients input", "val69")
    assert page.locator("#patients .case").count() == 1 and "train69" in page.inner_text("#patients .case")
    page.click(".problems a")
    assert page.input_value("#patients input") == "" and page.locator("#patients .case").count() == 6
    while page.is_visible("#patients .more"):
        page.click("#patients .more")
    assert page.locator("#patients .case").count() == 70 and page.locator("#patients img").count() == 120
