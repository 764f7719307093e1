"""What the store holds of one patient. It follows keys: the patient's tubes, and the rows that depend on each."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import msgpack

from hemogate.gateway.store import lis_traces, mentions, specimens, treatment_traces, viewings
from hemogate.gateway.store.removal import inputs_of, results_of
from hemogate.gateway.store.rows import LISTED, as_list, column
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import patients
from hemogate.pipelines.specimens.actions import ACTIONS
from hemogate.pipelines.specimens.names import Name, unnamed, without_names
from hemogate.pipelines.specimens.record import LABELS, Specimen


class Erased(NamedTuple):
    """`authority` is None unless others have the same id."""

    id: str
    authority: str | None
    names: list[Name]


@dataclass(frozen=True)
class Traces:
    """What the store holds of a patient, by id or row number."""

    patient: Erased
    specimens: list[str]
    inputs: list[int]
    results: list[int]
    state: list[int]
    viewings: list[int]
    # Other patients' inputs, whose raw transmission also carried this one.
    shared_raw: list[int]
    # Other patients' tubes, which were filed under this one until a person assigned them.
    reassigned: list[str]
    # The models whose reports name the patient or one of their samples.
    reports: list[int]
    # The samples and treatments whose ids nobody else has.
    refs: list[str]
    open_criticals: int
    # The ids and authorities that the LIS merged into this patient's. Each has traces of its own.
    former_ids: list[tuple[str, str | None]]

    def summary(self) -> dict[str, int]:
        counted = {name: found for name, found in vars(self).items() if name != "patient"}
        return {name: found if isinstance(found, int) else len(found) for name, found in counted.items()}


class _PatientToErase(NamedTuple):
    """The patient to erase, where several have one id. `keys` are those of their record and history."""

    id: str
    authority: str
    keys: set[str]
    shares_id: bool

    def owns(self, tube: Specimen) -> bool:
        """A tube with no patient is theirs if a label that stands names them, unless a person took their id off it."""
        if tube.patient_id is None:
            named = any(
                self.id in (e.before.get("patient_id"), e.after.get("patient_id")) for e in tube.events
            )
            is_labelled_theirs = tube.status == "waiting" or any(
                e.patient_id == self.id for e in tube.standing(*LABELS)
            )
            return is_labelled_theirs and not (named or self.shares_id)
        if tube.patient_id != self.id or not self.shares_id:
            return tube.patient_id == self.id
        if tube.patient_authority is None and tube.patient_key is not None:
            return tube.patient_key in self.keys
        return (tube.patient_authority or "") == self.authority


def find(
    db: sqlite3.Connection, patient: str, sample_kinds: Collection[str], authority: str | None = None
) -> Traces:
    """`sample_kinds` are the measurements of a specimen, as opposed to labels and frames."""
    # The last condition finds the id in an assignment.
    named = (
        "WHERE patient_id = ?1 OR id IN (SELECT specimen FROM inputs WHERE subject = ?1) OR instr(record, ?2)"
    )
    found = specimens.select(db, named, patient, msgpack.encode("patient_id") + msgpack.encode(patient))
    target = _patient_to_erase(db, patient, authority, [tube for tube in found if tube.patient_id == patient])
    tubes = _with_merged(db, list(filter(target.owns, found)))
    for tube in tubes:
        if tube.status != "cancelled" and any(flag.code == patients.OTHER_PERSON for flag in tube.identity):
            raise UnusableInput(
                f"sample {tube.sample_id!r} is held because it may be another person's; assign or cancel it first"
            )
    for tube in found:
        is_held = tube.identity and tube.status != "cancelled"
        if is_held and tube.order and (tube in tubes or tube.order.patient_id == patient):
            raise UnusableInput(
                f"sample {tube.sample_id!r} is held for its order's patient; assign or cancel it first"
            )
    ids = [tube.id for tube in tubes]
    inputs = set(inputs_of(db, ids))
    # An action that was refused has no tube, but names one.
    inputs.update(column(db, f"SELECT seq FROM inputs WHERE ref IN {LISTED}", as_list(ids)))
    issuer = target.authority if target.shares_id else None
    erased = Erased(patient, issuer, lis_traces.names_of(db, patient, issuer))
    inputs.update(lis_traces.inputs_of(db, patient, issuer))
    if patient in target.keys:
        lone = f"SELECT seq FROM inputs WHERE subject = ? AND specimen IS NULL AND kind NOT IN {LISTED}"
        inputs.update(
            column(db, lone, patient, as_list(lis_traces.KINDS)), lis_traces.inputs_of(db, patient, "")
        )
        inputs.update(treatment_traces.inputs(db, patient, [*sample_kinds, *lis_traces.KINDS]))
    refs = set(column(db, f"SELECT ref FROM inputs WHERE seq IN {LISTED}", as_list(inputs)))
    refs = refs.union(tube.sample_id for tube in tubes).difference(ids)
    early = _early_labels(db, refs, ids, inputs)
    ids += early
    inputs.update(inputs_of(db, early))
    own_refs = refs - _used_by_others(db, refs, ids, inputs)
    unreadable, transmissions = mentions.in_inputs(db, patient, [*own_refs, *ids], issuer)
    inputs |= unreadable | set(_stray_refusals(db, erased.names))
    # An example is keyed by its tube or its run, and may be from before the patient was known.
    keys = as_list([*ids, *(run.id for tube in tubes for run in tube.runs)])
    state = f"SELECT rowid FROM state WHERE subject IN {LISTED} OR key IN {LISTED}"
    return Traces(
        erased,
        ids,
        sorted(inputs),
        [*results_of(db, inputs), *_lone_results(db, patient if patient in target.keys else None, own_refs)],
        column(db, state, as_list(target.keys), keys),
        viewings.of_patient(db, patient, issuer, ids),
        sorted(transmissions - inputs),
        sorted(_formerly_theirs(db, erased, found).difference(ids)),
        list(mentions.in_model_reports(db, [patient, *refs])),
        sorted(own_refs),
        sum(tube.queue == "critical" for tube in tubes),
        lis_traces.former_ids(db, target.keys),
    )


def _patient_to_erase(
    db: sqlite3.Connection, patient: str, authority: str | None, tubes: list[Specimen]
) -> _PatientToErase:
    """A labelled tube outlives its patient's record, so the tubes too say who has the id."""
    query = "SELECT key, value FROM state WHERE space = ?1 AND (key = ?2 OR substr(key, 1, length(?3)) = ?3)"
    keys: dict[str, set[str]] = {}
    for key, value in db.execute(query, (patients.PATIENTS.name, patient, patients.key_of(patient, None))):
        keys.setdefault(patients.PATIENTS.decode(value).authority or "", set()).add(key)
    for tube in sorted(tubes, key=lambda tube: tube.patient_authority is None):
        own = {tube.patient_key} if tube.patient_key else set()
        if tube.patient_authority or own.difference(*keys.values()):
            keys.setdefault(tube.patient_authority or "", set()).update(own)
    # A refused order, or one for another bench, makes no record.
    sent = lis_traces.authorities_of(db, patient).difference(keys, [""])
    if len(sent) == 1 and keys.keys() <= {""}:
        authority = None if authority in sent else authority
    else:
        keys |= {each: set() for each in sent}
    if authority is None and len(keys) <= 1:
        authority = next(iter(keys), "")
    elif authority not in keys:
        known = ", ".join(map(repr, sorted(keys))) or "none"
        raise UnusableInput(
            f"say which patient with this id is meant, with --authority; the store knows {known}"
        )
    if len(keys) > 1:
        return _PatientToErase(patient, authority, keys[authority], True)
    return _PatientToErase(patient, authority, {patient}.union(*keys.values()), False)


