"""From spectra with references to a calibration: screen, search, fit, and size the interval."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import structs
from scipy.stats import median_abs_deviation
from scipy.stats import t as student

from hemogate.pipelines.hct.blocks import blocks_of, ends_of, folds_of
from hemogate.pipelines.hct.calibration import (
    BLOCKS_OVER_FOLDS,
    MARGIN_IN_MEMBER_SDS,
    Calibration,
    Uncertainty,
    contrast,
)
from hemogate.pipelines.hct.familiarity import learn_familiar
from hemogate.pipelines.hct.pls import pls_terms
from hemogate.pipelines.hct.search import (
    ROBUST,
    Member,
    SearchResult,
    fit_members,
    most_components,
    recipes,
    search,
)
from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.numerics import Bools, Floats, Ints, rmse

MIN_ROWS, MIN_GROUPS = 10, 3
# Choices are made on a sample of this size. The final members are fitted on every row.
MAX_SEARCH_ROWS = 600
_GROSS_ERROR_SDS, _MAX_SCREENED_SHARE = 6, 0.1
_MAX_ERROR_OVER_TRIVIAL = 0.7
# The response bends more the further it goes, so the ends of a calibration understate the error beyond them.
_LEAST_GROWTH = 0.35


class BlockError(NamedTuple):
    """The error in a block of rows, of a model that left it out, and the floor under the margins that it calls for."""

    block: str
    rows: int
    bias: float
    rmse: float
    margin: float


class Trained(NamedTuple):
    calibration: Calibration
    members: list[Member]
    # Rows set aside as gross errors, and the rows that `folds` and `held_out` are about.
    screened: Ints
    validated: Ints
    folds: Bools
    held_out: dict[str, Floats]
    blocks: list[BlockError]


def train(
    grid_nm: Floats,
    spectra: Floats,
    target: Floats,
    groups: Ints,
    seed: int = 0,
    progress: Callable[[float], None] = lambda done: None,
    lines: Ints | None = None,
) -> Trained:
    """Rows are oldest first, and those of one group are never on both sides of a fold. Wavelengths ascend."""
    if len(target) < MIN_ROWS or len(set(groups)) < MIN_GROUPS:
        raise NotEnoughData(
            f"a calibration needs {MIN_ROWS} spectra in {MIN_GROUPS} groups, "
            f"and there are {len(target)} in {len(set(groups))}"
        )
    if not np.ptp(target) or not np.ptp(spectra, axis=0).any():
        raise NotEnoughData("a calibration needs references and spectra that vary")
    spectra = np.ascontiguousarray(spectra)
    kept = _screen(spectra, target, groups)
    rows = _sample(np.flatnonzero(kept), groups, seed)
    x, y = spectra[rows], target[rows]
    folds, ends = folds_of(y, groups[rows]), ends_of(y, groups[rows])
    blocks = blocks_of(x, y, groups[rows], None if lines is None else lines[rows])
    found = search(x, y, folds, np.vstack([ends, *blocks.values()]), progress)
    held_out = found.held_out | {"trivial": np.array([y[~fold].mean() for fold in folds]) @ folds}
    familiar, novelty = learn_familiar(x, folds)
    error = rmse(held_out["pls_ensemble"], y)
    unscaled = Uncertainty(
        margin=1,
        disagreement=float(found.disagreement.mean() + (0.1 * error) ** 2 + 1e-30),
        least_margin=0,
        lowest=float(target[kept].min()),
        highest=float(target[kept].max()),
        growth=_growth(found, y, ends, error),
        # In squares: 5 times as far as a typical spectrum, or more where real ones vary that much.
        novelty_limit=float(np.clip(3 * np.quantile(novelty, 0.98), 25, 100)),
        least_contrast=float(np.quantile([contrast(row, familiar.mean) for row in x], 0.02)),
        skilful=error < _MAX_ERROR_OVER_TRIVIAL * rmse(held_out["trivial"], y),
    )
    widening = np.array(list(map(unscaled.widening, found.disagreement, novelty)))
    margin = _margin((held_out["pls_ensemble"] - y) / widening, len(set(groups[rows])))
    block_errors = _block_errors(found, y, blocks, margin * widening)
    least_margin = max(BLOCKS_OVER_FOLDS * margin, *(each.margin for each in block_errors))
    calibration = Calibration(
        grid_nm,
        fit_members(found.members, spectra[kept], target[kept]),
        familiar,
        structs.replace(unscaled, margin=margin, least_margin=least_margin),
    )
    return Trained(calibration, found.members, np.flatnonzero(~kept), rows, folds, held_out, block_errors)


def _sample(rows: Ints, groups: Ints, seed: int) -> Ints:
    """At most `MAX_SEARCH_ROWS`, spread evenly over the groups."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    by_group = shuffled[groups[shuffled].argsort(kind="stable")]
    turn = np.zeros(len(groups), int)
    turn[by_group] = np.arange(len(rows)) - np.searchsorted(groups[by_group], groups[by_group])
    return np.sort(shuffled[turn[shuffled].argsort(kind="stable")[:MAX_SEARCH_ROWS]])


