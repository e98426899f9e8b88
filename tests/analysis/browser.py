"""Headless Chromium for testing pages. Tests under tests/analysis just ask for `open_page`."""

import shutil

import pytest

# The browser itself makes no connection either.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Visit:
    """An open page, with the faults that it has shown so far."""

    def __init__(self, browser, path, width):
        self.faults = []
        self.address = path.resolve().as_uri()
        self.page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        self.page.on(
            "console", lambda line: line.type in ("error", "warning") and self.faults.append(line.text)
        )
        self.page.on("pageerror", lambda error: self.faults.append(f"script error: {error}"))
        self.page.on("request", self._note_request)
        self.page.goto(self.address)

    def _note_request(self, request):
        if request.url != self.address and not request.url.startswith(("data:", "blob:")):
            self.faults.append(f"request: {request.url}")


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("no Chromium or Chrome is on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """Open an HTML file as a Playwright page. The test fails on any console error or request."""
    visits = []

    def visit(path, width=1280):
        visits.append(Visit(chromium, path, width))
        return visits[-1].page

    yield visit
    for done in visits:
        done.page.close()
    assert [fault for done in visits for fault in done.faults] == []
