"""Prometheus metrics. No label ever names a patient or a sample."""

import time
from collections import Counter as Tally

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from hemogate.gateway.intake.entries import Committed
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.refits.ledger import OUTCOMES
from hemogate.gateway.refits.scheduler import Scheduler


class Metrics:
    def __init__(self, intake: Intake, scheduler: Scheduler) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._kinds = set(intake.reader.kinds)

        def by_kind(name: str, text: str) -> Counter:
            counter = Counter(f"hemogate_{name}", f"{text}, by input kind.", ["kind"], registry=registry)
            for kind in (*self._kinds, "unknown"):
                counter.labels(kind)
            return counter

        self._inputs = by_kind("inputs", "Inputs received, duplicates and rejects included")
        self._results = by_kind("results", "Inputs answered")
        self._outcomes = {
            "duplicate": by_kind("duplicates", "Inputs dropped as duplicates"),
            "rejected": by_kind("rejected", "Inputs rejected"),
        }
        self._latency = Histogram(
            "hemogate_commit_latency_seconds", "From a batch's first input to its commit.", registry=registry
        )
        self._refits = Counter(
            "hemogate_refits", "Refits, by outcome.", ["model", "outcome"], registry=registry
        )
        for pipeline in intake.engine.pipelines:
            for learner in pipeline.learners:
                for outcome in OUTCOMES:
                    self._refits.labels(learner.name, outcome)
        intake.listeners.append(self._count)
        scheduler.listeners.append(
            lambda name, outcome, _: self._refits.labels(name.partition(":")[0], outcome).inc()
        )

    def _count(self, committed: Committed) -> None:
        answered = {result.input_seq for result in committed.results}
        tally = Tally((entry.kind, entry.outcome, entry.seq in answered) for entry in committed.entries)
        for (kind, outcome, has_answer), count in tally.items():
            label = kind if kind in self._kinds else "unknown"
            self._inputs.labels(label).inc(count)
            if outcome in self._outcomes:
                self._outcomes[outcome].labels(label).inc(count)
            elif has_answer:
                self._results.labels(label).inc(count)
        if committed.entries:
            self._latency.observe(time.time() - committed.entries[0].received_at)
