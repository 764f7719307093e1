"""`hemogate data backup`, `restore` and `export`."""

import csv
import io
import json
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hemogate.gateway.store import refusals, registry, reports
from hemogate.gateway.store.backup import back_up, restore
from hemogate.pipelines.interface import Artifact, Candidate
from hemogate.pipelines.messages import UnusableInput
from tests.faults.gateways import NO_REFITS, stored
from tests.support.bench import CRITICAL_PLT, Bench
from tests.support.client import Client
from tests.support.processes import hemogate, wait_until
from tests.support.site import START, Site, cbc, traffic


def exported(folder, *arguments):
    return hemogate("data", "export", *arguments, "--data-dir", folder).stdout


def test_a_backup_taken_under_load_restores_to_the_same_results(broker, start_gateway, tmp_path):
    with closing((site := Site(tmp_path / "data", history_of="cbc")).db):
        site.refit("risk")
    gateway, events, sent = start_gateway(env=NO_REFITS), traffic("cbc", 30_000, seed=1), 0
    before = stored(gateway)
    with Client(broker.port, subscribe=None) as client, ThreadPoolExecutor() as pool:

        def send_more():
            nonlocal sent
            client.send_events(events[sent : sent + 50])
            sent += 50
            wait_until(lambda: stored(gateway) >= before + sent - 100)

        send_more()
        backing_up = pool.submit(hemogate, "data", "backup", tmp_path, "--data-dir", gateway.data_dir)
        while not backing_up.done():
            send_more()
        send_more()
        backing_up.result()
    wait_until(lambda: stored(gateway) == before + sent)
    (backup,) = tmp_path.glob("hemogate-*")
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600

    hemogate("data", "restore", backup, "--data-dir", tmp_path / "restored")
    restored = Site(tmp_path / "restored")
    assert before < restored.db.execute("SELECT count(*) FROM inputs").fetchone()[0] < before + sent
    # What was stored is the same, and so is what the restored state and model make of the later inputs.
    restored.commit(events[:sent])
    query = "SELECT payload FROM results WHERE kind = 'flags' ORDER BY seq"
    assert restored.db.execute(query).fetchall() == gateway.query(query)


def test_nothing_is_overwritten_and_nothing_damaged_is_restored(tmp_path):
    site, backup, new = Site(tmp_path / "data"), tmp_path / "backup.db", tmp_path / "new"
    site.commit(traffic("cbc", 100))
    assert back_up(tmp_path / "data", backup) == 100
    with pytest.raises(UnusableInput, match="exists"):
        back_up(tmp_path / "data", backup)
    with pytest.raises(UnusableInput, match="already holds a store"):
        restore(backup, tmp_path / "data")
    with pytest.raises(UnusableInput, match="in a -wal file"):
        restore(tmp_path / "data/hemogate.db", new)

    sound = backup.read_bytes()
    middle = len(sound) // 8192 * 4096
    with closing(sqlite3.connect(backup)) as db:
        db.execute("PRAGMA user_version = 999")
    for data, cause in (
        (backup.read_bytes(), "newer hemogate"),
        (sound[:middle], "malformed|damaged"),
        (sound[:middle] + bytes(8192) + sound[middle + 8192 :], "damaged"),
        (b"sample_id,hgb\n" * 100, "not a database"),
        (b"", "not a hemogate store"),
    ):
        backup.write_bytes(data)
        with pytest.raises(UnusableInput, match=cause):
            restore(backup, new)
        assert list(new.iterdir()) == []


def test_exports_hold_what_was_published_and_text_stays_text_in_a_spreadsheet(tmp_path):
    site = Site(tmp_path)
    published = [site.send("cbc", cbc(sample_id=id)) for id in ("=1+1", 'µ,"\n')]
    label = {"sample_id": "=1+1", "reviewed_at": START.isoformat(), "abnormal": True}
    site.send("smear", label, "bench", offset_seconds=86_400)
    site.send("smear", b"{")

    lines = map(json.loads, exported(tmp_path, "results", "--kind", "flags").splitlines())
    envelope = {"kind": "flags", "device": "dev", "stored_at": "2027-01-02T08:00:00.000+00:00"}
    assert list(lines) == [envelope | result for result in published]
    rows = list(csv.DictReader(io.StringIO(exported(tmp_path, "results", "--csv"))))
    assert [(row["kind"], row["sample_id"], row["values.hgb"], row["input_kind"]) for row in rows] == [
        ("flags", "'=1+1", "14.1", ""), ("flags", 'µ,"\n', "14.1", ""), ("rejected", "", "", "smear"),
    ]  # fmt: skip
    assert label.items() <= json.loads(exported(tmp_path, "labels", "--since", "2027-01-03T08:00Z")).items()
    assert exported(tmp_path, "labels", "--until", "2027-01-03T08:00Z") == ""
    refused = hemogate("data", "export", "audit", "--since", "01/02/2027", "--data-dir", tmp_path, status=1)
    assert "such as 2027-01-31" in refused.stderr


def test_every_version_of_a_report_is_exported_with_its_delivery(tmp_path):
    bench = Bench(tmp_path)
    answer = bench.run(CRITICAL_PLT)
    bench.act("verify", answer, told="Dr Lee")
    bench.act("correct", answer, values={"wbc": 6.5}, reason="=Recounted")
    reports.mark_delivered(bench.db, {1: START.timestamp() + 90})
    refusals.record(bench.db, 2, 0, "AE: no such order")
    lines = list(map(json.loads, exported(tmp_path, "reports").splitlines()))
    assert [
        (each["status"], each["verified_by"], each["delivered_at"], each["refusal"]) for each in lines
    ] == [
        ("preliminary", None, "2027-01-02T08:01:30.000+00:00", None),
        ("final", "Ana", None, "AE: no such order"),
        ("corrected", "Ana", None, None),
    ]
    assert lines[1]["calls"][0]["told"] == "Dr Lee"
    (row,) = csv.DictReader(io.StringIO(exported(tmp_path, "reports", "--csv", "--kind", "corrected")))
    assert (row["version"], row["values.wbc"], row["reason"]) == ("3", "6.5", "'=Recounted")
    assert exported(tmp_path, "reports", "--since", "2027-01-03") == ""


def test_the_audit_trail_says_who_promoted_and_who_acknowledged(tmp_path):
    site = Bench(tmp_path)
    registry.add(site.db, Candidate("risk", Artifact({}), {}, False), 0)
    hemogate("models", "promote", "risk", "--by", "Ana", "--data-dir", tmp_path)
    result = site.send("cbc", cbc({"hgb": 4.6}))
    site.act("acknowledge", result, author="Rui", told="Dr Lee")
    rows = list(csv.reader(io.StringIO(exported(tmp_path, "audit", "--csv"))))
    assert [row[1:] for row in rows[1:]] == [
        ["Ana", "promote", "risk 1"],
        ["Rui", "acknowledge", result["id"]],
    ]
