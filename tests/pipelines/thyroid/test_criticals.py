"""Extreme thyroid results go to a person, and wait for a call."""

import json

import pytest

from hemogate.pipelines.thyroid.refit import PANELS
from hemogate.pipelines.thyroid.settings import ThyroidSettings
from tests.support.bench import BARCODE, Bench, at, codes
from tests.support.orders import Lab, adt
from tests.support.processes import hemogate


def panel(bench, values, hours=0, **fields):
    message = {"sample_id": BARCODE, "patient_id": "P1", "measured_at": at(hours), "values": values}
    return bench.enter("chemistry", message | fields)


def criticals(answer):
    return [code.removeprefix("critical.") for code in codes(answer) if code.startswith("critical.")]


@pytest.mark.parametrize(
    ("values", "fields", "expected"),
    [
        ({"tsh": 150, "ft4": 0.1}, {}, ["ft4.low", "tsh.high"]),
        ({"tsh": 0.01, "ft4": 7.5}, {}, ["ft4.high"]),
        ({"ft4": 96}, {"units": {"ft4": "pmol/L"}}, ["ft4.high"]),
        ({"tsh": 250}, {"age_days": 4}, ["tsh.high"]),
        ({"tsh": 250}, {"age_hours": 2}, ["tsh.high"]),
        ({"tsh": 100, "ft4": 0.3}, {"age_years": 54}, []),
        ({"tsh": "<0.005", "ft4": 4}, {}, []),
        ({"tsh": ">100", "ft4": "< 0.1"}, {}, ["ft4.low", "tsh.high"]),
        ({"tsh": ">48"}, {}, ["tsh.high"]),
        ({"tsh": "++++"}, {}, ["tsh.high"]),
        ({"ft3": 22, "t4": 1.1}, {}, ["t4.low", "ft3.high"]),
        ({"tsh": 30}, {"age_days": 1}, []),
        ({"tsh": 30}, {"age_days": 3}, ["tsh.high"]),
        ({"tsh": 30}, {"age_years": 0}, ["tsh.high"]),
        ({"tsh": 30}, {"age_days": -4}, ["tsh.high"]),
        ({"tsh": 30}, {"age_years": 2}, ["tsh.high"]),
        ({"tsh": 30}, {"age_years": 54}, []),
        ({"tsh": 12}, {"age_years": 30, "pregnant": True}, ["tsh.high"]),
        ({"tsh": 12}, {"age_years": 30, "pregnant": "?"}, ["tsh.high"]),
        ({"tsh": 150}, {"age_years": "old", "sex": 2}, ["tsh.high"]),
        ({"tsh": 150}, {"specimen": "control"}, []),
    ],
)
def test_an_extreme_result_is_critical_by_the_patients_own_limits(values, fields, expected):
    bench = Bench()
    answer = panel(bench, values, **fields)
    assert (criticals(answer), answer["critical"]) == (expected, bool(expected))
    assert answer.get("decision") == ("review" if expected else None)
    assert bench.waiting() == ([("critical", BARCODE)] if expected else [])


@pytest.mark.parametrize(
    ("values", "units", "expected"),
    [
        ({"tsh": 150, "ft4": 15}, {}, ["tsh.high"]),
        ({"tsh": "<0.01", "ft4": 9.5}, {}, ["ft4.high"]),
        ({"tsh": 2, "ft4": 9.5}, {}, []),
        ({"ft4": 70}, {}, ["ft4.high"]),
        ({"tsh": 6000}, {}, ["tsh.high"]),
        ({"tsh": 250}, {"tsh": "units"}, ["tsh.high"]),
        ({"tsh": 2.5, "thyrotropin": 250}, {}, ["tsh.high"]),
    ],
)
def test_a_hold_does_not_hide_a_result_that_may_be_critical(values, units, expected):
    answer = panel(Bench(), values, units=units)
    assert (answer["decision"], criticals(answer)) == ("hold", expected)


@pytest.mark.parametrize(
    ("sent", "decision", "expected"),
    [
        *((text, "hold", ["tsh.high"]) for text in (">100 H", "100+", "150 mIU/L", "HIGH", "150*")),
        *((text, "hold", []) for text in ("2.5 mIU/L", "LOW", "<0.01 L")),
        *((text, None, []) for text in ("----", "", "QNS", "hemolysed")),
    ],
)
def test_a_result_in_words_is_held_and_a_mask_is_not(sent, decision, expected):
    answer = panel(Bench(), {"tsh": sent})
    assert (answer.get("decision"), criticals(answer)) == (decision, expected)


