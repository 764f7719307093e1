"""The quality report of a simulated month, small and with a million results, and what it costs a running gateway.

A scripted month goes through the pipelines, and its tubes are copied under other ids.
"""

import os
import socket
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import psutil
from msgspec import structs

from hemogate.gateway.store import reports, specimens
from hemogate.gateway.store.database import transaction
from hemogate.pipelines.specimens.rack import Rack
from tests.support.console import chromium, loaded_ms, visitor
from tests.support.processes import HEMOGATE, Gateway, free_port
from tests.support.scripted_month import DAY, Month
from tests.support.wire import block, oru

RESULTS = int(os.environ.get("HEMOGATE_BENCH_RESULTS", 1_000_000))
SINCE = int(datetime(2026, 6, 1, tzinfo=UTC).timestamp())
ENV = {
    "HEMOGATE_SITE__TIMEZONE": "UTC",
    "HEMOGATE_REFIT__ENABLED": "false",
    "HEMOGATE_RETENTION__ENABLED": "false",
}


def fill(db, count):
    """Add so many tubes to the month, each with an input, its answer and its reports."""
    seeds = [
        (tube, [each.report for each in reports.of_specimen(db, tube.id)])
        for tube in specimens.select(db, "WHERE at >= ? AND at < ?", SINCE, SINCE + 30 * DAY)
        if tube.runs and not tube.isolated
    ]
    usual = [seed for seed in seeds if len(seed[1]) == 1 and seed[0].status == "final"]
    # About as a laboratory's: five in six are released at once.
    seeds += 5 * len(seeds) // len(usual) * usual
    db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -400000")
    for start in range(0, count, 10_000):
        rack = Rack(store := specimens.SqliteSpecimens(db), UTC)
        for number in range(start, min(start + 10_000, count)):
            tube, versions = seeds[number % len(seeds)]
            id = f"{number:024x}"
            rack.changed[id] = structs.replace(tube, id=id, sample_id=f"B{number:09}")
            rack.reports += (structs.replace(each, specimen_id=id) for each in versions)
        with transaction(db):
            store.write(rack)
    db.executescript(
        """INSERT INTO inputs (id, kind, device, ref, at, received_at, outcome, payload, specimen)
           SELECT id, 'cbc', 'xn-1', sample_id, at, at, 'accepted', (SELECT payload FROM inputs WHERE kind = 'cbc'), id
           FROM specimens WHERE sample_id GLOB 'B*';
           INSERT INTO results (input, kind, device, made_at, payload)
           SELECT seq, 'flags', device, at, (SELECT payload FROM results WHERE kind = 'flags')
           FROM inputs WHERE ref GLOB 'B*'"""
    )


def timed(*arguments):
    """A command's seconds, its CPU seconds and its peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [HEMOGATE, *map(str, arguments)],
        env=os.environ | ENV,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    # The system's own peak would include this process's memory, from before the command began.
    watched, peak = psutil.Process(process.pid), 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, watched.memory_info().rss)
        time.sleep(0.02)
    _, status, usage = ended
    assert status == 0
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak / 2**20


def p99_ms(port, series, goes_on):
    """From a count to its acknowledgement, at up to 100 a second."""
    waits = []
    with socket.create_connection(("127.0.0.1", port)) as analyzer:
        while len(waits) < 500 or goes_on():
            message, started = (
                block(oru(f"{series}{len(waits):08}", f"P{series}{len(waits)}")),
                time.perf_counter(),
            )
            analyzer.sendall(message)
            assert b"MSA|AA" in analyzer.recv(4096)
            waits.append(time.perf_counter() - started)
            time.sleep(max(0.01 - waits[-1], 0))
    return 1000 * quantiles(waits, n=100)[98]


def in_the_console(folder, label):
    port, path = free_port(), "/report?month=2026-06"
    with (
        Gateway("none", folder, "--listen", f"hl7://127.0.0.1:{port}/bc-1", env=ENV) as gateway,
        visitor(gateway.url) as web,
    ):
        alone = p99_ms(port, "A", lambda: False)
        first, served, asked = 1000 * web.get(path).elapsed.total_seconds(), [], time.monotonic()

        def is_being_made():
            nonlocal asked
            if time.monotonic() - asked < 2:
                return True
            answer, asked = web.get(f"{path}&kept=1"), time.monotonic()
            served.append(1000 * answer.elapsed.total_seconds())
            return "being made" in answer.text

        beside = p99_ms(port, "B2", is_being_made)
        yield (
            f"A count's p99 while the console makes that report of {label}", f"{beside:.1f} ms",
            f"with no report {alone:.1f} ms", f"{beside / alone:.2f} of it",
        )  # fmt: skip
        with chromium() as browser:
            tab, loads = browser.new_page(), {"/report": [], "/report/file": [], "/settings": []}
            for _ in range(20):
                for page, taken in loads.items():
                    taken.append(loaded_ms(tab, f"{gateway.url}{page}?month=2026-06&kept=1"))
                    assert page == "/settings" or tab.get_by_text("Released automatically").count()
        plain = median(loads["/settings"])
        for page, title, before in (
            (
                "/report",
                "The console's Report page",
                f"served in {median(served):.0f} ms (first {first:.0f}), ",
            ),
            ("/report/file", "The whole report's own page", ""),
        ):
            taken = median(loads[page])
            ours = f"{before}loaded in Chromium in {taken:.0f} ms (slowest {max(loads[page]):.0f})"
            yield f"{title}, {label}", ours, f"the Settings page {plain:.0f} ms", f"{taken / plain:.2f} of it"


def measure():
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "data"
        db = Month(SINCE, SINCE + 30 * DAY, SINCE + 9 * DAY, folder).db
        for added in (0, RESULTS):
            if added:
                fill(db, added)
            label = f"{db.execute('SELECT count(*) FROM specimens').fetchone()[0]:,} tubes"
            month = "report", "--data-dir", folder, "--month", "2026-06", "--json"
            seconds, cpu, memory = timed(*month, "--report", Path(scratch) / "june.html")
            export = timed("data", "export", "reports", "--data-dir", folder)[0]
            yield (
                f"`report` as JSON and HTML, a month of {label}",
                f"{seconds:.1f} s ({cpu:.1f} s of CPU), {memory:.0f} MB",
                f"only exporting their reports {export:.1f} s", f"{export / seconds:.1f}x",
            )  # fmt: skip
        db.close()
        yield from in_the_console(folder, label)
