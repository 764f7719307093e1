"""XGBoost, and its trees as arrays, so that a gateway serves them without loading the library."""

import json

import numpy as np
import xgboost

from hemogate.pipelines.numerics import Bools, Floats
from hemogate.pipelines.regression.forms import Trees

ROUNDS = 120
PARAMETERS = {
    "max_depth": 3,
    "eta": 0.06,
    "subsample": 0.6,
    "colsample_bytree": 0.5,
    "max_bin": 32,
    "nthread": 1,
}


def boost(rows: Floats, target: Floats, seed: int) -> xgboost.Booster:
    """Squared error serves yes/no targets too, since probabilities are calibrated afterwards."""
    chosen = {"seed": seed, "base_score": target.mean(), "min_child_weight": min(10, len(rows) / 40)}
    return xgboost.train(PARAMETERS | chosen, xgboost.DMatrix(rows, target, nthread=1), ROUNDS)


def as_trees(booster: xgboost.Booster, base: float, kept: Bools) -> Trees:
    """`base` is the mean target, and `kept` marks the columns of the full rows on which the booster was trained."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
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
