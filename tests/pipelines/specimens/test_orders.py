"""Orders from the LIS, in any order with the runs that they are for."""

import json

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from hemogate.pipelines.specimens import panels
from hemogate.pipelines.specimens.record import Panel
from hemogate.simulators.events import Event
from tests.support.bench import BARCODE, CRITICAL_PLT, LOW_PLT, MASKED_PLT, Refused, at, codes, with_hgb
from tests.support.orders import RETIC, WITH_RETIC, Lab, adt, header, order
from tests.support.site import NORMAL, START, cbc
from tests.support.wire import edited

OTHER = "27010200999"


@pytest.fixture
def lab():
    return Lab()


def test_an_order_gives_its_tube_the_patient_and_the_result_returns_under_its_number(lab):
    ordered = lab.order(collected="202701020730")
    assert (lab.state_of(ordered), lab.tests_for()) == (("ordered", None), ["cbc"])
    count = lab.run()
    tube = lab.tube(count)
    assert (count["specimen_id"], count["patient_id"], count["decision"]) == (
        ordered["specimen_id"],
        "P1",
        "release",
    )
    assert (tube.ward, tube.sex, tube.age_years, tube.at) == ("ICU", "F", 54, START.timestamp())
    assert (lab.filed(count), lab.tests_for()) == ([("F", "P1", "PL1")], None)


def test_a_count_is_judged_by_its_orders_age_history_and_collection_time(lab):
    lab.order("N1-00001", born="20270101", patient="BABY")
    assert not lab.run(with_hgb(21), sample_id="N1-00001")["critical"]
    assert lab.run(with_hgb(21), sample_id="N1-00002")["critical"]
    lab.run(hours=-5, sample_id=OTHER, patient_id="P1")
    lab.order()
    assert any("delta" in code for code in codes(lab.run(NORMAL | {"plt": 110})))
    large = NORMAL | {"mcv": 110, "rbc": 3.85, "mch": 36.6}
    lab.order("OLD-0001", patient="P3", collected="202612310700")
    lab.order("NEW-0001", patient="P4", collected="202701020700")
    assert codes(lab.run(large, sample_id="OLD-0001")) != codes(lab.run(large, sample_id="NEW-0001"))


@pytest.mark.parametrize("after_result", [False, True])
@pytest.mark.parametrize("placer", ["PL1", ""])
def test_a_repeated_order_changes_nothing(lab, after_result, placer):
    ordered = lab.order(placer=placer)
    after_result and lab.run()
    before = lab.tube(ordered)
    assert lab.order(placer=placer, sent="20270102075900") == ordered
    assert lab.tubes() == [before]


@pytest.mark.parametrize("patient", [None, "P1"])
def test_an_order_after_its_final_gets_the_same_values_and_no_second_final(lab, patient):
    count = lab.run(patient_id=patient)
    assert lab.order() == {"specimen_id": count["specimen_id"]}
    assert lab.filed(count) == [("F", patient, ""), ("C", "P1", "PL1")]
    assert {str(obx[11]) for obx in lab.messages(count)[1].segments("OBX")} == {"F"}
    assert (lab.state_of(count), lab.reports(count)[1].values) == (("final", None), NORMAL)
    assert "hgb" in lab.reports(count)[1].ranges


def test_a_late_order_that_shows_a_delta_sends_nothing_until_a_person_verifies(lab):
    lab.run(hours=-5, sample_id=OTHER, patient_id="P1")
    count = lab.run(NORMAL | {"plt": 110})
    lab.order()
    assert (lab.state_of(count), lab.sent(count)) == (("review", "verify"), ["final"])
    lab.act("verify", count)
    assert lab.filed(count)[1:] == [("C", "P1", "PL1")]


def test_a_late_order_or_a_corrected_birth_date_can_make_a_value_critical(lab):
    count = lab.run(with_hgb(21), patient_id="P1", birth_date="2027-01-01", age_years=0.003)
    assert not count["critical"]
    lab.lis(adt(born="19720315"))
    assert lab.state_of(count)[1] == "critical"


