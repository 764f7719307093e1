"""Keeping a data folder to one writer. The kernel drops a lock with its process, so none is ever stale."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hemogate.pipelines.messages import UnusableInput

log = logging.getLogger(__name__)

# A command holds the exclusive lock for a moment, in which it looks like a gateway, so try several times.
_TRIES = 5


class InUse(UnusableInput):
    pass


@contextmanager
def sole_use(
    folder: Path, *, briefly: bool = False, alive: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Keep other writers out. A gateway waits for a command, which holds the folder `briefly`, and for nothing else.

    A command turns its lock into a shared one. That still keeps others out, and tells a gateway who is there.
    """
    from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN, flock

    def take(kind: int) -> bool:
        try:
            flock(descriptor, kind | LOCK_NB)
        except BlockingIOError:
            return False
        return True

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        tries, warned = _TRIES, False
        while not (take(LOCK_EX) and (not briefly or take(LOCK_SH))):
            if not briefly and take(LOCK_SH):
                take(LOCK_UN)
                if not warned:
                    log.warning("Waiting for a command that is changing the store in %s", folder)
                tries, warned = _TRIES, True
                alive()
            elif briefly or not (tries := tries - 1):
                raise InUse(f"{folder} is in use by another gateway, which is still running")
            time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)
