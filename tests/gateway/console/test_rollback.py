"""Taking away the only calibration says which lines lose their numbers."""

from dataclasses import replace

import pytest

from hemogate.gateway.store import calibrations, registry
from hemogate.gateway.store.references import still_needed
from hemogate.pipelines.interface import Candidate
from tests.support.console import add_calibration, visitor, words
from tests.support.dialysis import Line
from tests.support.processes import hemogate
from tests.support.site import Site


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "data")
    add_calibration(site.db)
    site.engine.models.reload()
    for name in ("bed-2", "bed-1", "ended"):
        Line(site, name, f"T-{name}").read(0)
    Line(site, "ended", "T-ended").tell(1, "end")
    Line(site, "other-type", "T-other").read(0, spectrometer="x9")
    return site


def test_the_console_says_so_before_and_the_api_and_the_command_after(site, tmp_path, start_gateway):
    site.db.close()
    gateway = start_gateway()
    with visitor(gateway.url) as web:
        page = words(web.get("/model?name=hct&version=1"))
        assert "loses Hct and blood volume" in page and "In treatment now: bed-1, bed-2." in page

        def act(action):
            body = {"action": action, "version": 1, "author": "Ana"}
            return web.post("/api/models/hct/actions", json=body).json()["lines_without_numbers"]

        assert (act("rollback"), act("promote")) == (["bed-1", "bed-2"], [])
    assert "bed-1, bed-2." in hemogate("models", "rollback", "hct", "--data-dir", tmp_path / "data").stderr


def test_nothing_is_lost_to_an_earlier_version_unless_that_has_no_skill(site):
    add_calibration(site.db)
    assert calibrations.loss_by_rollback(site.db, "hct") is None
    sound = registry.artifact(site.db, "hct", 1)
    useless = replace(
        sound, meta=sound.meta | {"uncertainty": sound.meta["uncertainty"] | {"skilful": False}}
    )
    version = registry.add(site.db, Candidate("hct", useless, {}, False), 0)
    assert calibrations.loss_by_promotion(site.db, "hct", version).lines == ["bed-1", "bed-2"]
    site.promote("hct", version)
    assert "too inaccurate" in still_needed(site.db, "hct")
    site.promote("hct", 1)
    assert calibrations.loss_by_rollback(site.db, "hct").lines == ["bed-1", "bed-2"]
