"""The reports that the console has been asked for. They are made one at a time, and kept for a while."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from hemogate.gateway.reporting import job
from hemogate.gateway.reporting.job import Failed, Files, Job
from hemogate.gateway.reporting.periods import Period
from hemogate.gateway.reporting.settings import ReportingSite
from hemogate.pipelines.messages import UnusableInput

MAX_REPORTS = 4
FRESH_SECONDS, KEPT_SECONDS = 60, 3600


@dataclass
class CachedReport:
    """`audit_seq` is the audit trail's last entry before it was begun."""

    task: asyncio.Task[Files | Failed]
    audit_seq: int
    done_at: float | None = None

    def is_older(self, seconds: float) -> bool:
        return self.done_at is not None and monotonic() - self.done_at > seconds

    @property
    def outcome(self) -> Files | Failed | None:
        return self.task.result() if self.task.done() else None


class ReportCache:
    def __init__(self, data_dir: Path, site: ReportingSite) -> None:
        self.site, self._data_dir = site, data_dir
        self._kept: dict[Period, CachedReport] = {}
        self._making = asyncio.Lock()

    def get(self, period: Period) -> CachedReport | None:
        self._kept = {each: kept for each, kept in self._kept.items() if not kept.is_older(KEPT_SECONDS)}
        return self._kept.get(period)

    def discard(self, period: Period) -> None:
        """A report that is being made is still finished for whoever waits for it."""
        self._kept.pop(period, None)

    def ask(self, period: Period, audit_seq: int) -> CachedReport:
        """The report that is being made, or was made within `FRESH_SECONDS`. Otherwise a new one is started."""
        if (kept := self.get(period)) and not (
            kept.is_older(FRESH_SECONDS) or isinstance(kept.outcome, Failed)
        ):
            return kept
        self.discard(period)
        if len(self._kept) >= MAX_REPORTS:
            if (done := next((each for each, kept in self._kept.items() if kept.outcome), None)) is None:
                raise UnusableInput(f"{MAX_REPORTS} reports are being made; ask again when one is ready")
            self.discard(done)
        new = self._kept[period] = CachedReport(asyncio.create_task(self._make(period)), audit_seq)
        new.task.add_done_callback(lambda _: setattr(new, "done_at", monotonic()))
        return new

    async def _make(self, period: Period) -> Files | Failed:
        async with self._making:
            return await job.run(Job(self._data_dir, period, self.site))
