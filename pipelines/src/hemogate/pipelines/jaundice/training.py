"""Cross-validation by infant, with scaling and feature selection inside each fold, and the final fit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.jaundice.boosting import as_trees, boost
from hemogate.pipelines.jaundice.columns import FACTS
from hemogate.pipelines.jaundice.model import Calibration, Reading, SkinModel, with_extremes
from hemogate.pipelines.jaundice.selection import RandomSearchSelector, SpringSearchSelector
from hemogate.pipelines.numerics import Bools, Floats, Ints, rmse
from hemogate.pipelines.regression.forms import Scaling
from hemogate.pipelines.regression.svr import ReducedSVR
from hemogate.pipelines.regression.validation import clearly_better, error_bounds, matrix_of

FOLDS = 5
MIN_READINGS, MIN_PER_CLASS = 40, 8
HIGH_MG_DL = 17
# The methods that a gateway can serve, and the members whose mean each is.
SERVABLE = {
    "spring_xgboost": ("spring_xgboost",),
    "all_features_xgboost": ("all_features_xgboost",),
    "spring_xgboost_svr": ("kernel", "spring_xgboost"),
}
_SELECTORS = {"spring_xgboost": SpringSearchSelector, "random_search_xgboost": RandomSearchSelector}

# Fits a method to standard scores and their target, and returns its `predict`.
Rival = Callable[[Floats, Floats], Callable[[Floats], Floats]]


@dataclass(frozen=True)
class Labelled:
    """Readings and their labels: mg/dL where there is a threshold, and otherwise 0 or 1."""

    readings: Sequence[Reading]
    target: Floats
    groups: Ints
    threshold_mg_dl: float | None

    @property
    def positive(self) -> Bools:
        return self.target > (self.threshold_mg_dl or 0.5)


@dataclass(frozen=True)
class Trained:
    """The chosen model, fitted to every reading. Scores and `out_of_fold` come from the folds."""

    model: SkinModel
    scores: dict[str, dict[str, float | None]]
    out_of_fold: Floats
    selected: list[str]


class _Fitter:
    """Fits the members to any subset of the readings."""

    def __init__(self, labelled: Labelled, features: Sequence[str], facts: Sequence[str], seed: int) -> None:
        self.counts = np.array([len(reading.photographs) for reading in labelled.readings])
        self.inputs = [*(with_extremes(features) if np.median(self.counts) > 1 else features), *facts]
        self.rows = matrix_of(self.inputs, [reading.inputs() for reading in labelled.readings])
        self._target, self._groups, self._seed = labelled.target, labelled.groups, seed
        self._colour = ~np.isin(self.inputs, FACTS)
        # Bilirubin climbs and falls within days, so the kernel must resolve age more finely than any one colour.
        self._age = np.array(self.inputs) == "age_hours"

    def scaling(self, train: Ints) -> Scaling:
        rows = self.rows[train]
        if empty := [
            name for name, column in zip(self.inputs, rows.T, strict=True) if np.isnan(column).all()
        ]:
            raise NotEnoughData(f"too few readings have a number for {', '.join(empty)}")
        return Scaling.of(rows, self._age)

    def selection(self, member: str, scores: Floats, train: Ints) -> Bools:
        """Facts always stay: they are few, and the search's linear judge cannot see how age acts."""
        kept = np.ones(len(self.inputs), dtype=bool)
        if member in _SELECTORS:
            selector = _SELECTORS[member](random_state=self._seed)
            kept = (
                selector.fit(scores, self._target[train], self._groups[train]).get_support() | ~self._colour
            )
        return kept

    def member(self, name: str, scores: Floats, train: Ints) -> Any:
        target = self._target[train]
        if name == "kernel":
            relevance = np.where(self._age, np.sqrt(len(self.inputs)), 1)
            return ReducedSVR(gamma=0.15, relevance=relevance).fit(scores, target).form_
        kept = self.selection(name, scores, train)
        return as_trees(boost(scores[:, kept], target, self._seed), target.mean(), kept)

    def fold(
        self, train: Ints, tests: Floats, members: Iterable[str], rivals: dict[str, Rival]
    ) -> dict[str, Floats]:
        """Each method's predictions for `tests`, which are stacked sets of rows."""
        scaling = self.scaling(train)
        scores, target = scaling.transform(self.rows[train]), self._target[train]
        fitted = {name: self.member(name, scores, train).predict for name in members}
        fitted |= {name: fit(scores, target) for name, fit in rivals.items()}
        flat = scaling.transform(tests.reshape(-1, len(self.inputs)))
        return {name: predict(flat).reshape(len(tests), -1) for name, predict in fitted.items()}


