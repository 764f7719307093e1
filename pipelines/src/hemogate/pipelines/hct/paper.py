"""Decaro et al. 2021 (doi:10.1049/htl2.12006): four regressors, each with three kinds of balancing.

Unlike in the paper, scaling, tuning and balancing see only the training rows of each grouped fold.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import EditedNearestNeighbours
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import RobustScaler
from threadpoolctl import threadpool_limits

from hemogate.pipelines.numerics import Bools, Floats

_MAX_CHANNELS = 300
# The target goes through SMOTE as one more column, too small to affect which rows are neighbours.
_TARGET_SCALE = 1e-9


def _regressors(seed: int) -> dict[str, tuple[Any, dict[str, list[Any]]]]:
    return {
        "ridge": (Ridge(), {"alpha": np.logspace(-6, 2, 9).tolist()}),
        "elastic_net": (
            ElasticNet(max_iter=1000, precompute=True, selection="random", random_state=seed),
            {"alpha": [1e-4, 1e-3, 1e-2], "l1_ratio": [0.1, 0.7]},
        ),
        "random_forest": (RandomForestRegressor(40, random_state=seed), {"max_features": ["sqrt", 0.15]}),
        "ann": (
            MLPRegressor(
                hidden_layer_sizes=(12,), activation="tanh", solver="lbfgs", max_iter=300, random_state=seed
            ),
            {"alpha": [1e-3, 0.03, 1]},
        ),
    }


def balance(spectra: Floats, target: Floats, minority: Bools, seed: int) -> dict[str, tuple[Floats, Floats]]:
    """The rows as they are, after SMOTE, and after SMOTE and ENN, by the suffix of a method's name.

    A synthetic row's target is interpolated with its spectrum. A class of one row cannot be balanced.
    """
    sets = dict.fromkeys(("", "_smote", "_smote_enn"), (spectra, target))
    if (fewest := int(min(minority.sum(), (~minority).sum()))) >= 2:
        smote = SMOTE(k_neighbors=min(5, fewest - 1), random_state=seed)
        rows, classes = smote.fit_resample(np.column_stack([spectra, _TARGET_SCALE * target]), minority)
        edited = EditedNearestNeighbours(sampling_strategy="all").fit_resample(rows, classes)[0]
        for suffix, table in (("_smote", rows), ("_smote_enn", edited if len(edited) >= 3 else rows)):
            sets[suffix] = table[:, :-1], table[:, -1] / _TARGET_SCALE
    return sets


# With more threads, numpy's and scipy's BLAS compete for the cores and the ANN takes ten times as long.
@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def _predict_fold(
    spectra: Floats, target: Floats, minority: Bools, fold: Bools, tuning: Bools, seed: int
) -> dict[str, Floats]:
    """Settings are tuned on the rows `tuning`, without balancing, and serve all three kinds of it."""
    scaler = RobustScaler().fit(spectra[~fold])
    mean, sd = target[~fold].mean(), target[~fold].std() or 1.0
    x, y = scaler.transform(spectra[~fold]), (target[~fold] - mean) / sd
    inner = PredefinedSplit(np.where(tuning[~fold], 0, -1))
    sets, predictions = balance(x, y, minority[~fold], seed), {}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for name, (model, grid) in _regressors(seed).items():
            tuned = GridSearchCV(model, grid, scoring="neg_mean_squared_error", cv=inner, refit=False).fit(
                x, y
            )
            for suffix, rows in sets.items():
                model.set_params(**tuned.best_params_).fit(*rows)
                predictions[name + suffix] = mean + sd * model.predict(scaler.transform(spectra[fold]))
    return predictions


def cross_validate(
    spectra: Floats,
    target: Floats,
    minority: Bools,
    folds: Bools,
    seed: int,
    progress: Callable[[float], None],
) -> dict[str, Floats]:
    """Each method's held-out predictions. Neighbouring channels are averaged down to the paper's number."""
    channels = spectra.shape[1]
    starts = np.arange(0, channels, -(-channels // _MAX_CHANNELS))
    binned = np.add.reduceat(spectra, starts, axis=1) / np.diff(starts, append=channels)
    jobs = (
        delayed(_predict_fold)(binned, target, minority, fold, folds[number - 1], seed)
        for number, fold in enumerate(folds)
    )
    held_out: dict[str, Floats] = {}
    for number, predictions in enumerate(Parallel(return_as="generator")(jobs)):
        for name, values in predictions.items():
            held_out.setdefault(name, np.empty(len(target)))[folds[number]] = values
        progress((number + 1) / len(folds))
    return held_out