def test_an_order_after_a_preliminary_has_it_sent_again(lab):
    count = lab.run(CRITICAL_PLT)
    lab.order()
    assert (lab.filed(count), lab.state_of(count)[1]) == ([("P", None, ""), ("P", "P1", "PL1")], "critical")


@pytest.mark.parametrize("sent", [{"patient_id": "P2"}, {"sex": "M"}, {"age_years": 3}, {"birth_date": "1972-03-16"},
                                  {"patient_id": "P1", "patient_authority": "SOUTH"}])  # fmt: skip
def test_a_run_of_another_patient_than_the_orders_is_held_and_its_critical_still_fires(lab, sent):
    lab.order()
    count = lab.run(CRITICAL_PLT, **sent)
    assert ("identity.others_order" in codes(count), count["patient_id"]) == (True, sent.get("patient_id"))
    assert (lab.state_of(count), lab.sent(count), lab.tests_for()) == (("hold", "critical"), [], None)


def test_a_person_may_side_with_the_order(lab):
    lab.order()
    count = lab.run(patient_id="P2", sex="M")
    lab.act("assign", count, patient_id="P1")
    lab.act("verify", count)
    assert (lab.filed(count), lab.tube(count).sex) == ([("P", "P1", "PL1"), ("F", "P1", "PL1")], "F")


def test_a_person_who_sides_with_the_analyzer_gives_a_reason_and_the_order_waits_on(lab):
    lab.order()
    count = lab.run(patient_id="P2")
    with pytest.raises(Refused, match="another patient"):
        lab.act("assign", count)
    lab.act("assign", count, reason="The label is P2's")
    lab.act("verify", count)
    assert lab.filed(count)[-1] == ("F", "P2", "")
    assert {(tube.status, tube.patient_id) for tube in lab.tubes()} == {("final", "P2"), ("ordered", "P1")}
    assert lab.filed(lab.run(patient_id="P1", hours=1)) == [("F", "P1", "PL1")]


def test_cancelling_another_patients_run_leaves_the_order_waiting(lab):
    lab.order()
    lab.act("cancel", lab.run(patient_id="P2"), reason="Mislabelled")
    assert lab.filed(lab.run(hours=1)) == [("F", "P1", "PL1")]


def test_a_late_order_for_another_patient_holds_the_tube_and_gets_no_result(lab):
    count = lab.run(patient_id="P2")
    lab.order()
    assert (lab.state_of(count), lab.filed(count)) == (("hold", "hold"), [("F", "P2", "")])
    lab.act("assign", count, patient_id="P1")
    lab.act("verify", count)
    assert lab.filed(count)[1:] == [("X", "P2", ""), ("P", "P1", "PL1"), ("F", "P1", "PL1")]


def test_an_unread_tube_takes_the_order_of_the_id_that_it_is_given(lab):
    lab.order()
    count = lab.run(sample_id="ERR000000001")
    lab.act("assign", count, sample_id=BARCODE, patient_id="")
    lab.act("verify", count)
    assert (lab.filed(count)[-1], len(lab.tubes())) == (("F", "P1", "PL1"), 1)


def test_a_tube_that_was_run_under_a_wrong_id_gives_up_that_ids_order_and_patient(lab):
    lab.order()
    lab.order(OTHER, placer="PL2", patient="P2")
    count = lab.run()
    with pytest.raises(Refused, match="patient_id"):
        lab.act("assign", count, sample_id="27010200555")
    with pytest.raises(Refused, match="another patient"):
        lab.act("assign", count, sample_id=OTHER, patient_id="P1")
    lab.act("assign", count, sample_id=OTHER, patient_id="P2")
    assert lab.filed(count) == [("F", "P1", "PL1"), ("X", "P1", "PL1"), ("P", "P2", "PL2")]
    assert [tube.status for tube in lab.tubes()] == ["ordered"]


@pytest.mark.parametrize("cancellation", [order(control="CA"), [header("ORM^O01"), "ORC|CA|PL1"]])
def test_the_result_of_a_cancelled_order_is_held_and_its_critical_still_fires(lab, cancellation):
    ordered = lab.order()
    lab.lis(cancellation)
    lab.wait(10)
    assert (lab.state_of(ordered), lab.tests_for(), lab.waiting()) == (("cancelled", None), None, [])
    count = lab.run(CRITICAL_PLT)
    assert ("order.cancelled" in codes(count), lab.state_of(count)) == (True, ("hold", "critical"))
    assert lab.sent(count) == []


