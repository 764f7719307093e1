"""The last hour's traffic, counted in memory. What came before a restart is read from the store."""

import asyncio
import logging
import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hemogate.gateway.intake.entries import Committed
from hemogate.gateway.store import traffic
from hemogate.gateway.store.database import open_reader
from hemogate.pipelines.messages import UnusableInput

log = logging.getLogger(__name__)

STEP_SECONDS = 10
STEPS = 3600 // STEP_SECONDS
RECENT_STEPS = 60


@dataclass(frozen=True)
class Traffic:
    """`hour` counts results by kind, and patients' blood counts by decision and as `critical`."""

    hour: Counter[str]
    # Results in each of the latest steps, oldest first. The last is still filling.
    recent: list[Counter[str]]
    counted_since: float
    now: float

    def per_minute(self, kind: str) -> int:
        seconds = min(60 + self.now % STEP_SECONDS, max(self.now - self.counted_since, STEP_SECONDS))
        return round(sum(step[kind] for step in self.recent[-60 // STEP_SECONDS - 1 :]) * 60 / seconds)


def _add(
    tally: Counter[str], kind: str, isolated: bool, decision: str | None, critical: bool, count: int
) -> None:
    tally["isolated" if isolated else kind] += count
    if kind == "flags" and decision and not isolated:
        tally[decision] += count
        tally["critical"] += count * critical


class Rates:
    def __init__(self, db: sqlite3.Connection) -> None:
        """Make it before the first commit, so that each result is counted once: from the store, or live."""
        self._last_stored = traffic.last_result(db)
        self._counted_since = time.time()
        self._steps: dict[int, Counter[str]] = {}

    async def recall(self, data_dir: Path) -> None:
        """Add the hour before this start. Until then, the page says since when it has counted."""
        since = self._counted_since - 3600

        def read() -> dict[int, Counter[str]]:
            steps: dict[int, Counter[str]] = {}
            with closing(open_reader(data_dir)) as db:
                for each in traffic.tallies(db, self._last_stored, since, self._counted_since, STEP_SECONDS):
                    _add(steps.setdefault(each.step, Counter()), *each[1:])
            return steps

        try:
            earlier = await asyncio.to_thread(read)
        except (sqlite3.Error, UnusableInput) as error:
            log.error("The overview counts only from this start: %s", error)
            return
        for step, tally in earlier.items():
            self._steps.setdefault(step, Counter()).update(tally)
        self._counted_since = since

    def count(self, committed: Committed) -> None:
        if not committed.results:
            return
        step = int(time.time() // STEP_SECONDS)
        if step not in self._steps:
            self._steps = {key: tally for key, tally in self._steps.items() if key > step - STEPS}
            self._steps[step] = Counter()
        tally = self._steps[step]
        for out in committed.results:
            body = out.result.body
            if out.result.kind == "rejected" and "form" in body:
                continue
            _add(
                tally,
                out.result.kind,
                "isolated" in body,
                body.get("decision"),
                bool(body.get("critical")),
                1,
            )

    def traffic(self) -> Traffic:
        now = time.time()
        step = int(now // STEP_SECONDS)
        hour: Counter[str] = Counter()
        for key, tally in self._steps.items():
            if key > step - STEPS:
                hour.update(tally)
        recent = [Counter(self._steps.get(step - back)) for back in reversed(range(RECENT_STEPS))]
        return Traffic(hour, recent, max(self._counted_since, now - 3600), now)
