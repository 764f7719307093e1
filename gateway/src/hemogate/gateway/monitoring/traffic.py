"""What is counted at each commit: inputs by outcome, their latency, and gaps in their numbering."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import Histogram, disable_created_metrics

from hemogate.gateway.intake.entries import Committed, Entry
from hemogate.gateway.monitoring.sequences import Sequence, seq_of
from hemogate.gateway.monitoring.series import PREFIX
from hemogate.gateway.store import devices
from hemogate.pipelines.measures import Measure, MetricValue

UNKNOWN_KIND = "unknown"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)

# With the time at which it was on disk.
Commit = tuple[Committed, float]


def _by_kind(name: str, text: str) -> Measure:
    return Measure(name, "counter", f"{text}, by input kind.", ("kind",))


INPUTS = _by_kind("inputs", "Inputs received, duplicates and rejects included")
RESULTS = _by_kind("results", "Inputs answered")
FAULTS = _by_kind("pipeline_faults", "Inputs rejected because hemogate itself failed on them")
_OUTCOMES = {
    "duplicate": _by_kind("duplicates", "Inputs dropped as duplicates"),
    "rejected": _by_kind("rejected", "Inputs rejected"),
    "isolated": _by_kind("isolated", "Simulated inputs in a real store, or real ones in a simulated store"),
}
_BY_KIND = (INPUTS, RESULTS, FAULTS, *_OUTCOMES.values())
COMMITS = Measure("commits", "counter", "Batches of inputs written to the store.")
DEVICE_INPUTS = Measure("device_inputs", "counter", "Inputs received from a device.", ("device",))
DEVICE_REJECTED = Measure("device_rejected", "counter", "Inputs of a device that were rejected.", ("device",))
SKIPPED = Measure("sequence_gaps", "counter", "Numbers that a device's seq skipped.", ("device",))
LATE = Measure("sequence_late", "counter", "Skipped numbers that arrived after all.", ("device",))


class Traffic:
    measures = (*_BY_KIND, COMMITS, DEVICE_INPUTS, DEVICE_REJECTED, SKIPPED, LATE)

    def __init__(self, kinds: Iterable[str]) -> None:
        self._kinds = set(kinds)
        self._sequences: dict[str, Sequence] = {}
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.latency = Histogram(
            f"{PREFIX}commit_latency_seconds",
            "From an input's arrival to its commit.",
            buckets=_BUCKETS,
            registry=None,
        )

    def zeros(self) -> Iterator[MetricValue]:
        return (
            (measure, (kind,), 0) for measure in _BY_KIND for kind in sorted({*self._kinds, UNKNOWN_KIND})
        )

    def resume(self, db: sqlite3.Connection) -> None:
        """Take up each device's numbering from the store, so that a loss during a restart is counted."""
        for device, payload in devices.last_payloads(db):
            if (seq := seq_of(payload)) is not None:
                self._sequences[device] = Sequence(seq)

    def tally(self, commits: list[Commit], on_sender: Callable[[str, str], None]) -> Iterator[MetricValue]:
        """`on_sender` is called with the kind and the device of accepted inputs."""
        answered = {out.result.body["id"] for committed, _ in commits for out in committed.results}
        groups: defaultdict[tuple[str, str, str, bool], int] = defaultdict(int)
        observe = self.latency.observe
        for committed, committed_at in commits:
            for entry in committed.entries:
                outcome: str = entry.outcome
                if outcome == "rejected":
                    yield FAULTS, (self._label(entry.kind),), entry.is_fault
                    outcome = "refused" if entry.is_refused_form else outcome
                groups[entry.kind, entry.device, outcome, entry.id in answered] += 1
                observe(committed_at - entry.received_at if committed_at > entry.received_at else 0)
                if outcome != "duplicate" and (skipped := self._follow(entry)):
                    yield (SKIPPED if skipped > 0 else LATE), (entry.device,), abs(skipped)
        yield COMMITS, (), sum(1 for committed, _ in commits if committed.entries)
        for (kind, device, outcome, has_answer), count in groups.items():
            if outcome == "accepted":
                on_sender(kind, device)
            label = (self._label(kind),)
            yield INPUTS, label, count
            yield DEVICE_INPUTS, (device,), count
            if outcome in _OUTCOMES:
                yield _OUTCOMES[outcome], label, count
            if outcome == "rejected":
                yield DEVICE_REJECTED, (device,), count
            elif has_answer and outcome in ("accepted", "isolated"):
                yield RESULTS, label, count

    def _label(self, kind: str) -> str:
        return kind if kind in self._kinds else UNKNOWN_KIND

    def _follow(self, entry: Entry) -> int:
        sequence = self._sequences.get(entry.device)
        if entry.input is not None:
            seq = entry.input.message.seq
        elif sequence is None:
            # An unreadable input may bear any device name, so it starts no numbering.
            return 0
        elif (seq := seq_of(entry.payload)) is None:
            # It did arrive, so it is no gap, whatever number it was meant to have.
            sequence.note_unreadable()
        if seq is None:
            return 0
        if sequence is None:
            sequence = self._sequences[entry.device] = Sequence(seq)
        return sequence.follow(seq)
