"""The page in a real browser, when its server wants a token, stops, freezes or comes back with other models."""

import os
import signal

import pytest

from medcap.serving.batch import Batch
from tests.serving.browsing import answered, drop, saved_rows, status, titles, upload
from tests.serving.rig import TOKEN, in_thread, served

CHECK_MS, PATIENCE_MS = 3000, 8000


def sign_in(page, token):
    page.get_by_label("This server needs a token").fill(token)
    page.keyboard.press("Enter")


def test_the_page_asks_for_the_token(visit, near):
    with in_thread(near) as client:
        page = visit(client.base_url)
        sign_in(page, "wrong")
        page.get_by_text("That token is wrong").wait_for()
        assert "near" not in page.content()
        sign_in(page, TOKEN)
        assert status(page, "Ready") == "Ready: near" and page.is_hidden("#banner")


@pytest.mark.parametrize(("name", "token"), [("words", TOKEN), ("near", "another-token-of-its-own")])
def test_a_restart_with_other_models_is_told_and_the_csv_stays_right(
    visit, folder, near, predicted, name, token
):
    other = served(folder / "OTHER")
    with in_thread(near) as client:
        answered(page := visit(client), folder / "picture.png")
        page.clock.pause_at(
            page.evaluate("Date.now() / 1000") + 1
        )  # So that the upload is the first to know.
        address = client.base_url
    with in_thread({name: other}, token, address.port):
        drop(page, folder / "scan.dcm")
        if token != TOKEN:
            page.get_by_text("The server was started again").wait_for()
            sign_in(page, f"{address}/?token={token}")
        status(page, "Done: 2")
    assert page.inner_text("#changed") == f"The models have changed. New answers come from {name}."
    assert page.locator(".earlier h2").all_inner_texts() == ["picture.png"]
    assert "no longer served" in page.locator(".model").last.inner_text()
    then, now = (
        (f"near ({one.digest})" for one in (near["near"], other)) if name == "near" else ("near", name)
    )
    assert [(row["ID"], row[f"{then}: CUIs"], row[f"{now}: Caption"]) for row in saved_rows(page)] == [
        ("scan", "", predicted("OTHER", "scan.dcm")[0]["Caption"]),
        ("picture", predicted("near", "picture.png")[0]["CUIs"], ""),
    ]


def test_a_stopped_server_gets_a_banner_and_the_batch_goes_on_when_it_is_back(visit, folder, near):
    with in_thread(near) as client:
        status(idle := visit(client), "Ready")
        answered(busy := visit(client), folder / "picture.png")
    upload(busy, folder / "scan.dcm", folder / "studies.zip")
    assert status(busy, "Not connected") == "Not connected. 2 uploads waiting."
    idle.clock.fast_forward(CHECK_MS)
    assert status(idle, "Not connected") and "The server does not answer" in idle.inner_text("#banner")
    with in_thread(near, port=client.base_url.port):
        busy.locator("#retry").dispatch_event("click")  # The page's own check may hide the button first.
        assert status(busy, "Done") == "Done: 4 answers."
        idle.clock.fast_forward(CHECK_MS)
        assert status(idle, "Ready") and idle.is_hidden("#banner") and busy.is_hidden("#changed")


def test_a_frozen_server_gets_a_banner_and_a_retry(visit, server, folder):
    status(page := visit(server.page), "Ready")
    os.kill(server.pid, signal.SIGSTOP)
    try:
        upload(page, folder / "picture.png", folder / "scan.dcm")
        for step in (CHECK_MS, PATIENCE_MS):
            page.clock.fast_forward(step)
        assert status(page, "Not connected") == "Not connected. 2 uploads waiting."
        page.get_by_role("button", name="Try again").click()
    finally:
        os.kill(server.pid, signal.SIGCONT)
    assert status(page, "Done: 2 answers") and titles(page) == ["picture.png", "scan.dcm"]
    assert page.is_hidden("#banner")


def test_a_file_that_never_gets_an_answer_is_given_up(visit, folder, near, monkeypatch):
    run, sent = Batch.run, []

    def failing(batch, uploads):
        sent.append(uploads[0].name)
        return None if uploads[0].name == "scan.dcm" else run(batch, uploads)

    monkeypatch.setattr(Batch, "run", failing)
    with in_thread(near) as client:
        lost, _ = answered(page := visit(client), folder / "scan.dcm", folder / "picture.png")
        assert status(page, "Done") == "Done: 1 answer, 1 error."
    assert sent == ["scan.dcm", "scan.dcm", "picture.png"] and "no answer, twice" in lost.inner_text()
