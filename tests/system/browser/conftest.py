"""One Airflow and one browser for all the tests. Each leaves a screenshot in `build/screenshots`."""

import functools
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.system.browser import live_site
from tests.system.browser.viewer import PATIENCE_MS, Viewer, log_in

_SCREENSHOTS = Path(__file__).parents[3] / "build" / "screenshots"
_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# No name resolves, so neither the browser nor a page reaches anything but loopback.
_OPTIONS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("THE BROWSER TESTS DID NOT RUN. Install chromium.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OPTIONS)


@pytest.fixture(scope="session")
def site(browser, tier, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    print(f"Airflow's home: {home}")
    with live_site.running(tier, home) as running:
        yield running


@pytest.fixture(scope="session")
def viewer_named(browser, site):
    url = site.airflow.url
    return functools.cache(lambda user: Viewer(log_in(browser, url, user, site.password(user)), url))


@pytest.fixture
def viewer(request, viewer_named):
    """Has Airflow's role Viewer, unless the test names another user as this fixture's parameter."""
    viewer = viewer_named(getattr(request, "param", "viewer"))
    viewer.reset()
    yield viewer
    viewer.page.screenshot(path=_SCREENSHOTS / f"{request.node.name}.png")
    assert viewer.requests
    assert viewer.outside_requests == []
    assert viewer.errors == []
