"""Driving a gateway through Mosquitto, and timing what comes back."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.support.client import Client
from tests.support.processes import Mosquitto, wait_until


@contextmanager
def scratch_broker():
    with TemporaryDirectory() as folder, Mosquitto(Path(folder) / "broker") as broker:
        yield broker, Path(folder)


def throughput(broker, events, answered, out="+"):
    """Messages a second, from the first publication to the last of `answered` results."""
    with Client(broker.port, f"hemogate/main/out/{out}/#") as results, Client(broker.port, None) as device:
        started = time.perf_counter()
        device.send_events(events)
        wait_until(lambda: len(results.received) >= answered, 900)
        return len(events) / (results.received[answered - 1][2] - started)


def latencies_ms(broker, events, per_second, out):
    """Each event's time to its answer, counted from when it was due. Every event must have one answer."""
    with Client(broker.port, f"hemogate/main/out/{out}/#") as results, Client(broker.port, None) as device:
        due = time.perf_counter() + 0.1 + np.arange(len(events)) / per_second
        for event, moment in zip(events, due, strict=True):
            time.sleep(max(0, moment - time.perf_counter()))
            device.send(event.kind, event.payload, event.device)
        wait_until(lambda: len(results.received) >= len(events))
        return 1000 * (np.array([moment for _, _, moment in results.received[: len(events)]]) - due)


def plain_throughput(events):
    width = len(json.loads(events[0].payload).get("absorbance", range(5)))
    with scratch_broker() as (broker, folder):
        command = [
            sys.executable,
            "-m",
            "tests.benchmarks.plain_build",
            broker.port,
            folder / "plain.db",
            width,
        ]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                return throughput(broker, events, len(events))
            finally:
                process.kill()
