"""Simulated messages through Mosquitto, durable and with every model active, beside the plain build."""

import json
import re
from hashlib import blake2b

import numpy as np
import psutil

from tests.benchmarks.load import latencies_ms, plain_throughput, scratch_broker, throughput
from tests.support.processes import Gateway, wait_until
from tests.support.site import Site, history, traffic

NO_REFITS = {"HEMOGATE_REFIT__ENABLED": "false"}
ENDLESS_REFITS = {"HEMOGATE_RISK__REFIT_AFTER": "1", "HEMOGATE_REFIT__MIN_GAP_SECONDS": "0"}


def scatter_patients(event, salt=b""):
    """The simulator numbers its patients in order, which would flatter the store's indexes."""

    def scatter(match):
        return b'"patient_id":"%s"' % blake2b(salt + match[1], digest_size=5).hexdigest().encode()

    return event._replace(payload=re.sub(rb'"patient_id":"([^"]+)"', scatter, event.payload))


def measurements(kind, number, seed):
    events = [event for event in traffic(kind, 2 * number, seed=seed) if event.kind == kind]
    return list(map(scatter_patients, events[:number]))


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


def measure():
    plain = plain_throughput(measurements("cbc", 4000, 11))
    with scratch_broker() as (broker, folder):
        store = trained_store(folder / "data", "cbc", "skin", "chemistry")
        with Gateway(broker.url, store, env=NO_REFITS) as gateway:
            throughput(broker, measurements("cbc", 1000, 12), 1000, "flags")
            for size, seed in ((4000, 13), (40_000, 14)):
                ours = throughput(broker, measurements("cbc", size, seed), size, "flags")
                yield (
                    f"{size:,} blood counts over MQTT",
                    f"{ours:,.0f}/s",
                    f"plain build {plain:,.0f}/s",
                    f"{ours / plain:.1f}x",
                )
            ((last,),) = gateway.query(
                "SELECT payload FROM results WHERE kind = 'flags' ORDER BY seq DESC LIMIT 1"
            )
            assert all(json.loads(last)["models"].get(name) for name in ("risk", "rules", "smear"))
            yield (
                "Blood counts at 100/s",
                p99(latencies_ms(broker, measurements("cbc", 2000, 15), 100, "flags")),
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
