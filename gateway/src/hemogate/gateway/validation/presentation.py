"""A validation as JSON, and as the parts of its page. The first printed page holds all that needs attention."""

from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from typing import Any

from hemogate.gateway.validation.boundaries import QUIET, Boundary, Case, Kind
from hemogate.gateway.validation.comparison import Changed, Comparison, Verdict
from hemogate.gateway.validation.concerns import LOOSER, Concern
from hemogate.gateway.validation.study import Validation, found_for
from hemogate.pipelines.report import Part
from hemogate.pipelines.setting_lists import Difference, written

Rows = list[dict[str, Any]]
# What fits on the first printed page. The rest follows on the next.
_FIRST_CONCERNS, _FIRST_FAILURES, _FIRST_DIFFERENCES = 5, 3, 6
MAX_TUBES = 500
# A change this large in the share of released counts is pointed out.
_FAR_SHIFT = 0.1
_SAME = "None, so no change was tested. If you made one in a rules or ranges file, both settings may name that file."
_TITLES: dict[Kind, str] = {"critical": "critical limits", "rule": "rules", "range": "reference ranges"}


def as_json(found: Validation, zone: tzinfo | None) -> dict[str, Any]:
    compared = found.comparison
    sides = {
        name: {
            "version": found.versions[side],
            **compared.totals(side),
            "only_causes": [each._asdict() for each in compared.only_causes(side)],
        }
        for side, name in enumerate(("current", "proposed"))
    }
    return {
        "results": compared.results,
        "changed": len(compared.changed),
        **sides,
        "passed": not found.failures,
        "controls": compared.controls,
        "simulated": compared.is_simulated,
        "unread": found.unread,
        "stops": "real" if found.has_real_stops else "worked out",
        "smear_model": found.start.smear_model and found.start.smear_model[0],
        "smears": compared.smears(),
        "concerns": [{"setting": each.setting, "change": each.change, "why": each.why} for each in found.concerns],
        "differences": [{"setting": name, "current": was, "proposed": now} for name, was, now in found.differences],
        "changes": [_change_json(each, zone) for each in compared.changed],
        "other_criticals": [_change_json(each, zone) for each in compared.other_criticals],
        "never_fire": [{"what": each.what, "why": each.why} for each in found.never_fire],
        "boundary_cases": [
            {
                "kind": each.kind, "limit": each.title, "group": each.group, "case": case.point,
                "age_years": case.count.who.age_years, "expected": case.expected, "found": case.found,
                "decision": case.decision or None,
            }
            for each in found.boundaries
            for case in each.cases
        ],
        "site_cases": [
            {
                "line": case.line, "sample_id": case.outcome and case.outcome.sample_id, "expected": case.expected,
                "found": found_for(case), "passed": case.passed,
            }
            for case in found.site_cases
        ],
    }  # fmt: skip


def _change_json(change: Changed, zone: tzinfo | None) -> dict[str, Any]:
    return {
        "id": change.id,
        "sample_id": change.sample_id,
        "measured_at": datetime.fromtimestamp(change.at, zone).astimezone(zone) if change.at else None,
        "current": {"decision": change.current.decision, "critical": change.current.critical},
        "proposed": {"decision": change.proposed.decision, "critical": change.proposed.critical},
        "lost": [{"code": code, "message": message} for code, message in change.lost],
        "gained": [{"code": code, "message": message} for code, message in change.gained],
        "smear_abnormal": change.abnormal,
    }


def _concern_rows(found: Sequence[Concern]) -> Rows:
    return [{"Setting": each.setting, "Change": each.change, "Why": each.why} for each in found]


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _rest(count: int, shown: int) -> list[str]:
    return [f"These are the first {shown} of {count:,}. The report lists them all."] * (count > shown)


