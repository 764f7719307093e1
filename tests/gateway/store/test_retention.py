"""What retention drops, and what it never does."""

import json
import pickle

import pytest

from hemogate.gateway.housekeeping import Housekeeping
from hemogate.gateway.intake.models import learner_for
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.store import outbox, refusals
from hemogate.gateway.store.retention import DAY, sweep
from hemogate.gateway.store.settings import RetentionSettings
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.state import State
from hemogate.simulators.catalogue import SIMULATORS
from tests.faults.gateways import answer, stored
from tests.support.bench import BARCODE, LOW_PLT, MASKED_PLT, Bench, at
from tests.support.client import Client
from tests.support.processes import wait_until
from tests.support.site import START, Site, cbc, traffic


def swept(site, days, confirmed=("mqtt",), destinations=("mqtt",), **settings):
    """The refs that are left after a sweep on this day."""
    for destination in confirmed:
        outbox.save_position(site.db, destination, 2**40)
    # With so long an interval, retention's clock follows any jump.
    settings = RetentionSettings(**{"interval_seconds": 1e12} | settings)
    list(sweep(site.db, settings, destinations, START.timestamp() + days * DAY))
    return {ref for (ref,) in site.db.execute("SELECT ref FROM inputs")}


def column(site, query):
    return [value for (value,) in site.db.execute(query)]


def rows_left(site):
    tables = ("inputs", "results", "specimens", "reports", "lis_refusals")
    return sum(column(site, f"SELECT count(*) FROM {table}")[0] for table in tables)


def test_each_kind_has_its_time_and_what_was_dropped_never_counts_again():
    site = Site()
    events = traffic("spectrum", 450) + traffic("cbc", 450)
    site.commit(events)
    frames = """SELECT count(*) FROM inputs WHERE kind = 'spectrum'
                UNION ALL SELECT count(*) FROM results WHERE kind = 'hct'"""
    counts = "SELECT count(*) FROM inputs WHERE kind = 'cbc'"
    before = column(site, frames), column(site, counts)
    swept(site, 2)
    assert (column(site, frames), column(site, counts)) == before
    swept(site, 4, days_by_kind={"cbc": 30})
    assert (column(site, frames), column(site, counts)) == ([0, 0], before[1])
    swept(site, 40, days_by_kind={"cbc": 30})
    assert column(site, counts) < [before[1][0] / 2]
    state = site.state()
    assert (site.commit(events), site.state()) == ([], state)


def test_a_result_stays_until_every_destination_has_taken_it():
    site = Site()
    for name in "ABC":
        site.send("cbc", cbc(sample_id=name))
    both = {"destinations": ("mqtt", "lis")}
    assert swept(site, 800, **both) == {"A", "B", "C"}
    outbox.save_position(site.db, "lis", 2)
    refusals.record(site.db, 1, 0, "unknown order")
    assert swept(site, 800, **both) == {"A", "C"}
    # A destination that is no longer configured holds nothing back.
    assert swept(site, 800) == {"A"}


def test_a_critical_result_stays_until_it_is_called_and_verified():
    site = Bench()
    result = site.send("cbc", cbc({"hgb": 4.6}))
    assert swept(site, 800) == {"S1"}
    site.act("acknowledge", result, told="Dr Lee")
    assert "S1" in swept(site, 800)
    site.act("verify", result, reason="Confirmed")
    assert swept(site, 800) == set()
    assert column(site, "SELECT author || ' ' || action FROM audit") == ["Ana acknowledge", "Ana verify"]
    assert rows_left(site) == 0


def test_a_hold_stays_until_it_is_decided():
    bench = Bench()
    answer = bench.run(MASKED_PLT)
    assert swept(bench, 800) == {BARCODE}
    bench.act("resolve", answer, note="Redrawn")
    assert BARCODE in swept(bench, 800)
    bench.act("cancel", answer, reason="Redrawn")
    assert (swept(bench, 800), rows_left(bench)) == (set(), 0)


def test_a_review_stays_until_it_is_verified_and_a_referral_until_it_is_answered():
    bench = Bench()
    answer = bench.run(LOW_PLT)
    assert swept(bench, 800) == {BARCODE}
    bench.act("refer", answer, reason="Clumps?")
    bench.act("verify", answer)
    assert BARCODE in swept(bench, 800)
    bench.act("answer", answer, interpretation="True thrombocytopenia")
    assert (swept(bench, 800), rows_left(bench)) == (set(), 0)


def test_a_tube_goes_whole_and_counts_from_its_last_entry():
    bench = Bench()
    answer = bench.run()
    bench.clock = 100 * DAY
    bench.act("correct", answer, values={"plt": 240}, reason="Counted by hand")
    before = rows_left(bench)
    swept(bench, 800)
    assert (bench.sent(answer), rows_left(bench)) == (["final", "corrected"], before)
    swept(bench, 831)
    assert rows_left(bench) == 0


def test_merged_tubes_and_refused_actions_go_and_a_waiting_label_stays():
    bench = Bench()
    answer = bench.run()
    bench.act("assign", bench.run(sample_id="ERR000000001"), sample_id=BARCODE, merge=True)
    bench.enter(
        "cancel",
        {
            "author": "Ana",
            "decided_at": at(0),
            "specimen_id": answer["specimen_id"],
            "revision": 0,
            "reason": "Stale",
        },
        from_operator=True,
    )
    bench.act("verify", answer)
    bench.smear(sample_id="no-run-yet")
    assert (swept(bench, 800), rows_left(bench)) == ({"no-run-yet"}, 2)


