"""An analyzer's course through the engine. The patients are simulated."""

import json
import shutil
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.drift.watch import ERASED, forget_samples, open_alarms
from hemogate.pipelines.state import State
from hemogate.simulators.events import Event
from tests.support.drifting import HGB_UP, counts
from tests.support.site import START, Site

SHORT = {"baseline_results": 300}


def clear(**fields):
    payload = {"analyzer": "xn", "author": "Ada", "at": START.isoformat()} | fields
    return Event("drift-clear", "console", json.dumps(payload).encode(), 0)


def alarms(results):
    return [result for result in results if result.get("state") == "alarm"]


def marked(results):
    return [
        any(flag["code"] == "drift" for flag in result["flags"]) for result in results if "flags" in result
    ]


def learned(site):
    return [row for row in site.state() if row[0].startswith("risk.")]


def state_of(site):
    return State(SqliteStorage(site.db))


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Opens a copy of a store in which the analyzer `xn` has its baseline."""
    folder = tmp_path_factory.mktemp("drift")
    site = Site(folder / "0", drift=SHORT)
    assert not alarms(site.commit(counts(0, 500)))
    site.db.close()

    def copy():
        copy.folder = shutil.copytree(folder / "0", folder / str(len(list(folder.iterdir()))))
        return Site(copy.folder, drift=SHORT)

    return copy


@pytest.fixture
def alarmed(watched):
    site = watched()
    (site.alarm,) = alarms(site.commit(counts(500, 560, HGB_UP)))
    return site


def test_an_alarm_names_the_shift_and_the_samples_since_the_last_good_state(watched):
    results = watched().commit(counts(500, 700) + counts(700, 800, HGB_UP))
    (alarm,) = alarms(results)
    last = results.index(alarm) - 1
    assert 200 <= last < 230
    assert (
        alarm["samples"] == [result["sample_id"] for result in results[: last + 1]][-len(alarm["samples"]) :]
    )
    assert "S700" in alarm["samples"] and "S550" not in alarm["samples"] and alarm["samples_complete"]
    assert alarm["findings"][0]["analyte"] == "mchc" and alarm["findings"][0]["shift_pct"] > 2
    assert alarm["message"].startswith("xn has moved from its baseline: MCHC +")
    assert marked(results) == [False] * last + [True] * (300 - last)


def test_nothing_is_learned_under_an_alarm_even_once_the_bias_is_gone(alarmed):
    before = learned(alarmed)
    results = alarmed.commit(counts(560, 900))
    assert all(marked(results)) and not alarms(results)
    assert results[-1]["risk"]["state"] == "ready"
    assert learned(alarmed) == before
    assert not any(marked(alarmed.commit(counts(900, 950, device="other"))))
    assert learned(alarmed) != before


def test_clearing_resumes_learning_and_keeps_the_baseline(alarmed):
    before = learned(alarmed)
    (cleared,) = alarmed.commit([clear(alarm_id=alarmed.alarm["id"], note="new lamp")], from_operator=True)
    assert (cleared["state"], cleared["author"], cleared["note"]) == ("cleared", "Ada", "new lamp")
    assert cleared["results_under_alarm"] == 560 - int(alarmed.alarm["samples"][-1][1:])
    assert not open_alarms(state_of(alarmed))
    assert not any(marked(alarmed.commit(counts(560, 565)))) and learned(alarmed) != before
    (again,) = alarms(alarmed.commit(counts(565, 650, HGB_UP)))
    assert min(int(sample[1:]) for sample in again["samples"]) >= 560


def test_a_new_baseline_accepts_the_new_level(alarmed):
    alarmed.commit([clear(new_baseline=True)], from_operator=True)
    assert not alarms(alarmed.commit(counts(560, 1100, HGB_UP)))
    (back,) = alarms(alarmed.commit(counts(1100, 1200)))
    assert back["findings"][0]["shift_pct"] < 0


@pytest.mark.parametrize(
    ("message", "from_operator", "reason"),
    [
        (clear(), False, "unknown kind"),
        (clear(alarm_id="an-earlier-one"), True, "no longer open"),
        (clear(analyzer="nx"), True, "no blood count has come from 'nx'"),
        (clear(author=" "), True, "author"),
    ],
)
def test_only_a_named_operator_clears_and_only_the_alarm_that_is_open(
    alarmed, message, from_operator, reason
):
    assert reason in alarmed.commit([message], from_operator)[0]["reason"]
    assert [alarm.id for alarm in open_alarms(state_of(alarmed))] == [alarmed.alarm["id"]]


def test_an_alarm_outlives_a_restart(alarmed, watched):
    alarmed.db.close()
    assert marked(Site(watched.folder, drift=SHORT).commit(counts(560, 561))) == [True]


def test_one_patient_children_and_controls_raise_no_alarm(watched):
    site = watched()
    odd = {"mcv": 0.7, "hct": 0.7, "mch": 0.7, "hgb": 0.7}
    for start, fields in (
        (500, {"patient_id": "P"}),
        (600, {"age_years": 2}),
        (700, {"specimen": "control"}),
    ):
        assert not alarms(site.commit(counts(start, start + 100, odd, **fields)))
    (alarm,) = alarms(site.commit(counts(800, 900, odd)))
    assert "S699" in alarm["samples"] and "S799" not in alarm["samples"]


def test_a_unit_whose_few_patients_keep_returning_is_watched():
    def visits(start, end, factors=None):
        return [counts(n, n + 1, factors, patient_id=f"P{n % 30}")[0] for n in range(start, end)]

    site = Site(drift=SHORT)
    assert not alarms(site.commit(visits(0, 800)))
    assert alarms(site.commit(visits(800, 900, HGB_UP)))


def test_a_list_that_lacks_its_start_says_so(watched):
    site = watched()
    site.commit(counts(500, 503, HGB_UP) + counts(503, 2700, age_years=2))
    (alarm,) = alarms(site.commit(counts(2700, 2750, HGB_UP)))
    numbers = [int(sample[1:]) for sample in alarm["samples"]]
    assert not alarm["samples_complete"]
    assert len(numbers) >= 2000 and numbers == list(range(numbers[0], numbers[-1] + 1))


def test_erased_samples_leave_every_list(alarmed):
    gone = {"S10", alarmed.alarm["samples"][-1], "S559"}
    state = state_of(alarmed)
    forget_samples(state, gone, 0)
    SqliteStorage(alarmed.db).write(state)
    stored = b"".join(value for space, _, value in alarmed.state() if space.startswith("drift."))
    # MessagePack puts a short text's length in the byte before it.
    present = {sample for sample in (*gone, "S11") if bytes([0xA0 + len(sample)]) + sample.encode() in stored}
    assert present == {"S11"}
    assert open_alarms(state_of(alarmed))[0].samples == [*alarmed.alarm["samples"][:-1], ERASED]


def test_an_analyzer_with_fewer_analytes_and_no_demographics_is_watched():
    site, bare = Site(drift=SHORT), {"age_years": None, "sex": None, "patient_id": None}
    absent = {"rdw": None, "mpv": None}
    assert not alarms(site.commit(counts(0, 600, absent, **bare)))
    assert alarms(site.commit(counts(600, 650, absent | HGB_UP, **bare)))


@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1, 800), min_size=1, max_size=40) | st.just(set(range(290, 500))))
def test_batching_changes_nothing_across_baseline_alarms_and_clearing(cuts):
    events = counts(0, 350) + counts(350, 400, HGB_UP) + counts(400, 420, device="other")
    events += [
        clear(),
        clear(note="twice"),
        *counts(420, 480, HGB_UP),
        clear(new_baseline=True),
        *counts(480, 800),
    ]
    whole, cut = Site(drift=SHORT), Site(drift=SHORT)
    expected = whole.commit(events, from_operator=True)
    assert len(alarms(expected)) == 2
    batches = [events[start:end] for start, end in pairwise([0, *sorted(cuts), len(events)])]
    assert [result for batch in batches for result in cut.commit(batch, from_operator=True)] == expected
    assert cut.state() == whole.state()
