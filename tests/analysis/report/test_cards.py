"""The gallery of a real report, in a browser: its cards, its links and its history."""

import io
import statistics

import numpy as np
import pytest
from PIL import Image

import medcap
from medcap.analysis.notebook import cell_html
from tests.analysis.report.clinic import LEVEL, WARDS, shown_ids, text
from tests.quick import metrics

CONTROLS = "['query', 'within', 'order'].map((id) => document.getElementById(id).value)"


def test_a_card_has_each_answer_its_truth_and_its_neighbours_pictures(clinic, open_page):
    page = open_page(clinic.page)
    row, said = next(pair for pair in clinic.answers(clinic.kernel) if pair[0]["tint"] != pair[1]["tint"])
    page.fill("#query", row["image"])
    lines = page.locator("#cards .chips")
    assert lines.nth(1).locator(".wrong > span").inner_text() == f"tint: {said['tint']}"
    assert lines.nth(1).locator(".missed > span").inner_text() == f"tint: {row['tint']}"
    assert f"{LEVEL}: {said[LEVEL]}" in lines.nth(3).inner_text() and row[LEVEL] in lines.nth(3).inner_text()
    assert page.locator("#cards .neighbour img").count() == 3 and "not scored" not in text(page, "#cards")


def test_a_cell_of_a_confusion_matrix_leads_to_its_images(clinic, open_page):
    page, pairs = open_page(clinic.page), clinic.answers(clinic.kernel)
    page.click("#confusion_1-rows td:not(.right) a")
    _, true, _, _, _, _, given = text(page, "#selection").replace(",", "").rstrip(".").split()[1:]
    assert true != given
    assert set(shown_ids(page)) == {t["image"] for t, s in pairs if (t["tint"], s["tint"]) == (true, given)}
    assert page.locator("#confusion_2-rows th").last.inner_text() == "(other)" and len(WARDS) > 20
    sizes = page.eval_on_selector_all(
        ".confusion td",
        """(cells) => cells.map((cell) =>
            [Number(cell.textContent), gallery.selections[cell.firstChild.dataset?.show]?.ranks.length ?? 0])""",
    )
    assert all(count == linked for count, linked in sizes) and sum(count for count, _ in sizes) == 2 * len(
        pairs
    )


def test_any_listed_score_can_be_chosen_and_another_is_refused_before_the_model_runs(
    cli, clinic, open_page, tmp_path
):
    page = open_page(clinic.report("tint", f"runs={clinic.kernel}", "score=accuracy_tint", "extra_maps=0"))
    assert text(page, "#verdict h3").startswith("Accuracy, tint")
    assert text(page, ".figures strong") == f"{metrics(clinic.kernel)['accuracy_tint']:.3f}"
    refused = cli(
        "report", f"runs={clinic.kernel}", "score=accuracy_tin", f"out={tmp_path}/a.html", code=2
    ).err
    assert "accuracy_tint" in refused and "table.csv" not in refused


def test_unknown_labels_are_not_judged_and_the_cards_average_to_the_headline(clinic, open_page):
    page, pairs = open_page(clinic.page), clinic.answers(clinic.kernel)
    assert len(shown_ids(page)) == len(pairs)
    scores = [float(badge.split()[-1]) for badge in page.locator("#cards .badge").all_text_contents()]
    assert statistics.mean(scores) == pytest.approx(float(text(page, ".figures strong")), abs=1e-3)
    page.fill("#query", next(t["image"] for t, said in pairs if t["glow"] == "-1" and "glow" in said["CUIs"]))
    assert page.locator("#cards .chip", has_text="glow").get_attribute("class").strip() == "chip"


