"""A gateway's console, as a browser and as a bare HTTP client see it."""

import html
import re
from contextlib import contextmanager

import httpx
from playwright.sync_api import sync_playwright

from tests.support.processes import program

_OFFLINE = [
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


def words(response):
    """A page's text."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=_OFFLINE)
