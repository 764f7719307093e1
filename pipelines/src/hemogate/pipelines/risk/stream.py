"""The risk score in a stream: score each result, then learn from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from math import nan
from typing import Any
from zlib import crc32

import numpy as np
from msgspec import Struct

from hemogate.pipelines.cbc.groups import Patient
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.risk import online
from hemogate.pipelines.risk.errors import Errors
from hemogate.pipelines.risk.positions import END_POINTS, critical_weight, normalised
from hemogate.pipelines.risk.scales import Scales
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.risk.statistics import SEXES, Counts, HealthyStatistics, Weighed
from hemogate.pipelines.risk.weighting import ANALYTES, INTERVALS, interval_of
from hemogate.pipelines.specimens.marks import CRITICAL
from hemogate.pipelines.specimens.record import Assessment
from hemogate.pipelines.state import State, Table

NOT_APPLICABLE = {"state": "not_applicable", "score": None}


class Row(Struct, gc=False):
    """An adult's trusted values, and how they were judged. With `learn` false it is scored and changes nothing."""

    id: str
    patient_id: str | None
    patient: Patient
    values: Mapping[str, float]
    assessment: Assessment
    learn: bool = True


class Learned(Struct):
    statistics: HealthyStatistics
    coefficients: Floats
    # How many results each interval's reservoir has been offered.
    offered: list[int]
    errors: dict[str, Errors]

    @classmethod
    def empty(cls) -> "Learned":
        errors = {"online": Errors.empty(), "batch": Errors.empty()}
        return cls(HealthyStatistics.empty(), online.starting_coefficients(), [0] * INTERVALS, errors)


class Selected(Struct, array_like=True):
    """A result kept for refits. One patient in five is only ever used to judge them.

    `patient` is a hash that tells the patients apart. Format 1 kept only the first five analytes and `held_out`.
    """

    values: list[float]
    held_out: bool
    sex: str | None = None
    patient: int | None = None


@dataclass(frozen=True)
class BatchModel:
    """Each analyte's coefficients. None for a model of a score that was centred on the site, which says nothing."""

    coefficients: Floats | None


LEARNED = Table("risk.healthy", Learned, site_wide=True)
SELECTED = Table("risk.selected", Selected)
TABLES = (LEARNED, SELECTED)