def test_neither_a_run_nor_a_rerun_of_a_cancelled_order_is_released(lab):
    lab.order()
    lab.order(control="CA")
    assert [lab.run(hours=hours)["decision"] for hours in (0, 1)] == ["hold", "hold"]
    count = lab.order(placer="PL2")
    assert lab.state_of(count)[0] == "review"
    lab.act("verify", count)
    assert lab.filed(count) == [("P", "P1", "PL2"), ("F", "P1", "PL2")]


def test_a_cancellation_after_the_final_asks_a_person_and_takes_nothing_back(lab):
    lab.order()
    count = lab.run()
    lab.order(control="CA")
    assert (lab.state_of(count), lab.sent(count)) == (("review", "verify"), ["final"])
    lab.act("cancel", count, reason="Not wanted")
    assert lab.filed(count)[-1] == ("X", "P1", "PL1")


def test_an_old_copy_of_an_order_does_not_undo_its_cancellation(lab):
    ordered = lab.order()
    lab.order(control="CA", sent="20270102075500")
    lab.order(sent="20270102075100")
    assert lab.state_of(ordered)[0] == "cancelled"
    lab.order(sent="20270102075600")
    assert lab.state_of(ordered)[0] == "ordered"


def test_a_cancellation_of_no_order_or_of_anothers_is_refused(lab):
    ordered = lab.order()
    for other in ({"placer": "PL9"}, {"patient": "P2"}):
        with pytest.raises(Refused, match="no such order"):
            lab.order(control="CA", **other)
    assert lab.state_of(ordered)[0] == "ordered"


def test_a_person_cancels_a_tube_that_never_came_and_the_lis_is_told(lab):
    ordered = lab.order()
    lab.act("cancel", ordered, reason="Clotted")
    assert (lab.filed(ordered), lab.state_of(ordered)) == ([("X", "P1", "PL1")], ("cancelled", None))
    lab.act("withdraw", ordered, entry=lab.tube(ordered).events[-1].id, reason="The wrong tube")
    assert lab.state_of(ordered)[0] == "ordered"
    lab.act("cancel", ordered, reason="Clotted")
    assert "rerun.cancelled" in codes(lab.run())


def test_a_barcode_that_is_used_again_after_a_week_is_a_new_tube(lab):
    lab.order()
    first = lab.run()
    lab.wait(8 * 24)
    lab.order(placer="PL2", patient="P2")
    assert lab.filed(lab.run(hours=8 * 24)) == [("F", "P2", "PL2")]
    assert lab.filed(first) == [("F", "P1", "PL1")]


def test_a_barcode_that_is_used_again_sooner_is_released_only_if_the_run_names_its_patient(lab):
    lab.order()
    lab.run()
    lab.wait(24)
    lab.order(placer="PL2", patient="P2", collected="202701030730")
    assert lab.tests_for() is None
    assert "identity.two_patients" in codes(lab.run(hours=24))
    assert lab.filed(lab.run(hours=24.1, patient_id="P2")) == [("F", "P2", "PL2")]


def test_two_open_orders_for_one_barcode_release_neither(lab):
    lab.order()
    lab.order(placer="PL2", patient="P2")
    assert [lab.run(patient_id=patient)["decision"] for patient in (None, "P1")] == ["hold", "hold"]


@pytest.mark.parametrize("collected", ["202701021130", ""])
def test_a_new_draw_under_the_same_barcode_is_never_answered_with_the_old_values(lab, collected):
    lab.order(collected="202701020730")
    first = lab.run()
    lab.wait(4)
    second = lab.order(placer="PL2", collected=collected)
    assert (lab.state_of(second)[0], lab.sent(first)) == ("ordered", ["final"])
    assert lab.filed(lab.run(with_hgb(13.5), hours=4)) == [("F", "P1", "PL2")]


