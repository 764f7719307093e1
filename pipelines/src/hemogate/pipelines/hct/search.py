"""Choosing scales, filters, windows, scatter correction and PLS components by nested, grouped cross-validation.

Each outer fold repeats the whole choice without its rows, so its predictions are free of selection bias.
"""

from collections.abc import Callable, Sequence
from itertools import combinations, count
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import savgol_coeffs

from hemogate.pipelines.hct.drift import drifted
from hemogate.pipelines.hct.ensemble import SMALLEST_VARIANCE, Ensemble, rescale
from hemogate.pipelines.hct.pls import pls_line, pls_terms
from hemogate.pipelines.numerics import Bools, Floats, Ints

_MAX_COMPONENTS, _MAX_FEATURES = 20, 360
# A scale's weight falls with this power of its squared error. One far behind the best is left out.
_WEIGHT_POWER, _LEAST_WEIGHT = 2, 0.25


class Strategy(NamedTuple):
    """A way to list recipes and to choose among them."""

    # How many of `SCALES`, and Savitzky-Golay derivatives, each with its width as a share of the spectrum.
    scales: int
    derivatives: tuple[tuple[int, float], ...]
    segments: int
    # The weight of each change in `drifted`, where all rows together weigh 1.
    drift_weight: float
    # A recipe gets the fewest components whose squared error is at most this many times its best.
    nearly_best: float
    # For each scale: the steps of forward selection, and the best share of its recipes that it chooses from.
    selections: int
    pool: float


# The ensemble is the mean of the two. The first tolerates drift and extrapolates, and the second fits finer detail.
ROBUST = Strategy(3, ((1, 0.025), (2, 0.045)), 8, drift_weight=1, nearly_best=1.05, selections=8, pool=2 / 3)
DETAILED = Strategy(
    1,
    ((1, 0.01), (1, 0.025), (2, 0.02), (2, 0.045)),
    10,
    drift_weight=0,
    nearly_best=1,
    selections=24,
    pool=1 / 3,
)


class Filter(NamedTuple):
    scale: int
    derivative: int
    width: int
    stride: int

    def taps(self) -> Floats:
        return np.asarray(savgol_coeffs(self.width, 2 * bool(self.derivative), self.derivative, use="dot"))

    def apply(self, spectra: Floats) -> Floats:
        scaled = rescale(spectra.ravel(), self.scale).reshape(spectra.shape)
        return sliding_window_view(scaled, self.width, axis=1)[:, :: self.stride] @ self.taps()


class Recipe(NamedTuple):
    """A window of the filtered spectrum, with or without the standard normal variate (SNV)."""

    filter: Filter
    start: int
    stop: int
    snv: bool

    def features(self, filtered: Floats) -> Floats:
        window = filtered[:, self.start : self.stop]
        if not self.snv:
            return window
        centred = window - window.mean(axis=1, keepdims=True)
        return np.asarray(centred / np.sqrt(window.var(axis=1, keepdims=True) + SMALLEST_VARIANCE))


class Member(NamedTuple):
    recipe: Recipe
    components: int
    share: float


class SearchResult(NamedTuple):
    members: list[Member]
    # Outer-fold predictions by method, and the variance among the ensemble's members.
    held_out: dict[str, Floats]
    disagreement: Floats
    # By block, the ensemble's predictions and that variance. Only those of the block's own rows are held out.
    blocks: Floats
    block_disagreement: Floats
    # How far all of the changes in `drifted` move the ensemble, as a root sum of squares.
    drift: float


