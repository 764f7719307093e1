"""Which tube a run belongs to, and whose the tube is."""

from zoneinfo import ZoneInfo

import pytest

from hemogate.gateway.intake.engine import Engine
from hemogate.pipelines.cbc.history import HISTORY
from hemogate.pipelines.smear.examples import PAIRS
from tests.support import wire
from tests.support.bench import BARCODE, CRITICAL_PLT, LOW_PLT, Bench, Refused, at, codes, with_hgb
from tests.support.site import NORMAL


@pytest.fixture
def bench():
    return Bench()


# The start is at 08:00, so the next day begins after 16 hours.
@pytest.mark.parametrize(
    ("sample", "patients", "hours", "device", "same"),
    [
        ("7", (None, None), 15.9, "xn-1", True),
        ("7", (None, None), 16.1, "xn-1", False),
        ("0007", (None, None), 24, "xn-1", False),
        ("7", (None, None), 0.1, "xn-2", False),
        ("7", ("P1", None), 0.1, "xn-2", False),
        ("7", ("P1", "P2"), 0.1, "xn-2", False),
        ("7", ("P1", "P2"), 24, "xn-1", False),
        ("7", ("P1", "P1"), 19.9, "xn-2", True),
        ("7", ("P1", "P1"), 20, "xn-1", False),
        ("9999", (None, None), 1, "xn-2", False),
        ("10000", (None, None), 1, "xn-2", True),
        (BARCODE, (None, "P1"), 1, "xn-2", True),
        (BARCODE, ("P1", None), -1, "xn-2", True),
        (BARCODE, ("P1", "P1"), 168, "xn-1", True),
        (BARCODE, ("P1", "P2"), 168.1, "xn-1", False),
        ("row-7", (None, None), 0.1, "xn-1", False),
    ],
)
def test_a_counter_means_one_tube_for_a_day_on_one_analyzer_and_a_barcode_for_a_week(
    bench, sample, patients, hours, device, same
):
    first = bench.run(sample_id=sample, patient_id=patients[0])
    second = bench.run(NORMAL, hours, device, sample_id=sample, patient_id=patients[1])
    assert (first["specimen_id"] == second["specimen_id"]) == same
    assert bench.sent(second) == ["final"]


@pytest.mark.parametrize("hours", [-24 * 9000, 24 * 30])
def test_an_analyzers_wrong_clock_makes_no_second_final(hours):
    for first, second in ((0, hours), (hours, 0)):
        bench = Bench()
        tube, again = bench.run(hours=first), bench.run(with_hgb(9), second, "xn-2")
        assert (again["specimen_id"], again["decision"]) == (tube["specimen_id"], "review")


def test_a_time_that_is_not_set_is_no_time(bench):
    for number, time in enumerate(["0001-01-01T00:00:00+02:00", "9999-12-31T23:59:59-05:00"]):
        count = bench.run(CRITICAL_PLT, measured_at=time, sample_id=f"T{number}")
        assert (count["critical"], count["measured_at"]) == (True, None)
        assert bench.smear(sample_id=f"T{number}", reviewed_at=time) is None


def test_spaces_around_an_id_do_not_count(bench):
    first, padded = bench.run(LOW_PLT), bench.run(hours=0.2, sample_id=f" {BARCODE} ")
    bench.smear(sample_id=f"{BARCODE} ")
    assert (padded["specimen_id"], bench.tube(first).labelled) == (first["specimen_id"], True)


@pytest.mark.parametrize("sample", ["7", BARCODE])
@pytest.mark.parametrize("patients", [("P1", None), (None, "P2"), (None, None)])
def test_runs_of_another_sex_or_age_are_never_one_tube(bench, sample, patients):
    first = bench.run(sample_id=sample, patient_id=patients[0])
    other = bench.run(NORMAL | {"retic_abs": 60}, 1, sample_id=sample, patient_id=patients[1], age_years=20)
    assert (codes(other), bench.sent(first)) == (["identity.two_patients"], ["final"])


def test_ages_without_dates_tell_nobody_apart(bench):
    for age in (40, 44):
        assert (
            bench.run(sample_id=f"A{age}", age_years=age, measured_at=None, undated=True)["decision"]
            == "release"
        )


