"""Reports on paper and on a phone."""

import shutil
import subprocess

import pytest

from tests.analysis.report.clinic import text

A4_WIDTH = 703
"""In CSS pixels, between the page's margins."""
BEYOND_THE_EDGE = """() => [...document.querySelectorAll("main :is(td, th, .card, .chart)")]
    .filter((part) => part.getBoundingClientRect().right > innerWidth + 1).map((part) => part.textContent)"""


def on_paper(open_page, path):
    page = open_page(path, A4_WIDTH)
    page.emulate_media(media="print", color_scheme="dark")
    return page


@pytest.mark.parametrize("name", ["page", "captions_page", "sweep_page"])
def test_no_column_runs_off_the_paper_or_is_hidden(clinic, open_page, name):
    page = on_paper(open_page, getattr(clinic, name))
    assert page.evaluate(BEYOND_THE_EDGE) == []
    assert page.locator("thead th:visible").count() == page.locator("thead th").count() > 10
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def test_the_print_says_what_it_leaves_out(clinic, open_page):
    page = open_page(clinic.page, A4_WIDTH)
    page.select_option("#within", "wrong")
    page.fill("#query", "ward")
    found = text(page, "#found")
    page.emulate_media(media="print")
    assert page.locator("#setting-rows tr:visible").count() == page.locator("#setting-rows tr").count() > 30
    assert f"{found} · “ward” in wrong" in text(page, "#gallery") and page.is_visible("#filtered")
    assert f"Shown: the first 8 of {found.split()[0]}" in text(page, "#gallery")
    table = page.locator(".folded:has(#subgroup_labels-rows)")
    assert table.locator("tbody tr:visible").count() == 15 and table.locator(".cut").is_visible()
    page.emulate_media(media="screen")
    table.locator(".unfold").click()
    page.fill("#settings input[type=search]", "encoder")
    page.emulate_media(media="print")
    assert table.locator("tbody tr:visible").count() > 30 and table.locator(".cut").is_hidden()
    assert page.is_visible("#settings input[type=search]") and " of " in text(page, "#settings output")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler is not installed")
def test_the_pdf_has_every_setting_and_its_shading(clinic, open_page, tmp_path):
    page = open_page(clinic.page)
    page.pdf(path=tmp_path / "a.pdf", format="A4")  # As in the print dialog, backgrounds are off.
    printed = subprocess.check_output(["pdftotext", "-raw", tmp_path / "a.pdf", "-"], encoding="utf-8")
    keys = page.locator("#setting-rows code").all_text_contents()
    assert [key for key in keys if key not in "".join(printed.split())] == [] and len(keys) > 30
    cell = page.locator("#confusion_1-rows td.right").first
    page.emulate_media(media="print")
    assert cell.evaluate("(cell) => getComputedStyle(cell).printColorAdjust") == "exact"


def test_a_matrixs_row_names_stay_in_view_on_a_phone(clinic, open_page):
    page = open_page(clinic.page, 390)
    row = page.locator("#confusion_2-rows tr").first
    row.locator("td").last.scroll_into_view_if_needed()
    name, cell = row.locator("th").bounding_box(), row.locator("td").last.bounding_box()
    assert 0 <= name["x"] < name["x"] + name["width"] <= cell["x"] < cell["x"] + cell["width"] <= 390
    page.click("#cards .frame")
    assert page.locator("#enlarged .frame").bounding_box()["width"] > 360
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_comparison_keeps_the_image_blind_score_on_a_phone(clinic, open_page):
    page = open_page(clinic.sweep_page, 390)
    box = page.locator("#ranking th", has_text="Image-blind").bounding_box()
    assert box["x"] + box["width"] <= 390 and page.locator("#ranking-rows td").nth(3).is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
