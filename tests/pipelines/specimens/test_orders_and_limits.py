"""What the LIS says of a patient, against ward and age limits, stopped analyzers and controls."""

import pytest

from hemogate.gateway.lis.missed import with_missed_changes
from hemogate.gateway.store import quality, reports
from hemogate.pipelines.cbc.settings import CbcSettings
from tests.support.bench import BARCODE, with_hgb
from tests.support.controls import QualityBench
from tests.support.orders import CBC, WITH_RETIC, Lab, adt, header, order, pid
from tests.support.site import NORMAL
from tests.support.wire import edited

PLT_15 = NORMAL | {"plt": 15}


class QualityLab(Lab, QualityBench):
    wait, tubes = QualityBench.wait, 0


@pytest.fixture
def lab():
    return Lab(cbc=CbcSettings(critical=[{"ward": "ONC", "low": {"plt": 10}}]))


def rows_of(message):
    """Each analyte's mark and status."""
    return {str(obx[3][0][1]): (str(obx[8]), str(obx[11])) for obx in message.segments("OBX")}


@pytest.mark.parametrize(
    ("update", "is_critical"),
    [(adt("A08", "ONC"), False), (adt("A02", "ICU"), True), (adt("A03", "ONC"), True)],
)
def test_a_wards_lower_limit_ends_when_the_patient_leaves_before_the_run(lab, update, is_critical):
    lab.order(ward="ONC")
    lab.lis(update)
    assert lab.run(PLT_15)["critical"] == is_critical


def test_an_update_of_a_visit_that_has_ended_puts_nobody_back_on_its_ward(lab):
    lab.order(ward="ICU")
    lab.lis(edited(adt("A08", "ONC"), "ONC", f"ONC{'|' * 42}20261220"))
    assert lab.run(PLT_15)["critical"]


def test_a_late_orders_ward_counts_over_that_of_the_last_admission(lab):
    lab.lis(adt("A01", "ONC"))
    count = lab.run(PLT_15, patient_id="P1")
    lab.order(ward="ICU")
    assert (count["critical"], lab.state_of(count)[1]) == (False, "critical")


@pytest.mark.parametrize(("minute", "is_critical"), [("00", True), ("20", False)])
def test_after_a_merge_the_patient_is_where_either_id_was_last_seen(lab, minute, is_critical):
    lab.lis(adt("A01", "ONC", sent=f"2027010207{minute}"))
    lab.lis(adt("A01", "ICU", patient="P2", sent="202701020710"))
    lab.lis(adt("A40", former="P2"))
    assert lab.run(PLT_15, patient_id="P1")["critical"] == is_critical


def test_a_value_that_a_corrected_birth_date_makes_critical_reaches_the_lis_as_critical(lab):
    lab.order(born="20270101")
    count = lab.run(with_hgb(21))
    lab.act("verify", count)
    lab.lis(adt(born="19720315"))
    lab.act("verify", count, told="Dr Okafor")
    assert rows_of(lab.messages(count)[-1])["HGB"] == ("HH", "C")


def test_a_corrected_sex_corrects_the_marks_that_it_changes_and_nothing_else(lab):
    lab.order(sex="F")
    count = lab.run(with_hgb(12.1))
    lab.lis(adt(born="19720316"))
    assert lab.sent(count) == ["final"]
    lab.lis(adt(sex="M", sent="20270102075900"))
    before, after = map(rows_of, lab.messages(count))
    assert (before["HGB"], after["HGB"], after["PLT"]) == (("", "F"), ("L", "C"), ("", "F"))
    assert lab.reports(count)[1].changed == []
    lab.act("correct", count, values={"plt": 240}, reason="Recounted")
    versions = reports.of_specimen(lab.db, count["specimen_id"])
    assert "hgb" in with_missed_changes(versions[-1].report, versions)[0].changed


@pytest.mark.parametrize("rule", ['action = "note"\nwithhold = ["mcv"]', 'pending = ["mcv"]'])
def test_a_late_order_does_not_get_a_value_that_its_wards_rule_keeps_back(tmp_path, rule):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        f'version = 99\n[rule.ours]\nwhen = [{{ analyte = "mcv", above = 80, ward = "ICU" }}]\n{rule}'
    )
    lab = Lab(cbc=CbcSettings(rules=rules))
    lab.lis(adt("A01", "W5"))
    count = lab.run(NORMAL | {"plt": 80} if "pending" in rule else NORMAL, patient_id="P1")
    lab.order()
    assert lab.state_of(count)[0] == "review"
    if "withhold" in rule:
        lab.act("verify", count)
    assert [report.values["mcv"] for report in lab.reports(count)] == [NORMAL["mcv"], None]


@pytest.mark.parametrize("repaired", [False, True])
def test_a_late_order_does_not_get_a_final_that_a_stop_has_put_in_doubt(repaired):
    lab = QualityLab()
    lab.controls()
    sound = lab.patient(patient_id=None)
    lab.controls()
    doubted = lab.patient(patient_id=None)
    lab.control("2", hgb=18)
    repaired and lab.control("2")
    for number, count in enumerate((sound, doubted)):
        lab.order(count["sample_id"], placer=f"PL{number}", patient=f"P{number + 1}", born="", sex="")
    assert (lab.sent(sound), lab.sent(doubted)) == (["final", "corrected"], ["final"])
    (listed,) = quality.look_back(lab.db, quality.find_stop(lab.db, "xn-1", 1))
    assert (listed.group, lab.state_of(doubted)) == ("reopened", ("review", "verify"))
    lab.act("verify", doubted, reason="The fault was not in its numbers")
    assert lab.filed(doubted)[-1] == ("C", "P2", "PL1")


def test_an_added_test_is_done_once_a_person_releases_its_held_run():
    lab = QualityLab()
    count = lab.run()
    lab.act("add-tests", count, tests=["reticulocytes"])
    lab.about("suspend")
    held = lab.run(WITH_RETIC, hours=0.1)
    assert lab.tests_for() == ["cbc", "reticulocytes"]
    lab.about("resume")
    lab.act("verify", count, run=held["id"], reason="Controls passed")
    assert (lab.reports(count)[-1].values["retic_pct"], lab.tests_for()) == (1.2, None)


@pytest.mark.parametrize(
    "lines",
    [
        [header("OML^O33"), pid(), f"SPM|1|{BARCODE}||BLD{'|' * 7}Q", "ORC|NW|PL1", f"OBR|1|PL1||{CBC}"],
        order("QC-1234"),
        order("BACKGROUND"),
    ],
)
def test_an_order_for_a_control_opens_no_patients_tube(lab, lines):
    assert lab.wire(lines).deliveries == []


def test_a_corrected_birth_date_can_make_a_value_critical_that_a_person_entered(lab):
    lab.order(born="20270101")
    count = lab.run(with_hgb(18))
    lab.act("verify", count, values={"hgb": 21}, reason="Measured by hand")
    lab.lis(adt(born="19720315"))
    assert lab.state_of(count)[1] == "critical"
    lab.act("verify", count, told="Dr Okafor")
    assert (lab.state_of(count)[1], rows_of(lab.messages(count)[-1])["HGB"]) == (None, ("HH", "C"))
