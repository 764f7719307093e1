"""An age that is coarse, unread or contradicted must not give a newborn an adult's limits."""

import pytest

from tests.support.bench import Bench, codes

UNKNOWN = {"age_years": None}


def run(hgb, bench=None, **fields):
    return (bench or Bench()).run({"hgb": hgb}, **UNKNOWN | fields)


@pytest.mark.parametrize(
    "fields", [{"age_days": 3}, {"age_hours": 30}, {"age_hours": 0}, {"age_days": 3, "age_years": 0}]
)
def test_an_age_in_days_or_hours(fields):
    assert [run(hgb, **fields)["marks"] for hgb in (8.2, 12, 21)] == [{"hgb": "LL"}, {"hgb": "L"}, {}]


@pytest.mark.parametrize("fields", [{"age_years": 0}, {"ward": "NICU 2"}, {"ward": "Neonatologie"}])
def test_an_infant_of_no_finer_age_has_the_strictest_limits_and_the_widest_range(fields):
    assert [run(hgb, **fields)["marks"] for hgb in (8.2, 11.5, 21)] == [{"hgb": "LL"}, {}, {"hgb": "HH"}]


def test_an_age_of_0_years_is_no_finer_for_being_on_record():
    bench = Bench()
    run(11.5, bench, age_years=0, sample_id="first")
    assert run(11.5, bench, hours=24)["marks"] == {}


def test_a_stated_age_outranks_the_ward():
    assert run(8.2, ward="NICU", age_years=30)["decision"] == "release"


@pytest.mark.parametrize(
    "fields",
    [
        {"age_years": 30, "birth_date": "2026-12-31"}, {"age_days": 2, "birth_date": "1996-05-01"},
        {"age_years": 30, "age_days": 2}, {"age_years": "NB"}, {"age_days": -1},
    ],
)  # fmt: skip
def test_an_age_in_doubt_is_reviewed_and_reported_under_the_strictest_limits(fields):
    assert "check.age" in codes(run(14, **fields))
    assert run(21, **fields)["critical"]
    answer = run(8.2, bench := Bench(), **fields)
    bench.act("verify", answer, told="Dr Lee")
    assert bench.reports(answer)[-1].marks == {"hgb": "LL"}


@pytest.mark.parametrize("age", [0, 50, 57, "old"])
def test_an_adults_birth_date_needs_no_exact_age(age):
    assert run(8.2, age_years=age, birth_date="1970-03-15")["decision"] == "release"


def test_a_child_with_only_a_birth_date_gets_no_adults_risk_score():
    answers = [Bench().run(**UNKNOWN, birth_date=born) for born in ("2020-01-01", "1970-01-01")]
    assert [answer["risk"]["state"] == "not_applicable" for answer in answers] == [True, False]


@pytest.mark.parametrize(
    "ward",
    [
        "POSTNATAL", "Post-natal 2", "Maternity", "Labour ward", "Labor and Delivery", "PAED", "4 Paeds",
        "Pediatric oncology", "PICU", "Children's ED", "Maternity and newborn",
    ],
)  # fmt: skip
def test_no_age_on_a_ward_of_mixed_ages_is_reviewed_under_the_strictest_limits(ward):
    assert [run(hgb, ward=ward)["marks"] for hgb in (9.5, 21)] == [{"hgb": "LL"}, {"hgb": "HH"}]
    plain = run(14, ward=ward)
    assert (plain["decision"], codes(plain)[0]) == ("review", "check.age")
    assert run(9.5, ward=ward, age_years=30)["decision"] == "release"


@pytest.mark.parametrize(
    "ward", ["Orthopaedic", "ORTHOPEDICS", "Trauma and orthopaedics", "Laboratory", "ICU"]
)
def test_no_age_on_an_adults_ward_needs_no_review(ward):
    assert run(9.5, ward=ward)["decision"] == "release"


def test_a_site_names_its_wards_of_mixed_ages_and_the_version_follows():
    usual, own = (run(9.5, bench, ward="7B") for bench in (Bench(), Bench(cbc={"mixed_age_wards": "7*"})))
    assert (usual["critical"], own["critical"]) == (False, True)
    assert usual["models"]["limits"] != own["models"]["limits"]


def test_a_rerun_with_no_age_on_a_mixed_ward_is_not_reviewed_for_its_age_again():
    bench = Bench()
    bench.act("verify", first := bench.run(age_years=None, ward="Postnatal"))
    rerun = bench.run(hours=0.1, age_years=None, ward="Postnatal")
    assert "not understood" not in str(rerun["flags"]) and bench.state_of(first) == ("final", None)
