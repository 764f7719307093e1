"""The gateway's own condition, read when Prometheus asks."""

import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from platform import python_version

from hemogate.gateway.health import Health
from hemogate.gateway.intake.engine import Engine
from hemogate.gateway.monitoring.links import Links
from hemogate.gateway.store import devices, disputes, outbox, refusals, registry, worklist
from hemogate.gateway.store.database import FILE_NAME, is_simulated
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.measures import Measure, MetricValue
from hemogate.pipelines.state import EXAMPLES, State

_VERSIONS = version("hemogate"), python_version()

BUILD = Measure("build_info", "gauge", "Always 1.", ("site", "version", "python"))
HEALTHY = Measure("healthy", "gauge", "1 unless the worker is stuck.")
READY = Measure("ready", "gauge", "1 while inputs can be received and stored.")
CONNECTED = Measure("broker_connected", "gauge", "1 while subscribed at the broker.")
BLOCKED = Measure("broker_blocked", "gauge", "1 while the broker withholds inputs or takes no result.")
UNHEARD = Measure("results_unheard", "counter", "Results for which the broker had no subscriber.")
SET_ASIDE = Measure("broker_refusals", "gauge", "Results that the broker refused, and that are set aside.")
LIS_CONNECTED = Measure("lis_connected", "gauge", "1 while the LIS takes connections and answers.")
CONNECTIONS = Measure("broker_connections", "counter", "Connections made to the broker.")
SESSIONS_LOST = Measure(
    "broker_sessions_lost", "counter", "Times the broker forgot what it held for the gateway."
)
DROPPED = Measure(
    "broker_dropped_messages", "counter", "Messages that the broker says it dropped, for any client."
)
LINKS = Measure("analyzer_connections", "gauge", "Open ASTM and HL7 connections.", ("device", "mode"))
TURNED_AWAY = Measure("analyzer_connections_refused", "counter", "Peers turned away.", ("device", "reason"))
WRITABLE = Measure("store_writable", "gauge", "0 while writes to the store fail.")
SIMULATED = Measure("store_simulated", "gauge", "1 if the store learns from simulated data.")
SIZE = Measure("store_size_bytes", "gauge", "The size of the store and its log.")
FREE = Measure("store_free_bytes", "gauge", "Room left on the store's disk.")
DEPTH = Measure(
    "outbox_depth", "gauge", "Results, or reports for the LIS, that are not confirmed.", ("destination",)
)
AGE = Measure("outbox_age_seconds", "gauge", "How long the oldest tube has waited.", ("destination",))
REFUSALS = Measure("lis_refusals", "gauge", "Reports that the LIS did not take, and that are set aside.")
WAITING = Measure("worklist_items", "gauge", "Tubes that wait for a person.", ("queue",))
UNMATCHED = Measure("labels_unmatched", "gauge", "Labels of the last day that have found no tube.")
WAIT = Measure("worklist_wait_seconds", "gauge", "How long the oldest of them has waited.", ("queue",))
CRITICAL_AGE = Measure("critical_wait_seconds", "gauge", "How long the oldest open critical has waited.")
LAST_INPUT = Measure(
    "device_last_input_timestamp_seconds",
    "gauge",
    "When its latest accepted input arrived.",
    ("device", "kind"),
)
CLOCK_OFFSET = Measure(
    "device_clock_offset_seconds", "gauge", "That input's arrival less its own time.", ("device", "kind")
)
VERSION = Measure(
    "model_version", "gauge", "The active or proposed version; 0 for none.", ("model", "status")
)
CREATED = Measure(
    "model_created_timestamp_seconds", "gauge", "When the active version was fitted.", ("model",)
)
SCORE = Measure("model_score", "gauge", "The active version's held-out scores.", ("model", "score"))
DAMAGED = Measure(
    "model_damaged", "gauge", "1 if a version that should be serving does not load.", ("model",)
)
DISPUTED = Measure(
    "model_labels_disputed", "gauge", "1 while its labels disagree with it and wait for a person.", ("model",)
)
TRAINING = Measure("model_examples", "gauge", "Training examples offered so far.", ("model",))