def test_a_late_order_for_blood_drawn_after_the_run_waits_for_a_run_or_a_person(lab):
    count = lab.run(patient_id="P1")
    lab.wait(4)
    assert lab.state_of(lab.order(collected="202701021130"))[0] == "ordered"
    lab.act("assign", count)
    lab.act("verify", count)
    assert (lab.filed(count)[-1], len(lab.tubes())) == (("C", "P1", "PL1"), 1)


@pytest.mark.parametrize(("hours", "start"), [(21, ""), (1, "202701030600")])
def test_an_order_that_may_be_for_later_blood_does_not_get_a_barcodes_earlier_result(lab, hours, start):
    count = lab.run()
    lab.wait(hours)
    lab.lis(edited(order(), "^^^^^R", f"^^^{start}^^R"))
    assert lab.filed(count) == [("F", None, "")]
    assert lab.filed(lab.run(with_hgb(12.5), hours=22)) == [("F", "P1", "PL1")]


@pytest.mark.parametrize(("hours", "patient"), [(24, "P1"), (1, "P2")])
def test_a_cancellation_by_a_number_that_was_used_twice_is_of_the_later_order(lab, hours, patient):
    lab.order()
    count = lab.run()
    lab.wait(hours)
    later = lab.order(OTHER, patient=patient)
    lab.lis([header("ORM^O01"), "ORC|CA|PL1"])
    assert (lab.state_of(count)[0], lab.state_of(later)[0]) == ("final", "cancelled")


@pytest.mark.parametrize(("sample", "hours"), [(BARCODE, 8 * 24), ("7", 17)])
def test_an_old_order_lends_its_patient_only_once_a_person_agrees(lab, sample, hours):
    lab.order(sample)
    lab.wait(hours)
    count = lab.run(hours=hours, sample_id=sample)
    assert (count["patient_id"], "identity.old_order" in codes(count), lab.sent(count)) == (None, True, [])
    lab.act("assign", count)
    assert lab.filed(count) == [("P", "P1", "PL1")]


def test_counters_follow_each_days_order_on_any_analyzer(lab):
    lab.order("7")
    first = lab.run(sample_id="7")
    assert lab.run(sample_id="7", device="xn-2")["specimen_id"] == first["specimen_id"]
    lab.wait(18)
    lab.order("7", placer="PL2", patient="P2")
    assert lab.filed(lab.run(hours=18, sample_id="7")) == [("F", "P2", "PL2")]


def test_a_counter_with_no_patient_is_not_given_to_a_later_order(lab):
    count = lab.run(sample_id="7")
    assert lab.order("7") != {"specimen_id": count["specimen_id"]}
    assert lab.filed(count) == [("F", None, "")]


def test_an_add_on_is_asked_of_the_analyzer_and_returns_under_its_own_number(lab):
    lab.order()
    count = lab.run()
    lab.order(placer="PL2", code=RETIC)
    assert (lab.tests_for(), lab.sent(count)) == (["cbc", "reticulocytes"], ["final"])
    lab.run(WITH_RETIC, hours=0.5)
    assert (lab.filed(count)[1:], lab.tests_for()) == ([("C", "P1", "PL1", "PL2")], None)
    kinds = "".join(f"{segment[0]} " for segment in lab.messages(count)[1])
    assert kinds.partition("SPM")[2].count("OBX") == 2


def test_a_change_replaces_its_panel_and_a_cancellation_may_take_one_of_two(lab):
    lab.order()
    ordered = lab.order(control="XO", code="CBCD^CBC with differential", priority="S")
    lab.order(code=RETIC)
    assert (lab.tests_for(), lab.tube(ordered).order.urgent) == (
        ["cbc", "differential", "reticulocytes"],
        True,
    )
    lab.order(control="CA", code=RETIC)
    assert (lab.tests_for(), len(lab.tube(ordered).order.panels)) == (["cbc", "differential"], 2)


def test_a_change_of_patient_after_the_run_is_held(lab):
    lab.order()
    count = lab.run()
    lab.order(control="XO", patient="P2")
    assert (lab.state_of(count), lab.tube(count).patient_id, lab.sent(count)) == (
        ("hold", "hold"),
        "P1",
        ["final"],
    )


