"""The learners' errors over the latest counts.

The stream stores the mean squared error of each block of counts. river's rolling metric is fed those blocks
as they complete, and after a restart it is fed the stored ones, so it goes on where it was.
"""

from math import sqrt
from typing import Any

import numpy as np
from msgspec import Struct

from hemogate.pipelines.numerics import Bools, Floats, kernel

BLOCK, WINDOW_BLOCKS = 100, 10
_SUM, _COUNT, _BLOCKS, _FIRST_BLOCK = range(4)


class Errors(Struct, array_like=True):
    """One learner's errors in one array.

    It holds the sum and count of the unfinished block, the number of finished blocks, and a ring buffer of
    the latest blocks' mean squared errors.
    """

    record: Floats

    @classmethod
    def empty(cls) -> "Errors":
        return cls(np.zeros(_FIRST_BLOCK + WINDOW_BLOCKS))

    @property
    def blocks(self) -> int:
        return int(self.record[_BLOCKS])

    def add(self, estimates: Floats, scores: Floats, counted: Bools) -> None:
        _add(self.record, estimates, scores, counted)

    def since(self, block: int) -> list[float]:
        """The mean squared errors from that block on, as far back as they are kept."""
        numbers = range(max(block, self.blocks - WINDOW_BLOCKS), self.blocks)
        return [float(self.record[_FIRST_BLOCK + number % WINDOW_BLOCKS]) for number in numbers]


@kernel
def _add(record: Floats, estimates: Floats, scores: Floats, counted: Bools) -> None:
    for i in range(len(scores)):
        error = estimates[i] - scores[i]
        if counted[i] and not np.isnan(error):
            record[_SUM] += error * error
            record[_COUNT] += 1
            if record[_COUNT] == BLOCK:
                record[_FIRST_BLOCK + int(record[_BLOCKS]) % WINDOW_BLOCKS] = record[_SUM] / BLOCK
                record[_BLOCKS] += 1
                record[_SUM] = record[_COUNT] = 0


class RollingError:
    """One learner's RMSE over its latest 1,000 estimates."""

    def __init__(self) -> None:
        self._metric: Any = None
        self._blocks = 0

    def follow(self, errors: Errors) -> float | None:
        """The RMSE, after adding any new blocks. None until the first block is complete."""
        if not errors.blocks:
            return None
        if self._metric is None or errors.blocks < self._blocks:
            # Importing river takes a second, so it waits until the metrics are first asked for.
            from river import metrics, utils

            self._metric, self._blocks = utils.Rolling(metrics.MSE, window_size=WINDOW_BLOCKS), 0
        for squared in errors.since(self._blocks):
            self._metric.update(0.0, sqrt(squared))
        self._blocks = errors.blocks
        return sqrt(max(self._metric.get(), 0))
