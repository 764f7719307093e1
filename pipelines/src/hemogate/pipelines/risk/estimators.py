"""The risk method's preprocessing and four learners, as scikit-learn estimators."""

from typing import Any, Self, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hemogate.pipelines.analytes import ANALYTES as CATALOGUE
from hemogate.pipelines.cbc.messages import AGE_FIELDS
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.risk import online, solvers
from hemogate.pipelines.risk.cells import CHECKED, number, warn_of_coded_sex, wrong_cells
from hemogate.pipelines.risk.literal import SiteScale
from hemogate.pipelines.risk.naming import usual_names
from hemogate.pipelines.risk.positions import normalised
from hemogate.pipelines.risk.scales import Scales
from hemogate.pipelines.risk.statistics import HealthyStatistics, Weighed
from hemogate.pipelines.risk.tables import CountTable, read_counts
from hemogate.pipelines.risk.weighting import ANALYTES, PAPER_ANALYTES, POWERS, basis, score_of, select
from hemogate.pipelines.settings import PipelineSettings

_KEEP_NAMES = 'A DataFrame is read by name; in a pipeline, `set_output(transform="pandas")` keeps the names.'


class SelfWeighting(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns blood counts into the basis of Eq. 19, and labels them itself.

    A DataFrame is read by its column names, in any order, with the age, `sex` and `ward` if it has them. An
    array has the columns HCT, HGB, WBC, PLT and MPV, and may go on with MCV, RDW, NEUT#, LYMPH#, NEUT% and
    LYMPH%. The output always follows `analytes_`.

    By default it is centred on health, as in a gateway with these `settings`. With `end_quantile` it is centred
    on the mean of all rows, and `log_counts=False, end_quantile=0` is the paper's literal form.
    """

    def __init__(
        self,
        log_counts: bool = True,
        end_quantile: float | None = None,
        settings: PipelineSettings | None = None,
    ) -> None:
        self.log_counts = log_counts
        self.end_quantile = end_quantile
        self.settings = settings

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        frame, self.settings_ = _named(X), self.settings or PipelineSettings()
        self.analytes_ = [name for name in ANALYTES if name in frame]
        if not self.analytes_:
            raise ValueError(f"no column is one of {', '.join(ANALYTES)}")
        if not _has_names(X):
            _check_order(frame)
        if self.end_quantile is not None:
            self.scale_ = SiteScale.of(self._values(frame), self.log_counts, self.end_quantile)
        elif not self.log_counts:
            raise ValueError("log_counts=False needs an end_quantile; 0 is the paper's literal form")
        else:
            table, scored = self._read(frame)
            self.statistics_ = HealthyStatistics.empty()
            self.statistics_.weigh(table.counts, self.settings_.risk, scored)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The basis of Eq. 19. A missing value is put at the middle of its scale."""
        if self.end_quantile is not None:
            return basis(self._fitted_columns(self.scale_.normalise(self._values(X))))
        return basis(self._fitted_columns(normalised(np.nan_to_num(self._weigh(X)[0].positions))))

    def get_feature_names_out(self, input_features: None = None) -> Any:
        return np.array([f"{name}^{power}" for power in POWERS for name in self.analytes_], object)

    def weights(self, X: ArrayLike) -> Floats:
        """The self-weights, with 0 for a missing value.

        Centred on health, a child's row is all NaN: the method is for adults, and a gateway gives a child no
        weights. So is a row with an impossible value or an unreadable age. `select` leaves such rows out.
        """
        if self.end_quantile is not None:
            return self._fitted_columns(np.nan_to_num(self.scale_.weights(self._values(X))))
        weighed, scored, _ = self._weigh(X)
        return self._fitted_columns(np.where(scored[:, None], np.nan_to_num(weighed.weights), np.nan))

    def score_samples(self, X: ArrayLike) -> Floats:
        """The risk score. Centred on health, it is NaN where `weights` are, and with nothing to score."""
        if self.end_quantile is not None:
            return score_of(self.weights(X))
        return self._weigh(X)[2]

    def select(
        self, X: ArrayLike, elimination_sd: float = 1.0, per_interval: int = 300, seed: int = 0
    ) -> Ints:
        """Indices of the training rows, shuffled: not eliminated, and at most so many per interval."""
        if self.end_quantile is not None:
            scores, deviations = self.score_samples(X), self.scale_.deviations(self._values(X))
        else:
            weighed, _, scores = self._weigh(X)
            deviations = weighed.deviations
        return select(scores, deviations > elimination_sd, per_interval, seed)

    def _frame(self, X: ArrayLike) -> pd.DataFrame:
        check_is_fitted(self, "analytes_")
        frame = _named(X)
        if absent := [name for name in self.analytes_ if name not in frame]:
            raise UnusableInput(
                f"X has no column {', '.join(absent)}, which `fit` had; fill a column with NaN if it was not measured"
            )
        return frame

    def _values(self, X: ArrayLike) -> Floats:
        return np.ascontiguousarray(self._frame(X).reindex(columns=ANALYTES).to_numpy(float, na_value=np.nan))

    def _read(self, frame: pd.DataFrame) -> tuple[CountTable, Bools]:
        """The counts, and which of them are scored: those of adults that have no wrong value."""
        ages = {name: frame[name].map(number) for name in AGE_FIELDS if name in frame}
        table = read_counts(frame.assign(**ages), Scales(self.settings_.cbc))
        scored = table.adults(self.settings_.risk.min_age_years)
        for name in (name for name in CHECKED if name in frame):
            scored &= ~wrong_cells(name, frame[name])
        if "sex" in frame:
            warn_of_coded_sex(frame["sex"].unique())
        return table, scored

    def _weigh(self, X: ArrayLike) -> tuple[Weighed, Bools, Floats]:
        """Also which rows are scored, and their scores."""
        (table, scored), risk = self._read(self._frame(X)), self.settings_.risk
        weighed = self.statistics_.weigh(table.counts, risk)
        return weighed, scored, np.where(scored, table.scores(weighed, risk.min_age_years), np.nan)

    def _fitted_columns(self, columns: Floats) -> Floats:
        return np.ascontiguousarray(columns[:, [ANALYTES.index(name) for name in self.analytes_]])


def _has_names(X: ArrayLike) -> TypeGuard[pd.DataFrame]:
    return isinstance(X, pd.DataFrame) and any(isinstance(name, str) for name in X.columns)


def _check_order(frame: pd.DataFrame) -> None:
    """Refuses an array whose typical row is no blood count, as after a step that dropped the column names."""
    typical, mchc = frame.median(), CATALOGUE["mchc"]
    if (
        not mchc.lowest * typical.hct <= 100 * typical.hgb <= mchc.highest * typical.hct
        and typical[["hct", "hgb"]].notna().all()
    ) or typical.wbc > typical.plt:
        raise UnusableInput(
            f"these columns are not {', '.join(frame.columns)}, in that order and the usual units. {_KEEP_NAMES}"
        )


def _named(X: ArrayLike) -> pd.DataFrame:
    if _has_names(X):
        return X.rename(
            columns=usual_names(tuple(X.columns)) | {X.attrs.get("fields", {}).get("ward"): "ward"}
        )
    values = np.asarray(X, float)
    if values.ndim != 2 or values.shape[1] not in (len(PAPER_ANALYTES), len(ANALYTES)):
        raise ValueError(
            f"an array must have the first five or all of the columns {', '.join(ANALYTES)}. {_KEEP_NAMES}"
        )
    return pd.DataFrame(values, columns=ANALYTES[: values.shape[1]])


class _LinearLearner(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The linear model of Eq. 18. It has no intercept, since the basis has constant columns."""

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
    """Shuffled complex evolution of the squared error, or of `loss(targets, predictions)`."""

    def __init__(
        self, complexes: int = 4, shuffles: int = 400, random_state: int = 0, loss: solvers.Loss | None = None
    ) -> None:
        self.complexes = complexes
        self.shuffles = shuffles
        self.random_state = random_state
        self.loss = loss

    def _solve(self, columns: Floats, targets: Floats) -> Floats:
        return solvers.sce(columns, targets, self.random_state, self.complexes, self.shuffles, self.loss)


class INN(_LinearLearner):
    """One pass of the gateway's online steps, in row order. Only the basis of Eq. 19 is whitened."""

    def __init__(self, step: float = online.STEP) -> None:
        self.step = step

    def _solve(self, columns: Floats, targets: Floats) -> Floats:
        inputs, rest = divmod(columns.shape[1], len(POWERS))
        is_basis = not rest and (columns[:, :inputs] == 1).all()
        whitening = online.preconditioner(inputs) if is_basis else np.eye(columns.shape[1])
        return solvers.inn(columns, targets, whitening, self.step)
