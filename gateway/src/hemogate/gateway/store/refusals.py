"""What the LIS or the broker did not take. Each stays listed until it is taken, replaced or dismissed."""

import sqlite3
from enum import IntEnum
from typing import Literal, NamedTuple

from msgspec import json

from hemogate.gateway.store import registry, reports
from hemogate.gateway.store.rows import column

By = Literal["lis", "broker"]

# Each list's table, and its column of the report's or the result's number.
_TABLES: dict[By, tuple[str, str]] = {
    "lis": ("lis_refusals", "report"),
    "broker": ("broker_refusals", "result"),
}


class Again(IntEnum):
    """When it is offered again."""

    WHEN_ASKED = 0
    NOW = 1
    BY_ITSELF = 2


class Refusal(NamedTuple):
    by: By
    seq: int
    id: str
    sample_id: str | None
    device: str
    at: float
    reason: str
    resend: bool


class Retry(NamedTuple):
    """A report that is to be offered to the LIS again."""

    seq: int
    specimen: str
    again: int
    reason: str


def record(
    db: sqlite3.Connection, seq: int, now: float, reason: str, again: Again = Again.WHEN_ASKED
) -> None:
    """List a report. It may have been erased while the LIS was answering."""
    query = "INSERT OR REPLACE INTO lis_refusals SELECT seq, ?, ?, ? FROM reports WHERE seq = ?"
    db.execute(query, (now, reason, again, seq))


def update(db: sqlite3.Connection, seq: int, reason: str, again: Again) -> None:
    """A report that was dismissed meanwhile stays off the list."""
    db.execute("UPDATE lis_refusals SET reason = ?, resend = ? WHERE report = ?", (reason, again, seq))


def record_result(db: sqlite3.Connection, seq: int, now: float, reason: str) -> None:
    query = "INSERT OR REPLACE INTO broker_refusals SELECT seq, ?, ?, 0 FROM results WHERE seq = ?"
    db.execute(query, (now, reason, seq))


def remove(db: sqlite3.Connection, seq: int, by: By = "lis") -> None:
    db.execute("DELETE FROM {} WHERE {} = ?".format(*_TABLES[by]), (seq,))


def ask_to_resend(db: sqlite3.Connection, refused: list[Refusal]) -> None:
    for each in refused:
        db.execute("UPDATE {} SET resend = ? WHERE {} = ?".format(*_TABLES[each.by]), (Again.NOW, each.seq))


def dismiss(db: sqlite3.Connection, refused: Refusal, author: str, now: float) -> None:
    remove(db, refused.seq, refused.by)
    registry.record(db, now, author, f"dismiss-{refused.by}-refusal", refused.id)


def count(db: sqlite3.Connection, by: By = "lis") -> int:
    return int(db.execute(f"SELECT count(*) FROM {_TABLES[by][0]}").fetchone()[0])


def listed(db: sqlite3.Connection, most: int = -1) -> list[Refusal]:
    """The LIS's and then the broker's, oldest first, and up to `most` of each."""
    found = []
    query = """SELECT seq, payload, at, reason, resend FROM lis_refusals JOIN reports ON seq = report
               ORDER BY report LIMIT ?"""
    for seq, payload, at, reason, resend in db.execute(query, (most,)):
        report = reports.decode(payload)
        found.append(
            Refusal("lis", seq, report.id, report.sample_id, report.device, at, reason, bool(resend))
        )
    query = """SELECT seq, payload, device, at, reason, resend FROM broker_refusals JOIN results ON seq = result
               ORDER BY result LIMIT ?"""
    for seq, payload, device, at, reason, resend in db.execute(query, (most,)):
        body = json.decode(payload)
        found.append(
            Refusal("broker", seq, body["id"], body.get("sample_id"), device, at, reason, bool(resend))
        )
    return found


def retries(db: sqlite3.Connection, specimen: str | None = None) -> list[Retry]:
    """Of all tubes or of one, oldest first."""
    query = "SELECT seq, specimen, resend, reason FROM lis_refusals JOIN reports ON seq = report WHERE resend"
    if specimen is None:
        return list(map(Retry._make, db.execute(f"{query} ORDER BY report")))
    return list(map(Retry._make, db.execute(f"{query} AND specimen = ? ORDER BY version", (specimen,))))


def retried_before(db: sqlite3.Connection, retry: Retry) -> list[tuple[int, float, str]]:
    """The number, time and reason of its tube's earlier reports that are still being retried."""
    query = """SELECT seq, at, reason FROM lis_refusals JOIN reports ON seq = report
               WHERE resend AND specimen = ? AND seq < ?"""
    return db.execute(query, (retry.specimen, retry.seq)).fetchall()


def restore(retried: list[tuple[int, float, str]], db: sqlite3.Connection) -> None:
    for seq, at, reason in retried:
        record(db, seq, at, reason, Again.BY_ITSELF)


def results_to_resend(db: sqlite3.Connection) -> list[int]:
    return column(db, "SELECT result FROM broker_refusals WHERE resend ORDER BY result")
