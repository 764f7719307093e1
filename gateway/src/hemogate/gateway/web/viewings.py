"""Noting who is shown a patient's data.

A page never waits for the log, since a busy or full disk must not hide an alarm. The store's one writer takes the
entries between its batches.
"""

import asyncio
import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from starlette.requests import Request

from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.store import viewings
from hemogate.gateway.store.references import Listed
from hemogate.gateway.store.viewings import How, Viewing
from hemogate.gateway.web.access import Caller
from hemogate.pipelines.hct.records import Treatment
from hemogate.pipelines.specimens.record import Specimen

log = logging.getLogger(__name__)

# What one caller is shown again within this time, as by a page's refresh, makes no new entry.
REPEAT_SECONDS: dict[How, float] = {"opened": 600, "listed": 3600}
WRITE_SECONDS = 0.5
MAX_UNWRITTEN = 100_000
_ROWS_PER_WRITE = 2000

Record = Specimen | Treatment | Listed


class Shown(NamedTuple):
    how: How
    patient_id: str | None
    patient_authority: str | None
    record: str
    ref: str


def _shown(how: How, records: Iterable[Record | None]) -> Iterator[Shown]:
    for each in records:
        if isinstance(each, Specimen):
            yield Shown(how, each.patient_id, each.patient_authority, each.id, each.sample_id)
        elif isinstance(each, Treatment):
            yield Shown(how, each.patient_id, None, each.record, each.treatment_id)
        elif each is not None and each.treatment:
            yield Shown(how, each.patient_id, None, each.treatment, each.treatment_id)


def opened(*records: Record | None) -> list[Shown]:
    """The tubes, treatments or references that are shown in full."""
    return list(_shown("opened", records))


def listed(*records: Record | None) -> list[Shown]:
    """The tubes, treatments or references that are shown as rows of a list."""
    return list(_shown("listed", records))


class ViewingLog:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        # Pages and the API note viewings from threads of their own.
        self._lock = threading.Lock()
        self._unwritten: list[Viewing] = []
        self._quiet_until: dict[tuple[str | None, ...], float] = {}
        self._pruned_at = time.monotonic()
        self._writing = asyncio.Lock()

    def note(self, request: Request, caller: Caller, shown: Iterable[Shown]) -> None:
        # The route's pattern, since a path may hold an id.
        page = request.scope.get("root_path", "") + request.scope["route"].path
        # A proxy on this machine may have named it, with any text.
        address = request.client.host[:100] if request.client else ""
        who = caller.user, caller.program, address, page
        now, tick = time.time(), time.monotonic()
        with self._lock:
            for each in shown:
                record = None if each.how == "listed" and each.patient_id else each.record
                key = *who, each.how, each.patient_id, each.patient_authority, record
                if self._quiet_until.get(key, tick) <= tick and len(self._unwritten) < MAX_UNWRITTEN:
                    self._quiet_until[key] = tick + REPEAT_SECONDS[each.how]
                    self._unwritten.append(Viewing._make((now, *who, *each)))
            if tick - self._pruned_at > min(REPEAT_SECONDS.values()):
                self._quiet_until = {key: until for key, until in self._quiet_until.items() if until > tick}
                self._pruned_at = tick

    async def run(self) -> None:
        while True:
            await asyncio.sleep(WRITE_SECONDS)
            if not await self.write():
                await asyncio.sleep(20 * WRITE_SECONDS)

    async def write(self) -> bool:
        """Store what has been noted. What the store does not take is kept for the next try."""
        async with self._writing:
            while some := self._unwritten[:_ROWS_PER_WRITE]:
                try:
                    await self._intake.write(lambda db: viewings.add(db, some))
                except sqlite3.Error as error:
                    log.error("%d viewings are not yet in their log: %s", len(self._unwritten), error)
                    return False
                with self._lock:
                    del self._unwritten[: len(some)]
        return True
