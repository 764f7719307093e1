"""`hemogate fit boosted`: an XGBoost model, which shows how much accuracy readable cutoffs give up."""

from collections.abc import Sequence

import numpy as np
import xgboost

from hemogate.pipelines.interface import Artifact
from hemogate.pipelines.learning.probability import platt
from hemogate.pipelines.smear.cases import Cases
from hemogate.pipelines.smear.proposal import Scorer, fit_cutoffs
from hemogate.pipelines.smear.study import compare
from hemogate.pipelines.study import Study, StudyRequest

_FOLDS = 4
_MOST_ROUNDS, _PATIENCE = 600, 30
_TREES = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "eta": 0.05,
    "subsample": 0.7,
    "colsample_bytree": 0.7,
    "min_child_weight": 10,
    "max_bin": 128,
}


def fit_boosted(train: Cases, variables: Sequence[str], seed: int) -> Scorer:
    """Class-weighted trees. Their number, and the calibration, come from folds by patient."""
    matrix, y = train.matrix(variables), train.abnormal.astype(float)
    balance = float((1 - y.mean()) / y.mean())
    options = _TREES | {"seed": seed, "scale_pos_weight": balance, "base_score": 0.5}
    folds = train.stratified_order(seed) % _FOLDS
    unseen, rounds = np.zeros(len(y)), []
    for own in (folds == fold for fold in np.unique(folds)):
        # The stopping rule weighs the classes as the training does.
        weights = np.where(y[own] > 0, balance, 1.0)
        check = xgboost.DMatrix(matrix[own], y[own], weight=weights)
        booster = xgboost.train(
            options, xgboost.DMatrix(matrix[~own], y[~own]), _MOST_ROUNDS,
            evals=[(check, "check")], early_stopping_rounds=_PATIENCE, verbose_eval=False,
        )  # fmt: skip
        rounds.append(booster.best_iteration + 1)
        unseen[own] = booster.predict(check, output_margin=True, iteration_range=(0, rounds[-1]))
    trees = xgboost.train(options, xgboost.DMatrix(matrix, y), round(float(np.mean(rounds))))
    slope, offset = platt(unseen, y)
    meta = {"method": "boosted", "variables": list(variables), "calibration": [slope, offset]}
    artifact = Artifact({"trees": np.frombuffer(trees.save_raw("ubj"), np.uint8)}, meta)
    return Scorer(artifact, variables, slope * unseen + offset)


def fit_selected(train: Cases, variables: Sequence[str], seed: int) -> Scorer:
    """`fit_boosted` on the variables that a spring search keeps."""
    from hemogate.pipelines.jaundice.selection import SpringSearchSelector

    scorer = xgboost.XGBClassifier(
        n_estimators=30, max_depth=3, learning_rate=0.2, max_bin=32, random_state=seed
    )
    selector = SpringSearchSelector(scorer, budget=40, cv=2, random_state=seed)
    kept = selector.fit(
        train.matrix(variables), train.abnormal.astype(int), groups=train.groups
    ).get_support()
    return fit_boosted(train, [name for name, keep in zip(variables, kept, strict=True) if keep], seed)


def study(request: StudyRequest) -> Study:
    selected = {"boosted_selected": fit_selected} if request.select else {}
    return compare(request, {**selected, "boosted": fit_boosted, "cutoffs": fit_cutoffs})
