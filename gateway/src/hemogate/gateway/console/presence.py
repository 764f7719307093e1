"""Who has which tube open. It is kept in memory, and only informs: revisions stop conflicting entries."""

import time
from typing import NamedTuple

# A page asks every 2 s.
PRESENT_SECONDS = 8
MOST_WINDOWS = 1000


class _Window(NamedTuple):
    tube: str
    name: str
    seen_at: float


class Presence:
    """Use it from one thread only."""

    def __init__(self) -> None:
        self._windows: dict[str, _Window] = {}

    def others(self, window: str, name: str, tube: str | None) -> dict[str, list[str]]:
        """Note what a window shows, and return the names at the other windows by their tubes' ids.

        A request that does not say which window it is from gets none, since its own name could be among them.
        """
        if not window:
            return {}
        now = time.monotonic()
        recent = list(self._windows.items())[-MOST_WINDOWS:]
        self._windows = {
            key: each for key, each in recent if key != window and now - each.seen_at < PRESENT_SECONDS
        }
        names: dict[str, list[str]] = {}
        for id, shown in dict.fromkeys(
            (each.tube, _called(each.name, name)) for each in self._windows.values()
        ):
            names.setdefault(id, []).append(shown)
        if tube:
            self._windows[window] = _Window(tube, name, now)
        return names


def _called(other: str, own: str) -> str:
    return f"{other}, in another window," if other and other == own else other or "Someone else"
