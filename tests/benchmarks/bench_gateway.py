"""Simulated messages through Mosquitto, durable and with every model active, beside the plain build."""

import json
import re
from hashlib import blake2b
from itertools import islice

import numpy as np
import psutil

from hemogate.simulators.catalogue import find_simulator
from hemogate.simulators.events import Scenario
from tests.benchmarks.load import latencies_ms, plain_throughput, scratch_broker, throughput
from tests.support.processes import Gateway, wait_until
from tests.support.site import START, Site, history

ROUNDS, SIZES = 5, (2000, 20_000)
NO_REFITS = {"HEMOGATE_REFIT__ENABLED": "false"}
ENDLESS_REFITS = {"HEMOGATE_RISK__REFIT_AFTER": "1", "HEMOGATE_REFIT__MIN_GAP_SECONDS": "0"}


def scatter_patients(event, salt=b""):
    """The simulator numbers its patients in order, which would flatter the store's indexes."""

    def scatter(match):
        return b'"patient_id":"%s"' % blake2b(salt + match[1], digest_size=5).hexdigest().encode()

    return event._replace(payload=re.sub(rb'"patient_id":"([^"]+)"', scatter, event.payload))


def measurements(kind, number, seed, controls=False):
    events = find_simulator(kind).traffic(Scenario(START, seed, controls=controls))
    return list(map(scatter_patients, islice((event for event in events if event.kind == kind), number)))


def trained_store(folder, *kinds):
    """A store whose models were fitted on the simulators' history, with every proposal promoted."""
    site = Site(folder)
    for kind in kinds:
        site.commit(history(kind))
    for name, (outcome, _) in site.refit_due().items():
        if outcome == "proposed":
            site.promote(name, 1)
    site.db.execute("INSERT INTO outboxes SELECT 'mqtt', max(seq) FROM results")
    site.db.close()
    return folder


def resident_mb(gateway):
    return psutil.Process(gateway.process.pid).memory_info().rss / 1e6


def p99(delays):
    return f"p99 {np.percentile(delays, 99):.1f} ms, median {np.median(delays):.1f}"


def cpu_seconds(gateway):
    return sum(psutil.Process(gateway.process.pid).cpu_times()[:2])


def beside_the_plain_build(broker, events, size):
    """The medians of `ROUNDS` rounds, in which the two take turns. The plain build gets 2,000 counts of each."""
    rates = []
    for _ in range(ROUNDS):
        some = list(islice(events, size))
        rates.append((throughput(broker, some, size, "flags"), plain_throughput(some[:2000])))
    (ours, plain), ratios = np.median(rates, axis=0), [ours / plain for ours, plain in rates]
    return (
        f"Blood counts and controls, {size:,} at a time", f"{ours:,.0f}/s", f"plain build {plain:,.0f}/s",
        f"{np.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})",
    )  # fmt: skip


def measure():
    events = iter(measurements("cbc", 1000 + ROUNDS * sum(SIZES), 13, controls=True))
    with scratch_broker() as (broker, folder):
        store = trained_store(folder / "data", "cbc", "skin", "chemistry")
        with Gateway(broker.url, store, env=NO_REFITS) as gateway:
            throughput(broker, list(islice(events, 1000)), 1000, "flags")
            for size in SIZES:
                yield beside_the_plain_build(broker, events, size)
            [(tubes, finals)] = gateway.query("SELECT count(*), sum(status = 'final') FROM specimens")
            assert finals > 0.7 * tubes, "the analyzer was stopped, so most counts took the path of a hold"
            ((last,),) = gateway.query(
                "SELECT payload FROM results WHERE kind = 'flags' ORDER BY seq DESC LIMIT 1"
            )
            assert all(json.loads(last)["models"].get(name) for name in ("risk", "rules", "smear"))
            alone, before = measurements("cbc", 2000, 15), cpu_seconds(gateway)
            yield "Blood counts at 100/s", p99(latencies_ms(broker, alone, 100, "flags")), "", ""
            yield (
                "CPU for each of those",
                f"{1000 * (cpu_seconds(gateway) - before) / len(alone):.2f} ms",
                "",
                "",
            )
            for kind, out, size in (("chemistry", "thyroid", 10_000), ("skin", "jaundice", 300)):
                ours = throughput(broker, measurements(kind, size, 16), size, out)
                yield f"{size:,} `{kind}` messages over MQTT", f"{ours:,.0f}/s", "", ""
            yield "Resident memory after all that", f"{resident_mb(gateway):.0f} MB", "", ""
            gateway.stop()
        with Gateway(broker.url, store, env=ENDLESS_REFITS) as gateway:
            wait_until(psutil.Process(gateway.process.pid).children)
            delays = latencies_ms(broker, measurements("cbc", 2000, 17), 100, "flags")
            yield "Blood counts at 100/s while refits run", p99(delays), "", ""
