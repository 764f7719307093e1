"""Making the treatments' records from a store of format 1.

That kept a row and a curve for the latest treatment of each id and line. Logs are made from the stored messages
and alarms, and the earlier treatments under an id from the frames that remain.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from heapq import merge
from math import inf
from operator import itemgetter
from typing import Any

from msgspec import convert, json, msgpack

from hemogate.gateway.store.progress import Progress
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.hct import volume
from hemogate.pipelines.hct.clock import ABANDONED_SECONDS
from hemogate.pipelines.hct.lifecycle import Lifecycle
from hemogate.pipelines.hct.pairs import digest
from hemogate.pipelines.hct.records import (
    ANCHORS,
    CURVES,
    Attention,
    Clock,
    Curve,
    Entry,
    EntryKind,
    Limits,
    Point,
    Settling,
    Treatment,
    keep,
)
from hemogate.pipelines.hct.register import Register, default_limits
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.messages import read_patient_id
from hemogate.pipelines.payloads import with_plain_ids
from hemogate.pipelines.state import State

_SPACES = ("hct.plans", "hct.treatments", "hct.curves", "hct.anchors", "hct.open", "hct.counts")
# The fields of a format 1 treatment, in their stored order.
_FIELDS = """line treatment_id patient_id limits started_at last_at heard_at simulated phase open replaced_at elapsed
    late_run quality hct rbv rbv_slope profile alarms model version level level_watched margin steady_frames
    withheld_frames baseline baseline_at settling next_point fall_from changing poor_seconds awaited
    unstamped_seconds carried_rbv"""
_NOT_COPIED = ("limits", "phase", "late_run", "settling", "fall_from", "awaited", "unstamped_seconds")
_SETTINGS = HctSettings(max_open_treatments=2**31)

# When it arrived, its rank among what arrived then, what it is, its date, and its body.
_Item = tuple[float, int, str, float, dict[str, Any]]


def fill(db: sqlite3.Connection, progress: Progress) -> None:
    db.executemany(
        "UPDATE state SET space = 'format 1 ' || space WHERE space = ?", [(each,) for each in _SPACES]
    )
    # A plan is older than its treatments' rows, and may have expired before them.
    plans = {key: (touched_at, plan) for key, touched_at, plan in _old_rows(db, "hct.plans")}
    rows: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for _, _, values in _old_rows(db, "hct.treatments"):
        row = dict(zip(_FIELDS.split(), values, strict=False))
        rows[row["treatment_id"]][row["line"]] = row
    progress.begin("treatments", len(ids := sorted(plans.keys() | rows.keys())))
    alarms = _alarms(db)
    for treatment_id in ids:
        state = State(storage := SqliteStorage(db))
        events, latest = list(_events(db, treatment_id)), rows[treatment_id]
        frames = _earlier_frames(db, treatment_id, latest)
        for line in sorted(latest.keys() | frames.keys()):
            own = [_beginning(db, latest[line])] if line in latest else []
            items = merge(
                events, frames.get(line, ()), alarms.get((line, treatment_id), ()), own, key=itemgetter(0, 1)
            )
            _make_records(db, state, line, treatment_id, items)
        touched_at, plan = plans.get(treatment_id, (0.0, {}))
        if plan and not (latest or plan["lines"] or plan["ended"]):
            _make_waiting(state, treatment_id, plan, touched_at, events)
        storage.write(state)
        progress.done += 1
    db.execute("DELETE FROM state WHERE space GLOB 'format 1 hct.*'")


class _Draft:
    def __init__(self, line: str, treatment_id: str, received_at: float, at: float, number: int) -> None:
        limits = default_limits(_SETTINGS)
        self.treatment = Treatment(
            record=digest("record", line, treatment_id, at, number)[:20], line=line, treatment_id=treatment_id,
            limits=limits, first_limits=limits, started_at=at, last_at=at, known_at=received_at, heard_at=received_at,
        )  # fmt: skip
        self.curve, self.entries, self.is_latest = Curve(), list[Entry](), False

    def is_over_by(self, kind: str, received_at: float, at: float, body: dict[str, Any]) -> bool:
        treatment = self.treatment
        if self.is_latest:
            return False
        if kind == "start":
            patients = {treatment.patient_id, read_patient_id(body.get("patient_id"))} - {None}
            if treatment.ended_at is not None or len(patients) > 1:
                return True
        pause = min(abs(at - treatment.last_at), received_at - treatment.heard_at)
        return treatment.frames > 0 and (kind == "latest" or (kind != "alarm" and pause > ABANDONED_SECONDS))

    def take_event(self, kind: str, at: float, body: dict[str, Any]) -> None:
        treatment, author = self.treatment, str(body["author"])
        treatment.patient_id = read_patient_id(body.get("patient_id")) or treatment.patient_id
        treatment.ordered_at = min(at, body["received_at"])
        if kind == "start" and treatment.announced_at is None:
            treatment.announced_at = at
            self.log("start", at, author=author)
        old = treatment.limits
        new = Limits(
            body.get("hct_limit") or old.hct,
            body.get("rbv_limit") or old.rbv,
            body.get("rbv_fall_limit") or old.rbv_fall,
        )
        if new != old:
            treatment.limits, treatment.limits_by = new, author
            self.log("limits", at, author=author, limits=new)
        if kind == "end" and treatment.ended_at is None:
            treatment.ended_at = at
            self.log("end", at, author=author)

    def take_frame(self, received_at: float, at: float, answer: dict[str, Any]) -> None:
        treatment = self.treatment
        if not treatment.frames:
            treatment.started_at, treatment.simulated = at, bool(answer.get("simulated"))
        treatment.frames, treatment.last_at, treatment.heard_at = treatment.frames + 1, at, received_at
        treatment.elapsed = max(at - treatment.started_at, treatment.elapsed)
        if answer["rbv"] is not None and treatment.elapsed >= treatment.next_point:
            if not self.curve.points:
                # The frames of its first minutes may have expired.
                self.curve.whole = at - datetime.fromisoformat(answer["baseline_at"]).timestamp() < 60
            treatment.next_point, treatment.profile = treatment.elapsed + 60, answer["profile"]
            margin = round(answer["interval"][1] - answer["hct"], 2)
            volume.add_point(
                self.curve, Point(round(treatment.elapsed / 60, 2), answer["hct"], answer["rbv"], margin)
            )

    def log(self, kind: EntryKind, at: float, **fields: Any) -> None:
        self.entries.append(Entry(kind, at, 0.0, **fields))

    def save(self, state: State) -> None:
        treatment, register = self.treatment, Register(_SETTINGS, state)
        self.entries.insert(0, Entry("opened", treatment.started_at, 0.0))
        for entry in self.entries:
            entry.second = min(
                round(entry.at - treatment.started_at, 1), treatment.elapsed + ABANDONED_SECONDS
            )
        treatment.revision = treatment.ordered_revision = len(self.entries)
        treatment.attention = {
            name: Attention(treatment.revision, treatment.heard_at) for name in treatment.alarms
        }
        if self.curve.points:
            keep(state, CURVES, treatment, self.curve)
        life = Lifecycle(treatment, _SETTINGS, treatment.heard_at)
        life.entries = self.entries
        register.save(life, None)
        if not self.is_latest:
            register.retire(treatment)


def _make_records(
    db: sqlite3.Connection, state: State, line: str, treatment_id: str, items: Iterator[_Item]
) -> None:
    drafts: list[_Draft] = []
    row = None
    for received_at, _, kind, at, body in items:
        if not drafts or drafts[-1].is_over_by(kind, received_at, at, body):
            drafts.append(_Draft(line, treatment_id, received_at, at, len(drafts)))
        if kind == "frame":
            drafts[-1].take_frame(received_at, at, body)
        elif kind == "alarm":
            drafts[-1].log(body["state"], at, alarm=body["alarm"])
        elif kind == "latest":
            drafts[-1].is_latest, row = True, body
        else:
            drafts[-1].take_event(kind, at, body)
    for draft in drafts:
        if row and draft.is_latest:
            _resume_from_row(db, state, draft, row)
        elif draft.treatment.ended_at is None:
            draft.treatment.replaced_at = draft.treatment.last_at
        if draft.treatment.frames:
            draft.save(state)


def _resume_from_row(db: sqlite3.Connection, state: State, draft: _Draft, row: dict[str, Any]) -> None:
    """The latest treatment goes on from its row, with its baseline, curve and alarms."""
    treatment = draft.treatment
    for name, value in row.items():
        if name not in _NOT_COPIED:
            setattr(treatment, name, value)
    treatment.patient_id, treatment.limits = read_patient_id(row["patient_id"]), Limits(**row["limits"])
    if treatment.limits_by is None:
        treatment.first_limits = treatment.limits
    treatment.settling = convert(row["settling"], Settling | None)
    treatment.fall_from = convert(row["fall_from"], tuple[float, float] | None)
    treatment.had_blood, treatment.watched = row["phase"] != "priming", treatment.elapsed
    treatment.frames, treatment.claim = 1 + int(treatment.elapsed), None
    treatment.clock = Clock(treatment.heard_at - treatment.elapsed, treatment.heard_at)
    treatment.ended_at = (treatment.ended_at or treatment.last_at) if row["phase"] == "ended" else None
    if not treatment.open and not treatment.finished:
        treatment.replaced_at = treatment.last_at
    if not treatment.open:
        treatment.claim = treatment.watched, treatment.frames, 0
    if anchor := _old(db, "hct.anchors", treatment.key):
        keep(state, ANCHORS, treatment, ANCHORS.decode(anchor))
    if stored := _old(db, "hct.curves", treatment.key):
        points = CURVES.decode(stored).points
        # Format 1 dropped the first points of a curve that was full.
        draft.curve = Curve(points, whole=len(points) < volume.MAX_CURVE_POINTS)
        draft.curve.rbv_min = min((each.rbv for each in points if each.rbv is not None), default=None)
        draft.curve.recent = [(60 * each.minute, each.rbv) for each in points[-21:] if each.rbv is not None]


def _make_waiting(
    state: State, treatment_id: str, plan: dict[str, Any], touched_at: float, events: list[_Item]
) -> None:
    """Its patient and limits were known before any frame, and still apply to the first."""
    if events:
        _, _, _, at, body = events[-1]
        draft = _Draft(body["device"], treatment_id, touched_at, at, -1)
        treatment, draft.is_latest = draft.treatment, True
        treatment.line_known, treatment.patient_id = False, read_patient_id(plan["patient_id"])
        treatment.limits, treatment.limits_by = Limits(**plan["limits"]), str(body["author"])
        draft.log("limits", at, author=treatment.limits_by, limits=treatment.limits)
        draft.save(state)


def _old_rows(db: sqlite3.Connection, space: str) -> Iterator[tuple[str, float, Any]]:
    query = "SELECT key, touched_at, value FROM state WHERE space = ?"
    for key, touched_at, value in db.execute(query, (f"format 1 {space}",)):
        yield key, touched_at, msgpack.decode(value)


def _old(db: sqlite3.Connection, space: str, key: str) -> bytes | None:
    row = db.execute(
        "SELECT value FROM state WHERE space = ? AND key = ?", (f"format 1 {space}", key)
    ).fetchone()
    return row[0] if row else None


def _events(db: sqlite3.Connection, treatment_id: str) -> Iterator[_Item]:
    query = """SELECT received_at, at, device, payload FROM inputs
               WHERE ref = ? AND kind = 'treatment' AND outcome = 'accepted' ORDER BY seq"""
    for received_at, at, device, payload in db.execute(query, (treatment_id,)):
        sent = with_plain_ids(json.decode(payload))
        body = {"author": device} | sent | {"device": device, "received_at": received_at}
        yield received_at, 0, body["event"], at, body


def _alarms(db: sqlite3.Connection) -> dict[tuple[str, str], list[_Item]]:
    found = defaultdict(list)
    query = """SELECT results.device, coalesce(received_at, made_at), results.payload
               FROM results LEFT JOIN inputs ON inputs.seq = input WHERE results.kind = 'alarm' ORDER BY results.seq"""
    for line, received_at, payload in db.execute(query):
        if "isolated" not in (body := json.decode(payload)):
            at = datetime.fromisoformat(body["at"]).timestamp()
            # An alarm that a message cleared belongs to the treatment before it.
            rank = 2 if body["state"] == "raised" else -1
            found[line, body["treatment_id"]].append((received_at, rank, "alarm", at, body))
    return found


def _beginning(db: sqlite3.Connection, row: dict[str, Any]) -> _Item:
    query = """SELECT min(received_at) FROM inputs
               WHERE ref = ? AND at = ? AND device = ? AND kind = 'spectrum' AND outcome = 'accepted'"""
    (received_at,) = db.execute(query, (row["treatment_id"], row["started_at"], row["line"])).fetchone()
    return received_at or row["heard_at"] - row["elapsed"], 1, "latest", row["started_at"], row


def _earlier_frames(
    db: sqlite3.Connection, treatment_id: str, latest: dict[str, dict[str, Any]]
) -> dict[str, list[_Item]]:
    """By line, the answers to the frames that came before its latest treatment."""
    query = """SELECT device, received_at, at,
                      (SELECT payload FROM results WHERE input = inputs.seq ORDER BY seq LIMIT 1) AS answer
               FROM inputs WHERE ref = ? AND at > 0 AND at < ? AND kind = 'spectrum' AND outcome = 'accepted'
               AND answer NOTNULL ORDER BY seq"""
    began = {line: _beginning(db, row)[0] for line, row in latest.items()}
    until = max((row["started_at"] for row in latest.values()), default=inf)
    found: dict[str, list[_Item]] = defaultdict(list)
    for line, received_at, at, payload in db.execute(query, (treatment_id, until)):
        if received_at < began.get(line, inf) and "late" not in (answer := json.decode(payload)):
            found[line].append((received_at, 1, "frame", at, answer))
    return found
