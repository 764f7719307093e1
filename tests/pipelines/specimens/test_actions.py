"""What a person decides about a tube, and what the tube then reports."""

import json

import pytest

from hemogate.gateway.store import refusals, registry, reports, worklist
from hemogate.gateway.store.database import is_simulated
from hemogate.pipelines.cbc.history import HISTORY
from hemogate.pipelines.smear.examples import PAIRS
from hemogate.simulators.events import Event
from tests.support.bench import (
    BARCODE,
    CRITICAL_PLT,
    LOW_PLT,
    MASKED_PLT,
    Bench,
    Refused,
    at,
    codes,
    with_hgb,
)
from tests.support.console import add_model
from tests.support.site import NORMAL, cbc


@pytest.fixture
def bench():
    return Bench()


def last_entry(bench, answer):
    return bench.tube(answer).events[-1].id


def test_criticals_come_first_then_holds_reviews_and_verifications_and_releases_never(bench):
    samples = {"V": LOW_PLT, "R1": LOW_PLT, "N": NORMAL, "H": MASKED_PLT, "C": CRITICAL_PLT, "R2": LOW_PLT}
    for sample, values in samples.items():
        bench.run(values, sample_id=sample, patient_id=None)
    assert bench.run(CRITICAL_PLT, sample_id="QC", specimen="control")["specimen_id"] is None
    bench.smear(sample_id="V")
    assert bench.waiting() == [
        ("critical", "C"),
        ("hold", "H"),
        ("review", "R1"),
        ("review", "R2"),
        ("verify", "V"),
    ]
    assert worklist.counts(bench.db) == {
        "critical": 1,
        "hold": 1,
        "review": 2,
        "verify": 1,
        "overdue": 0,
        "pathologist": 0,
    }


def test_a_smear_verifies_nothing_and_its_findings_go_out_with_the_verification(bench):
    count = bench.run(alarms=["blasts"])
    bench.smear(findings=["blasts"])
    assert (bench.state_of(count), bench.sent(count)) == (("review", "verify"), ["preliminary"])
    bench.act("verify", count, comment="Referred")
    final = bench.reports(count)[-1]
    assert (final.status, final.verified_by, final.morphology, final.comment) == (
        "final",
        "Ana",
        ["blasts"],
        "Referred",
    )


@pytest.mark.parametrize(("abnormal", "state"), [(False, ("final", None)), (True, ("review", "verify"))])
def test_an_abnormal_smear_of_a_released_count_is_brought_to_a_person(bench, abnormal, state):
    count = bench.run()
    bench.smear(abnormal=abnormal, findings=["blasts"] * abnormal)
    assert (bench.state_of(count), bench.sent(count)) == (state, ["final"])


def test_a_critical_waits_for_its_call_whatever_else_happens(bench):
    count = bench.run(CRITICAL_PLT)
    bench.smear()
    bench.run(hours=2)
    bench.act("resolve", count, note="Looked at")
    with pytest.raises(Refused, match="nobody has been told"):
        bench.act("verify", count, run=bench.tube(count).runs[1].id)
    bench.act("cancel", count, reason="Clotted")
    assert bench.state_of(count) == ("cancelled", "critical")
    bench.act("acknowledge", count, told="Ward 3")
    assert bench.waiting() == []


def test_a_call_is_named_audited_published_and_reported(bench):
    count = bench.run(CRITICAL_PLT)
    with pytest.raises(Refused, match="who was `told`"):
        bench.act("acknowledge", count, told=" ")
    answer = bench.act("acknowledge", count, told="Dr Okafor", read_back=True)
    documented = {"action": "acknowledge", "author": "Ana", "result_id": count["id"], "sample_id": BARCODE}
    assert answer.items() >= (documented | {"patient_id": "P1", "note": "Dr Okafor"}).items()
    assert bench.db.execute("SELECT author, action, target FROM audit").fetchall() == [
        ("Ana", "acknowledge", count["id"])
    ]
    with pytest.raises(Refused, match="no critical value that waits"):
        bench.act("acknowledge", count, told="Someone", author="Ben")
    assert bench.state_of(count) == ("review", "review")
    bench.act("verify", count)
    final = bench.reports(count)[-1]
    assert ([(call.by, call.told, call.read_back) for call in final.calls], final.marks) == (
        [("Ana", "Dr Okafor", True)],
        {"plt": "LL"},
    )


