"""A treatment's record as the API serves it and `hemogate export` prints it."""

import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from hemogate.gateway.api.references import ReferenceView
from hemogate.gateway.store import references, treatments
from hemogate.gateway.store.export import Selection
from hemogate.pipelines.hct.records import Entry, Treatment
from hemogate.pipelines.hct.summary import AlarmPeriod, Intervention, LimitSpan, Record

_LAST_SECOND = datetime.max.replace(tzinfo=UTC).timestamp() - 1


class CurvePoint(BaseModel):
    minute: float = Field(description="Minutes since the treatment's first frame.")
    hct: float = Field(description="Percent.")
    rbv: float | None = Field(description="Blood volume, in percent of the baseline.")
    so2: float | None = Field(description="Oxygen saturation, in percent.")


class HctStep(BaseModel):
    minute: float = Field(description="Of the first point after it.")
    points: float


class Alarm(BaseModel):
    alarm: str
    raised_at: datetime
    cleared_at: datetime | None = Field(description="Null while it is on.")
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    escalated_at: datetime | None


class LimitsInForce(BaseModel):
    since: datetime | None = Field(description="Null for the unit's, with which every treatment begins.")
    author: str | None
    hct_limit: float | None
    rbv_limit: float
    rbv_fall_limit: float


class Mark(BaseModel):
    entry: int = Field(description="Its number, by which it can be withdrawn.")
    mark: str
    at: datetime
    minute: float
    author: str | None
    values: list[float] = Field(description="mL/h, mL, or systolic and diastolic mmHg.")
    text: str | None = Field(description="For a refill check, why it has no result.")
    hct_change: float | None = Field(description="The result of a refill check, in points.")
    withdrawn_by: str | None


class Event(BaseModel):
    event: str
    at: datetime
    author: str | None
    text: str | None = Field(
        description="For `late`, the kind of message that came late and changed nothing."
    )


class TreatmentRecord(BaseModel):
    id: str = Field(description="Of the record. It stays unique when a treatment id is used again.")
    revision: int
    treatment_id: str
    line: str
    patient_id: str | None
    started_at: datetime
    last_frame_at: datetime | None
    ended_at: datetime | None
    in_progress: bool
    simulated: bool
    hct_start: float | None = Field(description="The curve's first Hct in percent, with `hct_steps` added.")
    hct_end: float | None = Field(description="The curve's last Hct. It is not a live reading.")
    rbv_min: float | None = Field(description="The curve's lowest blood volume, in percent of the baseline.")
    baseline_at: datetime | None = Field(description="When blood volume was set to 100%.")
    start_missed: bool = Field(
        description="The baseline may be from mid-treatment, so blood volume leaves out any earlier fall."
    )
    profile: Literal["A", "B", "C"] | None = Field(description="Of the last 20 minutes.")
    alarm_seconds: float = Field(description="For how long any alarm was on.")
    curve: list[CurvePoint] = Field(
        description="A point a minute from the baseline on, while there was a number."
    )
    hct_steps: list[HctStep] = Field(description="Where a new offset or calibration moved the curve's Hct.")
    alarms: list[Alarm] = Field(description="Oldest first, as are the lists below.")
    limits: list[LimitsInForce]
    interventions: list[Mark]
    references: list[ReferenceView]
    events: list[Event]


def _time(at: float) -> datetime:
    """A sender's clock can say anything."""
    return datetime.fromtimestamp(min(max(at, 0), _LAST_SECOND), UTC)


def _when(entry: Entry | None) -> datetime | None:
    return _time(entry.at) if entry else None


def _alarm(period: AlarmPeriod) -> Alarm:
    return Alarm(
        alarm=str(period.raised.alarm),
        raised_at=_time(period.raised.at),
        cleared_at=_when(period.cleared),
        acknowledged_at=_when(period.acknowledged),
        acknowledged_by=period.acknowledged.author if period.acknowledged else None,
        escalated_at=_when(period.escalated),
    )


def _limits(span: LimitSpan) -> LimitsInForce:
    limits, entry = span
    return LimitsInForce(
        since=_when(entry),
        author=entry.author if entry else None,
        hct_limit=limits.hct,
        rbv_limit=limits.rbv,
        rbv_fall_limit=limits.rbv_fall,
    )


def _mark(each: Intervention) -> Mark:
    entry, outcome = each.entry, each.outcome
    return Mark(
        entry=each.revision,
        mark=entry.kind,
        at=_time(entry.at),
        minute=round(entry.second / 60, 2),
        author=entry.author,
        values=list(entry.values),
        text=(outcome or entry).text,
        hct_change=outcome.values[0] if outcome and outcome.values else None,
        withdrawn_by=each.withdrawn.author if each.withdrawn else None,
    )


def _events(record: Record) -> list[Event]:
    return [
        Event(event=entry.kind, at=_time(entry.at), author=entry.author, text=entry.text)
        for entry in record.events
    ]


def view(db: sqlite3.Connection, treatment: Treatment, now: float) -> TreatmentRecord:
    record = treatments.record_of(db, treatment)
    listed = references.of_treatment(db, treatment.treatment_id, treatment.record)
    return TreatmentRecord(
        id=treatment.record,
        revision=treatment.revision,
        treatment_id=treatment.treatment_id,
        line=treatment.line,
        patient_id=treatment.patient_id,
        started_at=_time(treatment.started_at),
        last_frame_at=_time(treatment.reached_at) if treatment.frames else None,
        ended_at=None if treatment.ended_at is None else _time(treatment.ended_at),
        in_progress=treatment.open and treatment.ended_at is None,
        simulated=treatment.simulated,
        hct_start=record.first.hct if record.first else None,
        hct_end=record.last.hct if record.last else None,
        rbv_min=record.rbv_min,
        baseline_at=treatment.baseline_at,
        start_missed=treatment.start_missed,
        profile=treatment.profile,
        alarm_seconds=round(record.seconds_in_alarm(now), 1),
        curve=[
            CurvePoint(minute=each.minute, hct=each.hct, rbv=each.rbv, so2=each.so2)
            for each in record.curve.points
        ],
        hct_steps=[HctStep(minute=minute, points=points) for minute, points in record.curve.steps],
        alarms=list(map(_alarm, record.alarms)),
        limits=list(map(_limits, record.limits)),
        interventions=list(map(_mark, record.interventions)),
        references=list(map(ReferenceView.of, listed)),
        events=_events(record),
    )


def exported(
    db: sqlite3.Connection, selection: Selection, now: float, curves: bool
) -> Iterator[dict[str, Any]]:
    """Oldest first. The selection's times are those of the start, and its kind is a line."""
    since, until = (min(max(each, 0), _LAST_SECOND) for each in (selection.since, selection.until))
    wanted = treatments.Search(line=selection.kind, since=since, until=until)
    for treatment in treatments.search(db, wanted, newest_first=False):
        yield view(db, treatment, now).model_dump(mode="json", exclude=None if curves else {"curve"})
