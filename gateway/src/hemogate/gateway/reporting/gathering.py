"""From the store to the rows of each topic, and the tubes and stops that the report names."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from math import inf

import numpy as np
from msgspec import Struct

from hemogate.gateway.reporting import analyzers, corrections, criticals, dialysis, smears, tubes
from hemogate.gateway.reporting.periods import Period
from hemogate.gateway.reporting.topics import as_rows
from hemogate.gateway.reporting.values import Rows, rounded
from hemogate.gateway.store import period as reads
from hemogate.gateway.store import settings_history
from hemogate.gateway.store.period import Version
from hemogate.gateway.web.viewings import Shown, listed
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens.identity import DAY
from hemogate.pipelines.specimens.record import Specimen

# Each tube has a row in memory.
MAX_TUBES = 4_000_000

# Called with how many tubes have been read, and how many there are.
OnProgress = Callable[[int, int], None]


class Uncalled(Struct):
    run_at: datetime
    sample_id: str
    analyzer: str
    ward: str | None
    values: str
    status: str


class Correction(Struct):
    made_at: datetime
    sample_id: str
    analyzer: str
    change: str
    by: str | None
    reason: str | None


class ListedStop(Struct):
    began_at: datetime
    ended_at: datetime | None
    analyzer: str
    hours_in_period: float
    causes: str


class InForce(Struct):
    """A stretch of time with the same settings. `validated_by` is None if nobody has validated their version."""

    began_at: datetime
    ended_at: datetime | None
    version: int
    automatic_release: bool | None
    validated_by: str | None
    validated_at: datetime | None


class Lists(Struct):
    never_called: list[Uncalled] = []
    corrections: list[Correction] = []
    stops: list[ListedStop] = []
    settings: list[InForce] = []


@dataclass
class Gathered:
    """`rows` are by the key of their topic. `isolated` counts simulated tubes in a real store, or the reverse.

    `named` are the tubes in the lists.
    `misdated` counts treatments that arrived in the period, and are dated far from it.
    """

    rows: dict[str, Rows] = field(default_factory=dict)
    lists: Lists = field(default_factory=Lists)
    isolated: int = 0
    misdated: int = 0
    named: list[Shown] = field(default_factory=list)


def gather(db: sqlite3.Connection, period: Period, now: float, on_progress: OnProgress) -> Gathered:
    found = Gathered()
    _gather_tubes(db, period, found, on_progress)
    _gather_analyzers(db, period, found, now)
    _gather_dialysis(db, period, found)
    found.lists.settings += _in_force(db, period)
    return found


def _in_force(db: sqlite3.Connection, period: Period) -> Iterator[InForce]:
    for each in reversed(settings_history.periods(db)):
        if each.began_at < period.until and (each.ended_at or inf) > period.since:
            release, entry = (
                settings_history.settings_of(db, each.number).get("site.automatic_release"),
                each.validation,
            )
            yield InForce(
                period.local(each.began_at),
                period.local(each.ended_at) if each.ended_at else None,
                each.version,
                automatic_release=None if release is None else bool(release),
                validated_by=entry.author if entry else None,
                validated_at=period.local(entry.at) if entry else None,
            )


def _gather_tubes(db: sqlite3.Connection, period: Period, found: Gathered, on_progress: OnProgress) -> None:
    ids, done = reads.tubes_between(db, period.since, period.until, MAX_TUBES + 1), 0
    if len(ids) > MAX_TUBES:
        raise UnusableInput(f"the period has over {MAX_TUBES:,} tubes; choose a shorter one")
    parts = [_rows_of([], period, found)]
    for some in reads.tubes(db, ids):
        parts.append(_rows_of(some, period, found))
        on_progress(done := done + len(some), len(ids))
    found.rows |= {key: np.concatenate([part.pop(key) for part in parts]) for key in list(parts[0])}
    _spell_alike([rows["ward"] for key, rows in found.rows.items() if key != "rules"])
    volume = found.rows["volume"]
    found.rows["turnaround"] = volume[volume["final"]]
    found.lists.never_called.sort(key=lambda each: (each.run_at.timestamp(), each.sample_id))
    found.lists.corrections.sort(key=lambda each: (each.made_at.timestamp(), each.sample_id))


def _spell_alike(columns: list[Rows]) -> None:
    """As in the limits and the rules, a ward's letter case does not count."""
    names = sorted(set().union(*columns), reverse=True)
    spelled = {name.casefold(): name for name in names}
    for name in set(names).difference(spelled.values()):
        for wards in columns:
            wards[wards == name] = spelled[name.casefold()]


