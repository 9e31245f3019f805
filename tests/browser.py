"""Real Chromium. In a conftest.py: `from tests.browser import open_page  # noqa: F401`."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import missing

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
PATIENCE_MILLISECONDS = 30_000
SCREENSHOTS = os.environ.get("ONTAL_SCREENSHOTS")  # read before a test clears the variables


@contextmanager
def running_chromium():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None) or missing("chromium")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=FLAGS) as browser,
    ):
        yield browser


@pytest.fixture
def open_page():
    """`open_page(url, color_scheme="dark", ...)` gives a tab in a profile of its own.

    The test fails if a page throws, breaks its content security policy or asks another machine
    for anything. Playwright keeps an event loop running in this thread, where `asyncio.run` then
    fails, so the browser lasts for one test only.
    """
    problems = []

    def note_request(request):
        address = urlsplit(request.url)
        if address.scheme.startswith("http") and address.hostname not in ("127.0.0.1", "localhost"):
            problems.append(f"asked for {request.url}")

    def note_message(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    with running_chromium() as browser:

        def open_page(url, **options):
            page = browser.new_page(**{"viewport": {"width": 1280, "height": 760}} | options)
            page.set_default_timeout(PATIENCE_MILLISECONDS)
            page.on("pageerror", lambda error: problems.append(error.stack or error.message))
            page.on("request", note_request)
            page.on("console", note_message)
            page.goto(url)
            return page

        yield open_page
    assert not problems


def screenshot(page, name):
    """Saves NAME.png, for a person to look at, if ONTAL_SCREENSHOTS names a folder."""
    if SCREENSHOTS:
        page.screenshot(path=Path(SCREENSHOTS, f"{name}.png"))