@pytest.mark.parametrize(("hgb", "decision"), [(14, "release"), (9, "review")])
def test_under_a_counter_alone_a_rerun_replaces_a_held_run_only_if_they_agree(bench, hgb, decision):
    bench.run(NORMAL | {"plt": "----"}, sample_id="7")
    assert bench.run(with_hgb(hgb), 5, sample_id="7", patient_id=None)["decision"] == decision


def test_a_cancellation_that_is_withdrawn_after_another_patient_took_the_barcode_leaves_a_hold(bench):
    first = bench.run(LOW_PLT)
    bench.act("cancel", first, reason="Mislabelled")
    assert bench.run(hours=1, patient_id="P2")["decision"] == "release"
    bench.act("withdraw", first, entry=bench.tube(first).events[-1].id, reason="It was right")
    assert (bench.state_of(first), bench.sent(first)) == (("hold", "hold"), ["preliminary", "cancelled"])


def test_a_counters_day_is_the_sites(bench):
    bench.engine = Engine(bench.db, bench.engine.pipelines, ZoneInfo("Asia/Tokyo"))
    tubes = [bench.run(hours=hours, sample_id="7", patient_id=None)["specimen_id"] for hours in (6, 8, 17)]
    assert tubes[0] != tubes[1] == tubes[2]


def test_a_site_says_what_its_counters_look_like():
    bench = Bench(specimens={"counter_pattern": r"[A-Z]\d+"})
    bench.run(sample_id="A12")
    assert bench.run(hours=24, sample_id="A12", patient_id="P2")["decision"] == "release"


@pytest.mark.parametrize("sample", [BARCODE, "7"])
def test_one_id_under_two_patients_is_an_identity_hold_that_sends_nothing(bench, sample):
    first = bench.run(LOW_PLT, sample_id=sample)
    second = bench.run(hours=1, sample_id=sample, patient_id="P2")
    assert (second["decision"], codes(second), bench.sent(second)) == ("hold", ["identity.two_patients"], [])
    assert [bench.state_of(each) for each in (first, second)] == [("hold", "hold")] * 2
    assert not any(history.visits for history in bench.rows(HISTORY).values())
    for action in ("verify", "resolve"):
        with pytest.raises(Refused, match="assign"):
            bench.act(action, second, reason="It looks right", note="It looks right")
    assert codes(bench.run(hours=2, sample_id=sample, patient_id=None)) == ["identity.two_patients"]


@pytest.mark.parametrize(
    ("other", "held"),
    [
        ({"birth_date": "1972-03-04"}, True), ({"sex": "M"}, True), ({"birth_date": None, "age_years": 11}, True),
        ({"birth_date": None, "age_years": 55, "sex": None}, False),
    ],
)  # fmt: skip
def test_one_patient_id_with_another_birth_date_or_sex_is_an_identity_hold(bench, other, held):
    bench.run(birth_date="1972-04-03")
    second = bench.run(with_hgb(10), 24, sample_id="next", **{"birth_date": "1972-04-03"} | other)
    assert ("identity.other_person" in codes(second), any("delta" in code for code in codes(second))) == (
        held,
        not held,
    )
    assert len(bench.rows(HISTORY)["P1"].visits) == (1 if held else 2)


@pytest.mark.parametrize(
    "sample", ["ERR000000001", "no-id-1f2e", "NOREAD", "Invalid3", "000000000", " ", "---"]
)
def test_a_sample_with_no_id_is_held_until_a_person_assigns_one(bench, sample):
    first, other = bench.run(CRITICAL_PLT, sample_id=sample), bench.run(hours=0.1, sample_id=sample)
    assert first["specimen_id"] != other["specimen_id"]
    assert (first["decision"], first["critical"], bench.sent(first)) == ("hold", True, [])
    with pytest.raises(Refused, match="sample_id"):
        bench.act("assign", first)
    bench.act("assign", first, sample_id=BARCODE)
    bench.act("verify", first, told="Ward 3")
    assert [(each.status, each.sample_id, each.values["plt"]) for each in bench.reports(first)] == [
        ("preliminary", BARCODE, 12),
        ("final", BARCODE, 12),
    ]