def train(
    labelled: Labelled,
    features: Sequence[str],
    facts: Sequence[str],
    seed: int,
    rivals: dict[str, Rival] | None = None,
) -> Trained:
    """With `rivals`, those and random search are scored too, on the same folds."""
    _require_enough(labelled)
    fitter, target = _Fitter(labelled, features, facts, seed), labelled.target
    # A reading with fewer photographs than usual is less certain, so it gets a calibration of its own.
    views, usual = {1: fitter.rows}, int(np.median(fitter.counts))
    if usual > 1:
        views = {1: _one_photograph(labelled.readings, fitter.inputs, seed), usual: fitter.rows}
    stacked = np.array(list(views.values()))
    members = [
        "spring_xgboost",
        "all_features_xgboost",
        "kernel",
        *(["random_search_xgboost"] if rivals else []),
    ]
    folds = list(GroupKFold(FOLDS, shuffle=True, random_state=seed).split(target, groups=labelled.groups))
    parts = Parallel()(
        delayed(fitter.fold)(rest, stacked[:, test], members, rivals or {}) for rest, test in folds
    )
    order = np.concatenate([test for _, test in folds]).argsort()
    outputs = {name: np.hstack([part[name] for part in parts])[:, order] for name in parts[0]}
    outputs = {
        name: np.mean([outputs[each] for each in used], axis=0) for name, used in SERVABLE.items()
    } | outputs
    del outputs["kernel"]

    chosen = min(SERVABLE, key=lambda name: rmse(outputs[name][-1], target))
    best, trivial = outputs[chosen][-1], np.full(len(target), target.mean())
    scores = {name: _scores(output[-1], labelled) for name, output in outputs.items()}
    if usual > 1:
        scores["chosen_on_one_photograph"] = _scores(outputs[chosen][0], labelled)
    skilful = (scores[chosen]["auc"] or 0) >= 0.7 and clearly_better(best, trivial, target, labelled.groups)

    everything = np.arange(len(target))
    scaling = fitter.scaling(everything)
    scaled = scaling.transform(fitter.rows)
    fitted = {name: fitter.member(name, scaled, everything) for name in SERVABLE[chosen]}
    calibrations = [
        _calibrate(count, output, labelled) for count, output in zip(views, outputs[chosen], strict=True)
    ]
    model = SkinModel(fitter.inputs, scaling, fitted, calibrations, labelled.threshold_mg_dl, chosen, skilful)
    selected = np.array(fitter.inputs)[fitter.selection("spring_xgboost", scaled, everything)].tolist()
    return Trained(model, scores | {"trivial": _scores(trivial, labelled)}, best, selected)


def _require_enough(labelled: Labelled) -> None:
    count, positive = len(labelled.target), int(labelled.positive.sum())
    if count < MIN_READINGS or min(positive, count - positive) < MIN_PER_CLASS:
        above = "jaundiced" if labelled.threshold_mg_dl is None else f"above {labelled.threshold_mg_dl} mg/dL"
        raise NotEnoughData(
            f"{count} readings are labelled, {positive} of them {above}; "
            f"a fit needs {MIN_READINGS}, with {MIN_PER_CLASS} on each side"
        )
    if (groups := len(set(labelled.groups))) < FOLDS:
        raise NotEnoughData(f"the readings are from {groups} infants or groups, and a fit needs {FOLDS}")


def _one_photograph(readings: Sequence[Reading], inputs: Sequence[str], seed: int) -> Floats:
    random = np.random.default_rng(seed)
    singles = (
        Reading([photographs[random.integers(len(photographs))]], facts) for photographs, facts in readings
    )
    return matrix_of(inputs, [reading.inputs() for reading in singles])


def _calibrate(photographs: int, output: Floats, labelled: Labelled) -> Calibration:
    spread = float(output.std()) or 1
    platt = LogisticRegression(C=10).fit(output[:, None] / spread, labelled.positive)
    slope, intercept = float(platt.coef_[0, 0]) / spread, float(platt.intercept_[0])
    return Calibration(photographs, slope, intercept, *error_bounds(output, labelled.target))


def _scores(output: Floats, labelled: Labelled) -> dict[str, float | None]:
    target, positive = labelled.target, labelled.positive
    scores: dict[str, float | None] = {
        "auc": float(roc_auc_score(positive, output)),
        "accuracy": float(np.mean((output > (labelled.threshold_mg_dl or 0.5)) == positive)),
    }
    if labelled.threshold_mg_dl is None:
        return scores | {"brier": rmse(output.clip(0, 1), target) ** 2}
    high = target > HIGH_MG_DL
    bias = float(np.mean(output[high] - target[high])) if high.any() else None
    return scores | {"rmse": rmse(output, target), f"bias_above_{HIGH_MG_DL}": bias}