def _screen(spectra: Floats, target: Floats, groups: Ints) -> Bools:
    """The rows to keep: all but mistyped references, and frames of something other than the blood drawn.

    The worst held-out errors go first and the fit is repeated, since they inflate those of good rows.
    """
    kept = np.ones(len(target), bool)
    folds = folds_of(target, groups)
    fold_of, rows = folds.argmax(axis=0), np.arange(len(target))
    features = [
        recipe.features(filter.apply(spectra))
        for filter, some in list(recipes(spectra, ROBUST._replace(segments=2)).items())[:2]
        for recipe in some
        if not recipe.snv
    ]
    while (allowed := int(_MAX_SCREENED_SHARE * len(target)) - (~kept).sum()) > 0:
        subsets = ~folds & kept
        paths = (pls_terms(x, target, subsets, most_components(subsets)) for x in features)
        errors = np.hstack([path[fold_of, :, rows].cumsum(axis=1) for path in paths]) - target[:, None]
        best = errors[:, np.median(np.abs(errors[kept]), axis=0).argsort()[:10]]
        sizes = kept * np.abs(np.median(best, axis=1))
        spread = max(np.median(median_abs_deviation(best[kept], scale="normal")), 0.01 * target[kept].std())
        gross = np.flatnonzero(sizes > max(_GROSS_ERROR_SDS * spread, sizes.max() / 2))
        remaining = kept.copy()
        remaining[gross[np.argsort(-sizes[gross])[:allowed]]] = False
        if not len(gross) or len(set(groups[remaining])) < MIN_GROUPS:
            break
        kept = remaining
    return kept


def _margin(errors: Floats, groups: int) -> float:
    """The wider of Student's 95% margin and the empirical one."""
    normal = student.ppf(0.975, groups) * np.sqrt(np.mean(errors**2))
    return float(max(normal, np.quantile(np.abs(errors), 0.95)))


def _block_errors(
    found: SearchResult, target: Floats, blocks: dict[str, Bools], frame_margins: Floats
) -> list[BlockError]:
    """The error in each third of the range, from the folds, and in each block.

    The worst of many blocks already allows for chance, so their margins are normal ones and not Student's.
    A frame on which the members disagree gets a wide interval anyway, so it does not raise the floor.
    """
    third = np.searchsorted(np.quantile(target, [1 / 3, 2 / 3]), target)
    parts = {
        f"{name} third": (found.held_out["pls_ensemble"], found.disagreement, third == number)
        for number, name in enumerate(("lowest", "middle", "highest"))
    }
    for number, (name, block) in enumerate(blocks.items(), 2):
        # `_growth` covers values beyond the range that a model learned from.
        within = (target >= target[~block].min()) & (target <= target[~block].max())
        parts[name] = found.blocks[number], found.block_disagreement[number], block & within
    return [
        BlockError(
            name,
            int(rows.sum()),
            float(np.mean((predicted - target)[rows])),
            rmse(predicted[rows], target[rows]),
            _least_margin(
                1.96 * np.hypot(predicted - target, found.drift)[rows],
                np.maximum(frame_margins, MARGIN_IN_MEMBER_SDS * np.sqrt(variance))[rows],
                frame_margins.min(),
            ),
        )
        for name, (predicted, variance, rows) in parts.items()
        if rows.any()
    ]


def _least_margin(needed: Floats, frame_margins: Floats, lowest: float) -> float:
    """The least floor under `frame_margins` with which they are as wide as `needed` in the mean square."""
    floors = np.linspace(lowest, max(needed.max(), lowest), 500)[:, None] + 1e-12
    enough = np.mean((needed / np.maximum(floors, frame_margins)) ** 2, axis=1) <= 1
    return float(floors[enough.argmax(), 0])


def _growth(found: SearchResult, target: Floats, ends: Bools, error: float) -> float:
    """The margin per unit beyond the range, from models that never saw the lowest or the highest groups."""
    excess = beyond = 0.0
    for end, predicted in zip(ends, found.blocks[: len(ends)], strict=True):
        distance = target[end] - target[end].clip(target[~end].min(), target[~end].max())
        outside = distance != 0
        excess += ((predicted - target)[end][outside] ** 2 - error**2).sum()
        beyond += (distance**2).sum()
    return float(np.clip(2 * np.sqrt(max(excess, 0) / (beyond + 1e-30)), _LEAST_GROWTH, 1))