def test_a_tube_that_is_cancelled_or_in_doubt_teaches_nothing(bench):
    count = bench.run(LOW_PLT)
    bench.smear()
    bench.act("cancel", count, reason="Clotted")
    assert bench.rows(PAIRS) == {}
    bench.act("withdraw", count, entry=bench.tube(count).events[-1].id, reason="The wrong tube")
    assert len(bench.rows(PAIRS)) == 1
    bench.run(hours=2, patient_id="P2")
    assert bench.rows(PAIRS) == {}


@pytest.mark.parametrize("patient", ["UNKNOWN", "unknown", "ANONYMOUS", "0", "000000", "-", "N/A", " "])
def test_a_placeholder_is_no_patient_by_any_transport(bench, patient):
    first = bench.run(patient_id=patient)
    second = bench.run(with_hgb(10), 24, sample_id="next", patient_id=patient, sex="M")
    assert (first["patient_id"], second["decision"], bench.rows(HISTORY)) == (None, "release", {})
    for message in (wire.astm(patient=patient), wire.oru(patient=patient)):
        assert wire.answers(message)[0]["patient_id"] is None


def test_the_same_number_from_two_authorities_is_two_patients(bench):
    bench.run(patient_authority="NORTH")
    south = bench.run(with_hgb(10), 24, sample_id="B", patient_authority="SOUTH", sex="M")
    neither = bench.run(with_hgb(8), 25, sample_id="C", age_years=20)
    assert [codes(south), codes(neither)] == [[], []]
    assert codes(bench.run(with_hgb(10.5), 26, sample_id="D", patient_authority="NORTH")) == [
        "rule.hgb_delta.hgb.delta"
    ]
    assert codes(bench.run(hours=1, patient_authority="SOUTH", sex="M"))[-1] == "identity.two_patients"


def test_an_analyzer_that_names_no_authority_shares_the_only_holders_history(bench):
    bench.run(patient_authority="NORTH")
    assert codes(bench.run(with_hgb(10.5), 24, sample_id="B")) == ["rule.hgb_delta.hgb.delta"]


def test_a_chemistry_panel_with_the_same_barcode_is_a_record_of_its_own(bench):
    count = bench.run(LOW_PLT)
    panel = bench.enter("chemistry", {"sample_id": BARCODE, "measured_at": at(0), "values": {"ft4": 15}})
    assert (bench.state_of(panel), bench.state_of(count)) == (("hold", "hold"), ("review", "review"))
    with pytest.raises(Refused, match="only a blood count"):
        bench.act("verify", panel)
    bench.act("resolve", panel, note="Redrawn")
    assert (bench.waiting(), bench.sent(panel)) == ([("review", BARCODE)], [])


def test_simulated_data_neither_opens_nor_settles_nor_joins_real_work(bench):
    real = bench.run(LOW_PLT)
    simulated = bench.run(CRITICAL_PLT, 0.1, simulated=True)
    bench.smear(simulated=True)
    assert real["specimen_id"] != simulated["specimen_id"]
    assert (bench.waiting(), bench.rows(PAIRS)) == ([("review", BARCODE)], {})


def test_a_real_critical_in_a_simulated_store_is_listed_and_teaches_nothing(bench):
    bench.run(simulated=True)
    learned = bench.state()
    real = bench.run(CRITICAL_PLT, sample_id="REAL")
    assert bench.waiting() == [("critical", "REAL")]
    bench.smear(sample_id="REAL")
    bench.act("verify", real, told="Ward 3")
    assert (bench.waiting(), bench.state()) == ([], learned)


def test_the_work_for_a_run_does_not_grow_with_the_tubes_under_its_id():
    def steps(same_id_tubes):
        bench, counted = Bench(), []
        for day in range(same_id_tubes):
            bench.run(hours=-24 * day, sample_id="7", patient_id=None)
        bench.db.set_progress_handler(lambda: counted.append(1), 1)
        bench.run(hours=24, sample_id="7", patient_id=None)
        return len(counted)

    assert steps(300) < 1.2 * steps(20)