def summary(found: Validation) -> list[Part]:
    """The first page, which the terminal shows too."""
    parts, compared, failures, concerns = [], found.comparison, found.failures, found.concerns
    if concerns:
        is_serious = concerns[0].severity < LOOSER
        title = "Check these settings before signing" if is_serious else "These settings are less strict"
        rows = _concern_rows(concerns[:_FIRST_CONCERNS])
        parts.append(Part(title, _rest(len(concerns), _FIRST_CONCERNS), rows, level="warning"))
    if failures:
        rows = [
            {"Case": each.setting, "Sample": each.change, "Outcome": each.why}
            for each in failures[:_FIRST_FAILURES]
        ]
        title = f"Not validated: {_some(len(failures), 'case')} failed"
        parts.insert(0, Part(title, _rest(len(failures), _FIRST_FAILURES), rows, level="warning"))
    if losses := list(_losses(found)):
        parts.append(Part("On these counts", [" ".join(losses)], level="warning"))
    if not failures:
        tried = sum(case.found is not None for each in found.boundaries for case in each.cases)
        own = f" and {_some(len(found.site_cases), 'case')} of your own" if found.site_cases else ""
        text = f"{_some(tried, 'boundary case')}{own} came out as the settings say."
        text += " No critical limit or rule was found to be less strict." * bool(
            found.differences and not concerns
        )
        if off := [each.what for each in found.never_fire if not each.is_doubtful]:
            text += f" Switched off or not tried: {'; '.join(off[:_FIRST_CONCERNS])}"
            text += " and others." if len(off) > _FIRST_CONCERNS else "."
        is_good = bool(found.differences and not parts)
        parts.append(
            Part("Every case passed" if is_good else "Cases", [text], level="good" if is_good else "plain")
        )
    parts.append(_rates(compared))
    count = len(found.differences)
    notes = _rest(count, _FIRST_DIFFERENCES) if count else [_SAME]
    parts.append(Part("Differences in the settings", notes, _difference_rows(found)[:_FIRST_DIFFERENCES]))
    return parts


def _losses(found: Validation) -> Iterator[str]:
    compared = found.comparison
    if lost := sum(each.loses_critical for each in compared.changed):
        yield f"{_some(lost, 'critical result')} would no longer be critical."
    differing = (*compared.changed, *compared.other_criticals)
    if lost := sum(each.loses_critical_value and not each.loses_critical for each in differing):
        yield f"{_some(lost, 'count')} would stay critical, but lose a critical value."
    was, now = (compared.totals(side)["release"] / (compared.results or 1) for side in (0, 1))
    if abs(now - was) >= _FAR_SHIFT:
        yield f"The share that is released would go from {was:.0%} to {now:.0%}."
    if missed := len(compared.missed):
        yield f"{_some(missed, 'tube')} with an abnormal smear would now be released unseen."
    if found.unread:
        yield f"{_some(found.unread, 'row')} could not be read, and played no part."
    if 20 * (stopped := compared.totals(1)["held_by_stops"]) > compared.results:
        yield f"A stopped analyzer holds {_some(stopped, 'count')}, so the effect of the rules on them cannot be seen."


def _rates(compared: Comparison) -> Part:
    if not (results := compared.results):
        return Part("What changes", ["No patient's count was judged, so this says nothing about rates."])
    was, now = compared.totals(0), compared.totals(1)
    labels = {"release": "Released", "review": "Reviewed", "hold": "Held", "critical": "Critical"}
    rows = [
        {
            "Counts": label,
            "Current": f"{was[name]:,} ({was[name] / results:.1%})",
            "Proposed": f"{now[name]:,} ({now[name] / results:.1%})",
            "Change": f"{now[name] - was[name]:+,}" if now[name] != was[name] else "none",
        }
        for name, label in labels.items()
    ]
    text, smears = (
        f"The outcome differs for {len(compared.changed):,} of {_some(results, 'count')}.",
        compared.smears(),
    )
    if others := len(compared.other_criticals):
        text += f" Another {others:,} would stay critical, but with other critical values."
    if smears["read"] and not smears["abnormal"]:
        text += f" Of {_some(smears['read'], 'smear')} read, none was abnormal, so missed findings cannot be counted."
    elif smears["read"]:
        text += (
            f" Of {_some(smears['abnormal'], 'abnormal smear')} among {smears['read']:,} read, the current settings"
            f" release {was['abnormal_released']:,} and the proposed {now['abnormal_released']:,}."
        )
    else:
        text += (
            " No count has a smear, so missed findings cannot be counted. Give a file's smears with --smear."
        )
    return Part("What changes", [text], rows)


def _difference_rows(found: Validation) -> Rows:
    """Numbers come first, and what a new rule leaves unset comes last."""

    def rank(change: Difference) -> tuple[bool, bool]:
        is_number = any(type(each) in (int, float) for each in change[1:]) and change.name != "rules.version"
        return change.before is None and change.after in (False, ""), not is_number

    return [
        {"Setting": name, "Current": written(was), "Proposed": written(now)}
        for name, was, now in sorted(found.differences, key=rank)
    ]


