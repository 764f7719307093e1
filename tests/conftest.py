import gc
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import fork_server
from tests.support.forked import ADDRESS_VARIABLE
from tests.support.processes import Gateway, Mosquitto

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """One fork server serves the whole run. xdist's workers inherit its address."""
    if not hasattr(config, "workerinput"):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[ADDRESS_VARIABLE] = stack.enter_context(fork_server.serving())


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries' objects and the tests' live for good, so the collector need never scan them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("HEMOGATE_TEST_DATA")):
        pytest.skip("HEMOGATE_TEST_DATA does not name a folder of the public data sets")
    return Path(folder)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as running:
        yield running


@pytest.fixture
def start_gateway(broker, tmp_path):
    """Starts `hemogate run` on the test's broker and data folder, and waits until it is ready."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            Gateway(broker.url, tmp_path / "data", *arguments, **options)
        )


@pytest.fixture
def start_without_broker(tmp_path):
    """Starts `hemogate run --broker none` on the test's data folder, and waits until it is ready."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            Gateway("none", tmp_path / "data", *arguments, **options)
        )
