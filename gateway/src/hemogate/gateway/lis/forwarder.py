"""Sends the stored reports to the LIS in order. A report that fails does not hold up other tubes' reports.

Every report up to `confirmed` has been taken, is on the refused list, or is replaced by a later one. While no
connection can be made, reports wait in their order. Once the LIS may have filed a report, which includes one that it
did not answer, no earlier report of that tube is sent.
"""

import asyncio
import logging
import sqlite3
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo
from functools import partial

from hemogate.gateway.intake.entries import Committed
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.lis.missed import with_missed_changes
from hemogate.gateway.lis.oru import oru
from hemogate.gateway.lis.retries import RetrySchedule
from hemogate.gateway.lis.sender import HUNG_UP, NO_ANSWER, NOT_SENT, Answer, Sender, Unreachable
from hemogate.gateway.lis.settings import LisSettings
from hemogate.gateway.store import outbox, refusals, reports
from hemogate.gateway.store.database import transaction
from hemogate.gateway.store.refusals import Again, Retry
from hemogate.pipelines.specimens.record import Report

log = logging.getLogger(__name__)

DESTINATION = reports.DESTINATION
_REPORTS_PER_READ = 200
# Behind a backlog, progress is saved this often. After a kill, what was acknowledged since then is sent again.
_SAVE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 10.0
# Pauses before a new report is offered again to a LIS that hangs up on it. Then it is set aside.
_PAUSES_AFTER_HANG_UP = (0.25, 0.5)
# A retry that has no answer is given up once a new report has waited this long for it.
GIVE_WAY_SECONDS = 5.0
# A report that got CA may be refused later. This many of the latest are remembered for that.
_OPEN_COMMITS = 10_000
_WAITS = "waiting: an earlier report of its tube goes first"