def details(found: Validation, zone: tzinfo | None) -> list[Part]:
    """What follows the first page."""
    compared, parts = found.comparison, []
    if len(found.concerns) > _FIRST_CONCERNS:
        parts.append(Part("All settings to check", rows=_concern_rows(found.concerns)))
    if len(found.differences) > _FIRST_DIFFERENCES:
        parts.append(Part("All differences in the settings", rows=_difference_rows(found)))
    if missed := compared.missed:
        parts.append(_tubes("Abnormal smears that would now be missed", missed, zone))
    if differing := [*compared.changed, *compared.other_criticals]:
        differing.sort(key=lambda each: (not each.loses_critical_value, each.proposed.decision != "release"))
        parts.append(_tubes("Counts whose outcome or critical values differ", differing, zone))
    if rows := _cause_rows(compared):
        text = "Reviews that nothing else asked for. Only a smear that was read can show what such a review finds."
        parts.append(Part("Rules that alone cause reviews", [text], rows))
    if found.never_fire:
        parts.append(
            Part(
                "Rules and limits that never fire",
                rows=[{"Which": x.what, "Why": x.why} for x in found.never_fire],
            )
        )
    if found.site_cases:
        rows = [
            {
                "Line": case.line, "Sample": case.outcome and case.outcome.sample_id, "Expected": case.expected,
                "Found": found_for(case), "Result": "pass" if case.passed else "FAIL",
            }
            for case in found.site_cases
        ]  # fmt: skip
        parts.append(Part("Your own cases", rows=rows))
    for kind, title in _TITLES.items():
        rows = [_boundary_row(each) for each in found.boundaries if each.kind == kind]
        text = "Each count was run for the youngest and the oldest of its group, under the proposed settings."
        parts.append(Part(f"Boundary cases: {title}", [text] * (kind == "critical"), rows))
    return parts


def _tubes(title: str, changes: list[Changed], zone: tzinfo | None) -> Part:
    def outcome(verdict: Verdict) -> str:
        return verdict.decision + ", critical" * verdict.critical

    rows = [
        {
            "Sample": each.sample_id,
            "Measured": f"{datetime.fromtimestamp(each.at, zone):%Y-%m-%d %H:%M}" if each.at else "",
            "Current": outcome(each.current),
            "Proposed": outcome(each.proposed),
            "Why": ". ".join(
                f"{word}: {message} [{code}]"
                for word, flags in (("Lost", each.lost), ("Gained", each.gained))
                for code, message in flags
            ),
            "Smear": {None: "", True: "abnormal", False: "normal"}[each.abnormal],
        }
        for each in changes[:MAX_TUBES]
    ]
    text = f"These are the first {MAX_TUBES:,} of {len(changes):,}, the most serious first. --json lists them all."
    return Part(title, [text] * (len(changes) > MAX_TUBES), rows)


def _cause_rows(compared: Comparison) -> Rows:
    rows: dict[str, dict[str, Any]] = {}
    for side, name in ((1, "Proposed"), (0, "Current")):
        for cause, reviews, smears, abnormal in compared.only_causes(side):
            empty = {
                "Current: reviews": 0,
                "Current: abnormal": "",
                "Proposed: reviews": 0,
                "Proposed: abnormal": "",
            }
            row = rows.setdefault(cause, {"Rule or check": cause, **empty})
            row[f"{name}: reviews"] = f"{reviews:,}"
            row[f"{name}: abnormal"] = (
                f"{abnormal:,} of {smears:,} ({abnormal / smears:.0%})" if smears else "none read"
            )
    return list(rows.values())


def _boundary_row(boundary: Boundary) -> dict[str, Any]:
    def outcome(case: Case) -> str:
        if case.failed:
            return f"{case.found}, NOT {case.expected}"
        if boundary.kind == "range":
            return "within" if case.found == QUIET else str(case.found)
        return case.found or "not tried"

    outcomes: dict[str, dict[str, None]] = {}
    for case in boundary.cases:
        outcomes.setdefault(case.point, {})[outcome(case)] = None
    is_tried = any(case.found for case in boundary.cases)
    return {
        "Limit": boundary.title,
        "Group": boundary.group,
        "Outcomes": " · ".join(f"{point}: {' or '.join(found)}" for point, found in outcomes.items()),
        "Result": "FAIL"
        if any(case.failed for case in boundary.cases)
        else "pass"
        if is_tried
        else "not tried",
    }
