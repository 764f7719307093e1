"""What an analyzer's patients looked like when it was trusted. Fitted once, then frozen.

A row is the `ANALYTES`, then age in years and sex (1 male, 0 female); NaN is missing. Everything but Bull's
targets is on the log scale, where a calibration error is the same shift for every patient.
"""

import numpy as np
from msgspec import Struct

from hemogate.pipelines.drift.settings import ANALYTES
from hemogate.pipelines.numerics import Floats

# Rows of `Baseline.levels`.
TARGET, CENTRE, PER_YEAR, IF_MALE, CLIP, OFFSET, SPREAD, COUNT = range(8)
# Beyond this many SDs a value reflects illness and not the analyzer, so it is clipped.
CLIP_SDS = 2.5
# A clip at less than this could hide a shift from a very uniform population.
_NARROWEST_CLIP = 0.06
RESIDUAL_CLIP = 3.0

# The others are calculated from these, so predicting them would be arithmetic.
_MEASURED = np.isin(ANALYTES, ("wbc", "rbc", "hgb", "mcv", "rdw", "plt", "mpv"))
# Rounding alone leaves this much variation.
_SMALLEST_SD = 0.005
_FEWEST = 100
_RUN = 40


class Baseline(Struct, array_like=True):
    """`levels` has a column per analyte, NaN where there were too few results to watch it.

    `residuals` turns a centred row into each measured analyte's error, in SDs, when it is predicted from
    the others. `error_mean` and `error_sd` describe one result's model error.
    """

    levels: Floats
    mean_age_years: float
    male_share: float
    residuals: Floats
    error_mean: float
    error_sd: float


def fit_baseline(rows: Floats) -> Baseline:
    values, people = rows[:, : len(ANALYTES)], rows[:, len(ANALYTES) :]
    typical = np.nansum(people, axis=0) / np.maximum(np.isfinite(people).sum(axis=0), 1)
    covariates = np.nan_to_num(people - typical)
    levels = np.full((COUNT + 1, len(ANALYTES)), np.nan)
    for j, column in enumerate(values.T):
        if (known := column > 0).sum() >= _FEWEST:
            levels[:, j] = _levels(column[known], covariates[known])
    centred = np.log(np.where(values > 0, values, np.nan)) - levels[CENTRE]
    centred -= covariates @ levels[[PER_YEAR, IF_MALE]]
    return Baseline(levels, float(typical[0]), float(typical[1]), *_error_model(centred))


def _levels(values: Floats, covariates: Floats) -> list[float]:
    logs = np.log(values)
    middle, reach = np.median(logs), CLIP_SDS * _robust_sd(logs)
    clipped = np.clip(logs - middle, -reach, reach)
    # The ridge keeps a handful of men on a maternity ward from setting a slope.
    gram = covariates.T @ covariates + np.diag([1000.0, 2.0])
    slopes = np.linalg.solve(gram, covariates.T @ (clipped - clipped.mean()))
    adjusted = logs - covariates @ slopes
    centre, clip = np.median(adjusted), max(CLIP_SDS * _robust_sd(adjusted), _NARROWEST_CLIP)
    offsets = np.clip(adjusted - centre, -clip, clip)
    spread = max(_long_run_sd(offsets), _SMALLEST_SD)
    return [float(np.median(values)), centre, *slopes, clip, offsets.mean(), spread, len(values)]


def _error_model(centred: Floats) -> tuple[Floats, float, float]:
    residuals = np.zeros((len(ANALYTES), len(ANALYTES)))
    used = _MEASURED & (np.isfinite(centred).sum(axis=0) >= 0.9 * len(centred))
    rows = centred[:, used][np.isfinite(centred[:, used]).all(axis=1)]
    if used.sum() < 2 or len(rows) < _FEWEST:
        return residuals, np.nan, np.nan
    # Row j of the inverse covariance, over its diagonal, is analyte j less its regression on the others.
    precision = np.linalg.inv(np.cov(rows.T) + _SMALLEST_SD**2 * np.eye(used.sum()))
    weights = precision / np.diag(precision)[:, None]
    weights /= np.array([_robust_sd(errors) for errors in weights @ rows.T])[:, None]
    residuals[np.ix_(used, used)] = weights
    errors = np.minimum((rows @ weights.T) ** 2, RESIDUAL_CLIP**2).sum(axis=1)
    return residuals, float(errors.mean()), max(_long_run_sd(errors), 1.0)


def _robust_sd(values: Floats) -> float:
    return max(1.4826 * float(np.median(np.abs(values - np.median(values)))), _SMALLEST_SD)


def _long_run_sd(values: Floats) -> float:
    """The SD of single values that explains the variance of their long averages.

    Where patients come ward by ward, it is above the plain SD.
    """
    plain = float(values.std(ddof=1))
    runs = values[: len(values) // _RUN * _RUN].reshape(-1, _RUN).mean(axis=1)
    by_runs = float(runs.std(ddof=1)) * _RUN**0.5
    # Within two standard errors of the plain SD, the difference is chance.
    return by_runs if by_runs > plain * (1 + (2 / (len(runs) - 1)) ** 0.5) else plain
