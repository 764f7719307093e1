"""A period's report, as the data that every format is written from."""

import sqlite3
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import NamedTuple

from msgspec import Struct

from hemogate.gateway.reporting import analyzers, corrections, criticals, dialysis, gaps, smears, tubes
from hemogate.gateway.reporting.gaps import counted
from hemogate.gateway.reporting.gathering import Gathered, Lists, OnProgress, gather
from hemogate.gateway.reporting.periods import Period
from hemogate.gateway.reporting.settings import ReportingSite
from hemogate.gateway.reporting.topics import Findings, Topic, evaluate
from hemogate.gateway.reporting.values import Rows
from hemogate.gateway.store import period as reads
from hemogate.gateway.store import worklist
from hemogate.gateway.store.database import is_simulated
from hemogate.gateway.web.viewings import Shown

DIALYSIS = (dialysis.TREATMENTS, dialysis.ALARMS, dialysis.ACCURACY)


class Definition(Struct):
    label: str
    unit: str
    definition: str


class Definitions(Struct):
    scope: str
    figures: dict[str, Definition]


class Report(Struct):
    """`cautions` say what is missing or doubtful. `complete` is false if any topic lacks records."""

    site: str
    timezone: str
    first_day: date
    last_day: date
    made_at: datetime
    simulated: bool
    complete: bool
    cautions: list[str]
    shifts: dict[str, time]
    dialysis_shifts: dict[str, time]
    topics: dict[str, Findings]
    lists: Lists
    definitions: dict[str, Definitions]


class ReportWithRows(NamedTuple):
    """A report, with the rows that its plots need and the tubes that it names."""

    report: Report
    period: Period
    topics: tuple[Topic, ...]
    rows: dict[str, Rows]
    named: list[Shown]


def make(
    db: sqlite3.Connection,
    period: Period,
    site: ReportingSite,
    now: float,
    on_progress: OnProgress = lambda done, total: None,
) -> ReportWithRows:
    settings = site.report
    topics = (
        tubes.VOLUME, tubes.TURNAROUND, criticals.topic(settings.call_minutes), corrections.CORRECTIONS,
        smears.SMEARS, smears.RULES, analyzers.CONTROLS, analyzers.LEVELS, analyzers.STOPS, *DIALYSIS,
    )  # fmt: skip
    found = gather(db, period, now, on_progress)
    # Read after the records, so that a retention sweep that ran meanwhile is seen.
    missing = list(gaps.missing(db, period, site.retention))
    incomplete = {key for gap in missing for key in gap.topics}
    dialysis_shifts = settings.dialysis_shifts or settings.shifts
    findings = {}
    for topic in topics:
        shifts = dialysis_shifts if topic in DIALYSIS else settings.shifts
        rows, complete = found.rows[topic.key], topic.key not in incomplete
        findings[topic.key] = evaluate(topic, rows, period, shifts, now, complete=complete)
    report = Report(
        site=site.name,
        timezone=str(period.zone) if period.zone else f"the machine's ({period.local(period.since):%Z})",
        first_day=period.first,
        last_day=period.last,
        made_at=period.local(now),
        simulated=bool(is_simulated(db)),
        complete=not incomplete,
        cautions=[*(gap.text for gap in missing), *_cautions(db, period, now, found)],
        shifts=settings.shifts,
        dialysis_shifts=dialysis_shifts,
        topics=findings,
        lists=found.lists,
        definitions={topic.key: _definitions(topic) for topic in topics},
    )
    return ReportWithRows(report, period, topics, found.rows, found.named)


def _definitions(topic: Topic) -> Definitions:
    figures = {each.key: Definition(each.label, each.unit, each.definition) for each in topic.figures}
    return Definitions(topic.scope, figures)


def _cautions(db: sqlite3.Connection, period: Period, now: float, found: Gathered) -> Iterator[str]:
    yield from gaps.cautions(db, period, now)
    misdated = {"tube": reads.dated_elsewhere(db, period.since, period.until), "treatment": found.misdated}
    for noun in filter(misdated.get, misdated):
        yield (
            f"{counted(misdated[noun], noun)} arrived in this period with a date over a day outside it. A {noun} is in "
            "the report for its date. Unless old results were sent, check the devices' clocks."
        )
    if (others := worklist.count(db, "critical") - len(found.lists.never_called)) > 0:
        yield f"Outside this report, the worklist has {counted(others, 'tube')} with a critical value still to call."
    if ahead := int(found.rows["volume"]["dated_ahead"].sum()):
        yield f"{counted(ahead, 'tube')} arrived before the time of the run. Check the analyzers' clocks and time zone."
    if found.isolated:
        own, other = ("simulated", "real") if is_simulated(db) else ("real", "simulated")
        yield f"Left out of this {own} store's figures: {counted(found.isolated, other + ' tube')}."
