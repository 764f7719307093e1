"""The risk score in a stream: score each result, then learn from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from math import isnan, nan
from typing import Any
from zlib import crc32

import numpy as np
from msgspec import Struct

from hemogate.pipelines.numerics import Bools, Floats
from hemogate.pipelines.risk import online
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.risk.statistics import RunningStatistics
from hemogate.pipelines.risk.weighting import (
    ANALYTES,
    COLUMNS,
    Scale,
    basis,
    interval_of,
    score_of,
    transform,
)
from hemogate.pipelines.state import State, Table

NOT_APPLICABLE = {"state": "not_applicable", "score": None}
WARMING_UP = {"state": "warming_up", "score": None}

# The online learner's estimate is withheld until it has taken this many steps.
_ONLINE_WARM_UP = 500


class Row(Struct, gc=False):
    """An adult's trusted values. With `learn` false it is scored and changes nothing."""

    id: str
    patient_id: str | None
    values: Mapping[str, float]
    learn: bool = True


class Learned(Struct):
    statistics: RunningStatistics
    coefficients: Floats
    # How many results each interval's reservoir has been offered.
    offered: list[int]


class Selected(Struct, array_like=True):
    """A result kept for refits. One patient in five is only ever used to judge them."""

    values: list[float]
    held_out: bool


@dataclass(frozen=True)
class BatchModel:
    """Coefficients, frozen with the scale that they were fitted on."""

    scale: Scale
    coefficients: Floats
    log_counts: bool

    def weights(self, values: Floats) -> Floats:
        return online.predict(
            self.coefficients, basis(self.scale.normalise(transform(values, self.log_counts)))
        )


# Keyed by the preprocessing, since statistics of logarithms are no use to the literal method.
LEARNED = Table("risk.learned", Learned, site_wide=True)
SELECTED = Table("risk.selected", Selected)
TABLES = (LEARNED, SELECTED)


def learned_key(settings: RiskSettings) -> str:
    return "log" if settings.log_counts else "linear"


class RiskStream:
    def __init__(self, settings: RiskSettings) -> None:
        self._settings = settings

    def applies_to(self, age_years: float | None) -> bool:
        return age_years is None or age_years >= self._settings.min_age_years

    def score(self, rows: Sequence[Row], state: State, model: BatchModel | None) -> list[dict[str, Any]]:
        """Each row's `risk` object, relative to the results that came before it."""
        if not rows:
            return []
        settings = self._settings
        key = learned_key(settings)
        learned = state.get(LEARNED, key) or Learned(
            RunningStatistics.empty(), np.zeros((COLUMNS, len(ANALYTES))), [0] * 20
        )
        raw = [list(map(row.values.get, ANALYTES, repeat(nan))) for row in rows]
        values = np.array(raw)
        learn = np.array([row.learn for row in rows])
        scaled = transform(values, settings.log_counts)
        scale = learned.statistics.update(scaled, learn, settings)
        weights = scale.weights(scaled)
        missing = np.isnan(weights)
        targets = np.where(missing, 0, weights)
        eliminated = scale.eliminated(scaled, settings.elimination_sd)
        informative = learn & ~eliminated
        steps_before = sum(learned.offered) + np.cumsum(informative) - informative
        estimates = online.predict_then_learn(
            learned.coefficients, basis(scale.normalise(scaled)), targets, informative,
            online.PRECONDITIONER, online.STEP,
        )  # fmt: skip
        by_online = np.where(steps_before < _ONLINE_WARM_UP, nan, _published(estimates, missing)).tolist()
        by_batch = _published(model.weights(values), missing).tolist() if model else [nan] * len(rows)

        answers: list[dict[str, Any]] = []
        drivers, gaps = np.abs(targets).argmax(axis=1).tolist(), missing.sum(axis=1).tolist()
        for i, (row_weights, ordinary) in enumerate(
            zip(weights.round(1).tolist(), eliminated.tolist(), strict=True)
        ):
            named = dict(zip(ANALYTES, row_weights, strict=False))
            if gaps[i]:
                named = {name: weight for name, weight in named.items() if not isnan(weight)}
            if not named:
                answers.append(NOT_APPLICABLE if np.isnan(values[i]).all() else WARMING_UP)
                continue
            driver = ANALYTES[drivers[i]] if ANALYTES[drivers[i]] in named else next(iter(named))
            answers.append({
                "state": "ready",
                "score": named[driver],
                "driver": driver,
                "eliminated": ordinary,
                "weights": named,
                # NaN is published as null.
                "predicted": {"online": by_online[i], "batch": by_batch[i]},
            })  # fmt: skip
            if not ordinary and rows[i].learn:
                self._select(rows[i], raw[i], named[driver], learned, state)
        state.count_examples("risk", int(informative.sum()))
        state.put(LEARNED, key, learned)
        return answers

    def _select(self, row: Row, values: list[float], score: float, learned: Learned, state: State) -> None:
        """Reservoir sampling per interval. The result's id, a hash, is the random draw."""
        interval, size = interval_of(score), self._settings.per_interval
        slot = learned.offered[interval]
        learned.offered[interval] += 1
        if slot >= size:
            slot = int(row.id[:12], 16) % min(slot + 1, max(size, self._settings.memory // 10))
        if slot < size:
            held_out = crc32((row.patient_id or row.id).encode()) % 5 == 0
            state.put(SELECTED, f"{interval}:{slot}", Selected(values, held_out), subject=row.patient_id)


def _published(weights: Floats, missing: Bools) -> Floats:
    return np.minimum(np.maximum(score_of(np.where(missing, 0, weights)), -100), 100).round(1)
