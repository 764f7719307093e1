"""The last hour's traffic, counted in memory."""

import time
from collections import Counter
from dataclasses import dataclass

from hemogate.gateway.intake.entries import Committed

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


class Rates:
    def __init__(self) -> None:
        self._started_at = time.time()
        self._steps: dict[int, Counter[str]] = {}

    def count(self, committed: Committed) -> None:
        if not committed.results:
            return
        step = int(time.time() // STEP_SECONDS)
        if step not in self._steps:
            self._steps = {key: tally for key, tally in self._steps.items() if key > step - STEPS}
            self._steps[step] = Counter()
        tally = self._steps[step]
        for out in committed.results:
            kind, body = out.result.kind, out.result.body
            if "isolated" in body:
                tally["isolated"] += 1
                continue
            tally[kind] += 1
            if kind == "flags":
                tally[body["decision"]] += 1
                if body["critical"]:
                    tally["critical"] += 1

    def traffic(self) -> Traffic:
        now = time.time()
        step = int(now // STEP_SECONDS)
        hour: Counter[str] = Counter()
        for key, tally in self._steps.items():
            if key > step - STEPS:
                hour.update(tally)
        recent = [Counter(self._steps.get(step - back)) for back in reversed(range(RECENT_STEPS))]
        return Traffic(hour, recent, max(self._started_at, now - 3600), now)
