"""Whether the gateway is alive, and whether it is ready for inputs."""

import asyncio
import faulthandler
import math
import os
import signal
import socket
import sqlite3
import time
from contextlib import suppress

from hemogate.gateway.intake.entries import Committed
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.mqtt.link import Link
from hemogate.gateway.store import probes
from hemogate.gateway.store.database import file_of

STUCK_SECONDS = 30.0
GIVE_UP_SECONDS = 100
_PROBE_EVERY_SECONDS = 5


def start_watchdog() -> None:
    """End the process, with its threads' stacks in the log, once it has been unhealthy for too long.

    It uses the kernel's alarm signal, since a hung thread can keep all Python code from running.
    """
    faulthandler.register(signal.SIGALRM, 2, chain=True)
    signal.alarm(GIVE_UP_SECONDS)


def feed_watchdog() -> None:
    """Feed the process's own watchdog if it runs, and that of a systemd unit that has one."""
    if signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.alarm(GIVE_UP_SECONDS)
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notice:
            notice.sendto(
                b"WATCHDOG=1", socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address
            )


class Health:
    def __init__(self, intake: Intake, link: Link | None) -> None:
        self._intake = intake
        self._link = link
        self._file = file_of(intake.engine.db)
        self._identity = self._file.stat()
        self._in_place = True
        self._probe_error: str | None = None
        self._answered_at = self._progressed_at = self._written_at = time.monotonic()
        intake.listeners.append(self._note_commit)

    async def run(self) -> None:
        """Check every second that the engine's thread answers, and that an idle store can still be written."""
        while True:
            probe = asyncio.ensure_future(self._intake.call(self._probe))
            while not (await asyncio.wait([probe], timeout=1))[0]:
                # A restart would only cut the work short.
                if self._intake.paused_for:
                    self._answered_at = self._progressed_at = time.monotonic()
                    feed_watchdog()
            self._probe_error = probe.result()
            self._answered_at = time.monotonic()
            # Waiting for room on the disk is not being stuck, and a restart would not help.
            if self._intake.idle.is_set() or self._intake.store_error:
                self._progressed_at = self._answered_at
            if self.why_unhealthy() is None:
                feed_watchdog()
            await asyncio.sleep(1)

    def why_unhealthy(self) -> str | None:
        silent = time.monotonic() - min(
            self._answered_at, self._progressed_at, self._intake.condensing_since or math.inf
        )
        return f"the worker has been stuck for {silent:.0f} s" if silent > STUCK_SECONDS else None

    def store_problem(self) -> str | None:
        error = self._probe_error or self._intake.store_error
        return error and f"the store cannot be written: {error}"

    def why_not_ready(self) -> str | None:
        no_link = self._link and self._link.problem
        paused = self._intake.paused_for and f"inputs wait for {self._intake.paused_for}"
        return self.store_problem() or no_link or paused or self.why_unhealthy()

    def _note_commit(self, committed: Committed) -> None:
        if committed.entries:
            self._progressed_at = self._written_at = time.monotonic()

    def _probe(self) -> str | None:
        db, in_place = self._intake.engine.db, False
        with suppress(OSError):
            in_place = os.path.samestat(self._file.stat(), self._identity)
        try:
            # SQLite would go on committing to a deleted file, and the inputs would be acknowledged.
            if in_place != self._in_place:
                probes.allow_writes(db, in_place)
                self._in_place = in_place
            if not in_place:
                return "its file was removed or replaced"
            if time.monotonic() - self._written_at > _PROBE_EVERY_SECONDS:
                probes.try_write(db, time.time())
                self._written_at = time.monotonic()
        except sqlite3.Error as error:
            return str(error)
        return None
