"""The opening of a report, in a browser, against figures worked out from the table and the predictions."""

import math
import re
import statistics

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from medcap.scoring.gaps import Gap
from tests.analysis.report.clinic import LABELS, LEVEL, shown_ids, text
from tests.quick import metrics, rows

FOLDS = "-m", "data.fold=0,1", "data.folds=2", "data.fold_as=test"


def numbers(words):
    return [float(found.replace("−", "-")) for found in re.findall(r"[−+]?\d+\.\d+", words)]


def score_row(page, title):
    return page.locator("#score-rows tr", has=page.locator("td:first-child", has_text=title))


def dot(row):
    """Where a row's dot lies, from -50 (the worst) through 0 to 50."""
    return float(row.locator("circle").get_attribute("cx").rstrip("%")) - 50


@pytest.mark.parametrize(("width", "part"), [(1280, "#answer"), (390, "#verdict .figures")])
def test_the_answer_is_on_the_first_screen(clinic, open_page, width, part):
    page, saved = open_page(clinic.page, width), metrics(clinic.kernel)
    box = page.locator(part).bounding_box()
    assert box["y"] + box["height"] <= 800
    assert text(page, "#answer h2") == "The model clearly beats the image-blind answer"
    value, _, _, blind, gap, low, high = numbers(text(page, ".figures"))
    wanted = saved["f1"], saved["f1_baseline"], saved["f1"] - saved["f1_baseline"]
    assert (value, blind, gap) == pytest.approx(wanted, abs=5e-4) and 0 < low < gap < high


def test_the_gap_is_paired_and_counts_each_patient_once(clinic, open_page):
    page, pairs = open_page(clinic.level_page), clinic.answers(clinic.kernel)
    true, said = (np.array([float(pair[side][LEVEL]) for pair in pairs]) for side in (0, 1))
    by_patient = (abs(true - said) - abs(true - np.median(true))).reshape(-1, 2).mean(axis=1)
    wanted = by_patient.mean(), *stats.ttest_1samp(by_patient, 0).confidence_interval()
    gap, low, high = numbers(text(page, ".figures"))[-3:]
    assert gap == pytest.approx(wanted[0], abs=5e-4)
    saved = [metrics(clinic.kernel)[f"mae_{LEVEL}_blind_gap{end}"] for end in ("", "_low", "_high")]
    assert saved == pytest.approx([gap, low, high], abs=5e-4)
    assert low <= wanted[1] + 5e-4 and high >= wanted[2] - 5e-4 and high - low < 1.2 * (wanted[2] - wanted[1])


def test_every_target_has_a_verdict(clinic, open_page):
    page, saved = open_page(clinic.page), metrics(clinic.kernel)
    for title, name in [("Accuracy, tint", "accuracy_tint"), (f"MAE, {LEVEL}", f"mae_{LEVEL}")]:
        assert title in text(page, ".others li:has(.better)")
        gap = numbers(score_row(page, title).locator("td").nth(3).inner_text())[0]
        assert gap == pytest.approx(saved[name] - saved[f"{name}_baseline"], abs=5e-4)
    assert score_row(page, "Accuracy, ward").locator(".badge").inner_text() in ("unclear", "tie")


def test_a_tie_reads_as_a_tie(clinic, open_page):
    page = open_page(clinic.report("prior", f"runs={clinic.prior}"))
    assert text(page, "#answer h2") == "The model ties with the image-blind answer"
    assert text(page, ".figures > :nth-child(3) strong") == "0.000"
    assert page.locator("#answer.better, #score-rows .better").count() == 0


@pytest.mark.parametrize(
    ("gap", "verdict"),
    [
        (Gap(0.2, 0.1, 0.3), "better"),
        (Gap(0.2, 0.1, 0.3, lower_is_better=True), "worse"),
        (Gap(-0.2, -0.3, -0.1, lower_is_better=True), "better"),
        (Gap(0.2, -0.1, 0.3), "unclear"),
        (Gap(0.2, math.nan, math.nan), "unclear"),
        (Gap(1e-17, 1e-17, 1e-17), "tie"),
    ],
)
def test_what_a_gap_is_called(gap, verdict):
    assert gap.verdict == verdict
    assert gap.reversed().verdict == {"better": "worse", "worse": "better"}.get(verdict, verdict)


