"""Shuffled complex evolution (Duan, Sorooshian and Gupta, 1992) of a whitened squared error."""

import numpy as np

from hemogate.pipelines.numerics import Floats, Ints, kernel

# The search ends when the whole population's errors are within this share of the best.
_CONVERGED = 1e-4


@kernel
def _error(point: Floats, moment: Floats, square: float) -> float:
    total = square
    for k in range(len(point)):
        total += point[k] * (point[k] - 2 * moment[k])
    return total


@kernel
def _order(errors: Floats) -> Ints:
    """Indices by rising error. Populations are small and nearly sorted, which suits insertion."""
    order = np.arange(len(errors))
    for i in range(1, len(errors)):
        while i > 0 and errors[order[i]] < errors[order[i - 1]]:
            order[i], order[i - 1] = order[i - 1], order[i]
            i -= 1
    return order


@kernel
def evolve(moment: Floats, square: float, bound: float, complexes: int, shuffles: int, seed: int) -> Floats:
    """The point within ±`bound` with the least `square - 2 moment·x + x·x`."""
    np.random.seed(seed)
    size = len(moment)
    members = 2 * size + 1
    points = np.empty((complexes * members, size))
    errors = np.empty(len(points))
    for i in range(len(points)):
        for k in range(size):
            points[i, k] = bound * (2 * np.random.random() - 1)
        errors[i] = _error(points[i], moment, square)
    ranked = _order(errors)
    for _ in range(shuffles):
        # Dealing the ranked population out like cards is the shuffle.
        for first in range(complexes):
            complex_ = ranked[first::complexes].copy()
            for _ in range(members):
                _compete(points, errors, complex_, moment, square, bound)
        ranked = _order(errors)
        if errors[ranked[-1]] - errors[ranked[0]] <= _CONVERGED * errors[ranked[0]] + 1e-14 * square:
            break
    best: Floats = points[ranked[0]]
    return best


@kernel
def _compete(
    points: Floats, errors: Floats, complex_: Ints, moment: Floats, square: float, bound: float
) -> None:
    """One simplex step: replace a subcomplex's worst point by reflection, contraction or mutation."""
    size, members = len(moment), len(complex_)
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
    child = np.empty(size)
    error = errors[loser]
    for reach in (1.0, -0.5):
        inside = True
        for k in range(size):
            child[k] = centroid[k] / size + reach * (centroid[k] / size - points[loser, k])
            inside &= abs(child[k]) <= bound
        error = _error(child, moment, square) if inside else np.inf
        if error < errors[loser]:
            break
    if error >= errors[loser]:
        for k in range(size):
            low, high = bound, -bound
            for member in complex_:
                low = min(low, points[member, k])
                high = max(high, points[member, k])
            child[k] = low + (high - low) * np.random.random()
        error = _error(child, moment, square)
    for k in range(size):
        points[loser, k] = child[k]
    errors[loser] = error
    while worst > 0 and error < errors[complex_[worst - 1]]:
        complex_[worst], worst = complex_[worst - 1], worst - 1
    while worst < members - 1 and error > errors[complex_[worst + 1]]:
        complex_[worst], worst = complex_[worst + 1], worst + 1
    complex_[worst] = loser
