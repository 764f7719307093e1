"""How well the scores predict an outcome, compared with XGBoost, which alone is trained on that outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.learning.scores import auc, mean_and_variance
from hemogate.pipelines.numerics import Bools, Floats, Ints

_FOLDS, _ROUNDS, _FEWEST_PATIENTS = 5, 100, 5
_TREES = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.1, "subsample": 0.8, "max_bin": 64}


def compare(
    scores: Mapping[str, Floats], inputs: Floats, positive: Bools, patients: Ints, seed: int
) -> list[dict[str, Any]]:
    """Each score's AUC with a 95% interval over patients, and last that of XGBoost on `inputs`."""
    if min(len(np.unique(patients[rows])) for rows in (positive, ~positive)) < _FEWEST_PATIENTS:
        raise NotEnoughData(f"an AUC needs {_FEWEST_PATIENTS} adults with the outcome, and as many without")
    rows = []
    for name, each in {**scores, "xgboost": _out_of_fold(inputs, positive, patients, seed)}.items():
        area = auc(each, positive)
        margin = 1.96 * _standard_error(each, positive, patients, area)
        rows.append({"score": name, "auc": area, "low": max(area - margin, 0), "high": min(area + margin, 1)})
    return rows


def _standard_error(scores: Floats, positive: Bools, patients: Ints, area: float) -> float:
    """DeLong's standard error of the AUC, clustered by patient."""
    influence = np.empty(len(scores))
    for own, sign in ((positive, 1), (~positive, -1)):
        others, signed = np.sort(sign * scores[~own]), sign * scores[own]
        beaten = (np.searchsorted(others, signed, "left") + np.searchsorted(others, signed, "right")) / 2
        influence[own] = (beaten / len(others) - area) / own.mean()
    return float(np.sqrt(mean_and_variance(influence, patients)[1]))


def _out_of_fold(inputs: Floats, positive: Bools, patients: Ints, seed: int) -> Floats:
    import xgboost

    # Patients are assigned to the folds in turn, those with the outcome first, so every fold has its share.
    # scikit-learn's `StratifiedGroupKFold` takes over 2 seconds for 14,000 patients.
    numbers = np.unique(patients, return_inverse=True)[1]
    had = np.bincount(numbers, positive) > 0
    folds = np.lexsort((np.random.default_rng(seed).random(len(had)), ~had)).argsort()[numbers] % _FOLDS
    predicted = np.empty(len(positive))
    for own in (folds == fold for fold in range(_FOLDS)):
        booster = xgboost.train(
            _TREES | {"seed": seed}, xgboost.DMatrix(inputs[~own], positive[~own]), _ROUNDS
        )
        predicted[own] = booster.inplace_predict(inputs[own])
    return predicted
