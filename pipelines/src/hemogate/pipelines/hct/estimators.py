"""The calibration as a scikit-learn regressor."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hemogate.pipelines.hct.training import train
from hemogate.pipelines.numerics import Bools, Floats


class SpectralRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An average of PLS models whose scale, derivative, window and scatter correction are chosen in `fit`.

    Columns are channels in order of wavelength, and rows are oldest first. After `fit`, `members_` lists the
    models, and `held_out_` has nested cross-validation's predictions for the rows `validated_`.
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Without `groups`, rows with equal targets are taken for scans of one sample."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_features=2)
        codes = np.unique(y if groups is None else groups, return_inverse=True)[1]
        trained = train(np.arange(X.shape[1], dtype=float), X, y.astype(float), codes, self.random_state)
        self.calibration_, self.members_ = trained.calibration, trained.members
        self.held_out_, self.validated_ = trained.held_out["pls_ensemble"], trained.validated
        return self

    def predict(self, X: Any) -> Floats:
        return self._with_warning(X)[0]

    def predict_interval(self, X: Any) -> Floats:
        """The low and high ends of a 95% interval, as two columns."""
        value, margin = self._with_warning(X)
        return np.column_stack([value - margin, value + margin])

    def is_familiar(self, X: Any) -> Bools:
        """False for a spectrum unlike those of the fit, to which a gateway would give no number."""
        return self._estimates(X)[2]

    def _with_warning(self, X: Any) -> tuple[Floats, Floats]:
        """Every row gets a number, since scikit-learn's scores cannot take NaN."""
        value, margin, familiar = self._estimates(X)
        if unfamiliar := np.count_nonzero(~familiar):
            warnings.warn(
                f"{unfamiliar} of {len(familiar)} spectra are unlike those of the fit, and their estimates may be "
                "far off. Check their unit; `is_familiar` says which they are",
                stacklevel=3,
            )
        return value, margin

    def _estimates(self, X: Any) -> tuple[Floats, Floats, Bools]:
        check_is_fitted(self)
        return self.calibration_.estimate_rows(validate_data(self, X, dtype=float, reset=False))
