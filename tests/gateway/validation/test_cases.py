"""Boundary cases, a site's own, and the mistakes that must stand out with no count at all."""

import json
from pathlib import Path
from random import Random

import pytest

from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.validation import boundaries, rule_cases
from hemogate.gateway.validation.concerns import LIKELY_TYPO, LOOSER, OFF, concerns
from hemogate.gateway.validation.reevaluation import Start
from hemogate.gateway.validation.site_cases import run_site_cases
from hemogate.pipelines.cbc import conditions, critical, deltas, groups
from hemogate.pipelines.cbc import ranges as live_ranges
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import release
from tests.support.bench import Bench, codes
from tests.support.validation import settings

ROOT = Path(__file__).parents[3]
ONCOLOGY = {
    "critical": [
        {"ward": ["ONC*", "BMT"], "low": {"plt": 10}},
        {"age_from": 1, "age_below": 18, "sex": "M", "low": {"plt": 30}},
    ]
}


def run(chosen, kinds=("critical", "rule")):
    made = {
        "critical": lambda: boundaries.of_critical_limits(chosen.cbc),
        "rule": lambda: rule_cases.of_rules(chosen.cbc.rules)[0],
        "range": lambda: boundaries.of_ranges(chosen.cbc),
    }
    found = [each for kind in kinds for each in made[kind]()]
    boundaries.run_cases(chosen, found)
    return found


def failed(found):
    return [(each.title, each.group, case) for each in found for case in each.cases if case.failed]


def outcomes(found, subject, group):
    return [
        (case.point, case.found)
        for each in found
        if (each.subject, each.group) == (subject, group)
        for case in each.cases
    ]


def test_every_default_rule_and_limit_fires_and_keeps_quiet_where_it_should():
    found, book = run(settings(), ("critical", "rule", "range")), settings().cbc.rules
    assert failed(found) == []
    assert rule_cases.of_rules(book)[1] == []
    fired = {each.subject for each in found for case in each.cases if case.found in ("review", "hold")}
    assert fired == set(book.rule)
    assert outcomes(found, "13", "everybody") == [
        ("MCHC 37.9", "no flag"),
        ("MCHC 38", "review"),
        ("MCHC 38.1", "review"),
    ]
    assert dict(outcomes(found, "critical.hgb.low", "under 28 days")) == {
        "9.9": "critical",
        "10": "no flag",
        "10.1": "no flag",
    }
    assert dict(outcomes(found, "hgb", "from 18 years, under 65 years, M"))["12.5"] == "L"


def test_each_age_sex_and_ward_gets_the_limit_that_is_its_own():
    found = run(settings(cbc=ONCOLOGY), ["critical"])
    assert failed(found) == []
    limits = {each.group: each.title.split()[-1] for each in found if each.subject == "critical.plt.low"}
    assert limits["from 18 years, F, ward ONC*"] == limits["from 1 year, under 18 years, F, ward BMT"] == "10"
    assert limits["from 1 year, under 18 years, M, ward BMT"] == "30"
    assert (limits["under 28 days, F, ward BMT"], limits["from 18 years, M, other wards"]) == ("50", "20")


def test_a_condition_that_cannot_be_evaluated_does_not_hide_one_that_holds(tmp_path):
    when = '{ analyte = "plt", below = 50, with_below = { mcv = 80 } }, { analyte = "plt", below = 10 }'
    found = run(settings(f'[rule.own]\naction = "hold"\nwhen = [{when}]', tmp_path), ["rule"])
    assert ("PLT 9.9", "hold") in outcomes(found, "own", "everybody")


def test_two_conditions_that_hold_raise_their_rules_flag_once():
    # With no sex, both the women's and the men's upper limit apply.
    answer = Bench().run({"hgb": 19.8}, sex=None)
    assert codes(answer).count("rule.9.hgb.high") == 1


def test_a_hospitals_own_rules_pass():
    chosen = settings(cbc={"rules": ROOT / "tests/pipelines/cbc/hospital_rules.toml"})
    assert failed(run(chosen, ["rule"])) == []
    assert [each for each in rule_cases.of_rules(chosen.cbc.rules)[1] if "switched off" not in each.why] == []