@pytest.mark.parametrize(
    "name", ["FT4 (Roche) II", "T4 free", "T4L", "TSH3", "TSH 3rd gen", "S-TSH us", "LT4 neu"]
)
def test_a_hormone_under_another_name_goes_to_a_person(name):
    answer = panel(Bench(), {name: 150, **({} if "TSH" in name else {"tsh": 2})})
    assert answer["decision"] in ("review", "hold") and answer["status"] != "normal"


def test_antibodies_and_other_tests_are_no_hormones():
    others = dict.fromkeys(["TSH receptor Ab", "T3 uptake", "Reverse T3", "anti-TPO", "glucose", "ALT2"], 150)
    answer = panel(Bench(), {"tsh": 2} | others)
    assert (answer["status"], answer["flags"]) == ("normal", [])


def test_free_t4_in_nmol_is_critical_on_its_true_side():
    assert criticals(panel(Bench(), {"ft4": 0.097}, units={"ft4": "nmol/L"})) == ["ft4.high"]


@pytest.mark.parametrize(
    ("values", "fields"), [({"tsh": 2, "t4": 1}, {}), ({"tsh": 60, "ft4": 1.0}, {"age_days": 5})]
)
def test_a_critical_panel_is_neither_normal_nor_subclinical(values, fields):
    answer = panel(Bench(), values, **fields)
    assert (answer["critical"], answer["status"]) == (True, "undetermined")


def test_a_known_newborn_is_one_on_a_panel_with_no_age():
    bench = Bench()
    panel(bench, {"tsh": 5}, birth_date=at(-9 * 24)[:10])
    (flag,) = panel(bench, {"tsh": 60}, hours=48, sample_id="2701040001")["flags"]
    assert flag["message"] == "TSH 60 mIU/L is above 20 (under 3 years old)"
    assert criticals(panel(bench, {"tsh": 60}, sample_id="2701040002", patient_id="P2")) == []


def test_a_panel_that_contradicts_its_patients_record_is_not_learned_from():
    bench = Bench()
    for number, born in enumerate(("1970-01-01", "1980-01-01")):
        panel(bench, {"tsh": 2, "ft4": 1.2}, sample_id=f"270104000{number}", birth_date=born)
    assert len(bench.rows(PANELS)) == 1


def test_the_limits_version_follows_the_settings():
    benches = Bench(), Bench(), Bench(thyroid={"critical": {"general": {"high": {"tsh": 8}}}})
    first, same, other = (panel(bench, {"tsh": 2})["models"]["limits"] for bench in benches)
    assert first == same != other


def test_only_a_call_takes_it_out_of_the_critical_queue():
    bench = Bench()
    answer = panel(bench, {"tsh": 150, "ft4": 0.1})
    panel(bench, {"tsh": 2, "ft4": 1.1}, hours=1)
    bench.act("resolve", answer, note="Looked at")
    assert bench.state_of(answer) == ("review", "critical")
    bench.act("acknowledge", answer, told="Dr Osei")
    assert bench.state_of(answer) == ("final", None)
    assert bench.tube(answer).events[-1].called == {"critical.ft4.low": 0.1, "critical.tsh.high": 150}


def test_a_rerun_needs_another_call_only_if_it_differs():
    bench = Bench()
    answer = panel(bench, {"tsh": 150})
    bench.act("acknowledge", answer, told="Dr Osei")
    panel(bench, {"tsh": 154}, hours=1)
    assert bench.state_of(answer) == ("review", "review")
    panel(bench, {"tsh": 260}, hours=2)
    assert bench.state_of(answer) == ("review", "critical")


def test_a_clean_rerun_under_a_counter_replaces_a_held_panel():
    bench = Bench()
    held = panel(bench, {"tsh": 2, "ft4": 15}, sample_id="7", patient_id=None)
    panel(bench, {"tsh": 2.05, "ft4": 1.2}, hours=1, sample_id="7", patient_id=None)
    assert bench.state_of(held) == ("final", None)


def test_a_clean_rerun_does_not_close_a_held_panel_that_was_critical():
    bench = Bench()
    held = panel(bench, {"tsh": 150, "ft4": 15})
    bench.act("acknowledge", held, told="Dr Osei")
    panel(bench, {"tsh": 2, "ft4": 1.2}, hours=1)
    assert bench.state_of(held) == ("hold", "hold")


