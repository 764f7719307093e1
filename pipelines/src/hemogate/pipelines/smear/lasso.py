"""`CutoffLasso`: which variables raise the odds of an abnormal smear, and from which value on."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hemogate.pipelines.learning.probability import platt
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.smear import stability
from hemogate.pipelines.smear.additive import StepModel
from hemogate.pipelines.smear.grid import Steps, cutoffs_at, grid_levels
from hemogate.pipelines.smear.label_words import LABEL_WORDS
from hemogate.pipelines.smear.refinement import Fit, Refiner
from hemogate.pipelines.smear.solver import largest_penalty

# Steps are neighbours within this distance in the log odds of their percentiles: about 1 point at the 2.5th
# percentile, and 10 at the median.
_NEIGHBOURHOOD = 0.4
# The model of a few cutoffs is preferred unless the graded one explains this share more of the likelihood.
_PARSIMONY_MARGIN = 0.05


@dataclass(frozen=True)
class Cutoff:
    """A value on the `direction` side of `value` multiplies the odds by `odds_ratio`. Intervals are 95%."""

    variable: str
    direction: Literal["above", "below"]
    value: float
    interval: tuple[float, float]
    # The share of half-samples in which the Lasso chose it or a neighbour.
    stability: float
    odds_ratio: float
    odds_ratio_interval: tuple[float, float]
    # Training rows within a tenth of the variable's interquartile range of it, and on its risky side.
    samples_near: int
    samples_beyond: int


def _between(low: float, high: float) -> float:
    """The shortest decimal near the middle of two neighbouring values."""
    middle = low / 2 + high / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((value for value in rounded if abs(value - middle) < (high - low) / 4), low)


def _abnormal_index(classes: Any) -> int:
    """Which of two sorted classes is the abnormal one. Words count by their meaning, since "normal" sorts last."""
    first, second = (LABEL_WORDS.get(str(each).strip().lower()) for each in classes)
    if first == second and isinstance(classes[1], str) and not classes[1].isdigit():
        warnings.warn(
            f"{str(classes[1])!r} is taken as abnormal, since it sorts last: give y as True and False to choose",
            stacklevel=3,
        )
    return 0 if first != second and (first == 1 or second == 0) else 1


class CutoffLasso(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Class-weighted L1 logistic regression on steps 1[x > q], with stability selection.

    After Avalos-Fernandez et al. (ML4H 2020), with a grid that is fine in the tails, stability pooled over
    neighbouring steps, and each stable cutoff placed by likelihood. Probabilities are on the scale of the
    training rows' prevalence.

    The solver is our own because glmnet and adelie take over ten times as long on these steps.

    A missing value is read as the median, and being missing is a candidate term of its own.

    Parameters
    ----------
    n_cutoffs : the most candidate cutoffs per variable.
    n_halves, n_penalties : half-samples, and penalties on each one's path.
    noise_multiple : the path ends at this many standard errors of a useless step's gradient.
    min_stability : the share of half-samples that must choose a cutoff or its neighbours.
    min_deviance : the drop in deviance that a cutoff must bring.
    min_side : rows needed on each side of a cutoff; at most a tenth of all rows is asked for.
    predictor : "cutoffs" predicts from `cutoffs_` alone. "graded" averages the half-samples' many small steps,
        which suits a risk that rises smoothly. "auto" takes it only if it clearly does better out of bag.

    Attributes
    ----------
    abnormal_class_ : the one of `classes_` whose odds the cutoffs raise.
    cutoffs_ : list of `Cutoff`, the strongest evidence first.
    models_, chosen_ : both predictors as a `StepModel`, and the name of the one in use.
    training_log_odds_ : its scores of the training rows, out of bag for "graded".
    stability_ : by column, the candidate cutoffs and the pooled stability of each.
    """

    def __init__(
        self,
        n_cutoffs: int = 100,
        n_halves: int = 100,
        n_penalties: int = 10,
        noise_multiple: float = 2.0,
        min_stability: float = 0.6,
        min_deviance: float = 13.0,
        min_side: int = 20,
        predictor: Literal["auto", "cutoffs", "graded"] = "auto",
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_cutoffs = n_cutoffs
        self.n_halves = n_halves
        self.n_penalties = n_penalties
        self.noise_multiple = noise_multiple
        self.min_stability = min_stability
        self.min_deviance = min_deviance
        self.min_side = min_side
        self.predictor = predictor
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.multi_class = True, False
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that share a value of `groups`, such as one patient's, stay together in a half-sample."""
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        check_consistent_length(X, groups)
        self.classes_, y = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} class(es)"
            )
        abnormal = _abnormal_index(self.classes_)
        self.abnormal_class_ = self.classes_[abnormal]
        y, missing = (y == abnormal).astype(float), np.isnan(X)
        medians = [
            np.quantile(x[~gap], 0.5, method="lower") if not gap.all() else 0
            for x, gap in zip(X.T, missing.T, strict=True)
        ]
        # Columns that are missing together, such as a differential, need one indicator between them.
        incomplete = sorted(
            {missing[:, j].tobytes(): j for j in np.flatnonzero(missing.any(axis=0))[::-1]}.values()
        )
        matrix = np.column_stack([np.where(missing, medians, X), missing[:, incomplete]])

        min_side = max(1, min(self.min_side, len(y) // 10))
        levels = grid_levels(len(y), self.n_cutoffs, min_side, fine_tails=True)
        steps = Steps.of(matrix, [cutoffs_at(column, levels, min_side) for column in matrix.T])
        codes = (
            np.arange(len(y))
            if groups is None
            else np.unique(np.asarray(groups, str), return_inverse=True)[1]
        )
        halves = list(stability.half_samples(y, codes, self.n_halves, check_random_state(self.random_state)))
        selections = self._select(steps, y, halves)
        pooled = _pooled(steps, selections)
        refiner = Refiner(matrix, y, steps, min_side, self.min_deviance)
        fit = refiner.search((pooled >= self.min_stability) & np.isfinite(steps.cutoffs))
        for index in range(len(fit.terms)):
            # For a change point the posterior median is nearer the truth than the likelihood's peak.
            fit = refiner.moved(fit, index, *refiner.rank_quantiles(fit, index, [0.5]))

        self.stability_ = [
            (steps.cutoffs[start + 1 : end], pooled[start + 1 : end])
            for start, end in zip(steps.starts[: X.shape[1]], steps.starts[1:], strict=False)
        ]
        few = [
            (term.variable, _edge(refiner, *term), beta)
            for term, beta in zip(fit.terms, fit.coefficients[1:], strict=True)
        ]
        scores = stability.out_of_bag(steps, halves, selections)
        slope, offset = platt(scores, y)
        mean, unseen = slope * selections.final.mean(axis=0), slope * scores + offset
        many = [(steps.variables[s], steps.cutoffs[s], mean[s]) for s in np.flatnonzero(mean[1:]) + 1]
        self.models_ = {
            "cutoffs": StepModel.of(fit.coefficients[0], few, medians, incomplete),
            "graded": StepModel.of(mean[0] + offset, many, medians, incomplete),
        }
        self.chosen_ = self._choose(y, unseen, fit, refiner) if self.predictor == "auto" else self.predictor
        self.training_log_odds_ = unseen if self.chosen_ == "graded" else fit.log_odds
        strongest = np.argsort(-fit.evidence)
        self.cutoffs_ = [
            self._describe(fit, index, refiner, X[:, fit.terms[index].variable], steps, selections)
            for index in strongest
            if fit.terms[index].variable < X.shape[1]
        ]
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log odds of `classes_[1]`, as for any of scikit-learn's classifiers."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        log_odds = self.models_[self.chosen_].log_odds(X)
        return log_odds if self.abnormal_class_ == self.classes_[1] else -log_odds

    def predict_proba(self, X: Any) -> Floats:
        probability = expit(self.decision_function(X))
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any) -> Any:
        above = self.decision_function(X) > 0
        return self.classes_[above.astype(int)]

    def _choose(self, y: Floats, unseen: Floats, fit: Fit, refiner: Refiner) -> str:
        """Choose between the two predictors, allowing for the optimism of cutoffs that were searched for.

        A weak cutoff's training likelihood is overstated by about the gain that it needed to enter the model.
        """
        term_penalty = self.min_deviance / 2
        optimism = np.sum(1 + term_penalty / np.maximum(fit.evidence / (3 * self.min_deviance), 1))
        gain = y @ unseen - np.logaddexp(0, unseen).sum() - (fit.log_likelihood - optimism)
        explained = fit.log_likelihood - refiner.fit([]).log_likelihood
        return "graded" if gain > max(term_penalty, _PARSIMONY_MARGIN * explained) else "cutoffs"

    def _select(self, steps: Steps, y: Floats, halves: list[Ints]) -> stability.Selections:
        # A step's penalty is proportional to its SD. With equal penalties, steps in the tails would rarely enter.
        shares = steps.shares()
        factors = np.sqrt(np.maximum(shares * (1 - shares), 0.5 / len(y)))
        weights = stability.balanced_weights(y)
        smallest = self.noise_multiple * np.sqrt(np.sum(weights**2) / 2)
        largest = max(largest_penalty(steps.codes, steps.starts, y, weights, factors), smallest)
        penalties = np.geomspace(smallest, largest, self.n_penalties)[::-1].copy()
        return stability.select(steps, y, halves, factors, penalties, self.n_jobs)

    def _describe(
        self,
        fit: Fit,
        index: int,
        refiner: Refiner,
        column: Floats,
        steps: Steps,
        selections: stability.Selections,
    ) -> Cutoff:
        (variable, rank), beta = fit.terms[index], float(fit.coefficients[index + 1])
        values, column = refiner.values[variable], column[~np.isnan(column)]
        value = _edge(refiner, variable, rank)
        first, last = refiner.rank_quantiles(fit, index, [0.025, 0.975])
        low, high = float(values[min(first, rank)]), float(values[max(last, rank) + 1])
        distance = np.abs(_positions(steps) - logit(fit.columns[index + 1].mean()))
        nearby: Bools = (distance <= _NEIGHBOURHOOD) | ((steps.cutoffs >= low) & (steps.cutoffs < high))
        margin = 1.96 * np.sqrt(fit.covariance[index + 1, index + 1])
        reach = max(np.subtract(*np.quantile(column, [0.75, 0.25])) / 10, values[rank + 1] - values[rank])
        return Cutoff(
            str(self.feature_names_in_[variable]) if hasattr(self, "feature_names_in_") else f"x{variable}",
            "above" if beta > 0 else "below",
            value,
            (low, high),
            selections.pooled(nearby & (steps.variables == variable), raising=beta > 0),
            float(np.exp(abs(beta))),
            (float(np.exp(abs(beta) - margin)), float(np.exp(abs(beta) + margin))),
            int(np.sum(np.abs(column - value) <= reach)),
            int(np.sum((column > value) == (beta > 0))),
        )


def _positions(steps: Steps) -> Floats:
    positions: Floats = logit(np.clip(steps.shares(), 1e-12, 1 - 1e-12))
    return positions


def _pooled(steps: Steps, selections: stability.Selections) -> Floats:
    """Per slot, how often it or a neighbour was chosen, in the direction that was chosen more."""
    positions, pooled = _positions(steps), np.zeros(len(steps.cutoffs))
    for start, end in zip(steps.starts, steps.starts[1:], strict=False):
        own = slice(start + 1, end)
        neighbours = (np.abs(positions[own, None] - positions[own]) <= _NEIGHBOURHOOD).astype(float)
        for chosen in (selections.raising, selections.lowering):
            pooled[own] = np.maximum(pooled[own], (chosen[:, own] @ neighbours > 0).mean(axis=0))
    return pooled


def _edge(refiner: Refiner, variable: int, rank: int) -> float:
    return _between(*refiner.values[variable][rank : rank + 2].tolist())
