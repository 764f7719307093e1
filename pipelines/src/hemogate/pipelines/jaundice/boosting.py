"""XGBoost, and its trees as arrays, so that a gateway serves them without loading the library."""

import json
from math import log

import numpy as np
import xgboost

from hemogate.pipelines.numerics import Bools, Floats
from hemogate.pipelines.regression.predictors import Trees

ROUNDS = 120
PARAMETERS = {
    "max_depth": 3,
    "eta": 0.06,
    "subsample": 0.6,
    "colsample_bytree": 0.5,
    "max_bin": 32,
    "nthread": 1,
}

# For a yes/no target.
_LOGISTIC = {"objective": "binary:logistic", "eta": 0.1}


def boost(rows: Floats, target: Floats, seed: int, verdicts: bool = False) -> xgboost.Booster:
    """With `verdicts`, the target is 0 or 1 and the trees sum to its log odds."""
    # A fold may hold one class only.
    start = target.mean().clip(0.001, 0.999) if verdicts else target.mean()
    chosen = {"seed": seed, "base_score": start, "min_child_weight": min(10, len(rows) / 40)}
    if verdicts:
        chosen |= _LOGISTIC | {"min_child_weight": min(1, len(rows) / 200)}
    return xgboost.train(PARAMETERS | chosen, xgboost.DMatrix(rows, target, nthread=1), ROUNDS)


def as_trees(booster: xgboost.Booster, kept: Bools) -> Trees:
    """`kept` marks the columns of the full rows on which the booster was trained."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    trees = learner["gradient_booster"]["model"]["trees"]
    base = float(learner["learner_model_param"]["base_score"].strip("[]"))
    if learner["objective"]["name"] == _LOGISTIC["objective"]:
        base = log(base / (1 - base))
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, columns, values = (
        np.concatenate([tree[field] for tree in trees])
        for field in ("left_children", "right_children", "split_indices", "split_conditions")
    )
    leaf = left < 0
    children = np.where(leaf, np.arange(len(leaf)), np.array([left, right]) + np.repeat(roots, sizes))
    outputs = values.astype(np.float32).astype(float) + leaf * base / len(trees)
    return Trees(roots, np.flatnonzero(kept)[columns], outputs, children.T.copy())
