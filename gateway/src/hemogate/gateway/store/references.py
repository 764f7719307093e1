"""References as the console, the API and the command line read them."""

import sqlite3
from typing import Literal, NamedTuple

from hemogate.gateway.store import refits, registry
from hemogate.gateway.store.rows import column
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.hct.offsets import LARGEST_OFFSET, OFFSETS, excluding_dispute
from hemogate.pipelines.hct.pairs import latest_pairs, shortfall
from hemogate.pipelines.hct.reference_records import REFERENCES, Entry, Reference, under
from hemogate.pipelines.learning.disputes import Arrival
from hemogate.pipelines.state import State

Standing = Literal["used", "doubted", "replaced", "paired", "unpaired", "withdrawn"]

_UNPAIRED = {
    "no_frame": "No frame from the time of the draw is stored. Check the time, and the line's clock.",
    "no_blood": "The line held saline or air at the time of the draw. Check the time.",
    "frozen": "The sensor was repeating one spectrum at the time of the draw.",
    "stuck_clock": "The line's clock was stuck or set back, so no frame can be placed at the time of the draw.",
}


class Listed(NamedTuple):
    """A reference, and what it counts for at present. `treatment` is the key of its treatment's record."""

    id: str
    revision: int
    treatment_id: str
    treatment: str | None
    line: str | None
    patient_id: str | None
    at: float
    hct: float
    so2: float | None
    so2_unread: bool
    by: str
    withdrawn: bool
    state: Standing
    explanation: str
    estimate: float | None
    entries: list[Entry]


def of_treatment(db: sqlite3.Connection, treatment_id: str, key: str | None = None) -> list[Listed]:
    """Oldest first. Without a record's key, those of every treatment with this id."""
    state = State(SqliteStorage(db))
    found = under(state, treatment_id)
    return [
        _listed(db, state, each) for each in found if key is None or (each.owner and each.owner.key == key)
    ]


def find(db: sqlite3.Connection, id: str) -> Listed | None:
    state = State(SqliteStorage(db))
    reference = state.get(REFERENCES, id)
    return None if reference is None else _listed(db, state, reference)


def latest(db: sqlite3.Connection, limit: int) -> list[Listed]:
    """The site's newest references, newest first, with those that no treatment has."""
    state = State(SqliteStorage(db))
    query = "SELECT key FROM state WHERE space = ? ORDER BY +rowid DESC LIMIT ?"
    rows = state.load(REFERENCES, keys := column(db, query, REFERENCES.name, limit))
    return [_listed(db, state, reference) for key in keys if (reference := rows[key])]


def entered_between(db: sqlite3.Connection, since: float, until: float) -> list[Listed]:
    """In the order in which they were first entered, by the gateway's clock."""
    state = State(SqliteStorage(db))
    found = (each for _, each in state.scan(REFERENCES) if since <= each.entries[0].at < until)
    return [_listed(db, state, each) for each in sorted(found, key=lambda each: each.entries[0].at)]


def still_needed(db: sqlite3.Connection, model: str) -> str:
    """Why a type of spectrometer gives no numbers yet, in words for a nurse."""
    references, treatments = shortfall(latest_pairs(State(SqliteStorage(db)), model))
    active = registry.active_version(db, model) is not None
    if references:
        more = f", from {_count(treatments, 'more treatment')}" if treatments else ""
        needed = f"Needs {_count(references, 'more reference')}{more}"
        return f"{needed}; its calibration is too inaccurate or cannot be loaded" if active else needed
    if active:
        return "Its calibration is too inaccurate or cannot be loaded; see Models"
    statuses = [each.status for each in registry.versions(db, model)]
    attempt = refits.attempts(db).get(model)
    if attempt and attempt.outcome == "failed":
        return "There are enough references, but the fit failed; see Models"
    if statuses and statuses[-1] == "rolled_back":
        return "Its calibration was rolled back; promote one, or add references for a new fit"
    if statuses and not (attempt and attempt.outcome == "running"):
        return "No calibration is active yet; promote one, or add references for a better fit"
    return "There are enough references, and a fit is due"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _listed(db: sqlite3.Connection, state: State, reference: Reference) -> Listed:
    key, line, patient_id = reference.owner or (None, reference.named_line, None)
    return Listed(
        reference.id, reference.revision, reference.treatment_id, key, line, patient_id, reference.at,
        reference.hct, reference.so2, reference.so2_unread, reference.entries[-1].by, reference.withdrawn,
        *_standing(db, state, reference), reference.estimate, reference.entries,
    )  # fmt: skip


def _standing(db: sqlite3.Connection, state: State, reference: Reference) -> tuple[Standing, str]:
    if reference.withdrawn:
        return "withdrawn", "Moved to another treatment." if reference.moved else "It is no longer used."
    if reference.offset is None:
        return "unpaired", _UNPAIRED[reference.unpaired] if reference.owner else "No treatment has this id."
    offset, key = state.get(OFFSETS, reference.offset), reference.pair_key
    model, _, line = reference.offset.partition("/")
    at, corrects = reference.times("hct")
    if dispute := excluding_dispute(state, model, Arrival(at, line, corrects)):
        if dispute.decision == "right":
            return "replaced", f"It is from before a change that {dispute.author} confirmed."
        if dispute.decision:
            return "doubted", f"Left out, with others of that time, by {dispute.author}."
        return "doubted", "The references of several lines disagree with the calibration; see Models."
    active = registry.active_version(db, model)
    if active is None:
        return "paired", "Kept for the first calibration."
    if offset is None or key not in offset.residuals:
        return "replaced", "Later references now set this line's offset."
    if offset.version != active or offset.used is None:
        return (
            "paired",
            "Kept for the calibration. The line's next reference will show whether it counts towards the offset.",
        )
    if (residual := offset.residuals[key]) is None:
        return "paired", "Kept for the calibration. The line had no number at the time of the draw."
    if key in offset.used:
        return "used", "It counts towards this line's offset."
    if key in offset.repeats:
        return "paired", "It looks like another reference entered again, so the two count as one."
    if abs(residual) > LARGEST_OFFSET:
        return (
            "doubted",
            f"Over {LARGEST_OFFSET} points from the line's reading, so it is not used. Check it.",
        )
    places = list(offset.residuals).index
    if key not in offset.doubted:
        return "replaced", "Later references now set this line's offset."
    if offset.used and places(key) < places(offset.used[-1]):
        return "doubted", "Other references disagree with it, so it is not used. Check it."
    return (
        "doubted",
        "Far from the line's reading, so it waits for a second reference that agrees. Check it, or draw another.",
    )
