"""A gateway's console, as a browser and as a bare HTTP client see it."""

import html
import re
import shutil
from contextlib import contextmanager

import httpx
from playwright.sync_api import sync_playwright

from hemogate.gateway.store import registry
from hemogate.pipelines.interface import Candidate
from tests.support.dialysis import calibrated_site
from tests.support.processes import program, wait_until
from tests.support.run_folder import once_a_run
from tests.support.site import NORMAL, START, Site, history

REVIEW = NORMAL | {"plt": 80}
CRITICAL = NORMAL | {"plt": 12}
HELD = NORMAL | {"hgb": 141}

# A second list replaces Playwright's, so its features that reach the network or hold back keys are here too.
_FEATURES_OFF = [
    "AimEnabled", "AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying",
    "OptimizationHints", "PaintHolding", "PreconnectToSearch", "Translate",
    # The address bar's own pages are half the cost of a new window.
    "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "InitialWebUI", "WebUIReloadButton", "SpareRendererForSitePerProcess",
]  # fmt: skip
_OFFLINE = [
    f"--disable-features={','.join(_FEATURES_OFF)}",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


def visitor(url, **options):
    """Sends the Origin that a browser on the console's own page would."""
    return httpx.Client(
        base_url=url, headers={"origin": url}, follow_redirects=True, timeout=60, trust_env=False, **options
    )


def answer_to_count(client, message, device):
    """Send a blood count, and return its `flags`. Its sample may have had earlier runs."""

    def answers():
        return [each for each in client.results("flags") if each["sample_id"] == message["sample_id"]]

    before = len(answers())
    client.send("cbc", message, device)
    return wait_until(lambda: answers()[before:])[0]


def words(response):
    """A page's text."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


@contextmanager
def chromium(executable=None):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable or program("chromium"), args=_OFFLINE)


def light_chromium():
    """Chromium's headless shell, on the systems that package it. It has no window to draw, which halves a test."""
    return chromium(shutil.which("chromium-headless-shell"))


def loaded_ms(tab, address):
    tab.goto(address)
    return tab.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")


@once_a_run
def _risk_model():
    site = Site()
    site.commit(history("cbc")[:1500])
    outcome = site.refit("risk")
    assert registry.versions(site.db, "risk"), outcome
    return registry.artifact(site.db, "risk", 1)


def add_model(db, proposed=False, report=None):
    """Register a working risk model, and return its version."""
    candidate = Candidate("risk", _risk_model(), {"rmse": 4.2}, True, report)
    return registry.add(db, candidate, START.timestamp(), proposed=proposed)


def add_calibration(db):
    """Make active an Hct calibration for the simulated lines."""
    calibration = registry.artifact(calibrated_site().db, "hct", 1)
    version = registry.add(db, Candidate("hct", calibration, {}, True), START.timestamp())
    registry.promote(db, "hct", version, "refit", START.timestamp())
