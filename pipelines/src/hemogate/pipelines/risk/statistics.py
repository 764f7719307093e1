"""Running mean, SD and range ends, with a fading memory and a fixed size.

The ends are quantiles of a fading histogram, refreshed at fixed counts, so they do not depend on batching.
"""

import numpy as np
from msgspec import Struct

from hemogate.pipelines.numerics import Bools, Floats, kernel
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.risk.weighting import ANALYTES, Scale, transform

_BINS = 512
_REFRESH = 32
# The histogram's range per analyte. Values beyond it count in the outer bins.
_RANGE = np.array([[0.0, 0.0, 0.01, 1.0, 2.0], [90.0, 30.0, 1500.0, 6000.0, 30.0]])
_COUNT, _MEAN, _VARIANCE, _MIN, _MAX, _LOW, _HIGH = range(7)


class RunningStatistics(Struct):
    """`moments` has a row for each of count, mean, variance, minimum, maximum, low end and high end."""

    moments: Floats
    histogram: Floats

    @classmethod
    def empty(cls) -> "RunningStatistics":
        moments = np.zeros((7, len(ANALYTES)))
        moments[_MIN], moments[_MAX] = np.inf, -np.inf
        return cls(moments, np.zeros((len(ANALYTES), _BINS)))

    def scale(self, settings: RiskSettings) -> Scale:
        """The scale as it stands, with NaN for an analyte that is still warming up."""
        known = np.where(self.moments[_COUNT] >= settings.warm_up, self.moments, np.nan)
        return Scale(known[_MEAN], np.sqrt(known[_VARIANCE]), known[_LOW], known[_HIGH])

    def update(self, rows: Floats, learn: Bools, settings: RiskSettings) -> Scale:
        """Take in the transformed rows marked `learn`. Returns the scale that stood before each row."""
        first, last = transform(_RANGE, settings.log_counts)
        before = _update(
            self.moments, self.histogram, rows, learn, first, (last - first) / _BINS,
            settings.memory, settings.warm_up, settings.end_quantile,
        )  # fmt: skip
        return Scale(*before)


@kernel
def _update(
    moments: Floats, histogram: Floats, rows: Floats, learn: Bools, first: Floats, width: Floats,
    memory: int, warm_up: int, end_quantile: float,
) -> Floats:  # fmt: skip
    before = np.full((4, rows.shape[0], rows.shape[1]), np.nan)
    for j in range(rows.shape[1]):
        own, bins = moments[:, j], histogram[j]
        for i in range(rows.shape[0]):
            if own[_COUNT] >= warm_up:
                before[0, i, j], before[1, i, j] = own[_MEAN], np.sqrt(own[_VARIANCE])
                before[2, i, j], before[3, i, j] = own[_LOW], own[_HIGH]
            value = rows[i, j]
            if np.isnan(value) or not learn[i]:
                continue
            own[_COUNT] += 1
            # Welford's update until the memory is full, and exponential weighting from then on.
            share = 1 / min(own[_COUNT], memory)
            offset = value - own[_MEAN]
            own[_MEAN] += share * offset
            own[_VARIANCE] = (1 - share) * (own[_VARIANCE] + share * offset * offset)
            own[_MIN], own[_MAX] = min(own[_MIN], value), max(own[_MAX], value)
            bins[min(max(int((value - first[j]) / width[j]), 0), _BINS - 1)] += 1
            if own[_COUNT] % _REFRESH == 0 or own[_COUNT] == warm_up:
                total = bins.sum()
                low = first[j] + width[j] * _position(bins, end_quantile * total)
                high = first[j] + width[j] * _position(bins, (1 - end_quantile) * total)
                own[_LOW], own[_HIGH] = max(low, own[_MIN]), min(high, own[_MAX])
                if total > memory:
                    for k in range(_BINS):
                        bins[k] *= memory / total
    return before


@kernel
def _position(bins: Floats, mass: float) -> float:
    """Where, in bins, the cumulative count reaches `mass`."""
    for k in range(_BINS):
        if bins[k] > mass:
            return float(k + mass / bins[k])
        mass -= bins[k]
    return float(_BINS)
