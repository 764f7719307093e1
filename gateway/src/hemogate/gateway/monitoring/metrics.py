"""The registry behind `/metrics`: the gateway's own measures, and those that the pipelines declare."""

import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

from hemogate.gateway.intake.entries import Committed
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.monitoring import gauges
from hemogate.gateway.monitoring.series import MAX_LABELLED_DEVICES, Series
from hemogate.gateway.monitoring.traffic import Commit, Traffic
from hemogate.gateway.refits.ledger import OUTCOMES
from hemogate.gateway.store import devices
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.measures import Measure, MetricValue
from hemogate.pipelines.messages import Result
from hemogate.pipelines.state import State

log = logging.getLogger(__name__)

# Commits are counted once this many of their inputs and results wait.
MAX_UNCOUNTED = 200

REFITS = Measure("refits", "counter", "Refits, by outcome.", ("model", "outcome"))
REFIT_TIME = Measure("refit_seconds", "counter", "Time spent on refits.", ("model",))
FAILURES = Measure("metric_failures", "counter", "Times that some metrics could not be worked out.")
STARTED = Measure("start_timestamp_seconds", "gauge", "When the gateway started.")
UNLABELLED = Measure("devices_unlabelled", "gauge", "Devices past the bound on labels.")


class Metrics(Collector):
    """It counts and is scraped on the event loop, so it needs no lock.

    Small commits are counted together, which costs a fraction of counting each. A scrape first counts those that wait.
    """

    def __init__(
        self,
        intake: Intake,
        db: sqlite3.Connection,
        analyzers: Iterable[str],
        sources: Sequence[partial[Iterator[MetricValue]]],
    ) -> None:
        """`analyzers` names the ASTM and HL7 devices. `sources` are the functions of `gauges`, with their arguments."""
        self._db, self._sources = db, sources
        pipelines = intake.engine.pipelines
        self._meters = [meter for pipeline in pipelines for meter in pipeline.meters]
        self._traffic = Traffic(intake.reader.kinds)
        declared = [measure for meter in self._meters for measure in meter.measures]
        counted = [*Traffic.measures, REFITS, REFIT_TIME, FAILURES, *declared]
        self._series = Series([*counted, *gauges.MEASURES, STARTED, UNLABELLED])
        self._started_at = time.time()
        self._senders: set[tuple[str, str]] = set()
        self._failed: set[str] = set()
        self._uncounted: list[Commit] = []
        self._backlog = 0

        self._series.start(counted)
        self._series.add(self._traffic.zeros())
        for name in (learner.name for pipeline in pipelines for learner in pipeline.learners):
            self._series.add(
                [(REFIT_TIME, (name,), 0), *((REFITS, (name, outcome), 0) for outcome in OUTCOMES)]
            )
        self._traffic.resume(db)
        for analyzer in analyzers:
            self._admit("cbc", analyzer)
        for seen in devices.latest(db, MAX_LABELLED_DEVICES):
            self._admit(seen.kind, seen.device)
        intake.listeners.append(self.note_commit)

        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        self._count()
        state = State(SqliteStorage(self._db))
        readings: list[MetricValue] = [(STARTED, (), self._started_at)]
        for source in self._sources:
            readings += self._guarded(source.func, *source.args)
        for meter in self._meters:
            readings += self._guarded(meter.read, state)
        # A device that has been silent since before the start may still have an alarm open.
        for measure, labels, _ in readings:
            if measure is gauges.LAST_INPUT:
                self._admit(labels[1], labels[0])
        readings.append(
            (UNLABELLED, (), len({device for _, device in self._senders} - self._series.labelled))
        )
        yield from self._series.families(readings)
        yield from self._traffic.latency.collect()

    def _admit(self, kind: str, device: str) -> None:
        if (kind, device) not in self._senders:
            self._senders.add((kind, device))
            own = [
                measure for meter in self._meters if meter.device_kind == kind for measure in meter.measures
            ]
            self._series.admit(device, [*Traffic.measures, *own])

    def note_commit(self, committed: Committed) -> None:
        if committed.entries or committed.results:
            self._uncounted.append((committed, time.time()))
            self._backlog += len(committed.entries) + len(committed.results)
            if self._backlog >= MAX_UNCOUNTED:
                self._count()

    def _count(self) -> None:
        commits, self._uncounted, self._backlog = self._uncounted, [], 0
        self._series.add(self._guarded(self._traffic.tally, commits, self._admit))
        results: defaultdict[str, list[Result]] = defaultdict(list)
        for committed, _ in commits:
            for out in committed.results:
                if "isolated" not in (result := out.result).body:
                    results[result.kind].append(result)
        for meter in self._meters:
            self._series.add(self._guarded(meter.tally, results))

    def count_refit(self, name: str, outcome: str, seconds: float) -> None:
        model = name.partition(":")[0]
        self._series.add([(REFITS, (model, outcome), 1), (REFIT_TIME, (model,), seconds)])

    def _guarded(self, source: Callable[..., Iterable[MetricValue]], *arguments: Any) -> list[MetricValue]:
        """A fault in one source must neither stop the stream nor hide the others' metrics."""
        try:
            return list(source(*arguments))
        except Exception as error:
            if (name := source.__qualname__) not in self._failed:
                self._failed.add(name)
                log.error("The metrics of %s are missing: %s", name, type(error).__name__)
            self._series.add([(FAILURES, (), 1)])
            return []
