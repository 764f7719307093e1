"""From stable steps to a few cutoffs, each placed by likelihood among all of its variable's values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.smear.grid import Steps
from hemogate.pipelines.smear.kernels import step_sums

# A normal prior with an SD of 3 on each log odds ratio, which keeps separable data finite.
_RIDGE = 1 / 9
_MOST_CUTOFFS = 40
_SHORTLIST = 3


class Term(NamedTuple):
    """The step that is 1 above the `rank`-th distinct value of a variable."""

    variable: int
    rank: int


@dataclass(frozen=True)
class Fit:
    """A logistic model. The intercept is first in `columns` (a row each) and in `coefficients`."""

    terms: list[Term]
    columns: Floats
    coefficients: Floats
    covariance: Floats
    log_likelihood: float

    @property
    def log_odds(self) -> Floats:
        return self.coefficients @ self.columns

    @property
    def evidence(self) -> Floats:
        """Each term's Wald statistic."""
        return (self.coefficients**2 / np.diag(self.covariance))[1:]


def _shift_gain(rows: Floats, observed: Floats, expected: Floats, variance: Floats) -> Floats:
    """About what the log likelihood of some rows gains from an intercept of their own.

    Unlike the score statistic, it does not overrate a few events in a thin tail.
    """
    expected = np.clip(expected, 1e-9, rows - 1e-9)
    rest = np.maximum(rows - observed, 0)
    gain = xlogy(observed, observed / expected) + xlogy(rest, rest / (rows - expected))
    scaled: Floats = gain * expected * (1 - expected / rows) / np.maximum(variance, 1e-9)
    return scaled


