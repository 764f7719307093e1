"""The skin colours that a model was calibrated on, and the evidence that a camera's colours have shifted."""

from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple, Self

import numpy as np

from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.regression.predictors import Scaling

# A colour is three numbers: the logarithm of the first of these inputs, and the other two unchanged.
_INPUTS = ("g_mean", "log_r_g", "log_g_b")
_CHANNEL, _EXPOSURE = log(1.08), log(1.25)
_RISES = {
    "red": [0, _CHANNEL, 0],
    "green": [_CHANNEL, -_CHANNEL, _CHANNEL],
    "blue": [0, 0, -_CHANNEL],
    "light": [_EXPOSURE, 0, 0],
}
# The faults that are watched for, and how each moves a colour.
SHIFTS = tuple(f"{side} {name}" for side in ("more", "less") for name in _RISES)
_MOVES = np.array([sign * np.array(move) for sign in (1, -1) for move in _RISES.values()])
# Rounding and JPEG alone scatter a colour this much.
_LEAST_SPREAD = 0.01
_MIN_READINGS = 30
_HOURS_WITHOUT_AGE = 96
# One photograph scatters about this much more than the mean of a visit's.
_ONE_PHOTOGRAPH = 1.5


def colour_of(inputs: Mapping[str, float]) -> list[float] | None:
    if not all(name in inputs for name in _INPUTS):
        return None
    green, *ratios = (inputs[name] for name in _INPUTS)
    return [log(max(green, 1)), *ratios]


def _age_terms(age_hours: float | None) -> list[float]:
    """The terms of a colour's regression on age.

    Skin yellows for some days and then fades. Without these terms, a ward of younger infants would look like
    a shift of the camera.
    """
    scaled = log(min(max(_HOURS_WITHOUT_AGE if age_hours is None else age_hours, 6), 720) / 96)
    return [1, scaled, scaled**2]


class Baseline(NamedTuple):
    """The mean colour by age and the covariance around it, for readings of at least `photographs` photographs."""

    photographs: int
    by_age: list[list[float]]
    covariance: list[list[float]]
    ages: Sequence[float] = (0, 1)

    @classmethod
    def fit(cls, photographs: int, readings: Sequence[Mapping[str, float]]) -> Self | None:
        known = [(each.get("age_hours"), colour) for each in readings if (colour := colour_of(each))]
        if len(known) < _MIN_READINGS:
            return None
        hours = [_HOURS_WITHOUT_AGE if age is None else age for age, _ in known]
        terms, colours = np.array(list(map(_age_terms, hours))), np.array([colour for _, colour in known])
        by_age = np.linalg.lstsq(terms, colours, rcond=None)[0]
        covariance = np.cov((colours - terms @ by_age).T) + _LEAST_SPREAD**2 * np.eye(3)
        return cls(photographs, by_age.tolist(), covariance.tolist(), (min(hours), max(hours)))

    @classmethod
    def from_scaling(cls, inputs: Sequence[str], scaling: Scaling, usual_photographs: int) -> list[Self]:
        """Baselines for a model that was stored without any, estimated from its inputs' medians and SDs."""
        centre = colour_of(dict(zip(inputs, scaling.centre.tolist(), strict=True)))
        if centre is None:
            return []
        places = [list(inputs).index(name) for name in _INPUTS]
        spread = np.hypot(scaling.spread[places] / [np.exp(centre[0]), 1, 1], _LEAST_SPREAD)
        widths = {1: _ONE_PHOTOGRAPH} | {usual_photographs: 1}
        return [
            cls(count, [centre, [0] * 3, [0] * 3], np.diag((width * spread) ** 2).tolist())
            for count, width in widths.items()
        ]

    def evidence(self, colour: Sequence[float], age_hours: float | None) -> Floats:
        """The log-likelihood ratio of each of `SHIFTS` against no shift, for Gaussian colours."""
        hours = _HOURS_WITHOUT_AGE if age_hours is None else age_hours
        expected = np.array(_age_terms(min(max(hours, self.ages[0]), self.ages[1]))) @ self.by_age
        weights = np.linalg.solve(self.covariance, _MOVES.T).T
        return np.asarray((weights * (colour - expected - _MOVES / 2)).sum(axis=1))
