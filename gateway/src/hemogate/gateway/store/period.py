"""What the quality report reads. Each snapshot is short, so that a long period holds up no running gateway."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from hemogate.gateway.store import reports, specimens, treatments
from hemogate.gateway.store.rows import LISTED, as_list, column
from hemogate.gateway.store.snapshots import snapshot
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.hct.records import LISTINGS, listing_key
from hemogate.pipelines.hct.reference_records import REFERENCES, Reference
from hemogate.pipelines.hct.summary import Record
from hemogate.pipelines.quality.analyzer_record import STOPS, Stop
from hemogate.pipelines.quality.materials import RUNS, ControlRun
from hemogate.pipelines.specimens.identity import DAY
from hemogate.pipelines.specimens.record import Report, Specimen
from hemogate.pipelines.state import State

_TUBES_AT_ONCE = 250


class Version(NamedTuple):
    report: Report
    delivered_at: float | None


class Format1(NamedTuple):
    """Of an upgraded store: when format 1 took its last input, and its last sweep if it had dropped any."""

    until: float
    swept_at: float | None


def tubes_between(db: sqlite3.Connection, since: float, until: float, most: int) -> list[str]:
    # This index is a small part of the table. The one by time lacks simulated tubes, which the report counts.
    query = "SELECT id FROM specimens INDEXED BY specimens_by_sample WHERE at >= ? AND at < ? LIMIT ?"
    return sorted(column(db, query, since, until, most))


def tubes(db: sqlite3.Connection, ids: list[str]) -> Iterator[list[tuple[Specimen, list[Version]]]]:
    """Some at a time, each with every version of its report, oldest first."""
    # The latest version is read with the tube, so its payload is skipped here.
    query = f"""SELECT specimen, delivered_at, iif(EXISTS (
                    SELECT 1 FROM reports AS later WHERE specimen = reports.specimen AND version > reports.version
                ), payload, NULL) FROM reports WHERE specimen IN {LISTED} ORDER BY specimen, version"""
    for start in range(0, len(ids), _TUBES_AT_ONCE):
        some = as_list(ids[start : start + _TUBES_AT_ONCE])
        with snapshot(db):
            found = {tube.id: tube for tube in specimens.select(db, f"WHERE id IN {LISTED}", some)}
            rows = db.execute(query, (some,)).fetchall()
        versions = defaultdict(list)
        for id, delivered_at, payload in rows:
            if id in found and (report := reports.decode(payload) if payload else found[id].report):
                versions[id].append(Version(report, delivered_at))
        yield [(tube, versions[id]) for id, tube in found.items()]


def dated_elsewhere(db: sqlite3.Connection, since: float, until: float) -> int:
    """How many tubes had a count arrive between these times that is dated over a day outside them."""
    query = f"""SELECT count(DISTINCT specimen) FROM inputs WHERE kind = 'cbc' AND received_at >= ?1
                AND received_at < ?2 AND outcome = 'accepted' AND at != 0 AND (at < ?1 - {DAY} OR at >= ?2 + {DAY})"""
    return int(column(db, query, since, until)[0])


def controls(db: sqlite3.Connection) -> Iterator[tuple[str, ControlRun]]:
    """Every control and background count, with its analyzer."""
    return ((key.rpartition("\n")[0], run) for key, run in State(SqliteStorage(db)).scan(RUNS))


def stops(db: sqlite3.Connection) -> list[Stop]:
    return [stop for _, stop in State(SqliteStorage(db)).scan(STOPS)]


def treatments_during(db: sqlite3.Connection, since: float, until: float) -> Iterator[Record]:
    """Those that started between these times, and others that were heard from then."""
    query = f"""SELECT value FROM state WHERE space = ?1 AND (
                    key < ?3 AND (key >= ?2 OR touched_at >= ?4 - {DAY}) OR touched_at BETWEEN ?4 AND ?5 + {DAY})"""
    listings = column(db, query, LISTINGS.name, listing_key(since), listing_key(until), since, until)
    seen = set()
    for listing in map(LISTINGS.decode, listings):
        with snapshot(db):
            treatment = treatments.find(db, listing.record)
            record = treatment and treatments.record_of(db, treatment)
        # One that a person started is also listed under the record that took it over.
        if record and record.treatment.record not in seen:
            seen.add(record.treatment.record)
            yield record


def references(db: sqlite3.Connection) -> Iterator[Reference]:
    return (reference for _, reference in State(SqliteStorage(db)).scan(REFERENCES))


def first_arrival(db: sqlite3.Connection) -> float | None:
    return next(iter(column(db, "SELECT received_at FROM inputs ORDER BY seq LIMIT 1")), None)


def erasures(db: sqlite3.Connection, since: float = 0, after_seq: int = 0) -> int:
    query = """SELECT count(*) FROM audit WHERE action = 'erase' AND at >= ? AND seq > ?
               AND target != '0 inputs, 0 state rows' """
    return int(column(db, query, since, after_seq)[0])


def last_audit_seq(db: sqlite3.Connection) -> int:
    return int(column(db, "SELECT coalesce(max(seq), 0) FROM audit")[0])


def _meta(db: sqlite3.Connection, key: str) -> Any:
    return next(iter(column(db, "SELECT value FROM meta WHERE key = ?", key)), None)


def format_1(db: sqlite3.Connection) -> Format1 | None:
    until = _meta(db, "format_1_until")
    return None if until is None else Format1(until, _meta(db, "format_1_swept_at"))


def note_site(db: sqlite3.Connection, site: str) -> None:
    db.execute("REPLACE INTO meta VALUES ('report_site', ?)", (site,))


def noted_site(db: sqlite3.Connection) -> str | None:
    site: str | None = _meta(db, "report_site")
    return site
