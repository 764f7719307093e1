"""The tubes' records: the engine's way to them, and the reads that every view uses."""

import sqlite3
from collections.abc import Callable, Collection
from itertools import starmap
from typing import Any

from msgspec import json, msgpack, structs

from hemogate.gateway.store import reports, terms
from hemogate.gateway.store.rows import LISTED, ROWS_PER_QUERY, as_list, column, insert
from hemogate.pipelines.specimens.panels import overdue_from
from hemogate.pipelines.specimens.rack import Rack
from hemogate.pipelines.specimens.record import QUEUES, Specimen
from hemogate.pipelines.specimens.referral import open_referral
from hemogate.pipelines.specimens.work import waiting_since

# If a tube's only run has the same values and ranges as its report, only the report stores them. A flag says so.
_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(tuple[bool, Specimen]).decode

_RECORDS = """SELECT record, (SELECT payload FROM reports WHERE specimen = specimens.id ORDER BY version DESC LIMIT 1)
              FROM specimens"""
_COLUMNS = (
    "sample_id", "at", "patient_id", "status", "queue", "waiting_since", "labelled", "touched_at", "record",
    "routine", "terms", "referred_at",
)  # fmt: skip
_OR_UPDATE = f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _COLUMNS)}"


def select(db: sqlite3.Connection, clauses: str, *parameters: object) -> list[Specimen]:
    """For the store's own modules: the records that the clauses find, each with its latest report."""
    return list(starmap(_specimen, db.execute(f"{_RECORDS} {clauses}", parameters).fetchall()))


def _specimen(record: bytes, report: bytes | None) -> Specimen:
    as_reported, specimen = _decode(record)
    specimen.report = reports.decode(report) if report else None
    if as_reported and specimen.report:
        specimen.runs[0].assessment.values = specimen.report.values
        specimen.runs[0].assessment.ranges = specimen.report.ranges
    return specimen


def _record(tube: Specimen) -> bytes:
    runs, report, as_reported = tube.runs, tube.report, False
    if len(runs) == 1 and report is not None:
        own = runs[0].assessment
        # As tuples, the same objects are equal without a look at their items.
        if as_reported := (report.values, report.ranges) == (own.values, own.ranges):
            runs = [structs.replace(runs[0], assessment=structs.replace(own, values={}, ranges={}))]
    return _encode((as_reported, structs.replace(tube, runs=runs, report=None)))


class SqliteSpecimens:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def in_use(self, sample_ids: Collection[str]) -> set[str]:
        found, wanted = set(), list(sample_ids)
        for start in range(0, len(wanted), ROWS_PER_QUERY):
            some = wanted[start : start + ROWS_PER_QUERY]
            query = f"""SELECT column1 FROM (VALUES {",".join(["(?)"] * len(some))})
                        WHERE EXISTS (SELECT 1 FROM specimens WHERE sample_id = column1)"""
            found.update(column(self._db, query, *some))
        return found

    def near(self, sample_id: str, at: float, seconds: float, most: int) -> list[str]:
        side = "SELECT id FROM specimens WHERE sample_id = ?1 AND {} ORDER BY at {} LIMIT ?4"
        sides = side.format("at BETWEEN ?2 - ?3 AND ?2", "DESC"), side.format("at > ?2 AND at <= ?2 + ?3", "")
        query = " UNION ALL ".join(f"SELECT * FROM ({each})" for each in sides)
        return column(self._db, query, sample_id, at, seconds, most)

    def of_patient(self, patient_id: str) -> list[str]:
        return column(self._db, "SELECT id FROM specimens WHERE patient_id = ?", patient_id)

    def queued(self) -> list[str]:
        return column(self._db, "SELECT id FROM specimens WHERE queue IS NOT NULL")

    def read(self, ids: Collection[str]) -> list[Specimen]:
        return select(self._db, f"WHERE id IN {LISTED}", as_list(ids))

    def write(self, rack: Rack, beside: Callable[[], None] = lambda: None) -> None:
        """Apply a batch's changes, inside the caller's transaction.

        `beside` is another write. It runs once all of these are encoded, so that a fault there leaves neither.
        """
        tubes = [specimen for specimen in rack.changed.values() if specimen is not None]
        rows = list(map(_row, tubes, terms.columns(self._db, tubes)))
        sent = reports.rows_of(rack.reports)
        beside()
        reports.add(self._db, sent)
        insert(self._db, "specimens", rows, _OR_UPDATE)
        for source, target, only in rack.moves:
            query = "UPDATE inputs SET specimen = ? WHERE specimen = ? AND id = coalesce(?, id)"
            self._db.execute(query, (target, source, only))
        if len(rows) < len(rack.changed):
            gone = [id for id, specimen in rack.changed.items() if specimen is None]
            self._db.execute(f"DELETE FROM specimens WHERE id IN {LISTED}", (as_list(gone),))


def _row(tube: Specimen, search_terms: str | None) -> tuple[object, ...]:
    queue = since = None
    # Simulated data in a real store stays off the worklist. Real data in a simulated store goes on it.
    is_work = not (tube.isolated and tube.simulated)
    # An automatic release has one event, so it cannot have a referral.
    referral = open_referral(tube) if is_work and (tube.queue or len(tube.events) > 1) else None
    if not is_work:
        pass
    elif tube.queue is not None:
        queue, since = QUEUES.index(tube.queue), waiting_since(tube)
    elif tube.due_at is not None and (since := overdue_from(tube)) is not None:
        queue = QUEUES.index("overdue")
    return (
        tube.id, tube.kind, tube.sample_id, tube.at, tube.patient_id, tube.status, queue, since, tube.labelled,
        tube.touched_at, _record(tube), not (tube.order and tube.order.urgent), search_terms,
        referral and referral.at,
    )  # fmt: skip


def find(db: sqlite3.Connection, id: str) -> Specimen | None:
    return next(iter(select(db, "WHERE id = ? AND status != 'waiting'", id)), None)


def earlier(db: sqlite3.Connection, specimen: Specimen, most: int) -> list[Specimen]:
    """The same patient's tubes of this kind before this one, newest first."""
    if specimen.patient_key is None:
        return []
    clauses = """WHERE patient_id = ? AND at <= ? AND id != ? AND kind = ?
                 AND status NOT IN ('waiting', 'ordered', 'cancelled') ORDER BY at DESC, rowid DESC LIMIT ?"""
    found = select(db, clauses, specimen.patient_id, specimen.at, specimen.id, specimen.kind, 4 * most)
    return [other for other in found if other.patient_key == specimen.patient_key][:most]


def answers(db: sqlite3.Connection, specimen: Specimen) -> list[dict[str, Any]]:
    """What was published for each run, in the order of the runs."""
    query = """SELECT id, (SELECT payload FROM results WHERE input = inputs.seq ORDER BY seq LIMIT 1)
               FROM inputs WHERE specimen = ?"""
    published = dict(db.execute(query, (specimen.id,)))
    # An answer from before the tube's record, or from before a merge, names no tube or another.
    return [json.decode(published[run.id]) | {"specimen_id": specimen.id} for run in specimen.runs]