def test_a_words_link_finds_the_images_that_were_counted_whatever_the_filter_was(clinic, open_page):
    page = open_page(clinic.captions_page)
    wanted = {row["image"] for row, _ in clinic.answers(clinic.captions) if "thin-walled" in row["caption"]}
    page.fill("#query", "effusion")
    page.select_option("#within", "contradicted")
    row = page.locator("#term-rows tr", has_text="thinwalled")
    assert row.locator("td").nth(1).inner_text() == str(len(wanted))
    row.locator("a").first.click()
    assert set(shown_ids(page)) == wanted and page.evaluate(CONTROLS) == ["", "", "worst"]
    page.click("#clear")
    page.fill("#query", "thinwalled")
    page.select_option("#within", "references")
    assert set(shown_ids(page)) == wanted


def test_back_restores_the_controls_and_the_list_together(clinic, open_page):
    page = open_page(clinic.page)
    page.fill("#query", "hidden")
    page.select_option("#within", "missed")
    page.fill("#settings input[type=search]", "encoder")
    before = page.evaluate(CONTROLS), shown_ids(page)
    page.click("nav a:text-is('Confusion')")
    page.click("#confusion_1-rows a")
    assert shown_ids(page) != before[1]
    page.go_back()
    page.wait_for_selector("#selection:empty", state="attached")
    assert (page.evaluate(CONTROLS), shown_ids(page)) == before
    page.goto("about:blank")
    page.go_back()
    assert (page.evaluate(CONTROLS), shown_ids(page)) == before
    is_filtered = page.locator("#setting-rows tr[hidden]").count() > 0
    assert is_filtered == bool(page.input_value("#settings input[type=search]"))


def test_a_card_is_enlarged_by_keyboard_with_the_map_of_a_missed_label(clinic, open_page):
    page = open_page(clinic.page)
    page.press("#weaknesses li:has-text('Misses') a:text-is('hidden')", "Enter")
    while "Enlarge" not in (page.evaluate("document.activeElement.ariaLabel") or ""):
        page.keyboard.press("Tab")
        assert page.evaluate("!!document.activeElement.closest('#gallery')")
    page.keyboard.press("Enter")
    small, large = (page.locator(f"{part} .frame").first.bounding_box() for part in ("#cards", "#enlarged"))
    assert large["width"] > 2.5 * small["width"]
    page.press("#enlarged button.missed:has-text('hidden')", "Enter")
    assert text(page, "#enlarged figcaption") == "hidden"
    page.add_style_tag(content="figcaption { opacity: 0 }")
    shown = Image.open(io.BytesIO(page.locator("#enlarged .frame").screenshot())).convert("RGB")
    image, model = clinic.folder / f"{text(page, '#enlarged .id')}.png", medcap.load(clinic.kernel)
    errors = {
        label: np.abs(
            np.asarray(shown.resize((32, 32)), float) - np.asarray(model.explain(image, label))
        ).mean()
        for label in ("hidden", "glow", "tint: red")
    }
    assert min(errors, key=errors.get) == "hidden" and errors["hidden"] < 10
    page.keyboard.press("Escape")
    assert page.is_hidden("#enlarged") and "Enlarge" in page.evaluate("document.activeElement.ariaLabel")


def test_extra_maps_keeps_to_its_budget(cli, clinic, open_page):
    count = "gallery.entries.flatMap((entry) => entry.maps ?? []).length"
    assert [open_page(path).evaluate(count) for path in (clinic.page, clinic.level_page)] == [40, 0]
    assert "0 or more" in cli("report", f"runs={clinic.kernel}", "extra_maps=-1", code=2).err


def test_a_long_score_name_leaves_the_id_on_one_line(clinic, open_page):
    page = open_page(clinic.level_page)
    card, name, badge = (
        page.locator(f"#cards {part}").first.bounding_box() for part in (".card", ".id", ".badge")
    )
    assert name["height"] < 25 and badge["x"] + badge["width"] <= card["x"] + card["width"]


def test_links_work_in_a_notebooks_frame(clinic, open_page, tmp_path):
    cell = cell_html("Report", page=clinic.page.read_text(encoding="utf-8"))
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{cell}', encoding="utf-8")
    frame = open_page(tmp_path / "notebook.html").frames[1]
    frame.click("nav a:text-is('Confusion')")
    frame.click("#confusion_1-rows a")
    assert text(frame, "#selection").startswith("tint is")