def test_a_count_never_answers_an_order_for_other_work(lab):
    lab.order(code="4548-4^HbA1c^LN")
    assert lab.tubes() == []
    lab.order(placer="PL2", code="X17")
    assert lab.tests_for() == ["cbc", "differential"]
    lab.order(placer="PL3")
    assert lab.filed(lab.run()) == [("F", "P1", "PL3")]


@pytest.mark.parametrize(
    "code", ["X17", "LAB77^Vancomycin trough", "2951-2^Sodium^LN", "PLTAB^Platelet antibody"]
)
def test_an_unknown_code_lends_its_patient_gets_no_result_and_is_never_overdue(lab, code):
    lab.order(code=code)
    lab.act("cancel", unwanted := lab.order(OTHER, placer="PL2", code=code), reason="Not ours")
    lab.wait(5)
    assert (lab.waiting(), lab.sent(unwanted)) == ([], [])
    count = lab.run(hours=5)
    assert (
        lab.order(placer="PL3", code=code) == lab.order(placer="PL4") == {"specimen_id": count["specimen_id"]}
    )
    assert lab.filed(count) == [("F", "P1", ""), ("C", "P1", "PL4")]


def test_a_cancelled_count_does_not_cancel_an_order_with_an_unknown_code(lab):
    lab.order(code="X17")
    lab.act("cancel", count := lab.run(), reason="Clotted")
    assert lab.filed(count) == [("F", "P1", ""), ("X", "P1", "")]


def test_an_unknown_code_lends_no_patient_to_a_counter(lab):
    lab.order("7", code="X17")
    assert lab.run(sample_id="7")["patient_id"] is None


@pytest.mark.parametrize("run_first", [False, True])
@pytest.mark.parametrize(
    "later",
    [order(control="SC", priority=""), order(priority=""), [header("ORM^O01"), f"ORC|SC|PL1|{BARCODE}||IP"]],
)
def test_an_order_that_gets_its_barcode_later_is_one_order(lab, later, run_first):
    lab.order("", priority="S")
    count = run_first and lab.run()
    lab.lis(later)
    count = count or lab.run()
    lab.wait(5)
    assert (lab.filed(count)[-1][1:], lab.tube(count).order.urgent) == (("P1", "PL1"), True)
    assert (lab.tubes("PL1"), lab.waiting()) == ([], [])


def test_a_change_moves_its_panel_to_another_barcode_and_a_new_order_adds_a_tube(lab):
    lab.order()
    lab.order(placer="PL2", code=RETIC)
    lab.order(OTHER, "XO", "PL2", RETIC)
    assert (lab.tests_for(), lab.tests_for(OTHER)) == (["cbc"], ["cbc", "reticulocytes"])
    lab.order("TUBE-3", "XO")
    lab.order("TUBE-4")
    lab.order("TUBE-4", "XO", priority="S")
    assert [lab.tests_for(sample) for sample in (BARCODE, "TUBE-3", "TUBE-4")] == [None, ["cbc"], ["cbc"]]


def test_an_order_is_not_moved_from_another_patient(lab):
    lab.order("")
    lab.order(patient="P2")
    assert [tube.patient_id for tube in (*lab.tubes("PL1"), *lab.tubes())] == ["P1", "P2"]


@pytest.mark.parametrize("sample", [BARCODE, ""])
def test_a_status_message_does_not_undo_a_cancellation(lab, sample):
    lab.order(sample)
    lab.order(sample, "CA")
    lab.order(control="SC", sent="20270102075900")
    assert (lab.tests_for(), lab.tubes()[0].status) == (None, "cancelled")


@pytest.mark.parametrize(
    "lines",
    [
        edited(order(control="SC"), f"{BARCODE}||", f"{BARCODE}||CM"),
        [*order(code="CELLCT^Cell count"), f"SPM|1|{BARCODE}||CSF"],
    ],
)
def test_a_completed_order_and_one_for_another_fluid_open_no_tube(lab, lines):
    assert lab.wire(lines).deliveries == []


