"""The receiving end of HL7 over MLLP, without I/O: an answer to each message, once it is stored."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice

from hemogate.gateway.analyzers.acknowledgements import acknowledgements
from hemogate.gateway.analyzers.assembly import Assembler
from hemogate.gateway.analyzers.link import Steps
from hemogate.gateway.analyzers.mllp import BlockScanner, block
from hemogate.gateway.analyzers.received import TOO_LARGE, Received
from hemogate.gateway.analyzers.translation import Translation

RECEIVE_SECONDS = 60.0
# Messages that arrive together share a commit, up to this many.
_MAX_TOGETHER = 100

_LATER_HEADER = re.compile(rb"[\r\n][ \t\0]*MSH")


class Hl7Link:
    # An acknowledgement names its message, so a late one does no harm.
    patience_seconds = math.inf
    # No part of a message is acknowledged before the whole.
    unfinished = ()

    def __init__(self) -> None:
        self._scanner = BlockScanner()
        self._answers: list[list[bytes]] = []

    @property
    def timeout_seconds(self) -> float | None:
        return RECEIVE_SECONDS if self._scanner.busy else None

    def feed(self, data: bytes) -> Steps:
        return self._answering(self._scanner.feed(data))

    def stored(self, translation: Translation, problem: str | None, now: datetime) -> None:
        self._answers.append(acknowledgements(translation, problem, now))

    def expire(self) -> Steps:
        return self._answering(self._scanner.finish())

    def _answering(self, messages: Iterator[Received]) -> Steps:
        waiting = chain.from_iterable(map(_unbatched, messages))
        while together := list(islice(waiting, _MAX_TOGETHER)):
            self._answers = []
            yield together
            for received, answers in zip(together, self._answers, strict=False):
                # A sender that broke off is not waiting, and would take this as the answer to its next message.
                if received.problem in (None, TOO_LARGE):
                    yield from map(block, answers)


def _unbatched(received: Received) -> Iterator[Received]:
    """A block may hold several messages, each with a header of its own."""
    if received.problem is None and _LATER_HEADER.search(received.data):
        assembler = Assembler()
        yield from assembler.feed(received.data, framed=True)
        yield from assembler.finish()
    else:
        yield received
