"""A smear model as the gateway runs it: a probability, and the rule flags that it may waive."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import exp, inf, nan
from typing import NamedTuple

import numpy as np

from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.interface import Artifact
from hemogate.pipelines.sex import IS_MALE

# A sample's variables: its trusted analytes, `age_years`, `sex` (1 for male) and `alarm_NAME` (1 if raised).
Variables = Mapping[str, float]

ALARM_PREFIX = "alarm_"


def variables_of(cbc: Cbc, trusted: Mapping[str, float], alarms: Iterable[str]) -> dict[str, float]:
    variables = dict(trusted)
    if cbc.age_years is not None:
        variables["age_years"] = cbc.age_years
    if cbc.sex is not None:
        variables["sex"] = IS_MALE[cbc.sex]
    for name in alarms:
        variables[ALARM_PREFIX + name] = 1.0
    return variables


def absent_value(name: str) -> float:
    """An alarm that is not listed was not raised. Anything else that is not listed is unknown."""
    return 0.0 if name.startswith(ALARM_PREFIX) else nan


class ReviewDecision(NamedTuple):
    """Whether a sample goes to review, whether the model itself asks for that, and the flags that it waives."""

    review: bool
    asks: bool = False
    waived: Sequence[str] = ()


@dataclass(frozen=True)
class SmearModel:
    log_odds: Callable[[Sequence[Variables]], list[float]]
    threshold: float
    # The model gives no probability for a sample that lacks one of these variables.
    needs: frozenset[str]
    youngest_years: float
    # For each rule flag that it has seen enough of: the analyte, and the lowest and highest value to waive.
    replaces: Mapping[str, tuple[str, float, float]]

    def probabilities(self, samples: Sequence[Variables]) -> list[float | None]:
        """Each sample's probability.

        It is None if the sample lacks a needed variable or the patient is too young, and the rules alone then
        decide.
        """
        return [
            1 / (1 + exp(min(-score, 700)))
            if sample.keys() >= self.needs and sample.get("age_years", inf) >= self.youngest_years
            else None
            for sample, score in zip(samples, self.log_odds(samples), strict=True)
        ]

    def decide(
        self, probability: float | None, codes: Sequence[str], sample: Variables, waivable: Container[str]
    ) -> ReviewDecision:
        """Decide on one sample.

        Live results, shadow results and fits all use this. `codes` are the flags that send the sample to
        review under the rules.
        """
        if probability is not None and probability >= self.threshold:
            return ReviewDecision(review=True, asks=True)
        if probability is None or not codes:
            return ReviewDecision(review=bool(codes))
        waived = [code for code in codes if code in waivable and self._may_waive(code, sample)]
        return ReviewDecision(review=len(waived) < len(codes), waived=waived)

    def _may_waive(self, code: str, sample: Variables) -> bool:
        if code not in self.replaces:
            return False
        analyte, lowest, highest = self.replaces[code]
        return lowest <= sample.get(analyte, nan) <= highest


def _step_scorer(artifact: Artifact) -> Callable[[Sequence[Variables]], list[float]]:
    """`steps` holds, per variable, its edges, the log odds between them, and those of a missing value."""
    intercept = artifact.meta["intercept"]
    steps = [
        (name, edges, levels, levels[bisect_left(edges, 0)] if absent_value(name) == 0 else missing)
        for name, (edges, levels, missing) in artifact.meta["steps"].items()
    ]

    def score(sample: Variables) -> float:
        total: float = intercept
        for name, edges, levels, absent in steps:
            value = sample.get(name)
            total += absent if value is None else levels[bisect_left(edges, value)]
        return total

    return lambda samples: list(map(score, samples))


def _tree_scorer(artifact: Artifact) -> Callable[[Sequence[Variables]], list[float]]:
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(artifact.arrays["trees"].tobytes()))
    columns = [(name, absent_value(name)) for name in artifact.meta["variables"]]
    slope, offset = artifact.meta["calibration"]

    def score(samples: Sequence[Variables]) -> list[float]:
        if not samples:
            return []
        matrix = np.array([[sample.get(name, absent) for name, absent in columns] for sample in samples])
        return [
            slope * margin + offset
            for margin in booster.inplace_predict(matrix, predict_type="margin").tolist()
        ]

    return score


def load_scorer(artifact: Artifact) -> Callable[[Sequence[Variables]], list[float]]:
    """The function that gives samples' log odds under a stored model."""
    return (_tree_scorer if artifact.meta["method"] == "boosted" else _step_scorer)(artifact)


def load_model(artifact: Artifact) -> SmearModel:
    meta = artifact.meta
    return SmearModel(
        load_scorer(artifact),
        meta["threshold"],
        frozenset(meta["needs"]),
        meta["youngest_years"],
        meta["replaces"],
    )