class RiskStream:
    def __init__(self, settings: RiskSettings, limits: CbcSettings) -> None:
        self._settings, self.scales = settings, Scales(limits)

    def applies_to(self, patient: Patient) -> bool:
        return patient.age_years is None or patient.age_years >= self._settings.min_age_years

    def warm_up(self) -> None:
        self.score(
            [Row("", None, Patient(), {}, Assessment([]))], State(), BatchModel(Learned.empty().coefficients)
        )

    def score(self, rows: Sequence[Row], state: State, model: BatchModel | None) -> list[dict[str, Any]]:
        """Each row's `risk` object, by the healthy results that came before it."""
        if not rows:
            return []
        learned = state.get(LEARNED, "") or Learned.empty()
        counts, learn = counts_of(rows, self.scales), np.array([row.learn for row in rows])
        weighed = learned.statistics.weigh(counts, self._settings, learn)
        inputs, drivers, scores = normalised(weighed.positions), weighed.drivers, weighed.scores
        informative = learn & (weighed.deviations > self._settings.elimination_sd) & (drivers >= 0)
        estimates = np.full((2, len(rows)), nan)
        estimates[0] = online.estimate_then_learn(
            learned.coefficients, inputs, weighed.weights, drivers, informative, online.preconditioner(1)
        )
        if model and model.coefficients is not None:
            estimates[1] = online.estimate(model.coefficients, inputs, drivers)
        estimates = np.minimum(np.maximum(estimates, -END_POINTS), END_POINTS).round(1)
        for errors, each in zip(learned.errors.values(), estimates, strict=True):
            errors.add(each, scores, learn)
        chosen = informative.nonzero()[0].tolist()
        for i, score in zip(chosen, scores[informative].tolist(), strict=True):
            self._select(rows[i], counts.values[i], score, learned, state)
        state.count_examples("risk", len(chosen))
        state.put(LEARNED, "", learned)
        return self._answers(rows, weighed, estimates)

    def score_alone(self, row: Row, statistics: HealthyStatistics) -> dict[str, Any]:
        """One row's `risk` object, with no learner and no selection."""
        weighed = statistics.weigh(counts_of([row], self.scales), self._settings, row.learn)
        return self._answers([row], weighed, np.full((2, 1), nan))[0]

    def _answers(self, rows: Sequence[Row], weighed: Weighed, estimates: Floats) -> list[dict[str, Any]]:
        answers = []
        eliminated = weighed.deviations <= self._settings.elimination_sd
        columns = (
            weighed.published.tolist(),
            (~np.isnan(weighed.published)).tolist(),
            weighed.drivers.tolist(),
            eliminated.tolist(),
            *estimates.tolist(),
        )
        for row, weights, is_known, driver, ordinary, by_online, by_batch in zip(rows, *columns, strict=True):
            answer: dict[str, Any] = NOT_APPLICABLE
            if driver >= 0:
                answer = {
                    "state": "ready",
                    "score": weights[driver],
                    "driver": ANALYTES[driver],
                    "eliminated": ordinary,
                    "weights": dict(compress(zip(ANALYTES, weights, strict=True), is_known)),
                    # NaN is published as null.
                    "predicted": {"online": by_online, "batch": by_batch},
                }
            for name, mark in row.assessment.marks.items():
                if mark in CRITICAL and name not in answer.get("weights", ()):
                    answer = self._with_critical(answer, row, name, is_low=mark == "LL")
            answers.append(answer)
        return answers

    def _with_critical(self, answer: dict[str, Any], row: Row, name: str, is_low: bool) -> dict[str, Any]:
        """Add a critical value of another analyte, or one that is off the analyzer's scale. No learner knows it."""
        limits = self.scales.critical.of(row.patient)
        weight = critical_weight(row.values.get(name), (limits.low if is_low else limits.high)[name], is_low)
        weights = answer.get("weights", {}) | {name: weight}
        if abs(weight) <= abs(answer["score"] or 0):
            return answer | {"weights": weights}
        return {
            "state": "ready",
            "score": weight,
            "driver": name,
            "eliminated": False,
            "weights": weights,
            "predicted": {"online": None, "batch": None},
        }

    def _select(self, row: Row, values: Floats, score: float, learned: Learned, state: State) -> None:
        """Reservoir sampling per interval. The result's id, a hash, is the random draw."""
        interval, size = interval_of(score), self._settings.per_interval
        slot = learned.offered[interval]
        learned.offered[interval] += 1
        if slot >= size:
            slot = int(row.id[:12], 16) % min(slot + 1, max(size, self._settings.memory // 10))
        if slot < size:
            patient = crc32((row.patient_id or row.id).encode())
            selected = Selected(values.tolist(), patient % 5 == 0, row.patient.sex, patient)
            state.put(SELECTED, f"{interval}:{slot}", selected, subject=row.patient_id)


def counts_of(rows: Sequence[Row], scales: Scales) -> Counts:
    values: list[float] = []
    distinct: list[Floats] = []
    numbers: dict[int, int] = {}
    groups = []
    for row in rows:
        values += map(_reportable(row).get, ANALYTES, repeat(nan))
        scale = scales.of(row.patient, row.assessment.ranges)
        if (number := numbers.setdefault(id(scale), len(distinct))) == len(distinct):
            distinct.append(scale)
        groups.append(number)
    return Counts(
        np.fromiter(values, float).reshape(len(rows), -1),
        np.array(distinct),
        np.array(groups),
        np.array([SEXES.index(row.patient.sex) for row in rows]),
        np.array([not row.assessment.marks for row in rows]),
    )


def _reportable(row: Row) -> Mapping[str, float]:
    """A value that a rule withholds is not scored, and nor is a count that was worked out from it."""
    if not (withheld := row.assessment.withheld):
        return row.values
    sent = row.assessment.values
    return {
        name: value
        for name, value in row.values.items()
        if name in row.assessment.marks
        or (name if name in sent else name.replace("_abs", "_pct")) not in withheld
    }
