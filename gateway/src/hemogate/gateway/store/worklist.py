"""The tubes that wait for a person.

Each waits in one of the bench's queues at a time, which its record and the time decide. One that is referred is in
the pathologist's as well, so that it shows on both lists.
"""

import sqlite3
import time
from math import inf
from typing import Any, NamedTuple

from hemogate.gateway.store.rows import column
from hemogate.gateway.store.specimens import select
from hemogate.pipelines.specimens.panels import overdue_from
from hemogate.pipelines.specimens.record import QUEUES, Queue, Specimen
from hemogate.pipelines.specimens.referral import open_referral

# Critical values, then the urgent tubes of every other queue, and then the routine ones.
_ORDER: list[tuple[Queue, bool]] = [
    ("critical", False), ("critical", True), *((name, routine) for routine in (False, True) for name in QUEUES[1:]),
]  # fmt: skip
_OVERDUE = QUEUES.index("overdue")


class _Part(NamedTuple):
    """A queue's urgent or routine tubes, and the column that says since when each has waited."""

    where: str
    parameters: tuple[float, ...]
    since: str = "waiting_since"

    def value(self, db: sqlite3.Connection, of: str) -> Any:
        return column(db, f"SELECT {of} FROM specimens WHERE {self.where}", *self.parameters)[0]


def _part(name: Queue, routine: bool, now: float, *, among_all: bool) -> _Part:
    if name != "pathologist":
        due = now if name == "overdue" else inf
        return _Part("queue = ? AND routine = ? AND waiting_since <= ?", (QUEUES.index(name), routine, due))
    referred = "referred_at IS NOT NULL AND routine = ?"
    if not among_all:
        return _Part(referred, (routine,), "referred_at")
    in_no_other = f"(+queue IS NULL OR (+queue = {_OVERDUE} AND waiting_since > ?))"
    return _Part(f"{referred} AND {in_no_other}", (routine, now), "referred_at")


def _parts(queue: Queue | None, now: float | None = None) -> list[_Part]:
    now = time.time() if now is None else now
    return [_part(*each, now, among_all=queue is None) for each in _ORDER if queue in (None, each[0])]


def waiting(
    db: sqlite3.Connection, queue: Queue | None, most: int, skip: int = 0, now: float | None = None
) -> list[Specimen]:
    """Of one queue or of all, in the order in which to work. Among equals, the longest waiting comes first."""
    tubes: list[Specimen] = []
    for part in _parts(queue, now):
        clauses = f"WHERE {part.where} ORDER BY {part.since}, rowid LIMIT ? OFFSET ?"
        found = select(db, clauses, *part.parameters, most - len(tubes), skip)
        if skip:
            skip = 0 if found else skip - part.value(db, "count(*)")
        tubes += found
    return tubes


def queue_of(tube: Specimen, now: float) -> Queue | None:
    """The most urgent one that it is in."""
    if (due := overdue_from(tube)) is not None and due <= now:
        return "overdue"
    return tube.queue or ("pathologist" if open_referral(tube) else None)


def count(db: sqlite3.Connection, queue: Queue | None) -> int:
    """With no queue, each waiting tube counts once."""
    return sum(part.value(db, "count(*)") for part in _parts(queue))


def counts(db: sqlite3.Connection) -> dict[Queue, int]:
    return {name: count(db, name) for name in QUEUES}


def oldest(db: sqlite3.Connection, queue: Queue) -> float | None:
    """When the queue's longest wait began."""
    began = (part.value(db, f"min({part.since})") for part in _parts(queue))
    return min((at for at in began if at is not None), default=None)


def unmatched_labels(db: sqlite3.Connection, since: float) -> int:
    """How many of the labels that arrived since then have found no tube."""
    query = "SELECT count(*) FROM specimens WHERE status = 'waiting' AND touched_at >= ?"
    return int(db.execute(query, (since,)).fetchone()[0])
