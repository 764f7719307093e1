"""Which stored inputs belong to a patient's dialysis treatments."""

import sqlite3
from collections.abc import Collection, Iterator

from hemogate.gateway.store import references, treatments
from hemogate.gateway.store.rows import LISTED, as_list, column
from hemogate.pipelines.hct.actions import StartTreatment
from hemogate.pipelines.hct.messages import Spectrum
from hemogate.pipelines.hct.records import Treatment


def records(db: sqlite3.Connection, patient: str) -> list[str]:
    """The patient's treatment records, including those that a person started and another record took over."""
    return column(db, "SELECT key FROM state WHERE space = 'hct.logs' AND subject = ?", patient)


def inputs(db: sqlite3.Connection, patient: str, sample_kinds: Collection[str]) -> Iterator[int]:
    """What people did to their treatments, and the frames, messages and references under those treatments' ids."""
    own = as_list(records(db, patient))
    yield from column(db, f"SELECT seq FROM inputs WHERE ref IN {LISTED}", own)
    started = f"""SELECT input FROM inputs JOIN results ON input = inputs.seq WHERE ref = ? AND results.kind = 'action'
                  AND json_extract(CAST(results.payload AS TEXT), '$.record') IN {LISTED}"""
    yield from column(db, started, StartTreatment.kind, own)
    of_treatments, kinds = f"specimen IS NULL AND kind NOT IN {LISTED}", as_list(sample_kinds)
    named = f"""SELECT DISTINCT ref FROM inputs
                WHERE subject = ? AND outcome != 'rejected' AND {of_treatments} AND kind NOT GLOB 'treatment-*'"""
    ids = {each.treatment_id for each in treatments.of_patient(db, patient)}.union(
        column(db, named, patient, kinds)
    )
    for treatment_id in filter(None, ids):
        query = f"""SELECT seq, subject, received_at, iif(kind = ?, device, NULL) FROM inputs
                    WHERE ref = ? AND {of_treatments} ORDER BY iif(at, at, received_at), seq"""
        rows = db.execute(query, (Spectrum.kind, treatment_id, kinds)).fetchall()
        uses = sorted(
            treatments.search(db, treatments.Search(treatment_id=treatment_id)),
            key=lambda each: each.known_at,
        )
        # A reference may be entered, or mended, long after its treatment.
        entered = {
            entry.at: each.patient_id
            for each in references.of_treatment(db, treatment_id)
            for entry in each.entries
            if each.treatment
        }
        # Where no record is left, an input belongs to the patient who was last named under its treatment id.
        holder = next((subject for _, subject, _, _ in rows if subject is not None), None)
        for seq, subject, received_at, line in rows:
            holder = subject or holder
            if line is None and received_at in entered:
                whose = entered[received_at]
            else:
                use = _running(uses, received_at, line)
                whose = use.patient_id if use else holder
            if (subject or whose) == patient:
                yield seq


def _running(uses: list[Treatment], received_at: float, line: str | None) -> Treatment | None:
    return next(
        (each for each in reversed(uses) if each.known_at <= received_at and line in (None, each.line)), None
    )
