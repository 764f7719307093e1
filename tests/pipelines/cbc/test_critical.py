"""Critical limits by age, sex and ward, calls about repeats, and the version of the limits."""

import pytest
from pydantic import ValidationError

from hemogate.pipelines.cbc.settings import CbcSettings
from tests.support.bench import Bench, Refused, codes, with_hgb
from tests.support.orders import Lab, adt
from tests.support.site import NORMAL

ONCOLOGY = {"critical": [{"ward": ["onc*", "BMT 2"], "low": {"plt": 10}}]}
POLICY = {"critical": [{"repeat_hours": {"plt": 24}}]}


def days(count):
    return {"age_years": round(count / 365.25, 4)}


def is_critical(values, settings=None, **fields):
    return Bench(cbc=settings or {}).run(values, **fields)["critical"]


@pytest.mark.parametrize(("name", "limit"), [("hgb", 10), ("hct", 30), ("plt", 50)])
def test_a_newborns_low_limit(name, limit):
    assert is_critical({name: limit - 0.1}, **days(0)) and is_critical({name: limit - 0.1}, **days(27))
    assert not is_critical({name: limit}, **days(3))
    assert not is_critical({name: limit - 0.1}, **days(28))
    assert not is_critical({name: limit - 0.1}, age_years=None)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (days(2), days(3)),
        (days(2), {}),
        ({"birth_date": "2026-12-31"}, {}),
        ({}, {"birth_date": "2026-12-31"}),
    ],
)
def test_a_three_day_old_is_critical_wherever_the_age_was_stated(first, second):
    bench, unknown = Bench(), {"age_years": None}
    bench.run(with_hgb(11, plt=60), 0, sample_id="first", **unknown | first)
    answer = bench.run(with_hgb(8.2, plt=32), 20, **unknown | second)
    assert (answer["critical"], answer["marks"]["hgb"], answer["marks"]["plt"]) == (True, "LL", "LL")
    assert bench.state_of(answer) == ("review", "critical")


def test_a_sites_stricter_limit_for_everybody_holds_for_newborns():
    assert is_critical({"plt": 55}, {"critical_low": {"plt": 60}}, **days(3))
    own = {"critical_low": {"plt": 60}, "newborn_critical_low": {"plt": 30}}
    assert not is_critical({"plt": 35}, own, **days(3))
    assert is_critical({"hgb": 9}, own, **days(3))


@pytest.mark.parametrize(
    ("ward", "critical"), [("ONC4", False), (" bmt\xa02 ", False), ("4B", True), (None, True)]
)
def test_a_wards_limit(ward, critical):
    assert is_critical({"plt": 15}, ONCOLOGY, ward=ward) == critical
    assert is_critical({"plt": 9}, ONCOLOGY, ward=ward)


def test_only_a_row_that_names_the_age_loosens_a_newborns_limit():
    assert is_critical({"plt": 32}, ONCOLOGY, ward="ONC4", **days(3))
    row = {"ward": "NICU", "age_below": "4 weeks", "low": {"plt": 25}}
    assert not is_critical({"plt": 32}, {"critical": [row]}, ward="NICU", **days(3))
    assert is_critical(
        {"plt": 70}, {"critical": [{"ward": "NICU", "low": {"plt": 80}}]}, ward="NICU", **days(3)
    )


def test_what_is_not_known_of_a_patient_never_loosens_a_limit():
    rows = [
        {"sex": "F", "high": {"hgb": 18}, "low": {"hgb": 6}},
        {"age_from": 18, "low": {"plt": 10, "wbc": 3}},
    ]
    site = {"critical": rows}
    assert [is_critical({"hgb": 19}, site, sex=sex) for sex in ("F", "M", None)] == [True, False, True]
    assert [is_critical({"hgb": 6.5}, site, sex=sex) for sex in ("F", "M", None)] == [False, True, True]
    assert [is_critical({"plt": 15}, site, age_years=age) for age in (9, 50, None)] == [True, False, True]
    assert [is_critical({"wbc": 2.5}, site, age_years=age) for age in (9, 50, None)] == [False, True, True]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"low": {"hgb": 70}}, "not a possible HGB"), ({"high": {"thrombo": 900}}, "not an analyte"),
        ({"repeat_hours": {"plt": 999}}, "168"), ({"wards": "ICU"}, "wards"),
        ({"low": {"hgb": 21}}, "not below its high one"), ({"ward": "ONC*", "high": {"plt": 10}}, "not below"),
        ({"low": {"neut_abs": 500}}, "every healthy person's NEUT# is below 500"), ({"ward": "ICU"}, "a row needs"),
        ({"repeat_hours": {"mcv": 24}}, "no critical limit"), ({"repeat_hours": 24}, "for each analyte"),
        ({"ward": "A, B"}, "write several"), ({"ward": ""}, "is empty"), ({"ward": []}, "name a ward"),
    ],
)  # fmt: skip
def test_a_mistake_in_a_row_is_named(row, cause):
    with pytest.raises(ValidationError, match=cause):
        CbcSettings(critical=[row])


