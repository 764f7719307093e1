"""Model versions, their promotion and rollback. Functions that write run in the caller's transaction."""

import hashlib
import io
import sqlite3
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import json

from hemogate.pipelines.interface import Artifact, Candidate
from hemogate.pipelines.messages import UnusableInput

# Of each model, this many of the newest versions are kept whatever became of them.
NEWEST_KEPT = 10
# It is stored, and `refitted_since` matches on its wording.
_NOT_COMPARED = "It was fitted from a file, and not compared with the active version."


class DamagedModel(UnusableInput):
    pass


@dataclass(frozen=True)
class Version:
    name: str
    version: int
    status: str
    created_at: float
    scores: dict[str, Any]
    # Why it won or lost.
    reason: str


class Change(NamedTuple):
    """A promotion, a rollback or a decision on labels. `target` is the model's name and its version or dispute."""

    at: float
    author: str
    action: str
    target: str


class Packed(NamedTuple):
    """A candidate as it is stored."""

    name: str
    scores: str
    meta: str
    arrays: bytes
    report_html: str | None
    reason: str


def _checksum(meta: bytes, arrays: bytes) -> str:
    return hashlib.sha256(meta + arrays).hexdigest()


def _json(value: Any) -> str:
    return json.encode(value, enc_hook=lambda number: number.tolist()).decode()


def pack(candidate: Candidate) -> Packed:
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **candidate.artifact.arrays)
    scores, meta = _json(candidate.scores), _json(candidate.artifact.meta)
    return Packed(
        candidate.name,
        scores,
        meta,
        arrays.getvalue(),
        candidate.report_html,
        candidate.reason or _NOT_COMPARED,
    )


def add(db: sqlite3.Connection, candidate: Candidate, now: float, *, proposed: bool = False) -> int:
    return add_packed(db, pack(candidate), now, proposed=proposed)


def add_packed(db: sqlite3.Connection, model: Packed, now: float, *, proposed: bool = False) -> int:
    """Store a new version, and return its number. A proposal takes the place of the one before it."""
    name, scores, meta, arrays, report, reason = model
    version: int = db.execute(
        "SELECT coalesce(max(version), 0) + 1 FROM models WHERE name = ?", (name,)
    ).fetchone()[0]
    if proposed:
        withdraw_proposal(db, name)
    db.execute(
        "INSERT INTO models VALUES (?, ?, ?, NULL, ?, ?, ?, ?, ?, ?, ?, 0)",
        (name, version, "proposed" if proposed else "candidate", now, scores, meta,
         _checksum(meta.encode(), arrays), arrays, report, reason),
    )  # fmt: skip
    return version


def mark_disposable(db: sqlite3.Connection, name: str, version: int) -> None:
    db.execute("UPDATE models SET disposable = 1 WHERE name = ? AND version = ?", (name, version))


def prune(db: sqlite3.Connection, name: str) -> None:
    """Drop the older candidates of refits. One that was ever active explains results, and a rollback may need it."""
    db.execute(
        """DELETE FROM models WHERE name = ?1 AND status = 'candidate' AND disposable
           AND version <= (SELECT max(version) FROM models WHERE name = ?1) - ?2""",
        (name, NEWEST_KEPT),
    )


def withdraw_proposal(db: sqlite3.Connection, name: str) -> None:
    db.execute("UPDATE models SET status = 'candidate' WHERE name = ? AND status = 'proposed'", (name,))


def _versions(db: sqlite3.Connection, condition: str, *values: str | None) -> list[Version]:
    query = f"""SELECT name, version, status, created_at, scores, reason FROM models
                WHERE {condition} ORDER BY name, version"""
    rows = db.execute(query, values)
    return [Version(row[0], row[1], row[2], row[3], json.decode(row[4]), row[5]) for row in rows]


def versions(db: sqlite3.Connection, name: str | None = None) -> list[Version]:
    return _versions(db, "name = coalesce(?, name)", name)


def with_status(db: sqlite3.Connection, status: str) -> list[Version]:
    return _versions(db, "status = ?", status)


