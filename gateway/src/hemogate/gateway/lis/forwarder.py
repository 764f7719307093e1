"""The outbox's way to the LIS: patients' blood counts in order, each until it is acknowledged."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import json

from hemogate.gateway.analyzers.tcp import cause_of
from hemogate.gateway.intake.entries import Committed
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.lis import refusals
from hemogate.gateway.lis.oru import control_id, oru
from hemogate.gateway.lis.sender import Answer, Sender
from hemogate.gateway.lis.settings import LisSettings
from hemogate.gateway.store import outbox
from hemogate.gateway.store.database import transaction

log = logging.getLogger(__name__)

DESTINATION = "lis"
_KIND = "flags"
# Results looked at in one read. Few of them may be blood counts.
_SPAN = 200
# The position is saved this often. After a kill, what was acknowledged since then is sent again.
_SAVE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 10.0
# Pauses before a message is offered again to a LIS that rejects it.
_PAUSES_AFTER_REJECT = (1.0, 3.0)


class _Unsent(NamedTuple):
    seq: int
    device: str
    made_at: float


class Forwarder:
    """Build it before the intake runs, and only where `settings.url` is set."""

    def __init__(
        self, settings: LisSettings, site: str, intake: Intake, reader_db: sqlite3.Connection
    ) -> None:
        # Why the LIS cannot be reached, while that lasts.
        self.error: str | None = None
        self.accepted = 0
        self._settings = settings
        self._site = site
        self._intake = intake
        self._db = reader_db
        self._sender = Sender(settings)
        self._wake = asyncio.Event()
        # A LIS that is new to this store gets what comes from now on, and not the whole past.
        query = "INSERT OR IGNORE INTO outboxes SELECT ?, coalesce(max(seq), 0) FROM results"
        intake.engine.db.execute(query, (DESTINATION,))
        # The LIS has answered for every result up to this one.
        self.confirmed = self._saved = outbox.position(intake.engine.db, DESTINATION)
        self._saved_at = time.monotonic()
        intake.listeners.append(self._notice)

    def oldest_unsent(self) -> float | None:
        """When the oldest blood count that waits for the LIS was judged."""
        query = "SELECT made_at FROM results WHERE seq > ? AND kind = ? ORDER BY seq LIMIT 1"
        row = self._db.execute(query, (self.confirmed, _KIND)).fetchone()
        return None if row is None else float(row[0])

    def refused(self) -> int:
        return refusals.count(self._db)

    async def run(self) -> None:
        try:
            while True:
                self._wake.clear()
                try:
                    await self._send_waiting()
                except sqlite3.Error as error:
                    log.error("Results for the LIS wait, since the store fails: %s", error)
                # The command line asks for a resend through the store, which wakes nobody.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_SAVE_SECONDS):
                        await self._wake.wait()
        finally:
            self._sender.close()

    def close(self) -> None:
        """Save the position, once the intake's thread has ended."""
        with suppress(sqlite3.Error):
            outbox.save_position(self._intake.engine.db, DESTINATION, self.confirmed)

    def _notice(self, committed: Committed) -> None:
        if any(out.result.kind == _KIND for out in committed.results):
            self._wake.set()

    async def _send_waiting(self) -> None:
        asked = "SELECT seq, device, made_at FROM lis_refusals JOIN results ON seq = result WHERE resend ORDER BY seq"
        for row in self._db.execute(asked).fetchall():
            await self._deliver(_Unsent(*row), again=True)
        newest = self._db.execute("SELECT coalesce(max(seq), 0) FROM results").fetchone()[0]
        while self.confirmed < newest:
            end = min(self.confirmed + _SPAN, newest)
            query = "SELECT seq, device, made_at FROM results WHERE seq > ? AND seq <= ? AND kind = ? ORDER BY seq"
            for row in self._db.execute(query, (self.confirmed, end, _KIND)).fetchall():
                await self._deliver(_Unsent(*row), again=False)
                self.confirmed = row[0]
                await self._save_position()
            self.confirmed = end
            await asyncio.sleep(0)
        await self._save_position()

    async def _deliver(self, unsent: _Unsent, again: bool) -> None:
        """Return once the LIS has taken the result, or its refusal is on disk."""
        answer = await self._offer(unsent)
        for pause in _PAUSES_AFTER_REJECT:
            if answer is not None and answer.may_pass:
                await asyncio.sleep(pause)
                answer = await self._offer(unsent)
        if answer is not None and not answer.accepted:
            # The LIS's own words are left out of the log, since they may name a patient.
            log.warning("The LIS refused a result (%s); see `hemogate rejected list`", answer.code)
            reason = f"{answer.code}: {answer.text or 'no reason given'}"
            await self._write(lambda db: refusals.record(db, unsent.seq, time.time(), reason))
            return
        self.accepted += answer is not None
        if again:
            await self._write(lambda db: refusals.remove(db, unsent.seq))

    async def _offer(self, unsent: _Unsent) -> Answer | None:
        """Try until the LIS answers. None for a result that is not for the LIS, or has been erased meanwhile."""
        pause = 0.25
        while (result := self._for_the_lis(unsent.seq)) is not None:
            if result.get("isolated") and not result.get("simulated"):
                return Answer(
                    "not sent", "a real count was judged without history, in a simulated data folder"
                )
            try:
                message = oru(result, unsent.device, unsent.made_at, self._site, self._settings)
            except Exception as error:
                # One result must not stop the others, nor the gateway.
                return Answer("not sent", f"hemogate could not write it as HL7 ({type(error).__name__})")
            try:
                answer = await self._sender.send(message, control_id(result))
            except (OSError, UnicodeError) as error:
                if self.error is None:
                    log.warning("Results wait for the LIS at %s: %s", self._settings.url, cause_of(error))
                self.error = cause_of(error)
                await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
                await self._save_position()
            else:
                if self.error is not None:
                    log.info("The LIS answers again")
                self.error = None
                return answer
        return None

    def _for_the_lis(self, seq: int) -> dict[str, Any] | None:
        row = self._db.execute("SELECT payload FROM results WHERE seq = ?", (seq,)).fetchone()
        if row is None or (result := json.decode(row[0]))["specimen"] != "patient":
            return None
        return None if result.get("simulated") and not self._settings.send_simulated else dict(result)

    async def _save_position(self) -> None:
        if (seq := self.confirmed) != self._saved and time.monotonic() - self._saved_at >= _SAVE_SECONDS:
            await self._write(lambda db: outbox.save_position(db, DESTINATION, seq))
            self._saved, self._saved_at = seq, time.monotonic()

    async def _write(self, change: Callable[[sqlite3.Connection], None]) -> None:
        def commit() -> None:
            with transaction(db := self._intake.engine.db):
                change(db)

        await self._intake.call(commit)
