"""The stored inputs in their order of arrival, for a validation. Each page is a short read of its own."""

import sqlite3
from bisect import bisect_left
from collections.abc import Collection, Iterator
from typing import NamedTuple

from hemogate.gateway.store.rows import LISTED, as_list

_MENTIONS_PER_READ = 10_000


class Mention(NamedTuple):
    """What an input names. A count's payload and its stored tube are left out."""

    seq: int
    id: str
    kind: str
    ref: str
    subject: str | None
    specimen: str | None
    payload: bytes | None


# An input's number, id, kind, device, time, arrival, payload and tube.
Row = tuple[int, str, str, str, float, float, bytes, str | None]


def mentions(db: sqlite3.Connection, kinds: Collection[str], last: int) -> Iterator[Mention]:
    """Of the accepted inputs up to `last`."""
    query = f"""SELECT seq, id, kind, ref, subject, iif(kind = 'cbc', NULL, specimen), iif(kind = 'cbc', NULL, payload)
                FROM inputs NOT INDEXED WHERE seq > ? AND seq <= ? AND outcome = 'accepted' AND kind IN {LISTED}
                ORDER BY seq LIMIT {_MENTIONS_PER_READ}"""
    after = 0
    while rows := db.execute(query, (after, last, as_list(kinds))).fetchall():
        yield from rows
        after = rows[-1][0]


def rows(db: sqlite3.Connection, seqs: Collection[int]) -> list[Row]:
    """Those that retention or an erasure has not dropped meanwhile."""
    query = f"""SELECT seq, id, kind, device, at, received_at, payload, specimen FROM inputs
                WHERE seq IN {LISTED} ORDER BY seq"""
    return db.execute(query, (as_list(seqs),)).fetchall()


def answers(db: sqlite3.Connection, seqs: Collection[int]) -> list[bytes]:
    """The `flags` results of the counts among these inputs."""
    query = f"SELECT payload FROM results WHERE input IN {LISTED} AND kind = 'flags'"
    return [payload for (payload,) in db.execute(query, (as_list(seqs),)).fetchall()]


def first_of_format_2(db: sqlite3.Connection, last: int) -> int:
    """The number of the first count that was not taken by format 1, whose answers named no tube."""
    query = """SELECT (SELECT instr(payload, CAST('"specimen_id":' AS BLOB)) FROM results
                       WHERE input = inputs.seq ORDER BY seq LIMIT 1)
               FROM inputs NOT INDEXED WHERE seq >= ? AND kind = 'cbc' AND outcome = 'accepted' ORDER BY seq LIMIT 1"""

    def has_no_older(seq: int) -> bool:
        row = db.execute(query, (seq,)).fetchone()
        return row is None or row[0] != 0

    return 0 if has_no_older(0) else bisect_left(range(last + 1), True, key=has_no_older)
