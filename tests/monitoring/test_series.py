from contextlib import closing
from math import nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemogate.gateway.intake.entries import Committed, Delivery
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.monitoring.metrics import MAX_UNCOUNTED, Metrics
from hemogate.gateway.monitoring.sequences import Sequence
from hemogate.gateway.monitoring.series import MAX_LABELLED_DEVICES, OTHER_DEVICES, Series
from hemogate.pipelines.measures import Measure, each
from tests.support.site import Site

COUNTER = Measure("things", "counter", "Things.", ("device", "size"), each(("small", "large")))
GAUGE = Measure("level", "gauge", "Level.", ("device",))
ALARM = Measure("alarm", "alarm", "Alarm.", ("device",))


def exported(series, gauges=()):
    families = series.families(gauges)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_a_new_device_starts_at_zero_and_an_unknown_value_is_absent():
    series = Series([COUNTER, GAUGE])
    for device in "abc":
        series.admit(device, [COUNTER, GAUGE] if device == "a" else [])
    assert exported(series, [(GAUGE, ("a",), None), (GAUGE, ("b",), nan), (GAUGE, ("c",), -2)]) == {
        ("hemogate_things_total", "a", "small"): 0,
        ("hemogate_things_total", "a", "large"): 0,
        ("hemogate_level", "c"): -2,
    }


def test_devices_past_the_bound_lose_no_count_and_no_alarm():
    series, devices = Series([COUNTER, GAUGE, ALARM]), [f"d{number}" for number in range(1000)]
    for device in devices:
        series.admit(device, [COUNTER])
        series.add([(COUNTER, (device, "small"), 1)])
    gauges = [(measure, (device,), device == "d700") for measure in (GAUGE, ALARM) for device in devices]
    found = exported(series, gauges)
    assert len({key[1] for key in found}) == MAX_LABELLED_DEVICES + 1
    assert found["hemogate_things_total", OTHER_DEVICES, "small"] == 1000 - MAX_LABELLED_DEVICES
    assert found["hemogate_alarm", OTHER_DEVICES] == 1
    assert ("hemogate_level", OTHER_DEVICES) not in found


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([11, 14, 15], [0, 2, 0]),
        ([14, 12, 15, 11], [3, -1, 0, -1]),
        ([10, 11], [0, 0]),
        ([0, 1, 3], [0, 0, 1]),
        ([10**400, 10**400 + 2], [0, 1]),
    ],
    ids=["gap", "late", "repeated", "restarted", "set"],
)
def test_sequence(numbers, expected):
    assert list(map(Sequence(10).follow, numbers)) == expected


@given(st.lists(st.integers(1, 30), min_size=1, unique=True))
def test_gaps_less_late_arrivals_are_the_numbers_missing_in_any_order(numbers):
    assert sum(map(Sequence(0).follow, numbers)) == max(numbers) - len(numbers)


def test_lone_commits_are_counted_before_a_scrape_and_few_wait_without_one(tmp_path):
    site = Site(tmp_path)
    with closing(Intake(site.engine, site.reader)) as intake:
        metrics = Metrics(intake, site.db, [], [])
        for number in range(MAX_UNCOUNTED + 3):
            entry = site.reader.read(Delivery("cbc", "xn", b"{%d" % number, 0))
            metrics.note_commit(Committed([entry], []))
        assert len(metrics._uncounted) == 3
        for name in ("commits_total", "commit_latency_seconds_count"):
            assert metrics.registry.get_sample_value(f"hemogate_{name}") == MAX_UNCOUNTED + 3
