"""Erasing one patient: finding what is theirs, deleting it, and rewriting the file without it."""

import html
import json
import re
import sqlite3
import time
from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from hemogate.gateway.store import registry
from hemogate.gateway.store.database import file_of, transaction
from hemogate.gateway.store.removal import LISTED, as_list, remove_inputs, remove_results, results_of
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.drift.watch import ERASED, forget_samples
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.state import State

# A sample that names no patient is taken for a rerun of a named one with its id that is this near in time.
_RERUN_SECONDS = 12 * 3600
# A shorter id could be any number in a text, so it only counts in the field for a patient's id.
_DISTINCT_LENGTH = 6
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Traces:
    """What the store holds of a patient, by row number."""

    inputs: list[int]
    results: list[int]
    state: list[int]
    # Other patients' inputs, whose raw transmission also carried this one.
    shared_raw: list[int]
    reports: list[int]
    # The samples and treatments whose ids nobody else has.
    refs: list[str]
    open_criticals: int

    def summary(self) -> dict[str, int]:
        return {name: found if isinstance(found, int) else len(found) for name, found in vars(self).items()}


class _Row(NamedTuple):
    at: float
    seq: int
    kind: str
    subject: str | None


def find(db: sqlite3.Connection, patient: str, sample_kinds: Collection[str]) -> Traces:
    """`sample_kinds` are the measurements of a specimen, as opposed to labels and frames."""
    refs = _column(db, "SELECT DISTINCT ref FROM inputs WHERE subject = ?", patient)
    inputs = {seq for ref in refs for seq in _own_inputs(db, ref, patient, sample_kinds)}
    # A sample or treatment id that others use too does not say whose something is.
    query = f"SELECT ref FROM inputs WHERE ref IN {LISTED} AND subject != ?"
    own_refs = set(refs).difference(_column(db, query, as_list(refs), patient))
    hint = re.compile(_spellings([patient, *own_refs]))
    mention, shared_raw = _mention_of(patient, own_refs), []
    for seq, outcome, payload, raw in db.execute(
        "SELECT seq, outcome, payload, raw FROM inputs WHERE raw IS NOT NULL OR outcome = 'rejected'"
    ):
        # The pattern is slow, and few rows hold any of the ids at all.
        if seq in inputs or not (hint.search(payload) or hint.search(raw or b"")):
            continue
        if outcome == "rejected" and mention.search(payload):
            inputs.add(seq)
        elif raw is not None and mention.search(raw):
            shared_raw.append(seq)
    criticals = f"SELECT input FROM worklist WHERE queue = 0 AND input IN {LISTED}"
    return Traces(
        sorted(inputs),
        [*results_of(db, inputs), *_lone_results(db, patient, own_refs)],
        _column(db, "SELECT rowid FROM state WHERE subject = ?", patient),
        shared_raw,
        list(_reports_naming(db, [patient, *refs])),
        sorted(own_refs),
        len(_column(db, criticals, as_list(inputs))),
    )


def erase(
    db: sqlite3.Connection, patient: str, sample_kinds: Collection[str], author: str, now: float
) -> Traces:
    with transaction(db):
        traces = find(db, patient, sample_kinds)
        remove_results(db, traces.results)
        remove_inputs(db, traces.inputs)
        db.execute("DELETE FROM state WHERE subject = ?", (patient,))
        db.execute(f"UPDATE inputs SET raw = NULL WHERE seq IN {LISTED}", (as_list(traces.shared_raw),))
        db.execute(
            f"UPDATE models SET report_html = NULL WHERE rowid IN {LISTED}", (as_list(traces.reports),)
        )
        _forget_in_drift(db, set(traces.refs), now)
        # The audit trail is for good, so it does not name the patient.
        registry.record(
            db, now, author, "erase", f"{len(traces.inputs)} inputs, {len(traces.state)} state rows"
        )
    _rewrite(db)
    return traces


def _forget_in_drift(db: sqlite3.Connection, refs: set[str], now: float) -> None:
    """An analyzer's drift alarms list the samples to recheck, which are many patients'."""
    state = State(storage := SqliteStorage(db))
    forget_samples(state, refs, now)
    storage.write(state)
    for seq, payload in db.execute("SELECT seq, payload FROM results WHERE kind = 'drift'").fetchall():
        body = json.loads(payload)
        if refs.intersection(body.get("samples", ())):
            body["samples"] = [ERASED if ref in refs else ref for ref in body["samples"]]
            db.execute("UPDATE results SET payload = ? WHERE seq = ?", (json.dumps(body).encode(), seq))