def _rows_of(some: list[tuple[Specimen, list[Version]]], period: Period, found: Gathered) -> dict[str, Rows]:
    counts, finals, called, smeared, asked = [], [], [], [], []
    since, until = period.since, period.until
    for tube, versions in some:
        # An order may have had its first run since the ids were read.
        if tube.training or not since <= tube.at < until:
            continue
        if tube.isolated:
            found.isolated += bool(tube.runs)
            continue
        if reported := tubes.since_final(versions):
            later = list(corrections.changes(tube, reported)) if len(reported) > 1 else []
            finals.append(corrections.facts_of(tube, reported[0].report, later))
            if later:
                found.lists.corrections += (_correction(each, period) for each in later)
                found.named += listed(tube)
        if not tube.runs:
            continue
        if critical := criticals.facts_of(tube):
            called.append(critical)
            if critical.uncalled:
                found.lists.never_called.append(_uncalled(tube, period))
                found.named += listed(tube)
        if not tube.reported:
            continue
        counts.append(facts := tubes.facts_of(tube, reported))
        if not facts.cancelled:
            own, reasons = smears.facts_of(tube, automatic=facts.automatic)
            smeared.append(own)
            asked += reasons
    return {
        "volume": as_rows(tubes.Tube, counts),
        "corrections": as_rows(corrections.Final, finals),
        "criticals": as_rows(criticals.Critical, called),
        "smears": as_rows(smears.Smeared, smeared),
        "rules": as_rows(smears.Asked, asked),
    }


def _uncalled(tube: Specimen, period: Period) -> Uncalled:
    values = "; ".join(dict.fromkeys(criticals.untold(tube)))
    return Uncalled(
        period.local(tube.at), tube.sample_id, tube.runs[0].device, tube.ward, values, tube.status
    )


def _correction(change: corrections.Change, period: Period) -> Correction:
    report = change.report
    made_at = period.local(report.made_at)
    return Correction(made_at, report.sample_id, report.device, change.what, change.by, report.reason)


def _gather_analyzers(db: sqlite3.Connection, period: Period, found: Gathered, now: float) -> None:
    since, until = period.since, period.until
    runs = [(name, run) for name, run in reads.controls(db) if since <= analyzers.time_of(run) < until]
    found.rows["controls"] = as_rows(analyzers.Control, (analyzers.control_facts(*each) for each in runs))
    found.rows["levels"] = as_rows(
        analyzers.Level, (level for each in runs for level in analyzers.levels_of(*each))
    )
    stops = sorted(analyzers.stops_in(period, reads.stops(db), now), key=lambda each: each[0].began_at)
    found.rows["stops"] = as_rows(analyzers.Stopped, (facts for _, facts in stops))
    for stop, facts in stops:
        ended_at = None if stop.ended_at is None else period.local(stop.ended_at)
        causes = ". ".join(dict.fromkeys(cause.message for cause in stop.causes))
        found.lists.stops.append(
            ListedStop(period.local(stop.began_at), ended_at, stop.analyzer, rounded(facts.hours), causes)
        )


def _gather_dialysis(db: sqlite3.Connection, period: Period, found: Gathered) -> None:
    since, until, old = period.since, period.until, reads.format_1(db)
    treated, alarms = [], list[dialysis.Alarm]()
    for record in reads.treatments_during(db, since, until):
        if since <= record.treatment.known_at < until:
            found.misdated += not since - DAY <= record.treatment.started_at < until + DAY
        treated.append(dialysis.treatment_facts(record))
        alarms += dialysis.alarms_of(record, old.until if old else -inf)
    drawn = [dialysis.reference_facts(each) for each in reads.references(db) if not each.withdrawn]
    for key, rows in {
        "treatments": as_rows(dialysis.Treated, treated),
        "alarms": as_rows(dialysis.Alarm, alarms),
        "accuracy": as_rows(dialysis.Drawn, drawn),
    }.items():
        found.rows[key] = rows[(since <= rows["at"]) & (rows["at"] < until)]
