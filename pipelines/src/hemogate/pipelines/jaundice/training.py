"""Cross-validation by infant, with scaling and feature selection inside each fold, and the final fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit
from sklearn.model_selection import GroupKFold

from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.jaundice.baseline import Baseline
from hemogate.pipelines.jaundice.members import Members
from hemogate.pipelines.jaundice.model import HIGH_MG_DL, Calibration, SkinModel, SkinReading, with_extremes
from hemogate.pipelines.learning.probability import platt
from hemogate.pipelines.learning.promotion import Gain
from hemogate.pipelines.learning.scores import auc, error_bounds
from hemogate.pipelines.numerics import Bools, Floats, Ints, rmse
from hemogate.pipelines.regression.inputs import matrix_of, require_numbers
from hemogate.pipelines.regression.predictors import Scaling

FOLDS = 5
MIN_READINGS, MIN_PER_CLASS = 40, 8
# If few values are above HIGH_MG_DL, this share of the highest values is used in their place.
HIGH_SHARE = 0.1
MIN_AUC = 0.7
# The methods that a gateway can serve, and each member's share in them.
DEPLOYABLE: dict[str, dict[str, float]] = {
    "spring_xgboost": {"spring_xgboost": 1},
    "all_features_xgboost": {"all_features_xgboost": 1},
    "svr_and_xgboost": {"svr": 2 / 3, "all_features_xgboost": 1 / 3},
}
# Among methods that score alike, the best in the folds is best by chance. So this one is chosen unless
# another clearly beats it.
_DEFAULT_METHOD = "svr_and_xgboost"
_VERDICT_SHARES = DEPLOYABLE | {_DEFAULT_METHOD: {"svr": 0.4, "all_features_xgboost": 0.6}}

# Fits a method to standard scores and their target, and returns its `predict`.
Comparator = Callable[[Floats, Floats], Callable[[Floats], Floats]]


@dataclass(frozen=True)
class Labelled:
    """Readings and their labels: mg/dL where there is a threshold, and otherwise 0 or 1."""

    readings: Sequence[SkinReading]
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


@dataclass(frozen=True)
class _Design:
    inputs: Sequence[str]
    rows: Floats
    target: Floats
    groups: Ints
    seed: int
    verdicts: bool

    @property
    def shares(self) -> dict[str, dict[str, float]]:
        return _VERDICT_SHARES if self.verdicts else DEPLOYABLE

    def prepare(self, train: Ints) -> tuple[Scaling, Members]:
        rows = self.rows[train]
        require_numbers(self.inputs, rows)
        scaling = Scaling.of(rows, np.array(self.inputs) == "age_hours")
        return scaling, Members(
            self.inputs,
            scaling.transform(rows),
            self.target[train],
            self.groups[train],
            self.seed,
            self.verdicts,
        )

    def fold(self, train: Ints, tests: Floats, comparators: dict[str, Comparator]) -> dict[str, Floats]:
        """Each method's predictions for `tests`, which are stacked sets of rows."""
        scaling, members = self.prepare(train)
        names = [
            "spring_xgboost",
            "all_features_xgboost",
            *(["random_search_xgboost"] if comparators else []),
            "svr",
        ]
        fitted: dict[str, Callable[[Floats], Floats]] = {name: members.fit(name).predict for name in names}
        scores = scaling.transform(self.rows[train])
        fitted |= {name: fit(scores, self.target[train]) for name, fit in comparators.items()}
        flat = scaling.transform(tests.reshape(-1, len(self.inputs)))
        return {name: predict(flat).reshape(len(tests), -1) for name, predict in fitted.items()}

    def out_of_fold(self, views: Floats, comparators: dict[str, Comparator]) -> dict[str, Floats]:
        """Each method's predictions, with a row for each of `views`, which are versions of all the rows."""
        folds = list(
            GroupKFold(FOLDS, shuffle=True, random_state=self.seed).split(self.rows, groups=self.groups)
        )
        parts = Parallel()(delayed(self.fold)(train, views[:, test], comparators) for train, test in folds)
        order = np.concatenate([test for _, test in folds]).argsort()
        outputs = {name: np.hstack([part[name] for part in parts])[:, order] for name in parts[0]}
        mixed = {
            method: np.sum([share * outputs[name] for name, share in shares.items()], axis=0)
            for method, shares in self.shares.items()
        }
        return mixed | outputs


