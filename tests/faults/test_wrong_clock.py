"""Retention under a clock that is wrong, and beside a LIS that is away. Only the gateway's own process is misled."""

import time

import pytest

from hemogate.gateway.store.clock import Clock
from hemogate.gateway.store.retention import DAY
from tests.faults.gateways import NO_REFITS, WithShiftedClock, answer
from tests.support.bench import LOW_PLT
from tests.support.client import Client
from tests.support.processes import free_port, wait_until
from tests.support.site import START, Site, cbc, traffic

YEAR = 365 * DAY
SWEEPS = NO_REFITS | {"HEMOGATE_RETENTION__INTERVAL_SECONDS": "0.02", "HEMOGATE_RETENTION__DAYS": "3"}


@pytest.mark.parametrize("restart", [False, True], ids=["while it runs", "across a restart"])
@pytest.mark.parametrize("slow", [5 * YEAR, time.time() - 60], ids=["five years slow", "1970"])
def test_a_clock_that_is_set_right_neither_deletes_fresh_counts_nor_keeps_them_for_good(
    broker, tmp_path, slow, restart
):
    def set_clock(shift):
        (tmp_path / "new").write_text(str(shift))
        (tmp_path / "new").replace(tmp_path / "clock")

    def wait_for_sweeps():
        """The third to begin has seen the second end."""
        for _ in range(3):
            seen = gateway.query("SELECT * FROM clock_stretches")
            wait_until(lambda: gateway.query("SELECT * FROM clock_stretches") != seen)  # noqa: B023

    def kept():
        return gateway.query("SELECT (SELECT count(*) FROM specimens), count(touched_at) > 0 FROM state")[0]

    set_clock(-slow)
    env = SWEEPS | {"CLOCK_SHIFT_FILE": str(tmp_path / "clock")}
    with Client(broker.port) as client, WithShiftedClock(broker.url, tmp_path / "data", env=env) as gateway:
        answer(client, "released", patient_id="P1")
        assert answer(client, "open", patient_id="P2", values=LOW_PLT)["decision"] == "review"
        wait_until(lambda: gateway.query("SELECT position FROM outboxes") == [(2,)])
        wait_for_sweeps()
        if restart:
            gateway.stop()
        set_clock(0)
        if restart:
            gateway.start()
        for days in (0, 0.9, 1.8):
            set_clock(days * DAY)
            wait_for_sweeps()
            assert kept() == (2, 1)
        set_clock(2.7 * DAY)
        # The open review stays.
        wait_until(lambda: kept() == (1, 0))


def test_frames_expire_behind_a_count_that_waits_for_the_lis(broker, start_gateway):
    env = SWEEPS | {
        "HEMOGATE_RETENTION__DAYS": "1e-6",
        "HEMOGATE_RETENTION__DAYS_BY_KIND": '{"spectrum": 1e-6}',
    }
    gateway = start_gateway(env=env | {"HEMOGATE_LIS__URL": f"hl7://127.0.0.1:{free_port()}"})
    frames = [event for event in traffic("spectrum", 20) if event.kind == "spectrum"]
    with Client(broker.port) as client:
        answer(client, "waits")
        client.send_events(frames)
        client.wait_for(len(frames), "hct")
    wait_until(lambda: gateway.query("SELECT ref FROM inputs") == [("waits",)])


def test_an_older_store_shows_its_jumps_and_an_unseen_time_ages_from_now():
    site, now = Site(), START.timestamp()
    site.send("cbc", cbc(sample_id="slow"), offset_seconds=-5 * YEAR)
    site.send("cbc", cbc(sample_id="right"))
    unseen = now - 20 * YEAR
    for day in range(5):
        clock = Clock(site.db, now + day * DAY, DAY)
        ages = [clock.is_older(stamp, 2.5) for stamp in (now - 5 * YEAR, now, unseen)]
        assert ages == [day >= 2, day >= 3, day >= 3]


def test_a_wrong_year_ahead_ages_nothing_by_more_than_a_day():
    db, now = Site().db, START.timestamp()
    Clock(db, now, DAY)
    assert not Clock(db, now + 10 * YEAR, DAY).is_older(now, 1.5)
    later = [Clock(db, now + day * DAY, DAY).is_older(now + 10 * YEAR, 2.5) for day in range(4)]
    assert later == [False, False, False, True]
