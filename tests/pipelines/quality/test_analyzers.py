"""What stops an analyzer, and what ends a stop."""

import json
from itertools import groupby
from random import Random

import pytest

from hemogate.gateway.store import quality
from hemogate.simulators.events import Event
from tests.support.bench import CRITICAL_PLT, Refused, at, codes
from tests.support.controls import CLEAN_BLANK, CONTROLS, QualityBench, control
from tests.support.site import Site, cbc, traffic


@pytest.fixture
def bench():
    bench = QualityBench()
    assert bench.controls(2) == 3 * ["no_target"] + 3 * ["pass"]
    return bench


def record(bench):
    return quality.analyzers(bench.db)["xn-1"]


def holds(bench, **fields):
    """What the next patient's count is held for."""
    answer = bench.patient(**fields)
    held = [flag["code"] for flag in answer["flags"] if flag["action"] == "hold"]
    assert answer["decision"] == ("hold" if held else "release")
    return held


def test_a_failed_control_stops_its_analyzer_until_each_failed_level_passes(bench):
    assert [bench.status("1", hgb=9), bench.status("2"), bench.status("3", hgb=24)] == [
        "fail",
        "pass",
        "fail",
    ]
    assert holds(bench) == ["qc.control"] and holds(bench, device="xn-2") == []
    assert [bench.status("2"), bench.status("1")] == ["pass", "pass"]
    assert holds(bench) == ["qc.control"]
    assert bench.status("3") == "pass"
    assert holds(bench) == []


def test_a_stopped_analyzers_critical_values_fire_and_nothing_is_verified(bench):
    bench.control(hgb=18)
    critical, plain = bench.patient(CRITICAL_PLT), bench.patient()
    assert (critical["decision"], critical["critical"], bench.state_of(critical)[1]) == (
        "hold",
        True,
        "critical",
    )
    assert {name for name, value in bench.reports(critical)[0].values.items() if value is not None} == {"plt"}
    with pytest.raises(Refused, match="xn-1 is stopped"):
        bench.act("verify", plain, reason="It looks right")


def test_a_person_cannot_stand_in_for_a_control(bench):
    failed = bench.control(hgb=18)
    with pytest.raises(Refused, match="level 2 must pass"):
        bench.about("resume", may_clear_drift=True)
    bench.about("suspend")
    bench.about("resume")
    bench.about("exclude-control", run=failed["qc"]["run"])
    assert holds(bench) == ["qc.control"]


@pytest.mark.parametrize(
    "fields",
    [
        {"values": {"wbc": 7.0, "plt": 230}},
        {"measured_at": at(0)},
        {"measured_at": None, "undated": True},
        {"processing": "training"},
        {"control": {"lot": "L7", "level": "2", "expires": "2027-01-01"}},
        {"control": {"lot": "new", "level": "2"}},
    ],
    ids=["without the analyte", "sent late", "undated", "training", "expired", "a lot with no targets"],
)
def test_a_control_that_proves_nothing_ends_no_stop(bench, fields):
    bench.control(hgb=18)
    for seq in range(3):
        assert bench.status(fields=fields | {"seq": seq}) != "fail"
    assert holds(bench) == ["qc.control"]


def test_a_control_that_was_run_before_the_failure_says_why_it_ends_no_stop(bench):
    bench.control(hgb=18)
    assert codes(bench.control(fields={"measured_at": at(0)})) == ["qc.early"]


@pytest.mark.parametrize(("hours_ahead", "then"), [(1, 0), (1, -0.2), (24, -1), (24 * 365, 5)])
def test_a_stop_can_end_after_the_analyzers_clock_is_put_right(bench, hours_ahead, then):
    assert bench.status(hgb=18, fields={"measured_at": at(hours_ahead)}) == "fail"
    bench.wait(then)
    bench.control()
    assert holds(bench) == []


def test_one_count_with_a_wild_date_is_held_and_stops_nothing(bench):
    assert holds(bench, measured_at=at(24 * 365)) == ["qc.date"] and holds(bench) == []


def test_a_background_that_lacks_what_failed_says_so(bench):
    bench.blank(plt=60)
    [flag] = bench.blank(plt="----")["flags"]
    assert flag["message"] == "The analyzer stays stopped. A background count must pass in PLT."


def test_an_analyzer_is_not_said_to_be_in_control_before_a_control_is_compared():
    bench = QualityBench()
    assert [bench.control() and record(bench).standing for _ in range(2)] == ["no_target", "in_control"]


def test_an_analyzer_that_runs_only_an_expired_lot_is_gated():
    bench = QualityBench()
    for _ in range(2):
        bench.control(fields={"control": {"lot": "L7", "level": "2", "expires": "2026-01-01"}})
        bench.wait(13)
    assert holds(bench) == ["qc.overdue"]


def test_a_count_measured_during_a_stop_is_held_though_it_comes_after(bench):
    bench.control(hgb=18)
    during = bench.now()
    bench.control()
    assert holds(bench, measured_at=during) == ["qc.late"] and holds(bench) == []


@pytest.mark.parametrize("dirty", [{"plt": 60}, {"hgb": 0.5}, {"wbc": "++++"}])
def test_a_high_background_stops_until_a_background_passes(bench, dirty):
    assert bench.blank()["qc"]["status"] == "pass"
    assert bench.blank(**dirty)["qc"]["status"] == "fail"
    bench.controls()
    assert holds(bench) == ["qc.background"]
    bench.blank()
    assert holds(bench) == []


