"""Inputs that were rejected, and the new readings of them that wait for the gateway."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import json

from hemogate.gateway.store.database import transaction


class Resubmission(NamedTuple):
    seq: int
    kind: str
    device: str
    payload: bytes
    raw: bytes | None


class Rejected(NamedTuple):
    id: str
    kind: str
    device: str
    received_at: float
    reason: str
    # Whether it came from an ASTM or HL7 link.
    from_analyzer: bool
    reprocessed: bool
    seq: int


def rejected_inputs(db: sqlite3.Connection) -> Iterator[Rejected]:
    """Oldest first, without the forms that were refused."""
    rows = db.execute(
        """SELECT id, inputs.kind, inputs.device, received_at,
                  json_extract(CAST(results.payload AS TEXT), '$.reason'),
                  raw IS NOT NULL,
                  ref = '' AND id IN (SELECT input_id FROM resubmissions WHERE payload IS NULL), inputs.seq
           FROM inputs JOIN results ON results.input = inputs.seq
           WHERE outcome = 'rejected' AND json_extract(CAST(results.payload AS TEXT), '$.form') IS NULL
           ORDER BY inputs.seq"""
    )
    return (Rejected._make((*row[:5], bool(row[5]), bool(row[6]), row[7])) for row in rows)


def bytes_of(db: sqlite3.Connection, rejected: Rejected) -> bytes:
    row = db.execute("SELECT coalesce(raw, payload) FROM inputs WHERE seq = ?", (rejected.seq,)).fetchone()
    return b"" if row is None else bytes(row[0])


def ref_of(db: sqlite3.Connection, rejected: Rejected) -> str:
    row = db.execute(
        "SELECT ref FROM inputs WHERE seq = ? AND id = ?", (rejected.seq, rejected.id)
    ).fetchone()
    return "" if row is None else str(row[0])


def cut_off_transmissions(
    db: sqlite3.Connection, device: str, since: float, limit: int
) -> Iterator[tuple[int, bytes, float]]:
    """The number, bytes and arrival time of an analyzer's latest messages that were cut off, oldest first.

    They are found by the words "was cut off" in the stored reason.
    """
    query = """SELECT seq, raw, received_at FROM inputs WHERE seq IN (
                   SELECT inputs.seq FROM inputs JOIN results ON results.input = inputs.seq
                   WHERE ref = '' AND at = 0 AND inputs.device = ? AND received_at > ? AND raw IS NOT NULL
                       AND instr(CAST(results.payload AS TEXT), 'was cut off')
                   ORDER BY inputs.seq DESC LIMIT ?)
               ORDER BY seq"""
    return db.execute(query, (device, since, limit))


def transmissions_of(
    db: sqlite3.Connection, device: str, sample_id: str, after: int
) -> list[tuple[int, bytes, float]]:
    """The number, bytes and arrival time of an analyzer's counts with this id, after the input `after`."""
    query = """SELECT seq, raw, received_at FROM inputs
               WHERE ref = ? AND ref != '' AND +device = ? AND +seq > ? AND raw IS NOT NULL"""
    return db.execute(query, (sample_id, device, after)).fetchall()


def reason_for(db: sqlite3.Connection, input_seq: int) -> str | None:
    """Why this input was rejected; None if it was not."""
    query = "SELECT payload FROM results WHERE input = ? AND kind = 'rejected'"
    row = db.execute(query, (input_seq,)).fetchone()
    return None if row is None else str(json.decode(row[0])["reason"])


def resubmit(
    db: sqlite3.Connection, rejected: Rejected, samples: Sequence[tuple[bytes, bytes | None]], complete: bool
) -> None:
    """Queue each sample's payload and raw bytes. `complete` says that nothing of the message is left unread."""
    # A row without a payload stays, to say that the message is dealt with.
    rows = [*samples, (None, None)] if complete else samples
    # One that a pipeline failed on is filed under its sample, where it would count as the original.
    unfile = "UPDATE OR REPLACE inputs SET ref = '', at = 0 WHERE seq = ? AND id = ?"
    # It may have been erased since the command read it.
    if db.execute(unfile, (rejected.seq, rejected.id)).rowcount:
        db.executemany(
            "INSERT INTO resubmissions (input_id, device, payload, raw) VALUES (?, ?, ?, ?)",
            [(rejected.id, rejected.device, *row) for row in rows],
        )


def resubmissions(db: sqlite3.Connection, limit: int) -> list[Resubmission]:
    """Those that wait, oldest first. One from an analyzer's link is a count, and any other keeps its kind."""
    query = """SELECT seq, coalesce((
                   SELECT kind FROM inputs WHERE ref = '' AND at = 0 AND id = input_id AND inputs.raw IS NULL
               ), 'cbc'), device, payload, raw FROM resubmissions WHERE payload IS NOT NULL ORDER BY seq LIMIT ?"""
    return list(map(Resubmission._make, db.execute(query, (limit,))))


def clear_resubmissions(db: sqlite3.Connection, taken: Sequence[Resubmission]) -> None:
    with transaction(db):
        db.executemany("DELETE FROM resubmissions WHERE seq = ?", [(each.seq,) for each in taken])
