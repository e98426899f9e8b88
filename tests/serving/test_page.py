"""What the page shows, in a real browser: the answers, their maps, and whether to trust them."""

import base64
import io
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import medcap
from medcap import api
from medcap.data.corpus import read_corpus
from medcap.inference.model import Model
from medcap.serving.models import load_models
from tests.quick import DATA, metrics
from tests.serving.browsing import answered, in_view, status, titles, upload
from tests.serving.rig import HOSTILE, SECRETS, as_public, encoded, in_thread, served

NAMES = {"C0000001": "Cyst", "C0000003": "Chest"}
BLANK = "blank.png", encoded(Image.new("L", (32, 32), 90), "PNG")


@pytest.fixture(scope="module")
def three(folder):
    with in_thread({name: as_public(served(folder / name)) for name in ("RUN", "OTHER", "near")}) as client:
        yield client


def score_rows(element):
    return [row.locator(".n").all_inner_texts() for row in element.locator(".scores tbody tr").all()]


def test_every_target_is_shown_as_predict_answers_it(visit, server, folder, predicted):
    sources = {"picture.png": "file", "scan.dcm": "file", "studies.zip": "study"}
    tagged, captioned = (
        [row for name, per in sources.items() for row in predicted(run, name, f"per={per}")]
        for run in ("RUN", "OTHER")
    )
    page = visit(server.page)
    *cards, damaged = answered(page, *(folder / name for name in (*sources, "damaged.dcm")))
    assert re.fullmatch(r"Done: 4 answers, (\d flagged, )?1 error\.", page.inner_text("#status"))
    for card, tags, caption in zip(cards, tagged, captioned, strict=True):
        expected = {NAMES.get(label, label) for label in tags["CUIs"].removeprefix("'").split(";")}
        assert set(card.locator(".concept .name").all_text_contents()) == expected
        size, age = card.locator(".column .name").all_text_contents()
        assert size == f"size: {tags['size']}"
        assert float(age.removeprefix("age: ")) == pytest.approx(float(tags["age"]), abs=0.05)
        assert card.locator(".caption").text_content() == caption["Caption"]
    assert "damaged.dcm" in damaged.inner_text() and "it is cut short" in damaged.inner_text()
    text = page.inner_text("body")
    assert "not a medical device" in text and "trained on whole studies" in cards[0].inner_text()
    assert HOSTILE in text and page.evaluate("window.ran") is None
    assert [secret for secret in SECRETS if secret in page.content()] == []


def test_each_models_purpose_training_and_scores_stay_at_hand(visit, server, folder):
    page, scores = visit(server.page), metrics(folder / "RUN")
    expected = [
        [f"{scores[name + end]:.3f}" for end in ("", "_baseline")]
        for name in ("f1", "accuracy_size", "mae_age")
    ]
    entry = page.locator(".model").first
    assert "size, age for whole studies. Trained on 54 images of 18 patients" in entry.inner_text()
    assert (
        "MAE, age (lower is better)" in entry.inner_text() and "on 6 validation studies" in entry.inner_text()
    )
    assert "It is not the patient's risk" in page.inner_text("#about")
    card, *_ = answered(page, folder / "picture.png", folder / "studies.zip")
    assert score_rows(card.locator(".panel").first) == score_rows(entry) == expected
    assert not in_view(page, entry)
    card.get_by_role("link", name="About RUN").press("Enter")
    assert in_view(page, entry) and str(folder) not in page.content()


def test_an_export_shows_the_scores_of_its_card(cli, visit, folder, tmp_path):
    cli("export", f"run={folder}/RUN", f"out={tmp_path}/shared", "cases=true")
    with in_thread(load_models([tmp_path / "shared"], trust=False, device="cpu")) as client:
        entry, scores = visit(client).locator(".model"), metrics(folder / "RUN")
        assert "on 6 validation studies; 95% interval" in entry.inner_text()
        assert score_rows(entry)[0] == [f"{scores[key]:.3f}" for key in ("f1", "f1_baseline")]


def test_a_model_that_does_not_beat_the_image_blind_answer_says_so(visit, folder, near):
    def with_score(value, lower_is_better, is_gap_clear):
        (score,) = (model := near["near"]).scores.scores
        figures = {"value": value, "is_gap_clear": is_gap_clear, "blind": 0.5}
        score = score.model_copy(update=figures | {"lower_is_better": lower_is_better})
        return replace(model, scores=model.scores._replace(scores=[score]))

    warnings = no_better, close, unknown = (
        "No better than",
        "Not clearly better than",
        "chance is not recorded",
    )
    cases = {(0.6, False, True): [], (0.5, False, False): [no_better], (0.9, False, False): [close]}
    cases |= {(0.4, True, True): [], (0.6, True, True): [no_better], (0.48, True, None): [unknown]}
    with in_thread({str(case): with_score(*case) for case in cases}) as client:
        (card,) = answered(visit(client), folder / "picture.png")
    texts = card.locator(".panel").all_inner_texts()
    assert [[words for words in warnings if words in text] for text in texts] == list(cases.values())


