"""Retention's own time, which does not follow the machine's clock through a jump.

Rows bear the machine's time. The store keeps each stretch in which that ran steadily, and joins the stretches end
to end. A row's age is measured along them, so a clock that is set right neither ages the rows of the wrong years nor
keeps them for good. A long shutdown looks like a jump, and counts as one step.
"""

import sqlite3
from typing import NamedTuple

from hemogate.pipelines.specimens.identity import DAY

# A clock may be set back by this much without a new stretch.
_SETBACK_SECONDS = 3600
# For a store that has no stretches yet: how many inputs are sampled, and the gap that counts as a jump.
_SAMPLES, _PAST_STEP_SECONDS = 1000, 90 * DAY


class _Stretch(NamedTuple):
    id: int
    earliest: float
    latest: float
    shift: float


class Clock:
    """Making one records `now`, so do it in a transaction, and at least twice in each `step` of seconds."""

    def __init__(self, db: sqlite3.Connection, now: float, step: float) -> None:
        self._db, self._now, self._step = db, now, step
        self._stretches = list(map(_Stretch._make, db.execute("SELECT * FROM clock_stretches ORDER BY id")))
        if not self._stretches:
            self._follow_the_past()
        self._follow(now, step)
        self._today = now + self._stretches[-1].shift

    def is_older(self, stamp: float, days: float) -> bool:
        """Whether a row with this time is that old by retention's time, and by the machine's too."""
        if self._now - days * DAY <= stamp <= self._now + self._step:
            return False
        # Where the clock has passed a time twice, the row gets the younger of its two ages.
        shifts = [
            each.shift
            for each in self._stretches
            if each.earliest - self._step <= stamp <= each.latest + self._step
        ]
        if not shifts:
            # The clock was there too briefly to be seen, so the row's age counts from now.
            self._stretches.insert(
                0, self._keep(self._stretches[0].id - 1, stamp, stamp, self._today - stamp)
            )
        return bool(shifts) and stamp + max(shifts) < self._today - days * DAY

    def _follow(self, now: float, step: float) -> None:
        if not self._stretches:
            self._stretches.append(self._keep(1, now, now, 0))
            return
        id, earliest, latest, shift = self._stretches[-1]
        if -_SETBACK_SECONDS <= now - latest <= step:
            self._stretches[-1] = self._keep(id, earliest, max(latest, now), shift)
        else:
            own = latest + shift + (self._step if now > latest else 0)
            self._stretches.append(self._keep(id + 1, now, now, own - now))

    def _follow_the_past(self) -> None:
        last = self._db.execute("SELECT coalesce(max(seq), 0) FROM inputs").fetchone()[0]
        for seq in (*range(1, last, last // _SAMPLES + 1), last):
            query = "SELECT received_at FROM inputs WHERE seq >= ? ORDER BY seq LIMIT 1"
            for (stamp,) in self._db.execute(query, (seq,)).fetchall():
                self._follow(stamp, max(self._step, _PAST_STEP_SECONDS))

    def _keep(self, id: int, earliest: float, latest: float, shift: float) -> _Stretch:
        self._db.execute("REPLACE INTO clock_stretches VALUES (?, ?, ?, ?)", (id, earliest, latest, shift))
        return _Stretch(id, earliest, latest, shift)
