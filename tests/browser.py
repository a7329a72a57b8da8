"""Chromium for tests. Import both fixtures: `from browser import chromium, tab  # noqa: F401`."""

import shutil
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import Page, sync_playwright

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@dataclass
class Tab:
    page: Page
    requests: list[str] = field(default_factory=list)  # every address that was asked for
    errors: list[str] = field(default_factory=list)  # from the console, and uncaught

    def __post_init__(self):
        self.page.set_default_timeout(20_000)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))


# Not for the session: while Playwright is open, its thread has a running loop, and `asyncio.run` refuses to start.
@pytest.fixture(scope="module")
def chromium():
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    with chromium.new_context(viewport={"width": 1280, "height": 800}) as context:
        yield Tab(context.new_page())
