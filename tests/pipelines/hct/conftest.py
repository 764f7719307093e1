import shutil

import pytest

from tests.support.dialysis import Line, calibrated_site
from tests.support.site import Site


@pytest.fixture(scope="session")
def calibrated_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dialysis") / "data"
    calibrated_site(folder).db.close()
    return folder


@pytest.fixture
def data_dir(calibrated_folder, tmp_path):
    return shutil.copytree(calibrated_folder, tmp_path / "data")


@pytest.fixture
def site(data_dir):
    return Site(data_dir)


@pytest.fixture
def line(site):
    return Line(site)
