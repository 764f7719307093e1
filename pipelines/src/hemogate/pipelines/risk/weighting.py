"""What every form of the method shares: the analytes, the basis and the score's intervals."""

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats, Ints, kernel

PAPER_ANALYTES = ("hct", "hgb", "wbc", "plt", "mpv")
ANALYTES = (*PAPER_ANALYTES, "mcv", "rdw", "neut_abs", "lymph_abs", "neut_pct", "lymph_pct")
# Cell counts are taken as logarithms. A count of zero is first raised to the smallest that analyzers report.
_LEAST_COUNTS = {"wbc": 0.01, "plt": 1.0, "neut_abs": 0.01, "lymph_abs": 0.01}
LOG_FLOORS = np.array([_LEAST_COUNTS.get(name, 0.0) for name in ANALYTES])
POWERS = (0, 0.5, 1, 1.2, 2, 3, 4)
INTERVALS = 20


@kernel
def transform(values: Floats) -> Floats:
    """The values with each cell count replaced by its logarithm. Columns are the leading ones of `ANALYTES`."""
    scaled = values.copy()
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            if LOG_FLOORS[j] and not np.isnan(values[i, j]):
                scaled[i, j] = np.log(max(values[i, j], LOG_FLOORS[j]))
    return scaled


@kernel
def basis(normalised: Floats) -> Floats:
    """Eq. 19: every column to each of `POWERS`. Five columns give 35, of rank 31."""
    rows, count = normalised.shape
    columns = np.empty((rows, 7 * count))
    for i in range(rows):
        for j in range(count):
            value = normalised[i, j]
            square = value * value
            powers = (1.0, np.sqrt(value), value, value**1.2, square, square * value, square * square)
            for k in range(7):
                columns[i, k * count + j] = powers[k]
    return columns


def score_of(weights: Floats) -> Floats:
    """Each row's weight furthest from 0."""
    known = np.where(np.isnan(weights), 0, weights)
    return np.asarray(known[np.arange(len(known)), np.abs(known).argmax(axis=1)])


def interval_of(score: float) -> int:
    """The 10-point interval of a score, from 0 to 19."""
    return min(int((score + 100) // 10), INTERVALS - 1)


def intervals_of(scores: Floats) -> Ints:
    return np.array(list(map(interval_of, scores.tolist())), np.int64)


def select(scores: Floats, informative: Bools, per_interval: int, seed: int) -> Ints:
    """Indices of the training rows, shuffled: informative ones, and at most so many per interval."""
    random = np.random.default_rng(seed)
    kept = random.permutation(np.flatnonzero(informative & ~np.isnan(scores)))
    intervals = intervals_of(scores[kept])
    return random.permutation(np.concatenate([kept[intervals == k][:per_interval] for k in range(INTERVALS)]))