@pytest.mark.parametrize("seed", range(6))
def test_random_sound_settings_fail_no_case(seed, tmp_path):
    random = Random(seed)

    def group():
        ages = [{}, {"age_from": 12}, {"age_below": "6 months"}, {"age_from": "48 hours", "age_below": 18}]
        return (
            random.choice(ages)
            | random.choice([{}, {"sex": "M"}])
            | random.choice([{}, {}, {"ward": "*onc*"}])
        )

    def condition():
        extras = [
            {}, {"delta": "failed"}, {"delta": "up"}, {"previous_above": 9}, {"fall_above": 2}, {"not_ward": "ICU"},
            {"with_below": {"mcv": 80}}, {"analyzer": "xn*"}, {"specimen": "old"}, {"alarm": "left_shift"},
        ]  # fmt: skip
        limit = {
            "analyte": random.choice(["wbc", "hgb", "plt"]),
            random.choice(["below", "above", "at_least"]): 8,
        }
        keys = limit | group() | random.choice(extras) | random.choice(extras)
        return json.dumps(keys, separators=(", ", " = "))

    rules = "".join(
        f"[rule.own{number}]\nwhen = [{condition()}, {condition()}]\n"
        f'action = "{random.choice(["review", "note", "hold"])}"\n'
        f"first = {random.choice(['true', 'false'])}\n"
        for number in range(8)
    )
    rows = [group() | {"low": {"plt": random.randrange(5, 80)}} for _ in range(4)]
    ranges = {"hgb": [group() | {"low": random.randrange(9, 13), "high": 17} for _ in range(3)]}
    chosen = settings(rules, tmp_path, cbc={"critical": rows, "ranges": ranges})
    assert failed(run(chosen, ("critical", "rule", "range"))) == []


@pytest.mark.parametrize(
    ("owner", "name", "fault", "kind"),
    [
        (critical.CriticalLimits, "flags", lambda self, checked: [], "critical"),
        (groups, "is_among", lambda name, patterns: True, "critical"),
        (groups.AgeBands, "key", lambda self, patient: ((40.0,), patient.sex, patient.ward), "critical"),
        (conditions.Condition, "is_past_limit", lambda self, value: value != self.at_least, "rule"),
        (conditions.Condition, "_follows", lambda self, earlier, value: True, "rule"),
        (deltas.Deltas, "failed", lambda self, values, at, visits: {}, "rule"),
        (release, "strictest", lambda flags: "release", "rule"),
        (live_ranges, "_span", lambda rows: (rows[0].low, None), "range"),
    ],
)
def test_a_fault_in_the_judge_fails_its_cases(monkeypatch, owner, name, fault, kind):
    chosen = settings(cbc=ONCOLOGY)
    monkeypatch.setattr(owner, name, fault)
    assert failed(run(chosen, [kind]))


@pytest.mark.parametrize(
    "condition",
    [
        'analyte = "plt", below = 0',
        'analyte = "plt", below = 50, ward = "ONC-2", not_ward = "onc*"',
        'analyte = "plt", below = 50, with_at_least = { mcv = 100 }, with_below = { mcv = 80 }',
        'analyte = "plt", below = 50, previous_below = 60, previous_above = 90',
        'specimen_hours_above = 30, specimen = "fresh"',
    ],
)
def test_a_condition_that_no_count_meets_is_named(tmp_path, condition):
    (idle,) = rule_cases.of_rules(settings(f"[rule.own]\nwhen = [{{ {condition} }}]", tmp_path).cbc.rules)[1]
    assert idle.what.startswith("Rule own") and "never fire" in idle.why


def test_a_limit_that_applies_to_nobody_or_that_nothing_passes_is_named():
    rows = [{"ward": "ONC", "low": {"plt": 10}}, {"low": {"plt": 25}}]
    idle = rule_cases.limits_that_never_fire(settings(cbc={"critical": rows, "critical_low": {"wbc": 0}}).cbc)
    assert sorted(each.what for each in idle) == [
        "Critical low PLT (10^9/L) 10, ward ONC",
        "Critical low WBC (10^9/L) 0, everybody",
    ]


