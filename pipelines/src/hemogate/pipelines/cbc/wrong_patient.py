"""Whether a count is more likely another person's than the patient's own.

The score is a log-likelihood ratio, of two Student's t distributions of the values' logarithms: one for a hospital's
patients, and one around this patient's previous count. Their long tails let one value change sharply without deciding
the matter. Values that go together are judged together, so that a stranger's MCV and MCH do not count twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, combinations_with_replacement
from math import inf, lgamma, log, log1p
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from hemogate.pipelines.cbc.history import TRACKED, Visit
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.interface import Section
from hemogate.pipelines.numerics import Floats

_RED_CELL_INDICES = ("mcv", "mch", "rdw")
_TOGETHER = (_RED_CELL_INDICES, ("plt", "mpv"))
Side = Literal["same", "different"]
DEGREES_OF_FREEDOM: dict[Side, int] = {"same": 3, "different": 6}
# A patient's values drift. After this many hours, the variance is twice that of two tubes drawn at once.
_DOUBLING_HOURS = 36
# Bleeding and transfusion exchange red cells. The indices' spread grows by this times the log ratio of HGB.
_EXCHANGE = 2
# From below this HGB, in g/dL, a rise is expected and says nothing of identity.
_TRANSFUSED_BELOW = 8
# MPV differs between makes of analyzer and swells in the tube, so it adds no more than this.
_MOST_OF_MPV = 2
_MCV, _MCH, _HGB = map(TRACKED.index, ("mcv", "mch", "hgb"))
_MESSAGE = "Several values are unlike this patient's previous count. Check the specimen's identity"


class Spread(Section):
    """Scales of the logarithm: between two counts of the `same` patient a day apart, and among `different` ones."""

    same: float = Field(gt=0)
    different: float = Field(gt=0)
    # In a hospital's patients. Without it, another patient is expected around the previous value.
    typical: float | None = Field(None, gt=0)


class Correlation(Section):
    same: float = Field(gt=-1, lt=1)
    different: float = Field(gt=-1, lt=1)


class WrongPatient(Section):
    limit: float
    most_per_analyte: float = Field(gt=0)
    spread: dict[str, Spread]
    correlation: dict[Literal["mcv_mch", "mcv_rdw", "mch_rdw", "plt_mpv"], Correlation]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for side in DEGREES_OF_FREEDOM:
            if np.linalg.det(self._correlations(_RED_CELL_INDICES, side)) <= 0:
                raise ValueError(f"the `{side}` correlations of MCV, MCH and RDW contradict each other")
        return self

    def groups(self) -> list[tuple[str, ...]]:
        alone = [(name,) for name in self.spread if not any(name in group for group in _TOGETHER)]
        return [tuple(name for name in group if name in self.spread) for group in _TOGETHER] + alone

    def scatter(self, names: Sequence[str], side: Side) -> Floats:
        scales = [getattr(self.spread[name], side) for name in names]
        return np.asarray(self._correlations(names, side) * np.outer(scales, scales))

    def _correlations(self, names: Sequence[str], side: Side) -> Floats:
        known: dict[str, float] = {pair: getattr(each, side) for pair, each in self.correlation.items()}
        upper = np.array([[known.get(f"{first}_{second}", 0) for second in names] for first in names])
        return np.asarray(np.eye(len(names)) + upper + upper.T)


def widening(group: Sequence[str], values: Mapping[str, float | None], at: float, visit: Visit) -> float:
    """What the group's `same` variances are multiplied by, for this count after that visit."""
    drift = (_DOUBLING_HOURS + (at - visit.at) / 3600) / (_DOUBLING_HOURS + 24)
    if group[0] in _RED_CELL_INDICES and (hgb := values.get("hgb")) and (earlier := visit.values[_HGB]):
        return drift * (1 + _EXCHANGE * abs(log(hgb / earlier))) ** 2
    return drift


