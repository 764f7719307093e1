"""Disputes over a model's labels. Functions that write run in the caller's transaction."""

import sqlite3
from typing import NamedTuple

from hemogate.gateway.store import refits, registry
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.learning import disputes
from hemogate.pipelines.learning.disputes import DISPUTES, Decision, Dispute
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.state import State


class Listed(NamedTuple):
    """`number` counts the model's disputes from 1."""

    model: str
    number: int
    dispute: Dispute


def listed(db: sqlite3.Connection) -> list[Listed]:
    """By model, oldest first."""
    found = State(SqliteStorage(db)).scan(DISPUTES)
    return [Listed(model, *each) for model, own in found for each in enumerate(own.all, 1)]


def still_open(db: sqlite3.Connection) -> list[Listed]:
    return [each for each in listed(db) if not (each.dispute.decision or each.dispute.reopened_as)]


def revision(db: sqlite3.Connection, model: str) -> int:
    return disputes.disputes_of(State(SqliteStorage(db)), model).revision


def add(db: sqlite3.Connection, model: str, dispute: Dispute, now: float) -> None:
    """Any proposed version is withdrawn, since it may rest on the disputed labels."""
    state = State(storage := SqliteStorage(db))
    disputes.open_dispute(state, model, dispute, now)
    storage.write(state)
    registry.withdraw_proposal(db, model)


def decide(
    db: sqlite3.Connection, model: str, number: int, decision: Decision, author: str, reason: str, now: float
) -> None:
    state = State(storage := SqliteStorage(db))
    disputes.decide(state, model, number, decision, author, reason, now)
    storage.write(state)
    refits.finish(db, model, "waiting", "the dispute is decided, and a refit is due")
    registry.record(db, now, author, f"labels-{decision}", f"{model} {number}")


def reopen(db: sqlite3.Connection, model: str, number: int, author: str, now: float) -> None:
    """Take back a decision. An active version that learned from its labels must be rolled back first."""
    state = State(storage := SqliteStorage(db))
    dispute, active = disputes.decided(state, model, number), registry.active_version(db, model)
    if (
        dispute.decision == "right"
        and active
        and registry.refitted_since(db, model, active, dispute.decided_at)
    ):
        raise UnusableInput(
            f"version {active} of {model!r} has learned from these labels; roll it back first"
        )
    disputes.reopen(state, model, number)
    storage.write(state)
    registry.withdraw_proposal(db, model)
    refits.finish(db, model, "disputed", dispute.finding)
    registry.record(db, now, author, "labels-reopen", f"{model} {number}")


def undone_by(db: sqlite3.Connection, model: str, version: int | None) -> Listed | None:
    """The first decision that going back to `version` would undo, or None.

    It is a shift in the labels of all sources that a person found right, and that the active version has learned
    from and `version` has not. The caller reopens it. Otherwise the lines' offsets would keep applying the shift,
    and the next refit would bring it back.
    """
    active = registry.active_version(db, model)
    if active is None or (version or 0) > active:
        return None
    for each in listed(db):
        dispute = each.dispute
        if (
            (each.model, dispute.decision, dispute.source, dispute.reopened_as)
            == (model, "right", None, None)
            and registry.refitted_since(db, model, active, dispute.decided_at)
            and not (version and registry.refitted_since(db, model, version, dispute.decided_at))
        ):
            return each
    return None