@pytest.mark.parametrize(
    ("change", "severity", "words"),
    [
        ({"cbc": {"critical_low": {"plt": 2}}}, LIKELY_TYPO, "PLT between 2 and 20"),
        ({"cbc": {"critical_low": {"plt": 200}}}, LIKELY_TYPO, "times higher"),
        ({"cbc": {"critical_low": {"hgb": 4.3}}}, LIKELY_TYPO, "mmol/l"),
        ({"cbc": {"critical_high": {"wbc": 300}}}, LIKELY_TYPO, "10 times higher"),
        ({"cbc": {"critical": [{"ward": "ONC", "low": {"plt": 1}}]}}, LIKELY_TYPO, "ward ONC"),
        ({"cbc": {"ranges": {"plt": [{"low": 15, "high": 400}]}}}, LIKELY_TYPO, "Range: low PLT"),
        ({"cbc": {"critical_low": {"plt": 15}}}, LOOSER, "between 15 and 20"),
        ({"rules": '[rule.7]\naction = "off"'}, OFF, "review → release"),
        ({"rules": '[rule.7]\naction = "note"'}, OFF, "review → release"),
        ({"rules": '[rule.7]\nwhen = [{ analyte = "plt", below = 10 }]'}, LIKELY_TYPO, "100 → 10"),
        ({"rules": '[rule.7]\nwhen = [{ analyte = "plt", below = 100 }]'}, LOOSER, "PLT 1001"),
        ({"rules": "[delta.hgb]\nfloor = 30"}, LIKELY_TYPO, "3 → 30"),
        ({"rules": "[rule.8]\nfirst = true"}, LOOSER, "stay quiet"),
        ({"drift": {"enabled": False}}, OFF, "drift"),
        ({"cbc": {"newborn_wards": []}}, LOOSER, "NICU"),
        ({"cbc": {"mixed_age_wards": []}}, LOOSER, "postnat"),
        ({"rules": '[rule.neut]\nwhen = [{ analyte = "neut_pct", above = 0.85 }]'}, LIKELY_TYPO, "Rule neut"),
    ],
)  # fmt: skip
def test_a_planted_mistake_is_the_first_concern(tmp_path, change, severity, words):
    first = concerns(settings(), settings(folder=tmp_path, **change))[0]
    assert first.severity == severity and words in " ".join(first[1:])


def test_a_slip_in_both_files_shows_and_a_stricter_limit_does_not(tmp_path):
    slipped = settings(cbc={"critical_low": {"plt": 2}})
    assert [each.change for each in concerns(slipped, slipped)] == ["default 20 → 2"]
    stricter = settings(
        '[rule.15]\nwhen = [{ analyte = "rdw", above = 20 }]', tmp_path, cbc={"critical_low": {"plt": 30}}
    )
    assert concerns(settings(), stricter) == []


def site_cases(tmp_path, text, name="cases.csv"):
    (file := tmp_path / name).write_text(text)
    notes = []
    found = run_site_cases(file, ReadOptions(note=notes.append), settings(), Start())
    assert not any("expected" in note.lower() for note in notes)
    return [(case.line, case.passed) for case in found]


def test_a_sites_cases_are_checked_in_a_table_and_in_messages(tmp_path):
    table = """Sample;Patient;Time;PLT;Expected;Expected critical;Expected flags
A;P1;2027-01-02 08:00;300;;;
B;P1;2027-01-02 12:00;120;Review;no;rule.8
C;P2;2027-01-02 12:00;19;critical;;critical.plt.low rule.7
D;P3;2027-01-02 12:00;99;release;;
E;P4;2027-01-02 12:00;99;review;yes;
F;P5;2027-01-02 12:00;99;review;;rule.70
"""
    assert site_cases(tmp_path, table) == [(3, True), (4, True), (5, False), (6, False), (7, False)]
    lines = [
        {"values": {"plt": 19}, "expected_critical": False},
        {"values": {"plt": 250}, "expected": "release"},
    ]
    assert site_cases(tmp_path, "\n".join(map(json.dumps, lines)), "cases.jsonl") == [(1, False), (2, True)]


def test_the_manuals_cases_pass(tmp_path):
    table = (ROOT / "docs/validation.md").read_text(encoding="utf-8").split("```csv\n")[1].partition("```")[0]
    assert site_cases(tmp_path, table) == [(3, True), (4, True)]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("sample_id,plt\nA,19\n", "no row has an `expected`"),
        ("sample_id,plt,expected\nA,19,reveiw\n", "line 2: `expected` is 'reveiw'"),
        ("sample_id,plt,expected,expected_crit\nA,19,review,yes\n", "expected_crit"),
        ("sample_id,plt,expected\nA,19,review\nA,19,hold\n", "line 3: this row repeats"),
        ("sample_id,plt,expected\nA,19,review\nB,19,hold,x,y\nC,19,review\n", "line 3"),
    ],
)
def test_cases_that_would_check_nothing_are_refused(tmp_path, table, cause):
    with pytest.raises(UnusableInput, match=cause):
        site_cases(tmp_path, table)
