"""The results that need a person. Functions that write run in the caller's transaction.

An item waits in one queue at a time. A critical waits among the criticals until it is acknowledged,
whatever else happens to it, and then as a hold or a review unless that has been settled meanwhile.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import json

from hemogate.gateway.intake.entries import Entry, Outgoing

# In order of urgency. The table holds their positions.
QUEUES = ("critical", "hold", "review")
CRITICAL, HOLD, REVIEW = range(3)
_DECISIONS = {"hold": HOLD, "review": REVIEW}

# A smear that names no result is about the latest count of its sample within this time before it. Sample
# numbers recur daily, and a review left open is a smaller harm than the wrong one closed.
SMEAR_SECONDS = 12 * 3600
SMEAR_OF_PATIENT_SECONDS = 7 * 86400
# The microscope's clock may be this far behind the analyzer's.
SKEW_SECONDS = 3600
# Counts of one sample and one named patient this close together are reruns, and share their smear.
RERUN_SECONDS = 4 * 3600


class Smeared(NamedTuple):
    """A smear review, and the numbers of the counts that it is about."""

    runs: list[int]
    reviewer: str
    received_at: float
    label: dict[str, Any]


def note(db: sqlite3.Connection, entries: Sequence[Entry], results: Sequence[Outgoing]) -> None:
    """Open the items of a batch that is already in the journal, and settle reviews that have a smear."""
    opened = []
    samples = {entry.ref for entry in entries if entry.kind == "smear"}
    for out in results:
        body, source = out.result.body, out.result.source
        decision, critical = _DECISIONS.get(body.get("decision", "")), body.get("critical") is True
        if (decision is None and not critical) or source is None or body["id"] != source.id:
            continue
        # Simulated data in a real store is nobody's work. Real data in a simulated store is.
        if not (body.get("isolated") and source.message.simulated):
            opened.append((out.input_seq, CRITICAL if critical else decision, critical, decision))
            if decision == REVIEW:
                samples.add(source.message.ref)
    if opened:
        db.executemany("INSERT INTO worklist (input, queue, critical, decision) VALUES (?, ?, ?, ?)", opened)
    for sample in samples:
        for smear in smears(db, sample):
            for item in smear.runs:
                if db.execute(
                    "SELECT 1 FROM worklist WHERE input = ? AND decision = ?", (item, REVIEW)
                ).fetchone():
                    settle(db, item, smear.reviewer, smear.received_at, None)


def smears(db: sqlite3.Connection, sample: str) -> Iterator[Smeared]:
    """The smear reviews under a sample id that have found their count, in order of arrival."""
    labels = db.execute(
        """SELECT at, received_at, outcome, device, payload FROM inputs
           WHERE ref = ? AND kind = 'smear' AND outcome != 'rejected' ORDER BY seq""",
        (sample,),
    ).fetchall()
    for at, received_at, outcome, device, payload in labels:
        label = json.decode(payload)
        patient = (label.get("patient_id") or "").strip() or None
        earliest = at - (SMEAR_OF_PATIENT_SECONDS if patient else SMEAR_SECONDS)
        runs = db.execute(
            """WITH named AS (
                   SELECT seq, at, subject FROM inputs WHERE ref = ?1 AND kind = 'cbc' AND outcome = ?2
                   AND iif(?3 IS NULL, at BETWEEN ?4 AND ?5 AND (?6 IS NULL OR subject = ?6), id = ?3)
                   ORDER BY at DESC, seq DESC LIMIT 1)
               SELECT run.seq FROM named CROSS JOIN inputs AS run INDEXED BY inputs_by_ref
               WHERE ref = ?1 AND kind = 'cbc' AND outcome = ?2 AND run.at BETWEEN named.at - ?7 AND named.at
               AND (run.seq = named.seq OR run.subject = named.subject)""",
            (
                sample,
                outcome,
                label.get("result_id") or None,
                earliest,
                at + SKEW_SECONDS,
                patient,
                RERUN_SECONDS,
            ),
        ).fetchall()
        if runs:
            yield Smeared([seq for (seq,) in runs], label.get("reviewer") or device, received_at, label)


def acknowledge(db: sqlite3.Connection, item: int, author: str, now: float, note: str) -> bool:
    """False unless the item was waiting for this."""
    query = """UPDATE worklist SET acknowledged_by = ?, acknowledged_at = ?, acknowledged_note = ?,
               queue = iif(settled_at IS NULL, decision, NULL) WHERE input = ? AND queue = ?"""
    return db.execute(query, (author, now, note, item, CRITICAL)).rowcount == 1


def settle(db: sqlite3.Connection, item: int, author: str, now: float, note: str | None) -> bool:
    """End a hold or a review, with a note or else by a smear. False unless the item was waiting for this."""
    query = """UPDATE worklist SET settled_by = ?, settled_at = ?, settled_note = ?,
               queue = iif(queue = ?, queue, NULL)
               WHERE input = ? AND decision IS NOT NULL AND settled_at IS NULL"""
    return db.execute(query, (author, now, note, CRITICAL, item)).rowcount == 1


def counts(db: sqlite3.Connection) -> dict[str, int]:
    query = "SELECT count(*) FROM worklist WHERE queue = ?"
    return {name: db.execute(query, (queue,)).fetchone()[0] for queue, name in enumerate(QUEUES)}


def oldest_critical(db: sqlite3.Connection) -> float | None:
    """When the longest-waiting critical arrived."""
    query = (
        "SELECT received_at FROM worklist JOIN inputs ON seq = input WHERE queue = ? ORDER BY input LIMIT 1"
    )
    row = db.execute(query, (CRITICAL,)).fetchone()
    return None if row is None else float(row[0])