class Forwarder:
    """Build it before the intake runs, and only where `settings.url` is set."""

    def __init__(
        self,
        settings: LisSettings,
        site: str,
        intake: Intake,
        reader_db: sqlite3.Connection,
        zone: tzinfo | None = None,
    ) -> None:
        # Why the LIS cannot be reached or does not answer, while that lasts.
        self.problem: str | None = "not connected yet"
        # A LIS that takes connections and answers nothing is still a problem after a new connection is made.
        self._unanswered: str | None = None
        self.address = "{}:{}".format(*settings.host_and_port)
        self._settings = settings
        self._site, self._zone = site, zone
        self._intake = intake
        self._db = reader_db
        self._sender = Sender(settings, self._note_late_answer)
        self._schedule = RetrySchedule()
        self._wake = asyncio.Event()
        reports.begin_outbox(intake.engine.db)
        # Until it is saved: when the LIS took each report, and which it refused after a CA.
        self._taken: dict[int, float] = {}
        self._late: list[tuple[int, Answer]] = []
        # By MSH-10, the numbers of the reports that have had no application's answer.
        self._open: OrderedDict[str, int] = OrderedDict()
        self.confirmed = self._saved = self._offered = outbox.position(intake.engine.db, DESTINATION)
        intake.listeners.append(self._notice)

    async def run(self) -> None:
        pause, checked_at = 0.25, float("-inf")
        try:
            while True:
                self._wake.clear()
                try:
                    await self._save()
                    await self._send_new()
                    await self._send_retries()
                    # With nothing to send, too, so that a LIS which is down shows before a critical needs it.
                    if time.monotonic() - checked_at > _LONGEST_PAUSE_SECONDS:
                        await self._sender.connect()
                        self._set_problem(self._unanswered)
                        checked_at = time.monotonic()
                    pause = 0.25
                except Unreachable as error:
                    self._set_problem(str(error))
                    await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
                    checked_at = float("-inf")
                    continue
                except sqlite3.Error as error:
                    log.error("Reports for the LIS wait, since the store fails: %s", error)
                    await asyncio.sleep(_SAVE_SECONDS)
                # `rejected resend` only writes to the store, so the store is polled too.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_SAVE_SECONDS):
                        await self._wake.wait()
        finally:
            self._sender.close()

    def close(self) -> None:
        """Save the progress, once the intake's thread has ended."""
        with suppress(sqlite3.Error), transaction(db := self._intake.engine.db):
            self._record(db, self._taken, self._late, self.confirmed)

    def _notice(self, committed: Committed) -> None:
        if any(entry.specimen for entry in committed.entries):
            self._wake.set()

    def _note_late_answer(self, control_id: str, answer: Answer) -> None:
        if answer.code != "CA" and (seq := self._open.pop(control_id, None)) and not answer.accepted:
            self._late.append((seq, answer))
            self._note_failure(seq, answer, first=True)
            self._wake.set()

    def _set_problem(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("No link to the LIS at %s: %s", self._settings.url, problem)
        elif self.problem and not problem:
            log.info("Connected to the LIS at %s", self._settings.url)
        self.problem = problem

    async def _send_new(self) -> None:
        """Send new reports for a second at most, after which the retries have a turn."""
        started = time.monotonic()
        for seq, specimen, version in (waiting := reports.after(self._db, self.confirmed, _REPORTS_PER_READ)):
            # After a kill, a tube's earlier version must not follow a later one.
            if version > 1:
                await self._save()
            if version > 1 and refusals.retries(self._db, specimen):
                await self._set_aside(seq, _WAITS, Again.BY_ITSELF)
            elif (answer := await self._offer_new(seq)) is None or answer.accepted:
                self.confirmed = seq
            else:
                self._note_failure(seq, answer, first=True)
                await self._set_aside(seq, answer.reason, _again(answer))
            if time.monotonic() - started > _SAVE_SECONDS:
                break
        if waiting:
            self._wake.set()

    async def _offer_new(self, seq: int) -> Answer | None:
        answer = await self._offer(seq)
        for pause in _PAUSES_AFTER_HANG_UP:
            if answer == HUNG_UP:
                await asyncio.sleep(pause)
                answer = await self._offer(seq)
        if answer is not None and answer.code == NO_ANSWER:
            self._unanswered = answer.text
            self._set_problem(answer.text)
        return answer

    async def _send_retries(self) -> None:
        """Send the retries that are due: one tube's at least, and more for as long as no new report waits."""
        if self._late:
            await self._save()
        # While the LIS is silent each offer takes long, so those that it has never seen go first.
        if self._unanswered and self._has_new():
            return
        for specimen in self._schedule.due(refusals.retries(self._db), time.monotonic()):
            for retry in refusals.retries(self._db, specimen):
                answer = await self._retry(retry)
                if answer and answer.is_temporary and self._blocks_later_reports(retry.seq, answer):
                    break
            if self._has_new():
                return

    def _blocks_later_reports(self, seq: int, answer: Answer) -> bool:
        """A final is never sent after its correction, so an unanswered final blocks it until the LIS works again."""
        report = reports.numbered(self._db, seq)
        is_unanswered_final = answer.code == NO_ANSWER and report is not None and report.status == "final"
        return self._schedule.holds_its_tube(seq, time.monotonic(), through_outage=is_unanswered_final)

    async def _retry(self, retry: Retry) -> Answer | None:
        overtaken, unanswered = refusals.retried_before(self._db, retry), self._sender.unanswered
        offer = asyncio.create_task(self._offer(retry.seq))
        try:
            while not offer.done() and not self._has_new():
                await asyncio.wait([offer], timeout=0.25)
            async with asyncio.timeout(GIVE_WAY_SECONDS):
                answer = await offer
        except TimeoutError:
            answer = Answer(NO_ANSWER, "it was silent while other reports waited")
        finally:
            offer.cancel()
        if answer is None:
            await self._save(lambda db: refusals.remove(db, retry.seq))
        elif answer.accepted:
            await self._save()
        else:
            self._note_failure(retry.seq, answer, first=retry.reason == _WAITS)
            if (answer.reason, _again(answer)) != (retry.reason, retry.again):
                await self._save(lambda db: refusals.update(db, retry.seq, answer.reason, _again(answer)))
            # The LIS has surely not filed this one, so the earlier ones may still go first.
            if overtaken and answer.is_temporary and self._sender.unanswered == unanswered:
                await self._save(partial(refusals.restore, overtaken))
        return answer

    async def _offer(self, seq: int) -> Answer | None:
        """None for a report that is not for the LIS, or has been erased meanwhile."""
        report = reports.numbered(self._db, seq)
        if report is None or (report.simulated and not self._settings.send_simulated):
            return None
        if report.isolated and not report.simulated:
            return Answer(NOT_SENT, "a real count was judged without history, in a simulated data folder")
        missed: list[Report] = []
        if report.version > 1:
            report, missed = with_missed_changes(report, reports.of_specimen(self._db, report.specimen_id))
        try:
            message = oru(report, self._site, self._settings, self._zone, missed)
        except Exception as error:
            # One report must not stop the others, nor the gateway.
            return Answer(NOT_SENT, f"hemogate could not write it as HL7 ({type(error).__name__})")
        if report.version > 1 and reports.listed_before(self._db, seq):
            await self._sender.connect()
            await self._save(partial(_drop_replaced, seq))
        self._offered = max(self._offered, seq)
        # Before it is sent, since both answers may come in one read.
        self._open[report.id] = seq
        if len(self._open) > _OPEN_COMMITS:
            self._open.popitem(last=False)
        answer = await self._sender.send(message, report.id)
        if answer.code != "CA":
            self._open.pop(report.id, None)
        if answer.code != NO_ANSWER:
            self._unanswered = None
            self._set_problem(None)
        if answer.accepted:
            self._taken[seq], self._schedule.taken_at = time.time(), time.monotonic()
        return answer

    def _has_new(self) -> bool:
        return outbox.newest(self._db, DESTINATION) > self.confirmed

    def _note_failure(self, seq: int, answer: Answer, *, first: bool) -> None:
        self._schedule.failed(seq, time.monotonic())
        if first:
            # The LIS's own words are left out of the log, since they may name a patient.
            log.warning("The LIS did not take a report (%s); see `hemogate rejected list`", answer.code)

    async def _set_aside(self, seq: int, reason: str, again: Again) -> None:
        await self._save(lambda db: refusals.record(db, seq, time.time(), reason, again), up_to=seq)
        self.confirmed = seq

    async def _save(self, change: Callable[[sqlite3.Connection], None] | None = None, up_to: int = 0) -> None:
        """Put the progress on disk, in one transaction with the change."""
        taken, late, position = dict(self._taken), self._late[:], max(self.confirmed, up_to)

        def write(db: sqlite3.Connection) -> None:
            if change:
                change(db)
            self._record(db, taken, late, position)

        if change or taken or late or position != self._saved:
            await self._intake.write(write)
            self._saved, self._taken, self._late = position, {}, self._late[len(late) :]

    def _record(
        self, db: sqlite3.Connection, taken: dict[int, float], late: list[tuple[int, Answer]], position: int
    ) -> None:
        reports.mark_delivered(db, taken)
        for seq, answer in late:
            reports.mark_undelivered(db, seq)
            if not reports.is_replaced(db, seq, max(position, self._offered)):
                refusals.record(db, seq, time.time(), answer.reason, _again(answer))
        outbox.save_position(db, DESTINATION, position)


def _again(answer: Answer) -> Again:
    return Again.BY_ITSELF if answer.is_temporary else Again.WHEN_ASKED


def _drop_replaced(seq: int, db: sqlite3.Connection) -> None:
    for earlier in reports.listed_before(db, seq):
        refusals.remove(db, earlier)
