"""Real Chromium for tests. Import `chromium` and `page` into a conftest.py."""

import shutil

import pytest

from tests.conftest import skip_or_fail_in_ci

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
# Chromium must make no background requests during a test.
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


# Playwright keeps an event loop running, which would break asyncio.run in later modules if it stayed.
@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        skip_or_fail_in_ci("Chromium is not on PATH; install it, for example with apt-get install chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        yield browser


@pytest.fixture
def page(chromium):
    """A fresh tab. The test fails if a script on the page throws."""
    errors = []
    with chromium.new_context(viewport={"width": 1200, "height": 900}) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors
