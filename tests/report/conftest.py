import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tbdask.report import draw_pictures
from tests.report.examples import chest

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_LOCAL = ("data:", "about:")


@pytest.fixture(scope="package")
def pictures():
    return draw_pictures(*chest())


@pytest.fixture(scope="package")
def browser():
    if not (program := next(filter(None, map(shutil.which, _BROWSERS)), None)):
        give_up = pytest.fail if os.environ.get("TBDASK_REQUIRE_BROWSER") else pytest.skip
        give_up(f"Testing the pages needs Chromium, and none of {', '.join(_BROWSERS)} is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="package")
def tab(browser):
    """Shared, as a new one takes longer than most tests."""
    return browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page from a file. The test then fails on any request, error or dialog.

    A request that the page's own policy blocks is an error on the console.
    """
    troubles = []
    opened = tmp_path.as_uri()
    listeners = {
        "request": lambda request: (
            request.url.startswith(_LOCAL)
            or (request.is_navigation_request() and request.url.startswith(opened))
            or troubles.append(request.url)
        ),
        "console": lambda message: message.type in ("error", "warning") and troubles.append(message.text),
        "pageerror": lambda error: troubles.append(error.message),
        "dialog": lambda dialog: (troubles.append(dialog.message), dialog.dismiss()),
    }

    def show(html):
        (tmp_path / "index.html").write_text(html, encoding="utf-8")
        tab.emulate_media(media="null")
        tab.goto((tmp_path / "index.html").as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert troubles == []
