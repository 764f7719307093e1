"""Erasing one patient: deleting what is theirs, and rewriting the file without it."""

import sqlite3
from collections.abc import Collection

from hemogate.gateway.store import blanking, registry, viewings
from hemogate.gateway.store.database import transaction
from hemogate.gateway.store.removal import remove_inputs, remove_results, remove_specimens
from hemogate.gateway.store.rows import LISTED, as_list
from hemogate.gateway.store.traces import Traces, find
from hemogate.pipelines.messages import UnusableInput


def erase(
    db: sqlite3.Connection,
    patient: str,
    sample_kinds: Collection[str],
    author: str,
    now: float,
    authority: str | None = None,
) -> Traces:
    with transaction(db):
        traces = find(db, patient, sample_kinds, authority)
        _remove(db, traces, sample_kinds, now)
        # The audit trail never expires, so it does not name the patient.
        registry.record(
            db, now, author, "erase", f"{len(traces.inputs)} inputs, {len(traces.state)} state rows"
        )
    _rewrite(db)
    return traces


def _remove(db: sqlite3.Connection, traces: Traces, sample_kinds: Collection[str], now: float) -> None:
    remove_results(db, traces.results)
    remove_specimens(db, traces.specimens)
    remove_inputs(db, traces.inputs)
    viewings.remove(db, traces.viewings)
    db.execute(f"DELETE FROM state WHERE rowid IN {LISTED}", (as_list(traces.state),))
    db.execute(f"UPDATE inputs SET raw = NULL WHERE seq IN {LISTED}", (as_list(traces.shared_raw),))
    db.execute(f"UPDATE models SET report_html = NULL WHERE rowid IN {LISTED}", (as_list(traces.reports),))
    for id in traces.reassigned:
        blanking.in_tube(db, id, traces.patient)
    blanking.in_drift(db, set(traces.refs), now)
    for former, authority in traces.former_ids:
        _remove(db, find(db, former, sample_kinds, authority), sample_kinds, now)


def _rewrite(db: sqlite3.Connection) -> None:
    """Even with `secure_delete`, a page can hold stale copies of rows that once moved out of it."""
    try:
        db.execute("VACUUM")
    except sqlite3.OperationalError as error:
        raise unfinished(str(error)) from None
    empty_log(db)


def empty_log(db: sqlite3.Connection) -> bool:
    """An erasure is whole only once this has succeeded. A reader can hold it up."""
    try:
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    except sqlite3.OperationalError as error:
        raise unfinished(str(error)) from None


def unfinished(problem: str) -> UnusableInput:
    return UnusableInput(f"the rows are deleted, but their bytes may remain ({problem}); erase again")
