"""What in the proposed settings deserves a second look, whether or not any count is affected."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from math import log10
from typing import NamedTuple

from hemogate.gateway.validation import boundaries
from hemogate.gateway.validation.boundaries import QUIET, STRICTNESS, Boundary, Case, limit_title, run_cases
from hemogate.gateway.validation.expectations import (
    SIDES,
    MadeUpCount,
    MadeUpPatient,
    Population,
    critical_limit,
    example_of,
    is_past,
    populations,
    range_limit,
)
from hemogate.gateway.validation.rule_cases import HEALTHY, of_rules
from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.groups import is_among
from hemogate.pipelines.cbc.ranges import packaged_ranges
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.setting_lists import Difference, Listed, Value, differences, listed, written
from hemogate.pipelines.settings import PipelineSettings

# Severities, the most serious first.
FAILED, LIKELY_TYPO, OFF, LOOSER = range(4)
# A limit that moves by this factor is seldom a matter of clinical judgement.
_FAR = 3
_NAMED_GROUPS, _NAMED_CHANGES = 2, 3
# The limits that `_of_limits` compares patient by patient.
_BY_PATIENT = re.compile(r"cbc\.(newborn_)?critical[._](low|high)|ranges\.|rules\.version")
_SAFEGUARDS = {
    "drift.enabled": "Patients' results would no longer be watched for drift",
    "quality.control_hours": "An analyzer would go on releasing without controls",
    "smear.audit_rate": "No released sample would be drawn for a smear",
}
_LOOSER_WHEN_SET = {
    r"rule\.\w+\.first": "It would stay quiet for a patient who was reviewed before",
    r"rule\.\w+\.learnable": "A smear model could waive it",
    r"cbc\.(ignored|passed_on)": "No rule would look at these tests",
    r"cbc\.critical\.repeat_hours.*": "A repeated critical value would need no call for this many hours",
}


class Concern(NamedTuple):
    severity: int
    setting: str
    change: str
    why: str


def concerns(current: PipelineSettings, proposed: PipelineSettings) -> list[Concern]:
    """The proposed settings are compared with the defaults too, which shows a typing error that both sets have."""
    changes, defaults = differences(listed(current), listed(proposed)), PipelineSettings()
    found = [*_of_limits(current.cbc, proposed.cbc), *_of_rules(current, proposed), *_of_others(changes)]
    found += [*_of_newborn_wards(current.cbc, proposed.cbc), *_firing_for_the_healthy(proposed)]
    known = {each.setting.partition(",")[0] for each in found}
    by_default = (
        *_of_limits(defaults.cbc, proposed.cbc),
        *_of_others(differences(listed(defaults), listed(proposed))),
    )
    found += [
        each._replace(change=f"default {each.change}")
        for each in by_default
        if each.severity == LIKELY_TYPO and each.setting.partition(",")[0] not in known
    ]
    return sorted(found, key=lambda each: each.severity)


def not_in_force(version: int, in_force: Listed, proposed: PipelineSettings) -> list[Concern]:
    """Where the gateway runs neither set, as when a rules file that both name was edited."""
    own = {
        name: value for name, value in in_force.items() if name.partition(".")[0] not in ("hemogate", "site")
    }
    changes = [each for each in differences(own, listed(proposed)) if each.name != "rules.version"]
    named = [f"{name} {_change(before, after)}" for name, before, after in changes[:_NAMED_CHANGES]]
    why = "The rates here do not compare with it. Give --against its settings, with its own rules and ranges files"
    if named:
        why += f". From it, the proposed settings change {'; '.join(named)}{' and more' * (len(changes) > len(named))}"
    return [Concern(LIKELY_TYPO, "Current settings", f"the gateway runs version {version}", why)]


def _likely_typo(before: float | None, after: float | None, analyte: str | None) -> str | None:
    if not before or not after or min(before, after) < 0:
        return None
    ratio = max(before / after, after / before)
    moved = f"It is {ratio:.3g} times {'higher' if after > before else 'lower'}"
    for unit, factor in ANALYTES[analyte].factors.items() if analyte else ():
        if not log10(factor).is_integer() and abs(before / (after * factor) - 1) < 0.03:
            return f"It is the same limit in {unit}, but is read as {ANALYTES[analyte or ''].unit}"
    return f"{moved}: check its digits and its unit" if ratio >= _FAR else None


def _change(before: Value | None, after: Value | None) -> str:
    return f"{written(before)} → {written(after)}"


def _moved(
    groups: Sequence[Population],
    old: Callable[[MadeUpPatient], float | None],
    new: Callable[[MadeUpPatient], float | None],
) -> Iterator[tuple[str, float | None, float | None]]:
    """Each change of a limit, with the groups for which it holds."""
    labels: dict[tuple[float | None, float | None], list[str]] = {}
    for group in groups:
        labels.setdefault((old(group.members[0]), new(group.members[0])), []).append(group.label)
    for (before, after), own in labels.items():
        if before != after:
            more = [f"{len(own) - _NAMED_GROUPS} more groups"] * (len(own) > _NAMED_GROUPS)
            yield (
                "everybody" if len(own) == len(groups) else "; ".join(own[:_NAMED_GROUPS] + more),
                before,
                after,
            )


def _of_limits(old: CbcSettings, new: CbcSettings) -> Iterator[Concern]:
    for (name, side), rows in boundaries.critical_subjects([*old.critical_rows, *new.critical_rows]).items():
        limits = (partial(critical_limit, each.critical_rows, name, side) for each in (old, new))
        for whom, before, after in _moved(populations(rows), *limits):
            setting, why = f"{limit_title('critical', name, side)}, {whom}", []
            if typo := _likely_typo(before, after, name):
                why.append(typo)
            if before is not None and after is None:
                why.append("No such value would be called")
            elif before is not None and after is not None and is_past(after, side, before):
                low, high = sorted((before, after))
                why.append(f"{ANALYTES[name].label} between {low:g} and {high:g} would no longer be called")
            if why:
                severity = LIKELY_TYPO if typo else OFF if after in (None, 0) else LOOSER
                yield Concern(severity, setting, _change(before, after), ". ".join(why))
    for name, side in ((name, side) for name in old.ranges | new.ranges for side in SIDES):
        limits = (partial(range_limit, each.ranges, name, side) for each in (old, new))
        moved = _moved(boundaries.range_populations(name, old, new), *limits)
        # The lower limits of the rarer cells differ severalfold between published ranges.
        is_tiny = side == "low" and any((row.low or 0) < 1 for row in packaged_ranges().get(name, ()))
        typos = [
            (whom, before, after, text)
            for whom, before, after in moved
            if (text := _likely_typo(before, after, name))
        ]
        for whom, before, after, typo in [] if is_tiny else typos[:1]:
            setting = (
                f"{limit_title('range', name, side)}, {whom}{', and in other groups' * (len(typos) > 1)}"
            )
            yield Concern(LIKELY_TYPO, setting, _change(before, after), typo)


def _of_newborn_wards(old: CbcSettings, new: CbcSettings) -> Iterator[Concern]:
    if gone := [ward for ward in old.newborn_wards if not is_among(example_of(ward), new.newborn_wards)]:
        why = "A patient of unknown age there would no longer have a newborn's critical limits"
        yield Concern(LOOSER, "cbc.newborn_wards", f"without {', '.join(gone)}", why)
    if gone := [ward for ward in old.mixed_age_wards if not is_among(example_of(ward), new.mixed_age_wards)]:
        why = (
            "A patient of unknown age there would no longer have the strictest limits of any age and a review"
        )
        yield Concern(LOOSER, "cbc.mixed_age_wards", f"without {', '.join(gone)}", why)


def _firing_for_the_healthy(proposed: PipelineSettings) -> Iterator[Concern]:
    """A new rule has no earlier number to be compared with, so it is tried on a healthy count."""
    rules = [
        Boundary("rule", id, "", "", [Case("", MadeUpCount(MadeUpPatient(), HEALTHY), QUIET)])
        for id in proposed.cbc.rules.rule
    ]
    run_cases(proposed, rules)
    for rule in rules:
        if rule.cases[0].found in ("review", "hold"):
            yield Concern(
                LIKELY_TYPO,
                f"Rule {rule.subject}",
                "fires for a healthy adult",
                "Check its digits and its unit",
            )


def _of_rules(current: PipelineSettings, proposed: PipelineSettings) -> Iterator[Concern]:
    """The cases that set off each rule now, under the proposed settings."""
    old, new = current.cbc.rules, proposed.cbc.rules
    if old == new:
        return
    before, _ = of_rules(old)
    after = deepcopy(before)
    run_cases(current, before)
    run_cases(proposed, after)
    for id, rule in old.rule.items():
        action = new.rule[id].action if id in new.rule else "removed"
        lost = _lost(
            [each for each in before if each.subject == id], [each for each in after if each.subject == id]
        )
        if action in ("off", "removed") and rule.action != "off":
            off = "It is switched off" if action == "off" else "It is removed"
            yield Concern(OFF, f"Rule {id}", _change(rule.action, action), ". ".join([off, *lost[:1]]))
        elif lost and action != rule.action:
            yield Concern(
                OFF if action == "note" else LOOSER, f"Rule {id}", _change(rule.action, action), lost[0]
            )
        elif lost:
            yield Concern(LOOSER, f"Rule {id}", "fires less", lost[0])


def _lost(before: list[Boundary], after: list[Boundary]) -> list[str]:
    """Those that would now be released come first."""
    found = [
        (now.decision != "release", f"{was.point} ({old.group}): {was.decision} → {now.decision}")
        for old, new in zip(before, after, strict=True)
        for was, now in zip(old.cases, new.cases, strict=True)
        if was.found in STRICTNESS
        and (now.found == QUIET or STRICTNESS.get(now.found or "", 3) < STRICTNESS[was.found])
    ]
    return [f"For example, {text}" for _, text in sorted(found, key=lambda pair: pair[0])]


def _of_others(changes: list[Difference]) -> Iterator[Concern]:
    for name, before, after in changes:
        analyte = next((word for word in re.split(r"[. ]", name) if word in ANALYTES), None)
        change = _change(before, after)
        if name in _SAFEGUARDS and not after:
            yield Concern(OFF, name, change, _SAFEGUARDS[name])
        elif after and (
            why := next((why for key, why in _LOOSER_WHEN_SET.items() if re.fullmatch(key, name)), None)
        ):
            yield Concern(LOOSER, name, change, why)
        elif before and not after and re.fullmatch(r"rule\.\w+\.(withhold|pending)", name):
            yield Concern(LOOSER, name, change, "These values would no longer be kept back")
        elif (
            isinstance(before, float | int)
            and isinstance(after, float | int)
            and not _BY_PATIENT.match(name)
            and (typo := _likely_typo(before, after, None if name.endswith("percent") else analyte))
        ):
            yield Concern(LIKELY_TYPO, name, change, typo)