class _Ratio:
    """The log-likelihood ratio of some analytes that go together, in plain floats for speed."""

    def __init__(self, settings: WrongPatient, names: Sequence[str]) -> None:
        size, self._constant, inverses = len(names), 0.0, []
        for sign, (side, freedom) in zip((-1, 1), DEGREES_OF_FREEDOM.items(), strict=True):
            scatter = freedom * settings.scatter(names, side)
            inverses.append((np.linalg.inv(scatter) * (2 - np.eye(size))).tolist())
            self._constant += sign * (
                lgamma((freedom + size) / 2) - lgamma(freedom / 2) - log(np.linalg.det(scatter)) / 2
            )
        same, different = inverses
        cells = combinations_with_replacement(range(size), 2)
        self._weights = [(row, column, same[row][column], different[row][column]) for row, column in cells]
        self._own_tail, self._other_tail = ((freedom + size) / 2 for freedom in DEGREES_OF_FREEDOM.values())
        self._half_size, self._most = size / 2, size * settings.most_per_analyte

    def of(self, changes: list[float], from_typical: list[float], wider: float) -> float:
        own = other = 0.0
        for row, column, same, different in self._weights:
            own += same * changes[row] * changes[column]
            other += different * from_typical[row] * from_typical[column]
        evidence = self._constant + self._half_size * log(wider)
        evidence += self._own_tail * log1p(own / wider) - self._other_tail * log1p(other)
        return evidence if evidence < self._most else self._most


def _subsets(group: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for size in range(1, len(group) + 1):
        yield from combinations(group, size)


class WrongPatientCheck:
    def __init__(self, settings: WrongPatient) -> None:
        self._limit, self._most = settings.limit, settings.most_per_analyte
        groups = settings.groups()
        self._groups = [
            [(name, TRACKED.index(name), settings.spread[name].typical) for name in group] for group in groups
        ]
        self._ratios = {names: _Ratio(settings, names) for group in groups for names in _subsets(group)}

    def flag(self, values: Mapping[str, float], at: float, visits: Sequence[Visit]) -> Flag | None:
        if (score := self.score(values, at, visits)) <= self._limit:
            return None
        return Flag("identity.wrong_patient", _MESSAGE, "review", None, round(score, 1), self._limit)

    def score(self, values: Mapping[str, float], at: float, visits: Sequence[Visit]) -> float:
        """`visits` are the latest first. Without MCV or MCH in both counts, illness could explain any change."""
        mcv, mch = values.get("mcv"), values.get("mch")
        comparable = (each for each in visits if (mcv and each.values[_MCV]) or (mch and each.values[_MCH]))
        if (latest := next(comparable, None)) is None:
            return -inf
        score = self._evidence(values, at, latest)
        if score <= self._limit or (former := next(comparable, None)) is None:
            return score
        # The latest may itself have been a stranger's, and then this one matches the count before it.
        if self._evidence(latest.named(), latest.at, former) > self._limit:
            return min(score, self._evidence(values, at, former))
        return score

    def _evidence(self, values: Mapping[str, float | None], at: float, visit: Visit) -> float:
        before, steady, moved = visit.values, 0.0, 0.0
        for group in self._groups:
            names, changes, from_typical = [], [], []
            for name, index, typical in group:
                if (value := values.get(name)) and (earlier := before[index]):
                    names.append(name)
                    changes.append(log(value / earlier))
                    from_typical.append(log(value / (typical or earlier)))
            if not names or (names[0] == "hgb" and changes[0] > 0 and (earlier or 0) < _TRANSFUSED_BELOW):
                continue
            wider = widening(names, values, at, visit)
            evidence = self._ratios[tuple(names)].of(changes, from_typical, wider)
            if names[-1] == "mpv":
                of_plt = self._ratios["plt",].of(changes, from_typical, wider) if names[0] == "plt" else 0
                evidence = min(evidence, of_plt + _MOST_OF_MPV)
            if names[0] in _RED_CELL_INDICES:
                steady = evidence
            else:
                moved += evidence
        # One illness can move all the others at once, so together they count for no more than one analyte.
        return steady + min(moved, self._most)