def test_an_ensemble_of_folds_that_predicts_only_a_choice(visit, cli, folder, tmp_path):
    table = ["id,size", *(f"TRAINEE{case},{'SL'[case % 2]}" for case in range(20))]
    (tmp_path / "sizes.csv").write_text("\n".join(table), encoding="utf-8")
    data = ["data=table", f"data.labels={tmp_path}/sizes.csv", f"data.images={folder}/pictures"]
    data += ["data.label_columns=none", "data.choice_columns=[size]", "data.test_share=0", "data.folds=2"]
    folds = [tmp_path / f"fold{fold}" for fold in (0, 1)]
    for fold, run in enumerate(folds):
        api.train("model=knn", "model.k=3", "encoder=tiny", *data, f"data.fold={fold}", f"out={run}")
    cli("ensemble", f"runs=[{folds[0]},{folds[1]}]", f"out={tmp_path}/both")
    (found,) = medcap.load(tmp_path / "both").predict(folder / "picture.png")
    with in_thread({"both": served(tmp_path / "both")}) as client:
        (card,) = answered(page := visit(client), folder / "picture.png")
    assert card.locator(".name").all_inner_texts() == [f"size: {found.values['size']}"]
    means = (np.mean([metrics(run)[f"accuracy_size{end}"] for run in folds]) for end in ("", "_baseline"))
    assert score_rows(card) == [[f"{mean:.3f}" for mean in means]]
    about = page.inner_text("#models")
    assert "Predicts size for single images. Combines 2 models. Trained on at least" in about
    assert "The ensemble itself has no held-out score" in about and "concept" not in about + card.inner_text()


def test_three_models_answer_beside_one_picture_on_the_first_screen(visit, three, folder):
    (card,) = answered(page := visit(three), folder / "picture.png")
    picture = card.locator("img").bounding_box()
    assert page.locator("img").count() == 1 and card.locator(".panel").count() == 3
    assert all(in_view(page, part) for part in card.locator("img, .trust, .row, .caption, .scores").all())
    for panel in card.locator(".panel").all():
        assert panel.bounding_box()["x"] > picture["x"] + picture["width"]


def test_flags_are_counted_and_a_flagged_answer_looks_untrustworthy(visit, folder, tmp_path):
    run = api.train(
        "model=knn", "encoder=tiny", *DATA, "data.size=96", "false_alarms=0.1", f"out={tmp_path}/r"
    )
    scan = read_corpus(run.model.about.data, tmp_path / "cache").splits["train"][0].images[0]
    photo = Image.merge("RGB", [Image.new("L", (256, 256), 250), *[Image.linear_gradient("L")] * 2])
    files = ("scan.png", encoded(Image.open(scan.path), "PNG")), ("photo.png", encoded(photo, "PNG")), BLANK
    with in_thread({"run": run.model}) as client:
        usual, unlike, blank = answered(page := visit(client), *files)
        assert status(page, "Done") == "Done: 3 answers, 2 flagged."
    assert usual.locator(".trust").inner_text().startswith("No flag. Nothing marks this")
    assert (
        unlike.locator(".trust").inner_text()
        == "Do not trust this answer. Flagged: unlike the training images."
    )
    assert "Flagged: blank picture" in blank.locator(".trust").inner_text()
    style = "share => getComputedStyle(share).textDecorationLine"
    struck = [card.locator(".share").first.evaluate(style) for card in (usual, unlike, blank)]
    assert struck == ["none", "line-through", "line-through"]


def test_a_model_that_cannot_flag_does_not_pass_an_image_as_familiar(visit, folder, near):
    with in_thread(near) as client:
        (card,) = answered(visit(client), folder / "picture.png")
    assert (
        "“near” cannot tell whether this is like the training images" in card.locator(".trust").inner_text()
    )


@pytest.fixture
def many_concepts(monkeypatch):
    """Every model says twelve concepts, the least sure first."""
    stream, rated = Model.stream, {f"finding{n}": n / 20 for n in range(1, 13)}

    def saying(*arguments, **options):
        return [
            replace(one, concepts=tuple(rated), confidences=rated) for one in stream(*arguments, **options)
        ]

    monkeypatch.setattr(Model, "stream", saying)
    return list(rated)


