"""The running mean and SD of a site's healthy results, by sex, and the weights that are centred on that mean."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from hemogate.pipelines.numerics import Bools, Floats, Ints, kernel
from hemogate.pipelines.risk.positions import HALF_WIDTH, HIGH, LOW, MIDDLE, RANGE_POINTS, locate
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.risk.weighting import ANALYTES, LOG_FLOORS

SEXES = ("F", "M", None)
# In points, how far the mean may lie from the middle of the range. Two sites' scores differ by twice this at most.
MEAN_SLACK = 7.0
# An analyte without a range never drives the score, so its mean may follow the analyzer.
_SLACK_WITHOUT_RANGE = 30.0
# A count without these cannot show health.
_NEEDED = tuple(ANALYTES.index(name) for name in ("hgb", "wbc", "plt"))
_COUNT, _MEAN, _VARIANCE = range(3)


class Counts(NamedTuple):
    """Each count's analytes, its indices into `scales` and `SEXES`, and whether no value is out of range."""

    values: Floats
    scales: Floats
    groups: Ints
    sexes: Ints
    unmarked: Bools

    def take(self, rows: Bools | Ints) -> "Counts":
        return Counts(
            self.values[rows], self.scales, self.groups[rows], self.sexes[rows], self.unmarked[rows]
        )


class Weighed(NamedTuple):
    """A row per count, with NaN for a missing value.

    `weights` are what the learners learn. `published` are those to a tenth, with none larger than the driver's.
    `drivers` is -1 where no value has a limit. `deviations` is how many SDs the furthest value is from its mean.
    """

    positions: Floats
    weights: Floats
    published: Floats
    drivers: Ints
    deviations: Floats

    @property
    def scores(self) -> Floats:
        return np.where(self.drivers < 0, np.nan, self.published[np.arange(len(self.drivers)), self.drivers])


class HealthyStatistics(Struct):
    """`moments` has the count, mean and variance of each sex and analyte, on the scale of `transform`."""

    moments: Floats

    @classmethod
    def empty(cls) -> "HealthyStatistics":
        return cls(np.zeros((len(SEXES), len(ANALYTES), 3)))

    def weigh(self, counts: Counts, settings: RiskSettings, learn: Bools | bool = False) -> Weighed:
        """Weigh each count by those before it, and then take it in if it is healthy and marked `learn`."""
        scaled, positions, priorities = locate(counts.values, counts.scales, counts.groups, counts.unmarked)
        if isinstance(learn, bool):
            learn = np.full(len(scaled), learn)
        weights, deviations = _weigh(
            self.moments,
            scaled,
            positions,
            counts.scales,
            counts.groups,
            counts.sexes,
            learn,
            settings.memory,
            settings.warm_up,
        )
        return Weighed(positions, weights, *_publish(weights, priorities), deviations)

    def means(self) -> dict[str, float]:
        """Both sexes' mean in each analyte's unit, geometric for cell counts."""
        counts, means = self.moments[..., _COUNT], self.moments[..., _MEAN]
        pooled = (counts * means).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        found = zip(ANALYTES, np.where(LOG_FLOORS, np.exp(pooled), pooled).tolist(), strict=True)
        return {
            name: mean for (name, mean), seen in zip(found, counts.sum(axis=0).tolist(), strict=True) if seen
        }


@kernel
def _weigh(
    moments: Floats, scaled: Floats, positions: Floats, scales: Floats, groups: Ints, sexes: Ints, learn: Bools,
    memory: int, range_results: int,
) -> tuple[Floats, Floats]:  # fmt: skip
    weights, deviations = positions.copy(), np.zeros(len(positions))
    for i in range(positions.shape[0]):
        healthy = learn[i]
        for j in _NEEDED:
            healthy &= not np.isnan(positions[i, j])
        for j in range(positions.shape[1]):
            position, own, scale = positions[i, j], moments[sexes[i], j], scales[groups[i], j]
            if np.isnan(position):
                continue
            # The range stands for `range_results` healthy results, with its limits two SDs from their mean.
            share, points = own[_COUNT] / (own[_COUNT] + range_results), RANGE_POINTS / scale[HALF_WIDTH]
            slack = _SLACK_WITHOUT_RANGE if np.isinf(scale[LOW]) and np.isinf(scale[HIGH]) else MEAN_SLACK
            mean = min(max(share * (own[_MEAN] - scale[MIDDLE]) * points, -slack), slack)
            sd = np.sqrt(share * own[_VARIANCE] * points**2 + (1 - share) * (RANGE_POINTS / 2) ** 2)
            deviations[i] = max(deviations[i], abs(position - mean) / sd)
            if abs(position) < RANGE_POINTS:
                reach = RANGE_POINTS - mean if position > mean else RANGE_POINTS + mean
                weights[i, j] = RANGE_POINTS * (position - mean) / reach
            healthy &= abs(position) <= RANGE_POINTS
        if not healthy:
            continue
        for j in range(positions.shape[1]):
            own, scale = moments[sexes[i], j], scales[groups[i], j]
            if np.isnan(positions[i, j]):
                continue
            # On a side with no limit, a wild value counts as one at the scale's end.
            value = min(
                max(scaled[i, j], scale[MIDDLE] - scale[HALF_WIDTH]), scale[MIDDLE] + scale[HALF_WIDTH]
            )
            # Welford's update until the memory is full, and exponential weighting from then on.
            own[_COUNT] = min(own[_COUNT] + 1, memory)
            share, offset = 1 / own[_COUNT], value - own[_MEAN]
            own[_MEAN] += share * offset
            own[_VARIANCE] = (1 - share) * (own[_VARIANCE] + share * offset * offset)
    return weights, deviations


@kernel
def _publish(weights: Floats, priorities: Floats) -> tuple[Floats, Ints]:
    """The driver follows from the limits alone, so that a near tie cannot give two sites opposite signs."""
    published, drivers = np.rint(10 * weights) / 10 + 0.0, np.full(len(weights), -1)
    for i in range(weights.shape[0]):
        highest = -1.0
        for j in range(weights.shape[1]):
            if priorities[i, j] > highest:
                drivers[i], highest = j, priorities[i, j]
        if highest == 0 and published[i, drivers[i]] != 0:
            # Every value is on a side of its range that has no limit, so the score is 0.
            published[i, drivers[i]] = 0
        size = abs(published[i, drivers[i]])
        if drivers[i] >= 0 and size <= RANGE_POINTS:
            below = max(np.rint(10 * size) - 1, 0) / 10
            for j in range(weights.shape[1]):
                if j != drivers[i] and abs(published[i, j]) > below:
                    published[i, j] = np.copysign(below, published[i, j]) + 0.0
    return published, drivers