def train(
    labelled: Labelled,
    features: Sequence[str],
    facts: Sequence[str],
    seed: int,
    comparators: dict[str, Comparator] | None = None,
) -> Trained:
    """With `comparators`, those and random search are scored too, on the same folds."""
    _require_enough(labelled)
    readings, target, verdicts = labelled.readings, labelled.target, labelled.threshold_mg_dl is None
    usual = int(np.median([len(reading.photographs) for reading in readings]))
    inputs = [*(with_extremes(features) if usual > 1 else features), *facts]
    # A reading with fewer photographs than usual is less certain, so it gets a calibration of its own.
    versions = ({1: _one_photograph(readings, seed)} if usual > 1 else {}) | {usual: readings}
    views = {count: [each.inputs() for each in version] for count, version in versions.items()}
    design = _Design(inputs, matrix_of(inputs, views[usual]), target, labelled.groups, seed, verdicts)
    raw = design.out_of_fold(
        np.array([matrix_of(inputs, view) for view in views.values()]), comparators or {}
    )
    # Comparators give probabilities already.
    outputs = {
        name: expit(each) if verdicts and name not in (comparators or ()) else each
        for name, each in raw.items()
    }
    baselines = [baseline for count, view in views.items() if (baseline := Baseline.fit(count, view))]

    losses = {name: (outputs[name][-1] - target) ** 2 for name in DEPLOYABLE}
    clear = [
        name for name in DEPLOYABLE if Gain.of(losses[name], losses[_DEFAULT_METHOD], labelled.groups).clear
    ]
    chosen = min(clear, key=lambda name: losses[name].sum(), default=_DEFAULT_METHOD)
    best, trivial = outputs[chosen][-1], np.full(len(target), target.mean())
    scores = {name: _scores(output[-1], labelled) for name, output in outputs.items()}
    if usual > 1:
        scores["chosen_on_one_photograph"] = _scores(outputs[chosen][0], labelled)
    gain = Gain.of(losses[chosen], (trivial - target) ** 2, labelled.groups)
    skilful = (scores[chosen]["auc"] or 0) >= MIN_AUC and gain.clear_once

    scaling, members = design.prepare(np.arange(len(target)))
    model = SkinModel(
        inputs,
        scaling,
        {name: members.fit(name) for name in DEPLOYABLE[chosen]},
        design.shares[chosen],
        [_calibrate(count, output, labelled) for count, output in zip(views, raw[chosen], strict=True)],
        labelled.threshold_mg_dl,
        chosen,
        skilful,
        baselines if len(baselines) == len(views) else [],
    )
    selected = np.array(inputs)[members.selection("spring_xgboost")].tolist()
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


def _one_photograph(readings: Sequence[SkinReading], seed: int) -> Sequence[SkinReading]:
    random = np.random.default_rng(seed)
    return [
        SkinReading([photographs[random.integers(len(photographs))]], facts)
        for photographs, facts in readings
    ]


def _calibrate(photographs: int, output: Floats, labelled: Labelled) -> Calibration:
    spread = float(output.std()) or 1
    slope, intercept = platt(output / spread, labelled.positive.astype(float))
    target = labelled.target
    below, above = error_bounds(output, target)
    high = target >= min(HIGH_MG_DL, np.quantile(target, 1 - HIGH_SHARE))
    high_from = float(min(output[high].min(), output[high].mean() - 3 * output[high].std()))
    high_above = max(above, error_bounds(output[high], target[high])[1])
    return Calibration(photographs, slope / spread, intercept, below, above, high_from, high_above)


def _scores(output: Floats, labelled: Labelled) -> dict[str, float | None]:
    target, positive = labelled.target, labelled.positive
    scores: dict[str, float | None] = {
        "auc": auc(output, positive),
        "accuracy": float(np.mean((output > (labelled.threshold_mg_dl or 0.5)) == positive)),
    }
    if labelled.threshold_mg_dl is None:
        return scores | {"brier": rmse(output.clip(0, 1), target) ** 2}
    high = target > HIGH_MG_DL
    bias = float(np.mean(output[high] - target[high])) if high.any() else None
    return scores | {"rmse": rmse(output, target), f"bias_above_{HIGH_MG_DL}": bias}