class Refiner:
    """Stepwise search. A cutoff stays if it lowers the deviance by `min_deviance`."""

    def __init__(self, matrix: Floats, y: Floats, steps: Steps, min_side: int, min_deviance: float) -> None:
        self._y, self._steps, self._min_side, self._term_penalty = y, steps, min_side, min_deviance / 2
        distinct = [np.unique(column, return_inverse=True, return_counts=True) for column in matrix.T]
        self.values: list[Floats] = [values for values, _, _ in distinct]
        self.ranks: list[Ints] = [ranks for _, ranks, _ in distinct]
        self._counts = [counts.astype(float) for _, _, counts in distinct]

    def search(self, stable: Bools) -> Fit:
        """Add cutoffs from the `stable` slots, and move, drop or swap them, while the fit improves."""
        fit = self.fit([])
        for _ in range(2 * _MOST_CUTOFFS):
            grown = self._add(fit, stable) if len(fit.terms) < _MOST_CUTOFFS else None
            if grown is None or self._penalised_likelihood(grown) <= self._penalised_likelihood(fit):
                grown = self._swap(fit, stable)
            if self._penalised_likelihood(grown) <= self._penalised_likelihood(fit) + 1e-6:
                break
            fit = self._prune(self._place_all(grown))
        return fit

    def fit(self, terms: list[Term], near: Fit | None = None) -> Fit:
        """Logistic regression by Newton's method, started from the coefficients of `near`.

        scikit-learn's takes over twice as long, and does not give the covariance that the search needs.
        """
        y = self._y
        columns = np.array([np.ones(len(y)), *(self.ranks[variable] > rank for variable, rank in terms)])
        ridge = np.array([0, *[_RIDGE] * len(terms)])
        beta = np.zeros(len(columns))
        beta[0] = np.log(y.mean() / (1 - y.mean()))
        if near is not None and len(near.terms) <= len(terms):
            beta[: len(near.coefficients)] = near.coefficients

        def objective(beta: Floats) -> tuple[float, Floats]:
            eta = beta @ columns
            return float(y @ eta - np.log1p(np.exp(np.minimum(eta, 700))).sum() - ridge @ beta**2 / 2), eta

        best, eta = objective(beta)
        for _ in range(50):
            p = expit(eta)
            covariance = np.linalg.inv((columns * (p * (1 - p))) @ columns.T + np.diag(ridge + 1e-9))
            gradient = columns @ (y - p) - ridge * beta
            step = covariance @ gradient
            if gradient @ step < 1e-4:
                break
            while (trial := objective(beta + step))[0] < best - 1e-9:
                step /= 2
            beta, (best, eta) = beta + step, trial
        return Fit(terms, columns, beta, covariance, best)

    def profile(self, fit: Fit, index: int) -> Floats:
        """A term's log likelihood at each rank, both of its sides being refitted. It keeps its direction."""
        (variable, rank), beta = fit.terms[index], fit.coefficients[index + 1]
        ranks, counts, y = self.ranks[variable], self._counts[variable], self._y
        low = fit.log_odds - beta * fit.columns[index + 1]
        total, shifts = np.zeros(len(counts) - 1), []
        for eta, is_low in ((low, True), (low + beta, False)):
            p = expit(eta)
            per_row = (y, p, p * (1 - p), xlogy(y, p) + xlogy(1 - y, np.maximum(1 - p, 1e-300)))
            sums = np.cumsum([counts, *(np.bincount(ranks, each) for each in per_row)], axis=1)
            rows, observed, expected, variance, fitted = (
                sums[:, :-1] if is_low else sums[:, -1:] - sums[:, :-1]
            )
            total += fitted + _shift_gain(rows, observed, expected, variance)
            total[rows < self._min_side] = -np.inf
            shifts.append((observed - expected) / np.maximum(variance, 1e-9))
        allowed = (beta + shifts[1] - shifts[0]) * beta > 0
        allowed[rank] = True
        # It may not pass another cutoff of its variable.
        for other in fit.terms:
            if other.variable == variable and other.rank != rank:
                allowed[slice(other.rank + 1) if other.rank < rank else slice(other.rank, None)] = False
        return np.where(allowed, total, -np.inf)

    def rank_quantiles(self, fit: Fit, index: int, levels: list[float]) -> list[int]:
        """Quantiles of a term's position, under a prior that is flat over the variable's percentiles."""
        profile, counts = self.profile(fit, index), self._counts[fit.terms[index].variable]
        mass = np.cumsum(np.exp(profile - profile.max()) * (counts[:-1] + counts[1:]))
        return [int(rank) for rank in np.searchsorted(mass, mass[-1] * np.array(levels))]

    def moved(self, fit: Fit, index: int, rank: int) -> Fit:
        if rank == fit.terms[index].rank:
            return fit
        terms = list(fit.terms)
        terms[index] = Term(terms[index].variable, rank)
        return self.fit(terms, fit)

    def without(self, fit: Fit, index: int) -> Fit:
        return self.fit(fit.terms[:index] + fit.terms[index + 1 :])

    def _penalised_likelihood(self, fit: Fit) -> float:
        return fit.log_likelihood - self._term_penalty * len(fit.terms)

    def _place(self, fit: Fit, index: int) -> Fit:
        moved = self.moved(fit, index, int(self.profile(fit, index).argmax()))
        return moved if moved.log_likelihood > fit.log_likelihood else fit

    def _place_all(self, fit: Fit) -> Fit:
        for index in range(len(fit.terms)):
            fit = self._place(fit, index)
        return fit

    def _add(self, fit: Fit, stable: Bools) -> Fit | None:
        """The best model with one more cutoff: a scan of every step, then exact fits of the most promising."""
        steps, p = self._steps, expit(fit.log_odds)
        codes, starts, variance = steps.codes, steps.starts, p * (1 - p)
        per_row = (np.ones(len(p)), self._y, p, variance)
        above = np.array([step_sums(codes, starts, each, 0, 0, starts[-1]) for each in per_row])
        shared = np.array([step_sums(codes, starts, variance * row, 0, 0, starts[-1]) for row in fit.columns])
        slots = np.flatnonzero(stable)
        high, low, shared = above[:, slots], above[:, :1] - above[:, slots], shared[:, slots]
        # What is left of a step's variance once the model's terms have explained their part of it.
        left = high[3] - np.sum(shared * (fit.covariance @ shared), axis=0)
        whole = high[3] * low[3] / above[3, 0]
        gains = (_shift_gain(*high) + _shift_gain(*low)) * whole / np.maximum(left, 1e-3 * whole + 1e-12)
        shortlist: dict[int, Term] = {}
        for slot in slots[np.argsort(-gains)]:
            variable = int(steps.variables[slot])
            term = Term(variable, int(np.searchsorted(self.values[variable], steps.cutoffs[slot])))
            if term not in fit.terms:
                shortlist.setdefault(variable, term)
            if len(shortlist) == _SHORTLIST:
                break
        grown = [
            self._place(self.fit([*fit.terms, term], fit), len(fit.terms)) for term in shortlist.values()
        ]
        return max(grown, key=self._penalised_likelihood, default=None)

    def _swap(self, fit: Fit, stable: Bools) -> Fit:
        """Replace a cutoff if one on another, correlated variable fits better."""
        for index, term in enumerate(fit.terms):
            other = self._add(self.without(fit, index), stable & (self._steps.variables != term.variable))
            if other is not None and other.log_likelihood > fit.log_likelihood:
                return other
        return fit

    def _prune(self, fit: Fit) -> Fit:
        while fit.terms:
            smaller = self.without(fit, int(fit.evidence.argmin()))
            if self._penalised_likelihood(smaller) < self._penalised_likelihood(fit):
                break
            fit = smaller
        return fit