def test_a_panel_that_lacks_a_test_is_not_final_until_a_run_has_it(lab):
    lab.order(code="CBC+RET")
    count = lab.run()
    assert (codes(count), lab.tests_for()) == (["order.incomplete"], ["cbc", "reticulocytes"])
    assert panels.awaited(lab.tube(count)) == ["reticulocytes"]
    lab.run(WITH_RETIC, hours=0.2)
    assert (lab.filed(count), lab.tests_for()) == ([("P", "P1", "PL1"), ("F", "P1", "PL1")], None)


@pytest.mark.parametrize("rerun", [WITH_RETIC | {"plt": 170}, {"retic_pct": 1.2}])
def test_a_person_decides_if_the_run_that_completes_a_panel_disagrees_or_is_partial(lab, rerun):
    lab.order(code="CBC+RET")
    count = lab.run()
    lab.run(rerun, hours=0.2)
    assert (lab.state_of(count)[0], "final" in lab.sent(count)) == ("review", False)


def test_whoever_verifies_a_panel_without_one_of_its_tests_gives_it_up_and_the_lis_is_told(lab):
    lab.order(code="57021-8^CBC with differential^LN")
    lab.act("verify", count := lab.run())
    lab.wait(5)
    assert (lab.waiting(), lab.tests_for()) == ([], None)
    assert "|Differential: not run\r" in str(lab.messages(count)[-1])


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        ("57021-8^^LN", "cbc differential"),
        ("1^CBC W/O DIFF", "cbc"),
        ("CBC_DIFF", "cbc differential"),
        ("FBC", "cbc differential"),
        ("1^Complete blood count", "cbc"),
        ("718-7^Hemoglobin", "cbc"),
        ("17849-1", "reticulocytes"),
        ("RET", "reticulocytes"),
        ("CBC+DIFF+RET", "cbc differential reticulocytes"),
        ("1^C. diff toxin", None),
        ("3016-3", None),
        ("1^Hemoglobin A1c", None),
        ("OURS", "reticulocytes"),
        ("THEIRS^CBC", None),
    ],
)
def test_a_panels_code_or_name_gives_its_tests(code, tests):
    panel = panels.read_panel(Panel(code=code.split("^")), {"OURS": ["reticulocytes"], "THEIRS": []})
    assert (panel and " ".join(panel.tests)) == tests


def test_a_held_run_leaves_its_tests_to_be_run_again(lab):
    lab.order()
    lab.run(MASKED_PLT)
    assert lab.tests_for() == ["cbc"]


def test_a_tube_that_is_marked_for_a_rerun_is_asked_for_with_the_tests_that_it_had(lab):
    count = lab.run(WITH_RETIC)
    lab.act("rerun", count, reason="A control failed")
    assert lab.tests_for() == ["cbc", "reticulocytes"]


def test_a_person_adds_tests_with_or_without_an_order(lab):
    count = lab.run(patient_id="P1")
    assert lab.tests_for() is None
    lab.act("add-tests", count, tests=["reticulocytes"])
    with pytest.raises(Refused, match="already waits"):
        lab.act("add-tests", count, tests=["reticulocytes"])
    with pytest.raises(Refused, match="not a test"):
        lab.act("add-tests", count, tests=["sodium"])
    lab.wait(5)
    assert (lab.tests_for(), lab.waiting()) == (["cbc", "reticulocytes"], [("overdue", BARCODE)])
    lab.act("withdraw", count, entry=lab.tube(count).events[-1].id, reason="The wrong tube")
    assert (lab.tests_for(), lab.waiting(), lab.state_of(count)) == (None, [], ("final", None))


def test_urgent_tubes_come_first_after_the_critical_values(lab):
    for number, (values, priority) in enumerate(
        [(MASKED_PLT, "R"), (LOW_PLT, "R"), (LOW_PLT, "S"), (CRITICAL_PLT, "R"), (CRITICAL_PLT, "S")]
    ):
        lab.order(f"TUBE-{number}", placer=f"PL{number}", patient=f"P{number + 1}", priority=priority)
        lab.run(values, sample_id=f"TUBE-{number}")
    assert [sample[-1] for _, sample in lab.waiting()] == list("43201")


