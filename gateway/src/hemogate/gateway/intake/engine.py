"""The one transaction that every input goes through, live or from a file."""

import logging
import sqlite3
import traceback
from collections.abc import Collection, Sequence
from datetime import tzinfo
from functools import partial
from itertools import groupby

from msgspec import json

from hemogate.gateway.intake import repeats
from hemogate.gateway.intake.actions import ModelDecisions
from hemogate.gateway.intake.entries import Committed, Entry, Outgoing
from hemogate.gateway.intake.models import ModelCache
from hemogate.gateway.store import devices, journal, registry
from hemogate.gateway.store.database import is_scratch, settle_simulated, transaction
from hemogate.gateway.store.specimens import SqliteSpecimens
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Result, StaleRevision, UnusableInput
from hemogate.pipelines.specimens.rack import Rack
from hemogate.pipelines.state import State

log = logging.getLogger(__name__)

_encode = json.Encoder().encode


class Engine:
    """Owns the writing connection. One thread at a time may use it."""

    def __init__(
        self, db: sqlite3.Connection, pipelines: Sequence[Pipeline], zone: tzinfo | None = None
    ) -> None:
        self.db = db
        self.pipelines = pipelines
        self.models = ModelCache(db, pipelines)
        self._zone = zone
        self._scratch = is_scratch(db)
        self._storage, self._specimens = SqliteStorage(db), SqliteSpecimens(db)
        self._model_decisions = ModelDecisions(db)
        all_pipelines = (*pipelines, self._model_decisions)
        self.kinds = [kind for each in all_pipelines for kind in each.messages]
        self._pipeline_of = {kind.kind: each for each in all_pipelines for kind in each.messages}

    def commit(self, entries: list[Entry], now: float) -> Committed:
        """Put a batch's inputs, results and state on disk, or none of them. Acknowledge only afterwards.

        Inputs are applied in their order of arrival. Only neighbours for one pipeline run together.
        """
        results: list[Outgoing] = []
        models_changed = False
        try:
            with transaction(self.db):
                self.models.current()
                new = self._drop_duplicates(entries)
                self._isolate(new)
                for (pipeline, _), neighbours in groupby(new, key=self._route):
                    own = list(neighbours)
                    if pipeline is None:
                        results += self._record(own, list(map(_rejection, own)), now)
                    else:
                        results += self._process(pipeline, own, now)
                    if pipeline is self._model_decisions:
                        models_changed = True
                        self.models.reload()
        except sqlite3.Error:
            if models_changed:
                self.models.reload()
            raise
        return Committed(entries, results)

    def tick(self, now: float, queued: Collection[tuple[str, str]] = ()) -> Committed:
        """Commit what follows from time passing. `queued` has the kind and device of each input that waits."""
        results: list[Outgoing] = []
        with transaction(self.db):
            self.models.current()
            for pipeline in self.pipelines:
                state = State(self._storage, Rack(self._specimens, self._zone))
                state.queued = queued
                try:
                    own = [
                        Outgoing(result, _encode(result.body), None) for result in pipeline.tick(now, state)
                    ]
                    self._specimens.write(state.rack, partial(self._storage.write, state))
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
            if entry.id in known and not (known[entry.id] and repeats.renew(self.db, entry, new)):
                entry.seq, entry.outcome = known[entry.id], "duplicate"
            else:
                entry.seq = known[entry.id] = first + len(new)
                # Reset both, since this may be a retry of a batch that the store failed on.
                entry.outcome, entry.specimen = "accepted" if entry.input else "rejected", None
                new.append(entry)
        return new

    def _isolate(self, entries: list[Entry]) -> None:
        """Mark simulated data in a real store, and the reverse."""
        simulated = None
        for entry in entries:
            if entry.input is not None and entry.input.message.role != "action":
                if simulated is None:
                    # A data folder is real unless it was declared simulated. A scratch store follows its file.
                    simulated = settle_simulated(self.db, self._scratch and entry.input.message.simulated)
                if entry.input.message.simulated != simulated:
                    entry.outcome = "isolated"

    def _route(self, entry: Entry) -> tuple[Pipeline | None, str | None]:
        """An unreadable entry has no pipeline. An isolated one runs alone, so that it shares no state."""
        if entry.input is None:
            return None, None
        return self._pipeline_of[entry.kind], entry.id if entry.outcome == "isolated" else None

    def _process(self, pipeline: Pipeline, entries: list[Entry], now: float) -> list[Outgoing]:
        """Run a pipeline and store what it made. If it raises, halve the batch until the cause is alone.

        An isolated entry has its tube, but no other state and no models.
        """
        isolated = entries[0].outcome == "isolated"
        state = State(None if isolated else self._storage, Rack(self._specimens, self._zone, isolated))
        try:
            results = _run(pipeline, entries, state, Models() if isolated else self.models.models)
            self._specimens.write(state.rack, lambda: None if isolated else self._storage.write(state))
        except Exception as error:
            if _is_store_failure(error):
                raise
            if len(entries) == 1:
                return self._record(entries, [_fault(entries[0], error)], now)
            halves = entries[: len(entries) // 2], entries[len(entries) // 2 :]
            return [result for half in halves for result in self._process(pipeline, half, now)]
        for entry in entries:
            entry.specimen = state.rack.links.get(entry.id)
        if pipeline is not self._model_decisions:
            self._audit(results)
        return self._record(entries, results, now)

    def _audit(self, results: list[Outgoing]) -> None:
        """The audit trail never expires, so it names a tube by its latest run's id, and a treatment by its record."""
        for out in results:
            if out.result.kind == "action" and (item := out.result.source):
                body = out.result.body
                target = body.get("audit") or body.get("result_id") or item.message.ref
                registry.record(self.db, item.received_at, body["author"], body["action"], target)

    def _record(self, entries: list[Entry], results: list[Outgoing], now: float) -> list[Outgoing]:
        journal.add_inputs(self.db, entries)
        journal.add_results(self.db, results, now)
        devices.note(self.db, entries)
        return results


def _run(pipeline: Pipeline, entries: list[Entry], state: State, models: Models) -> list[Outgoing]:
    by_id = {entry.id: entry for entry in entries}
    state.inputs = {entry.id: entry.input for entry in entries if entry.input}
    results = []
    for result in pipeline.process(list(state.inputs.values()), state, models):
        assert result.source is not None
        entry = by_id[result.source.id]
        # A report is simulated if its tube is, whatever message caused it.
        if result.source.message.simulated and result.kind != "report":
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
    body: dict[str, object] = {"id": entry.id, "reason": entry.reason, "kind": entry.kind}
    if entry.is_refused_form:
        body["form"] = True
    return Outgoing(Result("rejected", entry.device, body), _encode(body), entry.seq)


def _fault(entry: Entry, error: Exception) -> Outgoing:
    """Reject the entry that made its pipeline raise. `UnusableInput` is a pipeline's way to refuse one."""
    if isinstance(error, UnusableInput):
        entry.reason, entry.stale = str(error), isinstance(error, StaleRevision)
    else:
        log_fault("A pipeline", error)
        entry.reason = f"hemogate failed on this message ({type(error).__name__}); it is stored"
        entry.failed = True
    return _rejection(entry)


def log_fault(where: str, error: Exception) -> None:
    # The exception's text is left out, since it may quote a patient's data.
    log.error(
        "%s raised %s at\n%s", where, type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
