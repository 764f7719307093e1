"""The results that wait while the broker takes none, and which of them to try next."""

from collections import deque

_TICKS_BETWEEN_TRIALS, _MOST_TICKS = 2, 60
# This many waiting results are kept in memory. The others are read from the store again.
MOST = 50_000


class Waiting:
    """The oldest is tried every few seconds, so that all go in order once the fault is fixed.

    Each time that it fails, one that has not been tried follows it, since the fault may lie in the oldest alone.
    """

    def __init__(self) -> None:
        # Why the latest was refused, while any waits.
        self.reason: str | None = None
        self._results: set[int] = set()
        self._untried: deque[int] = deque()
        self._held_topics: set[str] = set()
        self._ticks, self._pause = 0, _TICKS_BETWEEN_TRIALS
        self._may_try_another = False

    def __contains__(self, seq: int) -> bool:
        return seq in self._results

    def __len__(self) -> int:
        return len(self._results)

    @property
    def full(self) -> bool:
        return len(self) >= MOST

    def refused(self, seq: int, reason: str) -> None:
        self._may_try_another = not self._results or (seq in self._results and seq == min(self._results))
        self._results.add(seq)
        self.reason = reason

    def holds(self, topic: str) -> bool:
        """Whether a new result joins them untried, since one on its topic was refused."""
        return topic in self._held_topics

    def join(self, seq: int) -> None:
        self._results.add(seq)
        self._untried.append(seq)

    def hold(self, topic: str) -> None:
        self._held_topics.add(topic)

    def slow_down(self) -> None:
        self._pause = min(2 * self._pause, _MOST_TICKS)

    def tick(self) -> None:
        self._ticks += bool(self._results)

    def next_trial(self) -> int | None:
        if self._may_try_another and self._untried:
            self._may_try_another = False
            return self._untried.popleft()
        if self._ticks >= self._pause:
            self._ticks = 0
            return min(self._results)
        return None

    def discard(self, seq: int) -> None:
        if seq in self._results:
            self._results.remove(seq)
            if seq in self._untried:
                self._untried.remove(seq)
            if not self._results:
                self.release()

    def release(self) -> list[int]:
        """The broker has taken a result. Returns all that waited, oldest first."""
        waited, self.reason = sorted(self._results), None
        self._ticks, self._pause = 0, _TICKS_BETWEEN_TRIALS
        for each in (self._results, self._untried, self._held_topics):
            each.clear()
        return waited
