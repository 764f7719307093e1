"""Normalisation, self-weighting and the basis: the formulas that every learner shares."""

from dataclasses import dataclass

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats

ANALYTES = ("hct", "hgb", "wbc", "plt", "mpv")
POWERS = (0, 0.5, 1, 1.2, 2, 3, 4)
COLUMNS = len(ANALYTES) * len(POWERS)

_COUNTS = slice(ANALYTES.index("wbc"), ANALYTES.index("plt") + 1)
# A count of zero has no logarithm; these are the smallest that analyzers report.
_COUNT_FLOORS = np.array([0.01, 1.0])


def transform(values: Floats, log_counts: bool) -> Floats:
    """Rows of the five analytes, on the scale on which their statistics are kept."""
    scaled = np.array(values, dtype=float)
    if log_counts:
        np.log(np.maximum(scaled[:, _COUNTS], _COUNT_FLOORS), out=scaled[:, _COUNTS])
    return scaled


@dataclass(frozen=True)
class Scale:
    """Each analyte's mean, SD and two ends: one set for all rows, or a set per row."""

    mean: Floats
    sd: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats, end_quantile: float) -> "Scale":
        """NaN for an analyte that no row has."""
        known = ~np.isnan(rows).all(axis=0)
        some, moments = rows[:, known], np.full((4, rows.shape[1]), np.nan)
        ends = np.nanquantile(some, [end_quantile, 1 - end_quantile], axis=0)
        moments[:, known] = [np.nanmean(some, axis=0), np.nanstd(some, axis=0), *ends]
        return cls(*moments)

    def as_array(self) -> Floats:
        return np.array([self.mean, self.sd, self.low, self.high])

    def normalise(self, rows: Floats) -> Floats:
        """Eq. 2, clipped to 0..1. A missing value stands at the mean, where its weight is 0."""
        filled = np.where(np.isnan(rows), self.mean, rows)
        span = np.maximum(self.high - self.low, 1e-9)
        share = np.minimum(np.maximum((filled - self.low) / span, 0), 1)
        return np.where(np.isnan(share), 0.5, share)

    def weights(self, rows: Floats) -> Floats:
        """Linear from 0 at the mean to -100 at the low end and +100 at the high end. NaN stays NaN."""
        offset = rows - self.mean
        reach = np.where(offset < 0, self.mean - self.low, self.high - self.mean)
        return np.minimum(np.maximum(100 * offset / np.maximum(reach, 1e-9), -100), 100)

    def eliminated(self, rows: Floats, sds: float) -> Bools:
        """Rows with no value beyond `sds` standard deviations of its mean."""
        return np.asarray(~(np.abs(rows - self.mean) > sds * self.sd).any(axis=1))


def basis(normalised: Floats) -> Floats:
    """Eq. 19: every analyte to each of `POWERS`. Five columns are ones, so the rank is 31."""
    root, square = np.sqrt(normalised), normalised * normalised
    powers = (np.ones_like(root), root, normalised, normalised**1.2, square, square * normalised, square**2)
    return np.concatenate(powers, axis=1)


def score_of(weights: Floats) -> Floats:
    """Each row's weight furthest from 0."""
    known = np.where(np.isnan(weights), 0, weights)
    return np.asarray(known[np.arange(len(known)), np.abs(known).argmax(axis=1)])


def interval_of(score: float) -> int:
    """The 10-point interval of a score, from 0 to 19."""
    return min(int((score + 100) // 10), 19)
