"""Publishes the stored results in order, with a bounded number unconfirmed.

Dialysis hematocrit results leave a part of the window free, so that other results pass a backlog of them.

A result that the broker does not take waits, since the fault may be the account's. Once the broker takes another,
it has a last try, and is then set aside. MQTT 3.1.1 tells of no refusal, so there a result counts as taken only
when it has come back on the gateway's own subscription.
"""

import asyncio
import logging
import sqlite3
import time
from collections import deque
from functools import partial
from typing import NamedTuple

from hemogate.gateway.mqtt import packets
from hemogate.gateway.mqtt.connection import Connection, TooLarge, reason_of
from hemogate.gateway.mqtt.feed import Feed
from hemogate.gateway.mqtt.waiting import Waiting
from hemogate.gateway.store import outbox, refusals
from hemogate.pipelines.topics import topic

log = logging.getLogger(__name__)

DESTINATION = "mqtt"
_NOT_AUTHORIZED = reason_of(packets.NOT_AUTHORIZED)
_HUNG_UP = "it closes the connection on it"
_NOT_ECHOED = "it did not come back over MQTT 3.1.1"
# Unspecified error, Implementation specific error and Quota exceeded are not a result's own fault.
_TEMPORARY = frozenset(map(reason_of, (0x80, 0x83, 0x97)))
# A refusal ends the connection, so results on a forbidden topic are set aside untried for this long.
_FORBIDDEN_SECONDS = 60
# Skipped results do not fill the window, so this limits how long one pass holds the event loop.
_MOST_AT_ONCE = 5000
_MOST_ECHOES_DUE = 20_000
_FRAMES_SHARE = 0.9
# It stands for a ping among the packet ids.
_PING = 0


class _Publication(NamedTuple):
    seq: int
    topic: str
    sent_at: float


class Progress(NamedTuple):
    """What is to be saved together: the position, the results set aside with why, and those resent and taken."""

    confirmed: int
    set_aside: list[tuple[int, str]]
    resent: list[int]


