"""The base class of the scikit-learn regressors that fit a `Predictor`."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.regression.predictors import Predictor


class ArrayRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor whose whole fitted state is `predictor_`. Give it inputs of about unit spread."""

    def _solve(self, rows: Floats, target: Floats) -> Predictor:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, target = validate_data(self, X, y, dtype=float, y_numeric=True)
        self.predictor_ = self._solve(rows, target.astype(float))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.predictor_.predict(validate_data(self, X, dtype=float, reset=False))


def standardise(target: Floats) -> tuple[Floats, float, float]:
    """The target's z-scores, mean and SD. Solvers fit z-scores, so their penalties have no unit."""
    mean, spread = float(target.mean()), float(target.std()) or 1.0
    return (target - mean) / spread, mean, spread
