"""Stability selection: the Lasso path on many half-samples (Meinshausen and Bühlmann, 2010)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.smear.grid import Steps
from hemogate.pipelines.smear.solver import lasso_path

TOLERANCE = 0.01
_HALVES_PER_TASK = 10


def balanced_weights(y: Floats) -> Floats:
    """Each class gets half of the weight."""
    weights: Floats = np.where(y > 0, 0.5 / y.sum(), 0.5 / (1 - y).sum())
    return weights


def half_samples(y: Floats, groups: Ints, count: int, random: np.random.RandomState) -> Iterator[Ints]:
    """Half of the groups that have an abnormal row, and half of the others, in complementary pairs."""
    abnormal = np.bincount(groups, y) > 0
    for number in range(count):
        if number % 2 == 0:
            order = random.permutation(len(abnormal))
            chosen = np.zeros(len(abnormal), bool)
            chosen[order[np.argsort(abnormal[order], kind="stable")][::2]] = True
        yield np.flatnonzero(chosen[groups] == (number % 2 == 0))


@dataclass(frozen=True)
class Selections:
    """By half-sample and slot: whether the step entered the path, raising or lowering the odds above it."""

    raising: Bools
    lowering: Bools
    # Its coefficient at the smallest penalty.
    final: Floats

    def pooled(self, slots: Bools | Ints, raising: bool) -> float:
        """The share of half-samples that chose any of these steps, in this direction."""
        return float((self.raising if raising else self.lowering)[:, slots].any(axis=1).mean())


def _select(steps: Steps, y: Floats, halves: list[Ints], factors: Floats, penalties: Floats) -> Selections:
    raising, lowering = np.zeros((2, len(halves), len(factors)), bool)
    final = np.zeros(raising.shape)
    for number, rows in enumerate(halves):
        if 0 < y[rows].sum() < len(rows):
            weights = balanced_weights(y[rows])
            path = lasso_path(
                steps.codes[rows], steps.starts, y[rows], weights, factors, penalties, TOLERANCE
            )
            raising[number, 1:], lowering[number, 1:] = (
                path[:, 1:].max(axis=0) > 0,
                path[:, 1:].min(axis=0) < 0,
            )
            final[number] = path[-1]
    return Selections(raising, lowering, final)


def select(
    steps: Steps, y: Floats, halves: list[Ints], factors: Floats, penalties: Floats, n_jobs: int | None = None
) -> Selections:
    parts = Parallel(n_jobs, prefer="threads")(
        delayed(_select)(steps, y, halves[start : start + _HALVES_PER_TASK], factors, penalties)
        for start in range(0, len(halves), _HALVES_PER_TASK)
    )
    return Selections(
        np.concatenate([part.raising for part in parts]),
        np.concatenate([part.lowering for part in parts]),
        np.concatenate([part.final for part in parts]),
    )


def out_of_bag(steps: Steps, halves: list[Ints], selections: Selections) -> Floats:
    """Each row's mean score from the half-samples that it was not in."""
    total, count = np.zeros((2, len(steps.codes)))
    for rows, coefficients in zip(halves, selections.final, strict=True):
        outside = np.ones(len(total))
        outside[rows] = 0
        total += outside * steps.log_odds(coefficients)
        count += outside
    return total / np.maximum(count, 1)
