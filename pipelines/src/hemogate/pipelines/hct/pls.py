"""Partial least squares on many subsets of the rows at once.

A search needs thousands of fits that differ only in which rows they leave out. Done together, each
component of all of them costs two matrix products.
"""

from typing import NamedTuple

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats


class Paths(NamedTuple):
    """By subset and number of components: predictions for all rows, and the coefficients behind them."""

    predictions: Floats
    coefficients: Floats


def pls_paths(features: Floats, target: Floats, subsets: Bools, components: int) -> Paths:
    """PLS1, centred and unscaled, trained on the rows that each row of `subsets` marks."""
    x = features - features.mean(axis=0)
    used = subsets.astype(float)
    shares = used / used.sum(axis=1, keepdims=True)
    means = shares @ target
    residuals = used * (target - means[:, None])
    scores = np.empty((len(used), components, len(x)))
    weights = np.empty((len(used), components, x.shape[1]))
    loadings = np.empty((len(used), components, 1))
    smallest = 1e-20 * np.square(x).sum()
    for k in range(components):
        weight = residuals @ x
        weight /= np.maximum(np.linalg.norm(weight, axis=1, keepdims=True), 1e-300)
        score = weight @ x.T
        score -= np.vecdot(shares, score)[:, None]
        overlaps = (used * score)[:, None] @ scores[:, :k].mT
        score -= (overlaps @ scores[:, :k])[:, 0]
        weight -= (overlaps @ weights[:, :k])[:, 0]
        # Past the rank of the features, a component is rounding error and is left out.
        squares = np.vecdot(used * score, score)[:, None]
        scale = (squares > smallest) / np.sqrt(np.maximum(squares, 1e-300))
        scores[:, k], weights[:, k] = score * scale, weight * scale
        loadings[:, k, 0] = np.vecdot(residuals, scores[:, k])
        residuals -= loadings[:, k] * used * scores[:, k]
    scores *= loadings
    scores[:, 0] += means[:, None]
    weights *= loadings
    return Paths(scores.cumsum(axis=1), weights.cumsum(axis=1))
