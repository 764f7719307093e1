"""A fitted TSH model, as the gateway stores and serves it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp
from typing import Any, Self

import numpy as np

from hemogate.pipelines.interface import Artifact
from hemogate.pipelines.learning.labels import without_stamp
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.regression.predictors import Predictor, Scaling, pack, unpack


@dataclass(frozen=True)
class TshModel:
    """`combiner` joins the predictions of `members`. `bounds` are the 95% error bounds of log TSH.

    Errors are larger where the estimate is unusual, so `tails` holds (estimate, lower bound, upper bound) at
    several estimates, in ascending order. A model of format 1 has no `tails`.
    """

    inputs: Sequence[str]
    scaling: Scaling
    members: Mapping[str, Predictor]
    combiner: Predictor
    bounds: Sequence[float]
    method: str
    skilful: bool = False
    tails: Sequence[Sequence[float]] = ()

    def bounds_at(self, estimates: Floats) -> Floats:
        """What to add to each estimate of log TSH for the ends of its interval, as two columns."""
        places, *ends = np.array(self.tails or [(0, *self.bounds)]).T
        return np.column_stack([np.interp(estimates, places, end) for end in ends])

    def predict_log(self, rows: Floats) -> Floats:
        scores = self.scaling.transform(rows)
        return self.combiner.predict(
            np.column_stack([each.predict(scores) for each in self.members.values()])
        )

    def estimate(self, known: Mapping[str, float]) -> dict[str, Any]:
        """The `estimate` of a result: TSH in mIU/L with its interval, or why there is none."""
        if not self.skilful:
            return no_estimate("not_skilful")
        if missing := [name for name in self.inputs if name not in known]:
            return no_estimate("incomplete") | {"missing": missing}
        row = np.array([[known[name] for name in self.inputs]])
        if self.scaling.out_of_range(row).any():
            return no_estimate("unfamiliar")
        centre = self.predict_log(row)
        tsh, low, high = (
            float(f"{exp(centre[0] + offset):.3g}") for offset in (0, *self.bounds_at(centre)[0])
        )
        return {"state": "ok", "tsh": tsh, "interval": [low, high]}

    def to_artifact(self) -> Artifact:
        meta = {
            "inputs": list(self.inputs),
            "members": list(self.members),
            "bounds": list(self.bounds),
            "method": self.method,
            "skilful": self.skilful,
            "tails": [list(each) for each in self.tails],
        }
        return Artifact(pack({"scaling": self.scaling, "combiner": self.combiner, **self.members}), meta)

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        parts, meta = unpack(artifact.arrays), without_stamp(artifact)
        meta["members"] = {name: parts[name] for name in meta["members"]}
        return cls(scaling=parts["scaling"], combiner=parts["combiner"], **meta)


def no_estimate(state: str) -> dict[str, Any]:
    return {"state": state, "tsh": None, "interval": None}
