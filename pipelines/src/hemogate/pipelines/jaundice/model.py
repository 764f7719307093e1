"""A fitted jaundice model, as the gateway stores and serves it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hemogate.pipelines.interface import Artifact
from hemogate.pipelines.jaundice.baseline import Baseline
from hemogate.pipelines.jaundice.colour import completed
from hemogate.pipelines.learning.labels import without_stamp
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.regression.inputs import matrix_of
from hemogate.pipelines.regression.predictors import Predictor, Scaling, pack, unpack

HIGH_MG_DL = 17


class SkinReading(NamedTuple):
    """One reading of an infant: the features of each photograph, and facts such as the age."""

    photographs: list[dict[str, float]]
    facts: dict[str, float]

    def inputs(self) -> dict[str, float]:
        """The facts, and each feature's mean over the photographs, with its extremes as `name:min` and `name:max`.

        Jaundice spreads from the head down, so the difference between sites indicates the level.
        """
        pooled, photographs = dict(self.facts), list(map(completed, self.photographs))
        if "age_hours" in pooled:
            # The model takes its logarithm.
            pooled["age_hours"] = max(pooled["age_hours"], 1)
        for name in {name for each in photographs for name in each}:
            values = [each[name] for each in photographs if name in each]
            pooled[name] = sum(values) / len(values)
            pooled[name + ":min"], pooled[name + ":max"] = min(values), max(values)
        return pooled


def with_extremes(features: Sequence[str]) -> list[str]:
    return [name + end for end in ("", ":min", ":max") for name in features]


class Calibration(NamedTuple):
    """Turns a model's output into a probability and an interval, for readings of at least this many photographs.

    Skin colour saturates, so high values are underestimated. `high_from` is the lowest output that a high
    value can give. From there on, the interval reaches up by `high_above` instead of `above`.
    """

    photographs: int
    slope: float
    intercept: float
    below: float
    above: float
    high_from: float
    high_above: float

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> Self:
        """Read a stored calibration. If it has no high end, that is derived from the ratios seen in public data."""
        above = fields["above"]
        return cls(**{"high_from": HIGH_MG_DL - 1.2 * above, "high_above": 1.6 * above, **fields})


class Prediction(NamedTuple):
    """The last three are in mg/dL, and mean nothing for a model that learned from yes and no."""

    probability: Floats
    estimate: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class SkinModel:
    """A weighted mean of `members`. With no `threshold_mg_dl`, it learned from verdicts and not from serum values."""

    inputs: Sequence[str]
    scaling: Scaling
    members: Mapping[str, Predictor]
    shares: Mapping[str, float]
    calibrations: Sequence[Calibration]
    threshold_mg_dl: float | None
    method: str
    skilful: bool
    # Empty if its readings had no red, green and blue.
    baselines: Sequence[Baseline]

    def rows(self, readings: Sequence[SkinReading]) -> Floats:
        return matrix_of(self.inputs, [reading.inputs() for reading in readings])

    def predict(self, readings: Sequence[SkinReading]) -> Prediction:
        scores = self.scaling.transform(self.rows(readings))
        photographs = [len(reading.photographs) for reading in readings]
        output = np.sum(
            [share * self.members[name].predict(scores) for name, share in self.shares.items()], axis=0
        )
        table = np.array(self.calibrations)
        fitting = table[np.searchsorted(table[:, 0], photographs, "right") - 1]
        _, slope, intercept, below, above, high_from, high_above = fitting.T
        above = np.where(output >= high_from, high_above, above)
        levels = np.maximum([output, output + below, output + above], 0)
        return Prediction(1 / (1 + np.exp(-np.clip(slope * output + intercept, -30, 30))), *levels)

    def to_artifact(self) -> Artifact:
        meta = {
            "inputs": list(self.inputs),
            "shares": dict(self.shares),
            "calibrations": [each._asdict() for each in self.calibrations],
            "threshold_mg_dl": self.threshold_mg_dl,
            "method": self.method,
            "skilful": self.skilful,
            "baselines": [each._asdict() for each in self.baselines],
        }
        return Artifact(pack({"scaling": self.scaling, **self.members}), meta)

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        members = unpack(artifact.arrays)
        meta = without_stamp(artifact)
        scaling = members.pop("scaling")
        meta["calibrations"] = list(map(Calibration.stored, meta["calibrations"]))
        meta["baselines"] = (
            [Baseline(**each) for each in meta["baselines"]]
            if "baselines" in meta
            else Baseline.from_scaling(meta["inputs"], scaling, meta["calibrations"][-1].photographs)
        )
        return cls(scaling=scaling, members=members, **meta)
