"""Shuffled complex evolution (Duan, Sorooshian and Gupta, 1992): minimises any loss, with no gradient."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_double
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hemogate.pipelines.numerics import Floats, Ints, kernel

# The search ends when the whole population's losses are within this share of the best.
CONVERGED = 1e-4
# The compiled search calls back through this, so that it is compiled once for every loss.
_Callback = CFUNCTYPE(c_double)
_UNUSED = _Callback(lambda: nan)


class Minimum(NamedTuple):
    point: Floats
    loss: float
    evaluations: int


class _Problem(NamedTuple):
    """What the compiled search works on.

    The search writes a point to `trial`, and the callback returns its loss, or NaN to end the search. `tally`
    holds the number of evaluations, and whether a NaN was returned. If `moment` is not empty, the loss is
    `square - 2 moment·x + x·x` and the callback is not used.
    """

    low: Floats
    high: Floats
    trial: Floats
    tally: Ints
    moment: Floats
    square: float


def minimise(
    loss: Callable[[Floats], float],
    low: ArrayLike,
    high: ArrayLike,
    *,
    complexes: int = 4,
    shuffles: int = 400,
    tolerance: float = 1e-10,
    seed: int = 0,
) -> Minimum:
    """The point between `low` and `high` with the least `loss`. A loss of NaN counts as infinite.

    The search also ends when the population's losses are within `tolerance` of each other. A loss with many
    valleys needs more `complexes`.
    """
    lowest, highest = np.array(low, float), np.array(high, float)
    is_box = lowest.ndim == 1 and lowest.size and lowest.shape == highest.shape and (lowest <= highest).all()
    if not (is_box and np.isfinite(highest - lowest).all()):
        raise ValueError(
            "low and high must be equally long lists of finite numbers, with no low above its high"
        )
    problem = _Problem(lowest, highest, np.empty(len(lowest)), np.zeros(2, np.int64), np.empty(0), 0.0)
    raised: list[BaseException] = []

    def of_trial() -> float:
        try:
            value = float(loss(problem.trial.copy()))
        except BaseException as error:
            # An exception cannot pass through compiled code.
            raised.append(error)
            return nan
        return inf if isnan(value) else value

    found = _search(problem, _Callback(of_trial), complexes, shuffles, tolerance, seed)
    if raised:
        raise raised[0]
    return found


def minimise_squares(moment: Floats, square: float, complexes: int, shuffles: int, seed: int) -> Minimum:
    """The same search on `square - 2 moment·x + x·x`, which is a squared error in whitened coordinates."""
    # No whitened coefficient can exceed the target's root mean square.
    high = np.full(len(moment), 2 * np.sqrt(square))
    problem = _Problem(
        -high, high, np.empty(len(high)), np.zeros(2, np.int64), np.array(moment), float(square)
    )
    return _search(problem, _UNUSED, complexes, shuffles, 1e-14 * square, seed)


def _search(
    problem: _Problem,
    callback: Callable[[], float],
    complexes: int,
    shuffles: int,
    tolerance: float,
    seed: int,
) -> Minimum:
    if complexes < 1:
        raise ValueError("the search needs at least one complex")
    point, loss = _evolve(problem, callback, complexes, shuffles, float(tolerance), seed % 2**32)
    return Minimum(point, loss, int(problem.tally[0]))


@kernel
def _loss(problem: _Problem, callback: Callable[[], float]) -> float:
    problem.tally[0] += 1
    if len(problem.moment):
        total = problem.square
        for k in range(len(problem.trial)):
            total += problem.trial[k] * (problem.trial[k] - 2 * problem.moment[k])
        return total
    value = np.nan if problem.tally[1] else callback()
    if np.isnan(value):
        problem.tally[1] = 1
        return np.inf
    return value


@kernel
def _order(losses: Floats) -> Ints:
    """Indices by rising loss. Populations are small, which suits insertion."""
    order = np.arange(len(losses))
    for i in range(1, len(losses)):
        while i > 0 and losses[order[i]] < losses[order[i - 1]]:
            order[i], order[i - 1] = order[i - 1], order[i]
            i -= 1
    return order


@kernel
def _evolve(
    problem: _Problem,
    callback: Callable[[], float],
    complexes: int,
    shuffles: int,
    tolerance: float,
    seed: int,
) -> tuple[Floats, float]:
    np.random.seed(seed)
    size = len(problem.low)
    members = 2 * size + 1
    points = np.empty((complexes * members, size))
    losses = np.empty(len(points))
    for i in range(len(points)):
        for k in range(size):
            problem.trial[k] = problem.low[k] + (problem.high[k] - problem.low[k]) * np.random.random()
            points[i, k] = problem.trial[k]
        losses[i] = _loss(problem, callback)
    ranked = _order(losses)
    for _ in range(shuffles):
        # The shuffle: the ranked points are assigned to the complexes in turn.
        for first in range(complexes):
            complex_ = ranked[first::complexes].copy()
            for _ in range(members):
                _compete(points, losses, complex_, problem, callback)
        ranked = _order(losses)
        best = losses[ranked[0]]
        if problem.tally[1] or losses[ranked[-1]] - best <= CONVERGED * abs(best) + tolerance:
            break
    return points[ranked[0]].copy(), losses[ranked[0]]


@kernel
def _compete(
    points: Floats, losses: Floats, complex_: Ints, problem: _Problem, callback: Callable[[], float]
) -> None:
    """One simplex step: replace a subcomplex's worst point by reflection, contraction or mutation."""
    size, members, child = points.shape[1], len(complex_), problem.trial
    # The best member always takes part; the others are drawn with triangular odds by rank.
    chosen = np.zeros(members, np.bool_)
    chosen[0] = True
    count, worst = 1, 0
    while count <= size:
        rank = int(
            members + 0.5 - np.sqrt((members + 0.5) ** 2 - members * (members + 1) * np.random.random())
        )
        if not chosen[rank]:
            chosen[rank] = True
            count += 1
            worst = max(worst, rank)
    centroid = np.zeros(size)
    for rank in range(worst):
        if chosen[rank]:
            parent = points[complex_[rank]]
            for k in range(size):
                centroid[k] += parent[k]
    loser = complex_[worst]
    loss = losses[loser]
    for reach in (1.0, -0.5):
        inside = True
        for k in range(size):
            child[k] = centroid[k] / size + reach * (centroid[k] / size - points[loser, k])
            inside &= problem.low[k] <= child[k] <= problem.high[k]
        loss = _loss(problem, callback) if inside else np.inf
        if loss < losses[loser]:
            break
    if loss >= losses[loser]:
        for k in range(size):
            low, high = problem.high[k], problem.low[k]
            for member in complex_:
                low = min(low, points[member, k])
                high = max(high, points[member, k])
            child[k] = low + (high - low) * np.random.random()
        loss = _loss(problem, callback)
    for k in range(size):
        points[loser, k] = child[k]
    losses[loser] = loss
    while worst > 0 and loss < losses[complex_[worst - 1]]:
        complex_[worst], worst = complex_[worst - 1], worst - 1
    while worst < members - 1 and loss > losses[complex_[worst + 1]]:
        complex_[worst], worst = complex_[worst + 1], worst + 1
    complex_[worst] = loser
