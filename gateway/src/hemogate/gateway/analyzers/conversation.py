"""One connection to an analyzer: it drives a link, and stores each message before the link goes on."""

import asyncio
import logging
import math
import re
import time
from collections import deque
from collections.abc import Sequence
from datetime import datetime, tzinfo
from functools import partial
from itertools import islice
from typing import cast

from hemogate.gateway.analyzers.link import Link, Steps
from hemogate.gateway.analyzers.queries import is_query, work_finder
from hemogate.gateway.analyzers.received import Received
from hemogate.gateway.analyzers.translation import KIND, Translation, Translator
from hemogate.gateway.analyzers.unfinished import Spool
from hemogate.gateway.intake import suspects
from hemogate.gateway.intake.entries import Delivery, Entry
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.store.rejections import reason_for
from hemogate.pipelines.specimens.settings import SpecimenSettings

log = logging.getLogger(__name__)

# A web page can make a browser post any bytes to a port on its user's network.
_HTTP = re.compile(rb"(GET|HEAD|POST|PUT|OPTIONS) ")
# A larger message is read away from the event loop.
_INLINE_BYTES = 32 * 1024
_READ_BYTES = 16 * 1024


class Conversation(asyncio.BufferedProtocol):
    """It holds two reads' messages at most: reading pauses while the store or the peer is behind."""

    def __init__(
        self,
        link: Link,
        translator: Translator,
        intake: Intake,
        timezone: tzinfo | None,
        spool: Spool,
        specimens: SpecimenSettings,
    ) -> None:
        # Set once the connection is gone and all that it brought is stored.
        self.ended: asyncio.Future[None] = asyncio.Future()
        self._loop = self.ended.get_loop()
        self.has_sent_a_message = False
        self._link = link
        self._translator = translator
        self._intake = intake
        self._timezone = timezone
        self._spool = spool
        self._find_work = work_finder(intake.engine.db, specimens, timezone)
        self._transport: asyncio.Transport | None = None
        self._work: deque[Steps] = deque()
        self._storing: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline: float | None = None
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._has_sent_bytes = False
        self._can_write = True
        self._ending = False

    def unfinished(self) -> Sequence[bytes]:
        return self._link.unfinished

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._ending:
            transport.close()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(bytes(self._buffer[:nbytes]))

    def data_received(self, data: bytes) -> None:
        """A serial port calls this directly."""
        if self._ending:
            return
        if not self._has_sent_bytes and _HTTP.match(data):
            log.warning("%s: closed a connection that spoke HTTP", self._translator.device)
            self.close()
            return
        self._has_sent_bytes = True
        self._translator.under_way.add(self.unfinished)
        self._work.append(self._link.feed(data))
        self._advance()

    def eof_received(self) -> bool:
        """The sender may still be waiting for its answer, so the connection stays open for it."""
        self.close()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self.close()

    def pause_writing(self) -> None:
        self._can_write = False

    def resume_writing(self) -> None:
        self._can_write = True
        self._advance()

    def close(self) -> None:
        """Store and answer what has arrived, then hang up."""
        if not self._ending:
            self._ending = True
            self._work.append(self._link.expire())
        self._advance()

    def _advance(self) -> None:
        replies = bytearray()
        while self._work and self._storing is None:
            if (step := next(self._work[0], None)) is None:
                self._work.popleft()
            elif isinstance(step, bytes):
                replies += step
            else:
                self._storing = asyncio.create_task(self._store(step if isinstance(step, list) else [step]))
        if self._storing is None:
            try:
                self._spool.keep(self._link.unfinished)
            except OSError as error:
                self._abandon(f"its records cannot be kept ({error.strerror})")
        if (transport := self._transport) is not None and not transport.is_closing():
            transport.write(bytes(replies))
            if self._ending and not self._work:
                # `close` would wait for good on a peer that does not read, and hold one of the port's connections.
                transport.close() if self._can_write else transport.abort()
            elif len(self._work) > 1 or not self._can_write or self._ending:
                transport.pause_reading()
            else:
                transport.resume_reading()
        if self._ending and not self._work and not self.ended.done():
            self._spool.close()
            self._translator.under_way.discard(self.unfinished)
            self.ended.set_result(None)
        self._set_timer()

    async def _store(self, messages: list[Received]) -> None:
        def translate() -> list[Translation]:
            return list(map(self._translate, messages))

        started = time.monotonic()
        try:
            small = sum(len(received.data) for received in messages) <= _INLINE_BYTES
            translations = translate() if small else await asyncio.to_thread(translate)
            entries = iter(await self._commit([each for found in translations for each in found.deliveries]))
            for translation in translations:
                problem = await self._problem(list(islice(entries, len(translation.deliveries))))
                if problem is None and translation.message and is_query(translation.message):
                    find = partial(self._find_work, translation.message, self._translator.device, time.time())
                    translation = translation._replace(found=await self._intake.call(find))
                self._link.stored(translation, problem, datetime.now(self._timezone))
                self.has_sent_a_message |= translation.message is not None
        except Exception as error:
            self._abandon(f"a message could not be handled ({type(error).__name__})")
        else:
            if time.monotonic() - started > self._link.patience_seconds:
                self._abandon("the store was too slow to acknowledge in time")
        self._storing = None
        self._advance()

    def _translate(self, received: Received) -> Translation:
        """A message that has crashed the gateway too often is rejected unread."""
        unread = Delivery(KIND, self._translator.device, received.data, time.time(), received.data)
        if self._intake.suspects.is_set_aside(key := suspects.key_of(unread)):
            return Translation([suspects.set_aside(unread)])
        with self._intake.suspects.in_hand(suspects.TRANSLATOR, [key]):
            return self._translator.translate(received, unread.received_at)

    async def _problem(self, entries: list[Entry]) -> str | None:
        """An order that was refused is refused again when it is repeated."""
        for entry in entries:
            if entry.outcome == "duplicate" and entry.input and entry.input.message.link_only:
                entry.reason = await self._intake.call(partial(reason_for, self._intake.engine.db, entry.seq))
            if entry.reason:
                return entry.reason
        return None

    async def _commit(self, deliveries: list[Delivery]) -> list[Entry]:
        if len(deliveries) == 1:
            return [await self._intake.store(deliveries[0])]
        return await asyncio.gather(*map(self._intake.store, deliveries))

    def _abandon(self, cause: str) -> None:
        """Hang up without an acknowledgement, so that the analyzer sends the message again."""
        log.error("%s: closing the connection, since %s", self._translator.device, cause)
        if self._transport is not None:
            self._transport.abort()

    def _set_timer(self) -> None:
        """A timer that is due too early is left to run, since a new one for each frame is costly."""
        seconds = None if self._work or self._ending else self._link.timeout_seconds
        self._deadline = None if seconds is None else self._loop.time() + seconds
        if self._timer is not None and (self._ending or (self._deadline or math.inf) < self._timer.when()):
            self._timer.cancel()
            self._timer = None
        if self._timer is None and self._deadline is not None:
            self._timer = self._loop.call_at(self._deadline, self._check_deadline)

    def _check_deadline(self) -> None:
        self._timer = None
        if self._deadline is not None and self._loop.time() < self._deadline:
            self._timer = self._loop.call_at(self._deadline, self._check_deadline)
        elif self._deadline is not None:
            self._work.append(self._link.expire())
            self._advance()
