"""Cases below, at and above each critical limit and range, and how any such case is run and marked."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import floor, log10
from typing import Any, Literal

from hemogate.gateway.validation.expectations import (
    SIDES,
    MadeUpCount,
    MadeUpPatient,
    Population,
    Side,
    critical_limit,
    is_past,
    populations,
    range_limit,
)
from hemogate.gateway.validation.reevaluation import Outcome, Reevaluation, Start
from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.critical import CriticalRow
from hemogate.pipelines.cbc.hindsight import Hindsight
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.cbc.ranges import packaged_ranges
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.messages import Input
from hemogate.pipelines.settings import PipelineSettings

Kind = Literal["critical", "rule", "range"]
QUIET = "no flag"
STRICTNESS = {"release": 0, "note": 0, "review": 1, "hold": 2}
_WHEN = datetime(2020, 6, 1, 12, tzinfo=UTC)


@dataclass
class Case:
    """`expected` and `found` are `critical`, a rule's action, a mark, or `QUIET`."""

    point: str
    count: MadeUpCount
    expected: str
    # Set once it has run. A case whose earlier count was held, and so is no patient's history, keeps None.
    found: str | None = None
    decision: str = ""

    @property
    def failed(self) -> bool:
        return self.found not in (None, self.expected)


@dataclass
class Boundary:
    """One limit in one group. `subject` is the flag's code, the rule's id, or the analyte of a range."""

    kind: Kind
    subject: str
    title: str
    group: str
    cases: list[Case] = field(default_factory=list)


def step_at(limit: float) -> float:
    """About the last digit that an analyzer prints."""
    return min(1, max(0.01, 10.0 ** (floor(log10(limit or 0.01)) - 2)))


def around(limit: float, name: str | None = None) -> list[float]:
    """Below, at and above it, as far as blood can have those values."""
    points = [round(limit + sign * step_at(limit), 6) for sign in (-1, 0, 1)]
    return [each for each in points if (is_possible(name, each) if name else each >= 0)]


def is_possible(name: str, value: float) -> bool:
    return ANALYTES[name].lowest <= value <= ANALYTES[name].highest


def critical_subjects(rows: Sequence[CriticalRow]) -> dict[tuple[str, Side], list[CriticalRow]]:
    """Each analyte and side that has a limit, with the rows that name it."""
    found: dict[tuple[str, Side], list[CriticalRow]] = {}
    for row in rows:
        for side in SIDES:
            for name in getattr(row, side):
                found.setdefault((name, side), []).append(row)
    return found


def limit_title(kind: Kind, name: str, side: Side) -> str:
    analyte = ANALYTES[name]
    return f"{'Critical' if kind == 'critical' else 'Range:'} {side} {analyte.label} ({analyte.unit})"


def of_critical_limits(cbc: CbcSettings) -> Iterator[Boundary]:
    for (name, side), rows in critical_subjects(cbc.critical_rows).items():
        for group in populations(rows):
            if (limit := critical_limit(rows, name, side, group.members[0])) is not None:
                yield critical_boundary(name, side, limit, group)


def critical_boundary(name: str, side: Side, limit: float, group: Population) -> Boundary:
    cases = [
        Case(
            f"{value:g}",
            MadeUpCount(who, {name: value}),
            "critical" if is_past(value, side, limit) else QUIET,
        )
        for value in around(limit, name)
        for who in group.members
    ]
    title = f"{limit_title('critical', name, side)} {limit:g}"
    return Boundary("critical", f"critical.{name}.{side}", title, group.label, cases)


def of_ranges(cbc: CbcSettings) -> Iterator[Boundary]:
    critical = critical_subjects(cbc.critical_rows)

    def mark(name: str, value: float, who: MadeUpPatient) -> str:
        for side in SIDES:
            if is_past(value, side, critical_limit(critical.get((name, side), ()), name, side, who)):
                return 2 * side[0].upper()
        return next((side[0].upper() for side in SIDES if is_past(value, side, limits[side])), QUIET)

    for name in packaged_ranges() | cbc.ranges:
        for group in range_populations(name, cbc):
            limits = {side: range_limit(cbc.ranges, name, side, group.members[0]) for side in SIDES}
            points = [
                value for limit in limits.values() if limit is not None for value in around(limit, name)
            ]
            cases = [
                Case(f"{value:g}", MadeUpCount(who, {name: value}), mark(name, value, who))
                for value in dict.fromkeys(points)
                for who in group.members
            ]
            if cases:
                ends = " to ".join("any" if limit is None else f"{limit:g}" for limit in limits.values())
                yield Boundary("range", name, f"{ANALYTES[name].label} {ends}", group.label, cases)


def range_populations(name: str, *settings: CbcSettings) -> list[Population]:
    rows = [
        row
        for table in (packaged_ranges(), *(each.ranges for each in settings))
        for row in table.get(name, ())
    ]
    return populations(rows)


def run_cases(settings: PipelineSettings, boundaries: Sequence[Boundary]) -> None:
    """Through the live pipeline: each case a new patient's, on an analyzer in control, with no smear model."""
    cases = [(boundary, case) for boundary in boundaries for case in boundary.cases]
    items, last = [], set()
    for number, (_, case) in enumerate(cases):
        if earlier := case.count.earlier:
            items.append(_input(f"{number}-earlier", number, earlier, case.count.hours_since))
        items.append(_input(f"{number}-case", number, case.count, 0))
        last.add(items[-1].id)
    known = Hindsight({item.id for item in items}, last, stops={}, marks=True)
    with closing(Reevaluation(settings, UTC, Start())) as reevaluation:
        outcomes = {each.id: each for each in reevaluation.take(items, known)}
    for number, (boundary, case) in enumerate(cases):
        if (outcome := outcomes.get(f"{number}-case")) is None:
            case.found = case.decision = "refused"
        elif not ((before := outcomes.get(f"{number}-earlier")) and before.decision == "hold"):
            case.found, case.decision = _found(boundary, outcome), outcome.decision


def _input(id: str, patient: int, count: MadeUpCount, hours_ago: float) -> Input[Any]:
    who, time = count.who, _WHEN - timedelta(hours=hours_ago)
    values: dict[str, float | str | None] = {
        name: value if isinstance(value, str) else float(value) for name, value in count.values.items()
    }
    cbc = Cbc(
        sample_id=f"case-{id}", patient_id=f"case-{patient}", measured_at=time, values=values,
        age_years=who.age_years, sex=who.sex, ward=who.ward, alarms=[count.alarm] if count.alarm else None,
        specimen_age_hours=count.specimen_hours, differential="5-part" if count.lacks_differential else None,
    )  # fmt: skip
    return Input(id, count.analyzer, time.timestamp(), time.timestamp(), cbc)


def _found(boundary: Boundary, outcome: Outcome) -> str:
    """What the case found. A flag passes only if the count's decision is as strict as the flag asks."""
    if boundary.kind == "range":
        return (outcome.marks or {}).get(boundary.subject, QUIET)
    flags = [
        flag
        for flag in outcome.flags
        if boundary.subject == (flag.rule if boundary.kind == "rule" else flag.code)
    ]
    if not flags:
        return QUIET
    if STRICTNESS[outcome.decision] < STRICTNESS[flags[0].action] or (
        flags[0].critical and not outcome.critical
    ):
        return f"flagged, yet {outcome.decision}"
    return "critical" if flags[0].critical else flags[0].action
