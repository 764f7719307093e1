"""The outbox's way to the broker: results in order, a bounded number unconfirmed."""

import asyncio
import sqlite3
from collections import deque

from hemogate.gateway.mqtt.connection import Connection
from hemogate.gateway.store import outbox
from hemogate.pipelines.topics import topic

DESTINATION = "mqtt"


class Publisher:
    def __init__(self, db: sqlite3.Connection, site: str) -> None:
        self._db = db
        self._site = site
        # The broker has confirmed every result up to this one.
        self.confirmed = outbox.position(db, DESTINATION)
        self.drained = asyncio.Event()
        self._connection: Connection | None = None
        self._fetched = self.confirmed
        self._ready: deque[outbox.Unsent] = deque()
        # The result that each packet id carries, oldest first.
        self._in_flight: dict[int, int] = {}
        self._sent = self.confirmed
        self._more = True
        self._scheduled = False

    def attach(self, connection: Connection | None) -> None:
        """Start again from the first unconfirmed result, or stop with None."""
        self._connection = connection
        self._ready.clear()
        self._in_flight.clear()
        self._fetched = self._sent = self.confirmed
        if connection is not None:
            connection.on_published = self._confirm
            self.wake()

    def skip_to(self, seq: int) -> None:
        """Treat the results up to this one as sent."""
        self.confirmed = seq
        self.attach(self._connection)

    def wake(self) -> None:
        """There may be new results."""
        self._more = True
        self.drained.clear()
        self._send()

    def _confirm(self, packet_id: int) -> None:
        self._in_flight.pop(packet_id, None)
        if not self._scheduled:
            self._scheduled = True
            asyncio.get_running_loop().call_soon(self._send)

    def _send(self) -> None:
        self._scheduled = False
        if (connection := self._connection) is None:
            return
        self.confirmed = next(iter(self._in_flight.values()), self._sent + 1) - 1
        while len(self._in_flight) < connection.window and (self._ready or self._fetch()):
            seq, kind, device, payload = self._ready.popleft()
            packet_id = connection.publish(topic(self._site, "out", kind, device), payload)
            self._in_flight[packet_id] = self._sent = seq
        if not self._in_flight:
            self.drained.set()

    def _fetch(self, limit: int = 500) -> bool:
        if self._more:
            self._ready += outbox.results_after(self._db, self._fetched, limit)
            self._more = len(self._ready) == limit
            if self._ready:
                self._fetched = self._ready[-1].seq
        return bool(self._ready)
