"""From labels to a proposal, its shadow and its promotion, through the gateway's engine."""

import json
import shutil
from datetime import timedelta
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hemogate.gateway.store import registry
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.cbc.rulebook import read_rulebook
from hemogate.pipelines.interface import Artifact, Candidate
from hemogate.pipelines.smear import rates
from hemogate.pipelines.smear.cases import Case, Cases
from hemogate.pipelines.smear.examples import PAIRS, Example
from hemogate.pipelines.smear.refit import weighted
from hemogate.pipelines.smear.stream import Tally
from hemogate.pipelines.specimens.identity import DAY
from hemogate.pipelines.state import State
from hemogate.simulators.events import Event
from tests.support.drifting import HGB_UP
from tests.support.site import NORMAL, START, Site, cbc, traffic


def at(hours):
    return (START + timedelta(hours=hours)).isoformat()


def event(kind, payload):
    return Event(kind, "dev", json.dumps(payload).encode())


def label(hours=1, abnormal=True, **fields):
    return {"sample_id": "S1", "reviewed_at": at(hours), "abnormal": abnormal} | fields


def examples(site):
    return [example for _, example in State(SqliteStorage(site.db)).scan(PAIRS)]


def codes(result):
    return [flag["code"] for flag in result["flags"]]


def test_a_label_and_its_count_make_an_example_that_is_erased_with_its_patient():
    site = Site()
    site.commit([event("smear", label()), event("cbc", cbc({"plt": 50}, patient_id="B"))])
    (example,) = examples(site)
    assert (example.patient_id, example.variables["plt"], example.codes) == ("B", 50, ["rule.7.plt.low"])
    assert site.db.execute("SELECT subject FROM state WHERE space = ?", [PAIRS.name]).fetchall() == [("B",)]


def test_a_later_label_corrects_an_earlier_one_in_either_order():
    for order in permutations([label(1, abnormal=True), label(2, abnormal=False)]):
        site = Site()
        site.commit([event("cbc", cbc()), *(event("smear", each) for each in order)])
        assert [example.abnormal for example in examples(site)] == [False]


@pytest.mark.parametrize("fields", [{"values": {"hgb": 135}}, {"specimen": "control"}, {"doubtful": ["plt"]}])
def test_an_untrusted_count_is_no_example(fields):
    site = Site()
    site.commit([event("cbc", cbc(**fields)), event("smear", label())])
    assert examples(site) == []


def test_a_drifting_analyzer_gives_no_examples():
    def biased(sent):
        sample = json.loads(sent.payload)
        if sent.kind == "cbc":
            sample["values"] |= {name: sample["values"][name] * factor for name, factor in HGB_UP.items()}
        return sent._replace(payload=json.dumps(sample).encode())

    site = Site()
    site.commit(traffic("cbc", 3000))
    results = site.commit(map(biased, traffic("cbc", 600, seed=1)))
    suspect = {result["id"] for result in results if "flags" in result and "drift" in codes(result)}
    assert len(suspect) > 200 and len(examples(site)) > 200
    assert suspect.isdisjoint(example.result_id for example in examples(site))


def test_the_audit_starts_with_the_first_label_and_draws_its_share():
    site = Site(smear={"audit_rate": 0.1}, drift={"enabled": False})

    def audited(numbers):
        results = site.commit([event("cbc", cbc(sample_id=f"N{number}")) for number in numbers])
        assert all(
            (result["decision"] == "review") == (codes(result) == ["smear.audit"]) for result in results
        )
        return [result["sample_id"] for result in results if result["decision"] == "review"]

    assert audited(range(100)) == []
    site.send("smear", label())
    drawn = audited(range(100, 2100))
    assert 160 < len(drawn) < 240
    reruns = site.commit([event("cbc", cbc(sample_id=f"N{n}", measured_at=at(1))) for n in range(100, 2100)])
    assert [result["sample_id"] for result in reruns if result["decision"] == "review"] == drawn
    site.send("smear", label(sample_id=drawn[0]))
    assert [(each.flagged, each.audit_rate) for each in examples(site)] == [(False, 0.1)]


def example(day, flagged, abnormal, audit_rate=0.0):
    return Example(
        "id", "S", None, day * DAY, day * DAY, {}, ["rule"] * flagged, flagged, audit_rate, abnormal, []
    )