def _formerly_theirs(db: sqlite3.Connection, patient: Erased, found: list[Specimen]) -> set[str]:
    """Tubes that were once filed under the patient or ordered for them, or whose notes give their name."""
    own = patient.id, patient.authority
    ids = {
        tube.id
        for tube in found
        if patient.authority is None
        or any(
            (each.get("patient_id"), each.get("patient_authority") or "") == own
            for event in tube.events
            for each in (event.before, event.after)
        )
    }
    sent = column(db, "SELECT DISTINCT ref FROM inputs WHERE subject = ?", patient.id)
    samples = as_list({*sent, *(tube.sample_id for tube in found)})
    run_under = f"WHERE id IN (SELECT specimen FROM inputs WHERE ref IN {LISTED})"
    for tube in specimens.select(db, run_under, samples) if patient.names else ():
        texts = (text for event in tube.events for text in (event.reason, event.told, event.comment) if text)
        if any(without_names(text, patient.names) != text for text in texts):
            ids.add(tube.id)
    return ids.union(lis_traces.tubes_of(db, *own))


def _stray_refusals(db: sqlite3.Connection, names: list[Name]) -> Iterator[int]:
    """Refused actions that name the patient, on an order's tube that has since become part of another."""
    query = f"""SELECT seq, payload FROM inputs WHERE outcome = 'rejected' AND kind IN {LISTED}
                AND ref != '' AND ref NOT IN (SELECT id FROM specimens)"""
    for seq, payload in db.execute(query, (as_list(each.kind for each in ACTIONS),)) if names else ():
        if unnamed(body := json.loads(payload), names) != body:
            yield seq


