"""An analyzer's course through the engine. The patients are simulated."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from hemogate.gateway.store.erasure import erase
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.drift.case_mix import COUNT, MCHC, trusted_levels
from hemogate.pipelines.drift.charts import patient_charts
from hemogate.pipelines.drift.measures import DriftMeter
from hemogate.pipelines.drift.monitor import ERASED, MONITORS, PATIENTS, WARDS, forget_samples, open_alarms
from hemogate.pipelines.drift.settings import DriftSettings
from hemogate.pipelines.quality.analyzer_record import analyzer_named
from hemogate.pipelines.state import State
from hemogate.simulators.events import Event
from tests.support.controls import CONTROLS, QualityBench
from tests.support.drifting import HGB_UP, MCV_UP, blood, counts, rounds
from tests.support.site import START, Site

SHORT = {"baseline_results": 300}
INPATIENTS = {"hgb": 0.87, "rbc": 0.87, "hct": 0.87, "wbc": 1.15, "plt": 0.8}


def clear(**fields):
    payload = {"analyzer": "xn", "author": "Ada", "at": START.isoformat()} | fields
    return Event("drift-clear", "console", json.dumps(payload).encode(), 0)


def resume():
    payload = {"analyzer": "xn", "author": "Ada", "decided_at": START.isoformat(), "reason": "serviced"}
    return Event("resume", "console", json.dumps(payload | {"may_clear_drift": True}).encode(), 0)


def asks(results):
    return [result for result in results if result.get("state") == "shift"]


def found(alarm):
    return {(finding["detector"], finding["analyte"]) for finding in alarm["findings"]}


def alarms(results):
    assert any("flags" in result for result in results), "no count was judged"
    return [result for result in results if result.get("state") == "alarm"]


def marked(results):
    return [
        any(flag["code"] == "drift" for flag in result["flags"]) for result in results if "flags" in result
    ]


def among(many, few):
    """`few`, spread evenly through `many`."""
    step = len(many) // len(few)
    return [each for n, one in enumerate(few) for each in (*many[n * step : (n + 1) * step], one)]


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
    last = int(alarm["samples"][-1][1:]) - 500
    assert 200 <= last < 230
    assert alarm["samples"] == [f"S{number}" for number in range(501 + last)][-len(alarm["samples"]) :]
    assert "S700" in alarm["samples"] and "S550" not in alarm["samples"] and alarm["samples_complete"]
    assert alarm["findings"][0]["analyte"] == "mchc" and alarm["findings"][0]["shift_pct"] > 2
    assert alarm["message"].startswith("xn has moved from its baseline: MCHC +")
    assert alarm["message"].endswith("HGB may read high, or else MCV, HCT or RBC low")
    assert marked(results) == [False] * last + [True] * (300 - last)
    assert {result["decision"] for result in results[results.index(alarm) :] if "flags" in result} == {"hold"}


def test_nothing_is_learned_under_an_alarm_even_once_the_bias_is_gone(alarmed):
    before = learned(alarmed)
    results = alarmed.commit(counts(560, 900))
    assert all(marked(results)) and not alarms(results)
    assert learned(alarmed) == before
    assert not any(marked(alarmed.commit(counts(900, 950, device="other"))))
    assert learned(alarmed) != before


def test_clearing_resumes_learning_and_keeps_the_baseline(alarmed):
    before = learned(alarmed)
    cleared, _ = alarmed.commit([clear(alarm_id=alarmed.alarm["id"], note="new lamp")], from_operator=True)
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


def test_infants_and_controls_raise_no_alarm(watched):
    site = watched()
    for start, fields in (
        (600, {"age_years": 0.5}),
        (700, {"specimen": "control"}),
    ):
        assert not alarms(site.commit(counts(start, start + 100, HGB_UP, **fields)))
    (alarm,) = alarms(site.commit(counts(800, 900, HGB_UP)))
    assert "S800" in alarm["samples"] and "S799" not in alarm["samples"]


def test_a_shift_that_case_mix_could_explain_asks_for_controls_and_holds_nothing(watched):
    site = watched()
    results = site.commit(counts(500, 900, INPATIENTS))
    (ask,) = asks(results)
    assert "which its patients could explain" in ask["message"] and not alarms(results)
    assert "hold" not in {result.get("decision") for result in results} and not any(marked(results))
    assert analyzer_named(state_of(site), "xn").standing == "controls_asked"
    site.commit([clear()], from_operator=True)
    assert not asks(site.commit(counts(900, 1100, INPATIENTS)))
    assert alarms(
        site.commit(counts(1100, 1150, INPATIENTS | {"hgb": 0.87 * 1.05, "mch": 1.05, "mchc": 1.05}))
    )


def test_learning_pauses_only_while_an_unanswered_shift_lasts(watched):
    site = watched()
    assert asks(site.commit(counts(500, 600, INPATIENTS)))
    before = learned(site)
    site.commit(counts(600, 620, INPATIENTS))
    assert learned(site) == before
    site.commit(counts(620, 900))
    assert learned(site) != before


def test_an_unanswered_request_does_not_hide_the_next_shift(watched):
    site = watched()
    assert asks(site.commit(counts(500, 600, INPATIENTS) + counts(600, 1000)))
    (second,) = asks(site.commit(counts(1000, 1100, {"mpv": 1.15})))
    assert found(second) == {("ewma", "mpv")}


def test_old_specimens_have_their_own_level_and_are_still_watched(watched):
    site, swollen = watched(), {"mcv": 1.05, "hct": 1.05, "mchc": 1 / 1.05}
    assert not alarms(site.commit(counts(500, 750, swollen, specimen_age_hours=30)))
    assert alarms(site.commit(counts(750, 800, swollen | HGB_UP | {"mchc": 1}, specimen_age_hours=30)))


def test_a_few_very_odd_patients_in_a_row_stop_nothing(watched):
    assert not alarms(watched().commit(counts(500, 504, dict.fromkeys(HGB_UP, 0.8)) + counts(504, 520)))


def test_a_slow_drift_is_not_absorbed(watched):
    creeping = [
        counts(500 + n, 501 + n, {name: factor ** (n / 1000) for name, factor in HGB_UP.items()}, ward="A")[0]
        for n in range(1000)
    ]
    assert alarms(watched().commit(creeping))


def test_a_known_wards_patients_ask_for_nothing(watched):
    results = watched().commit(counts(500, 900, INPATIENTS, ward="ICU"))
    assert not asks(results) and not alarms(results)


def test_a_wards_own_mchc_is_no_fault_and_a_bias_on_top_of_it_is(watched):
    site, renal = watched(), counts(2000, 2250, MCV_UP, ward="Renal")
    assert not alarms(site.commit(among(counts(500, 1500), renal) + counts(1500, 1700, MCV_UP, ward="Renal")))
    assert alarms(
        site.commit(counts(1700, 1820, {name: factor**2 for name, factor in MCV_UP.items()}, ward="renal "))
    )


@pytest.mark.parametrize("factors", [HGB_UP, MCV_UP])
@pytest.mark.parametrize("seen_before", [0, 5])
def test_a_new_ward_does_not_learn_a_bias_as_its_level(watched, factors, seen_before):
    site = watched()
    assert alarms(
        site.commit(counts(500, 500 + seen_before, ward="New") + counts(510, 570, factors, ward="New"))
    )


def test_what_a_new_ward_learned_before_a_repair_is_dropped(watched):
    site = watched()
    assert alarms(site.commit(counts(500, 540, HGB_UP, ward="New")))
    site.commit([clear()], from_operator=True)
    assert not alarms(site.commit(counts(540, 545, ward="New")))
    wards = state_of(site).get(WARDS, "xn")
    assert 0 < wards.levels[wards.places["new"], COUNT, MCHC] <= 5


def test_a_bias_that_begins_as_a_ward_has_its_200_patients_is_not_accepted(watched):
    site = watched()
    assert alarms(site.commit(counts(500, 696, ward="New") + counts(696, 740, HGB_UP, ward="New")))
    wards = state_of(site).get(WARDS, "xn")
    ward = wards.levels[wards.places["new"]]
    assert ward[COUNT, MCHC] > 200 and not trusted_levels(ward, 0).any()


@pytest.mark.parametrize("factors", [dict.fromkeys(HGB_UP, 1.3), dict.fromkeys(HGB_UP, 0.6), {"rbc": 1.3}])
def test_a_bias_so_gross_that_every_count_is_held_stops_it(watched, factors):
    (alarm,) = alarms(watched().commit(counts(500, 520, factors)))
    assert "S500" in alarm["samples"]


def test_lipemic_tubes_stop_nothing_and_are_not_remembered(watched):
    site, lipemic = watched(), counts(2000, 2030, dict.fromkeys(HGB_UP, 1.3))
    assert not alarms(site.commit(among(counts(500, 800), lipemic)))
    remembered = {key.split()[0] for key, _ in state_of(site).scan(PATIENTS)}
    assert "P500" in remembered and "P2000" not in remembered


def test_one_tube_run_often_under_new_ids_stops_nothing(watched):
    values = blood(0, {"mch": 1.04})
    assert not alarms(watched().commit(counts(500, 540, values=values)))


@pytest.mark.parametrize(("analyte", "index"), [("rbc", "hct"), ("mch", "mch")])
def test_indices_that_disagree_stop_it(watched, analyte, index):
    (alarm,) = alarms(watched().commit(counts(500, 560, {analyte: 1.04})))
    assert ("arithmetic", index) in found(alarm)


def test_rows_with_no_time_are_not_watched(watched):
    site = watched()
    before = [row for row in site.state() if row[0].startswith("drift.")]
    results = site.commit(counts(500, 700, HGB_UP, measured_at=None, undated=True))
    assert marked(results) == [False] * 200 and not asks(results)
    assert [row for row in site.state() if row[0].startswith("drift.")] == before


@pytest.fixture
def unit():
    """A unit with 60 patients, who are counted daily. It has no baseline yet."""
    site = Site()
    assert not alarms(site.commit(rounds([1, 2, 3])))
    return site


DILUTED = dict.fromkeys(("hgb", "rbc", "hct"), 0.88)


@pytest.mark.parametrize(
    ("factors", "analyte"), [(MCV_UP, "mcv"), (HGB_UP, "mch"), (DILUTED, "hgb"), ({"plt": 1.3}, "plt")]
)
def test_the_same_patients_changes_stop_it(unit, factors, analyte):
    (alarm,) = alarms(unit.commit(rounds([4], factors=factors)))
    assert found(alarm) == {("same_patients", analyte)}


@pytest.mark.parametrize(
    "harmless",
    [
        pytest.param({"days": [4], "factors": DILUTED, "ward": "Surgery"}, id="one ward after surgery"),
        pytest.param({"days": [3], "factors": DILUTED, "hours": 4}, id="hours later"),
        pytest.param({"days": [4], "factors": MCV_UP, "specimen_age_hours": 30}, id="swollen cells"),
        pytest.param(
            {"days": [40], "factors": {"mcv": 1.06, "hct": 1.06, "mchc": 1 / 1.06}}, id="months later"
        ),
        pytest.param({"days": [4], "factors": MCV_UP, "patient_authority": "B"}, id="another hospital's ids"),
    ],
)
def test_changes_that_say_nothing_of_the_analyzer(unit, harmless):
    assert not alarms(unit.commit(rounds(**harmless)))


def test_one_patients_transfusion_is_no_change_of_the_analyzer(unit):
    smaller = dict.fromkeys(("mcv", "mch", "hct", "hgb"), 0.88)
    assert not alarms(unit.commit(rounds([3 + hour / 24 for hour in range(1, 40)], 1, smaller)))


def test_two_analyzers_that_differ_do_not_stop_each_other(unit):
    assert not alarms(unit.commit(rounds([4, 5, 6], factors=HGB_UP, device="other") + rounds([7])))


def test_a_childrens_hospital_is_watched_by_its_patients_changes():
    site = Site()
    assert not alarms(site.commit(rounds([1, 2, 3], age_years=6)))
    assert alarms(site.commit(rounds([4], factors=MCV_UP, age_years=6)))


def test_controls_that_pass_end_the_stop():
    bench = QualityBench()
    bench.controls(3, device="xn")
    sent = [
        each._replace(offset_seconds=bench.clock)
        for each in rounds([0.1, 0.2, 0.3]) + rounds([0.4], factors=MCV_UP)
    ]
    (alarm,) = alarms(bench.commit(sent))
    bench.wait(10)
    bench.controls(device="xn")
    results = bench.commit(each._replace(offset_seconds=bench.clock) for each in rounds([0.5]))
    (cleared,) = (result for result in results if result.get("state") == "cleared")
    assert (cleared["alarm_id"], cleared["author"]) == (alarm["id"], "controls") and not any(marked(results))


def test_controls_that_show_the_same_shift_do_not_end_the_stop():
    bench = QualityBench()
    bench.controls(3, device="xn")
    sent = rounds([0.1, 0.2, 0.3]) + rounds([0.4], factors=MCV_UP)
    assert alarms(bench.commit(each._replace(offset_seconds=bench.clock) for each in sent))
    bench.wait(10)

    def stops_after(level, factor):
        answer = bench.control(level, "xn", hct=CONTROLS[level]["hct"] * factor)
        return bool(analyzer_named(state_of(bench), "xn").stop), [flag["message"] for flag in answer["flags"]]

    said = ["MCV reads 3.0% high, as in patients' results, so the stop for drift stands"]
    assert [stops_after(level, 1.03) for level in "123"] == [(True, said)] * 3
    # One level that passes by chance between them counts for nothing.
    assert [stops_after("1", 1), stops_after("2", 1.03)] == [(True, []), (True, said)]
    assert [stops_after("3", 0.98), stops_after("1", 1.005)] == [(True, []), (False, [])]


def test_controls_first_run_during_the_stop_say_that_they_need_targets():
    bench = QualityBench()
    sent = rounds([0.1, 0.2, 0.3]) + rounds([0.4], factors=MCV_UP)
    assert alarms(bench.commit(each._replace(offset_seconds=bench.clock) for each in sent))
    bench.wait(10)
    for level in "1212":
        assert [flag["code"] for flag in bench.control(level, "xn")["flags"]] == ["qc.no_targets"]
    assert analyzer_named(state_of(bench), "xn").stop


def test_nothing_enters_the_baseline_while_a_control_has_failed():
    bench = QualityBench()
    bench.controls(3, device="xn")
    assert bench.status(device="xn", hgb=15) == "fail"
    bench.commit(counts(0, 30, HGB_UP))
    monitor = bench.rows(MONITORS)["xn"]
    assert (monitor.position, monitor.collected, monitor.evidence.results) == (30, 0, 0)


def test_a_repair_is_not_taken_for_a_fault():
    """The results from before a suspension were biased. Sound ones must not be compared with them."""
    bench = QualityBench()
    bench.commit(rounds([1, 2, 3], factors=MCV_UP))
    bench.about("suspend", "xn")
    bench.about("resume", "xn")
    assert not alarms(bench.commit(rounds([4, 5])))


@pytest.mark.parametrize("named", [True, False])
def test_one_patient_sampled_often_stops_nothing(watched, named):
    """Their MCHC is low, and a transfusion changes their cells."""
    odd = {"mchc": 0.92, "mch": 0.92, "hgb": 0.92}
    after = {"mchc": 0.92, "mcv": 0.9, "hct": 0.9, "mch": 0.83, "hgb": 0.83}
    fields = {} if named else {"patient_id": None}
    visits = [rounds([hour / 24], 1, after if hour > 20 else odd, **fields)[0] for hour in range(1, 90)]
    assert not alarms(watched().commit(visits))


def test_a_stop_that_is_ended_elsewhere_is_announced_and_watched_afresh(alarmed):
    alarmed.commit([resume()], from_operator=True)
    assert not open_alarms(state_of(alarmed))
    (cleared,) = alarmed.tick(1)
    assert (cleared["state"], cleared["author"], cleared["alarm_id"]) == (
        "cleared",
        "Ada",
        alarmed.alarm["id"],
    )
    assert not alarmed.tick(2)
    assert not any(marked(alarmed.commit(counts(560, 660))))


def test_the_look_back_starts_before_the_bias(watched):
    site = watched()
    timed = [
        each._replace(offset_seconds=n) for n, each in enumerate(counts(500, 700) + counts(700, 760, HGB_UP))
    ]
    (alarm,) = alarms(site.commit(timed))
    since = analyzer_named(state_of(site), "xn").stop.since.received_at - START.timestamp()
    assert 100 <= since <= 200 and alarm["samples"][0] == f"S{500 + since:.0f}"


def test_the_charts_and_metrics_show_what_stopped_it(alarmed):
    settings, state = DriftSettings(**SHORT), state_of(alarmed)
    charts = patient_charts(state, "xn", settings)
    by_name = {(series.detector, series.analyte): series for series in charts.series}
    stopping = by_name["mchc_for_mcv", "mchc"]
    assert charts.baseline_share == 1 and stopping.stops and not by_name["bull", "mcv"].stops
    assert abs(stopping.points[0].value) < 50 and max(point.value for point in stopping.points) >= 90
    metrics = {(measure.name, *labels): value for measure, labels, value in DriftMeter(settings).read(state)}
    assert (
        metrics["drift_alarm", "xn"] == 1
        and metrics["drift_evidence_ratio", "xn", "mchc_for_mcv", "mchc"] >= 0.9
    )
    assert (
        metrics["drift_shift_ratio", "xn", "ewma", "mchc"]
        > metrics["drift_limit_ratio", "xn", "ewma", "mchc"]
    )
    assert patient_charts(state, "nx", settings) is None


def test_an_alarm_from_a_store_of_format_1_asks_for_controls_and_can_be_cleared():
    """The rows are what that release kept after `counts(0, 400) + counts(400, 430, HGB_UP)`."""
    site = Site(drift=SHORT)
    rows = msgpack.decode(Path(__file__).with_name("format_1.msgpack").read_bytes())
    site.db.executemany("INSERT INTO state VALUES (?, ?, NULL, NULL, ?)", rows)
    (alarm,) = open_alarms(state_of(site))
    assert "S400" in alarm.samples
    assert not any(marked(site.commit(counts(430, 431, age_years=0.5) + counts(431, 450))))
    assert analyzer_named(state_of(site), "xn").asked.message == alarm.message
    assert site.commit([clear(alarm_id=alarm.id)], from_operator=True)[0]["state"] == "cleared"
    assert asks(site.commit(counts(450, 500, {"plt": 1.3})))
    assert not alarms(site.commit(counts(500, 800)))
    assert alarms(site.commit(counts(800, 850, HGB_UP)))


def test_erasure_takes_the_patients_last_result_and_the_recent_counts(tmp_path):
    site = Site(tmp_path)
    site.commit(rounds([1], 2, patient_authority="A") + rounds([1], 1, hours=1, patient_authority="B"))
    erase(site.db, "P0", ["cbc"], "Ada", 0, "B")
    assert [key[:4] for key, _ in state_of(site).scan(PATIENTS)] == ["P0\x1fA", "P1\x1fA"]
    assert np.isnan(state_of(site).get(MONITORS, "xn").evidence.recent_counts).all()
    expiring = site.db.execute("SELECT count(touched_at) FROM state WHERE space = ?", (PATIENTS.name,))
    assert expiring.fetchone() == (2,)


def test_a_list_that_lacks_its_start_says_so(watched):
    site = watched()
    site.commit(counts(500, 506, HGB_UP) + counts(506, 2700, age_years=0.5))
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


@settings(max_examples=4, phases=[Phase.generate])
@given(cuts=st.sets(st.integers(1, 980), min_size=1, max_size=40) | st.just(set(range(290, 500))))
def test_batching_changes_nothing_across_baseline_alarms_and_clearing(cuts):
    events = counts(0, 350) + counts(350, 400, HGB_UP) + counts(400, 420, device="other")
    events += [
        *rounds([1, 2], device="other", ward="A"),
        *rounds([3], factors=INPATIENTS, device="other", ward="B"),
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