@pytest.mark.parametrize(
    ("fields", "entered", "name", "needs_call"),
    [
        (days(3), {"plt": 40}, "plt", True), ({}, {"plt": 40}, "plt", False), ({}, {"plt": 15}, "plt", True),
        ({"ward": "ONC4"}, {"plt": 15}, "plt", False), ({}, {"neut_pct": 5}, "neut_abs", True),
    ],
)  # fmt: skip
def test_a_persons_value_meets_the_same_limits(fields, entered, name, needs_call):
    bench = Bench(cbc=ONCOLOGY)
    answer = bench.run(NORMAL | {"plt": 80}, **fields)
    if needs_call:
        with pytest.raises(Refused, match="nobody has been told"):
            bench.act("verify", answer, values=entered, reason="Counted by hand")
    bench.act("verify", answer, values=entered, reason="Counted by hand", told="Dr Lee" * needs_call)
    assert bench.reports(answer)[-1].marks[name] == ("LL" if needs_call else "L")


def called(settings=None, **fields):
    bench = Bench(cbc=settings or {})
    first = bench.run(NORMAL | {"plt": 15}, sample_id="first", **fields)
    bench.act("acknowledge", first, told="Dr Lee")
    return bench, first


def test_a_repeat_shows_the_earlier_call_and_by_default_needs_its_own():
    bench, _ = called()
    repeat = bench.run(NORMAL | {"plt": 14}, 6)
    (note,) = [flag["message"] for flag in repeat["flags"] if flag["code"] == "called.plt.low"]
    assert note == "PLT 15 in a tube 6 h earlier was called by Ana to Dr Lee"
    assert bench.state_of(repeat) == ("review", "critical")


def test_under_a_policy_a_repeat_is_verified_without_a_call_and_does_not_renew_the_first():
    bench, _ = called(POLICY)
    repeat = bench.run(NORMAL | {"plt": 14}, 23)
    assert (repeat["critical"], repeat["decision"], bench.tube(repeat).queue) == (True, "review", "review")
    with pytest.raises(Refused, match="nobody has been told"):
        bench.act("verify", repeat, values={"plt": 2}, reason="Counted by hand")
    bench.act("verify", repeat)
    assert (bench.sent(repeat)[-1], bench.reports(repeat)[-1].marks) == ("final", {"plt": "LL"})
    assert "called by Ana to Dr Lee. By the site's policy, PLT needs no" in bench.reports(repeat)[-1].flags[0]
    assert bench.tube(bench.run(NORMAL | {"plt": 14}, 24, sample_id="third")).queue == "critical"


@pytest.mark.parametrize(
    ("values", "fields"),
    [
        ({"plt": 9}, {}), ({"plt": "<5"}, {}), ({"plt": 14, "wbc": 1}, {}), ({"plt": 14}, {"ward": "ICU"}),
        ({"plt": 14}, {"patient_id": "P2"}), ({"plt": 14}, {"hours": -1}),
    ],
)  # fmt: skip
def test_no_policy_saves_a_call_that_has_news(values, fields):
    bench, _ = called(POLICY, ward="4B")
    assert bench.tube(bench.run(NORMAL | values, **{"hours": 6, "ward": "4B"} | fields)).queue == "critical"


@pytest.mark.parametrize("undone_by", ["withdraw", "assign", "cancel"])
def test_a_call_that_no_longer_stands_answers_for_no_repeat(undone_by):
    bench, first = called(POLICY)
    fields = {
        "withdraw": {"entry": bench.tube(first).events[-1].id},
        "assign": {"patient_id": "P2"},
        "cancel": {},
    }
    bench.act(undone_by, first, reason="A mistake", **fields[undone_by])
    repeat = bench.run(NORMAL | {"plt": 14}, 6)
    assert (bench.tube(repeat).queue, "called.plt.low" in codes(repeat)) == ("critical", False)


