"""Decisions about models and settings. Each is an input, applied in the transaction that stores it."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from hemogate.gateway.store import disputes, registry, settings_history
from hemogate.gateway.store.database import savepoint
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.learning.disputes import Decision
from hemogate.pipelines.messages import Action, Input, Result, UnusableInput
from hemogate.pipelines.state import State


class _AboutModel(Action, kw_only=True):
    model: Annotated[str, Meta(min_length=1, max_length=300)]

    @property
    def ref(self) -> str:
        return self.model


class Promote(_AboutModel, kw_only=True):
    kind = "promote"

    version: Annotated[int, Meta(ge=1, lt=2**31)]

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        """Carry it out and add it to the audit trail, or raise `UnusableInput`."""
        undone = disputes.undone_by(db, self.model, self.version)
        registry.promote(db, self.model, self.version, self.author, now)
        if undone:
            disputes.reopen(db, self.model, undone.number, self.author, now)


class Rollback(Promote, kw_only=True):
    """`version` is the one to withdraw, so that a second click does not undo two promotions."""

    kind = "rollback"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if registry.active_version(db, self.model) != self.version:
            raise UnusableInput(f"version {self.version} of {self.model!r} is not the active one")
        undone = disputes.undone_by(
            db, self.model, registry.restored_by_rollback(db, self.model, self.version)
        )
        registry.rollback(db, self.model, self.author, now)
        if undone:
            disputes.reopen(db, self.model, undone.number, self.author, now)


class _AboutDispute(_AboutModel, kw_only=True):
    dispute: Annotated[int, Meta(ge=1, lt=2**31)]
    reason: Annotated[str, Meta(max_length=2000)] = ""


class LabelsReopen(_AboutDispute, kw_only=True):
    """Take back the decision on a dispute over labels."""

    kind = "labels-reopen"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        disputes.reopen(db, self.model, self.dispute, self.author, now)


class LabelsWrong(_AboutDispute, kw_only=True):
    """The disputed labels are left out."""

    kind = "labels-wrong"
    decision: ClassVar[Decision] = "wrong"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        disputes.decide(db, self.model, self.dispute, self.decision, self.author, self.reason, now)


class LabelsRight(LabelsWrong, kw_only=True):
    """The disputed labels show a real change. Models learn from them, and no longer from earlier ones."""

    kind = "labels-right"
    decision: ClassVar[Decision] = "right"


class SettingsValidated(Action, kw_only=True):
    """`version` is a count's `models.limits`."""

    kind = "settings-validated"

    version: Annotated[int, Meta(ge=0, lt=2**31)]
    note: Annotated[str, Meta(max_length=500)]
    withdrawn: bool = False

    @property
    def ref(self) -> str:
        return f"settings {self.version}"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if not self.note.strip():
            raise UnusableInput("say in the `note` where the signed report is kept, or why it is withdrawn")
        entry = settings_history.Entry(now, self.author.strip(), self.note.strip(), not self.withdrawn)
        settings_history.add_entry(db, self.version, entry)


class ModelDecisions(Pipeline):
    """Answers each action with an `action` result, so that other systems can follow what was decided."""

    messages = (Promote, Rollback, LabelsWrong, LabelsRight, LabelsReopen, SettingsValidated)
    tables = ()
    learners = ()

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        # The engine runs a failed batch again in halves, so it must leave nothing behind.
        with savepoint(self._db):
            for item in batch:
                item.message.apply(self._db, item.received_at)
        return (Result("action", item.device, item.message.published(item.id), item) for item in batch)