def test_a_lower_error_is_called_drawn_and_sorted_as_better(clinic, open_page):
    page = open_page(clinic.level_page)
    assert "clearly beats" in text(page, "#answer h2") and "lower is better" in text(page, "#verdict h3")
    assert dot(score_row(page, f"MAE, {LEVEL}")) > 0 and dot(score_row(page, "Accuracy, tint")) > 0
    errors = {t["image"]: abs(float(t[LEVEL]) - float(s[LEVEL])) for t, s in clinic.answers(clinic.kernel)}
    shown = [round(errors[name], 4) for name in shown_ids(page)]
    assert shown == sorted(shown) and len(shown) == len(errors)
    page.click("#weaknesses a:has-text('the worst tenth')")
    assert shown_ids(page) == sorted(errors, key=errors.get, reverse=True)[:5]


def test_more_unsupported_findings_are_called_drawn_and_sorted_as_worse(clinic, open_page):
    page = open_page(clinic.captions_page)
    assert text(page, "#answer h2") == "The model is clearly worse than the image-blind answer"
    assert dot(score_row(page, "Unsupported finding")) < 0
    assert text(page, "#cards .card:first-child .badge") == "Unsupported finding 0.000"
    page.select_option("#order", "worst")
    assert text(page, "#cards .card:first-child .badge") == "Unsupported finding 1.000"