def test_an_order_with_no_result_becomes_overdue_and_an_urgent_one_sooner(lab):
    lab.order()
    lab.order(OTHER, placer="PL2", priority="S")
    lab.order("TOMORROW", placer="PL3", priority="S", collected="202701030600")
    seen = [lab.waiting()]
    for hours in (1.1, 3):
        lab.wait(hours)
        seen.append(lab.waiting())
    assert seen == [[], [("overdue", OTHER)], [("overdue", OTHER), ("overdue", BARCODE)]]
    lab.run(hours=4)
    assert lab.waiting() == [("overdue", OTHER)]


def test_a_test_that_never_comes_is_overdue_until_a_person_gives_it_up(lab):
    lab.order()
    lab.order(placer="PL2", code=RETIC)
    count = lab.run()
    lab.wait(5)
    assert lab.waiting() == [("overdue", BARCODE)]
    lab.act("resolve", count, note="Too little blood")
    assert (lab.waiting(), lab.tests_for(), lab.state_of(count)) == ([], None, ("final", None))


def test_an_order_cannot_come_over_mqtt(lab):
    sent = {"action": "new", "sample_id": BARCODE, "requests": [{}], "patient_id": "P1"}
    assert "unknown kind" in lab.send("order", sent)["reason"]
    assert (
        "unknown kind" in lab.send("patient", {"patient_id": "P1", "former": {"patient_id": "P2"}})["reason"]
    )


PATIENTS = st.sampled_from(["P1", "P2"])
SAMPLES = st.sampled_from([BARCODE, "7"])
STEPS = st.one_of(
    st.tuples(st.just("order"), SAMPLES, st.sampled_from(["NW", "NW", "XO", "CA"]), PATIENTS, st.booleans()),
    st.tuples(st.just("run"), SAMPLES, st.sampled_from([NORMAL, LOW_PLT, WITH_RETIC]), st.none() | PATIENTS),
    st.tuples(st.sampled_from(["verify", "cancel", "assign"]), SAMPLES, st.integers(0, 3), PATIENTS),
)


@settings(max_examples=120, deadline=None, derandomize=True, phases=[Phase.generate])
@given(st.lists(STEPS, max_size=12))
def test_in_any_order_no_result_goes_to_another_patients_order_and_no_tube_has_two_finals(steps):
    lab, whose = Lab(), {}
    for number, (kind, sample, *rest) in enumerate(steps):
        try:
            if kind == "order":
                control, patient, add_on = rest
                whose[placer := f"{patient}-{add_on}"] = patient
                code = {"code": RETIC} if add_on else {}
                lab.order(sample, control, placer, patient=patient, sent=f"2027010207{number:02}", **code)
            elif kind == "run":
                lab.run(rest[0], number / 60, sample_id=sample, patient_id=rest[1])
            elif tubes := lab.tubes(sample):
                fields = {"patient_id": rest[1]} if kind == "assign" else {}
                lab.act(kind, {"specimen_id": tubes[rest[0] % len(tubes)].id}, reason="Checked", **fields)
        except Refused as refusal:
            assert "hemogate" not in str(refusal)
    for tube in (*lab.tubes(), *lab.tubes("7")):
        sent = lab.reports({"specimen_id": tube.id})
        for report in sent:
            assert {whose[each.number] for each in (report.order.panels if report.order else ())} <= {
                report.patient_id
            }
        assert all(
            part.count("final") <= 1 for part in " ".join(each.status for each in sent).split("cancelled")
        )


def test_batching_changes_nothing():
    def day(together):
        lab = Lab()
        for sample, patient in (("7", "P1"), (BARCODE, "P2"), (OTHER, "P3")):
            lab.order(sample, placer=sample, patient=patient)
        sent = [("7", None), (BARCODE, "P9"), (BARCODE, None), ("7", None), (OTHER, None), (OTHER, "P1")]
        counts = [
            cbc(sample_id=sample, patient_id=patient, measured_at=at(number / 60), age_years=None)
            for number, (sample, patient) in enumerate(sent)
        ]
        events = [Event("cbc", "xn-1", json.dumps(count).encode(), 60) for count in counts]
        batches = [events] if together else [[event] for event in events]
        return [result for batch in batches for result in lab.commit(batch)], lab.state()

    assert day(together=True) == day(together=False)
