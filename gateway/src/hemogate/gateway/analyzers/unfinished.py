"""The acknowledged records of an ASTM message under way, kept in a file so that they outlive the gateway.

The file is a connection's own, and is empty between messages. A commit for each frame would cost far more.
"""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from heapq import heappop, heappush
from pathlib import Path
from tempfile import mkstemp

from hemogate.gateway.analyzers.received import CUT_OFF, Received
from hemogate.gateway.analyzers.resumption import KEEP_SECONDS, MAX_PARTS
from hemogate.gateway.analyzers.translation import KIND, Translator
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.store.rejections import cut_off_transmissions, transmissions_of

log = logging.getLogger(__name__)

FOLDER = "unfinished"
_POLL_SECONDS = 1
# Comment and manufacturer records. By LIS02's storage rule, a sender does not repeat them once the next record
# is acknowledged, so the file is synced then.
_COMMENT_RECORDS = (b"C", b"M")


class Spool:
    def __init__(self, folder: Path, device: str) -> None:
        self._folder, self._device = folder, device
        self._file: tuple[int, str] | None = None
        self._records: Sequence[bytes] = ()
        self._written = 0

    def keep(self, records: Sequence[bytes]) -> None:
        """Make the file hold these. A message's list only grows, and the next message has another list."""
        if records is not self._records:
            if self._file and self._written:
                os.ftruncate(self._file[0], 0)
                os.lseek(self._file[0], 0, os.SEEK_SET)
            self._records, self._written = records, 0
        if not (new := records[self._written :]):
            return
        self._file = self._file or mkstemp(prefix=f"{self._device}=", dir=self._folder)
        data = b"\r".join([*new, b""])
        while data:
            data = data[os.write(self._file[0], data) :]
        if any(record[:1] in _COMMENT_RECORDS for record in records[max(0, self._written - 1) : -1]):
            self._sync(self._file[0])
        self._written = len(records)

    def close(self) -> None:
        """All that the connection brought is in the store."""
        if self._file:
            os.close(self._file[0])
            Path(self._file[1]).unlink(missing_ok=True)
            self._file = None

    def _sync(self, descriptor: int) -> None:
        os.fsync(descriptor)
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def spooled(folder: Path) -> dict[Path, bytes]:
    """What each file holds, oldest first. A running gateway may remove one meanwhile."""
    found = []
    for path in folder.glob("*=*"):
        with suppress(FileNotFoundError):
            found.append((path.stat().st_mtime, path, path.read_bytes()))
    return {path: data for _, path, data in sorted(found)}


async def list_left_over(folder: Path, intake: Intake) -> None:
    """Store the unfinished messages that a crash left behind. No connection may be open."""
    for path, data in spooled(folder).items():
        if data:
            device = path.name.partition("=")[0]
            log.warning(
                "%s: the gateway ended in the middle of a message, which is listed as cut off", device
            )
            await intake.store(Delivery(KIND, device, data, time.time(), data, CUT_OFF))
        path.unlink()


async def recover(
    folder: Path, translators: Sequence[Translator], intake: Intake, db: sqlite3.Connection
) -> None:
    """Rebuild `Resumptions` from the last day's cut-off messages, and the later messages with their sample ids."""
    folder.mkdir(mode=0o700, exist_ok=True)
    await list_left_over(folder, intake)
    since = time.time() - KEEP_SECONDS
    for translator in translators:
        later: list[tuple[int, bytes, float]] = []
        asked: set[str] = set()
        for seq, data, at in cut_off_transmissions(db, translator.device, since, MAX_PARTS):
            while later and later[0][0] < seq:
                _, whole, received_at = heappop(later)
                translator.translate(Received(whole), received_at)
            for id in set(translator.keep_part(data, at)) - asked:
                asked.add(id)
                for row in transmissions_of(db, translator.device, id, seq):
                    heappush(later, row)
        for _, whole, received_at in sorted(later):
            translator.translate(Received(whole), received_at)


async def store_unjoined(translator: Translator, intake: Intake) -> None:
    """Store each part that stays alone as a count. After a restart it comes again, and is a duplicate."""
    while True:
        try:
            while count := translator.resumptions.overdue(now := time.time()):
                # Its bytes stay with the rejected message. With them, `recover` would take it for the rest.
                await intake.store(Delivery(KIND, translator.device, count, now))
                translator.resumptions.mark_stored(count)
        except sqlite3.Error as error:
            log.error(
                "%s: a count that was cut off waits, since the store fails: %s", translator.device, error
            )
        await asyncio.sleep(_POLL_SECONDS)