def _with_merged(db: sqlite3.Connection, tubes: list[Specimen]) -> list[Specimen]:
    """A tube that was merged into one of these still has its reports, which hold the patient's values."""
    query = f"""WHERE id IN (SELECT specimen FROM inputs WHERE kind = 'assign' AND id IN {LISTED})
                AND id NOT IN {LISTED}"""
    added = tubes
    while assignments := [event.id for tube in added for event in tube.events if event.kind == "assign"]:
        found = specimens.select(db, query, as_list(assignments), as_list(tube.id for tube in tubes))
        # A tube that still has runs was not merged: one run was assigned away from it.
        added = [tube for tube in found if not tube.runs]
        tubes = tubes + added
    return tubes


def _early_labels(db: sqlite3.Connection, refs: set[str], ids: list[str], inputs: set[int]) -> list[str]:
    """Labels that found no run, and name no patient, under a barcode that only this patient has had."""
    query = f"""WHERE sample_id IN {LISTED} AND status = 'waiting' AND patient_id IS NULL AND id NOT IN {LISTED}"""
    waiting = specimens.select(
        db, query, as_list(ref for ref in refs if mentions.is_distinct(ref)), as_list(ids)
    )
    early = [label.id for label in waiting]
    shared = _used_by_others(db, refs, ids + early, inputs.union(inputs_of(db, early)))
    return [label.id for label in waiting if label.sample_id not in shared]


def _used_by_others(db: sqlite3.Connection, refs: set[str], ids: list[str], inputs: set[int]) -> set[str]:
    """A sample or treatment id that others use too does not say whose something is."""
    query = f"""SELECT ref FROM inputs WHERE ref IN {LISTED} AND seq NOT IN {LISTED} AND outcome != 'rejected'
                UNION SELECT sample_id FROM specimens WHERE sample_id IN {LISTED} AND id NOT IN {LISTED}"""
    return set(column(db, query, as_list(refs), as_list(inputs), as_list(refs), as_list(ids)))


def _lone_results(db: sqlite3.Connection, patient: str | None, refs: set[str]) -> Iterator[int]:
    """Results with no input, such as the alarm for a silent line."""
    records = set(treatment_traces.records(db, patient) if patient else ())
    for seq, payload in db.execute("SELECT seq, payload FROM results WHERE input IS NULL"):
        body = json.loads(payload)
        if "record" in body:
            # It tells the uses of one treatment id apart.
            if body["record"] in records:
                yield seq
        elif (patient and body.get("patient_id") == patient) or refs & {
            body.get("sample_id"),
            body.get("treatment_id"),
        }:
            yield seq
