"""`chemistry` in, `thyroid` out."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hemogate.pipelines.thyroid.settings import ThyroidSettings
from tests.support.site import START, Site, history, traffic


def answer(values, site=None, **fields):
    message = {"sample_id": "S1", "measured_at": START.isoformat(), "values": values} | fields
    return (site or Site()).send("chemistry", message)


def altered(events, change):
    documents = [json.loads(event.payload) for event in events]
    for number, document in enumerate(documents):
        change(document, documents[number - 1])
    return [
        event._replace(payload=json.dumps(new).encode()) for event, new in zip(events, documents, strict=True)
    ]


@pytest.mark.parametrize(
    ("values", "status", "direction"),
    [
        ({"tsh": 1.5, "ft4": 1.0}, "normal", None),
        ({"tsh": 0.4, "ft4": 1.6}, "normal", None),
        ({"tsh": 4.5}, "normal", None),
        ({"tsh": 40, "ft4": 0.3}, "low", "low"),
        ({"tsh": 0.01, "ft4": 1.2, "ft3": 12}, "high", "high"),
        ({"tsh": 0.01, "ft3": 12}, "high", "high"),
        ({"tsh": 0.01, "ft4": 1.2, "t3": 320}, "high", "high"),
        ({"tsh": 0.01, "ft4": 1.2, "t3": 220, "ft3": 3.5}, "subclinical", "high"),
        ({"tsh": 0.01, "ft4": 1.2, "ft3": "----"}, "undetermined", None),
        ({"tsh": "<0.01", "ft4": 3.2}, "high", "high"),
        ({"TSH": "≤0,01", "Free T4": "3,2"}, "high", "high"),
        ({"tsh": 7, "ft4": 1.0}, "subclinical", "low"),
        ({"3016-3": 0.1, "3024-7": 1.0}, "subclinical", "high"),
        ({"tsh": 0.1, "ft4": 0.3}, "discordant", None),
        ({"tsh": 9, "ft4": 2.5}, "discordant", None),
        ({"tsh": 1.5, "ft4": 0.3}, "discordant", None),
        ({"tsh": 2, "ft4": 1.2, "ft3": 12}, "discordant", None),
        ({"tsh": 9}, "undetermined", None),
        ({"tsh": 1.5, "ft4": "----"}, "undetermined", None),
        ({"tsh": None, "ft4": 1.0}, "undetermined", None),
        ({"tsh": "<1", "ft4": 1.0}, "undetermined", None),
        ({"alt": 30}, "undetermined", None),
    ],
)
def test_the_status_follows_from_tsh_and_free_t4(values, status, direction):
    result = answer(values, age_years=50, units={"ft4": "ng/dL"})
    assert (result["status"], result["direction"], result["flags"]) == (status, direction, [])
    assert result["estimate"] == {"state": "no_model", "tsh": None, "interval": None}


def test_si_units_are_converted_and_a_bound_is_kept():
    sent = {
        "tsh": "<0.01",
        "ft4": 12.87,
        "ft3": 4.61,
        "t4": 103,
        "t3": 1.54,
        "alb": 42,
        "tbil": 17.1,
        "alt": 0.5,
    }
    units = ["µIU/mL", "pmol/L", "pmol/l", "nmol/L", "nmol/L", "g/L", "μmol/L", "ukat/L"]
    result = answer(sent, units=dict(zip(sent, units, strict=True)))
    assert list(result["values"].values()) == pytest.approx([0.01, 1, 3, 8, 100, 4.2, 1, 30], rel=0.005)
    assert (result["bounds"], result["status"]) == ({"tsh": "<"}, "subclinical")


@pytest.mark.parametrize(
    ("values", "units", "code"),
    [
        ({"ft4": 15}, {}, "implausible.ft4"),
        ({"ft4": 15}, {"ft4": "ng/dL"}, "implausible.ft4"),
        ({"ft4": -1}, {}, "implausible.ft4"),
        ({"ft4": 1.2}, {"ft4": "mmol/L"}, "unit.ft4"),
        ({"ft4": 1.2, "free_t4": 2.2}, {}, "conflict.ft4"),
    ],
)
def test_a_doubtful_value_holds_the_result_and_gives_no_status(values, units, code):
    result = answer({"tsh": 0.1} | values, units=units)
    assert (result["decision"], result["status"], result["values"]["ft4"]) == ("hold", "undetermined", None)
    assert [flag["code"] for flag in result["flags"]] == [code]


@settings(max_examples=15)
@given(
    st.dictionaries(
        st.sampled_from(["tsh", "ft4", "alb"]),
        st.text(max_size=8) | st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_any_values_are_answered(values):
    assert "status" in answer(values)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"age_days": 4}, "normal"),
        ({"age_hours": 100}, "normal"),
        ({"birth_date": "2026-12-29"}, "normal"),
        ({"age_days": 4, "age_years": 0}, "normal"),
        ({"age_days": 1}, "undetermined"),
        ({"age_years": 0}, "undetermined"),
        ({"age_days": "four"}, "undetermined"),
        ({"age_days": 200}, "subclinical"),
        ({"age_years": 4}, "discordant"),
        ({"age_years": 30, "pregnant": True}, "undetermined"),
        ({"age_years": 30, "pregnant": "perhaps"}, "undetermined"),
        ({"age_years": 30, "pregnant": 0}, "discordant"),
    ],
)
def test_the_ranges_follow_the_age_and_there_is_no_status_where_none_fits(fields, status):
    assert answer({"tsh": 9, "Free T4 (ng/dL)": 2.0}, **fields)["status"] == status


def test_ranges_for_pregnancy_apply_only_in_it_and_leave_the_others():
    bands = [{"pregnant": True, "tsh": [0.1, 3], "ft4": [0.6, 1.4]}]
    site = Site(thyroid={"ranges": bands})
    statuses = [answer({"tsh": 3.8, "ft4": 1}, site, pregnant=each)["status"] for each in (True, False)]
    assert statuses == ["subclinical", "normal"]


@pytest.mark.parametrize("fields", [{"age_days": 10}, {"age_years": 30, "pregnant": True}])
def test_the_model_does_not_learn_from_children_or_pregnancy(fields):
    site = Site()
    assert answer({"tsh": 2, "ft4": 1.2}, site, **fields)["estimate"]["state"] == "not_applicable"
    assert not [row for row in site.state() if row[0].startswith("thyroid")]


def test_a_sites_ranges_replace_the_defaults():
    values = {"tsh": 9, "Free T4 (ng/dL)": 2.0}
    ranges = [
        {"tsh": [0.7, 15], "ft4": [0.9, 2.5]},
        {"from_age_years": 18, "tsh": [0.4, 4], "ft4": [0.8, 1.8]},
    ]
    site = Site(thyroid={"ranges": ranges})
    assert [answer(values, site, age_years=age)["status"] for age in (0.01, 30, None)] == [
        "normal",
        *["discordant"] * 2,
    ]
    with pytest.raises(ValueError, match="pmol/L"):
        ThyroidSettings(ranges=[{"tsh": [0.4, 4], "ft4": [12, 22]}])


def test_controls_have_no_status_and_are_not_learned_from():
    site = Site()
    assert answer({"tsh": 30, "ft4": 0.3}, site, specimen="control")["status"] == "undetermined"
    assert not [row for row in site.state() if row[0].startswith("thyroid")]


def test_a_skilful_model_estimates_tsh_without_seeing_it_and_only_from_familiar_panels():
    site = Site(history_of="chemistry")
    assert site.refit("thyroid")[0] == "promoted"
    results = [r for r in site.commit(traffic("chemistry", 400, seed=1, devices=2)) if r["estimate"]["tsh"]]
    covered = [
        r["estimate"]["interval"][0] <= r["values"]["tsh"] <= r["estimate"]["interval"][1] for r in results
    ]
    assert len(results) > 350 and 0.92 < sum(covered) / len(covered) < 0.995

    def estimate(**changes):
        values = {
            name: value for name, value in (results[0]["values"] | changes).items() if value is not None
        }
        return answer(values, site, age_years=50, sex="F", simulated=True)["estimate"]

    assert estimate(tsh=0.02) == estimate(tsh=90) == estimate(tsh=None)
    assert estimate(ft4=0.6)["tsh"] > estimate()["tsh"] > estimate(ft4=1.6)["tsh"]
    assert estimate(ft3=None) == {"state": "incomplete", "tsh": None, "interval": None, "missing": ["ft3"]}
    assert estimate(alt=4000)["state"] == "unfamiliar"


def test_a_model_without_skill_gives_no_estimate_even_if_someone_promotes_it():
    def liver_only(document, _):
        document["values"] = {name: document["values"][name] for name in ("tsh", "alt", "ast", "alb", "alp")}

    site = Site()
    site.commit(altered(history("chemistry"), liver_only))
    assert site.refit("thyroid")[0] == "kept_active"
    site.promote("thyroid", 1)
    (result,) = site.commit(traffic("chemistry", 1, seed=1))
    assert (result["status"], result["estimate"]["state"], result["estimate"]["tsh"]) == (
        "normal",
        "not_skilful",
        None,
    )


def test_a_model_that_has_lost_its_skill_is_retired_once_a_person_confirms_the_results():
    def unrelated(document, other):
        document["values"]["tsh"] = other["values"]["alt"] / 14

    site = Site(history_of="chemistry")
    site.refit("thyroid")
    assert site.refit("thyroid")[0] == "kept_active"
    site.commit(altered(traffic("chemistry", 3000, seed=1), unrelated))
    assert site.refit("thyroid")[0] == "disputed"
    site.decide("thyroid", "right", 10**6)
    assert site.refit("thyroid")[0] == "promoted"
    assert site.commit(traffic("chemistry", 1, seed=2))[0]["estimate"]["state"] == "not_skilful"