def test_a_day_without_controls_warns_and_then_stops(bench):
    bench.wait(21)
    assert codes(bench.patient()) == []
    bench.wait(2)
    warned = bench.patient()
    assert (warned["decision"], codes(warned)) == ("release", ["qc.due"])
    bench.wait(2)
    assert holds(bench) == ["qc.overdue"]
    bench.control(fields={"measured_at": at(-1)})
    assert holds(bench) == ["qc.overdue"]
    bench.control()
    assert codes(bench.patient()) == []


def test_the_gateways_clock_warns_and_stops_an_idle_analyzer(bench):
    states = [[each["state"] for each in bench.tick(3600 * hours)] for hours in (21, 23, 23.5, 25, 26)]
    assert states == [[], ["controls_due"], [], ["stopped"], []]
    assert holds(bench) == ["qc.overdue"]


@pytest.mark.parametrize(("hours", "held"), [(8, ["qc.overdue"]), (0, [])])
def test_the_time_between_controls_is_a_setting(hours, held):
    bench = QualityBench(quality={"control_hours": hours})
    bench.control()
    bench.wait(9 if hours else 900)
    assert holds(bench) == held


def test_an_analyzer_that_never_sent_a_control_is_not_gated():
    bench = QualityBench()
    bench.blank()
    bench.wait(100)
    assert holds(bench) == [] and bench.tick(100 * 3600) == []
    assert record(bench).standing == "no_controls"


def test_rows_without_a_time_are_not_watched():
    bench, undated = QualityBench(), {"measured_at": None, "undated": True}
    assert [bench.status(hgb=hgb, fields=undated) for hgb in (12.5, 18)] == ["no_target", "no_target"]
    assert holds(bench, **undated) == [] and record(bench).standing == "no_controls"


def test_drift_stops_until_two_levels_pass(bench):
    bench.shift(stops=True)
    assert holds(bench) == ["drift"]
    bench.control("1"), bench.control("1")
    assert holds(bench) == ["drift"]
    bench.control("2")
    assert holds(bench) == [] and record(bench).shift_ending.author is None


def test_controls_that_warn_do_not_end_a_drift_stop(bench):
    for level, values in CONTROLS.items():
        bench.enter_targets(level, plt={"mean": values["plt"], "sd": 4})
    bench.shift(stops=True)
    assert [bench.status("2", plt=230 + 14), bench.status("3", plt=550 + 14)] == ["warn", "warn"]
    assert holds(bench) == ["drift"]


def test_only_a_supervisor_clears_drift_by_hand(bench):
    bench.shift(stops=True)
    with pytest.raises(Refused, match="ask a supervisor"):
        bench.about("resume")
    bench.about("resume", may_clear_drift=True, reason="The lamp was changed")
    ended = record(bench).last_stop.causes[0].ended
    assert holds(bench) == [] and (ended.author, ended.reason) == ("Ana", "The lamp was changed")


def test_a_shift_that_case_mix_could_explain_asks_for_controls_and_stops_nothing(bench):
    bench.shift(stops=False)
    assert codes(bench.patient()) == [] and record(bench).standing == "controls_asked"
    bench.controls()
    assert record(bench).standing == "in_control"


@pytest.mark.parametrize("name", ["xn-1", "*"])
def test_a_suspension_lasts_until_a_person_resumes(bench, name):
    bench.about("suspend", name)
    bench.controls()
    assert holds(bench) == ["qc.suspended"]
    assert holds(bench, device="new") == (["qc.suspended"] if name == "*" else [])
    bench.about("resume", name)
    assert holds(bench) == []


def test_results_and_state_do_not_depend_on_batching():
    random, events, hours = Random(5), [], 0
    for number in range(250):
        hours += random.choice([0.01] * 30 + [23, 3])
        if (draw := random.random()) < 0.25:
            level = random.choice("123")
            sent = control(level, at(hours), hgb=CONTROLS[level]["hgb"] * random.choice([1] * 9 + [1.5]))
        elif draw < 0.32:
            sent = cbc(
                CLEAN_BLANK | {"plt": random.choice([1, 1, 50])}, specimen="blank", measured_at=at(hours)
            )
        else:
            sent = cbc(sample_id=f"2701020{number:04}", measured_at=at(hours))
        events.append(Event("cbc", f"xn-{random.randrange(2)}", json.dumps(sent).encode(), number))
    outcomes = []
    for size in (1, 7, 250):
        site = Site()
        results = [
            each for start in range(0, 250, size) for each in site.commit(events[start : start + size])
        ]
        outcomes.append(
            (results, [row for row in site.state() if row[0].startswith(("analyzers", "controls"))])
        )
    assert outcomes[0] == outcomes[1] == outcomes[2]
    seen = {flag["code"] for each in outcomes[0][0] for flag in each.get("flags", ())}
    assert seen >= {"qc.control", "qc.background", "qc.overdue", "qc.due"}
    assert {each["state"] for each in outcomes[0][0] if "causes" in each} >= {"stopped", "in_control"}


def test_an_analyzers_own_word_that_a_control_failed_stops_it(bench):
    assert bench.status(fields={"alarms": ["CONTROL FAILED RDW ABOVE TOLERANCE"]}) == "fail"
    assert holds(bench) == ["qc.control"]


def test_the_simulated_fault_stops_one_analyzer_and_its_repair_ends_the_stop():
    results = Site().commit(traffic("cbc", 400, devices=2, faults=True, controls=True))
    states = [(each["analyzer"], each["state"]) for each in results if "causes" in each]
    assert [state for name, state in states if name == "analyzer-1"] == ["no_target", "in_control"]
    assert [state for state, _ in groupby(state for name, state in states if name == "analyzer-2")] == [
        "no_target", "stopped", "in_control",
    ]  # fmt: skip


def test_an_old_control_that_is_sent_again_does_not_set_the_time_back(bench):
    bench.control(fields={"measured_at": at(-30)})
    assert holds(bench) == []
