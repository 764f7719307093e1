import pytest
from playwright.sync_api import expect

from tests.support.hospital import running

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    with running(tmp_path_factory.mktemp("hospital")) as site:
        site.fill()
        yield site


@pytest.fixture
def context(browser):
    """A browser, which fails its test if a script throws."""
    with browser.new_context() as context:
        faults = []
        context.on("weberror", lambda fault: faults.append(fault.error))
        yield context
        assert faults == []
