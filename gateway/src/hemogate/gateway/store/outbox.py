"""What each destination has not confirmed yet: the results after its position."""

import sqlite3
from typing import NamedTuple


class Unsent(NamedTuple):
    seq: int
    kind: str
    device: str
    payload: bytes


def position(db: sqlite3.Connection, destination: str) -> int:
    row = db.execute("SELECT position FROM outboxes WHERE destination = ?", (destination,)).fetchone()
    return 0 if row is None else int(row[0])


def save_position(db: sqlite3.Connection, destination: str, seq: int) -> None:
    db.execute("INSERT OR REPLACE INTO outboxes VALUES (?, ?)", (destination, seq))


def results_after(db: sqlite3.Connection, seq: int, limit: int) -> list[Unsent]:
    query = "SELECT seq, kind, device, payload FROM results WHERE seq > ? ORDER BY seq LIMIT ?"
    return list(map(Unsent._make, db.execute(query, (seq, limit)).fetchall()))