def recipes(spectra: Floats, strategy: Strategy) -> dict[Filter, list[Recipe]]:
    """Every run of neighbouring segments under every filter. The first is the whole, plain spectrum."""
    channels = spectra.shape[1]
    stride = -(-channels // _MAX_FEATURES)
    widths = [(0, stride)]
    if channels >= 20:
        widths += [(order, max(5, round(share * channels) | 1)) for order, share in strategy.derivatives]
    # A file may hold other units than absorbance.
    lowest, highest = np.quantile(spectra, [0.001, 0.999])
    scales = np.flatnonzero([True, lowest > 0, lowest > -1 and highest < 10][: strategy.scales]).tolist()
    found = {}
    for filter in (Filter(scale, *each, stride) for scale in scales for each in widths):
        length = (channels - filter.width) // stride + 1
        edges = np.linspace(0, length, max(1, min(strategy.segments, length // 4)) + 1).astype(int).tolist()
        windows = sorted(combinations(edges, 2), key=lambda window: window[0] - window[1])
        found[filter] = [Recipe(filter, *window, snv) for window in windows for snv in (False, True)]
    return found


def most_components(subsets: Bools) -> int:
    return int(np.clip(subsets.sum(axis=1).min() - 2, 1, _MAX_COMPONENTS))


class _FoldPlan(NamedTuple):
    """The fits that one recipe needs, for each of the sets of rows that are held out."""

    subsets: Bools
    # By set and by row or drifted spectrum, the subset whose fit predicts it.
    subset_of: Ints
    # Likewise, its weight in the choice. The rows' weights sum to 1.
    weights: Floats

    @classmethod
    def of(cls, folds: Bools, blocks: Bools, drifts: int, drift_weight: float) -> "_FoldPlan":
        """A set's own rows are predicted from all others, and have no weight.

        For an outer fold, each other row is predicted without that fold and without its own. For a block,
        that would cost six more fits, so the other rows keep their plain cross-validated predictions.
        """
        outer = np.vstack([folds, blocks, np.zeros_like(folds[0])])
        inner = np.vstack([folds, np.zeros_like(outer[len(folds) :])])
        left_out = np.concatenate([inner[:, None] | folds, outer[:, None]], axis=1)
        subsets, position = np.unique(~left_out.reshape(-1, folds.shape[1]), axis=0, return_inverse=True)
        which = np.where(outer, len(folds), folds.argmax(axis=0))
        which = np.pad(which, ((0, 0), (0, drifts)), constant_values=len(folds))
        weights = np.pad(
            ~outer / (~outer).sum(axis=1, keepdims=True), ((0, 0), (0, drifts)), constant_values=drift_weight
        )
        return cls(subsets, np.take_along_axis(position.reshape(len(outer), -1), which, axis=1), weights)


def _cross_validate(
    spectra: Floats, target: Floats, plan: _FoldPlan, some: list[Recipe], strategy: Strategy
) -> tuple[Ints, Floats]:
    """By recipe and held-out set: the number of components, and the errors of the rows and drifts with it.

    `spectra` ends with those of `drifted`.
    """
    filtered, components = some[0].filter.apply(spectra), most_components(plan.subsets)
    rows, sets = len(target), np.arange(len(plan.subset_of))
    columns = np.delete(np.arange(len(spectra)), rows)
    sums = np.triu(np.ones((components, components)))
    counts, errors = [], []
    for recipe in some:
        terms = pls_terms(recipe.features(filtered), target, plan.subsets, components)
        terms[:, 0, :rows] -= target
        terms[:, :, rows + 1 :] -= terms[:, :, rows, None]
        each = terms[plan.subset_of, :, columns] @ sums
        losses = (plan.weights[:, None] @ np.square(each))[:, 0]
        best = (losses <= strategy.nearly_best * losses.min(axis=1, keepdims=True)).argmax(axis=1)
        counts.append(best + 1)
        errors.append(each[sets, :, best])
    return np.array(counts), np.array(errors)


def _forward_selection(errors: Floats, strategy: Strategy) -> Floats:
    """Each recipe's share by forward selection with replacement (Caruana et al. 2004)."""
    losses = np.vecdot(errors, errors)
    losses[losses > np.quantile(losses, strategy.pool)] = np.inf
    chosen = np.zeros(len(errors))
    for _ in range(strategy.selections):
        chosen[(losses + 2 * errors @ (chosen @ errors)).argmin()] += 1
    return chosen / strategy.selections


def _shares(errors: Floats, scales: Ints, strategy: Strategy) -> Floats:
    """Each scale gets an average of its own, since scales that agree in the calibration differ beyond it."""
    shares = np.zeros((scales.max() + 1, len(errors)))
    losses = np.full(len(shares), np.inf)
    for scale in np.unique(scales):
        shares[scale, scales == scale] = _forward_selection(errors[scales == scale], strategy)
        losses[scale] = np.square(shares[scale] @ errors).sum() + 1e-300
    weights = (losses.min() / losses) ** _WEIGHT_POWER
    weights[weights < _LEAST_WEIGHT] = 0
    return np.asarray(weights @ shares / weights.sum())


def _select_members(
    spectra: Floats,
    target: Floats,
    plan: _FoldPlan,
    strategy: Strategy,
    by_filter: list[list[Recipe]],
    done: Callable[[], None],
) -> tuple[Ints, Floats, Floats]:
    """The results of `_cross_validate` for every recipe, and each recipe's share for each held-out set."""
    tried = []
    for some in by_filter:
        parts = (some[start : start + 18] for start in range(0, len(some), 18))
        tried += Parallel()(delayed(_cross_validate)(spectra, target, plan, part, strategy) for part in parts)
        done()
    counts, errors = (np.concatenate(parts) for parts in zip(*tried, strict=True))
    scales = np.array([recipe.filter.scale for some in by_filter for recipe in some])
    shares = [_shares(errors[:, n] * np.sqrt(each), scales, strategy) for n, each in enumerate(plan.weights)]
    return counts, errors, np.transpose(shares)


def search(
    spectra: Floats, target: Floats, folds: Bools, blocks: Bools, progress: Callable[[float], None]
) -> SearchResult:
    changed = drifted(spectra)
    stacked = np.vstack([spectra, changed])
    listed = {strategy: list(recipes(spectra, strategy).values()) for strategy in (ROBUST, DETAILED)}
    steps, total = count(1), sum(map(len, listed.values()))
    selected = []
    for strategy, by_filter in listed.items():
        # The last held-out set is empty: it makes the choice for the final model.
        plan = _FoldPlan.of(folds, blocks, len(changed) - 1, strategy.drift_weight)
        selected.append(
            _select_members(stacked, target, plan, strategy, by_filter, lambda: progress(next(steps) / total))
        )
    counts, errors, shares = (np.concatenate(parts) for parts in zip(*selected, strict=True))
    shares = shares.T / len(listed)
    every = [recipe for by_filter in listed.values() for some in by_filter for recipe in some]
    averaged = np.einsum("sm,msr->sr", shares, errors)
    fold_of, rows = folds.argmax(axis=0), np.arange(len(target))
    own, error = errors[:, fold_of, rows], averaged[fold_of, rows]
    variance = np.einsum("sm,msr->sr", shares, np.square(errors - averaged))
    best_alone = np.einsum("msr,msr,sr->sm", errors, errors, plan.weights).argmin(axis=1)
    members = [Member(every[n], int(counts[n, -1]), float(shares[-1, n])) for n in np.flatnonzero(shares[-1])]
    return SearchResult(
        sorted(members),
        {
            "pls": target + own[0],
            "pls_best_window": target + own[best_alone[fold_of], rows],
            "pls_ensemble": target + error,
        },
        variance[fold_of, rows],
        target + averaged[len(folds) : -1, : len(target)],
        variance[len(folds) : -1, : len(target)],
        float(np.linalg.norm(averaged[-1, len(target) :])),
    )


def fit_members(members: Sequence[Member], spectra: Floats, target: Floats) -> Ensemble:
    filters = list(dict.fromkeys(member.recipe.filter for member in members))
    filtered = {filter: filter.apply(spectra) for filter in filters}
    layout, intercepts = [], []
    taps = np.zeros((len(members), max(filter.width for filter in filters)))
    coefficients = np.zeros((len(members), max(m.recipe.stop - m.recipe.start for m in members)))
    for row, (recipe, components, _) in enumerate(members):
        filter, start, stop, snv = recipe
        weights, intercept = pls_line(recipe.features(filtered[filter]), target, components)
        layout.append((filters.index(filter), filter.width, filter.stride, start, stop, snv))
        taps[row, : filter.width], coefficients[row, : stop - start] = filter.taps(), weights
        intercepts.append(intercept)
    shares = np.array([member.share for member in members])
    scales = np.array([member.recipe.filter.scale for member in members], np.int64)
    return Ensemble(np.array(layout, np.int64), taps, coefficients, np.array(intercepts), shares, scales)
