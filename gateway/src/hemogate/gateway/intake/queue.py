"""The event loop's side of the engine: queue deliveries, commit them in batches, then acknowledge."""

import asyncio
import logging
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from hemogate.gateway.intake import suspects
from hemogate.gateway.intake.bulky import Parked, PhotographSpool
from hemogate.gateway.intake.engine import Engine, log_fault
from hemogate.gateway.intake.entries import Committed, Delivery, Entry
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.store.database import file_of, transaction

log = logging.getLogger(__name__)

T = TypeVar("T")
Acknowledge = Callable[[Entry], None]

MAX_BATCH = 500
TICK_SECONDS = 0.25
# Transports stop reading while this much is waiting. Each delivery counts as its bytes and an overhead.
# Photographs do not count until they are condensed.
MAX_WAITING_BYTES = 32 * 1024 * 1024
_OVERHEAD_BYTES = 2048


class _Queued(NamedTuple):
    item: Delivery | Entry
    key: bytes
    acknowledge: Acknowledge
    size: int


class Intake:
    def __init__(self, engine: Engine, reader: Reader) -> None:
        self.engine = engine
        self.reader = reader
        # Called on the loop after each commit.
        self.listeners: list[Callable[[Committed], None]] = []
        self.has_room = asyncio.Event()
        self.idle = asyncio.Event()
        # Why the latest commit failed, while it is being retried.
        self.store_error: str | None = None
        # The long task that keeps the engine from inputs, while it lasts.
        self.paused_for: str | None = None
        self.suspects = suspects.Suspects(engine.db)
        self.photographs = PhotographSpool(file_of(engine.db).parent)
        # When work on the present photograph began, by the monotonic clock.
        self.condensing_since: float | None = None
        self._condensing_error: BaseException | None = None
        self._queue: deque[_Queued] = deque()
        self._waiting_bytes = 0
        self._wake = asyncio.Event()
        self._worker = ThreadPoolExecutor(1, "engine")
        self._condenser = ThreadPoolExecutor(1, "condenser")
        self.has_room.set()
        self.idle.set()

    def submit(self, delivery: Delivery, acknowledge: Acknowledge) -> None:
        """Queue a delivery. `acknowledge` is called once it is on disk."""
        self.idle.clear()
        if self.reader.is_bulky(delivery):
            parked = self.photographs.park(delivery.payload)
            reading = asyncio.get_running_loop().run_in_executor(
                self._condenser, self._condense, replace(delivery, payload=b""), parked
            )
            reading.add_done_callback(partial(self._take_condensed, parked, acknowledge))
        else:
            self._enqueue(delivery, acknowledge)

    async def store(self, delivery: Delivery) -> Entry:
        """Submit a delivery, and return once it is on disk."""
        await self.has_room.wait()
        stored: asyncio.Future[Entry] = asyncio.get_running_loop().create_future()
        self.submit(delivery, lambda entry: None if stored.done() else stored.set_result(entry))
        return await stored

    async def call(self, function: Callable[[], T]) -> T:
        """Run a function on the engine's thread, between batches."""
        return await asyncio.get_running_loop().run_in_executor(self._worker, function)

    async def write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """Run a function in a transaction of its own, between batches."""

        def commit() -> T:
            with transaction(self.engine.db):
                return change(self.engine.db)

        return await self.call(commit)

    async def pause_for(self, task: str, function: Callable[[], T]) -> T:
        """Like `call`, for work that may take minutes. The gateway is healthy meanwhile, and not ready."""

        def marked() -> T:
            self.paused_for = task
            try:
                return function()
            finally:
                self.paused_for = None

        return await self.call(marked)

    async def run(self) -> None:
        """Commit whatever is queued, without ever waiting for a batch to fill."""
        while True:
            await self._wake.wait()
            if self._condensing_error:
                raise self._condensing_error
            batch = self._take_batch()
            if not self._queue:
                self._wake.clear()
            committed = await self._commit(batch)
            for entry, queued in zip(committed.entries, batch, strict=True):
                queued.acknowledge(entry)
                self._waiting_bytes -= queued.size
            if self._waiting_bytes <= MAX_WAITING_BYTES // 2:
                self.has_room.set()
            if not (self._waiting_bytes or self.photographs):
                self.idle.set()
            self._announce(committed)

    async def keep_time(self) -> None:
        """Run the pipelines' timers between batches, however long the queue is."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            await self.tick()

    async def tick(self) -> None:
        now, queued = time.time(), {(each.item.kind, each.item.device) for each in self._queue}
        # A store that cannot be written is reported by `Health`.
        with suppress(sqlite3.Error):
            self._announce(await self.call(lambda: self.engine.tick(now, queued)))

    def close(self) -> None:
        self._condenser.shutdown(cancel_futures=True)
        self._worker.shutdown()
        self.photographs.close()
        self.suspects.close()

    def _condense(self, delivery: Delivery, parked: Parked) -> Entry:
        self.condensing_since = time.monotonic()
        try:
            key = suspects.key_of(delivery := replace(delivery, payload=parked.read()))
            with self.suspects.in_hand(suspects.CONDENSER, [key]):
                return self._read(delivery, key)
        finally:
            self.condensing_since = None

    def _take_condensed(
        self, parked: Parked, acknowledge: Acknowledge, reading: asyncio.Future[Entry]
    ) -> None:
        self.photographs.leave(parked)
        if reading.cancelled():
            return
        if error := reading.exception():
            # Stop the gateway, since one missing acknowledgement would hold up all later ones.
            # After a restart the broker sends the photograph again.
            self._condensing_error = error
            self._wake.set()
        else:
            self._enqueue(reading.result(), acknowledge)

    def _enqueue(self, item: Delivery | Entry, acknowledge: Acknowledge) -> None:
        self._queue.append(
            queued := _Queued(item, suspects.key_of(item), acknowledge, len(item.payload) + _OVERHEAD_BYTES)
        )
        self._waiting_bytes += queued.size
        if self._waiting_bytes > MAX_WAITING_BYTES:
            self.has_room.clear()
        self._wake.set()

    def _take_batch(self) -> list[_Queued]:
        size = min(len(self._queue), MAX_BATCH)
        if self.suspects:
            first = (
                place
                for place, each in enumerate(islice(self._queue, size))
                if self.suspects.goes_alone(each.key)
            )
            size = next(first, size) or 1
        return [self._queue.popleft() for _ in range(size)]

    def _read(self, item: Delivery | Entry, key: bytes) -> Entry:
        if self.suspects.is_set_aside(key):
            # Filed under a ref of its own, as a pipeline's fault is, so that it is listed again if a new reading fails.
            return replace(self.reader.read(suspects.set_aside(item)), ref=key.hex())
        return item if isinstance(item, Entry) else self.reader.read(item)

    async def _commit(self, batch: list[_Queued]) -> Committed:
        def commit() -> Committed:
            with self.suspects.in_hand(suspects.ENGINE, [each.key for each in batch]):
                committed = self.engine.commit(
                    [self._read(each.item, each.key) for each in batch], time.time()
                )
            self.suspects.save()
            return committed

        while True:
            try:
                committed = await self.call(commit)
            except sqlite3.Error as error:
                if self.store_error is None:
                    log.error("The store cannot be written, so inputs wait unacknowledged: %s", error)
                self.store_error = str(error)
                await asyncio.sleep(1)
            else:
                self.store_error = None
                return committed

    def _announce(self, committed: Committed) -> None:
        for listener in self.listeners:
            try:
                listener(committed)
            except Exception as error:
                log_fault("A listener", error)