def test_a_critical_value_that_a_person_enters_needs_its_call_too(bench):
    count = bench.run()
    change = {"values": {"plt": 9}, "reason": "Counted in a chamber"}
    with pytest.raises(Refused, match=r"PLT 9 .* nobody has been told"):
        bench.act("correct", count, **change)
    bench.act("correct", count, told="Ward 3", **change)
    assert (bench.reports(count)[-1].marks, bench.state_of(count)) == ({"plt": "LL"}, ("corrected", None))


def test_single_values_are_changed_or_withheld_with_a_reason(bench):
    count = bench.run(LOW_PLT | {"mpv": 12}, alarms=["platelet_clumps"])
    change = {"values": {"plt": 210, "mpv": None}}
    with pytest.raises(Refused, match="give a `reason`"):
        bench.act("verify", count, **change)
    bench.act("verify", count, reason="Clumps; estimated on the smear", **change)
    final = bench.reports(count)[-1]
    assert (final.values, final.entered, final.marks) == (
        NORMAL | {"plt": 210, "mpv": None},
        ["plt", "mpv"],
        {},
    )
    assert bench.rows(HISTORY)["P1"].visits[0].named()["plt"] == 210


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"values": {"hgb": 141}}, "not a possible HGB"), ({"values": {"hbg": 14}}, "not an analyte"),
        ({"values": dict.fromkeys(NORMAL)}, "no value to report"), ({"run": "other"}, "no run"),
        ({"differential": {"neut": 60, "lymph": 30}}, "adds up to 90"),
        ({"differential": {"nuet": 100}}, "not a class"),
        ({"author": " "}, "name a person"), ({"author": "Auto"}, "name a person"),
        ({"specimen_id": "x"}, "not in the store"),
    ],
)  # fmt: skip
def test_a_wrong_entry_is_refused_and_changes_nothing(bench, fields, cause):
    count = bench.run(LOW_PLT)
    before = bench.tube(count)
    with pytest.raises(Refused, match=cause):
        bench.act("verify", count, reason="Why not", **fields)
    assert bench.tube(count) == before


def test_a_manual_differential_replaces_the_analyzers_and_follows_a_corrected_wbc(bench):
    automated = {"neut_pct": 60, "lymph_pct": 30, "mono_pct": 7, "eo_pct": 2, "baso_pct": 1, "ig_pct": 0.4}
    count = bench.run(NORMAL | automated | {"wbc": 10}, alarms=["blasts"])
    bench.act(
        "verify",
        count,
        differential={"neut": 40, "band": 10, "lymph": 50, "blast": 100},
        cells=200,
        told="Dr Lee",
    )
    final = bench.reports(count)[-1]
    assert final.differential == {"neut": 20, "band": 5, "lymph": 25, "blast": 50}
    assert [final.values[name] for name in ("neut_pct", "neut_abs", "mono_pct", "ig_pct")] == [
        25,
        2.5,
        0,
        None,
    ]
    bench.act("correct", count, values={"wbc": 8}, reason="Corrected for NRBC")
    corrected = bench.reports(count)[-1]
    assert (corrected.values["neut_abs"], corrected.differential) == (2, final.differential)
    assert set(corrected.changed) == {
        "wbc",
        "neut_abs",
        "lymph_abs",
        "differential.count.band",
        "differential.count.blast",
    }


