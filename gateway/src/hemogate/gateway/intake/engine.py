"""The one transaction that every input goes through, live or from a file."""

import logging
import sqlite3
import traceback
from collections.abc import Sequence
from operator import attrgetter

from msgspec import json

from hemogate.gateway.intake.actions import Action, Actions
from hemogate.gateway.intake.entries import Committed, Entry, Outgoing
from hemogate.gateway.intake.models import ModelCache
from hemogate.gateway.store import devices, journal, worklist
from hemogate.gateway.store.database import settle_simulated, transaction
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Result, UnusableInput
from hemogate.pipelines.state import State

log = logging.getLogger(__name__)

_encode = json.Encoder().encode


class Engine:
    """Owns the writing connection. One thread at a time may use it."""

    def __init__(self, db: sqlite3.Connection, pipelines: Sequence[Pipeline]) -> None:
        self.db = db
        self.pipelines = pipelines
        self.models = ModelCache(db, pipelines)
        self._storage = SqliteStorage(db)
        self._actions = Actions(db)
        self.kinds = [kind for each in (*pipelines, self._actions) for kind in each.messages]
        self._pipeline_of = {kind.kind: pipeline for pipeline in pipelines for kind in pipeline.messages}

    def commit(self, entries: list[Entry], now: float) -> Committed:
        """Put a batch's inputs, results and state on disk, or none of them. Acknowledge only afterwards."""
        results: list[Outgoing] = []
        with transaction(self.db):
            models = self.models.current()
            routes = self._route(self._drop_duplicates(entries))
            for pipeline, own in routes.items():
                if pipeline is not None:
                    results += self._process(pipeline, own, models, now)
                else:
                    answers = [result for entry in own for result in self._answer_apart(entry)]
                    results += self._record(own, answers, now)
        if self._actions in routes:
            self.models.reload()
        results.sort(key=attrgetter("input_seq"))
        return Committed(entries, results)

    def tick(self, now: float) -> Committed:
        """Commit what follows from time passing."""
        results: list[Outgoing] = []
        with transaction(self.db):
            self.models.current()
            for pipeline in self.pipelines:
                state = State(self._storage)
                try:
                    own = [
                        Outgoing(result, _encode(result.body), None) for result in pipeline.tick(now, state)
                    ]
                    self._storage.write(state)
                except Exception as error:
                    if _is_store_failure(error):
                        raise
                    log_fault("A pipeline", error)
                    continue
                results += own
            journal.add_results(self.db, results, now)
        return Committed([], results)

    def _drop_duplicates(self, entries: list[Entry]) -> list[Entry]:
        """Number the new entries, and mark the others."""
        new: list[Entry] = []
        first, known = journal.next_input(self.db), journal.find_inputs(self.db, entries)
        for entry in entries:
            if entry.id in known:
                entry.seq, entry.outcome = known[entry.id], "duplicate"
            else:
                entry.seq = known[entry.id] = first + len(new)
                entry.outcome = "accepted" if entry.input else "rejected"
                new.append(entry)
        return new

    def _route(self, entries: list[Entry]) -> dict[Pipeline | None, list[Entry]]:
        """Each pipeline's entries, in order. Under None are those that may touch no state."""
        routes: dict[Pipeline | None, list[Entry]] = {}
        simulated = None
        for entry in entries:
            pipeline: Pipeline | None = None
            if entry.input is not None and isinstance(entry.input.message, Action):
                pipeline = self._actions
            elif entry.input is not None:
                if simulated is None:
                    simulated = settle_simulated(self.db, entry.input.message.simulated)
                if entry.input.message.simulated == simulated:
                    pipeline = self._pipeline_of[entry.kind]
                else:
                    entry.outcome = "isolated"
            routes.setdefault(pipeline, []).append(entry)
        return routes

    def _process(
        self, pipeline: Pipeline, entries: list[Entry], models: Models, now: float
    ) -> list[Outgoing]:
        """Run a pipeline and store what it made. If it raises, halve the batch until the cause is alone."""
        state = State(self._storage)
        try:
            results = _run(pipeline, entries, state, models)
            self._storage.write(state)
        except Exception as error:
            if _is_store_failure(error):
                raise
            if len(entries) == 1:
                return self._record(entries, [_fault(entries[0], error)], now)
            halves = entries[: len(entries) // 2], entries[len(entries) // 2 :]
            return [result for half in halves for result in self._process(pipeline, half, models, now)]
        return self._record(entries, results, now)

    def _answer_apart(self, entry: Entry) -> list[Outgoing]:
        """Reject an unreadable entry, or answer an isolated one with no state and no models."""
        if entry.input is None:
            return [_rejection(entry)]
        try:
            return _run(self._pipeline_of[entry.kind], [entry], State(), Models())
        except Exception as error:
            return [_fault(entry, error)]

    def _record(self, entries: list[Entry], results: list[Outgoing], now: float) -> list[Outgoing]:
        journal.add_inputs(self.db, entries)
        journal.add_results(self.db, results, now)
        worklist.note(self.db, entries, results)
        devices.note(self.db, entries)
        return results


def _run(pipeline: Pipeline, entries: list[Entry], state: State, models: Models) -> list[Outgoing]:
    by_id = {entry.id: entry for entry in entries}
    results = []
    for result in pipeline.process([entry.input for entry in entries if entry.input], state, models):
        assert result.source is not None
        entry = by_id[result.source.id]
        if result.source.message.simulated:
            result.body["simulated"] = True
        if entry.outcome == "isolated":
            result.body["isolated"] = True
        state.yielded.append(result)
        results.append(Outgoing(result, _encode(result.body), entry.seq))
    return results


def _is_store_failure(error: Exception) -> bool:
    """A full, locked or damaged store, as against a statement that one message made fail."""
    return isinstance(error, sqlite3.OperationalError) or type(error) is sqlite3.DatabaseError


def _rejection(entry: Entry) -> Outgoing:
    entry.outcome = "rejected"
    body = {"id": entry.id, "reason": entry.reason, "kind": entry.kind}
    return Outgoing(Result("rejected", entry.device, body), _encode(body), entry.seq)


def _fault(entry: Entry, error: Exception) -> Outgoing:
    """Reject the entry that made its pipeline raise. `UnusableInput` is a pipeline's way to refuse one."""
    if isinstance(error, UnusableInput):
        entry.reason = str(error)
    else:
        log_fault("A pipeline", error)
        entry.reason = f"hemogate failed on this message ({type(error).__name__}); it is stored"
    return _rejection(entry)


def log_fault(where: str, error: Exception) -> None:
    # The exception's text is left out, since it may quote a patient's data.
    log.error(
        "%s raised %s at\n%s", where, type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