def test_a_site_changes_only_the_limit_that_it_names():
    bench = Bench(thyroid={"critical": {"general": {"high": {"tsh": 50}}}})
    assert criticals(panel(bench, {"tsh": 60, "ft4": 0.1})) == ["ft4.low", "tsh.high"]
    assert criticals(panel(bench, {"tsh": 25}, age_days=9)) == ["tsh.high"]
    with pytest.raises(ValueError, match="not a possible Free T4 in ng/dL"):
        ThyroidSettings(critical={"general": {"high": {"ft4": 50}}})


def test_a_file_gives_the_age_in_days_and_the_pregnancy(tmp_path):
    file = tmp_path / "panels.csv"
    file.write_text("sample_id,age_days,pregnant,TSH\nA,3,,25\nB,2,,25\nC,11000,yes,12\nD,11000,no,12\n")
    results = map(json.loads, hemogate("score", file).stdout.splitlines())
    assert [result["critical"] for result in results] == [True, False, True, False]


@pytest.mark.parametrize("values", [{"tsh": 60, "ft4": 0.7}, {"tsh": 25}, {"tsh": 2, "t4": 3}])
def test_with_no_age_a_result_that_is_critical_in_an_infant_goes_to_a_person(values):
    answer = panel(bench := Bench(), values)
    assert (codes(answer), answer["status"]) == (["check.age"], "undetermined")
    assert bench.waiting() == [("review", BARCODE)]
    assert "decision" not in panel(Bench(), values, age_years=40)


@pytest.mark.parametrize("ward", ["NICU", "Postnatal"])
def test_with_no_age_a_ward_with_infants_gives_their_limits_and_no_adults_status(ward):
    assert criticals(panel(Bench(), {"tsh": 60, "ft4": 0.7}, ward=ward)) == ["tsh.high"]
    assert panel(Bench(), {"tsh": 8, "ft4": 1.2}, ward=ward)["status"] == "undetermined"
    assert criticals(panel(Bench(), {"tsh": 60}, ward=ward, age_years=30)) == []


def test_a_panel_takes_the_ward_from_the_lis_and_the_version_follows_the_wards():
    bench = Lab(cbc={"mixed_age_wards": "7B"})
    bench.lis(adt("A01", "7B", born=""))
    answer = panel(bench, {"tsh": 60})
    assert criticals(answer) == ["tsh.high"]
    assert answer["models"]["limits"] != panel(Bench(), {"tsh": 60})["models"]["limits"]


@pytest.mark.parametrize(
    ("values", "name", "is_critical"),
    [
        ({"tsh": 60, "ft4": 5}, "ft4", True), ({"tsh": 2, "ft4": 5}, "ft4", True), ({"ft4": 5}, "ft4", True),
        ({"tsh": 0.3, "ft4": 7.5}, "ft4", True), ({"tsh": 80, "ft4": 3}, "ft4", True),
        ({"tsh": 80, "t4": 25}, "t4", True), ({"tsh": 0.01, "t3": 12}, "t3", True),
        ({"tsh": 80, "ft4": "<5.15"}, "ft4", True), ({"ft4": 3}, "ft4", False), ({"tsh": 6, "ft4": 2}, "ft4", False),
    ],
)  # fmt: skip
def test_a_result_with_no_unit_that_the_tsh_does_not_support_gets_no_direction(values, name, is_critical):
    answer = panel(bench := Bench(), values, age_years=50)
    assert codes(answer) == [f"critical.{name}.unit"] * is_critical + [f"unit.{name}"]
    assert (answer["values"][name], answer["levels"].get(name), answer["direction"]) == (None, None, None)
    assert bench.waiting() == [("critical" if is_critical else "hold", BARCODE)]


@pytest.mark.parametrize(
    ("values", "units", "expected"),
    [
        ({"tsh": 2, "ft4": 5}, {"ft4": "ng/dL"}, ["critical.ft4.high"]),
        ({"tsh": 60, "ft4": 5}, {"ft4": "pmol/L"}, []),
        ({"tsh": 0.01, "ft4": 5}, {}, ["critical.ft4.high"]),
        ({"tsh": 2, "ft4": 0.2}, {}, ["critical.ft4.low"]),
        ({"tsh": 1, "ft4": 1.8}, {}, []),
        ({"tsh": 0.2, "ft4": 1.8}, {}, []),
        ({"tsh": 30, "ft4": 0.9}, {}, []),
    ],
)
def test_a_result_whose_unit_is_stated_or_supported_is_not_held(values, units, expected):
    assert codes(panel(Bench(), values, units=units, age_years=50)) == expected
