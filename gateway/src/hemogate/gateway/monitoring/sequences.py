"""Gaps in the counter `seq` that a device may put on its messages."""

from collections import deque
from contextlib import suppress

from msgspec import DecodeError, Struct, json

# A longer jump is a counter that was set, not messages that were lost.
_LONGEST_GAP = 10_000_000
_GAPS_REMEMBERED = 32


class _Numbered(Struct):
    seq: int | None = None


def seq_of(payload: bytes) -> int | None:
    """The counter in a payload, even in one that is otherwise invalid."""
    with suppress(DecodeError, UnicodeError, RecursionError):
        return json.decode(payload.removeprefix(b"\xef\xbb\xbf"), type=_Numbered).seq
    return None


class Sequence:
    """One device's counter. A number that goes back without filling a gap means that it restarted."""

    def __init__(self, last: int) -> None:
        self._last = last
        self._gaps: deque[range] = deque(maxlen=_GAPS_REMEMBERED)
        self._unreadable = 0

    def note_unreadable(self) -> None:
        """A message arrived whose number cannot be read."""
        self._unreadable += 1

    def follow(self, seq: int) -> int:
        """How many numbers this one skips; -1 if it is one that was skipped before."""
        step, missing = seq - self._last, 0
        if 1 < step <= _LONGEST_GAP:
            if missing := max(step - 1 - self._unreadable, 0):
                self._gaps.append(range(self._last + 1, seq))
        elif step not in (0, 1):
            for gap in self._gaps:
                if seq in gap:
                    self._gaps.remove(gap)
                    self._gaps += filter(None, (range(gap.start, seq), range(seq + 1, gap.stop)))
                    return -1
            self._gaps.clear()
        self._last, self._unreadable = seq, 0
        return missing
