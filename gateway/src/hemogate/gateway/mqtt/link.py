"""The gateway's link to the broker: a persistent subscription, reconnection and the status topic."""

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
from hemogate.gateway.mqtt.connection import Connection, Refused, UnsupportedVersion
from hemogate.gateway.mqtt.proof import InputProbe, is_probe
from hemogate.gateway.mqtt.publisher import DESTINATION, Publisher
from hemogate.gateway.mqtt.settings import BrokerSettings
from hemogate.gateway.store import outbox, refusals
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.topics import BrokerAddress, status_topic

log = logging.getLogger(__name__)

ONLINE, OFFLINE = b'{"status":"online"}', b'{"status":"offline"}'
TICK_SECONDS = 1.0
_STARTING = "not connected yet"
_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 0.2, 5.0
# Over MQTT 3.1.1, a result that has not come back after this long was refused. A probe may show that sooner.
_ECHO_SECONDS = 30
# Mosquitto counts here what it confirmed to a publisher and then dropped from a full queue.
_DROPPED_TOPIC = "$SYS/broker/publish/messages/dropped"


def _explain(error: OSError | UnusableInput, tls: bool) -> str:
    """The cause of a failed connection, and the setting to look at."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted: {error.verify_message}; check broker.ca_file and the host name"
        )
    text = str(error) or "timed out"
    words = text.lower().replace("_", " ")
    if "not authorized" in words or "password" in words:
        if "the connection" in words:
            return f"{text}; check the user name and password"
        return f"{text}; check that the broker's ACL allows this user the site's topics"
    if "alert" in words and ("certificate" in words or "unknown ca" in words):
        return f"it does not accept the client certificate: {text}; check broker.cert_file"
    if isinstance(error, ssl.SSLError) or "reset" in words or "closed" in words:
        hint = "speak TLS, or want a client certificate" if tls else "want mqtts://"
        return f"{text}; if it is up, does this port {hint}?"
    return text


class _Receipt:
    """An input's acknowledgement. MQTT wants them in order, so each waits for those before it."""

    __slots__ = ("connection", "packet_id", "queue", "stored")

    def __init__(self, connection: Connection, queue: deque["_Receipt"], packet_id: int) -> None:
        self.connection, self.queue, self.packet_id, self.stored = connection, queue, packet_id, False
        queue.append(self)

    def __call__(self, _: Entry | None) -> None:
        self.stored = True
        while self.queue and self.queue[0].stored:
            if packet_id := self.queue.popleft().packet_id:
                self.connection.acknowledge(packet_id)


