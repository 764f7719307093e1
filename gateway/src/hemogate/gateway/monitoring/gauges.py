"""The gateway's own condition, read when Prometheus asks."""

import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from platform import python_version
from typing import TYPE_CHECKING

from msgspec import json

from hemogate.gateway.lis import refusals
from hemogate.gateway.store import worklist
from hemogate.gateway.store.database import FILE_NAME, is_simulated
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.measures import Measure, Reading
from hemogate.pipelines.state import EXAMPLES, State

if TYPE_CHECKING:
    from hemogate.gateway.service import Service

_VERSIONS = version("hemogate"), python_version()

BUILD = Measure("build_info", "gauge", "Always 1.", ("site", "version", "python"))
HEALTHY = Measure("healthy", "gauge", "1 unless the worker is stuck.")
READY = Measure("ready", "gauge", "1 while inputs can be received and stored.")
CONNECTED = Measure("broker_connected", "gauge", "1 while subscribed at the broker.")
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
    "outbox_depth", "gauge", "Results after the last that a destination confirmed.", ("destination",)
)
AGE = Measure("outbox_age_seconds", "gauge", "How long the oldest of them has waited.", ("destination",))
REFUSALS = Measure("lis_refusals", "gauge", "Results that the LIS refused, and that were not sent again.")
WAITING = Measure("worklist_items", "gauge", "Results that wait for a person.", ("queue",))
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
TRAINING = Measure("model_examples", "gauge", "Training examples offered so far.", ("model",))

MEASURES = (
    BUILD, HEALTHY, READY, CONNECTED, CONNECTIONS, SESSIONS_LOST, DROPPED, LINKS, TURNED_AWAY,
    WRITABLE, SIMULATED, SIZE, FREE,
    DEPTH, AGE, REFUSALS,
    WAITING, CRITICAL_AGE, LAST_INPUT, CLOCK_OFFSET, VERSION, CREATED, SCORE, DAMAGED, TRAINING,
)  # fmt: skip


def read_process(service: "Service") -> Iterator[Reading]:
    """What is known without the store, and so also when the store fails."""
    health, link = service.health, service.link
    yield BUILD, (service.settings.site.name, *_VERSIONS), 1
    yield HEALTHY, (), health.why_unhealthy() is None
    yield READY, (), health.why_not_ready() is None
    yield WRITABLE, (), health.store_problem() is None
    yield CONNECTED, (), link.subscribed.is_set()
    yield CONNECTIONS, (), link.connections
    yield SESSIONS_LOST, (), link.sessions_lost
    # Absent until the broker tells: a zero would make its old losses look new after each restart.
    yield DROPPED, (), link.dropped
    links: Counter[tuple[str, str]] = Counter()
    refused: Counter[tuple[str, str]] = Counter()
    for port in service.listeners.ports:
        links[port.endpoint.device, port.endpoint.mode] += len(port.connections)
        for reason, count in port.refused.items():
            refused[port.endpoint.device, reason] += count
    yield from ((LINKS, labels, count) for labels, count in links.items())
    yield from ((TURNED_AWAY, labels, count) for labels, count in refused.items())


def read_store(service: "Service") -> Iterator[Reading]:
    db, folder, now = service.reader_db, service.settings.store.data_dir, time.time()
    yield FREE, (), shutil.disk_usage(folder).free
    yield SIZE, (), sum(file.stat().st_size for file in folder.glob(f"{FILE_NAME}*"))
    yield SIMULATED, (), bool(is_simulated(db))
    yield from _outbox(db, "mqtt", service.link.publisher.confirmed, now)
    if service.lis is not None:
        yield from _outbox(db, "lis", service.lis.confirmed, now)
    yield REFUSALS, (), refusals.count(db)
    for queue, count in worklist.counts(db).items():
        yield WAITING, (queue,), count
    yield CRITICAL_AGE, (), now - (worklist.oldest_critical(db) or now)
    query = "SELECT d.device, d.kind, d.received_at, at FROM devices d JOIN inputs ON seq = input"
    for device, kind, received_at, at in db.execute(query).fetchall():
        yield LAST_INPUT, (device, kind), received_at
        yield CLOCK_OFFSET, (device, kind), received_at - at if at else None


def read_models(service: "Service") -> Iterator[Reading]:
    db, engine = service.reader_db, service.intake.engine
    query = (
        "SELECT name, status, version, created_at, scores FROM models WHERE status IN ('active', 'proposed')"
    )
    in_use = db.execute(query).fetchall()
    examples = dict(State(SqliteStorage(db)).scan(EXAMPLES))
    damaged = {name for name, _ in engine.models.damaged}
    learners = {learner.name for pipeline in engine.pipelines for learner in pipeline.learners}
    versions = {(name, status): number for name, status, number, *_ in in_use}
    for name in sorted(learners | {name for name, _ in versions}):
        yield DAMAGED, (name,), name in damaged
        yield TRAINING, (name,), examples.get(name, 0)
        for status in ("active", "proposed"):
            yield VERSION, (name, status), versions.get((name, status), 0)
    for name, status, _, created_at, scores in in_use:
        if status == "active":
            yield CREATED, (name,), created_at
            for score, value in json.decode(scores).items():
                if isinstance(value, int | float):
                    yield SCORE, (name, score), value


def _outbox(db: sqlite3.Connection, destination: str, confirmed: int, now: float) -> Iterator[Reading]:
    """By subtraction, since counting would take as long as the backlog is."""
    oldest = db.execute(
        "SELECT seq, made_at FROM results WHERE seq > ? ORDER BY seq LIMIT 1", (confirmed,)
    ).fetchone()
    (newest,) = db.execute("SELECT max(seq) FROM results").fetchone()
    yield DEPTH, (destination,), newest - oldest[0] + 1 if oldest else 0
    yield AGE, (destination,), max(now - oldest[1], 0) if oldest else 0
