"""Files into the page and out of it, in a real browser: zips, folders, names and the CSV."""

import codecs
import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

import medcap
from tests.quick import rows
from tests.serving.browsing import answered, drop, in_view, save, saved_rows, status, titles, upload
from tests.serving.rig import HOSTILE, encoded, eventually, in_thread, results, send, write_study, zipped

RAMP = Image.linear_gradient("L")


@pytest.fixture
def ward(tmp_path):
    """Three patients' folders, whose names and whose studies' UIDs are in opposite orders."""
    for name, case in (("Ann", 35), ("Bö", 34), ("Cy", 33)):
        write_study(tmp_path, case)
        (tmp_path / "ward").mkdir(exist_ok=True)
        (tmp_path / f"case{case}").rename(tmp_path / "ward" / name)
    return tmp_path / "ward"


def archive(folder):
    return Path(shutil.make_archive(folder, "zip", folder))


def check_patients(page, start, ward, folder):
    """Each card and row has the answer that its folder gets when it is predicted alone."""
    model, names = medcap.load(folder / "RUN"), ["Ann", "Bö", "Cy"]
    ages = [model.predict(ward / name)[0].values["age"] for name in names]
    assert min(abs(a - b) for a, b in zip(ages, ages[1:] + ages[:1], strict=True)) > 0.2
    assert titles(page) == [start + name for name in names]
    shown = [float(text.split()[1]) for text in page.locator(".name", has_text="age:").all_inner_texts()]
    assert shown == pytest.approx(ages, abs=0.05)
    assert [(row["ID"], float(row["RUN: age"])) for row in saved_rows(page)] == list(
        zip(titles(page), shown, strict=True)
    )


def test_each_answer_of_a_zip_carries_its_folder(visit, server, folder, ward):
    answered(page := visit(server.page), archive(ward))
    check_patients(page, "ward.zip: ", ward, folder)
    picture = encoded(RAMP, "JPEG")
    upload(page, ("cases.zip", zipped({"p10/1.jpg": picture, "p9/1.jpg": picture})))
    status(page, "Done: 5")
    assert titles(page)[:2] == ["cases.zip: p9/1.jpg", "cases.zip: p10/1.jpg"]


@pytest.mark.parametrize("way", ["dropped", "chosen"])
def test_a_folder_is_read(visit, server, folder, ward, way):
    page = visit(server.page)
    if way == "dropped":
        drop(page, ward)
    else:
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Choose a folder").press("Enter")
        chooser.value.set_files(ward)
    status(page, "Done")
    check_patients(page, "ward/", ward, folder)


def test_a_long_folder_is_read_whole_and_an_empty_one_says_so(visit, server, folder, tmp_path):
    for name in ("empty", "long"):
        (tmp_path / name).mkdir()
    for number in range(120):  # Chromium lists a folder 100 entries at a time.
        (tmp_path / f"long/{number}.txt").touch()
    shutil.copy(folder / "picture.png", tmp_path / "long")
    drop(page := visit(server.page), tmp_path / "empty", tmp_path / "long", folder / "scan.dcm")
    status(page, "Done")
    assert titles(page) == ["empty", "long/picture.png", "scan.dcm"]
    assert "it holds no picture" in page.inner_text(".result .error")
    assert "Left out 120 file(s)" in page.locator(".result").nth(1).inner_text()


def test_a_cut_slice_is_named(visit, server, ward):
    _, cut, *_ = sorted((ward / "Bö/axial").iterdir())
    cut.write_bytes(cut.read_bytes()[:-100])
    ann, spoilt, _ = answered(visit(server.page), archive(ward))
    assert f"Cannot read Bö/axial/{cut.name}: it is cut short" in spoilt.locator(".error").inner_text()
    assert ann.locator(".error").count() == 0


def test_a_viewers_logo_in_a_study_gets_a_note(visit, server, ward, predicted, caplog):
    RAMP.save(ward / "Ann/axial/logo.png")
    cards = answered(page := visit(server.page), archive(ward / "Ann"))
    study, logo = sorted(cards, key=lambda card: "logo.png" in card.locator("h2").inner_text())
    assert "If it is a viewer's logo, ignore it" in logo.inner_text() and "logo" not in study.inner_text()
    page.click("#clear")
    page.get_by_label("Group a zip or folder by").select_option("folder")
    answered(page, archive(ward / "Ann"))
    assert "though it may be a logo: axial/logo.png" in page.inner_text("#results")
    predicted("RUN", ward / "Ann", "per=folder", "depth=0")
    assert "have ordinary pictures among their scans" in caplog.text


def test_every_picture_format_is_found_in_a_zip(visit, server, predicted, tmp_path):
    kinds = {"a.webp": "WEBP", "b.gif": "GIF", "c.jp2": "JPEG2000", "d.pgm": "PPM"}
    (tmp_path / "all.zip").write_bytes(zipped({name: encoded(RAMP, kind) for name, kind in kinds.items()}))
    answered(page := visit(server.page), tmp_path / "all.zip")
    assert titles(page) == [f"all.zip: {name}" for name in kinds] and page.locator(".caption").count() == 4
    assert [row["ID"] for row in predicted("OTHER", tmp_path / "all.zip")] == list("abcd")


