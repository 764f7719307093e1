"""The spring search and random search as scikit-learn feature selectors."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dposv
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from hemogate.pipelines.jaundice.spring import Cost, random_search, spring_search
from hemogate.pipelines.numerics import Bools, Floats, Ints

Folds = list[tuple[Ints, Ints]]


def _ridge_error(rows: Floats, target: Floats, folds: Folds) -> Cost:
    """Held-out squared error of a ridge fit. It needs only each fold's Gram matrices, whatever the rows."""
    grams = []
    for train, test in folds:
        table = np.ma.masked_invalid(np.column_stack([rows, target]))
        spread = table[train].std(axis=0).filled(0)
        scaled = ((table - table[train].mean(axis=0)) / np.where(spread > 0, spread, 1)).filled(0)
        scaled[:, -1] *= spread[-1]
        grams.append(
            (scaled[train].T @ scaled[train] + np.eye(table.shape[1]), scaled[test].T @ scaled[test])
        )
    fitting, testing = np.array(grams).swapaxes(0, 1)

    def error(subset: Bools) -> float:
        kept = np.flatnonzero(subset)
        weights = np.zeros(testing.shape[:2])
        weights[:, -1] = -1
        for fold, gram in enumerate(fitting[:, kept]):
            weights[fold, kept] = dposv(gram[:, kept], gram[:, -1])[1]
        return float(np.einsum("fi,fij,fj", weights, testing, weights)) / len(rows)

    return error


def _estimator_error(estimator: Any, rows: Floats, target: Floats, folds: Folds) -> Cost:
    """Held-out squared error of the estimator's predictions, or of its probabilities (the Brier score)."""

    def fold_error(columns: Floats, train: Ints, test: Ints) -> float:
        fitted = clone(estimator).fit(columns[train], target[train])
        if is_classifier(fitted):
            observed = target[test, None] == fitted.classes_
            return float(mean_squared_error(observed, fitted.predict_proba(columns[test])))
        return float(mean_squared_error(target[test], fitted.predict(columns[test])))

    return lambda subset: float(np.mean([fold_error(rows[:, subset], *fold) for fold in folds]))


class SpringSearchSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the subset of features with the least cross-validated squared error among `budget` tried.

    `estimator` scores a subset; a classifier needs `predict_proba`. None means ridge regression, which takes
    microseconds a subset but sees only linear effects, and suits a numeric or yes/no target. Each kept feature
    raises the error by the share `penalty`. `cv` is a number of folds or a splitter. NaN is a missing value.

    >>> rows = np.random.default_rng(0).normal(size=(200, 12))
    >>> SpringSearchSelector().fit(rows, rows[:, 2] - rows[:, 7]).get_support(indices=True)
    array([2, 7])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        budget: int = 300,
        population: int = 10,
        penalty: float = 0.002,
        cv: Any = 3,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.population = population
        self.penalty = penalty
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows that share one of `groups` stay in one fold."""
        if self.budget < 1 or self.population < 2:
            raise ValueError("the search needs a budget of at least 1 and a population of at least 2")
        rows, target = validate_data(
            self, X, y, dtype=float, ensure_all_finite="allow-nan", y_numeric=self.estimator is None
        )
        folds = list(self._splitter(groups is not None).split(rows, target, groups))
        if self.estimator is None:
            error = _ridge_error(rows, target, folds)
        else:
            error = _estimator_error(self.estimator, rows, target, folds)
        self.support_ = self._search(
            lambda subset: error(subset) * (1 + self.penalty * np.count_nonzero(subset)),
            np.random.default_rng(self.random_state),
        )
        return self

    def _splitter(self, grouped: bool) -> Any:
        if not isinstance(self.cv, Integral):
            return self.cv
        classifying = self.estimator is not None and is_classifier(self.estimator)
        kind = GroupKFold if grouped else StratifiedKFold if classifying else KFold
        return kind(self.cv, shuffle=True, random_state=self.random_state)

    def _search(self, cost: Cost, random: np.random.Generator) -> Bools:
        return spring_search(cost, self.n_features_in_, self.budget, random, self.population)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


class RandomSearchSelector(SpringSearchSelector):
    """The baseline: the same cost and budget, with subsets drawn at random."""

    def _search(self, cost: Cost, random: np.random.Generator) -> Bools:
        return random_search(cost, self.n_features_in_, self.budget, random)
