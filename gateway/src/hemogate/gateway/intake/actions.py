"""People's decisions. Each is an input like any other, applied in the transaction that stores it."""

import sqlite3
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated

from msgspec import Meta

from hemogate.gateway.store import registry, worklist
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Identifier, Input, Message, OptionalIdentifier, Result, UnusableInput
from hemogate.pipelines.state import State

MAX_NOTE_LENGTH = 500


class Action(Message, kw_only=True):
    operator_only = True

    author: Identifier
    decided_at: datetime

    @property
    def time(self) -> datetime:
        return self.decided_at

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        """Carry it out and add it to the audit trail, or raise `UnusableInput`."""
        raise NotImplementedError


class _OnResult(Action, kw_only=True):
    result_id: Identifier
    sample_id: Identifier
    patient_id: OptionalIdentifier = None
    note: Annotated[str, Meta(max_length=MAX_NOTE_LENGTH)] = ""

    @property
    def ref(self) -> str:
        return self.sample_id

    @property
    def subject(self) -> str | None:
        return self.patient_id

    def item(self, db: sqlite3.Connection) -> int:
        query = "SELECT seq FROM inputs WHERE ref = ? AND id = ?"
        if (row := db.execute(query, (self.sample_id, self.result_id)).fetchone()) is None:
            raise UnusableInput("this result is not in the store")
        return int(row[0])


class Acknowledge(_OnResult, kw_only=True):
    """A person has seen a critical value. The note says who was told."""

    kind = "acknowledge"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if not worklist.acknowledge(db, self.item(db), self.author, now, self.note):
            raise UnusableInput("this result is not waiting to be acknowledged")
        registry.record(db, now, self.author, self.kind, self.result_id)


class Resolve(_OnResult, kw_only=True):
    """A hold, or a review that needs no smear, has been dealt with. The note says how."""

    kind = "resolve"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if not self.note.strip():
            raise UnusableInput("say what was done about this result")
        if not worklist.settle(db, self.item(db), self.author, now, self.note):
            raise UnusableInput("this result is not waiting to be resolved")
        registry.record(db, now, self.author, self.kind, self.result_id)


class _OnModel(Action, kw_only=True):
    model: Annotated[str, Meta(min_length=1, max_length=300)]
    version: Annotated[int, Meta(ge=1, lt=2**31)]

    @property
    def ref(self) -> str:
        return self.model


class Promote(_OnModel, kw_only=True):
    kind = "promote"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        registry.promote(db, self.model, self.version, self.author, now)


class Rollback(_OnModel, kw_only=True):
    """`version` is the one to withdraw, so that a second click does not undo two promotions."""

    kind = "rollback"

    def apply(self, db: sqlite3.Connection, now: float) -> None:
        if registry.active_version(db, self.model) != self.version:
            raise UnusableInput(f"version {self.version} of {self.model!r} is not the active one")
        registry.rollback(db, self.model, self.author, now)


class Actions(Pipeline):
    """Answers each action with an `action` result, so that other systems can follow what was decided."""

    messages = (Acknowledge, Resolve, Promote, Rollback)
    tables = ()
    learners = ()

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def process(self, batch: Sequence[Input[Message]], state: State, models: Models) -> Iterator[Result]:
        # The engine runs a failed batch again in halves, so it must leave nothing behind.
        self._db.execute("SAVEPOINT actions")
        try:
            results = list(map(self._apply, batch))
        except Exception:
            self._db.execute("ROLLBACK TO actions")
            raise
        finally:
            self._db.execute("RELEASE actions")
        return iter(results)

    def _apply(self, item: Input[Message]) -> Result:
        action = item.message
        assert isinstance(action, Action)
        action.apply(self._db, item.received_at)
        fields = {name: getattr(action, name) for name in action.__struct_fields__}
        del fields["seq"], fields["simulated"]
        return Result("action", item.device, {"id": item.id, "action": action.kind, **fields}, item)
