"""CPU per simulated blood count for drift detection and for metrics, and the time of a scrape."""

import asyncio
import time
from math import copysign, log, sqrt
from tempfile import TemporaryDirectory

import prometheus_client as prometheus
from river import drift, linear_model, stats

from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.monitoring.metrics import Metrics
from hemogate.gateway.monitoring.series import MAX_LABELLED_DEVICES
from hemogate.gateway.service import Service
from hemogate.gateway.settings import load_settings
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.drift.settings import ANALYTES, DriftSettings
from hemogate.pipelines.drift.watch import DriftWatch
from hemogate.pipelines.state import State
from tests.support.drifting import counts

COUNT = 10_000
MEASURED = ("wbc", "rbc", "hgb", "mcv", "rdw", "plt", "mpv")


def cpu_us(function, batches):
    start = time.process_time()
    for batch in batches:
        function(batch)
    return (time.process_time() - start) * 1e6 / COUNT


def plain_drift():
    """The same three detectors from river's parts, a sample at a time, with nothing stored."""
    means, detector = {name: stats.EWMean(0.05) for name in ANALYTES}, drift.PageHinkley()
    models, roots = (
        {name: linear_model.LinearRegression() for name in MEASURED},
        dict.fromkeys(ANALYTES[:3], 0.0),
    )

    def follow(item):
        values = item.message.values
        logs = {name: log(values[name]) for name in ANALYTES}
        for name, mean in means.items():
            mean.update(min(max(logs[name], 1), 6))
        for name in roots:
            roots[name] += copysign(sqrt(abs(values[name] - 30)), values[name] - 30)
        others = {name: {other: logs[other] for other in MEASURED if other != name} for name in MEASURED}
        detector.update(sum((logs[name] - models[name].predict_one(others[name])) ** 2 for name in MEASURED))

    return follow


def plain_metrics():
    """prometheus_client, called for each result."""
    registry = prometheus.CollectorRegistry()
    names = ("inputs", "results", "devices", "decisions", "flags", "estimates", "errors")
    counters = {name: prometheus.Counter(name, name, ["label"], registry=registry) for name in names}
    latency = prometheus.Histogram("latency", "latency", registry=registry)

    def count(result):
        body = result.body
        labels = ("cbc", "cbc", result.device, body["decision"])
        for name, label in zip(names, labels, strict=False):
            counters[name].labels(label).inc()
        for flag in body["flags"]:
            counters["flags"].labels(flag.code).inc()
        for learner, estimate in body["risk"]["predicted"].items():
            if estimate is not None and estimate == estimate:
                counters["estimates"].labels(learner).inc()
                counters["errors"].labels(learner).inc((estimate - body["risk"]["score"]) ** 2)
        latency.observe(time.time() - result.source.received_at)

    return count


async def rows(folder):
    sections = {"store": {"data_dir": folder}, "http": {"address": "127.0.0.1:0"}}
    service = Service(load_settings(drift={"baseline_results": 200}, **sections))
    engine, metrics = service.intake.engine, service.metrics
    count_commit, storage = metrics.note_commit, SqliteStorage(engine.db)
    watch = DriftWatch(DriftSettings())

    def read(events):
        return [service.intake.reader.read(Delivery(*event[:3], time.time())) for event in events]

    def follow(entries):
        items, state = [entry.input for entry in entries], State(storage)
        watched = watch.watch(items, {item.id: item.message.values for item in items}, {}, state)
        for item in items:
            watched.file_under(item, None, state)
        storage.write(state)

    engine.commit(read(counts(0, 1000)), time.time())
    found = []
    for size in (500, 1):
        entries = read(counts(size * COUNT, (size + 1) * COUNT))
        batches = [entries[start : start + size] for start in range(0, COUNT, size)]
        engine.db.execute("BEGIN")
        ours = cpu_us(follow, batches)
        engine.db.execute("ROLLBACK")
        plain = cpu_us(plain_drift(), [entry.input for entry in entries])
        found.append((f"Drift detection, batches of {size}", ours, "river per sample, not stored", plain))
        commits = [engine.commit(batch, time.time()) for batch in batches]
        ours = cpu_us(count_commit, commits) + cpu_us(Metrics._count, [metrics])
        results = [out.result for commit in commits for out in commit.results if out.result.kind == "flags"]
        found.append(
            (f"Metrics, batches of {size}", ours, "prometheus_client", cpu_us(plain_metrics(), results))
        )
    found = [
        (what, f"{ours:.1f} µs", f"{peer} {plain:.1f} µs", f"{plain / ours:.1f}x")
        for what, ours, peer, plain in found
    ]

    for devices in (1, MAX_LABELLED_DEVICES):
        for number in range(1, devices):
            first = 2 * COUNT + 220 * number
            count_commit(engine.commit(read(counts(first, first + 220, device=f"d{number}")), time.time()))
        start = time.process_time()
        prometheus.generate_latest(metrics.registry)
        found.append(
            (f"A scrape, analyzers: {devices}", f"{(time.process_time() - start) * 1e3:.0f} ms", "", "")
        )
    return found


def measure():
    with TemporaryDirectory() as folder:
        yield from asyncio.run(rows(folder))
