"""The risk method's online steps as river estimators. They run the gateway's own code, a count at a time.

A count is a dict of analytes under their usual names and units, with the age, `sex` and `ward` if known.
Other keys and missing values are ignored. A count with an impossible value or an unreadable age has no weights.
"""

import warnings
from collections.abc import Hashable, Mapping
from math import isfinite
from typing import Any

import numpy as np
from river import base

from hemogate.pipelines.analytes import ANALYTES as CATALOGUE
from hemogate.pipelines.cbc.checks import with_derived
from hemogate.pipelines.cbc.messages import AGE_FIELDS
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.risk import online
from hemogate.pipelines.risk.cells import CHECKED, is_wrong, number, warn_of_coded_sex
from hemogate.pipelines.risk.naming import usual_names
from hemogate.pipelines.risk.positions import locate, normalised
from hemogate.pipelines.risk.scales import Scales
from hemogate.pipelines.risk.statistics import HealthyStatistics
from hemogate.pipelines.risk.stream import NOT_APPLICABLE, RiskStream, Row, counts_of
from hemogate.pipelines.risk.weighting import ANALYTES, POWERS, basis
from hemogate.pipelines.settings import PipelineSettings
from hemogate.pipelines.specimens.marks import marks_of
from hemogate.pipelines.specimens.record import Assessment, Values

Features = Mapping[Hashable, Any]


def _row(x: Features, scales: Scales) -> Row | None:
    """None for a count with a wrong value."""
    x = {name: x[key] for key, name in usual_names(tuple(x)).items()}
    if any(is_wrong(name, x[name]) for name in CHECKED if name in x):
        return None
    warn_of_coded_sex([x.get("sex")])
    values: Values = {}
    for name in (name for name in CATALOGUE if name in x):
        analyte = CATALOGUE[name]
        if (value := number(x[name])) is not None and analyte.lowest <= value <= analyte.highest:
            values[name] = value
    patient = scales.patient(x.get("sex"), x.get("ward"), *(number(x.get(name)) for name in AGE_FIELDS))
    checked, ranges = with_derived(values), scales.ranges.of(patient, sorted(values))
    marks = marks_of(values, ranges, scales.critical.of(patient).flags(checked))
    return Row("", None, patient, checked.trusted, Assessment([], values, ranges=ranges, marks=marks))


class Normaliser(base.Transformer):
    """Puts each analyte on 0..1 by its patient's range and critical limits, as the gateway does for its learners.

    >>> Normaliser().transform_one({"hgb": 7, "sex": "F"})
    {'hgb': 0.15}
    """

    def __init__(self, settings: PipelineSettings | None = None) -> None:
        self.settings = settings
        self._scales = Scales((settings or PipelineSettings()).cbc)

    def transform_one(self, x: Features) -> dict[Hashable, float]:
        if (row := _row(x, self._scales)) is None:
            return {}
        counts = counts_of([row], self._scales)
        inputs = normalised(locate(counts.values, counts.scales, counts.groups, counts.unmarked)[1])[
            0
        ].tolist()
        return {name: value for name, value in zip(ANALYTES, inputs, strict=True) if isfinite(value)}


class SelfWeighting(base.Transformer):
    """Gives each analyte its weight, and learns the site's healthy means. A child's count has no weights.

    >>> SelfWeighting().score_one({"hgb": 7, "plt": 250, "sex": "F"})
    -70.0
    """

    def __init__(self, settings: PipelineSettings | None = None) -> None:
        self.settings = settings
        chosen = settings or PipelineSettings()
        self._stream, self._statistics = RiskStream(chosen.risk, chosen.cbc), HealthyStatistics.empty()

    def learn_one(self, x: Features) -> None:
        self._answer(x, learn=True)

    def transform_one(self, x: Features) -> dict[Hashable, float]:
        return dict(self._answer(x).get("weights", {}))

    def score_one(self, x: Features) -> float | None:
        """The risk score, or None if there is nothing to score."""
        score: float | None = self._answer(x)["score"]
        return score

    def _answer(self, x: Features, learn: bool = False) -> Mapping[str, Any]:
        row = _row(x, self._stream.scales)
        if row is None or not self._stream.applies_to(row.patient):
            return NOT_APPLICABLE
        row.learn = learn
        return self._stream.score_alone(row, self._statistics)


class INN(base.Regressor):
    """Eq. 26 on the basis of Eq. 19: a smooth curve per feature, summed. Features are clipped to 0..1.

    A feature that has been learned and is missing is taken as 0.5.

    >>> model = Normaliser() | INN()
    >>> for _ in range(50):
    ...     model.learn_one({"hgb": 9}, 1.0)
    >>> round(model.predict_one({"hgb": 9}), 2)
    1.0
    """

    def __init__(self, step: float = online.STEP) -> None:
        self.step = step
        # Each feature's coefficients, one for each power.
        self.weights: dict[Hashable, Floats] = {}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"step"}

    def predict_one(self, x: Features) -> float:
        _, coefficients, columns = self._arrange(x)
        return online.predict(coefficients, columns[0])

    def learn_one(self, x: Features, y: float) -> None:
        if not isfinite(y):
            raise ValueError(f"the target is {y}")
        for name, value in x.items():
            if not 0 <= (number(value) or 0) <= 1:
                warnings.warn(
                    f"{name!r} is clipped to 0..1: put Normaliser or a MinMaxScaler before INN", stacklevel=2
                )
        names, coefficients, columns = self._arrange(x)
        if names:
            whitening = online.preconditioner(len(names))
            online.learn(
                coefficients, columns, np.array([y], float), whitening, self.step, np.empty(len(whitening))
            )
            self.weights.update(
                zip(names, map(np.array, coefficients.reshape(len(POWERS), -1).T), strict=True)
            )

    def _arrange(self, x: Features) -> tuple[list[Hashable], Floats, Floats]:
        """The features in one order whatever the dict's, with their coefficients and the basis in that order."""
        given = {name: read for name, value in x.items() if (read := number(value)) is not None}
        names = sorted(given.keys() | self.weights.keys(), key=repr)
        coefficients = np.array([self.weights.get(name, np.zeros(len(POWERS))) for name in names]).T.flatten()
        return (
            names,
            coefficients,
            basis(np.clip(np.array([[given.get(name, 0.5) for name in names]], float), 0, 1)),
        )