def test_weights_recover_the_false_negative_rate_from_biased_labels():
    # Of 10,000 samples 2,000 are flagged, half of them abnormal; 400 of the 8,000 released are abnormal.
    flagged = [example(1, True, number % 2) for number in range(1500)]
    audited = [example(1, False, number % 20 == 0, 0.02) for number in range(100)]
    hunches = [example(1, False, True) for _ in range(300)]
    pairs = weighted(flagged + audited + hunches, {1: Tally(2000, 8000)})
    cases = Cases([Case("", None, 0, {}, each.codes, bool(each.abnormal), weight) for each, weight in pairs])
    found = rates.policy_rates(cases.by_rules, cases)
    assert [each.value for each in found.values()] == pytest.approx([0.2, 1000 / 1400, 0.04])
    assert found["false_negative_rate"].high > 0.08
    assert weighted(flagged + hunches, {1: Tally(2000, 8000)}) == []


@pytest.mark.parametrize("tallies", [{}, {2: Tally(flagged=1)}])
def test_a_smear_from_a_day_that_counted_no_such_sample_is_left_out(tallies):
    counted = example(1, False, True)
    assert weighted([counted, example(2, False, True)], {1: Tally(released=1)} | tallies) == [(counted, 1)]


def test_the_smear_of_a_doubtful_counts_rerun_does_not_break_the_refit():
    site = Site()
    runs = cbc(doubtful=["plt"]), cbc(measured_at=at(0.2))
    site.commit([*(event("cbc", run) for run in runs), event("smear", label())])
    assert len(examples(site)) == 1
    assert site.refit("smear")[0] == "waiting"


def test_a_patients_many_samples_do_not_narrow_the_limits():
    def width(patient):
        cases = Cases([Case("", patient(n), 0, {}, [], n < 100) for n in range(1000)])
        _, low, high = rates.policy_rates(cases.by_rules, cases)["false_negative_rate"]
        return high - low

    assert width(lambda n: None) == pytest.approx(0.0381, abs=5e-4)
    assert width(lambda n: f"P{n // 50}") > 0.25


def test_the_held_out_samples_are_later_and_of_other_patients():
    cases = Cases([Case("", f"P{n * 7 % 160}", n, {}, [], n % 9 == 0) for n in range(200)])
    for train, test in (cases.split_by_time(), cases.split_by_time(170), cases.split_by_patient(0)):
        assert len(test.rows) > 20 < len(train.rows)
        assert {case.patient for case in train.rows}.isdisjoint(case.patient for case in test.rows)
    train, test = cases.split_by_time(170)
    assert max(case.at for case in train.rows) <= 170 < min(case.at for case in test.rows)


def test_with_too_few_labels_it_says_how_many_are_needed():
    site = Site()
    for number in range(10):
        site.commit(
            [
                event("cbc", cbc({"plt": 50}, sample_id=f"S{number}")),
                event("smear", label(sample_id=f"S{number}")),
            ]
        )
    site.send("smear", label(hours=2, abnormal=False))
    assert site.refit("smear") == (
        "waiting",
        "a proposal needs 91 more abnormal smears (it has 9) and 300 more smears of audited samples (it has 0)",
    )


@pytest.fixture(scope="module")
def proposed(tmp_path_factory):
    site = Site(folder := tmp_path_factory.mktemp("proposed") / "data", history_of="cbc")
    assert site.refit("smear") == ("proposed", "version 1")
    site.db.close()
    return folder


def test_a_proposal_runs_in_shadow_until_it_is_promoted(proposed, tmp_path):
    shadowed, promoted = (
        Site(shutil.copytree(proposed, tmp_path / name), smear={"audit_rate": 0}) for name in "ab"
    )
    promoted.promote("smear", 1)
    events = traffic("cbc", 1500, seed=3)
    plain, shadow, live = (
        [result for result in site.commit(events) if "flags" in result]
        for site in (Site(smear={"audit_rate": 0}), shadowed, promoted)
    )

    def reviews(results):
        return sum(result["decision"] == "review" for result in results)

    assert [result["decision"] for result in shadow] == [result["decision"] for result in plain]
    assert all(result["smear"] is None and result["shadow"]["version"] == 1 for result in shadow)
    assert all(result["models"]["smear"] == 1 and "shadow" not in result for result in live)
    assert [result["smear"]["probability"] for result in live] == [
        each["shadow"]["probability"] for each in shadow
    ]
    assert reviews(live) == pytest.approx(reviews(result["shadow"] for result in shadow), abs=5)
    assert reviews(live) < 0.9 * reviews(plain)
    assert promoted.refit("smear")[0] == "kept_active"


