"""The paper's three ways of joining regressors (Eqs. 2-4), each trained on out-of-fold predictions."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.utils.validation import check_is_fitted, validate_data

from hemogate.pipelines.learning.scores import r_squared
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.regression.base import ArrayRegressor, standardise
from hemogate.pipelines.regression.predictors import Linear, Network, Predictor
from hemogate.pipelines.regression.svr import ReducedSVR
from hemogate.pipelines.thyroid.estimators import HammersteinWiener, LevenbergMarquardtMLP


class SimpleAverage(ArrayRegressor):
    """The mean of its columns, which are other models' predictions."""

    def _solve(self, rows: Floats, target: Floats) -> Predictor:
        return Linear(np.full(rows.shape[1], 1 / rows.shape[1]))


class WeightedAverage(SimpleAverage):
    """Weights in proportion to each column's R². A negative R² counts as 0. If all are 0, the weights are equal."""

    def _solve(self, rows: Floats, target: Floats) -> Predictor:
        skill = np.maximum([r_squared(column, target) for column in rows.T], 0)
        return Linear(skill / skill.sum()) if skill.any() else super()._solve(rows, target)


class NeuralAverage(ArrayRegressor):
    """A small network on its columns."""

    def _solve(self, rows: Floats, target: Floats) -> Predictor:
        _, mean, spread = standardise(target)
        hidden, output = LevenbergMarquardtMLP(3, 2.0, 15)._solve((rows - mean) / spread, target)
        weights = hidden[:-1] / spread
        return Network(np.vstack([weights, hidden[-1] - mean * weights.sum(axis=0)]), output)


COMBINERS = {"simple": SimpleAverage, "weighted": WeightedAverage, "neural": NeuralAverage}


def paper_models(random_state: int | None = 0) -> dict[str, ArrayRegressor]:
    return {
        "mlp": LevenbergMarquardtMLP(random_state=random_state),
        "svr": ReducedSVR(),
        "hammerstein_wiener": HammersteinWiener(),
    }


class Ensemble(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Any regressors, by default the paper's three, joined by a simple, weighted or neural average.

    After `fit`, `out_of_fold_` has a column of predictions per estimator, made on the splits in `folds_`.
    """

    def __init__(
        self,
        estimators: Sequence[Any] | None = None,
        combine: Literal["simple", "weighted", "neural"] = "weighted",
        cv: int = 4,
        random_state: int | None = 0,
    ) -> None:
        self.estimators = estimators
        self.combine = combine
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows that share one of `groups` stay in one fold."""
        if self.combine not in COMBINERS:
            raise ValueError(f"`combine` must be one of {', '.join(COMBINERS)}")
        rows, target = validate_data(self, X, y, dtype=float, y_numeric=True)
        members = self.estimators or list(paper_models(self.random_state).values())
        splitter = (KFold if groups is None else GroupKFold)(
            self.cv, shuffle=True, random_state=self.random_state
        )
        self.folds_ = list(splitter.split(rows, target, groups))
        self.out_of_fold_ = np.column_stack(
            [cross_val_predict(member, rows, target, cv=self.folds_) for member in members]
        )
        self.estimators_ = [clone(member).fit(rows, target) for member in members]
        self.combiner_ = COMBINERS[self.combine]().fit(self.out_of_fold_, target)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=float, reset=False)
        return self.combiner_.predict(np.column_stack([each.predict(rows) for each in self.estimators_]))
