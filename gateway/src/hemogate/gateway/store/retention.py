"""Dropping what is past its time, in steps small enough to run between batches."""

import sqlite3
from collections.abc import Iterator, Sequence

from hemogate.gateway.store import outbox, reports, thinning, viewings
from hemogate.gateway.store.clock import Clock
from hemogate.gateway.store.database import transaction
from hemogate.gateway.store.removal import inputs_of, remove_inputs, remove_results, remove_specimens
from hemogate.gateway.store.rows import LISTED, as_list
from hemogate.gateway.store.settings import FRAME_DAYS, RetentionSettings
from hemogate.pipelines.catalogue import LABEL_KINDS
from hemogate.pipelines.specimens.identity import DAY
from hemogate.pipelines.specimens.record import QUEUES

STEP_ROWS = 200
# Treatment ids recur, so a reference only keeps the treatment's messages that arrived this near to it.
_REFERENCE_REACH = 30 * DAY
_ALL = 2**62
_UNSENT = "(results.seq > :sent OR results.seq IN (SELECT result FROM broker_refusals))"

# An input of no tube: a frame, a treatment's message, a control, or a rejection.
_DROPPABLE_INPUTS = f"""
    SELECT seq FROM inputs AS old WHERE seq IN (SELECT value FROM json_each(:expired))
    AND NOT EXISTS (SELECT 1 FROM results WHERE input = old.seq AND {_UNSENT})
    AND (outcome != 'accepted' OR kind IN (SELECT value FROM json_each(:frames)) OR NOT EXISTS (
        SELECT 1 FROM inputs WHERE ref = old.ref AND kind IN (SELECT value FROM json_each(:labels))
        AND specimen IS NULL AND outcome = 'accepted' AND abs(received_at - old.received_at) < {_REFERENCE_REACH}
    ))"""
# A tube that waits for a person, for the broker or for the LIS is kept, however old it is.
# An order that was never run has no result to lose, so it expires.
_DROPPABLE_TUBES = f"""
    SELECT id, kind, touched_at FROM specimens WHERE id IN (SELECT value FROM json_each(:tubes))
    AND NOT labelled AND (queue IS NULL OR queue = {QUEUES.index("overdue")}) AND referred_at IS NULL
    AND NOT EXISTS (
        SELECT 1 FROM inputs JOIN results ON input = inputs.seq WHERE specimen = specimens.id AND {_UNSENT})
    AND NOT EXISTS (
        SELECT 1 FROM reports WHERE specimen = specimens.id
        AND (seq > :reported OR seq IN (SELECT report FROM lis_refusals)))"""


def sweep(
    db: sqlite3.Connection, settings: RetentionSettings, destinations: Sequence[str], now: float
) -> Iterator[int]:
    """One pass over the store. Each step is a transaction, and yields how many rows it dropped."""
    clock = note_time(db, settings, now)
    positions = {destination: outbox.position(db, destination) for destination in destinations}
    reported = positions.pop(reports.DESTINATION, _ALL)
    sent = min(positions.values(), default=_ALL)
    yield from _sweep_inputs(db, settings, sent, reported, clock, now)
    yield from _sweep_lone_results(db, sent, clock, settings.days)
    yield from _sweep_state(db, clock, settings.days)
    yield from _sweep_viewings(db, clock, settings.viewing_days or settings.days, now)


def note_time(db: sqlite3.Connection, settings: RetentionSettings, now: float) -> Clock:
    with transaction(db):
        return Clock(db, now, max(DAY, 2 * settings.interval_seconds))


def _sweep_inputs(
    db: sqlite3.Connection, settings: RetentionSettings, sent: int, reported: int, clock: Clock, now: float
) -> Iterator[int]:
    def is_due(kind: str, stamp: float) -> bool:
        return clock.is_older(stamp, settings.days_by_kind.get(kind, settings.days))

    youngest = now - min(settings.days, *settings.days_by_kind.values()) * DAY
    fixed = {
        "sent": sent,
        "reported": reported,
        "frames": as_list(FRAME_DAYS),
        "labels": as_list(LABEL_KINDS),
    }
    query, after = "SELECT seq, kind, received_at, specimen FROM inputs WHERE seq > ? ORDER BY seq LIMIT ?", 0
    while rows := db.execute(query, (after, STEP_ROWS)).fetchall():
        count = 0
        if expired := [(seq, tube) for seq, kind, received_at, tube in rows if is_due(kind, received_at)]:
            with transaction(db):
                lone = as_list(seq for seq, tube in expired if tube is None)
                dropped = [seq for (seq,) in db.execute(_DROPPABLE_INPUTS, fixed | {"expired": lone})]
                # A tube's age counts from the last thing that happened to it.
                done = db.execute(
                    _DROPPABLE_TUBES, fixed | {"tubes": as_list({tube for _, tube in expired if tube})}
                )
                old = [id for id, kind, touched_at in done.fetchall() if is_due(kind, touched_at)]
                _keep_alarms(db, dropped + inputs_of(db, old))
                remove_inputs(db, dropped)
                thinning.note_tubes(db, old)
                count = len(dropped) + remove_specimens(db, old)
        yield count
        # Inputs are in order of arrival, apart from any that a wrong clock dated.
        if all(youngest <= received_at <= now for _, _, received_at, _ in rows):
            return
        after = rows[-1][0]


def _keep_alarms(db: sqlite3.Connection, inputs: list[int]) -> None:
    """Detach the inputs' alarms, so that they stay for `days`. Their answers and reports go with them."""
    db.execute(
        f"""UPDATE results SET input = NULL WHERE input IN {LISTED} AND kind != 'report'
            AND seq > (SELECT min(seq) FROM results AS answer WHERE answer.input = results.input)""",
        (as_list(inputs),),
    )


def _sweep_lone_results(db: sqlite3.Connection, sent: int, clock: Clock, days: float) -> Iterator[int]:
    query = f"""SELECT seq, made_at FROM results WHERE input IS NULL AND seq > ? AND seq <= ?
                AND seq NOT IN (SELECT result FROM broker_refusals) ORDER BY seq LIMIT {STEP_ROWS}"""
    after = 0
    while rows := db.execute(query, (after, sent)).fetchall():
        if expired := [seq for seq, made_at in rows if clock.is_older(made_at, days)]:
            with transaction(db):
                remove_results(db, expired)
        yield len(expired)
        after = rows[-1][0]


def _sweep_state(db: sqlite3.Connection, clock: Clock, days: float) -> Iterator[int]:
    query, after = "SELECT rowid, touched_at FROM state WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
    while rows := db.execute(query, (after, STEP_ROWS)).fetchall():
        if expired := [row for row, at in rows if at is not None and clock.is_older(at, days)]:
            with transaction(db):
                thinning.note_state(db, expired)
                db.execute(f"DELETE FROM state WHERE rowid IN {LISTED}", (as_list(expired),))
        yield len(expired)
        after = rows[-1][0]


def _sweep_viewings(db: sqlite3.Connection, clock: Clock, days: float, now: float) -> Iterator[int]:
    query = "SELECT at, rowid FROM viewings WHERE (at, rowid) > (?, ?) ORDER BY at, rowid LIMIT ?"
    after: tuple[float, int] = (-_ALL, 0)
    while rows := db.execute(query, (*after, STEP_ROWS)).fetchall():
        if expired := [row for at, row in rows if clock.is_older(at, days)]:
            viewings.remove(db, expired)
        yield len(expired)
        after = rows[-1]
        # Skip the viewings that are too young to expire, and go on with any that a wrong clock dated ahead.
        if not expired and now - days * DAY <= after[0] < now:
            after = (now, 0)