class Link:
    def __init__(
        self, settings: BrokerSettings, site: str, intake: Intake, reader_db: sqlite3.Connection
    ) -> None:
        self._has_published = outbox.position(reader_db, DESTINATION) > 0
        outbox.begin_results(intake.engine.db, DESTINATION)
        self.publisher = Publisher(reader_db, site)
        self.subscribed = asyncio.Event()
        self._no_link = _STARTING
        self._was_up = False
        self._logged: str | None = None
        self._probe = InputProbe(f"hemogate/{site}/in/")
        self.connections = 0
        # How often the broker had forgotten the subscription, and with it any inputs that were waiting.
        self.sessions_lost = 0
        # The broker's own count of dropped messages, if it publishes one.
        self.dropped: float | None = None
        self._ask_for_dropped = True
        self._settings = settings
        self._site = site
        self._intake = intake
        # A file that cannot be used stops the start.
        self._addresses, self._tls = settings.addresses(), settings.tls_context()
        # The node that is connected, or was tried last.
        self.address = str(self._addresses[0])
        self._version_5 = settings.protocol == "5"
        self._connection: Connection | None = None
        self._accepting = True
        self._saving = asyncio.Lock()
        self._saved = self.publisher.confirmed
        intake.listeners.append(lambda committed: self.publisher.wake() if committed.results else None)

    @property
    def problem(self) -> str | None:
        """Why inputs or results may not get through."""
        if not self.subscribed.is_set():
            return self.blocked or self._no_link
        return self.blocked or (None if self._probe.proven else _STARTING)

    @property
    def blocked(self) -> str | None:
        """What the broker refuses or withholds. A refusal also ends the connection, for a moment."""
        refusal = (not self._probe.proven and self._probe.problem) or self.publisher.problem
        return refusal if self.subscribed.is_set() or self._was_up else None

    async def run(self) -> None:
        """Stay connected to one of the nodes, with a growing delay between rounds of failed attempts."""
        delay, reported = _FIRST_DELAY_SECONDS, set[str]()
        while True:
            for node, address in enumerate(self._addresses):
                await self._intake.has_room.wait()
                if not self._accepting:
                    return
                started, connections = time.monotonic(), self.connections
                self.publisher.caused_disconnect = False
                try:
                    # Read again, so that a renewed password or certificate needs no restart.
                    self._addresses, self._tls = self._settings.addresses(), self._settings.tls_context()
                    await self._serve(self._addresses[node])
                except (OSError, UnusableInput) as error:
                    if isinstance(error, UnsupportedVersion):
                        self._version_5 = False
                    was_up = self._was_up = self.connections > connections
                    if self.publisher.caused_disconnect:
                        delay = _FIRST_DELAY_SECONDS
                    if was_up and time.monotonic() - started > _LONGEST_DELAY_SECONDS:
                        delay, reported = _FIRST_DELAY_SECONDS, set()
                    cause = (
                        error if was_up and not isinstance(error, Refused) else _explain(error, address.tls)
                    )
                    self._no_link = f"no link to the broker at {address} ({cause})"
                    if self._accepting and self._no_link not in reported:
                        log.warning("Retrying: %s", self._no_link)
                        reported.add(self._no_link)
            await self._save_position()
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

    async def _serve(self, address: BrokerAddress) -> None:
        """One connection, from start to end."""
        connection = self._connection = Connection(f"hemogate-{self._site}", self._version_5)
        prefix, results = f"hemogate/{self._site}/in/", f"hemogate/{self._site}/out/"
        receipts: deque[_Receipt] = deque()
        self.address = str(address)

        def receive(topic: str, payload: bytes, packet_id: int) -> None:
            kind, _, device = topic[len(prefix) :].partition("/")
            if topic.startswith(results):
                self.publisher.note_echo(payload)
            elif topic == _DROPPED_TOPIC:
                self._note_dropped(payload)
            elif is_probe(kind, payload):
                self._probe.note_probe(payload)
            else:
                self._probe.note_input()
                receipt = _Receipt(connection, receipts, packet_id)
                if self._accepting:
                    self._intake.submit(Delivery(kind, device, payload, time.time()), receipt)
                    if self._intake_is_full():
                        connection.set_reading(False)
                return
            _Receipt(connection, receipts, packet_id)(None)

        def resume(_: object) -> None:
            if not self._intake_is_full():
                connection.set_reading(True)

        connection.on_message = receive
        self._intake.listeners.append(resume)
        try:
            will = (status_topic(self._site), OFFLINE)
            await connection.open(address, self._settings.keepalive_seconds, will, self._tls)
            if not connection.session_present and (self.connections or self._has_published):
                self.sessions_lost += 1
                log.error(
                    "The broker has forgotten this gateway's session; inputs sent meanwhile may be lost"
                )
            connection.publish(status_topic(self._site), ONLINE, retain=True)
            # The status, or a probe, takes one place in the broker's window.
            connection.window = max(1, connection.window - 1)
            if self._version_5:
                # A subscription left from MQTT 3.1.1 would hide that nobody else reads the results.
                connection.unsubscribe(f"{results}#")
            else:
                await connection.subscribe(f"{results}#", qos=0)
            await connection.subscribe(f"{prefix}#")
            if self._ask_for_dropped:
                # A broker that ends the connection over this is not asked again.
                self._ask_for_dropped = False
                await connection.subscribe(_DROPPED_TOPIC)
                self._ask_for_dropped = True
            log.info("Subscribed to %s# at %s", prefix, address)
            self.connections += 1
            await self._probe.begin(connection, address.username)
            self.publisher.attach(connection)
            self.subscribed.set()
            while not (await asyncio.wait([connection.closed], timeout=TICK_SECONDS))[0]:
                await self._tick(connection, busy=bool(receipts))
            raise connection.closed.result()
        finally:
            self.subscribed.clear()
            self.publisher.detach()
            self._intake.listeners.remove(resume)
            connection.abort()

    def _intake_is_full(self) -> bool:
        return not self._intake.has_room.is_set() or self._intake.photographs.full

    async def _tick(self, connection: Connection, *, busy: bool) -> None:
        await self._probe.tick(connection, busy=busy)
        overdue = 0.0 if busy else time.monotonic() - _ECHO_SECONDS
        with suppress(sqlite3.Error):
            self.publisher.tick(max(self._probe.caught_up_to - 1, overdue))
        if (problem := self.problem) != self._logged:
            self._logged = problem
            if problem not in (None, _STARTING):
                log.error("At the broker: %s", problem)
        await self._save_position()

    def _note_dropped(self, payload: bytes) -> None:
        if payload.isdigit():
            if self.dropped is not None and float(payload) > self.dropped:
                log.error("The broker is dropping messages, since a subscriber's queue is full")
            self.dropped = float(payload)

    async def _save_position(self) -> None:
        """A position that is lost only means that some results go out again."""
        async with self._saving:
            await self._save_progress()

    async def _save_progress(self) -> None:
        progress = self.publisher.progress()

        def save(db: sqlite3.Connection) -> None:
            for seq, reason in progress.set_aside:
                refusals.record_result(db, seq, time.time(), reason)
            for seq in progress.resent:
                refusals.remove(db, seq, "broker")
            outbox.save_position(db, DESTINATION, progress.confirmed)

        if progress != (self._saved, [], []):
            with suppress(sqlite3.Error):
                await self._intake.write(save)
                self.publisher.saved(progress)
                self._saved = progress.confirmed
