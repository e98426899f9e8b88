"""The page in a real browser."""

import base64
import io
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import medcap
from tests.quick import rows
from tests.serving.rig import HOSTILE, SECRETS, TOKEN, eventually, in_thread, results, zipped


@pytest.fixture
def visit(chromium):
    """The test fails on a script error, a breach of the page's policy, or a request to another origin."""
    context, faults = chromium.new_context(), []

    def open_page(address, width=1280):
        page, own = context.new_page(), (re.match(r"http://[^/]+", str(address))[0] + "/", "data:")
        page.set_viewport_size({"width": width, "height": 900})
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "console", lambda line: re.search("status of (401|503)", line.text) or faults.append(line.text)
        )
        page.goto(str(address))
        return page

    yield open_page
    context.close()
    assert faults == []


def upload(page, files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").press("Enter")
    chooser.value.set_files(files)


def status(page, words):
    page.get_by_role("status").filter(has_text=words).wait_for()
    return page.inner_text("#status")


def test_a_batch_is_shown_and_saved_as_predict_answers_it(visit, server, folder, predicted, tmp_path):
    sources = {"picture.png": "file", "scan.dcm": "file", "studies.zip": "study"}
    tagged, captioned = (
        [row for name, per in sources.items() for row in predicted(run, name, f"per={per}")]
        for run in ("RUN", "OTHER")
    )
    page = visit(server.page)
    upload(page, [folder / name for name in (*sources, "damaged.dcm")])
    assert status(page, "Done") == "Done: 4 answers, 1 error."
    *cards, damaged = page.locator(".result").all()
    names = {"C0000001": "Cyst", "C0000003": "Chest"}
    for card, tags, caption in zip(cards, tagged, captioned, strict=True):
        expected = [names.get(label, label) for label in tags["CUIs"].removeprefix("'").split(";")]
        assert card.locator(".name").all_text_contents() == [*expected, f"size: {tags['size']}"]
        assert card.locator(".caption").text_content() == caption["Caption"]
        left, right = (panel.bounding_box() for panel in card.locator(".panel").all())
        assert left["y"] == right["y"] and left["x"] < right["x"]
    assert "damaged.dcm" in damaged.inner_text() and "it is cut short" in damaged.inner_text()
    text = page.inner_text("body")
    assert "not a medical device" in text and "trained on whole studies" in cards[0].inner_text()
    assert HOSTILE in text and page.evaluate("window.ran") is None
    assert [secret for secret in SECRETS if secret in page.content()] == []

    with page.expect_download() as download:
        page.get_by_role("button", name="Save as CSV").click()
    *saved, failed = rows(download.value.path())
    assert [(row["RUN: CUIs"], row["RUN: size"], row["OTHER: Caption"]) for row in saved] == [
        (tags["CUIs"], tags["size"], caption["Caption"])
        for tags, caption in zip(tagged, captioned, strict=True)
    ]
    assert failed["ID"] == "damaged" and "cut short" in failed["Error"]
    page.get_by_role("button", name="Clear").click()
    assert page.locator(".result").count() == 0 and page.is_disabled("#save")


@pytest.mark.parametrize(("run", "kind"), [("RUN", ".concept"), ("OTHER", ".word")])
def test_the_keyboard_shows_a_map_on_a_narrow_screen(visit, server, folder, run, kind):
    page = visit(server.page, width=340)
    name = f"{HOSTILE}{'long' * 30}.png"
    upload(page, {"name": name, "mimeType": "image/png", "buffer": (folder / "picture.png").read_bytes()})
    status(page, "Done")
    assert page.inner_text(".result h2") == name and page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    panel = page.locator(".panel", has=page.locator(kind))
    panel.locator(kind).first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert panel.get_by_role("button").nth(1).get_attribute("aria-pressed") == "true"
    assert panel.locator("canvas").bounding_box() == pytest.approx(panel.locator("img").bounding_box(), abs=1)
    heatmap = medcap.load(folder / run).predict(folder / "picture.png", explain=True)[0].evidence[1].heatmap
    drawn = panel.locator("canvas").evaluate("canvas => canvas.toDataURL()").partition(",")[2]
    lightness = np.asarray(Image.open(io.BytesIO(base64.b64decode(drawn))).convert("L"))
    brightest = np.array(np.unravel_index(lightness.argmax(), lightness.shape)) * heatmap.shape // 192
    assert heatmap[tuple(brightest)] == pytest.approx(heatmap.max(), rel=0.02)
    page.keyboard.press("Enter")
    assert panel.locator("canvas").is_hidden()


def test_a_token_a_dropped_file_and_the_similar_cases(visit, folder, near):
    (found,) = near["near"].predict(folder / "picture.png", explain=True)
    with in_thread(near, token="sixteen-letters!") as client:
        page = visit(client.base_url)
        for token in ("wrong", "sixteen-letters!"):
            page.get_by_label("This server needs a token").fill(token)
            page.keyboard.press("Enter")
            page.get_by_text("That token is wrong" if token == "wrong" else "Ready: near").wait_for()
        carried = page.evaluate_handle(
            "bytes => { const own = new DataTransfer(); own.items.add(new File([new Uint8Array(bytes)], 'a.png'));"
            "return own; }",
            list((folder / "picture.png").read_bytes()),
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": carried})
        status(page, "Done")
    page.locator(".concept").last.click()
    having = ["; ".join(own.answer) for own in found.neighbours if found.concepts[-1] in own.answer]
    assert 0 < len(having) < 5 and f"is in {len(having)} of the 5 nearest" in page.inner_text(".similar")
    assert page.locator(".similar li > :last-child").all_text_contents() == having


def test_it_waits_for_a_busy_server_and_refuses_a_large_file(visit, folder, near, gate):
    with in_thread(near, max_queue=1, max_upload_mb=1) as client, ThreadPoolExecutor(1) as pool:
        page = visit(client.base_url.join(f"/?token={TOKEN}"))
        pool.submit(results, client, folder / "picture.png")
        eventually(lambda: gate.records == 1)
        files = {"large.png": bytes(10**6 + 1), "a.zip": (folder / "studies.zip").read_bytes()}
        page.get_by_label("Group a zip by").select_option("series")
        upload(page, [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])
        page.get_by_text("The server is busy").wait_for()
        assert (
            page.get_by_role("progressbar").is_visible()
            and status(page, "Working") == "Working on file 2 of 2…"
        )
        gate.open.set()
        assert status(page, "Done").startswith("Done: 4 answers, 1 error. The CSV leaves out 1 file")
        assert "over the limit of 1 MB" in page.inner_text(".result .error")


def test_the_page_says_what_a_zip_left_out(visit, server, folder, tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"IM1": (folder / "scan.dcm").read_bytes(), "IM2": b""}))
    page = visit(server.page)
    upload(page, [tmp_path / "a.zip"])
    status(page, "Done")
    assert "Left out of this zip: 1 file(s)" in page.inner_text(".result")