def test_a_proposal_finds_the_hidden_truth_and_keeps_no_identifier(proposed):
    site = Site(proposed)
    meta, page = registry.artifact(site.db, "smear", 1).meta, registry.report_html(site.db, "smear", 1)
    found = {cutoff["variable"]: cutoff["value"] for cutoff in meta["cutoffs"][:3]}
    assert [found[name] for name in ("wbc", "rdw", "plt")] == pytest.approx([21, 19.5, 35], rel=0.1)
    assert "The held-out samples support this proposal" in page and "(simulated data)" in page
    assert "HS0-" not in page + json.dumps(meta) and "HP0-" not in page + json.dumps(meta)
    site.db.close()


def releasing_site(**changes):
    """A site whose promoted model calls everything normal, and claims to stand in for every kind of flag."""
    claims = {f"critical.{name}.{side}": name for name in ("wbc", "hgb", "plt") for side in ("low", "high")}
    claims |= {f"rule.{rule}.blasts": "wbc" for rule in (37, 38, 39)} | {"rule.8.plt.delta": "plt"}
    claims |= {
        "rule.5.wbc.low": "wbc",
        "rule.5.wbc.high": "wbc",
        "rule.7.plt.low": "plt",
        "rule.9.hgb.low": "hgb",
    }
    meta = {
        "method": "cutoffs",
        "intercept": -50,
        "steps": {},
        "threshold": 1,
        "needs": [],
        "youngest_years": 0,
    }
    meta["replaces"] = {code: (name, 0, 10_000) for code, name in claims.items()}
    site = Site()
    registry.add(site.db, Candidate("smear", Artifact({}, meta | changes), {}, True), 0)
    site.promote("smear", 1)
    return site


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.floats(0.6, 60), st.floats(3, 22), st.floats(1, 1200), st.booleans()),
        min_size=1,
        max_size=4,
    )
)
def test_no_promoted_model_can_release_a_critical_value_or_a_blast_alarm(samples):
    site = releasing_site()
    assert site.send("cbc", cbc({"wbc": 3, "plt": 50}))["decision"] == "release"
    for hours, (wbc, hgb, plt, blasts) in enumerate(samples):
        values, fields = {"wbc": wbc, "hgb": hgb, "plt": plt}, {"measured_at": at(hours), "patient_id": "P"}
        result = site.send("cbc", cbc(values, sample_id=f"T{hours}", alarms=["blasts"] * blasts, **fields))
        critical = not (2 <= wbc <= 30 and 7 <= hgb <= 20 and 20 <= plt <= 1000)
        assert result["critical"] == critical
        assert result["decision"] == "review" or not (critical or blasts)


def test_no_packaged_rule_of_an_alarm_or_a_delta_is_learnable():
    learnable = {id for id, rule in read_rulebook().rule.items() if rule.learnable}
    assert learnable == {"5", "7", "9", "10", "15", "17", "18", "19", "20", "21", "23", "child_mcv"}


@pytest.mark.parametrize(
    "scope",
    [
        {"youngest_years": 60},
        {"needs": ["mpv"]},
        {"replaces": {}},
        {"replaces": {"rule.7.plt.low": ("plt", 60, 99)}},
    ],
)
def test_what_a_model_has_not_seen_is_left_to_the_rules(scope):
    assert releasing_site(**scope).send("cbc", cbc(NORMAL | {"plt": 50}))["decision"] == "review"


def test_a_model_waives_nothing_while_a_shift_is_unanswered():
    def biased(sent):
        sample = json.loads(sent.payload)
        sample["values"]["rdw"] += 3
        return sent._replace(payload=json.dumps(sample).encode())

    site = releasing_site()
    site.commit(traffic("cbc", 1500))
    low = {"values": {"plt": 90}, "simulated": True}
    assert site.send("cbc", cbc(**low), "analyzer-1")["decision"] == "release"
    site.commit([biased(sent) for sent in traffic("cbc", 300, seed=1) if sent.kind == "cbc"])
    result = site.send("cbc", cbc(**low, sample_id="S2"), "analyzer-1")
    assert (result["decision"], codes(result)) == ("review", ["rule.7.plt.low"])


def test_a_waived_flag_stays_visible_and_is_no_first_review():
    site = releasing_site()
    (flag,) = site.send("cbc", cbc({"plt": 90}, patient_id="P"))["flags"]
    assert (flag["code"], flag["action"], flag["waived"]) == ("rule.7.plt.low", "note", True)
    registry.rollback(site.db, "smear", "a test", 0)
    site.engine.models.reload()
    assert site.send("cbc", cbc({"plt": 90}, patient_id="P", sample_id="S2"))["decision"] == "review"
