"""Removing inputs and results with the rows that depend on them. It runs in the caller's transaction."""

import sqlite3
from collections.abc import Iterable

from hemogate.gateway.store.journal import fingerprint
from hemogate.gateway.store.rows import LISTED, as_list, column


def remove_results(db: sqlite3.Connection, seqs: Iterable[int]) -> None:
    db.execute(f"DELETE FROM results WHERE seq IN {LISTED}", (as_list(seqs),))


def results_of(db: sqlite3.Connection, inputs: Iterable[int]) -> list[int]:
    return column(db, f"SELECT seq FROM results WHERE input IN {LISTED}", as_list(inputs))


def remove_inputs(db: sqlite3.Connection, seqs: list[int]) -> None:
    """Only a fingerprint of each stays, by which a redelivery is known for a duplicate."""
    listed = (as_list(seqs),)
    ids = column(db, f"SELECT id FROM inputs WHERE seq IN {LISTED}", *listed)
    db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", [(fingerprint(id),) for id in ids])
    db.execute(f"DELETE FROM resubmissions WHERE input_id IN {LISTED}", (as_list(ids),))
    remove_results(db, results_of(db, seqs))
    db.execute(f"DELETE FROM inputs WHERE seq IN {LISTED}", listed)


def inputs_of(db: sqlite3.Connection, specimens: Iterable[str]) -> list[int]:
    return column(db, f"SELECT seq FROM inputs WHERE specimen IN {LISTED}", as_list(specimens))


def remove_specimens(db: sqlite3.Connection, ids: list[str]) -> int:
    """A tube goes whole, with its inputs and reports. Returns the number of inputs."""
    listed, inputs = (as_list(ids),), inputs_of(db, ids)
    remove_inputs(db, inputs)
    db.execute(
        f"DELETE FROM lis_refusals WHERE report IN (SELECT seq FROM reports WHERE specimen IN {LISTED})",
        listed,
    )
    db.execute(f"DELETE FROM reports WHERE specimen IN {LISTED}", listed)
    db.execute(f"DELETE FROM specimens WHERE id IN {LISTED}", listed)
    return len(inputs)