def test_a_held_run_is_reported_only_with_a_reason_and_never_with_its_impossible_value(bench):
    count = bench.run(NORMAL | {"hgb": 141})
    bench.smear()
    assert bench.state_of(count) == ("hold", "hold")
    with pytest.raises(Refused, match="give a `reason`"):
        bench.act("verify", count)
    bench.act("resolve", count, note="The unit was mistyped")
    assert (bench.state_of(count), bench.sent(count)) == (("hold", "verify"), ["preliminary"])
    bench.act("verify", count, reason="HGB follows")
    assert bench.reports(count)[-1].values == NORMAL | {"hgb": None}


def test_verify_is_for_an_open_tube_and_correct_for_one_that_was_final(bench):
    final, waiting = bench.run(), bench.run(LOW_PLT, sample_id="B", patient_id="P2")
    for action, answer, cause in (
        ("verify", final, "already final"),
        ("correct", waiting, "no final report"),
    ):
        with pytest.raises(Refused, match=cause):
            bench.act(action, answer, values={"plt": 100}, reason="Recounted")
    with pytest.raises(Refused, match="change nothing"):
        bench.act("correct", final, values={"plt": 250}, reason="Recounted")
    bench.act("cancel", waiting, reason="Clotted")
    with pytest.raises(Refused, match="is cancelled"):
        bench.act("verify", waiting)


def test_an_action_on_a_revision_that_has_moved_on_is_refused_and_says_what_changed(bench):
    count = bench.run(LOW_PLT)
    seen = bench.tube(count).revision
    bench.run(with_hgb(9), 0.2, "xn-2")
    bench.smear(reviewer="Ben")
    with pytest.raises(Refused, match=r"a run on xn-2; smear by Ben$"):
        bench.act("verify", count, revision=seen, run=count["id"])
    label = {"sample_id": BARCODE, "reviewed_at": at(2), "abnormal": False, "result_id": count["id"]}
    stale = bench.enter("smear", label | {"revision": seen}, from_operator=True)
    assert "smear by Ben" in stale["reason"]
    assert (bench.sent(count), bench.tube(count).smear().abnormal) == (["preliminary"], True)


def test_a_tube_keeps_its_place_in_the_queue_through_further_entries(bench):
    first, second = (bench.run(sample_id=sample, patient_id=None) for sample in "AB")
    for hours, sample in enumerate("ABA"):
        bench.smear(hours, sample_id=sample, findings=["blasts"])
    assert bench.waiting() == [("verify", first["sample_id"]), ("verify", second["sample_id"])]


def test_a_value_entered_as_a_then_b_then_a_is_a(bench):
    count = bench.run()
    for plt in (200, 300, 200):
        bench.act("correct", count, values={"plt": plt}, reason="Recounted")
    assert [report.values["plt"] for report in bench.reports(count)] == [250, 200, 300, 200]
    label = {"sample_id": BARCODE, "reviewed_at": at(1), "result_id": count["id"]}
    for abnormal in (True, False, True):
        bench.enter("smear", label | {"abnormal": abnormal}, from_operator=True)
    assert [example.abnormal for example in bench.rows(PAIRS).values()] == [True]


def test_a_withdrawn_smear_reopens_its_review_is_forgotten_by_learning_and_stays_in_the_trail(bench):
    count = bench.run(alarms=["blasts"])
    bench.smear(abnormal=False)
    entry = last_entry(bench, count)
    bench.act("withdraw", count, entry=entry, reason="Another tube's slide")
    assert (bench.state_of(count), bench.rows(PAIRS)) == (("review", "review"), {})
    assert bench.rows(HISTORY)["P1"].reviews[0].abnormal is None
    assert [(event.kind, event.withdrawn) for event in bench.tube(count).events] == [
        ("smear", True),
        ("withdraw", False),
    ]
    with pytest.raises(Refused, match="already withdrawn"):
        bench.act("withdraw", count, entry=entry, reason="Again")