def test_concepts_are_sorted_by_confidence(visit, folder, near, many_concepts):
    with in_thread(near) as client:
        (card,) = answered(visit(client), folder / "picture.png")
    assert card.locator(".name:visible").all_inner_texts() == many_concepts[:5:-1]
    card.get_by_text("6 more concepts").press("Enter")
    assert card.locator(".name:visible").all_inner_texts() == many_concepts[::-1]
    assert card.locator(".share").all_inner_texts() == [f"{share}%" for share in range(60, 0, -5)]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_a_print_on_a4_loses_no_answer_flag_or_score(visit, three, folder, many_concepts, tmp_path):
    answered(page := visit(three), folder / "picture.png", BLANK, folder / "studies.zip")
    page.pdf(
        path=tmp_path / "page.pdf", format="A4", margin={"top": "4cm", "bottom": "8cm"}
    )  # Cards overflow.
    sheets = subprocess.check_output(["pdftotext", "-layout", tmp_path / "page.pdf", "-"], text=True).split(
        "\f"
    )
    text = " ".join(" ".join(sheets).split())
    names = "|".join(map(re.escape, titles(page)))
    for sheet in sheets:  # No answer is parted from its name.
        assert re.search(names, sheet.partition("finding")[0]) or "finding" not in sheet
    assert len(re.findall(r"finding\d+", text)) == page.locator(".concept").count() >= 4 * 2 * 12
    assert text.count("age:") == 4
    for words in (
        status(page, "Done"),
        "Flagged: blank picture",
        "not a medical device",
        "Trained on 54 images",
    ):
        assert words in text
    assert f"{metrics(folder / 'RUN')['mae_age_baseline']:.3f}" in text and "Choose files" not in text


@pytest.mark.parametrize(("run", "kind"), [("RUN", ".concept"), ("OTHER", ".word")])
def test_the_keyboard_shows_a_map_at_390_px(visit, server, folder, run, kind):
    page, name = visit(server.page, width=390), f"{HOSTILE}{'long' * 30}.png"
    (card,) = answered(page, (name, (folder / "picture.png").read_bytes()))
    assert titles(page) == [name] and page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    card.locator(kind).first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    chosen, canvas = card.locator("[aria-pressed=true]"), card.locator("canvas")
    assert chosen.inner_text() == card.locator(kind).nth(1).inner_text()
    assert in_view(page, chosen) and in_view(page, canvas)
    assert canvas.bounding_box() == pytest.approx(card.locator("img").bounding_box(), abs=1)
    assert chosen.bounding_box()["y"] > canvas.bounding_box()["y"] + canvas.bounding_box()["height"]
    (found,) = medcap.load(folder / run).predict(folder / "picture.png", explain=True)
    label = chosen.get_attribute("title") or chosen.inner_text().lower()
    heatmap = next(one for one in found.evidence[kind == ".word" :] if one.token == label).heatmap
    drawn = canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2]
    lightness = np.asarray(Image.open(io.BytesIO(base64.b64decode(drawn))).convert("L"))
    brightest = np.array(np.unravel_index(lightness.argmax(), lightness.shape)) * heatmap.shape // 192
    assert heatmap[tuple(brightest)] == pytest.approx(heatmap.max(), rel=0.02)
    page.keyboard.press("Enter")
    assert canvas.is_hidden()


def test_a_study_opens_on_a_key_slice_with_its_map(visit, server, folder):
    found = medcap.load(folder / "RUN").predict(folder / "studies.zip", explain=True)[0]
    card, _ = answered(visit(server.page), folder / "studies.zip")
    surest = max(found.concepts, key=found.confidences.get)
    assert card.locator("[aria-pressed=true]").get_attribute("title") == surest
    key = found.key_slices[surest]
    assert f"image {key.place + 1} of 3 ({key.image.member})" in card.locator("figcaption").inner_text()
    assert "trained on single files, and answers here for 6 images together" in card.inner_text()
    assert card.locator("canvas").is_visible() and "1 image(s), each a localiser" in card.inner_text()
    card.locator(".word").first.click()
    assert "The map is the mean of 6 images" in card.locator("figcaption").inner_text()
    assert card.locator("[aria-pressed=true]").count() == 1


def test_a_concept_leads_to_the_similar_cases_that_have_it(visit, folder, near):
    (found,) = near["near"].predict(folder / "picture.png", explain=True)
    with in_thread(near) as client:
        answered(page := visit(client), folder / "picture.png")
    page.locator(f".concept[title={found.concepts[-1]}]").click()
    having = ["; ".join(own.answer) for own in found.neighbours if found.concepts[-1] in own.answer]
    assert 0 < len(having) < 5 and f"is in {len(having)} of the 5 nearest" in page.inner_text(".similar")
    assert page.locator(".similar li > :last-child").all_inner_texts() == having


def test_a_word_leads_to_the_similar_captions_that_have_it(visit, folder, tmp_path):
    model = as_public(
        api.train("model=knn", "task=captions", "encoder=tiny", *DATA, f"out={tmp_path}/r").model
    )
    (found,) = model.predict(folder / "picture.png", explain=True)
    with in_thread({"words": model}) as client:
        upload(page := visit(client), folder / "picture.png")
        (word := page.locator(".word").last).click()
    pattern = re.compile(rf"\b{word.inner_text()}\b", re.IGNORECASE)
    having = [near.answer for near in found.neighbours[:25] if pattern.search(near.answer)]
    assert having and page.locator(".similar li > :last-child").all_inner_texts() == having[:4]