def in_use(db: sqlite3.Connection) -> list[tuple[str, int, str]]:
    """Name, version and status of each active model and each proposal."""
    return db.execute(
        "SELECT name, version, status FROM models WHERE status IN ('active', 'proposed')"
    ).fetchall()


def active_version(db: sqlite3.Connection, name: str) -> int | None:
    row = db.execute("SELECT version FROM models WHERE name = ? AND status = 'active'", (name,)).fetchone()
    return None if row is None else int(row[0])


def _fields(db: sqlite3.Connection, name: str, version: int, columns: str) -> tuple[Any, ...]:
    row = db.execute(
        f"SELECT {columns} FROM models WHERE name = ? AND version = ?", (name, version)
    ).fetchone()
    if row is None:
        raise UnusableInput(f"there is no version {version} of the model {name!r}")
    return tuple(row)


def artifact(db: sqlite3.Connection, name: str, version: int) -> Artifact:
    meta, arrays, checksum = _fields(db, name, version, "CAST(meta AS BLOB), CAST(arrays AS BLOB), checksum")
    if _checksum(meta, arrays) != checksum:
        raise DamagedModel(f"version {version} of the model {name!r} is damaged")
    return Artifact(dict(np.load(io.BytesIO(arrays), allow_pickle=False)), json.decode(meta))


def report_html(db: sqlite3.Connection, name: str, version: int) -> str | None:
    report: str | None = _fields(db, name, version, "report_html")[0]
    return report


def has_report(db: sqlite3.Connection, name: str, version: int) -> bool:
    return bool(_fields(db, name, version, "report_html IS NOT NULL")[0])


def refitted_since(db: sqlite3.Connection, name: str, version: int, at: float) -> bool:
    """False for a version from a file, which learned from no label of the site."""
    created_at, reason = _fields(db, name, version, "created_at, reason")
    return bool(created_at >= at and reason != _NOT_COMPARED)


def predecessor(db: sqlite3.Connection, name: str, version: int) -> int | None:
    """The version that was active before this one."""
    replaced: int | None = _fields(db, name, version, "replaced")[0]
    return replaced


def restored_by_rollback(db: sqlite3.Connection, name: str, version: int) -> int | None:
    """The version that was active before this one, unless it was itself rolled back."""
    before = predecessor(db, name, version)
    return before if before and _fields(db, name, before, "status")[0] == "retired" else None


def changes(db: sqlite3.Connection, limit: int) -> list[Change]:
    """Newest first."""
    query = """SELECT at, author, action, target FROM audit
               WHERE action IN ('promote', 'rollback', 'labels-wrong', 'labels-right', 'labels-reopen')
               ORDER BY seq DESC LIMIT ?"""
    return list(map(Change._make, db.execute(query, (limit,))))


def promote(db: sqlite3.Connection, name: str, version: int, author: str, now: float) -> None:
    artifact(db, name, version)
    if (replaced := active_version(db, name)) == version:
        raise UnusableInput(f"version {version} of {name!r} is already active")
    db.execute("UPDATE models SET status = 'retired' WHERE name = ? AND status = 'active'", (name,))
    db.execute(
        "UPDATE models SET status = 'active', replaced = ? WHERE name = ? AND version = ?",
        (replaced, name, version),
    )
    record(db, now, author, "promote", f"{name} {version}")


def rollback(db: sqlite3.Connection, name: str, author: str, now: float) -> int | None:
    """Undo the latest promotion. Returns the version that is active again, if there was one."""
    if (current := active_version(db, name)) is None:
        raise UnusableInput(f"the model {name!r} has no active version")
    restored = restored_by_rollback(db, name, current)
    db.execute("UPDATE models SET status = 'rolled_back' WHERE name = ? AND version = ?", (name, current))
    db.execute(
        "UPDATE models SET status = 'active' WHERE name = ? AND version = ?",
        (name, restored),
    )
    record(db, now, author, "rollback", f"{name} {current}")
    return active_version(db, name)


def record(db: sqlite3.Connection, now: float, author: str, action: str, target: str) -> None:
    """Add a line to the audit trail."""
    db.execute(
        "INSERT INTO audit (at, author, action, target) VALUES (?, ?, ?, ?)", (now, author, action, target)
    )
