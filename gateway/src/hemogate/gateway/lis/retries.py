"""When a report that was set aside is offered to the LIS again. Times are those of a monotonic clock."""

from collections.abc import Iterable

from hemogate.gateway.store.refusals import Again, Retry

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 60.0
# A tube's later report waits this long for one that keeps failing, and then goes in its place.
HOLD_SECONDS = 20.0
_MEMORY_SECONDS = 3600.0


class RetrySchedule:
    """The pause is a quarter of the time for which a report has been failing. A restart offers all at once."""

    def __init__(self) -> None:
        # By the report's number: when it first failed, and when it is due.
        self._times: dict[int, tuple[float, float]] = {}
        # When the LIS last took any report.
        self.taken_at = float("-inf")

    def failed(self, seq: int, now: float) -> None:
        since = self._times.get(seq, (now, now))[0]
        self._times[seq] = (
            since,
            now + min(max((now - since) / 4, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS),
        )

    def holds_its_tube(self, seq: int, now: float, *, through_outage: bool = False) -> bool:
        """Whether its tube's later reports must wait. An outage lasts until the LIS takes some other report."""
        since = self._times[seq][0]
        return now - since < HOLD_SECONDS or (through_outage and self.taken_at < since)

    def due(self, retries: Iterable[Retry], now: float) -> list[str]:
        """The tubes that have their turn, the longest overdue first."""
        self._times = {seq: times for seq, times in self._times.items() if now - times[1] < _MEMORY_SECONDS}
        due_at: dict[str, float] = {}
        for retry in retries:
            if retry.specimen not in due_at:
                asked = retry.again == Again.NOW or retry.seq not in self._times
                due_at[retry.specimen] = float("-inf") if asked else self._times[retry.seq][1]
        return sorted((tube for tube, at in due_at.items() if at <= now), key=due_at.__getitem__)