def test_a_repeat_that_is_assigned_to_another_patient_needs_a_call():
    bench, _ = called(POLICY)
    repeat = bench.run(NORMAL | {"plt": 14}, 6)
    bench.act("assign", repeat, patient_id="P2")
    assert bench.tube(repeat).queue == "critical"
    assert [flag.called_before for flag in bench.tube(repeat).runs[0].criticals] == [False]
    assert "Dr Lee" not in str(bench.reports(repeat)[-1])
    with pytest.raises(Refused, match="nobody has been told"):
        bench.act("verify", repeat)


@pytest.mark.parametrize(("entered", "then"), [(150, 14), (19, 13)])
def test_a_call_answers_only_for_the_value_that_was_reported(entered, then):
    bench, first = called(POLICY)
    bench.act("verify", first, values={"plt": entered}, reason="Clumps", told="Dr Lee")
    assert bench.tube(bench.run(NORMAL | {"plt": then}, 6)).queue == "critical"


@pytest.mark.parametrize(
    ("name", "values", "queue"),
    [
        ("plt", (9, 21, 18), "critical"), ("plt", (9, 19, 9), "critical"), ("plt", (9, 10, 9), "review"),
        ("neut_abs", (0.3, 0.9, 0.3), "critical"), ("neut_abs", (0.3, 0.3, 0.3), "review"),
        ("plt", (9, 4), "critical"), ("wbc", (0.4, 0.1), "critical"),
    ],
)  # fmt: skip
def test_a_relapse_and_a_halving_need_a_call(name, values, queue):
    bench = Bench(cbc={"critical": [{"repeat_hours": {name: 24}}]})
    bench.act("acknowledge", bench.run({name: values[0]}), told="Dr Lee")
    answers = [bench.run({name: value}, n, sample_id=f"tube {n}") for n, value in enumerate(values[1:], 1)]
    assert bench.tube(answers[-1]).queue == queue


def test_a_call_about_a_tube_that_is_held_answers_for_no_repeat():
    bench = Bench(cbc=POLICY)
    bench.act("acknowledge", bench.run(NORMAL | {"plt": 15, "wbc": "----"}, sample_id="first"), told="Dr Lee")
    assert bench.tube(bench.run(NORMAL | {"plt": 15}, 6)).queue == "critical"


def test_a_count_that_may_be_anothers_needs_a_call():
    bench, _ = called(POLICY)
    repeat = bench.run(NORMAL | {"hgb": 11, "hct": 33, "mcv": 70, "mch": 23.4, "plt": 15}, 6)
    assert bench.tube(repeat).queue == "critical"


def test_a_row_takes_the_words_that_messages_do():
    row = {"ward": 5, "sex": "female", "age_from": "24 hours", "low": {"Hb": 9}}
    assert is_critical({"hgb": 8.5}, {"critical": [row]}, ward=5)


@pytest.mark.parametrize("order_first", [True, False])
def test_the_orders_ward_outranks_the_analyzers(order_first):
    lab = Lab(cbc=ONCOLOGY)
    order_first and lab.order()
    answer = lab.run({"plt": 15}, ward="ONC4")
    order_first or lab.order()
    assert (lab.tube(answer).ward, lab.tube(answer).queue) == ("ICU", "critical")


def test_a_rerun_that_brings_the_age_corrects_the_final():
    bench = Bench()
    first = bench.run({"hgb": 8.2}, age_years=None)
    bench.run({"hgb": 8.2}, 0.1, age_years=None, birth_date="2026-12-31")
    bench.act("verify", first, told="Dr Lee")
    last = bench.reports(first)[-1]
    assert (last.status, last.marks, last.ranges) == ("corrected", {"hgb": "LL"}, {"hgb": (14.5, 22.5)})
    assert [call.told for call in last.calls] == ["Dr Lee"]


def test_a_rerun_that_changes_only_a_mark_goes_to_a_person():
    bench = Bench()
    first = bench.run({"hgb": 12}, sex=None)
    bench.run({"hgb": 12}, 0.1, sex="M")
    bench.act("verify", first)
    assert [report.marks for report in bench.reports(first)] == [{}, {"hgb": "L"}]


