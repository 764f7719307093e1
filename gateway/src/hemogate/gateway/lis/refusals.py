"""The results that the LIS has refused. Each stays listed until the LIS takes it, or a person dismisses it."""

import sqlite3
from typing import NamedTuple

from msgspec import json


class Refusal(NamedTuple):
    seq: int
    id: str
    sample_id: str
    device: str
    at: float
    reason: str
    resend: bool


def record(db: sqlite3.Connection, seq: int, now: float, reason: str) -> None:
    # The result may have been erased while the LIS was answering.
    query = "INSERT OR REPLACE INTO lis_refusals SELECT seq, ?, ?, 0 FROM results WHERE seq = ?"
    db.execute(query, (now, reason, seq))


def remove(db: sqlite3.Connection, seq: int) -> None:
    db.execute("DELETE FROM lis_refusals WHERE result = ?", (seq,))


def ask_to_resend(db: sqlite3.Connection, seq: int) -> None:
    db.execute("UPDATE lis_refusals SET resend = 1 WHERE result = ?", (seq,))


def count(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM lis_refusals").fetchone()[0])


def listed(db: sqlite3.Connection) -> list[Refusal]:
    """Oldest first."""
    rows = db.execute(
        "SELECT seq, payload, device, at, reason, resend FROM lis_refusals JOIN results ON seq = result ORDER BY seq"
    )
    results = ((seq, json.decode(payload), *rest) for seq, payload, *rest in rows)
    return [
        Refusal(seq, result["id"], result["sample_id"], device, at, reason, bool(resend))
        for seq, result, device, at, reason, resend in results
    ]
