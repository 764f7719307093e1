"""Labels that disagree, as the console, the API, the metrics and the command line show and decide them."""

import re
import time

import pytest

from hemogate.gateway.store import disputes
from hemogate.pipelines.learning.disputes import Dispute
from tests.support.console import add_model, visitor, words
from tests.support.dialysis import Line
from tests.support.processes import hemogate
from tests.support.site import START, Site
from tests.support.wrong_labels import Fault, HctWorld

NO_REFITS = {"HEMOGATE_REFIT__ENABLED": "false"}


@pytest.fixture
def site(tmp_path):
    world = HctWorld(site=Site(tmp_path / "data"))
    world.send(90)
    world.refit()
    world.refit()
    world.send(30, Fault("step", 8, 90, 30))
    world.refit()
    world.site.db.close()


@pytest.mark.parametrize("through", ["console", "api"])
def test_a_supervisor_sees_the_alarm_and_ends_it(site, start_gateway, through):
    with visitor(start_gateway(env=NO_REFITS).url) as web:
        assert "The labels of hct disagree" in words(web.get("/"))
        assert "The laboratory and the lines disagree on Hct" in words(web.get("/dialysis"))
        assert "Clearly better than always giving the mean" in words(web.get("/models"))
        assert "with version 1 needs 5 treatments" in words(web.get("/model?name=hct&version=2"))
        assert 'hemogate_model_labels_disputed{model="hct"} 1' in web.get("/metrics").text

        address, signed = "/model/dispute?name=hct&number=1", {"author": "Ana", "reason": "<b>Old</b> lot"}

        def decide():
            if through == "console":
                return web.post(address, data=signed | {"do": "labels-wrong"})
            return web.post("/api/models/hct/disputes/1/actions", json=signed | {"action": "labels-wrong"})

        assert "A decision now covers 30 labels" in words(web.get(address))
        assert (decide().status_code, decide().status_code) == (200, 422)
        assert "that they were wrong. <b>Old</b> lot" in words(web.get(address))
        assert "found wrong by Ana" in words(web.get("/models")) and "disagree" not in words(web.get("/"))
        assert "disagree" not in words(web.get("/dialysis"))
        (found,) = web.get("/api/models/disputes").json()
        assert (found["decision"], found["author"], found["source"]) == ("wrong", "Ana", None)
        assert web.get("/model/dispute?name=hct&number=2").status_code == 404

        assert "Take the decision back" in words(web.get(address))
        if through == "console":
            web.post(address, data=signed | {"do": "labels-reopen"})
        else:
            web.post("/api/models/hct/disputes/1/actions", json=signed | {"action": "labels-reopen"})
        assert "opened again" in words(web.get(address)) and "reopened by Ana" in words(web.get("/models"))
        assert "The labels of hct disagree" in words(web.get("/"))


def test_a_dispute_is_shown_only_on_the_treatments_that_it_concerns(tmp_path, start_gateway):
    site = Site(tmp_path / "data")
    now = time.time() - START.timestamp()
    for name, spectrometer in (("bed-1", None), ("bed-2", None), ("bed-3", "other")):
        Line(site, name, name).read(now, spectrometer=spectrometer)
    with site.db:
        for model, source in (("so2", "bed-1"), ("hct:other", None), ("thyroid", None)):
            found = Dispute(since=1, source=source, finding="", sources=1, shift=3, scatter=1)
            disputes.add(site.db, model, found, 2)
    site.db.close()
    with visitor(start_gateway(env=NO_REFITS).url) as web:
        pages = [f"/treatment?line=bed-{number}" for number in (1, 2, 3)] + ["/dialysis"]
        shown = [
            re.findall(r"laboratory and (.+?) disagree on (\w+)", words(web.get(each))) for each in pages
        ]
    one, all_lines = ("bed-1", "oxygen"), ("the lines", "Hct")
    assert shown == [[one], [], [all_lines], [all_lines, one]]


def test_a_proposal_without_a_report_is_not_offered_one(tmp_path, start_gateway):
    site = Site(tmp_path / "data")
    add_model(site.db, proposed=True)
    site.db.close()
    with visitor(start_gateway(env=NO_REFITS).url) as web:
        assert "waits for approval. See why" in words(web.get("/"))


def test_the_command_line_says_why_and_decides(site, tmp_path):
    store = "--data-dir", tmp_path / "data"
    listed = hemogate("models", "list", *store)
    assert "Clearly better than always giving the mean" in listed.stdout and "rmse" not in listed.stdout
    assert "+00:00: 30 Hct references, of 10 treatments" in listed.stderr
    assert "They are used" in hemogate("models", "decide", "hct", "right", "--by", "Ana", *store).stderr
    assert "taken back" in hemogate("models", "reopen", "hct", "--by", "Ana", *store).stderr
    assert [each.dispute.author for each in disputes.listed(Site(tmp_path / "data").db)] == ["Ana", ""]
