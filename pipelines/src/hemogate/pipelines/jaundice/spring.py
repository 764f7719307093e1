"""The binary spring search (doi:10.18280/ria.370202, Eqs. 4-14), and the random search it is judged against.

Both minimise a positive cost over non-empty subsets, never score a subset twice, and stop at the same budget.
"""

from collections.abc import Callable

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats

Cost = Callable[[Bools], float]


def displacement(positions: Bools, costs: Floats) -> Floats:
    """Eqs. 4-11: how far the springs to all better objects pull each object along each axis, in -1..1.

    The springs act in parallel, so their equivalent stiffness is their sum, and the paper's K_max cancels.
    """
    positive = np.maximum(costs, np.finfo(float).tiny)
    fitness = positive.min() / positive
    advantage = fitness[None, :] - fitness[:, None]
    stiffness = np.where(advantage > 0, advantage * fitness[None, :], 0.0)
    total = stiffness.sum(axis=1, keepdims=True)
    force = stiffness @ positions - total * positions
    moved: Floats = np.divide(force, total, out=np.zeros_like(force), where=total > 0)
    return moved


class _Tried:
    """The subsets scored so far."""

    def __init__(self, cost: Cost, width: int, budget: int, random: np.random.Generator) -> None:
        self._cost, self._random = cost, random
        self._budget = min(budget, 2**width - 1)
        self._costs: dict[bytes, float] = {}

    @property
    def spent(self) -> bool:
        return len(self._costs) >= self._budget

    def score(self, subset: Bools) -> float:
        """Flip bits of `subset`, in place, until it is new and not empty. Then score it."""
        while not subset.any() or subset.tobytes() in self._costs:
            subset[self._random.integers(len(subset))] ^= True
        cost = self._costs[subset.tobytes()] = self._cost(subset)
        return cost

    def best(self) -> Bools:
        return np.frombuffer(min(self._costs, key=self._costs.__getitem__), dtype=bool).copy()


def spring_search(
    cost: Cost, width: int, budget: int, random: np.random.Generator, population: int = 10
) -> Bools:
    """The best of `budget` subsets of `width` features."""
    tried = _Tried(cost, width, budget, random)
    positions = random.random((population, width)) < 0.5
    costs = np.full(population, np.inf)
    moving = np.arange(population)
    while True:
        for place in moving:
            costs[place] = tried.score(positions[place])
            if tried.spent:
                return tried.best()
        # Eqs. 13 and 14. Nothing pulls the best object, so it stays.
        positions ^= random.random(positions.shape) < np.abs(np.tanh(displacement(positions, costs)))
        moving = np.delete(np.arange(population), costs.argmin())


def random_search(cost: Cost, width: int, budget: int, random: np.random.Generator) -> Bools:
    """The best of `budget` subsets drawn as the spring search draws its first ones."""
    tried = _Tried(cost, width, budget, random)
    while not tried.spent:
        tried.score(random.random(width) < 0.5)
    return tried.best()
