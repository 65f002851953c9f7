"""The machine's own Chromium, driven by Playwright, so that no browser is downloaded."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from playwright.sync_api import Browser, sync_playwright

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def chromium() -> Iterator[Browser]:
    """The program named in MESHMART_TEST_CHROMIUM, or the one on PATH. In CI a missing one is a failure."""
    named = os.environ.get("MESHMART_TEST_CHROMIUM")
    program = next(filter(None, map(shutil.which, [named] if named else _PROGRAMS)), None)
    if program is None and named:
        pytest.fail(f"MESHMART_TEST_CHROMIUM names {named}, which is not a program")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed (Debian: chromium)")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser
