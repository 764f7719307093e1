import pytest

from tests.support.console import light_chromium


@pytest.fixture(scope="module")
def browser():
    with light_chromium() as running:
        yield running