def test_withdrawing_the_smear_behind_a_final_reopens_it(bench):
    count = bench.run(LOW_PLT)
    bench.smear(findings=["blasts"])
    entry = last_entry(bench, count)
    bench.act("verify", count)
    bench.act("withdraw", count, entry=entry, reason="Another tube's slide")
    assert bench.state_of(count) == ("review", "verify")
    bench.act("verify", count)
    assert [(each.status, each.morphology) for each in bench.reports(count)[1:]] == [
        ("final", ["blasts"]),
        ("corrected", []),
    ]


def test_a_withdrawn_call_is_owed_again(bench):
    count = bench.run(CRITICAL_PLT)
    bench.act("acknowledge", count, told="Ward 3")
    bench.act("withdraw", count, entry=last_entry(bench, count), reason="That was another tube's call")
    assert bench.state_of(count) == ("review", "critical")


def test_withdrawing_the_call_that_a_report_names_reopens_it(bench):
    count = bench.run()
    bench.act("correct", count, values={"plt": 9}, reason="Counted in a chamber", told="Ward 3")
    bench.act(
        "withdraw", count, entry=bench.tube(count).standing("acknowledge")[0].id, reason="Nobody answered"
    )
    with pytest.raises(Refused, match="nobody has been told"):
        bench.act("verify", count)
    bench.act("verify", count, told="Ward 5")
    assert [[call.told for call in report.calls] for report in bench.reports(count)] == [
        [],
        ["Ward 3"],
        ["Ward 5"],
    ]


def test_a_withdrawn_verification_takes_its_values_back_from_the_lis(bench):
    count = bench.run(LOW_PLT)
    bench.act("verify", count, values={"plt": 300}, reason="Estimated", morphology=["Clumps"])
    bench.act("withdraw", count, entry=last_entry(bench, count), reason="Entered on the wrong tube")
    taken_back = bench.reports(count)[-1]
    assert (taken_back.retracts, set(taken_back.values.values())) == (True, {None})
    assert bench.state_of(count) == ("review", "review")
    assert bench.run(LOW_PLT, 1)["decision"] == "review"
    bench.act("verify", count)
    last = bench.reports(count)[-1]
    assert (last.values, last.morphology) == (LOW_PLT, [])
    assert bench.sent(count) == ["preliminary", "final", "corrected", "corrected"]


@pytest.mark.parametrize("repair", ["correction", "cancellation", "assignment", "other run"])
def test_what_a_person_entered_survives_a_repair_of_something_else(bench, repair):
    count = bench.run(LOW_PLT, alarms=["platelet_clumps"])
    entered = {"differential": {"neut": 40, "blast": 60}, "comment": "Referred", "morphology": ["Clumps"]}
    bench.act("verify", count, values={"plt": 210}, reason="Estimated", told="Dr Lee", **entered)
    run = None
    if repair == "assignment":
        bench.act("assign", count, patient_id="P2")
    elif repair == "other run":
        run = bench.run(with_hgb(12, plt=82), 1)["id"]
        with pytest.raises(Refused, match="PLT was entered as 210, and this run has 82"):
            bench.act("verify", count, run=run)
    else:
        bench.act("correct" if repair == "correction" else "cancel", count, values={"wbc": 9}, reason="Wrong")
        bench.act("withdraw", count, entry=last_entry(bench, count), reason="The wrong tube")
    bench.act("verify", count, run=run, values={"plt": 210} if run else {}, reason="Estimated", told="Dr Lee")
    last = bench.reports(count)[-1]
    assert (last.values["plt"], last.values["wbc"], last.values["neut_abs"]) == (210, 6.1, 2.44)
    assert {name: getattr(last, name) for name in entered} == entered


def test_a_value_that_a_person_entered_ends_when_a_run_is_picked_that_measures_it_otherwise(bench):
    count = bench.run(LOW_PLT, alarms=["platelet_clumps"])
    bench.act("verify", count, values={"plt": None}, reason="Clumped")
    bench.act("verify", count, run=bench.run(hours=1)["id"])
    assert bench.reports(count)[-1].values == NORMAL


