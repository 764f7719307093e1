"""How often the process has crashed on each message, by a hash of the message."""

import sqlite3

from msgspec import msgpack


def load(db: sqlite3.Connection, release: str) -> dict[bytes, int]:
    """The counts of another release are dropped, since this one may have mended the fault."""
    row = db.execute("SELECT value FROM meta WHERE key = 'strikes'").fetchone()
    saved_by, crashes = msgpack.decode(row[0], type=tuple[str, dict[bytes, int]]) if row else (release, {})
    return crashes if saved_by == release else {}


def save(db: sqlite3.Connection, release: str, crashes: dict[bytes, int]) -> None:
    db.execute("REPLACE INTO meta VALUES ('strikes', ?)", (msgpack.encode((release, crashes)),))
