"""Choosing filters, windows, scatter correction and PLS components by nested, grouped cross-validation.

Each outer fold repeats the whole choice without its rows, so its predictions are free of selection bias.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import savgol_coeffs

from hemogate.pipelines.hct.ensemble import SMALLEST_VARIANCE, Ensemble
from hemogate.pipelines.hct.pls import pls_paths
from hemogate.pipelines.numerics import Bools, Floats, Ints

_FOLDS, _SEGMENTS, _MAX_COMPONENTS, _VOTES, _MAX_FEATURES = 6, 10, 20, 24, 360
# Savitzky-Golay derivatives, each with its width as a share of the spectrum.
_DERIVATIVES = ((1, 0.01), (1, 0.025), (2, 0.02), (2, 0.045))


class Filter(NamedTuple):
    derivative: int
    width: int
    stride: int

    def taps(self) -> Floats:
        return np.asarray(savgol_coeffs(self.width, 2 * bool(self.derivative), self.derivative, use="dot"))

    def apply(self, spectra: Floats) -> Floats:
        return sliding_window_view(spectra, self.width, axis=1)[:, :: self.stride] @ self.taps()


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


class Found(NamedTuple):
    members: list[Member]
    # Outer-fold predictions by method, and the variance among the ensemble's members.
    held_out: dict[str, Floats]
    disagreement: Floats
    # The ensemble's predictions for the rows of each extra fold.
    extra: list[Floats]


def split(target: Floats, groups: Ints) -> tuple[Bools, Bools]:
    """Folds that each span the target's range, and two more that hold its lowest and highest groups."""
    codes = np.unique(groups, return_inverse=True)[1]
    means = np.bincount(codes, target) / np.bincount(codes)
    rank, count = means.argsort(kind="stable").argsort()[codes], len(means)
    folds = rank % _FOLDS == np.arange(min(_FOLDS, count))[:, None]
    end = max(1, count // 4)
    return folds, np.array([rank < end, rank >= count - end])


def recipes(channels: int, segments: int = _SEGMENTS) -> dict[Filter, list[Recipe]]:
    """Every run of neighbouring segments under every filter. The first is the whole, plain spectrum."""
    stride = -(-channels // _MAX_FEATURES)
    filters = [Filter(0, stride, stride)]
    if channels >= 20:
        filters += [
            Filter(order, max(5, round(share * channels) | 1), stride) for order, share in _DERIVATIVES
        ]
    found = {}
    for filter in filters:
        length = (channels - filter.width) // stride + 1
        edges = np.linspace(0, length, max(1, min(segments, length // 4)) + 1).astype(int).tolist()
        windows = sorted(combinations(edges, 2), key=lambda window: window[0] - window[1])
        found[filter] = [Recipe(filter, *window, snv) for window in windows for snv in (False, True)]
    return found


def most_components(subsets: Bools) -> int:
    return int(np.clip(subsets.sum(axis=1).min() - 2, 1, _MAX_COMPONENTS))


def _try(
    spectra: Floats, target: Floats, folds: Bools, outer: Bools, some: list[Recipe]
) -> tuple[Ints, Floats]:
    """By recipe and outer fold: the best number of components, and predictions with that number.

    An outer fold's own rows are predicted from all others. Each other row is predicted without the outer
    fold and without its own, and only those predictions choose the number.
    """
    left_out = np.concatenate([outer[:, None] | folds, outer[:, None]], axis=1)
    subsets, position = np.unique(~left_out.reshape(-1, len(target)), axis=0, return_inverse=True)
    subset_of = np.take_along_axis(
        position.reshape(len(outer), -1), np.where(outer, len(folds), folds.argmax(axis=0)), axis=1
    )
    filtered, components = some[0].filter.apply(spectra), most_components(subsets)
    counts, predictions = [], []
    for recipe in some:
        paths = pls_paths(recipe.features(filtered), target, subsets, components)
        each = paths.predictions[subset_of, :, np.arange(len(target))]
        best = np.einsum("orc,or->oc", (each - target[:, None]) ** 2, ~outer).argmin(axis=1)
        counts.append(best + 1)
        predictions.append(each[np.arange(len(outer)), :, best])
    return np.array(counts), np.array(predictions)


def _elect(errors: Floats) -> list[int]:
    """Forward selection with replacement (Caruana et al. 2004) among the best third. The best is first."""
    pool = np.square(errors).sum(axis=1).argsort(kind="stable")[: len(errors) // 3 + 1]
    elected = pool[:2].tolist()
    while len(elected) < _VOTES:
        elected.append(int(pool[np.square(errors[elected].sum(axis=0) + errors[pool]).sum(axis=1).argmin()]))
    return list(elected)


def search(
    spectra: Floats, target: Floats, folds: Bools, extra: Bools, progress: Callable[[float], None]
) -> Found:
    # The last outer fold is empty: it makes the choice for the final model.
    outer = np.vstack([folds, extra, np.zeros(len(target), bool)])
    by_filter = list(recipes(spectra.shape[1]).values())
    tried = []
    for some in by_filter:
        parts = (some[start : start + 20] for start in range(0, len(some), 20))
        tried += Parallel()(delayed(_try)(spectra, target, folds, outer, part) for part in parts)
        progress((by_filter.index(some) + 1) / len(by_filter))
    counts, predictions = (np.concatenate(parts) for parts in zip(*tried, strict=True))
    elections = [_elect((predictions[:, o] - target)[:, ~fold]) for o, fold in enumerate(outer)]
    votes = np.array([predictions[elected, o] for o, elected in enumerate(elections)])
    fold_of, rows = folds.argmax(axis=0), np.arange(len(target))
    own = votes[fold_of, :, rows]
    every = [recipe for some in by_filter for recipe in some]
    return Found(
        [
            Member(every[n], int(counts[n, -1]), times / _VOTES)
            for n, times in sorted(Counter(elections[-1]).items())
        ],
        {
            "pls": predictions[0, fold_of, rows],
            "pls_best_window": own[:, 0],
            "pls_ensemble": own.mean(axis=1),
        },
        own.var(axis=1),
        [votes[len(folds) + n].mean(axis=0)[fold] for n, fold in enumerate(extra)],
    )


def fit_members(members: Sequence[Member], spectra: Floats, target: Floats) -> Ensemble:
    filters = list(dict.fromkeys(member.recipe.filter for member in members))
    layout, intercepts = [], []
    taps = np.zeros((len(members), max(filter.width for filter in filters)))
    coefficients = np.zeros((len(members), max(m.recipe.stop - m.recipe.start for m in members)))
    for row, (recipe, components, _) in enumerate(members):
        filter, start, stop, snv = recipe
        features = recipe.features(filter.apply(spectra))
        weights = pls_paths(features, target, np.ones((1, len(target)), bool), components).coefficients[0, -1]
        layout.append((filters.index(filter), filter.width, filter.stride, start, stop, snv))
        taps[row, : filter.width], coefficients[row, : stop - start] = filter.taps(), weights
        intercepts.append(target.mean() - features.mean(axis=0) @ weights)
    shares = np.array([member.share for member in members])
    return Ensemble(np.array(layout, np.int64), taps, coefficients, np.array(intercepts), shares)
