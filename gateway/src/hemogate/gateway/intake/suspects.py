"""Finding a message that crashes or hangs the interpreter, and would come back at every restart.

A small file lists the messages in hand (being processed), and is emptied when they are done. Any that it lists at
startup are suspected of the crash, and are processed one at a time. A message that was the only one in hand at
`MAX_CRASHES` crashes is set aside unread.
"""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from hashlib import sha256
from importlib.metadata import version

from hemogate.gateway.intake.entries import Delivery, Entry
from hemogate.gateway.store import crash_counts
from hemogate.gateway.store.database import file_of, is_scratch

log = logging.getLogger(__name__)

FILE_NAME = "in-hand"
MAX_CRASHES = 3
REASON = f"hemogate stopped {MAX_CRASHES} times while it worked on this message, so it is set aside"
# The threads that work on messages. Each has a part of the file: a count, and then the keys.
WORKERS = ENGINE, CONDENSER, TRANSLATOR = 0, 1, 2
_KEY_BYTES, _PART_BYTES = 8, 8192
_MOST_REMEMBERED = 1000
# After a crash the threads take turns for this long, so that the next crash can be traced to one message.
_TAKE_TURNS_SECONDS = 60


def key_of(item: Delivery | Entry) -> bytes:
    digest = sha256(f"{item.kind}\0{item.device}\0".encode(errors="replace"))
    digest.update(item.payload)
    return digest.digest()[:_KEY_BYTES]


class Suspects:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._release = db, version("hemogate")
        self._crashes = self._saved = crash_counts.load(db, self._release)
        self._turn, self._take_turns_until = threading.Lock(), 0.0
        self._file: int | None = None
        if not is_scratch(db):
            self._path = file_of(db).with_name(FILE_NAME)
            try:
                self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
                self._take_over(self._file)
            except OSError as error:
                log.error("A message that stops the gateway will not be found: %s", error)

    def __bool__(self) -> bool:
        return bool(self._crashes)

    def goes_alone(self, key: bytes) -> bool:
        return key in self._crashes

    def is_set_aside(self, key: bytes) -> bool:
        return self._crashes.get(key, 0) >= MAX_CRASHES

    @contextmanager
    def in_hand(self, thread: int, keys: Sequence[bytes]) -> Iterator[None]:
        """The file needs no sync, since it only has to outlive the process."""
        # Translation runs on the event loop, which must not wait.
        takes_turns = thread != TRANSLATOR and time.monotonic() < self._take_turns_until
        with self._turn if takes_turns else nullcontext():
            self._mark(thread, keys)
            try:
                yield
            finally:
                self._mark(thread, ())
        if self._crashes:
            self.forget_crashes([key for key in keys if not self.is_set_aside(key)])

    def forget_crashes(self, keys: Sequence[bytes]) -> None:
        if any(key in self._crashes for key in keys):
            self._crashes = {key: count for key, count in self._crashes.items() if key not in keys}

    def save(self) -> None:
        """On the engine's thread.

        A message with no crash of its own is not saved. If it is the cause, the next crash finds it again.
        """
        if (counted := {key: count for key, count in self._crashes.items() if count}) != self._saved:
            with suppress(sqlite3.Error):
                crash_counts.save(self._db, self._release, counted)
                self._saved = counted

    def close(self) -> None:
        """Delete the file. The gateway could not open one that a command had made as root."""
        if self._file is not None:
            os.close(self._file)
            self._file = None
            with suppress(OSError):
                self._path.unlink()

    def _take_over(self, file: int) -> None:
        left = os.pread(file, len(WORKERS) * _PART_BYTES, 0)
        keys = [
            left[at : at + _KEY_BYTES]
            for start in range(0, len(left), _PART_BYTES)
            for at in range(
                start + 2, start + 2 + _KEY_BYTES * int.from_bytes(left[start : start + 2]), _KEY_BYTES
            )
        ]
        if not keys:
            return
        log.warning(
            "The gateway crashed while it processed %d messages, which will now be processed one at a time",
            len(keys),
        )
        kept = dict(list(self._crashes.items())[-_MOST_REMEMBERED:])
        self._crashes = kept | {key: kept.get(key, 0) + (len(set(keys)) == 1) for key in keys}
        self._take_turns_until = time.monotonic() + _TAKE_TURNS_SECONDS
        for thread in WORKERS:
            self._mark(thread, ())
        # Sync before saving, so that a power cut cannot make the same crash count twice.
        os.fsync(file)
        self.save()

    def _mark(self, thread: int, keys: Sequence[bytes]) -> None:
        if self._file is not None:
            with suppress(OSError):
                os.pwrite(self._file, len(keys).to_bytes(2) + b"".join(keys), thread * _PART_BYTES)


def set_aside(item: Delivery | Entry) -> Delivery:
    return Delivery(item.kind, item.device, item.payload, item.received_at, item.raw, REASON, failed=True)
