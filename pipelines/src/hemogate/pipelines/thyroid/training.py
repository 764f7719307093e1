"""The six models, chosen by cross-validation on the calibration rows and scored on the verification rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.learning.promotion import Gain
from hemogate.pipelines.learning.scores import error_bounds, r_squared
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.regression.inputs import require_numbers
from hemogate.pipelines.regression.predictors import Linear, Predictor, Scaling
from hemogate.pipelines.thyroid.ensemble import COMBINERS, Ensemble, paper_models
from hemogate.pipelines.thyroid.model import TshModel

MIN_CALIBRATION, MIN_VERIFICATION = 45, 15
# The shares of the estimates, from each end, that get their own error bounds.
_TAILS, _FEWEST_IN_A_TAIL = (0.25, 0.1, 0.025), 40


@dataclass(frozen=True)
class Trained:
    """The chosen model, and each method's scores on the verification rows."""

    model: TshModel
    scores: dict[str, dict[str, float | None]]


def log_of(target: Floats) -> Floats:
    """The logarithm of each result. A zero was rounded down, so it counts as half of the smallest positive result."""
    return np.asarray(np.log(np.maximum(target, target[target > 0].min(initial=1) / 2)))


def train(
    inputs: Sequence[str], rows: Floats, target: Floats, groups: Ints, held: Bools, min_r2: float, seed: int
) -> Trained:
    """`target` is on the modelling scale. Nothing is fitted to, or chosen by, the rows that are `held` out."""
    if (~held).sum() < MIN_CALIBRATION or held.sum() < MIN_VERIFICATION or len(set(groups[~held])) < 4:
        raise NotEnoughData(
            f"there are {len(rows)} usable results in {len(set(groups))} groups; a fit needs {MIN_CALIBRATION} "
            f"from at least 4 groups, and {MIN_VERIFICATION} from others to test on"
        )
    fitting, known, actual = rows[~held], target[~held], target[held]
    require_numbers(inputs, fitting)
    # Concentrations vary by factors, so positive inputs are modelled as logarithms.
    scaling = Scaling.of(fitting, np.nanmin(fitting, axis=0) > 0)
    estimators = paper_models(seed)
    ensemble = Ensemble(list(estimators.values()), random_state=seed)
    ensemble.fit(scaling.transform(fitting), known, groups[~held])
    members = {name: each.predictor_ for name, each in zip(estimators, ensemble.estimators_, strict=True)}
    models, folded = {}, {}

    def add(method: str, used: dict[str, Predictor], combiner: Predictor, out_of_fold: Floats) -> None:
        bounds, tails = error_bounds(out_of_fold, known), tail_bounds(out_of_fold, known)
        models[method] = TshModel(inputs, scaling, used, combiner, bounds, method, tails=tails)
        folded[method] = r_squared(out_of_fold, known)

    for name, column in zip(members, ensemble.out_of_fold_.T, strict=True):
        add(name, {name: members[name]}, Linear(np.ones(1)), column)
    for name, combiner in COMBINERS.items():
        joined = cross_val_predict(combiner(), ensemble.out_of_fold_, known, cv=ensemble.folds_)
        add(f"{name}_ensemble", members, combiner().fit(ensemble.out_of_fold_, known).predictor_, joined)

    predicted = {method: model.predict_log(rows[held]) for method, model in models.items()}
    scores = {method: _scores(predicted[method], actual) | {"r2_folds": folded[method]} for method in models}
    trivial = np.full(len(actual), known.mean())
    chosen = max(folded, key=folded.__getitem__)
    gain = Gain.of((predicted[chosen] - actual) ** 2, (trivial - actual) ** 2, groups[held])
    skilful = r_squared(predicted[chosen], actual) >= min_r2 and gain.clear_once
    return Trained(replace(models[chosen], skilful=skilful), scores | {"trivial": _scores(trivial, actual)})


def tail_bounds(estimates: Floats, actual: Floats) -> list[tuple[float, float, float]]:
    """`TshModel.tails`, from out-of-fold estimates. They only widen from the middle outwards."""
    order = estimates.argsort()
    cuts = sorted({max(int(share * len(order)), _FEWEST_IN_A_TAIL) for share in _TAILS}, reverse=True)
    if len(middle := order[cuts[0] : -cuts[0]]) < 2 * _FEWEST_IN_A_TAIL:
        return []
    tails = [(float(np.median(estimates[middle])), *error_bounds(estimates[middle], actual[middle]))]
    for from_end in (order, order[::-1]):
        _, below, above = tails[0]
        for stop, start in pairwise([*cuts, 0]):
            rows = from_end[min(start, stop - _FEWEST_IN_A_TAIL) : stop]
            low, high = error_bounds(estimates[rows], actual[rows])
            below, above = min(below, low), max(above, high)
            tails.append((float(np.median(estimates[rows])), below, above))
    return sorted(tails)


def refit_on_all(model: TshModel, rows: Floats, target: Floats, seed: int) -> TshModel:
    """The same model with its members fitted to every row, once their scores are known."""
    scaling = Scaling.of(rows, np.nanmin(rows, axis=0) > 0)
    estimators, scores = paper_models(seed), scaling.transform(rows)
    members = {name: clone(estimators[name]).fit(scores, target).predictor_ for name in model.members}
    return replace(model, scaling=scaling, members=members)


def _scores(predicted: Floats, actual: Floats) -> dict[str, float | None]:
    varies = np.ptp(predicted) > 1e-9 and np.ptp(actual) > 0
    return {
        "r2": r_squared(predicted, actual),
        "r": float(np.corrcoef(predicted, actual)[0, 1]) if varies else None,
        "mse": float(np.mean((predicted - actual) ** 2)),
    }
