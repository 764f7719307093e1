"""Simulated blood counts through Mosquitto, durable, beside the plain build."""

import numpy as np
import psutil

from tests.benchmarks.load import latencies_ms, plain_throughput, scratch_broker, throughput
from tests.support.processes import Gateway
from tests.support.site import traffic


def counts(number, seed):
    return [event for event in traffic("cbc", 2 * number, seed=seed) if event.kind == "cbc"][:number]


def measure():
    plain = plain_throughput(counts(4000, 11))
    no_refits = {"HEMOGATE_REFIT__ENABLED": "false"}
    with scratch_broker() as (broker, folder), Gateway(broker.url, folder / "data", env=no_refits) as gateway:
        throughput(broker, counts(2000, 12), 2000, "flags")
        ours = throughput(broker, counts(40_000, 13), 40_000, "flags")
        yield (
            "Blood counts over MQTT",
            f"{ours:,.0f}/s",
            f"plain build {plain:,.0f}/s",
            f"{ours / plain:.1f}x",
        )
        delays = latencies_ms(broker, counts(1000, 14), 100, "flags")
        yield "Latency at 100/s", f"p99 {np.percentile(delays, 99):.1f} ms", "", ""
        yield (
            "Resident memory",
            f"{psutil.Process(gateway.process.pid).memory_info().rss / 1e6:.0f} MB",
            "",
            "",
        )
