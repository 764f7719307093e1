import gc
import os
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from tests.support import fork_server
from tests.support.forked import ADDRESS_VARIABLE
from tests.support.processes import Gateway, Mosquitto, hemogate
from tests.support.run_folder import RUN_FOLDER_VARIABLE

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """The whole run has one shared folder and one fork server. xdist's workers inherit both."""
    if not hasattr(config, "workerinput"):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        folder = os.environ[RUN_FOLDER_VARIABLE] = stack.enter_context(TemporaryDirectory())
        os.environ[ADDRESS_VARIABLE] = stack.enter_context(fork_server.serving(folder))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """The fork server compiles the kernels while the workers collect, and no worker compiles them again."""
    threading.Thread(target=hemogate, args=["--version"], daemon=True).start()


def pytest_collection_finish(session):
    if hasattr(session.config, "workerinput"):
        hemogate("--version")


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each broker, gateway and trained store has a folder, so this also marks the tests that use those."""
    for item in items:
        if {"tmp_path_factory", "disk_path", "public_data"}.intersection(item.fixturenames):
            item.add_marker("uses_folder")


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("HEMOGATE_TEST_DATA")):
        pytest.skip("HEMOGATE_TEST_DATA does not name a folder of the public data sets")
    return Path(folder)


@pytest.fixture
def disk_path():
    """`make test` may keep `tmp_path` in memory. A kill should find commits that take as long as a disk's."""
    with TemporaryDirectory() as folder:
        yield Path(folder)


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
