"""Making the tubes' records from a store of format 1.

What the LIS has taken stays as it was sent, and what a person had closed stays closed. A count that the LIS
lacks, unsent or refused, goes through the tube's lifecycle, so that it cannot become a second final.
"""

import sqlite3
from contextlib import suppress
from itertools import groupby
from math import inf
from typing import Any

from msgspec import json

from hemogate.gateway.store import format_1, format_2_learning, reports
from hemogate.gateway.store.format_1 import Row
from hemogate.gateway.store.progress import Progress
from hemogate.gateway.store.rows import insert
from hemogate.gateway.store.settings import Site
from hemogate.gateway.store.specimens import SqliteSpecimens
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.flags import strictest
from hemogate.pipelines.jaundice.messages import BilirubinReference, Skin
from hemogate.pipelines.messages import Input, UnusableInput
from hemogate.pipelines.smear.messages import Smear
from hemogate.pipelines.specimens import adoption
from hemogate.pipelines.specimens.rack import Rack
from hemogate.pipelines.specimens.register import Register
from hemogate.pipelines.state import State
from hemogate.pipelines.thyroid.messages import Chemistry

_RUNS_OF = {Smear.kind: Cbc.kind, BilirubinReference.kind: Skin.kind}


def fill(db: sqlite3.Connection, site: Site, progress: Progress) -> None:
    row = db.execute("SELECT position FROM outboxes WHERE destination = ?", (reports.DESTINATION,)).fetchone()
    answered = row[0] if row else inf
    progress.begin("tubes", db.execute("SELECT coalesce(max(seq), 0) FROM inputs").fetchone()[0])
    for rows in format_1.pages(db):
        on_runs = [row for row in rows if row.kind not in format_1.ACTIONS]
        for outcome, some in groupby(on_runs, key=lambda row: row.outcome):
            _TubeBuilder(db, site, outcome == "isolated", answered).take(list(some))
        _link_actions(db, [row for row in rows if row.kind in format_1.ACTIONS])
        progress.done = rows[-1].seq
    format_2_learning.key_by_tube(db, progress)
    progress.begin("the worklist and the LIS's outbox")
    _drop_replaced_refusals(db)
    db.execute("DROP TABLE worklist")
    # The LIS's position counted results. Reports have kept those numbers, and new ones must lie beyond them.
    db.execute("DELETE FROM sqlite_sequence WHERE name = 'reports'")
    db.execute(
        "INSERT INTO sqlite_sequence SELECT 'reports', seq FROM sqlite_sequence WHERE name = 'results'"
    )


class _TubeBuilder:
    """Files some inputs under tubes, in order of arrival. `answered` is the last result that the LIS answered."""

    def __init__(self, db: sqlite3.Connection, site: Site, isolated: bool, answered: float) -> None:
        self._db, self._settings, self._answered = db, site.specimens, answered
        self._state = State(
            None if isolated else SqliteStorage(db), Rack(SqliteSpecimens(db), site.zone, isolated)
        )
        leads = {Cbc.kind: 0.0, Chemistry.kind: 0.0, Skin.kind: 3600 * site.pairing_hours}
        self._registers = {
            kind: Register(kind, self._state, site.specimens, lead) for kind, lead in leads.items()
        }
        self._reports: list[tuple[object, ...]] = []

    def take(self, rows: list[Row]) -> None:
        db, rack, items = self._db, self._state.rack, [row.item() for row in rows]
        self._registers[Cbc.kind].expect(items)
        for row, item in zip(rows, items, strict=True):
            if row.kind in _RUNS_OF:
                self._take_label(row, item)
            elif getattr(item.message, "specimen", "patient") == "patient":
                self._take_run(row, item)
            # A placeholder such as UNKNOWN is not a patient id.
            if row.subject != item.message.subject:
                db.execute("UPDATE inputs SET subject = ? WHERE seq = ?", (item.message.subject, row.seq))
        SqliteSpecimens(db).write(rack)
        insert(db, "reports (seq, specimen, version, made_at, payload)", self._reports)
        links = [(rack.links[row.id], row.seq) for row in rows if row.id in rack.links]
        db.executemany("UPDATE inputs SET specimen = ? WHERE seq = ?", links)
        if not rack.isolated:
            SqliteStorage(db).write(self._state)

    def _take_label(self, row: Row, item: Input[Any]) -> None:
        """A label that fits two tubes is given to neither."""
        with suppress(UnusableInput):
            if specimen := self._registers[_RUNS_OF[row.kind]].add_label(item, item.message.event(item)):
                adoption.keep_closed(specimen)

    def _take_run(self, row: Row, item: Input[Any]) -> None:
        register, message = self._registers[row.kind], item.message
        is_count = isinstance(message, Cbc)
        assessment = row.assessment(message)
        owed = is_count and (row.result > self._answered or bool(row.refused))
        is_open = row.settled_by is None and strictest(assessment.flags) != "release"
        particulars = (None, message.sex, message.age_years) if is_count else ()
        specimen, run, same_id_tubes, _ = register.place(item, *particulars, hold=owed or is_open)
        if not (specimen.isolated or specimen.identity):
            specimen.patient_key = specimen.patient_id
        run.assessment = assessment
        if owed:
            made = adoption.add_owed_run(specimen, run, row.entries(), row.made_at, self._settings)
        else:
            made = adoption.add_sent_run(specimen, run, row.entries(), row.made_at)
        self._reports += (
            (row.result, each.specimen_id, each.version, each.made_at, reports.encode(each)) for each in made
        )
        register.keep(specimen, row.id)
        if same_id_tubes:
            register.take_waiting_labels(specimen, same_id_tubes, row.received_at)
            adoption.keep_closed(specimen)


def _link_actions(db: sqlite3.Connection, actions: list[Row]) -> None:
    db.executemany(
        "UPDATE inputs SET specimen = (SELECT specimen FROM inputs WHERE ref = ? AND id = ?) WHERE seq = ?",
        [(row.ref, json.decode(row.payload)["result_id"], row.seq) for row in actions],
    )


def _drop_replaced_refusals(db: sqlite3.Connection) -> None:
    """Nothing is owed for a refused run that makes no report, or after which the LIS took the tube's final."""
    db.execute("DELETE FROM lis_refusals WHERE report NOT IN (SELECT seq FROM reports)")
    query = """SELECT report, new.payload FROM lis_refusals JOIN reports AS old ON old.seq = report
               JOIN reports AS new ON new.specimen = old.specimen AND new.version > old.version
               WHERE new.seq <= (SELECT position FROM outboxes WHERE destination = ?)
               AND new.seq NOT IN (SELECT report FROM lis_refusals)"""
    replaced = [
        (seq,) for seq, new in db.execute(query, (reports.DESTINATION,)) if reports.decode(new).signed
    ]
    db.executemany("DELETE FROM lis_refusals WHERE report = ?", replaced)