def _rewrite(db: sqlite3.Connection) -> None:
    """Even with `secure_delete`, a page can hold stale copies of rows that once moved out of it."""
    problem = "a reader, such as a backup, holds the log"
    try:
        # The working copy stays in the data folder. The setting holds for the whole process.
        folder = str(file_of(db).parent).replace("'", "''")
        try:
            db.executescript(f"PRAGMA temp_store_directory = '{folder}'; VACUUM")
        finally:
            db.execute("PRAGMA temp_store_directory = ''")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            # It does not wait for another checkpoint, such as the gateway's own.
            if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                return
            time.sleep(0.1)
    except sqlite3.OperationalError as error:
        problem = str(error)
    raise UnusableInput(f"the rows are deleted, but their bytes may remain ({problem}); erase again")


def _column(db: sqlite3.Connection, query: str, *parameters: str) -> list[Any]:
    return [value for (value,) in db.execute(query, parameters)]


def _own_inputs(
    db: sqlite3.Connection, ref: str, patient: str, sample_kinds: Collection[str]
) -> Iterator[int]:
    """Sample ids recur, so a label or frame belongs to whoever last had the id before it."""
    query = "SELECT iif(at, at, received_at), seq, kind, subject FROM inputs WHERE ref = ? ORDER BY 1, 2"
    rows = list(map(_Row._make, db.execute(query, (ref,))))
    named = [row for row in rows if row.subject is not None]
    owners: dict[_Row, str | None] = {}
    for row in rows:
        if row.subject is not None or row.kind in sample_kinds:
            nearest = min(named, key=lambda other: abs(other.at - row.at))
            is_rerun = abs(nearest.at - row.at) <= _RERUN_SECONDS
            owners[row] = row.subject or (nearest.subject if is_rerun else None)
    holders = list(owners)
    for row in rows:
        holder = (
            row if row in owners else holders[max(0, bisect_right(holders, row.at, key=lambda h: h.at) - 1)]
        )
        if owners[holder] == patient:
            yield row.seq


def _mention_of(patient: str, refs: set[str]) -> re.Pattern[bytes]:
    """Finds a patient in bytes that could not be parsed: JSON, an HL7 PID segment or an ASTM P record."""
    id = _spellings([patient])
    patterns = [
        rb'"patient_id"\s*:\s*"?\s*%b\s*(?:[",}]|$)' % id,
        # The record's first field is its own number, and ids come in the three after it.
        rb"(?:^|[\r\n\x02])\d?P(?:ID)?(?:\|[^|\r\n]*){1,3}\|(?:[^|\r\n]*[~^!])? *%b *(?:[|~^!\r\n]|$)" % id,
    ]
    if distinct := [text for text in (patient, *refs) if len(text) >= _DISTINCT_LENGTH]:
        patterns.append(rb"(?<![\w.-])%b(?![\w.-])" % _spellings(distinct))
    return re.compile(b"|".join(patterns))


def _spellings(ids: list[str]) -> bytes:
    forms = {
        form
        for id in ids
        for form in (id.encode(), id.encode("latin-1", "backslashreplace"), json.dumps(id)[1:-1].encode())
    }
    return b"(?:%b)" % b"|".join(map(re.escape, forms))


def _lone_results(db: sqlite3.Connection, patient: str, refs: set[str]) -> Iterator[int]:
    """Results with no input, such as the alarm for a silent line."""
    for seq, payload in db.execute("SELECT seq, payload FROM results WHERE input IS NULL"):
        body = json.loads(payload)
        if body.get("patient_id") == patient or refs & {body.get("sample_id"), body.get("treatment_id")}:
            yield seq


def _reports_naming(db: sqlite3.Connection, ids: list[str]) -> Iterator[int]:
    """Model reports with one of the ids as a table's cell, or anywhere if it is distinct."""
    texts = [id if len(id) >= _DISTINCT_LENGTH else f">{id}<" for id in ids]
    for rowid, report in db.execute("SELECT rowid, report_html FROM models WHERE report_html IS NOT NULL"):
        page = html.unescape(report)
        if any(text in page for text in texts):
            yield rowid
