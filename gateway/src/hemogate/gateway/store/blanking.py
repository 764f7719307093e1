"""Removing an erased patient's details from other patients' records, which are kept."""

import re
import sqlite3
from typing import Any

from msgspec import convert, json, to_builtins

from hemogate.gateway.store import reports, specimens
from hemogate.gateway.store.mentions import is_distinct
from hemogate.gateway.store.rows import LISTED, as_list
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.gateway.store.traces import Erased
from hemogate.pipelines.drift.monitor import ERASED, forget_samples
from hemogate.pipelines.messages import read_patient_id
from hemogate.pipelines.specimens.names import FREE_TEXT, names_in, without_names
from hemogate.pipelines.specimens.rack import Rack
from hemogate.pipelines.specimens.record import Report, Specimen
from hemogate.pipelines.state import State

_PARTICULARS = (
    "patient_id",
    "patient_authority",
    "patient_id_form",
    "patient_key",
    "patient_name",
    "birth_date",
)


def in_tube(db: sqlite3.Connection, id: str, patient: Erased) -> None:
    """The tube was filed under the patient, and has turned out to be another's."""
    (stored,) = specimens.select(db, "WHERE id = ?", id)
    # Retention may have dropped the order, and kept the reports that answered it.
    orders = (each.report.order for each in reports.of_specimen(db, id))
    names = patient.names + names_in(*(each for each in orders if each and each.patient_id == patient.id))
    blank = _Blanker(patient._replace(names=names), has_same_id=stored.patient_id == patient.id)
    # An action that was refused has no tube, but names one.
    query = "SELECT seq, payload, subject FROM inputs WHERE specimen = ?1 OR ref = ?1"
    for seq, payload, subject in (inputs := db.execute(query, (id,)).fetchall()):
        body = json.decode(payload)
        # An analyzer may send back the name that it was told, with no id.
        if blank.is_theirs(body) or (names and subject is None):
            db.execute("UPDATE inputs SET subject = NULL, raw = NULL WHERE seq = ?", (seq,))
        if (blanked := blank(body)) != body:
            db.execute("UPDATE inputs SET payload = ? WHERE seq = ?", (json.encode(blanked), seq))
    query = f"SELECT seq, payload FROM results WHERE input IN {LISTED}"
    for seq, payload in db.execute(query, (as_list(row[0] for row in inputs),)).fetchall():
        if (blanked := blank(body := json.decode(payload))) != body:
            db.execute("UPDATE results SET payload = ? WHERE seq = ?", (json.encode(blanked), seq))
    query = (
        "SELECT seq, payload, reason FROM reports LEFT JOIN lis_refusals ON report = seq WHERE specimen = ?"
    )
    for seq, payload, refusal in db.execute(query, (id,)).fetchall():
        report = convert(blank(to_builtins(reports.decode(payload))), Report)
        db.execute("UPDATE reports SET payload = ? WHERE seq = ?", (reports.encode(report), seq))
        db.execute("UPDATE lis_refusals SET reason = ? WHERE report = ?", (blank(refusal, "reason"), seq))
    specimen, rack = convert(blank(to_builtins(stored)), Specimen), Rack()
    if str(specimen.birth_date) in blank.birth_dates:
        specimen.birth_date = None
    rack.put(specimen)
    specimens.SqliteSpecimens(db).write(rack)


class _Blanker:
    """Copies a document without the patient's particulars, and notes the birth dates that it takes out."""

    def __init__(self, patient: Erased, *, has_same_id: bool) -> None:
        """With `has_same_id`, the tube now belongs to a patient who has the same id from another authority."""
        self._patient, self._has_same_id = patient, has_same_id
        self.birth_dates: set[str] = set()

    def is_theirs(self, document: dict[str, Any]) -> bool:
        if read_patient_id(str(document.get("patient_id") or "")) != self._patient.id:
            return False
        if not (authority := str(document.get("patient_authority") or "").strip()):
            return not self._has_same_id or (self._patient.authority == "" and "patient_name" in document)
        return self._patient.authority in (None, authority)

    def __call__(self, value: Any, field: str | None = None) -> Any:
        if isinstance(value, list | tuple):
            return [self(each, field) for each in value]
        if isinstance(value, dict):
            if self.is_theirs(value):
                self.birth_dates.add(str(value.get("birth_date")))
                value = {name: None if name in _PARTICULARS else each for name, each in value.items()}
            return {name: self(each, name) for name, each in value.items()}
        if isinstance(value, str) and field in FREE_TEXT:
            if is_distinct(id := self._patient.id) and not self._has_same_id:
                value = re.sub(rf"(?<!\w){re.escape(id)}(?!\w)", ERASED, value)
            return without_names(value, self._patient.names)
        return value


def in_drift(db: sqlite3.Connection, refs: set[str], now: float) -> None:
    """An analyzer's drift alarms list the samples to recheck, which are many patients'."""
    state = State(storage := SqliteStorage(db))
    forget_samples(state, refs, now)
    storage.write(state)
    for seq, payload in db.execute("SELECT seq, payload FROM results WHERE kind = 'drift'").fetchall():
        body = json.decode(payload)
        if refs.intersection(body.get("samples", ())):
            body["samples"] = [ERASED if ref in refs else ref for ref in body["samples"]]
            db.execute("UPDATE results SET payload = ? WHERE seq = ?", (json.encode(body), seq))