def test_further_pages_are_flagged_but_a_preview_is_not(visit, server, predicted, tmp_path):
    more = {"save_all": True, "append_images": [RAMP.rotate(90)]}
    files = {
        "pages.tif": encoded(RAMP, "TIFF", **more),
        "clip.gif": encoded(RAMP, "GIF", **more),
        "preview.tif": encoded(RAMP, "TIFF", **more, tiffinfo={254: 1}),
        "camera.jpg": encoded(RAMP, "MPO", **more),
        "plain.tif": encoded(RAMP, "TIFF"),
    }
    cards, flag = answered(visit(server.page), *files.items()), "only the first of its pages is read"
    assert [flag in card.locator(".trust").inner_text() for card in cards] == [
        True,
        True,
        False,
        False,
        False,
    ]
    (tmp_path / "all.zip").write_bytes(zipped(files))
    predicted("OTHER", tmp_path / "all.zip", f"flags={tmp_path}/flags.csv")
    assert [row["ID"] for row in rows(tmp_path / "flags.csv") if flag in row["Flag"]] == ["clip", "pages"]


def test_the_csv_holds_what_the_page_shows(visit, server, folder, predicted, tmp_path):
    picture, odd = (folder / "picture.png").read_bytes(), f'{HOSTILE} "é", 100%.png'
    answered(page := visit(server.page), ("scan.png", picture), (odd, picture))
    upload(page, ("scan.png", encoded(RAMP, "PNG")), folder / "damaged.dcm")
    status(page, "1 error")
    assert titles(page) == ["scan.png #2", "damaged.dcm", "scan.png", odd]
    assert "An earlier answer has this id" in page.locator(".result").first.inner_text()
    assert save(page).path().read_bytes().startswith(codecs.BOM_UTF8 + b"ID,")
    _, damaged, plain, quoted = saved = saved_rows(page)
    assert [row["ID"] for row in saved] == ["scan #2", "damaged", "scan", "'" + odd.removesuffix(".png")]
    assert "cut short" in damaged["Error"] and damaged["RUN: CUIs"] == ""

    (tags,) = predicted("RUN", "picture.png", f"confidences={tmp_path}/rated.csv")
    listed = (list(row.values()) for row in rows(tmp_path / "rated.csv"))
    rated = {label.removeprefix("'"): float(share) for _, label, share, _ in listed}
    assert (plain["RUN: CUIs"], plain["RUN: size"]) == (tags["CUIs"], tags["size"])
    shares = [*plain["RUN: CUIs confidence"].split(";"), plain["RUN: size confidence"]]
    labels = [*tags["CUIs"].removeprefix("'").split(";"), f"size: {tags['size']}"]
    assert list(map(float, shares)) == pytest.approx([rated[label] for label in labels], abs=3e-3)
    body = send(server.client, (odd, picture)).json()
    (from_api,) = csv.DictReader([body["csv_header"], body["results"][0]["csv_row"]])
    assert from_api == quoted and quoted["File"] == "'" + odd


def test_a_half_done_batch_is_saved_as_such(visit, folder, near, gate):
    with in_thread(near, max_queue=1, max_upload_mb=1) as client, ThreadPoolExecutor(1) as pool:
        page = visit(client)
        pool.submit(results, client, folder / "picture.png")
        eventually(lambda: gate.records == 1)
        page.get_by_label("Group a zip or folder by").select_option("series")
        upload(page, ("large.png", bytes(10**6 + 1)), folder / "studies.zip")
        page.get_by_text("The server is busy").wait_for()
        assert page.get_by_role("progressbar").is_visible() and status(page, "Working on upload 2 of 2…")
        assert page.inner_text("#save") == "Save 1 of 2 as CSV"
        assert save(page).suggested_filename == "predictions-incomplete.csv"
        large, waiting = saved_rows(page)
        assert "over the limit of 1 MB" in large["Error"] and waiting["Error"] == "Not answered yet."
        gate.open.set()
        page.clock.fast_forward(2000)
        assert status(page, "Done") == "Done: 4 answers, 1 error."
        assert save(page).suggested_filename == "predictions.csv" and len(saved_rows(page)) == 5


@pytest.mark.parametrize("width", [1280, 390])
def test_a_new_card_is_seen_and_clear_can_be_undone(visit, server, folder, width):
    answered(page := visit(server.page, width), folder / "studies.zip", folder / "scan.dcm")
    page.locator("footer").scroll_into_view_if_needed()
    drop(page, folder / "picture.png")
    status(page, "Done: 4")
    assert titles(page)[0] == "picture.png" and in_view(page, page.locator(".trust").first)
    before = titles(page), saved_rows(page)
    page.get_by_role("button", name="Clear").press("Enter")
    assert titles(page) == [] and page.is_disabled("#save")
    page.keyboard.press("Enter")
    assert (titles(page), saved_rows(page)) == before and page.is_hidden("#undo")


def test_leaving_unsaved_answers_asks_first(visit, server, folder):
    answered(page := visit(server.page), folder / "picture.png")
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
