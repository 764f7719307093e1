"""Where photographs wait to be condensed, so that the counts and frames behind them can be read.

They are not acknowledged yet, so nothing here need outlive the process. What does not fit in memory goes to a file
in the data folder that has no name, and is emptied when the last one is done.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

MEMORY_BYTES = 128 * 1024 * 1024
# More than the shipped broker queues.
_FILE_BYTES = 4 * 1024**3
# This much of the disk stays free for the store.
_FREE_BYTES = 1024**3


class Parked(NamedTuple):
    """`read` may be called on any thread."""

    read: Callable[[], bytes]
    bytes_in_memory: int


class PhotographSpool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._count = self._in_memory = self._in_file = 0

    def __len__(self) -> int:
        return self._count

    @property
    def full(self) -> bool:
        return self._in_memory > MEMORY_BYTES

    def park(self, payload: bytes) -> Parked:
        self._count += 1
        if self._in_memory + len(payload) > MEMORY_BYTES and self._in_file < _FILE_BYTES:
            with suppress(OSError):
                if parked := self._spill(payload):
                    return parked
        self._in_memory += len(payload)
        return Parked(lambda: payload, len(payload))

    def leave(self, parked: Parked) -> None:
        self._count -= 1
        self._in_memory -= parked.bytes_in_memory
        if not self._count:
            self.close()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._in_file = None, 0

    def _spill(self, payload: bytes) -> Parked | None:
        if shutil.disk_usage(self._folder).free < _FREE_BYTES:
            return None
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        descriptor, start = self._file.fileno(), self._in_file
        if os.pwrite(descriptor, payload, start) < len(payload):
            return None
        self._in_file += len(payload)
        return Parked(partial(os.pread, descriptor, len(payload), start), 0)
