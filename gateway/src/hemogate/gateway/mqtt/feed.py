"""Reading the outbox for the broker, and knowing how far it is settled.

A dialysis line's frames each get a hematocrit result. Those are read apart from the other results, so that
an alarm or a critical value can pass a backlog of them.
"""

import sqlite3
from collections import deque

from hemogate.gateway.store import outbox

_ROWS_PER_READ = 500
# A read looks through this many results at most, since it runs on the event loop.
_REACH = 5000


class _Lane:
    def __init__(self, frames: bool, position: int) -> None:
        self.frames = frames
        self.read_to = position
        self.ready: deque[outbox.Unsent] = deque()
        # Taken and not settled, oldest first.
        self.open: dict[int, None] = {}

    @property
    def next(self) -> int:
        """None of its results before this one is still to be taken."""
        return self.ready[0].seq if self.ready else self.read_to + 1

    def read(self, db: sqlite3.Connection, newest: int) -> None:
        if not self.ready and self.read_to < newest:
            last = min(newest, self.read_to + _REACH)
            self.ready += outbox.results_between(db, self.read_to, last, _ROWS_PER_READ, frames=self.frames)
            self.read_to = self.ready[-1].seq if len(self.ready) == _ROWS_PER_READ else last

    def go_to(self, seq: int) -> None:
        self.ready.clear()
        self.read_to = seq - 1


class Feed:
    def __init__(self, db: sqlite3.Connection, position: int) -> None:
        self._db = db
        self._lanes = self._others, self._frames = _Lane(False, position), _Lane(True, position)
        self._newest: int | None = None
        # The first result that was left in the store.
        self._left_from: int | None = None

    @property
    def confirmed(self) -> int:
        """Every result up to this one is settled."""
        first = min(next(iter(lane.open), lane.next) for lane in self._lanes)
        return min(first, self._left_from or first) - 1

    def wake(self) -> None:
        """There may be new results."""
        self._newest = None

    def take(self, *, frames: bool) -> outbox.Unsent | None:
        """The oldest result that was not taken yet. Without `frames`, the oldest that is not a hematocrit."""
        if self._newest is None:
            self._newest = outbox.newest(self._db)
        while True:
            lane = self._frames if frames and self._frames.next < self._others.next else self._others
            if lane.ready:
                lane.open[(result := lane.ready.popleft()).seq] = None
                return result
            if lane.read_to >= self._newest:
                return None
            lane.read(self._db, self._newest)
            # The search ahead goes on at the next call, which the frames' acknowledgements bring.
            if not (frames or lane.ready):
                return None

    def settle(self, seq: int) -> None:
        for lane in self._lanes:
            lane.open.pop(seq, None)

    def leave(self, seq: int) -> None:
        """Forget a result that was taken. It comes again after `rewind`, with all that followed it."""
        self.settle(seq)
        self._left_from = min(seq, self._left_from or seq)

    def rewind(self) -> None:
        if first := self._left_from:
            self._left_from = None
            for lane in self._lanes:
                lane.open = {seq: None for seq in lane.open if seq < first}
                lane.go_to(min(first, lane.next))

    def forget_read(self) -> None:
        """What was read ahead is read again, since it may be erased meanwhile."""
        for lane in self._lanes:
            lane.go_to(lane.next)

    def skip_to(self, seq: int) -> None:
        for lane in self._lanes:
            lane.go_to(seq + 1)
