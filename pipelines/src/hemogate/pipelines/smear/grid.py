"""Candidate cutoffs, and rows coded by the interval between them that each value falls in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from hemogate.pipelines.numerics import Floats, Ints

Codes = NDArray[np.uint32]


def grid_levels(rows: int, count: int, min_side: int, fine_tails: bool) -> Floats:
    """Quantile levels: evenly spaced, or with half of them spread evenly in log odds to reach the tails."""
    even = count // 2 if fine_tails else count
    end = logit(min(min_side / rows, 0.5))
    return np.concatenate([np.arange(1, even + 1) / (even + 1), expit(np.linspace(end, -end, count - even))])


def cutoffs_at(column: Floats, levels: Floats, min_side: int) -> Floats:
    """Distinct values q of the column such that x > q leaves at least `min_side` rows on each side."""
    ordered = np.sort(column)
    values = ordered[(levels * (len(ordered) - 1)).astype(int)]
    # A tied value has a cutoff on either side of it, which is what a binary alarm needs.
    first = np.searchsorted(ordered, values)
    tied = np.searchsorted(ordered, values, "right") - first > len(ordered) / len(levels)
    values = np.union1d(values, ordered[first[tied & (first > 0)] - 1])
    below = np.searchsorted(ordered, values, "right")
    values = values[np.minimum(below, len(ordered) - below) >= min_side]
    if len(values) > len(levels):
        values = values[np.linspace(0, len(values) - 1, len(levels)).round().astype(int)]
    return np.asarray(values)


@dataclass(frozen=True)
class Steps:
    """The columns 1[x > q], without ever being written out.

    Variable j owns the slots `starts[j]:starts[j + 1]`, one per interval. A row's code is the slot of its
    interval, so the step in slot s is 1 where the code is at least s. A variable's first slot is no step.
    """

    codes: Codes
    starts: Ints
    # Per slot: the cutoff q (minus infinity in a first slot), and the variable.
    cutoffs: Floats
    variables: Ints

    @classmethod
    def of(cls, matrix: Floats, cutoffs: list[Floats]) -> "Steps":
        sizes = [len(each) + 1 for each in cutoffs]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        codes = np.empty(matrix.shape, np.uint32)
        for j, each in enumerate(cutoffs):
            codes[:, j] = starts[j] + np.searchsorted(each, matrix[:, j])
        slots = np.concatenate([[-np.inf, *each] for each in cutoffs])
        return cls(codes, starts, slots, np.repeat(np.arange(len(sizes)), sizes))

    def log_odds(self, coefficients: Floats) -> Floats:
        """Each row's sum over its steps. Slot 0 holds the intercept, and other first slots nothing."""
        sums = np.zeros(len(self.codes))
        for j in np.unique(self.variables[coefficients != 0]):
            sums += np.cumsum(coefficients * (self.variables == j)).take(self.codes[:, j])
        return sums

    def shares(self) -> Floats:
        """The share of rows on which each step is 1."""
        counts = np.bincount(self.codes.ravel(), minlength=len(self.cutoffs))
        before = np.cumsum(counts) - counts
        return np.asarray(self.variables + 1 - before / len(self.codes), float)
