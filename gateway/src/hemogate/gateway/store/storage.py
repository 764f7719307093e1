"""The pipelines' memory, kept in the store."""

import sqlite3
from collections.abc import Iterable
from typing import Any

from msgspec import json

from hemogate.gateway.store.rows import insert
from hemogate.pipelines.messages import Input
from hemogate.pipelines.payloads import parse
from hemogate.pipelines.state import Earlier, M, Moment, State, encode_row

# SQLite limits the parameters of a statement.
_KEYS_PER_READ = 900
_OR_UPDATE = """ ON CONFLICT (space, key) DO UPDATE
                 SET subject = excluded.subject, touched_at = excluded.touched_at, value = excluded.value"""


class SqliteStorage:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def read(self, table: str, keys: list[str]) -> list[tuple[str, bytes]]:
        rows = []
        for start in range(0, len(keys), _KEYS_PER_READ):
            some = keys[start : start + _KEYS_PER_READ]
            query = f"SELECT key, value FROM state WHERE space = ? AND key IN ({','.join('?' * len(some))})"
            rows += self._db.execute(query, (table, *some)).fetchall()
        return rows

    def scan(self, table: str, prefix: str = "") -> Iterable[tuple[str, bytes]]:
        # Every text sorts before a blob.
        end = prefix[:-1] + chr(ord(prefix[-1]) + 1) if prefix else b""
        query = "SELECT key, value FROM state WHERE space = ? AND key >= ? AND key < ?"
        return self._db.execute(query, (table, prefix, end)).fetchall()

    def recall(self, kind: type[M], ref: str, start: float, end: float) -> list[Earlier[M]]:
        return self._answered(kind, "ref = ? AND at BETWEEN ? AND ?", ref, start, end)

    def moments(self, kind: str, ref: str, at: float, within: float, limit: int) -> list[Moment]:
        rows = self._db.execute(
            """SELECT device, at, count(*), min(received_at), max(received_at) FROM inputs
               WHERE ref = ?1 AND at BETWEEN ?2 - ?3 AND ?2 + ?3 AND kind = ?4 AND outcome = 'accepted'
               GROUP BY at, device ORDER BY abs(at - ?2), at, device LIMIT ?5""",
            (ref, at, within, kind, limit),
        )
        return list(map(Moment._make, rows))

    def first_of(self, kind: type[M], ref: str, moment: Moment) -> Earlier[M] | None:
        first = """seq = (SELECT min(+seq) FROM inputs
                   WHERE ref = ? AND at = ? AND device = ? AND kind = ? AND outcome = 'accepted')"""
        return next(iter(self._answered(kind, first, ref, moment.at, moment.device, kind.kind)), None)

    def _answered(self, kind: type[M], condition: str, *values: Any) -> list[Earlier[M]]:
        rows = self._db.execute(
            f"""SELECT id, device, at, received_at, payload,
                       (SELECT payload FROM results WHERE input = inputs.seq ORDER BY seq LIMIT 1) AS answer
                FROM inputs WHERE {condition} AND kind = ? AND outcome = 'accepted'
                AND answer IS NOT NULL ORDER BY seq""",
            (*values, kind.kind),
        )
        return [
            Earlier(
                Input(id, device, at, received_at, parse(json.decode(payload), kind)), json.decode(answer)
            )
            for id, device, at, received_at, payload, answer in rows
        ]

    def write(self, state: State) -> None:
        """Apply a batch's changes, inside the caller's transaction."""
        written, deleted = [], []
        for key, change in state.changes.items():
            if change.value is None:
                deleted.append(key)
            else:
                written.append((*key, change.subject, change.touched_at, encode_row(change.value)))
        insert(self._db, "state", written, _OR_UPDATE)
        if deleted:
            self._db.executemany("DELETE FROM state WHERE space = ? AND key = ?", deleted)
