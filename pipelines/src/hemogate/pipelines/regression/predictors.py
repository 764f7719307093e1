"""Fitted functions as plain arrays. They are stored as they are, and predict with numpy alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats, Ints

Arrays = Mapping[str, np.ndarray[Any, Any]]


class Scaling(NamedTuple):
    """Turns raw inputs into z-scores. Values are clipped to the training range, and NaN becomes the median."""

    low: Floats
    high: Floats
    logged: Bools
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, rows: Floats, logged: Bools) -> Self:
        values = np.log(rows, out=rows.copy(), where=logged)
        spread = np.nanstd(values, axis=0)
        ends = np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
        return cls(*ends, logged, np.nanmedian(values, axis=0), np.where(spread > 1e-9, spread, 1))

    def transform(self, rows: Floats) -> Floats:
        values = np.minimum(np.maximum(rows, self.low), self.high)
        scores = (np.log(values, out=values, where=self.logged) - self.centre) / self.spread
        return np.where(np.isnan(scores), 0, scores)

    def out_of_range(self, rows: Floats) -> Bools:
        """Which values lie outside the training range by more than a tenth of its width.

        For a logged input, the margin is a tenth of the value.
        """
        slack = (self.high - self.low) / 10
        low = np.where(self.logged, self.low * 0.9, self.low - slack)
        high = np.where(self.logged, self.high / 0.9, self.high + slack)
        outside: Bools = (rows < low) | (rows > high)
        return outside


class Linear(NamedTuple):
    weights: Floats

    def predict(self, rows: Floats) -> Floats:
        return np.asarray(rows @ self.weights)


class Network(NamedTuple):
    """One hidden layer of tanh units. The last row of each array holds its biases."""

    hidden: Floats
    output: Floats

    def activations(self, rows: Floats) -> Floats:
        return np.asarray(np.tanh(rows @ self.hidden[:-1] + self.hidden[-1]))

    def predict(self, rows: Floats) -> Floats:
        predicted: Floats = self.activations(rows) @ self.output[:-1] + self.output[-1]
        return predicted


class Gaussians(NamedTuple):
    """A weighted sum of exp(-|x * stretch - centre|²). The last weight is the intercept."""

    stretch: Floats
    centres: Floats
    weights: Floats

    def activations(self, rows: Floats) -> Floats:
        points = rows * self.stretch
        exponents = points @ (2 * self.centres.T)
        exponents -= np.einsum("ij,ij->i", points, points)[:, None]
        exponents -= np.einsum("ij,ij->i", self.centres, self.centres)
        return np.exp(exponents, out=exponents)

    def predict(self, rows: Floats) -> Floats:
        predicted: Floats = self.activations(rows) @ self.weights[:-1] + self.weights[-1]
        return predicted


class Blocks(NamedTuple):
    """A piecewise-linear function of the sum of a piecewise-linear function of each input."""

    knots: Floats
    heights: Floats
    output_knots: Floats
    output_heights: Floats

    def predict(self, rows: Floats) -> Floats:
        total = sum(map(np.interp, rows.T, self.knots, self.heights), np.zeros(len(rows)))
        return np.asarray(np.interp(total, self.output_knots, self.output_heights))


class Trees(NamedTuple):
    """A sum of trees, with all their nodes in one table. A leaf is its own child, and `values` is its output."""

    roots: Ints
    columns: Ints
    values: Floats
    children: Ints

    def predict(self, rows: Floats) -> Floats:
        # XGBoost compares in single precision.
        narrow, each = rows.astype(np.float32), np.arange(len(rows))[:, None]
        nodes = np.tile(self.roots, (len(rows), 1))
        while True:
            right = narrow[each, self.columns[nodes]] >= self.values[nodes]
            below = self.children[nodes, right.view(np.int8)]
            if (below == nodes).all():
                return np.asarray(self.values[nodes].sum(axis=1))
            nodes = below


Predictor = Linear | Network | Gaussians | Blocks | Trees
_KINDS = {
    "scaling": Scaling,
    "linear": Linear,
    "network": Network,
    "gaussians": Gaussians,
    "blocks": Blocks,
    "trees": Trees,
}


def pack(parts: Mapping[str, Predictor | Scaling]) -> Arrays:
    """The arrays of several forms, each named `part.kind.field`."""
    return {
        f"{name}.{type(part).__name__.lower()}.{field}": array
        for name, part in parts.items()
        for field, array in part._asdict().items()
    }


def unpack(arrays: Arrays) -> dict[str, Any]:
    fields: dict[tuple[str, str], dict[str, Any]] = {}
    for key, array in arrays.items():
        name, kind, field = key.split(".")
        fields.setdefault((name, kind), {})[field] = array
    return {name: _KINDS[kind](**found) for (name, kind), found in fields.items()}
