"""What one reference costs beside hours of a stuck clock."""

import time
import tracemalloc

from tests.support.dialysis import Line
from tests.support.site import Site

HOURS = 4


def measure():
    line = Line(Site())
    for minute in range(0, 3600 * HOURS, 60):
        line.site.commit([line.frame(second, clock_error=-second) for second in range(minute, minute + 60)])
    started = time.process_time()
    line.reference(10, 30)
    seconds = time.process_time() - started
    tracemalloc.start()
    line.reference(20, 30)
    ours = f"{1000 * seconds:.0f} ms of CPU, {tracemalloc.get_traced_memory()[1] / 1e6:.2f} MB"
    yield f"A reference beside {HOURS} hours of a stuck clock", ours, "", ""
