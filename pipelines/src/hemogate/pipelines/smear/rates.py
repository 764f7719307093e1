"""How a review policy does on labelled samples: weighted rates, and their 95% limits."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from hemogate.pipelines.learning.scores import auc as area_under_curve
from hemogate.pipelines.learning.scores import mean_and_variance
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.smear.cases import Cases


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / np.sum(weights**2))


def limits(share: float, size: float) -> Estimate:
    """Clopper and Pearson's interval."""
    events = share * size
    low = betaincinv(events, size - events + 1, 0.025) if share > 0 else 0
    high = betaincinv(events + 1, size - events, 0.975) if share < 1 else 1
    return Estimate(share, float(low), float(high))


def share(events: Bools, weights: Floats, groups: Ints) -> Estimate:
    """The weighted share of rows with the event, and its limits.

    They use the smaller of two effective sample sizes: one from the weights, and one from clustering by patient.
    """
    mean, variance = mean_and_variance(events.astype(float), groups, weights)
    size = effective_size(weights)
    return limits(mean, min(size, mean * (1 - mean) / variance) if 0 < mean < 1 and variance > 0 else size)


def policy_rates(reviewed: Bools, cases: Cases) -> dict[str, Estimate]:
    """The review and false-negative rates are shares of all samples."""
    return {
        "review_rate": share(reviewed, cases.weights, cases.groups),
        "sensitivity": share(reviewed, cases.weights * cases.abnormal, cases.groups),
        "false_negative_rate": share(cases.abnormal & ~reviewed, cases.weights, cases.groups),
    }


def trade_off(scores: Floats, cases: Cases) -> tuple[Floats, Floats]:
    """The review rate and the sensitivity at each threshold, from reviewing nothing to reviewing everything."""
    ranks = np.unique(-scores, return_inverse=True)[1] + 1
    reviewed = np.cumsum(np.bincount(ranks, cases.weights))
    found = np.cumsum(np.bincount(ranks, cases.weights * cases.abnormal))
    return reviewed / reviewed[-1], found / found[-1]


def review_rate_at(sensitivity: float, scores: Floats, cases: Cases) -> float:
    reviewed, found = trade_off(scores, cases)
    return float(reviewed[np.searchsorted(found, sensitivity - 1e-12)])


def auc(scores: Floats, cases: Cases) -> Estimate:
    """The AUC, with Hanley and McNeil's 95% limits."""
    area = area_under_curve(scores, cases.abnormal, cases.weights)
    positive, negative = (cases.weights * side for side in (cases.abnormal, ~cases.abnormal))
    m, n = (effective_size(np.bincount(cases.groups, side).astype(float)) for side in (positive, negative))
    spread = area * (1 - area) + (m - 1) * (area / (2 - area) - area**2)
    spread += (n - 1) * (2 * area**2 / (1 + area) - area**2)
    margin = 1.96 * (max(spread, 0) / (m * n)) ** 0.5
    return Estimate(area, max(area - margin, 0), min(area + margin, 1))
