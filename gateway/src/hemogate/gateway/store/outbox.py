"""What each destination has not confirmed yet: the results, or the LIS's reports, after its position."""

import sqlite3
from typing import NamedTuple

from hemogate.gateway.store import reports

_UNSENT = "SELECT seq, kind, device, payload FROM results"


class Unsent(NamedTuple):
    seq: int
    kind: str
    device: str
    payload: bytes


class Backlog(NamedTuple):
    depth: int
    # When the oldest of its results was made.
    since: float


def position(db: sqlite3.Connection, destination: str) -> int:
    row = db.execute("SELECT position FROM outboxes WHERE destination = ?", (destination,)).fetchone()
    return 0 if row is None else int(row[0])


def save_position(db: sqlite3.Connection, destination: str, seq: int) -> None:
    db.execute("INSERT OR REPLACE INTO outboxes VALUES (?, ?)", (destination, seq))


def note_no_broker(db: sqlite3.Connection) -> None:
    db.execute("INSERT OR IGNORE INTO meta VALUES ('ran_without_broker', 1)")


def begin_results(db: sqlite3.Connection, destination: str) -> None:
    """The first broker of a site that has run without one gets what comes from now on, and not the whole past."""
    ran_without = db.execute("SELECT 1 FROM meta WHERE key = 'ran_without_broker'").fetchone()
    db.execute(
        "INSERT OR IGNORE INTO outboxes VALUES (?, ?)", (destination, newest(db) if ran_without else 0)
    )


def results_between(
    db: sqlite3.Connection, after: int, last: int, limit: int, *, frames: bool
) -> list[Unsent]:
    """With `frames`, the results for dialysis frames; without, all other results."""
    query = f"{_UNSENT} WHERE seq > ? AND seq <= ? AND (kind = 'hct') = ? ORDER BY seq LIMIT ?"
    return list(map(Unsent._make, db.execute(query, (after, last, frames, limit)).fetchall()))


def result(db: sqlite3.Connection, seq: int) -> Unsent | None:
    """None if it has been erased."""
    row = db.execute(f"{_UNSENT} WHERE seq = ?", (seq,)).fetchone()
    return None if row is None else Unsent._make(row)


def _table_of(destination: str) -> str:
    return "reports" if destination == reports.DESTINATION else "results"


def newest(db: sqlite3.Connection, destination: str = "") -> int:
    """The number of the latest result, or for the LIS of the latest report; 0 if there is none."""
    return int(db.execute(f"SELECT coalesce(max(seq), 0) FROM {_table_of(destination)}").fetchone()[0])


def backlog(db: sqlite3.Connection, destination: str, confirmed: int) -> Backlog | None:
    """The depth is found by subtraction, since counting would take as long as the backlog is."""
    query = f"SELECT seq, made_at FROM {_table_of(destination)} WHERE seq > ? ORDER BY seq LIMIT 1"
    oldest = db.execute(query, (confirmed,)).fetchone()
    return None if oldest is None else Backlog(newest(db, destination) - oldest[0] + 1, oldest[1])
