"""Chromium, kept to the server under test."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import Error, expect, sync_playwright

from support import PATIENCE, free_port

PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
expect.set_options(timeout=PATIENCE * 1000)


@contextmanager
def chromium():
    """The machine's own, or else Playwright's. None if neither can be had."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        subprocess.run([sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=False)
    with sync_playwright() as playwright:
        try:  # Anything but loopback goes to a closed port, so a page that needed a CDN would fail.
            browser = playwright.chromium.launch(executable_path=path, args=[f"--proxy-server=127.0.0.1:{free_port()}"])
        except Error:
            browser = None
        yield browser


@contextmanager
def tab(browser, session=None, **options):
    """Signed in as a session of `requests` is. It must end with no error in its console."""
    with browser.new_context(**{"viewport": DESKTOP} | options) as context:
        cookies = session.cookies if session else ()
        context.add_cookies([{"name": each.name, "value": each.value, "url": "http://127.0.0.1"} for each in cookies])
        page, errors = context.new_page(), []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        yield page
    assert errors == []
