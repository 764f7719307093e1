"""The risk method's preprocessing and four learners, as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hemogate.pipelines.numerics import Floats, Ints
from hemogate.pipelines.risk import online, solvers
from hemogate.pipelines.risk.weighting import COLUMNS, Scale, basis, interval_of, score_of, transform


class SelfWeighting(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns rows of HCT, HGB, WBC, PLT and MPV into the 35-column basis, and labels them itself."""

    def __init__(self, log_counts: bool = True, end_quantile: float = 0.001) -> None:
        self.log_counts = log_counts
        self.end_quantile = end_quantile

    def _scaled(self, X: ArrayLike, reset: bool = False) -> Floats:
        return transform(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan"), self.log_counts)

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        self.scale_ = Scale.of(self._scaled(X, reset=True), self.end_quantile)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        return basis(self.scale_.normalise(self._scaled(X)))

    def weights(self, X: ArrayLike) -> Floats:
        """The five self-weights, with 0 for a missing value."""
        return np.nan_to_num(self.scale_.weights(self._scaled(X)))

    def select(
        self, X: ArrayLike, elimination_sd: float = 1.0, per_interval: int = 300, seed: int = 0
    ) -> Ints:
        """Indices of the training rows, shuffled: not eliminated, and at most so many per interval."""
        kept = np.flatnonzero(~self.scale_.eliminated(self._scaled(X), elimination_sd))
        random = np.random.default_rng(seed)
        random.shuffle(kept)
        intervals = np.array([interval_of(score) for score in score_of(self.weights(X)[kept]).tolist()])
        return random.permutation(np.concatenate([kept[intervals == k][:per_interval] for k in range(20)]))


class _LinearLearner(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Eq. 18. There is no intercept, since the basis has its own."""

    def _solve(self, columns: Floats, targets: Floats) -> Floats:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        columns, targets = validate_data(
            self, X, y, multi_output=True, y_numeric=True, dtype=float, order="C"
        )
        found = self._solve(columns, np.ascontiguousarray(targets.reshape(len(targets), -1), dtype=float))
        self.coef_ = found[:, 0] if targets.ndim == 1 else found.T
        return self

    def predict(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_.T


class BLS(_LinearLearner):
    """Batch least squares."""

    def _solve(self, columns: Floats, targets: Floats) -> Floats:
        return solvers.bls(columns, targets)


class LSLC(_LinearLearner):
    """Least squares with a bound on each coefficient and on their norm."""

    def __init__(self, bound: float = 3000.0, max_norm: float = 5000.0) -> None:
        self.bound = bound
        self.max_norm = max_norm

    def _solve(self, columns: Floats, targets: Floats) -> Floats:
        return solvers.lslc(columns, targets, self.bound, self.max_norm)


class SCE(_LinearLearner):
    """Shuffled complex evolution."""

    def __init__(self, complexes: int = 4, shuffles: int = 400, random_state: int = 0) -> None:
        self.complexes = complexes
        self.shuffles = shuffles
        self.random_state = random_state

    def _solve(self, columns: Floats, targets: Floats) -> Floats:
        return solvers.sce(columns, targets, self.random_state, self.complexes, self.shuffles)


class INN(_LinearLearner):
    """One pass of the gateway's online steps, in row order. Only the 35-column basis is whitened."""

    def __init__(self, step: float = online.STEP) -> None:
        self.step = step

    def _solve(self, columns: Floats, targets: Floats) -> Floats:
        size = columns.shape[1]
        coefficients = np.zeros((size, targets.shape[1]))
        whitening = online.PRECONDITIONER if size == COLUMNS else np.eye(size)
        online.predict_then_learn(
            coefficients, columns, targets, np.ones(len(columns), bool), whitening, self.step
        )
        return coefficients