def test_a_waiting_tube_that_a_new_limit_makes_critical_waits_for_a_call(tmp_path):
    before = Bench(tmp_path)
    tubes = [before.run(with_hgb(hgb, plt=80), sample_id=f"tube {hgb}", patient_id=None) for hgb in (7.5, 9)]
    before.tick(10)
    before.db.close()
    after = Bench(tmp_path, cbc={"critical_low": {"hgb": 8}})
    after.tick(20)
    assert [after.tube(each).queue for each in tubes] == ["critical", "review"]
    after.act("acknowledge", tubes[0], told="Dr Lee")
    after.act("verify", tubes[0])
    assert after.reports(tubes[0])[-1].marks["hgb"] == "LL"


def test_the_version_changes_with_any_limit_or_rule_and_with_nothing_else(tmp_path):
    def version(**sections):
        return Bench(**sections).run()["models"]["limits"]

    def rules(text):
        (tmp_path / "rules.toml").write_text(f"version = 2\n{text}")
        return {"rules": tmp_path / "rules.toml"}

    changed = [
        {}, {"critical_low": {"hgb": 6.5}}, {"newborn_critical_low": {"plt": 40}}, ONCOLOGY, POLICY,
        {"ranges": {"hgb": [{"low": 12}]}}, {"arithmetic_tolerance": 0.1},
    ]  # fmt: skip
    versions = [version(cbc=each) for each in changed]
    versions += [
        version(cbc=rules(text)) for text in ("", "[worse.plt]\npercent = 30", "[rule.7]\nfirst = false")
    ]
    versions.append(version(specimens={"rerun_tolerance": {"plt": {"percent": 10}}}))
    versions += [version(quality={"control_hours": 8}), version(drift={"enabled": False})]
    versions += [version(smear={"audit_rate": 0}), version(orders={"panels": {"FBC": ["cbc"]}})]
    assert len(set(versions)) == len(versions)
    assert version(cbc={"critical_low": {"hgb": 7}}, risk={"warm_up": 50}) == versions[0]


@pytest.mark.parametrize("is_final", [False, True])
@pytest.mark.parametrize("undone_by", ["withdraw", "assign", "cancel"])
def test_the_repeats_that_a_call_covered_need_their_own_once_it_no_longer_stands(undone_by, is_final):
    bench, first = called(POLICY)
    repeat = bench.run(NORMAL | {"plt": 14}, 6)
    if is_final:
        bench.act("verify", repeat)
    covered = bench.state_of(repeat)
    fields = {"withdraw": {"entry": bench.tube(first).events[-1].id}, "assign": {"patient_id": "P2"}}
    bench.act(undone_by, first, reason="A mistake", **fields.get(undone_by, {}))
    assert bench.tube(repeat).queue == "critical" != covered[1]
    assert "needs no new call" not in str(bench.tube(repeat).runs)
    bench.act("acknowledge", repeat, told="Dr Osei")
    assert bench.state_of(repeat) == covered


def test_a_repeat_that_a_later_call_covers_stays_covered():
    bench, first = called(POLICY)
    bench.act("acknowledge", bench.run(NORMAL | {"plt": 14}, 25, sample_id="second"), told="Dr Osei")
    repeat = bench.run(NORMAL | {"plt": 14}, 30)
    bench.act("withdraw", first, entry=bench.tube(first).events[-1].id, reason="A mistake")
    assert bench.tube(repeat).queue == "review"


def test_a_repeat_stays_covered_when_its_patient_is_merged_until_the_call_is_withdrawn():
    lab, patient = Lab(cbc=POLICY), {"patient_id": "P1", "patient_authority": "NORTH"}
    first = lab.run(NORMAL | {"plt": 15}, sample_id="first", **patient)
    call = lab.act("acknowledge", first, told="Dr Lee")
    lab.act("verify", repeat := lab.run(NORMAL | {"plt": 14}, 6, **patient))
    lab.lis(adt("A40", patient="P2", former="P1^^^NORTH^MR"))
    assert (lab.tube(repeat).patient_id, lab.state_of(repeat)) == ("P2", ("final", None))
    lab.act("withdraw", first, entry=call["id"], reason="A mistake")
    assert lab.tube(repeat).queue == "critical"


@pytest.mark.parametrize(("plt", "queue"), [(150, "critical"), (16, "review")])
def test_a_call_stops_covering_its_repeats_if_the_called_value_is_not_reported_as_critical(plt, queue):
    bench, first = called(POLICY)
    repeat = bench.run(NORMAL | {"plt": 14}, 6)
    bench.act("verify", first, values={"plt": plt}, reason="Recounted")
    assert bench.tube(repeat).queue == queue
