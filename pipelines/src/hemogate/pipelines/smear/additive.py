"""Log odds as a sum of step functions, one per variable."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hemogate.pipelines.numerics import Floats


@dataclass(frozen=True)
class StepFunction:
    """What a variable adds to the log odds: `levels[k]` above k of the `edges`, or `missing`."""

    edges: list[float]
    levels: list[float]
    missing: float

    def __call__(self, values: Floats) -> Floats:
        levels = np.take(self.levels, np.searchsorted(self.edges, values))
        return np.where(np.isnan(values), self.missing, levels)


@dataclass(frozen=True)
class StepModel:
    intercept: float
    # By column.
    steps: dict[int, StepFunction]

    @classmethod
    def of(
        cls,
        intercept: float,
        jumps: Iterable[tuple[int, float, float]],
        medians: Sequence[float],
        incomplete: Sequence[int],
    ) -> "StepModel":
        """Build it from jumps of (column, edge, coefficient).

        Columns beyond those of `medians` are indicators that a column in `incomplete` is missing.
        """
        own: dict[int, list[tuple[float, float]]] = {}
        when_missing: dict[int, float] = {}
        for column, edge, coefficient in sorted(jumps):
            if column < len(medians):
                own.setdefault(int(column), []).append((float(edge), coefficient))
            else:
                when_missing[int(incomplete[column - len(medians)])] = float(coefficient)
        steps = {}
        for j in sorted(own.keys() | when_missing.keys()):
            edges = [edge for edge, _ in own.get(j, [])]
            levels = np.cumsum([0.0, *(coefficient for _, coefficient in own.get(j, []))]).tolist()
            missing = levels[np.searchsorted(edges, medians[j])] + when_missing.get(j, 0)
            steps[j] = StepFunction(edges, levels, missing)
        return cls(float(intercept), steps)

    def log_odds(self, matrix: Floats) -> Floats:
        return sum(
            (step(matrix[:, j]) for j, step in self.steps.items()), np.full(len(matrix), self.intercept)
        )