class Publisher:
    def __init__(self, db: sqlite3.Connection, site: str) -> None:
        self._db = db
        self._site = site
        # Every result up to this one is taken or set aside.
        self.confirmed = outbox.position(db, DESTINATION)
        self.drained = asyncio.Event()
        # How many the broker had no subscriber for. Only MQTT 5 tells.
        self.unheard = 0
        # Whether the latest connection may have ended over a result.
        self.caused_disconnect = False
        self._connection: Connection | None = None
        self._feed = Feed(db, self.confirmed)
        # By packet id or, over MQTT 3.1.1, by payload.
        self._in_flight: dict[int | bytes, _Publication] = {}
        # Packets without a PUBACK. Only these count against the window, since an echo may never come.
        self._unacknowledged: set[int] = set()
        # These go before new results, and one at a time, so that a hang-up can be put down to one of them.
        self._retries: deque[int] = deque()
        self._alone = False
        self._last_disconnect_seq = 0
        self._waiting = Waiting()
        self._last_try: set[int] = set()
        self._resending: set[int] = set()
        self._forbidden_until: dict[str, float] = {}
        self._taken_at = 0.0
        self._set_aside: list[tuple[int, str]] = []
        self._resent: list[int] = []
        self._scheduled = False

    @property
    def problem(self) -> str | None:
        """Why results wait, although there is a broker to connect to."""
        if (reason := self._waiting.reason) is None:
            return None
        rights = "write" if reason == _NOT_AUTHORIZED else "write, and over MQTT 3.1.1 also read,"
        return (
            f"results wait, since the broker did not take one ({reason}); "
            f"check that its ACL lets this user {rights} hemogate/{self._site}/out/#"
        )

    def attach(self, connection: Connection) -> None:
        self._connection, self.caused_disconnect = connection, False
        connection.on_published = self._note_acknowledgement
        self.wake()

    def detach(self) -> None:
        """The connection has ended. What it left unconfirmed goes again on the next."""
        self._connection = None
        offers, self._in_flight = list(self._in_flight.values()), {}
        self._feed.forget_read()
        if self._alone and self._unacknowledged and offers:
            self.caused_disconnect = True
            # A single disconnection may have another cause.
            if (seq := offers[-1].seq) == self._last_disconnect_seq or seq in self._waiting:
                self._refused(offers.pop(), _HUNG_UP)
            self._last_disconnect_seq = seq
        self._unacknowledged.clear()
        self._retries.extendleft(offer.seq for offer in reversed(offers) if offer.seq not in self._waiting)

    def skip_to(self, seq: int) -> None:
        """Treat the results up to this one as sent."""
        self._feed.skip_to(seq)
        self.wake()

    def wake(self) -> None:
        """There may be new results."""
        self._feed.wake()
        self.drained.clear()
        self._send()

    def tick(self, echoes_due_before: float) -> None:
        """Call it every second. A result that was sent before this time will not come back any more."""
        for key, offer in list(self._in_flight.items()):
            if isinstance(key, bytes) and offer.sent_at < echoes_due_before:
                self._refused(self._in_flight.pop(key), _NOT_ECHOED)
        for seq in refusals.results_to_resend(self._db):
            if seq not in self._resending:
                self._resending.add(seq)
                self._last_try.add(seq)
                self._retries.append(seq)
        self._waiting.tick()
        self._send()

    def note_echo(self, payload: bytes) -> None:
        if offer := self._in_flight.pop(payload, None):
            self._taken(offer)

    def progress(self) -> Progress:
        return Progress(self.confirmed, self._set_aside[:], self._resent[:])

    def saved(self, progress: Progress) -> None:
        self._resending.difference_update(progress.resent, (seq for seq, _ in progress.set_aside))
        del self._set_aside[: len(progress.set_aside)], self._resent[: len(progress.resent)]

    def _note_acknowledgement(self, packet_id: int, code: int) -> None:
        self._unacknowledged.discard(packet_id)
        if (offer := self._in_flight.pop(packet_id, None)) is None:
            self._send_soon()
        elif code >= 128:
            self.caused_disconnect, self._alone = True, False
            self._refused(offer, reason_of(code))
        else:
            self.unheard += code == packets.NO_SUBSCRIBERS
            self._taken(offer)

    def _taken(self, offer: _Publication) -> None:
        self._taken_at = offer.sent_at
        self._settle(offer.seq)
        if offer.seq in self._resending:
            self._resent.append(offer.seq)
            self._forbidden_until.pop(offer.topic, None)
        if self._waiting:
            self._last_try.update(released := self._waiting.release())
            self._retries += released
        self._send_soon()

    def _send_soon(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            asyncio.get_running_loop().call_soon(self._send)

    def _refused(self, offer: _Publication, reason: str) -> None:
        if offer.seq in self._resending or (offer.seq in self._last_try and reason not in _TEMPORARY):
            self._put_aside(offer.seq, reason)
            if reason == _NOT_AUTHORIZED:
                self._forbidden_until[offer.topic] = time.monotonic() + _FORBIDDEN_SECONDS
        elif self._taken_at > offer.sent_at:
            self._last_try.add(offer.seq)
            self._retries.append(offer.seq)
        else:
            # A result that did not come back may have been delivered: others follow it, and it is seldom repeated.
            if reason != _NOT_ECHOED:
                self._waiting.hold(offer.topic)
            elif offer.seq in self._waiting:
                self._waiting.slow_down()
            if self._may_wait(offer.seq):
                self._waiting.refused(offer.seq, reason)

    def _may_wait(self, seq: int) -> bool:
        """Past the limit a result is left in the store, so that those behind it still get their turn."""
        if seq in self._waiting or not self._waiting.full:
            return True
        self._feed.leave(seq)
        return False

    def _put_aside(self, seq: int, reason: str) -> None:
        if not self._set_aside:
            log.warning("The broker refused a result (%s); see `hemogate rejected list`", reason)
        self._set_aside.append((seq, reason))
        self._settle(seq)

    def _settle(self, seq: int) -> None:
        self._feed.settle(seq)
        self._last_try.discard(seq)
        self._waiting.discard(seq)

    def _send(self) -> None:
        self._scheduled, reads = False, 0
        while (connection := self._connection) and not connection.closed.done():
            if not self._waiting:
                self._feed.rewind()
            if (reads := reads + 1) > _MOST_AT_ONCE:
                self._send_soon()
                break
            window = 1 if self._alone or self._retries else connection.window
            if len(self._unacknowledged) >= window or len(self._in_flight) >= _MOST_ECHOES_DUE:
                break
            if seq := self._retries.popleft() if self._retries else self._next_trial():
                if result := outbox.result(self._db, seq):
                    self._offer(connection, result, alone=True)
                else:
                    self._settle(seq)
            elif result := self._feed.take(frames=len(self._unacknowledged) < _FRAMES_SHARE * window):
                self._offer(connection, result, alone=False)
            else:
                break
        self.confirmed = self._feed.confirmed
        if not (self._in_flight or self._retries or self._scheduled):
            self.drained.set()

    def _next_trial(self) -> int | None:
        return None if self._in_flight else self._waiting.next_trial()

    def _offer(self, connection: Connection, result: outbox.Unsent, *, alone: bool) -> None:
        seq, kind, device, payload = result
        name, now = topic(self._site, "out", kind, device), time.monotonic()
        if self._forbidden_until.get(name, now) > now and seq not in self._resending:
            return self._put_aside(seq, _NOT_AUTHORIZED)
        if not alone and self._waiting.holds(name):
            return self._waiting.join(seq) if self._may_wait(seq) else None
        if not connection.version_5 and (twin := self._in_flight.get(payload)):
            # Two results with one payload have one id, so publishing one of them is enough.
            return None if twin.seq == seq else self._settle(seq)
        try:
            packet_id = connection.publish(name, payload)
        except TooLarge as error:
            return self._put_aside(seq, f"Packet too large: {error}")
        self._alone = alone
        if alone and not connection.version_5:
            # Mosquitto 2.0.11 acknowledges a forbidden result, and then hangs up.
            connection.ping(partial(self._note_acknowledgement, _PING, 0))
            self._unacknowledged.add(_PING)
        self._unacknowledged.add(packet_id)
        self._in_flight[packet_id if connection.version_5 else payload] = _Publication(seq, name, now)
        return None
