"""The gateway's standing with the broker: a persistent subscription, reconnection and the status topic."""

import asyncio
import logging
import random
import sqlite3
import ssl
import time
from collections import deque
from contextlib import suppress

from hemogate.gateway.intake.entries import Delivery, Entry
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.mqtt.connection import Connection, Refused
from hemogate.gateway.mqtt.publisher import DESTINATION, Publisher
from hemogate.gateway.mqtt.settings import BrokerSettings
from hemogate.gateway.store import outbox
from hemogate.pipelines.topics import BrokerAddress, status_topic

log = logging.getLogger(__name__)

ONLINE, OFFLINE = b'{"status":"online"}', b'{"status":"offline"}'
_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 0.2, 10.0


class _Receipt:
    """An input's acknowledgement. MQTT wants them in order, so each waits for those before it."""

    __slots__ = ("connection", "line", "packet_id", "stored")

    def __init__(self, connection: Connection, line: deque["_Receipt"], packet_id: int) -> None:
        self.connection, self.line, self.packet_id, self.stored = connection, line, packet_id, False
        line.append(self)

    def __call__(self, _: Entry) -> None:
        self.stored = True
        while self.line and self.line[0].stored:
            if packet_id := self.line.popleft().packet_id:
                self.connection.acknowledge(packet_id)


class Link:
    def __init__(
        self, settings: BrokerSettings, site: str, intake: Intake, reader_db: sqlite3.Connection
    ) -> None:
        self.publisher = Publisher(reader_db, site)
        self.subscribed = asyncio.Event()
        self._settings = settings
        self._site = site
        self._intake = intake
        self._address = BrokerAddress.parse(settings.url)
        self._version_5 = settings.protocol == "5"
        self._connection: Connection | None = None
        self._accepting = True
        self._saved = self.publisher.confirmed
        intake.listeners.append(lambda committed: self.publisher.wake() if committed.results else None)

    async def run(self) -> None:
        """Stay connected, with a growing delay between failed attempts."""
        delay, reported = _FIRST_DELAY_SECONDS, ""
        while self._accepting:
            await self._intake.has_room.wait()
            started = time.monotonic()
            try:
                await self._serve()
            except OSError as error:
                if isinstance(error, Refused) and "protocol version" in str(error):
                    self._version_5 = False
                if time.monotonic() - started > _LONGEST_DELAY_SECONDS:
                    delay, reported = _FIRST_DELAY_SECONDS, ""
                if self._accepting and (cause := str(error) or "timed out") != reported:
                    log.warning("No link to the broker at %s (%s); retrying", self._address, cause)
                    reported = cause
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _LONGEST_DELAY_SECONDS)

    def stop_accepting(self) -> None:
        """Leave later inputs unacknowledged, so that the broker keeps them."""
        self._accepting = False

    async def close(self, timeout_seconds: float) -> None:
        """Publish what is left, go offline, and remember how far the outbox got."""
        if self.subscribed.is_set() and (connection := self._connection) is not None:
            connection.set_reading(True)
            connection.publish(status_topic(self._site), OFFLINE, retain=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.publisher.drained.wait(), timeout_seconds)
            await connection.disconnect()
        await self._save_position()

    async def _serve(self) -> None:
        """One connection, from start to end."""
        connection = self._connection = Connection(f"hemogate-{self._site}", self._version_5)
        prefix = f"hemogate/{self._site}/in/"
        receipts: deque[_Receipt] = deque()

        def receive(topic: str, payload: bytes, packet_id: int) -> None:
            if self._accepting:
                kind, _, device = topic[len(prefix) :].partition("/")
                delivery = Delivery(kind, device, payload, time.time())
                self._intake.submit(delivery, _Receipt(connection, receipts, packet_id))
                if not self._intake.has_room.is_set():
                    connection.set_reading(False)

        def resume(_: object) -> None:
            if self._intake.has_room.is_set():
                connection.set_reading(True)

        connection.on_message = receive
        self._intake.listeners.append(resume)
        try:
            await connection.open(
                self._address,
                self._settings.keepalive_seconds,
                (status_topic(self._site), OFFLINE),
                ssl.create_default_context() if self._address.tls else None,
            )
            connection.publish(status_topic(self._site), ONLINE, retain=True)
            # The status takes one place in the broker's window.
            connection.window = max(1, connection.window - 1)
            self.publisher.attach(connection)
            await connection.subscribe(f"{prefix}#")
            log.info("Subscribed to %s# at %s", prefix, self._address)
            self.subscribed.set()
            while not connection.closed.done():
                await asyncio.wait([connection.closed], timeout=1)
                connection.keep_alive()
                await self._save_position()
            raise connection.closed.result()
        finally:
            self.subscribed.clear()
            self.publisher.attach(None)
            self._intake.listeners.remove(resume)
            connection.abort()

    async def _save_position(self) -> None:
        """A position that is lost only means that some results go out again."""
        if (confirmed := self.publisher.confirmed) != self._saved:
            with suppress(sqlite3.Error):
                await self._intake.call(
                    lambda: outbox.save_position(self._intake.engine.db, DESTINATION, confirmed)
                )
                self._saved = confirmed
