"""The paper's network and Hammerstein-Wiener model (doi:10.1186/s42269-022-00756-6), for scikit-learn."""

import numpy as np
from scipy.linalg import block_diag, solve

from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.regression.base import ArrayRegressor, standardise
from hemogate.pipelines.regression.predictors import Blocks, Network
from hemogate.pipelines.thyroid.levenberg import levenberg_marquardt


class LevenbergMarquardtMLP(ArrayRegressor):
    """One hidden layer of `units` tanh units, with weight decay `alpha`."""

    def __init__(
        self, units: int = 8, alpha: float = 1.0, evaluations: int = 30, random_state: int | None = 0
    ) -> None:
        self.units = units
        self.alpha = alpha
        self.evaluations = evaluations
        self.random_state = random_state

    def _solve(self, rows: Floats, target: Floats) -> Network:
        scores, mean, spread = standardise(target)
        inputs = np.vstack([rows.T, np.ones(len(rows))])
        split = len(inputs) * self.units
        jacobian = np.ones((split + self.units + 1, len(rows)))

        def network(weights: Floats) -> Network:
            return Network(weights[:split].reshape(-1, self.units), weights[split:])

        def slopes(weights: Floats) -> Floats:
            hidden, output = network(weights)
            active = np.tanh(hidden.T @ inputs, out=jacobian[split:-1])
            by_input = jacobian[:split].reshape(len(inputs), self.units, -1)
            np.multiply(inputs[:, None], (1 - active**2) * output[:-1, None], out=by_input)
            return jacobian

        start = np.random.default_rng(self.random_state).normal(0, len(inputs) ** -0.5, len(jacobian))
        start[split:] /= 4
        hidden, output = network(
            levenberg_marquardt(
                lambda weights: network(weights).predict(rows) - scores,
                slopes,
                start,
                self.alpha * np.eye(len(start)),
                self.evaluations,
            )
        )
        return Network(hidden, np.append(output[:-1] * spread, output[-1] * spread + mean))


def _knots(values: Floats, count: int) -> Floats:
    """Knots midway between even and quantile spacing, so that both the bulk and the tails get some."""
    even = np.linspace(values.min(), max(values.max(), values.min() + 1e-6), count)
    knots: Floats = (even + np.quantile(values, np.linspace(0, 1, count))) / 2
    return knots


def _hat_basis(values: Floats, knots: Floats) -> Floats:
    """The weight of each knot's height in a linear interpolation, with a row per knot."""
    place = np.interp(values, knots, np.arange(len(knots)))
    return np.asarray(np.maximum(1 - np.abs(place - np.arange(len(knots))[:, None]), 0))


def _curvature_penalty(knots: Floats) -> Floats:
    """The quadratic form that sums the squared changes of slope, in steps of the mean knot spacing."""
    gaps = np.diff(knots)
    bends = np.diff(np.diff(np.eye(len(knots)), axis=0) * (gaps.mean() / gaps)[:, None], axis=0)
    return np.asarray(bends.T @ bends)


class HammersteinWiener(ArrayRegressor):
    """Piecewise-linear input and output blocks of `units` pieces around a linear block.

    Patients are independent, so the linear block has no lags: it is a sum, whose gains the input blocks absorb.
    `smoothing` penalises each block's bends. Beyond the training range the blocks are flat.
    """

    def __init__(self, units: int = 10, smoothing: float = 3.0, evaluations: int = 15) -> None:
        self.units = units
        self.smoothing = smoothing
        self.evaluations = evaluations

    def _solve(self, rows: Floats, target: Floats) -> Blocks:
        scores, mean, spread = standardise(target)
        knots = np.array([_knots(column, self.units + 1) for column in rows.T])
        hats = np.vstack(list(map(_hat_basis, rows.T, knots)))
        split = len(hats)
        input_penalty = self.smoothing * (block_diag(*map(_curvature_penalty, knots)) + 0.1 * np.eye(split))
        additive = solve(hats @ hats.T + input_penalty, hats @ scores, assume_a="pos")
        output_knots = _knots(additive @ hats, self.units + 1)

        def slopes(weights: Floats) -> Floats:
            total = weights[:split] @ hats
            gains = np.pad(np.diff(weights[split:]) / np.diff(output_knots), 1)
            return np.vstack(
                [hats * gains[np.searchsorted(output_knots, total)], _hat_basis(total, output_knots)]
            )

        weights = levenberg_marquardt(
            lambda weights: np.interp(weights[:split] @ hats, output_knots, weights[split:]) - scores,
            slopes,
            np.concatenate([additive, output_knots]),
            block_diag(input_penalty, self.smoothing * _curvature_penalty(output_knots)),
            self.evaluations,
        )
        return Blocks(
            knots, weights[:split].reshape(knots.shape), output_knots, weights[split:] * spread + mean
        )