MEASURES = (
    BUILD, HEALTHY, READY, CONNECTED, CONNECTIONS, SESSIONS_LOST, DROPPED, LINKS, TURNED_AWAY,
    WRITABLE, SIMULATED, SIZE, FREE,
    DEPTH, AGE, REFUSALS, BLOCKED, UNHEARD, SET_ASIDE, LIS_CONNECTED,
    WAITING, UNMATCHED, WAIT, CRITICAL_AGE, LAST_INPUT, CLOCK_OFFSET, VERSION, CREATED, SCORE, DAMAGED, TRAINING,
    DISPUTED,
)  # fmt: skip


def read_process(site: str, health: Health, own: Links) -> Iterator[MetricValue]:
    """What is known without the store, and so also when the store fails."""
    yield BUILD, (site, *_VERSIONS), 1
    yield HEALTHY, (), health.why_unhealthy() is None
    yield READY, (), health.why_not_ready() is None
    yield WRITABLE, (), health.store_problem() is None
    if lis := own.lis:
        yield LIS_CONNECTED, (), lis.problem is None
    if link := own.broker:
        yield BLOCKED, (), link.blocked is not None
        yield UNHEARD, (), link.publisher.unheard
        yield CONNECTED, (), link.subscribed.is_set()
        yield CONNECTIONS, (), link.connections
        yield SESSIONS_LOST, (), link.sessions_lost
        # Absent until the broker reports it: a zero would make its old losses look new after each restart.
        yield DROPPED, (), link.dropped
    links: Counter[tuple[str, str]] = Counter()
    refused: Counter[tuple[str, str]] = Counter()
    for port in own.listeners.ports:
        links[port.endpoint.device, port.endpoint.mode] += len(port.connections)
        for reason, count in port.refused.items():
            refused[port.endpoint.device, reason] += count
    yield from ((LINKS, labels, count) for labels, count in links.items())
    yield from ((TURNED_AWAY, labels, count) for labels, count in refused.items())


def read_store(
    db: sqlite3.Connection, folder: Path, confirmed: Mapping[str, Callable[[], int]]
) -> Iterator[MetricValue]:
    """`confirmed` gives, by destination, the number of the last result or report that it has confirmed."""
    now = time.time()
    yield FREE, (), shutil.disk_usage(folder).free
    yield SIZE, (), sum(file.stat().st_size for file in folder.glob(f"{FILE_NAME}*"))
    yield SIMULATED, (), bool(is_simulated(db))
    for destination, position in confirmed.items():
        depth, since = outbox.backlog(db, destination, position()) or (0, now)
        yield DEPTH, (destination,), depth
        yield AGE, (destination,), max(now - since, 0)
    yield REFUSALS, (), refusals.count(db)
    yield SET_ASIDE, (), refusals.count(db, "broker")
    yield UNMATCHED, (), worklist.unmatched_labels(db, now - 86_400)
    for queue, count in worklist.counts(db).items():
        yield WAITING, (queue,), count
        yield WAIT, (queue,), now - (worklist.oldest(db, queue) or now)
    yield CRITICAL_AGE, (), now - (worklist.oldest(db, "critical") or now)
    for kind, device, received_at, at in devices.last_inputs(db):
        yield LAST_INPUT, (device, kind), received_at
        yield CLOCK_OFFSET, (device, kind), received_at - at if at else None


def read_models(db: sqlite3.Connection, engine: Engine) -> Iterator[MetricValue]:
    examples = dict(State(SqliteStorage(db)).scan(EXAMPLES))
    damaged = {name for name, _ in engine.models.damaged}
    learners = {learner.name for pipeline in engine.pipelines for learner in pipeline.learners}
    versions = {(name, status): number for name, number, status in registry.in_use(db)}
    disputed = {each.model for each in disputes.still_open(db)}
    for name in sorted(learners | disputed | {name for name, _ in versions}):
        yield DISPUTED, (name,), name in disputed
        yield DAMAGED, (name,), name in damaged
        yield TRAINING, (name,), examples.get(name, 0)
        for status in ("active", "proposed"):
            yield VERSION, (name, status), versions.get((name, status), 0)
    for active in registry.with_status(db, "active"):
        yield CREATED, (active.name,), active.created_at
        for score, value in active.scores.items():
            if isinstance(value, int | float):
                yield SCORE, (active.name, score), value
