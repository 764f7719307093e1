"""The history of the settings, through real gateways, the console and the command line."""

import html
import json
import re
import sqlite3

import pytest

from hemogate.gateway.settings import Settings, load_settings
from hemogate.gateway.settings_record import SettingsRecord
from hemogate.gateway.store import journal, settings_history
from hemogate.gateway.store.database import open_store
from hemogate.gateway.web.passwords import hash_password
from hemogate.gateway.web.roles import Right, Role, allows
from hemogate.pipelines.cbc.version import limits_version
from tests.support.bench import Bench, Refused
from tests.support.console import visitor, words
from tests.support.processes import Gateway, hemogate
from tests.support.site import NORMAL


def started_with(folder, **sections):
    """Returns the version that its counts are answered with, and a count's answer."""
    bench = Bench(folder, **{name: value for name, value in sections.items() if name in ("cbc", "hct")})
    SettingsRecord(bench.db, Settings(**sections))
    answer = bench.run(NORMAL | {"plt": 15}, sample_id=f"TUBE-{journal.next_input(bench.db)}")
    bench.db.close()
    return answer


def periods(folder):
    db = open_store(folder)
    found = settings_history.periods(db)
    db.close()
    return found


def test_each_change_begins_a_period_and_a_restart_does_not(tmp_path):
    lower = {"cbc": {"critical_low": {"plt": 10}}}
    answers = [
        started_with(tmp_path, **each)
        for each in ({}, {}, lower, lower | {"hct": {"silence_seconds": 99}}, {})
    ]
    back, dialysis, lowered, first = periods(tmp_path)
    versions = [each["models"]["limits"] for each in answers]
    assert [first.version, first.version, lowered.version, dialysis.version, back.version] == versions
    assert first.version == back.version != lowered.version == dialysis.version
    assert (first.differences, lowered.differences) == ([], [("cbc.critical_low.plt", 20, 10)])
    assert [each.name for each in dialysis.differences] == ["hct.silence_seconds"]
    assert (first.ended_at, back.ended_at) == (lowered.began_at, None)


def test_no_secret_is_recorded(tmp_path):
    stored = hash_password("a long passphrase")
    broker = {"url": "mqtt://127.0.0.1:1", "username": "quillfeather", "password": "sesame-7"}
    started_with(tmp_path, broker=broker, http={"users": {"ana": stored}})
    everything = b"".join(file.read_bytes() for file in tmp_path.glob("hemogate.db*"))
    assert b"cbc.critical_low.plt" in everything
    assert not any(each.encode() in everything for each in ("quillfeather", "sesame-7", stored))


def test_a_store_that_cannot_be_written_only_delays_the_record(tmp_path, monkeypatch):
    import asyncio

    from hemogate.gateway import settings_record
    from hemogate.gateway.intake.queue import Intake

    monkeypatch.setattr(settings_record, "_RETRY_SECONDS", 0.01)
    bench = Bench(tmp_path)
    bench.db.execute("PRAGMA busy_timeout = 0")
    other = sqlite3.connect(tmp_path / "hemogate.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    record = SettingsRecord(bench.db, Settings())
    assert settings_history.periods(bench.db) == []
    other.close()

    async def later():
        await record.run(intake := Intake(bench.engine, bench.reader))
        intake.close()

    asyncio.run(later())
    assert len(settings_history.periods(bench.db)) == 1


def test_a_validation_is_of_one_version_needs_a_note_and_can_be_withdrawn(tmp_path):
    first = started_with(tmp_path)["models"]["limits"]
    started_with(tmp_path, cbc={"critical_low": {"plt": 10}})
    bench = Bench(tmp_path)
    bench.clock = 100
    with pytest.raises(Refused, match="note"):
        bench.decide("settings-validated", version=first, note=" ")
    bench.decide("settings-validated", version=first, note="Binder 4")
    assert [each.validation and each.validation.author for each in periods(tmp_path)] == [None, "Ana"]
    bench.decide("settings-validated", version=first, note="A year later")
    bench.decide("settings-validated", version=first, note="Wrong binder", withdrawn=True)
    assert [(each.validation, len(each.entries)) for each in periods(tmp_path)] == [(None, 0), (None, 3)]
    with pytest.raises(Refused, match="not recorded"):
        bench.decide("settings-validated", version=first, note="Twice", withdrawn=True)
    assert [role for role in Role if allows([role], Right.settings)] == [Role.supervisor]


def test_a_tube_leads_to_the_settings_of_its_day_and_a_supervisor_records_their_validation(tmp_path):
    folder, config = tmp_path / "data", tmp_path / "lab.toml"
    config.write_text('[[cbc.critical]]\nward = "<b>ONC"\nlow = { plt = 10 }\n')
    old = started_with(folder, cbc={"critical_low": {"plt": 17}})

    def command(*arguments, **options):
        return hemogate("settings", *arguments, "--data-dir", folder, **options)

    with Gateway("none", folder, "--config", config) as gateway, visitor(gateway.url) as web:
        tube = web.get(f"/worklist?item={old['specimen_id']}").text
        (address,) = map(html.unescape, re.findall(r'href="(/settings/period[^"]*)"', tube))
        page = words(web.get(address))
        assert f"version {old['models']['limits']} Not validated" in page
        assert "cbc.critical_low.plt 17" in page
        assert "ward &lt;b&gt;ONC" in web.get("/settings").text

        done = web.post(address, data={"do": "settings-validated", "author": "Ana", "note": "Binder <4>"})
        assert "Validated by Ana: Binder <4>" in words(done)
        assert web.get("/settings/period?number=9").status_code == 404

        assert "no gateway ran with version 5" in command("validated", 5, "--note", "x", status=1).stderr
        now, before = json.loads(command("list", "--json").stdout)
        assert (now["validated"], before["validated"]["by"], before["until"]) == (None, "Ana", now["from"])
        command("validated", now["version"], "--note", "Binder 5", "--by", "Ben")
        assert "Not validated" not in words(web.get("/settings"))
    assert json.loads(command("show", before["version"]).stdout)["settings"]["cbc.critical_low.plt"] == 17
    config.write_text("[cbc.critical_low]\nplt = 12")
    ahead = limits_version(load_settings(config))
    command("validated", ahead, "--config", config, "--note", "Binder 6", "--by", "Ben", fresh=True)
    *_, last = json.loads(command("list", "--json").stdout)
    assert (last["version"], last["from"], last["entries"][0]["note"]) == (ahead, None, "Binder 6")
