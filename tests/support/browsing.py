"""Headless Chromium, on the live page."""

import os
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def shortened(monkeypatch):
    """Sets constants of `runtime/health.py` in the commands that the test starts, so it need not wait."""

    def shorten(**seconds):
        script = f"from stream_linreg.runtime import health; vars(health).update({seconds!r})"
        command = sys.executable, "-c", f"{script}; from stream_linreg.cli import main; main()"
        monkeypatch.setattr("tests.support.cli.COMMAND", command)

    return shorten


# Keeps each chart's uPlot by the id of its box, and shortens the page's second between requests.
_WATCH = """
window.charts = {};
const { setTimeout: later } = window;
window.setTimeout = (action, wait) => later(action, wait === 1000 ? 200 : wait);
let library;
Object.defineProperty(window, "uPlot", {
  set(given) { library = given; },
  get: () => function (options, data, box) { return (charts[box.id] = library(options, data, box)); },
});
"""


def open_page(browser, served, **options):
    """The page, and a list that gathers its errors and any request that leaves the server."""
    page, faults = browser.new_page(**options), []
    page.add_init_script(_WATCH)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(served.url) or faults.append(request.url))
    page.goto(served.url)
    return page, faults


def charted(page, chart, condition):
    """A chart's data, once it meets the condition: its x values, and then each series."""
    for _ in range(600):
        if (data := page.evaluate("id => charts[id]?.data", f"{chart}-chart")) and condition(data):
            return data
        page.wait_for_timeout(100)
    raise AssertionError(data)