def test_a_value_that_a_person_entered_ends_with_a_later_run_after_a_rerun_of_another_test(bench):
    count = bench.run()
    bench.act("correct", count, values={"hgb": 13}, reason="Lipemia")
    for hours, values in enumerate(({"plt": 140}, with_hgb(9, plt=140)), 1):
        bench.act("verify", count, run=bench.run(values, hours)["id"])
    assert [report.values["hgb"] for report in bench.reports(count)] == [14.1, 13, 13, 9]


def test_a_rerun_that_relied_on_a_withdrawn_call_needs_its_own(bench):
    count = bench.run()
    bench.act("correct", count, values={"plt": 12}, reason="Counted in a chamber", told="Ward 3")
    bench.run(CRITICAL_PLT, 1)
    bench.act(
        "withdraw", count, entry=bench.tube(count).standing("acknowledge")[0].id, reason="Nobody answered"
    )
    assert bench.tube(count).queue == "critical"


def test_withdrawing_the_smear_that_reopened_a_final_closes_it_again(bench):
    count = bench.run()
    bench.smear(findings=["blasts"])
    bench.act("withdraw", count, entry=last_entry(bench, count), reason="Another tube's slide")
    assert bench.state_of(count) == ("final", None)


def test_a_flood_of_smears_does_not_keep_a_person_from_verifying(bench):
    count = bench.run(LOW_PLT)
    answers = [bench.smear(1 + number / 100) for number in range(201)]
    assert answers[199] is None and "its limit of 200" in answers[200]["reason"]
    bench.act("verify", count)


def test_a_smear_that_finds_no_tube_is_counted(bench):
    bench.smear()
    assert worklist.unmatched_labels(bench.db, 0) == 1
    bench.run()
    assert worklist.unmatched_labels(bench.db, 0) == 0


def test_a_refused_cancellation_under_the_wrong_patient_stays_owed(bench):
    count = bench.run()
    bench.act("assign", count, patient_id="P2")
    bench.act("verify", count)
    for number in (2, 3):
        refusals.record(bench.db, number, 0, "AE")
    reports.mark_delivered(bench.db, {4: 0})
    assert [(bench.reports(count)[each.seq - 1].status) for each in refusals.listed(bench.db)] == [
        "cancelled"
    ]


def test_only_the_latest_decision_can_be_withdrawn(bench):
    count = bench.run(LOW_PLT)
    bench.act("verify", count)
    entry = last_entry(bench, count)
    bench.act("correct", count, values={"plt": 90}, reason="Recounted")
    with pytest.raises(Refused, match="a later decision"):
        bench.act("withdraw", count, entry=entry, reason="The wrong tube")


def test_a_withdrawn_cancellation_brings_the_tube_back_for_verification(bench):
    count = bench.run()
    bench.act("cancel", count, reason="Clotted")
    assert bench.rows(HISTORY)["P1"].visits == []
    bench.act("withdraw", count, entry=last_entry(bench, count), reason="The wrong tube")
    assert bench.state_of(count) == ("review", "verify")
    bench.act("verify", count)
    assert (bench.sent(count), bench.reports(count)[-1].values) == (
        ["final", "cancelled", "corrected"],
        NORMAL,
    )


def test_a_cancelled_tubes_review_is_not_its_patients_first(bench):
    bench.act("cancel", bench.run(LOW_PLT), reason="Clotted")
    assert codes(bench.run(LOW_PLT, 2, sample_id="redrawn")) == ["rule.7.plt.low"]


def event(kind, payload):
    return Event(kind, "dev", json.dumps(payload).encode())


