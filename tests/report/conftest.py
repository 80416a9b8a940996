import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser):
    """Yield a function that opens a file. On teardown, check for console messages, errors, dialogs and requests."""
    page = browser.new_context(offline=True).new_page()
    unexpected_events = []
    page.on("request", lambda request: request.url.endswith("report.html") or unexpected_events.append(request.url))
    for event in "console", "pageerror", "dialog":
        page.on(event, unexpected_events.append)

    def open_page(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield open_page
    assert not unexpected_events
