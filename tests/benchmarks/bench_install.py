"""The first two minutes of a new install under a full load of simulated counts, with default settings.

No kernel is compiled yet, the store is empty, and the first models are fitted meanwhile.
"""

import time
from itertools import count

from tests.benchmarks.bench_gateway import measurements
from tests.benchmarks.bench_scale import another_round
from tests.benchmarks.load import scratch_broker, throughput
from tests.support.processes import Gateway

ROUND = 20_000


def rate_of_a_minute(broker, rounds):
    sent = seconds = 0
    while seconds < 60:
        sent, seconds = sent + ROUND, seconds + ROUND / throughput(broker, next(rounds), ROUND, "flags")
    return sent / seconds


def measure():
    events = measurements("cbc", ROUND, 31)
    rounds = (another_round(events, number) for number in count())
    with scratch_broker() as (broker, folder):
        started, env = time.perf_counter(), {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        with Gateway(broker.url, folder / "data", "--simulated", env=env):
            yield "The first start, until it is ready", f"{time.perf_counter() - started:.0f} s", "", ""
            first, second = rate_of_a_minute(broker, rounds), rate_of_a_minute(broker, rounds)
    yield (
        "Counts in the first minute",
        f"{first:,.0f}/s",
        f"the second {second:,.0f}/s",
        f"{first / second:.2f}x",
    )
