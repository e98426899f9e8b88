"""A page with more labels than it lists at once: finding one, its images, the print, and the page's size."""

import base64
import io
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from medcap.analysis.audit import catalogue
from tests.analysis.audit.tables import audit, cells

HEADER = "image,labels,split"
# Each image has a label that they all have, and twenty of its own. The last is a copy of the first.
ROWS = [
    (f"s{n:02}", ";".join(["common", *(f"own{n}x{k}" for k in range(20))]), "train" if n < 60 else "val")
    for n in range(70)
]
A4 = 688
"""The printed width in CSS pixels, less the margins."""


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return audit(tmp_path_factory.mktemp("many"), HEADER, ROWS, seeds={"s69": 0})


@pytest.mark.parametrize("width", [1280, 390])
def test_a_label_that_one_image_has_is_found_by_keyboard_and_leads_to_that_image(open_page, many, width):
    page = open_page(many, width)
    assert page.inner_text("#target-0 output") == "Showing 12 of 1,401 concepts."
    page.focus("#target-0 input")
    page.keyboard.type("OWN59x1")
    assert next(iter(cells(page, "#target-0").items())) == ("own59x1", [1, 0])
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.locator("#viewer li").all_inner_texts() == ["train s59"]
    shown = Image.open(io.BytesIO(base64.b64decode(page.get_attribute("#viewer img", "src").split(",")[1])))
    with Image.open(many.parents[1] / "images/s59.png") as true:
        assert np.corrcoef(np.ravel(shown.convert("L")), np.ravel(true))[0, 1] > 0.9
    box = page.locator("#viewer img").bounding_box()
    assert box["x"] > 0 and box["x"] + box["width"] < width
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.textContent") == "own59x1"


def test_every_label_and_every_image_of_a_label_can_be_listed(open_page, many):
    page = open_page(many)
    page.get_by_role("button", name="common").click()
    assert page.inner_text("#viewer output") == "Showing 48 of 70 images."
    page.click("#viewer .more")
    assert sorted(page.locator("#viewer li").all_inner_texts()) == [
        f"{split} {name}" for name, _, split in ROWS
    ]
    page.keyboard.press("Escape")
    while page.is_visible("#target-0 .more"):
        page.click("#target-0 .more")
    listed = page.locator("#target-0 tbody button").all_text_contents()
    assert sorted(listed) == sorted({label for _, labels, _ in ROWS for label in labels.split(";")})


def test_the_controls_and_the_list_agree_after_a_link_and_after_back(open_page, many):
    page = open_page(many)
    page.fill("#target-0 input", "common")
    page.locator(".notes li", has_text="1,400 of the 1,401 concepts").get_by_role("link").click()
    assert page.input_value("#target-0 input") == ""
    assert page.inner_text("#target-0 output").startswith(
        "Showing 12 of 1,400 that match “Rare or not in train”"
    )
    page.select_option("#target-0 select", "unseen")
    page.fill("#target-0 input", "own69")
    page.goto("about:blank")
    page.go_back()
    is_filtered = bool(page.input_value("#target-0 input")), bool(page.input_value("#target-0 select"))
    status = page.inner_text("#target-0 output")
    assert is_filtered == ("own69" in status, "Not in train" in status)


def test_the_print_is_short_fits_a4_and_says_what_it_leaves_out(open_page, many):
    page = open_page(many, A4)
    on_screen = page.locator("td:visible, th:visible, img:visible, main p:not(.controls):visible").count()
    page.emulate_media(media="print")
    assert page.locator("td:visible, th:visible, img:visible, main p:visible").count() == on_screen
    assert page.evaluate("document.documentElement.scrollWidth") == A4
    scrolls = "(all) => all.filter((each) => /auto|scroll/.test(getComputedStyle(each).overflow)).length"
    assert page.locator("section *").evaluate_all(scrolls) == 0
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 4


def printed(page):
    """The text of each printed sheet."""
    if shutil.which("pdftotext") is None:
        pytest.skip("pdftotext is not on PATH")
    done = subprocess.run(
        ["pdftotext", "-", "-"], input=page.pdf(format="A4"), capture_output=True, check=True
    )
    return [" ".join(sheet.split()) for sheet in done.stdout.decode().split("\f")]


def test_the_first_sheet_has_the_leak_and_a_filtered_print_names_its_filter(open_page, many):
    page = open_page(many)
    sheets = printed(page)
    assert "2 images have a copy or near copy in another split" in sheets[0] and "s69" in sheets[0]
    assert "Showing 12 of 1,401 concepts. The rest are in the page on screen" in " ".join(sheets)
    page.fill("#target-0 input", "own12x")
    assert "Showing 12 of 20 that match “own12x”, among 1,401 concepts." in " ".join(printed(page))

    page.fill("#target-0 input", "common")
    page.get_by_role("button", name="common").click()
    text = " ".join(printed(page))
    assert len(set(re.findall(r"s\d\d", text))) == 48 and "Showing 48 of 70 images." in text


def test_past_the_cap_on_pictures_a_label_still_leads_to_its_ids(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "MOST_PICTURES", 3)
    path = audit(tmp_path, HEADER, ROWS[50:])
    assert path.read_text(encoding="utf-8").count("data:image/jpeg") == 3
    page = open_page(path)
    page.get_by_role("button", name="common").click()
    assert "a picture for 3 of them, and the id of each" in page.inner_text("#viewer")
    assert (page.locator("#viewer img").count(), page.locator("#viewer li").count()) == (3, 20)


def test_at_imageclefs_size_the_capped_pictures_cover_every_label():
    shares = 1 / np.arange(1, 5529)
    labels = np.random.default_rng(0).choice(len(shares), (60_000, 10), p=shares / shares.sum()).tolist()
    places = [[] for _ in shares]
    for place, own in enumerate(labels):
        for label in set(own):
            places[label].append(place)
    chosen = catalogue.choose_pictures([places], range(len(labels)))
    assert len(chosen) == catalogue.MOST_PICTURES
    assert {label for place in chosen for label in labels[place]} == set().union(*labels)
