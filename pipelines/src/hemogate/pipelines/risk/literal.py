"""The paper's own weighting, which treats the mean of all results as healthy. It serves as a comparison."""

from dataclasses import dataclass

import numpy as np

from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.risk.weighting import transform


@dataclass(frozen=True)
class SiteScale:
    """Each analyte's mean, SD and two ends. The literal form has no logarithms, and the extremes as its ends."""

    mean: Floats
    sd: Floats
    low: Floats
    high: Floats
    log_counts: bool

    @classmethod
    def of(cls, values: Floats, log_counts: bool = False, end_quantile: float = 0) -> "SiteScale":
        """The scale of these rows. An analyte that no row has gets NaN."""
        rows = transform(values) if log_counts else values
        known = ~np.isnan(rows).all(axis=0)
        some, moments = rows[:, known], np.full((4, rows.shape[1]), np.nan)
        ends = np.nanquantile(some, [end_quantile, 1 - end_quantile], axis=0)
        moments[:, known] = [np.nanmean(some, axis=0), np.nanstd(some, axis=0), *ends]
        mean, sd, low, high = moments
        return cls(mean, sd, low, high, log_counts)

    def _offsets(self, values: Floats) -> Floats:
        return (transform(values) if self.log_counts else values) - self.mean

    def normalise(self, values: Floats) -> Floats:
        """Eq. 2, clipped to 0..1. A missing value is put at the mean, where its weight is 0."""
        filled = np.nan_to_num(self._offsets(values)) + self.mean
        share = np.clip((filled - self.low) / np.maximum(self.high - self.low, 1e-9), 0, 1)
        return np.where(np.isnan(share), 0.5, share)

    def weights(self, values: Floats) -> Floats:
        """Linear from 0 at the mean to -100 at the low end and +100 at the high end. NaN stays NaN."""
        offset = self._offsets(values)
        reach = np.where(offset < 0, self.mean - self.low, self.high - self.mean)
        return np.clip(100 * offset / np.maximum(reach, 1e-9), -100, 100)

    def deviations(self, values: Floats) -> Floats:
        """How many SDs from its mean each row's furthest value lies."""
        return np.asarray(
            np.nan_to_num(np.abs(self._offsets(values)) / np.maximum(self.sd, 1e-9)).max(axis=1)
        )
