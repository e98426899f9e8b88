"""Working the page as a user does, in a real browser."""

import csv
import re
from pathlib import Path

import pytest

from tests.serving.rig import TOKEN

_EXPECTED = re.compile(r"status of (401|500|503)|ERR_(CONNECTION|EMPTY_RESPONSE)")


@pytest.fixture
def visit(chromium):
    """The test fails on a script error, a breach of the page's policy, or a request to another origin.

    It takes an address, or the client of a server in this process. The page's clock can be moved on.
    """
    context, faults = chromium.new_context(), []
    context.clock.install()

    def open_page(address, width=1280, height=800):
        address = f"{address.base_url}/?token={TOKEN}" if hasattr(address, "base_url") else str(address)
        page, own = context.new_page(), (re.match(r"http://[^/]+", address)[0] + "/", "data:")
        page.set_viewport_size({"width": width, "height": height})
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: _EXPECTED.search(line.text) or faults.append(line.text))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert faults == []


def upload(page, *files):
    """Choose paths, or pairs of a name and bytes, with the keyboard."""
    pairs = [(file.name, file.read_bytes()) if isinstance(file, Path) else file for file in files]
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").press("Enter")
    chooser.value.set_files([{"name": name, "mimeType": "", "buffer": data} for name, data in pairs])


def drop(page, *paths):
    """Drag files or folders from the disk onto the page."""
    status(page, "")
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 400, "data": data})


def status(page, words):
    page.get_by_role("status").filter(has_text=words).wait_for()
    return page.inner_text("#status")


def answered(page, *files):
    """The cards, once these files are done."""
    upload(page, *files)
    status(page, "Done")
    return page.locator(".result").all()


def titles(page):
    return page.locator(".result h2").all_inner_texts()


def save(page):
    with page.expect_download() as download:
        page.click("#save")
    return download.value


def saved_rows(page):
    with save(page).path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def in_view(page, element):
    box, view = element.bounding_box(), page.viewport_size
    return all(
        box[start] >= 0 and box[start] + box[size] <= view[size]
        for start, size in (("x", "width"), ("y", "height"))
    )
