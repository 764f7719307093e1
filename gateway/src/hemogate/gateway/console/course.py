"""A treatment's course, read from its stored results at a cost that does not grow with their number."""

import sqlite3
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

from msgspec import Struct, json

from hemogate.gateway.console.charts import Chart, Point, chart
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.hct.records import PLANS, Treatment
from hemogate.pipelines.state import State

# A chart covers at least the first and at most the last of these, in seconds.
SHORTEST, LONGEST = 600, 12 * 3600
MAX_ALARM_EVENTS = 200

_FRAMES = "FROM inputs WHERE ref = :id AND kind = 'spectrum' AND device = :line AND outcome = 'accepted'"


class Reading(Struct, gc=False):
    hct: float | None = None
    interval: list[float] | None = None
    rbv: float | None = None
    reason: str | None = None


class Alarm(NamedTuple):
    """`at` is the gateway's time of the event, and `frame_at` the line's, if a frame caused it."""

    name: str
    raised: bool
    at: float
    frame_at: float | None


class Reference(NamedTuple):
    """`check` compares it with the line's estimate, where it met one."""

    at: float
    hct: float
    by: str
    check: dict[str, Any] | None


@dataclass(frozen=True)
class Course:
    latest: Reading
    hct: Chart | None
    rbv: Chart | None
    alarms: list[Alarm]
    # The spans, in the line's time, during which any alarm was on.
    alarmed: list[tuple[float, float]]
    references: list[Reference]


_decode = json.Decoder(Reading).decode


def _readings(
    db: sqlite3.Connection, treatment: Treatment, starts: list[float], step: float
) -> list[tuple[Any, ...]]:
    """The time and reading of the last frame in each step, or a pair of Nones. One index look-up each."""
    rows = db.execute(
        f"""SELECT at, (SELECT payload FROM results WHERE input = inputs.seq ORDER BY seq LIMIT 1)
            FROM json_each(:starts) LEFT JOIN inputs ON inputs.seq = (
                SELECT seq {_FRAMES} AND at > value AND at <= value + :step ORDER BY at DESC LIMIT 1)""",
        {
            "starts": json.encode(starts).decode(),
            "step": step,
            "id": treatment.treatment_id,
            "line": treatment.line,
        },
    )
    return [(at, payload and _decode(payload)) for at, payload in rows]


def has_frame(db: sqlite3.Connection, treatment: Treatment, start: float, end: float) -> bool:
    return _readings(db, treatment, [start], end - start)[0][1] is not None


def _alarms(db: sqlite3.Connection, treatment: Treatment) -> list[Alarm]:
    rows = db.execute(
        """SELECT results.payload, made_at, iif(inputs.kind = 'spectrum', at, NULL)
           FROM results LEFT JOIN inputs ON inputs.seq = input
           WHERE results.kind = 'alarm' AND results.device = ? AND outcome IS NOT 'isolated'
           ORDER BY results.seq DESC LIMIT ?""",
        (treatment.line, MAX_ALARM_EVENTS),
    )
    events = []
    for payload, made_at, frame_at in rows:
        if (body := json.decode(payload))["treatment_id"] != treatment.treatment_id:
            continue
        # What lies further back belongs to an earlier treatment under the same id.
        if frame_at is not None and frame_at < treatment.started_at:
            break
        events.append(Alarm(body["alarm"], body["state"] == "raised", made_at, frame_at))
    return events


def _alarmed(alarms: list[Alarm], last_at: float) -> list[tuple[float, float]]:
    spans, since = [], {}
    for alarm in reversed(alarms):
        if alarm.raised and alarm.frame_at is not None:
            since[alarm.name] = alarm.frame_at
        elif alarm.name in since:
            spans.append((since.pop(alarm.name), alarm.frame_at or last_at))
    return spans + [(start, last_at) for start in since.values()]


def _references(db: sqlite3.Connection, treatment: Treatment, start: float) -> list[Reference]:
    """Oldest first. Of those with one time, the latest corrects the others."""
    plan = State(SqliteStorage(db)).get(PLANS, treatment.treatment_id)
    found = []
    for at, draw in sorted(plan.draws.items()) if plan else ():
        row = db.execute(
            """SELECT device, payload, (SELECT payload FROM results WHERE input = inputs.seq AND kind = 'hct-check')
               FROM inputs WHERE ref = ? AND at = ? AND kind = 'hct-reference' AND outcome = 'accepted'
               ORDER BY seq DESC LIMIT 1""",
            (treatment.treatment_id, at),
        ).fetchone()
        if row and at >= start - 60 and draw.line in (None, treatment.line):
            device, payload, check = row
            author = str(json.decode(payload).get("author", device))
            found.append(Reference(at, draw.hct, author, check and json.decode(check)))
    return found


def course(db: sqlite3.Connection, treatment: Treatment, points: int, silence_seconds: float) -> Course:
    """At most `points` frames are drawn, and the line breaks where none came for `silence_seconds`."""
    last = treatment.last_at
    start = min(max(treatment.started_at, last - LONGEST), last)
    end = max(last, start + SHORTEST)
    step = 5 * ceil((end - start) / points / 5)
    starts = [start + step * index for index in range(-1, ceil((last - start) / step))]
    hct: list[Point] = []
    rbv: list[Point] = []
    for begins, (at, reading) in zip(starts, _readings(db, treatment, starts, step), strict=True):
        if reading is not None and start <= at <= last:
            hct.append(Point(at, reading.hct, reading.interval))
            rbv.append(Point(at, reading.rbv))
        elif hct and begins + step - hct[-1].at > silence_seconds:
            hct.append(Point(begins, None))
            rbv.append(Point(begins, None))
    latest = _readings(db, treatment, [last - 1], 1)[0][1]
    references, alarms, limits = _references(db, treatment, start), _alarms(db, treatment), treatment.limits
    marks = [each.hct for each in references] + ([limits.hct] if limits.hct else [])
    return Course(
        latest if latest and latest.hct == treatment.hct else Reading(),
        chart(hct, start, end, marks, least_span=4),
        chart(rbv, start, end, [100, limits.rbv], least_span=10),
        alarms,
        _alarmed(alarms, last),
        references,
    )
