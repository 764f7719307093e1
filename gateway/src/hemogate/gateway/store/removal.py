"""Removing inputs and results with all that hangs on them. It runs in the caller's transaction."""

import sqlite3
from collections.abc import Iterable

from msgspec import json

from hemogate.gateway.store.journal import fingerprint

# Stands for a parameter that `as_list` made.
LISTED = "(SELECT value FROM json_each(?))"


def as_list(values: Iterable[int | str]) -> str:
    return json.encode(list(values)).decode()


def remove_results(db: sqlite3.Connection, seqs: Iterable[int]) -> None:
    listed = (as_list(seqs),)
    db.execute(f"DELETE FROM lis_refusals WHERE result IN {LISTED}", listed)
    db.execute(f"DELETE FROM results WHERE seq IN {LISTED}", listed)


def results_of(db: sqlite3.Connection, inputs: Iterable[int]) -> list[int]:
    return [
        seq for (seq,) in db.execute(f"SELECT seq FROM results WHERE input IN {LISTED}", (as_list(inputs),))
    ]


def remove_inputs(db: sqlite3.Connection, seqs: list[int]) -> None:
    """Only a fingerprint of each stays, by which a redelivery is known for a duplicate."""
    listed = (as_list(seqs),)
    ids = [id for (id,) in db.execute(f"SELECT id FROM inputs WHERE seq IN {LISTED}", listed)]
    db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", [(fingerprint(id),) for id in ids])
    db.execute(f"DELETE FROM resubmissions WHERE input_id IN {LISTED}", (as_list(ids),))
    remove_results(db, results_of(db, seqs))
    db.execute(f"DELETE FROM inputs WHERE seq IN {LISTED}", listed)
