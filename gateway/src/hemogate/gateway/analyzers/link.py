"""What the ASTM and MLLP links have in common. A link does no I/O and reads no clock."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Protocol

from hemogate.gateway.analyzers.received import Received
from hemogate.gateway.analyzers.translation import Translation

# Bytes to send, or messages to store. A link yields a message before its acknowledgement, so a caller
# that stores each message before it takes the next step never acknowledges one that is not on disk.
Steps = Iterator[bytes | Received | list[Received]]


class Link(Protocol):
    # After this many seconds the sender has given up, and would take a late answer as that to its next frame.
    patience_seconds: float

    @property
    def timeout_seconds(self) -> float | None:
        """After this much silence, call `expire`. None while the link is at rest."""

    @property
    def unfinished(self) -> Sequence[bytes]:
        """The records that have been acknowledged of a message under way."""

    def feed(self, data: bytes) -> Steps: ...

    def stored(self, translation: Translation, problem: str | None, now: datetime) -> None:
        """Called for each message in turn, once it is on disk. `problem` is why it was rejected, if it was."""

    def expire(self) -> Steps:
        """The other side is silent or gone."""
