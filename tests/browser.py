"""Fixtures that drive Chromium. Import `browser` and `open_page` into a test file to use them."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


# Not for the whole session: Playwright keeps an event loop running, which breaks asyncio.run.
@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("no chromium on PATH: install it, or set CHROMIUM to a Chrome's full path")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@pytest.fixture
def open_page(browser):
    """`open_page(url, **context_options)`. Script errors and loads from elsewhere fail a test."""
    contexts, faults = [], []

    def note_message(message):
        # Chromium logs every error status, which is for the test to judge.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def open_url(url, **options):
        inside = (url.rpartition("/")[0] + "/", "data:", "blob:")

        def refuse(route):
            faults.append(f"loaded {route.request.url}")
            route.abort()

        contexts.append(browser.new_context(**options))
        contexts[-1].route(lambda address: not address.startswith(inside), refuse)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", note_message)
        page.goto(url)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert not faults, faults