def test_training_images_are_named_in_the_answer(clinic, open_page):
    page = open_page(clinic.report("train", f"runs={clinic.kernel}", "split=train", "patient_data=false"))
    assert text(page, "#answer h2").startswith("On images that it was trained on")
    assert "too good" in text(page, "#answer .notice") and page.locator("#answer.better").count() == 0


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Other images, of which the first woman and the first man alone have a tint. The level is in a huge unit."""
    folder, random = tmp_path_factory.mktemp("elsewhere"), np.random.default_rng(1)
    lines = [f"image,split,sex,glow,hidden,tint,ward,{LEVEL}"]
    for n in range(24):
        pixels = random.integers(0, 30, (32, 32, 3)) + 80 * (n % 4 < 2) + [90, 0, 0]
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"e{n}.png")
        tint, level = ("red", "blue", "")[min(n, 2)], (1 + 5 * (n % 4 < 2) + random.random()) / 1e4
        lines.append(f"e{n},{'train' if n < 16 else 'val'},{'FM'[n % 2]},1,0,{tint},x,{level:.7f}")
    (folder / "table.csv").write_text("\n".join(lines), encoding="utf-8")
    return f"data.labels={folder / 'table.csv'}", f"data.images={folder}"


def test_another_tables_training_split_is_unseen_and_a_subgroup_counts_its_scored_images(
    clinic, elsewhere, open_page
):
    options = "split=train", "score=accuracy_tint", "by=[sex]", "extra_maps=0"
    page = open_page(clinic.report("elsewhere", f"runs={clinic.kernel}", *elsewhere, *options))
    assert "trained on" not in text(page, "#answer") and re.search(
        r"sex: M 0.000 \(.*?\) in 1,", text(page, "#answer")
    )
    page.click("#answer a:has-text('sex: M')")
    assert shown_ids(page) == ["e1"]


def test_a_small_error_keeps_its_digits(cli, elsewhere, open_page, tmp_path):
    columns = "data.label_columns=none", f"data.number_columns=[{LEVEL}]"
    cli("train", "model=kernel", "encoder=tiny", "data=table", *elsewhere, *columns, f"out={tmp_path}/run")
    cli("report", f"runs={tmp_path}/run", "by=[sex]", f"out={tmp_path}/page.html")
    page, saved = open_page(tmp_path / "page.html"), metrics(tmp_path / "run")
    value, _, _, blind, gap, *_ = numbers(text(page, ".figures"))
    error, baseline = saved[f"mae_{LEVEL}"], saved[f"mae_{LEVEL}_baseline"]
    assert (value, blind, gap) == pytest.approx((error, baseline, error - baseline), rel=0.06)
    assert not re.search(r"0\.000\b", text(page, "#answer") + text(page, "#cards"))


def test_a_right_to_left_label_stays_before_its_confidence(clinic, open_page):
    page = open_page(clinic.page)
    name, confidence = page.locator("#cards .chip:has(small)").first.evaluate(
        """chip => {
            const name = document.createTreeWalker(chip, NodeFilter.SHOW_TEXT).nextNode(), range = new Range();
            name.data = "שלום";
            range.selectNode(name);
            return [range, chip.querySelector("small")].map(part => part.getBoundingClientRect().x);
        }"""
    )
    assert name < confidence


def test_a_leak_stands_above_the_figures(clinic, open_page):
    page = open_page(clinic.report("all", f"runs={clinic.kernel}", "split=all", "megabytes=0"), 390)
    assert "The model has seen 144 of these images" in text(page, "#answer .notice")
    notice, figures = (page.locator(part).bounding_box()["y"] for part in ("#answer .notice", ".figures"))
    assert notice < figures < 800


def test_the_weakest_label_and_subgroup_lead_to_their_images(clinic, open_page):
    page, pairs = open_page(clinic.page), clinic.answers(clinic.kernel)
    true = [(row["image"], "hidden" in said["CUIs"]) for row, said in pairs if row["hidden"] == "1"]
    missed = {name for name, is_said in true if not is_said}
    assert f"Misses hidden in {len(missed)} of {len(true)}" in text(page, "#weaknesses")
    page.click("#weaknesses li:has-text('Misses') a:text-is('hidden')")
    assert set(shown_ids(page)) == missed

    def f1(row, said):
        known = {label for label in LABELS if row[label] != "-1"}
        true, given = {label for label in known if row[label] == "1"}, known & set(said["CUIs"].split(";"))
        return 2 * len(true & given) / (len(true) + len(given)) if true | given else 1

    means = {sex: statistics.mean(f1(*pair) for pair in pairs if pair[0]["sex"] == sex) for sex in "FM"}
    worst = min(means, key=means.get)
    assert f"sex: {worst} {means[worst]:.3f}" in text(page, "#weaknesses")
    page.click("#weaknesses a:has-text('sex: ')")
    assert set(shown_ids(page)) == {row["image"] for row, _ in pairs if row["sex"] == worst}


def test_a_comparison_opens_with_its_winner(clinic, open_page):
    runs = f"runs=[{clinic.prior},{clinic.kernel}]"
    page = open_page(clinic.report("pair", runs, f"score=mae_{LEVEL}"))
    assert text(page, "#answer h2") == "kernel clearly beats prior"
    kernel, prior = (metrics(run)[f"mae_{LEVEL}"] for run in (clinic.kernel, clinic.prior))
    assert numbers(text(page, ".figures"))[-3] == pytest.approx(kernel - prior, abs=5e-4)
    first, second = page.locator("#ranking-rows tr").all()
    assert dot(first) > dot(second)
    alone = numbers(text(open_page(clinic.level_page), ".figures"))[-3:]
    assert numbers(first.locator("td").nth(4).inner_text()) == alone


def test_a_sweep_does_not_crown_one_of_two_close_settings(clinic, open_page):
    page = open_page(clinic.sweep_page)
    assert re.fullmatch(
        r"model.k=\d+ (ties with|ranks first, but is not clearly different from) model.k=\d+",
        text(page, "#answer h2"),
    )
    assert page.locator("#answer.better").count() == 0 and page.locator("#ranking-rows .badge").count() == 5


def test_pooled_folds_open_with_their_answer_and_doubtful_labels(cli, clinic, open_page, tmp_path):
    columns = "data.label_columns=none", "data.choice_columns=[tint]"
    folds = clinic.train("folds", *FOLDS, "model=kernel", "encoder=tiny", *columns)
    cli("evaluate", f"run={folds}", f"out={tmp_path}")
    page, doubts = (
        open_page(clinic.report("folds", f"runs={folds}", "extra_maps=20")),
        rows(tmp_path / "doubtful.csv"),
    )
    saved = metrics(tmp_path, "test")
    assert "clearly beats" in text(page, "#answer h2") and "Pooled over 2 folds" in text(page, "#answer")
    assert numbers(text(page, ".figures"))[0] == pytest.approx(saved["accuracy_tint"], abs=5e-4)
    assert numbers(score_row(page, "AUROC").locator("td").nth(3).inner_text()) == pytest.approx(
        [saved[f"auroc{end}"] - 0.5 for end in ("", "_low", "_high")], abs=5e-4
    )
    page.click(f"#weaknesses a:text-is('{len(doubts)} given labels')")
    assert page.locator(".doubt .id").all_text_contents() == [row["ID"] for row in doubts]
    page.click(".doubt a")
    assert shown_ids(page) == [doubts[0]["ID"]]
    assert text(page, "#cards .missed").startswith(f"tint: {doubts[0]['Given']}")


def test_cross_validations_are_named_by_their_sweeps_and_settings(clinic, open_page):
    columns = "data.label_columns=none", "data.choice_columns=[tint]"
    sizes = clinic.train("sizes", *FOLDS, "model=knn", "encoder=tiny", "model.k=1,9", *columns)
    blind = clinic.train("blind", *FOLDS, "model=prior", *columns)
    page = open_page(clinic.report("sizes", f"runs=[{sizes},{blind}]"))
    names = page.locator("#run-rows .run").all_text_contents()
    assert sorted(names) == ["blind", "sizes model.k=1", "sizes model.k=9"]
    assert text(page, "#answer h2").startswith("sizes model.k=") and "blind" in text(
        page, ".others li:has(.tie)"
    )
    assert "Pooled" not in text(page, "#answer .notice") and "Pooled over 2 folds" in text(page, "#ranking")