def test_with_daily_sample_numbers_only_the_counts_that_have_a_smear_or_wait_stay():
    bench, due, waiting = Bench(), set(), set()
    for day in range(30):
        bench.clock = day * DAY
        for number in range(1, 21):
            answer = bench.run(hours=24 * day, sample_id=str(number), patient_id=f"P{day}-{number}")
            if answer["decision"] != "release":
                waiting.add(answer["id"])
            if (day + number) % 15 == 0:
                bench.smear(24 * day + 13, sample_id=str(number))
                due.add(answer["id"])
    swept(bench, 800)
    assert (set(column(bench, "SELECT id FROM inputs WHERE kind = 'cbc'")), len(due)) == (due | waiting, 40)
    assert len(waiting) < 60
    assert column(bench, "SELECT count(*) FROM inputs WHERE kind = 'smear'") == [40]


def test_a_drift_alarm_outlives_the_count_that_raised_it():
    bench = Bench()
    bench.run()
    bench.db.execute("INSERT INTO results SELECT NULL, input, 'drift', device, made_at, '{}' FROM results")
    swept(bench, 40, days_by_kind={"cbc": 30})
    assert column(bench, "SELECT kind FROM results") == ["drift"]


def test_a_label_keeps_its_measurement_but_not_a_later_one_with_the_same_id():
    site = Site()
    first = site.send("cbc", cbc(patient_id="P1"))
    site.send(
        "smear", {"sample_id": "S1", "reviewed_at": START.isoformat(), "abnormal": True}, offset_seconds=60
    )
    site.send("cbc", cbc(patient_id="P2", measured_at=at(2400)), offset_seconds=100 * DAY)
    swept(site, 5000)
    assert column(site, "SELECT kind || coalesce(subject, '') FROM inputs ORDER BY seq") == ["cbcP1", "smear"]
    assert column(site, "SELECT payload FROM results LIMIT 1") == [
        json.dumps(first, separators=(",", ":")).encode()
    ]


@pytest.mark.parametrize("kind", SIMULATORS)
def test_the_examples_for_refits_never_expire(kind):
    site = Site(history_of=kind)
    name = column(site, "SELECT key FROM state WHERE space = 'examples' ORDER BY key")[0]
    learner = learner_for(site.engine.pipelines, name)
    before = pickle.dumps(learner.examples(State(SqliteStorage(site.db)), name))
    swept(site, 5000)
    assert column(site, "SELECT count(*) FROM state WHERE touched_at IS NOT NULL") == [0]
    assert pickle.dumps(learner.examples(State(SqliteStorage(site.db)), name)) == before


def test_an_alarm_outlives_the_frame_that_raised_it():
    site = Site()
    site.commit(traffic("spectrum", 5))
    site.db.execute(
        "INSERT INTO results SELECT NULL, input, 'alarm', device, made_at, '{}' FROM results WHERE kind = 'hct' LIMIT 1"
    )
    swept(site, 4)
    assert column(site, "SELECT kind FROM results WHERE kind IN ('hct', 'alarm')") == ["alarm"]
    swept(site, 800)
    assert column(site, "SELECT kind FROM results") == []


def test_a_wrong_clock_neither_empties_the_store_nor_stops_retention():
    site = Site()
    site.commit([event._replace(offset_seconds=9000 * DAY) for event in traffic("cbc", 300)])
    site.send("cbc", cbc(measured_at="2001-01-01T00:00:00Z", simulated=True))
    assert "S1" in swept(site, 1, interval_seconds=3600)
    assert "S1" in swept(site, 3650, interval_seconds=3600)
    assert "S1" in swept(site, 2, interval_seconds=3600)
    assert "S1" not in swept(site, 800)


def test_a_running_gateway_sweeps_and_a_retained_input_stays_a_duplicate(broker, start_gateway):
    gateway = start_gateway(
        env={"HEMOGATE_RETENTION__DAYS": "1e-6", "HEMOGATE_RETENTION__INTERVAL_SECONDS": "0.2"}
    )
    with Client(broker.port) as client:
        client.send("cbc", cbc(), retain=True)
        client.wait_for(1, "flags")
        wait_until(lambda: stored(gateway) == 0)
        gateway.stop()
        gateway.start()
        answer(client, "S2")
        assert [result["sample_id"] for result in client.results("flags")] == ["S1", "S2"]
    assert gateway.metric("hemogate_duplicates_total", kind="cbc") == 1


def test_a_misspelt_kind_or_a_label_is_refused():
    with pytest.raises(ValueError, match="labels are always kept"):
        RetentionSettings(days_by_kind={"smear": 1})
    site = Site()
    with pytest.raises(ValueError, match="no kind 'spectra'"):
        Housekeeping(
            Intake(site.engine, site.reader), RetentionSettings(days_by_kind={"spectra": 1}), ["mqtt"]
        )


def test_a_result_that_the_broker_refused_stays_until_it_is_dismissed():
    site = Site()
    site.send("cbc", cbc())
    site.send("cbc", b"{")
    site.db.execute(
        "INSERT INTO results VALUES (3, NULL, 'alarm', 'bed', ?, '{\"id\": \"3\"}')", (START.timestamp(),)
    )
    for seq in (1, 2, 3):
        refusals.record_result(site.db, seq, 0, "Not authorized")
    swept(site, 800)
    assert column(site, "SELECT seq FROM results ORDER BY seq") == [1, 2, 3]
    for each in refusals.listed(site.db):
        refusals.dismiss(site.db, each, "Ana", 0)
    assert (swept(site, 800), rows_left(site)) == (set(), 0)
