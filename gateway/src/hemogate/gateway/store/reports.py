"""Every version of each tube's report, and how far it has got with the LIS."""

import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import json, msgpack, structs

from hemogate.gateway.store.rows import insert
from hemogate.pipelines.specimens.record import Ranges, Report

DESTINATION = "lis"

# A report's ranges would be half of its size, so they are compressed. They seldom differ, so that is cached.
_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(tuple[bytes, Report]).decode
_read_ranges = json.Decoder(Ranges).decode
_unpacked = lru_cache(maxsize=1024)(zlib.decompress)


@lru_cache(maxsize=1024)
def _packed(ranges: bytes) -> bytes:
    return zlib.compress(json.encode(msgpack.decode(ranges)))


def encode(report: Report, packed_ranges: bytes | None = None) -> bytes:
    return _encode((packed_ranges or _packed(_encode(report.ranges)), structs.replace(report, ranges={})))


def decode(payload: bytes) -> Report:
    ranges, report = _decode(payload)
    report.ranges = _read_ranges(_unpacked(ranges))
    return report


class Stored(NamedTuple):
    report: Report
    # When the LIS took it, and why it did not.
    delivered_at: float | None
    refusal: str | None


def rows_of(reports: Sequence[Report]) -> list[tuple[object, ...]]:
    # Reports of patients in one age and sex group share one object for their ranges.
    distinct = {id(each.ranges): each.ranges for each in reports}
    packed = {key: _packed(_encode(ranges)) for key, ranges in distinct.items()}
    return [
        (each.specimen_id, each.version, each.made_at, encode(each, packed[id(each.ranges)]))
        for each in reports
    ]


def add(db: sqlite3.Connection, rows: list[tuple[object, ...]]) -> None:
    insert(db, "reports (specimen, version, made_at, payload)", rows)


def of_specimen(db: sqlite3.Connection, specimen_id: str) -> list[Stored]:
    """Oldest first."""
    query = """SELECT payload, delivered_at, reason FROM reports LEFT JOIN lis_refusals ON report = seq
               WHERE specimen = ? ORDER BY version"""
    return [Stored(decode(payload), *rest) for payload, *rest in db.execute(query, (specimen_id,))]


def numbered(db: sqlite3.Connection, seq: int) -> Report | None:
    row = db.execute("SELECT payload FROM reports WHERE seq = ?", (seq,)).fetchone()
    return None if row is None else decode(row[0])


def after(db: sqlite3.Connection, seq: int, most: int) -> list[tuple[int, str, int]]:
    """The number, the tube and the version of each of the next reports."""
    query = "SELECT seq, specimen, version FROM reports WHERE seq > ? ORDER BY seq LIMIT ?"
    return db.execute(query, (seq, most)).fetchall()


def begin_outbox(db: sqlite3.Connection) -> None:
    """A LIS that is new to this store gets what comes from now on, and not the whole past."""
    db.execute("INSERT OR IGNORE INTO outboxes SELECT ?, coalesce(max(seq), 0) FROM reports", (DESTINATION,))


def mark_delivered(db: sqlite3.Connection, taken: Mapping[int, float]) -> None:
    """`taken` gives the time by the report's number. A refused version that these replace is never sent again."""
    db.executemany(
        "UPDATE reports SET delivered_at = ? WHERE seq = ?", [(at, seq) for seq, at in taken.items()]
    )
    for seq in taken:
        for refused in (seq, *listed_before(db, seq)):
            db.execute("DELETE FROM lis_refusals WHERE report = ?", (refused,))


def mark_undelivered(db: sqlite3.Connection, seq: int) -> None:
    db.execute("UPDATE reports SET delivered_at = NULL WHERE seq = ?", (seq,))


def listed_before(db: sqlite3.Connection, seq: int) -> list[int]:
    """The earlier versions on the refused list that this report replaces."""
    query = """SELECT old.seq, old.payload, new.payload FROM reports AS new
               JOIN reports AS old ON old.specimen = new.specimen AND old.version < new.version
               JOIN lis_refusals ON report = old.seq WHERE new.seq = ?"""
    return [refused for refused, old, new in db.execute(query, (seq,)).fetchall() if _replaces(new, old)]


def is_replaced(db: sqlite3.Connection, seq: int, up_to: int) -> bool:
    """Whether one of the reports up to this number replaces it."""
    query = """SELECT new.payload, old.payload FROM reports AS old
               JOIN reports AS new ON new.specimen = old.specimen AND new.version > old.version
               WHERE old.seq = ? AND new.seq <= ?"""
    return any(_replaces(new, old) for new, old in db.execute(query, (seq, up_to)).fetchall())


def _replaces(new: bytes, old: bytes) -> bool:
    """A cancellation under ids that the tube no longer has is still owed."""
    return ids_of(decode(old)) == ids_of(decode(new)) or decode(old).status != "cancelled"


def ids_of(report: Report) -> tuple[str | None, ...]:
    return report.sample_id, report.patient_id, report.patient_authority
