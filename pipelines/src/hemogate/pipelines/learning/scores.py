"""Scores of held-out predictions. A patient's rows are correlated, so variances are taken over patients."""

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats, Ints


def r_squared(predicted: Floats, actual: Floats) -> float:
    """0 for a constant target, where scikit-learn's `r2_score` would call a constant prediction perfect."""
    variance = float(actual.var())
    return 1 - float(np.mean((predicted - actual) ** 2)) / variance if variance else 0.0


def auc(scores: Floats, positive: Bools, weights: Floats | None = None) -> float:
    """The area under the ROC curve. A tie counts a half."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(positive, scores, sample_weight=weights))


def mean_and_variance(values: Floats, groups: Ints, weights: Floats | None = None) -> tuple[float, float]:
    """The mean, and the variance of that mean over the groups."""
    each = np.ones(len(values)) if weights is None else weights
    mean = float(np.average(values, weights=each))
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], each * (values - mean))
    return mean, float(np.sum(totals**2) / each.sum() ** 2)


def error_bounds(predicted: Floats, actual: Floats) -> tuple[float, float]:
    """What to add to a prediction for the ends of a 95% interval, from out-of-fold errors."""
    low, high = np.quantile(actual - predicted, [0.025, 0.975], method="weibull")
    return min(float(low), 0), max(float(high), 0)