def test_a_change_to_a_report_is_published_and_the_first_is_not(bench):
    (count,) = bench.commit([event("cbc", cbc(LOW_PLT))])
    action = {"author": "Ana", "decided_at": at(1), "specimen_id": count["specimen_id"], "revision": 1}
    _, report = bench.commit([event("verify", action)], from_operator=True)
    named = {"specimen_id": count["specimen_id"], "sample_id": "S1", "version": 2, "status": "final"}
    assert report.items() >= (named | {"verified_by": "Ana", "values": LOW_PLT}).items()


def test_a_devices_smear_has_no_revision_and_names_no_program(bench):
    count = bench.run(LOW_PLT)
    assert bench.smear(revision="rev B", via="the LIS") is None
    assert bench.tube(count).smear().via is None


def test_a_device_cannot_act(bench):
    count = bench.run(CRITICAL_PLT)
    action = {
        "author": "Ana",
        "decided_at": at(1),
        "specimen_id": count["specimen_id"],
        "revision": 1,
        "told": "X",
    }
    for kind in ("acknowledge", "verify", "suspend"):
        assert "unknown kind" in bench.send(kind, action)["reason"]
    assert bench.waiting() == [("critical", BARCODE)]


def test_of_three_people_who_act_at_once_the_first_counts(bench):
    count = bench.run(CRITICAL_PLT)
    action = {"decided_at": at(1), "specimen_id": count["specimen_id"], "revision": 1, "told": "Ward 3"}
    answers = bench.commit(
        [event("acknowledge", action | {"author": name}) for name in "ABC"], from_operator=True
    )
    assert ["reason" in answer for answer in answers] == [False, True, True]
    assert bench.db.execute("SELECT author FROM audit").fetchall() == [("A",)]


def test_a_promotion_serves_the_next_count_of_its_batch_and_a_repeated_rollback_undoes_only_one(bench):
    bench.decide("promote", model="risk", version=add_model(bench.db))
    assert is_simulated(bench.db) is None
    promotion = {"author": "Ana", "decided_at": at(1), "model": "risk", "version": add_model(bench.db)}
    batch = [event("cbc", cbc()), event("promote", promotion), event("cbc", cbc(sample_id="S2"))]
    before, _, after = bench.commit(batch, from_operator=True)
    assert (before["models"]["risk"], after["models"]["risk"]) == (1, 2)
    bench.decide("rollback", model="risk", version=2)
    with pytest.raises(Refused, match="not the active one"):
        bench.decide("rollback", model="risk", version=2)
    assert registry.active_version(bench.db, "risk") == 1


def with_entered_critical(bench):
    answer = bench.run(MASKED_PLT)
    bench.act("verify", answer, values={"plt": 12}, reason="Counted by hand", told="Ward 3")
    return answer, bench.tube(answer).standing("acknowledge")[0]


@pytest.mark.parametrize("undone_by", ["withdraw", "assign"])
def test_an_entered_critical_value_whose_call_no_longer_stands_waits_for_a_call(bench, undone_by):
    answer, call = with_entered_critical(bench)
    fields = {"entry": call.id} if undone_by == "withdraw" else {"patient_id": "P2"}
    bench.act(undone_by, answer, reason="Wrong ward", **fields)
    assert bench.waiting() == [("critical", BARCODE)]
    bench.act("acknowledge", answer, told="Ward 5")
    assert bench.waiting() == [("verify", BARCODE)]
    bench.act("verify", answer, reason="Counted by hand")
    last = bench.reports(answer)[-1]
    assert (last.values["plt"], [call.told for call in last.calls]) == (12, ["Ward 5"])


def test_an_entered_critical_value_that_is_withdrawn_needs_no_call(bench):
    answer, call = with_entered_critical(bench)
    bench.act("withdraw", answer, entry=bench.tube(answer).standing("verify")[0].id, reason="Mistyped")
    bench.act("withdraw", answer, entry=call.id, reason="Mistyped")
    assert bench.tube(answer).queue != "critical"
