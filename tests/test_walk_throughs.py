"""The commands of the two walk-throughs are taken from their pages and run, and do what the pages say."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support import forked
from tests.support.console import visitor, words
from tests.support.processes import wait_until
from tests.support.walk_through import PASSWORD, Reader


@pytest.fixture(scope="module")
def installed():
    """tests/faults/long_install.py follows the laboratory's page with a new installation."""
    # A folder in memory may forbid programs.
    with TemporaryDirectory() as folder:
        program = Path(folder, "hemogate")
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "{forked.__file__}" "$@"')
        program.chmod(0o700)
        yield program.parent


def report_of(reader, config):
    return json.loads(reader.shell(f"hemogate report --config {config} --month $(date +%Y-%m) --json"))


def figures(reader, config):
    return {key: findings["all"] for key, findings in report_of(reader, config)["topics"].items()}


def signed_in(reader, name):
    web = reader.enter_context(visitor(reader.url))
    web.post("/login", data={"name": name, "password": PASSWORD}).raise_for_status()
    return web


def follow_the_laboratory(reader):
    def connected():
        assert "Automatic release is off" in words(signed_in(reader, "Ana Silva").get("/"))

    def validated():
        assert "Approved by" in (reader.home / "laboratory/validation.html").read_text()
        volume = figures(reader, "lab.toml")["volume"]
        assert volume["automatic"]["count"] == 0 < volume["would_release"]["count"]
        found = json.loads(
            reader.shell("hemogate validate --config lab.toml --against lab-before.toml --json")
        )
        assert found["proposed"]["release"] == volume["would_release"]["count"]
        assert found["results"] == volume["would_release"]["of"]

    def switched_on():
        report = report_of(reader, "lab.toml")
        volume = report["topics"]["volume"]["all"]
        assert 0 < volume["automatic"]["count"] <= volume["tubes"]["value"] - volume["would_release"]["of"]
        in_force = [(each["automatic_release"], each["validated_by"]) for each in report["lists"]["settings"]]
        assert in_force[-2:] == [(False, "Ana Silva"), (True, "Ana Silva")]

    def made_real():
        settings = json.loads(reader.shell("hemogate check-config --config lab.toml"))
        assert (settings["site"]["automatic_release"], settings["store"]["simulated"]) == (False, False)

    reader.follow("go-live-laboratory.md", {2: connected, 5: validated, 6: switched_on, 7: made_real})


def test_a_laboratory_releases_nothing_until_it_switches_on(tmp_path, installed):
    with Reader(tmp_path, installed) as reader:
        follow_the_laboratory(reader)


def test_a_dialysis_unit_calibrates_watches_and_hears_an_alarm(tmp_path, installed):
    def alarmed():
        web = signed_in(reader, "Noor Haddad")

        def silent():
            lines = (web.get(f"/api/treatments?line=line-{number}&limit=3").json() for number in (1, 2))
            found = [each for own in lines for each in own if each["treatment_id"].startswith("T1-")]
            return len(found) == 2 and all(
                each["hct_end"] and "line_silent" in str(each["alarms"]) for each in found
            )

        wait_until(silent, what="both lines' alarms")

    def reported():
        assert report_of(reader, "unit.toml")["simulated"]
        found = figures(reader, "unit.toml")
        assert found["treatments"]["with_volume"]["count"] >= 2
        assert found["treatments"]["never_sent"]["value"] == 0
        assert found["accuracy"]["bias"]["count"] >= 2

    def made_real():
        store = json.loads(reader.shell("hemogate check-config --config unit.toml"))["store"]
        assert not (store["simulated"] or (tmp_path / "unit" / store["data_dir"]).exists())

    with Reader(tmp_path, installed) as reader:
        reader.follow("go-live-dialysis.md", {5: alarmed, 6: reported, 7: made_real})
