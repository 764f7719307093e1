"""The record of inputs and results."""

import sqlite3
from collections.abc import Sequence

from hemogate.gateway.intake.entries import Entry, Outgoing


def find_input(db: sqlite3.Connection, entry: Entry) -> int | None:
    """The number of the stored input with the same content."""
    query = "SELECT seq FROM inputs WHERE ref = ? AND at = ? AND id = ?"
    row = db.execute(query, (entry.ref, entry.at, entry.id)).fetchone()
    return None if row is None else int(row[0])


def next_input(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(seq), 0) + 1 FROM inputs").fetchone()[0])


def add_inputs(db: sqlite3.Connection, entries: Sequence[Entry]) -> None:
    db.executemany(
        "INSERT INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                e.seq,
                e.id,
                e.kind,
                e.device,
                e.ref,
                e.at,
                e.subject,
                e.received_at,
                e.outcome,
                e.payload,
                e.raw,
            )
            for e in entries
        ],
    )


def add_results(db: sqlite3.Connection, results: Sequence[Outgoing], now: float) -> None:
    db.executemany(
        "INSERT INTO results (input, kind, device, made_at, payload) VALUES (?, ?, ?, ?, ?)",
        [(out.input_seq, out.result.kind, out.result.device, now, out.payload) for out in results],
    )


def answer_to(db: sqlite3.Connection, input_seq: int) -> bytes | None:
    query = "SELECT payload FROM results WHERE input = ? ORDER BY seq LIMIT 1"
    row = db.execute(query, (input_seq,)).fetchone()
    return None if row is None else bytes(row[0])
