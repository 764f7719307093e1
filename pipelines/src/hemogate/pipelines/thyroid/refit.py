"""The periodic refit of the TSH model, on the panels that the gateway has seen."""

from math import expm1

import numpy as np
from msgspec import Struct

from hemogate.pipelines.analytes import CHEMISTRY
from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.learning.disagreement import check_first_labels, check_labels
from hemogate.pipelines.learning.disputes import Arrival
from hemogate.pipelines.learning.labels import (
    Active,
    Labels,
    Quantity,
    Stamp,
    UsableExamples,
    usable_examples,
)
from hemogate.pipelines.learning.promotion import Limit, Verdict, Wording, judge_first
from hemogate.pipelines.learning.scores import r_squared
from hemogate.pipelines.learning.splits import always_held_out
from hemogate.pipelines.learning.trial import try_candidate
from hemogate.pipelines.numerics import rmse
from hemogate.pipelines.regression.inputs import matrix_of, usual_inputs
from hemogate.pipelines.state import State, Table
from hemogate.pipelines.thyroid.model import TshModel
from hemogate.pipelines.thyroid.settings import ThyroidSettings

INPUTS = (*(name for name in CHEMISTRY if name != "tsh"), "age_years", "sex")
# The newest panels replace the oldest beyond this many.
MAX_EXAMPLES = 20_000
# TSH is modelled as its logarithm, so an error is a factor.
_TSH = Quantity("TSH results", Wording("error", lambda size: f"{expm1(size):.0%}"), tolerance=0.2)
_EXPLAINED = Wording("explained share of TSH's variation", "{:.0%}".format)
_LOST_SKILL = (
    "On results that a person confirmed, the active version did worse than always giving the mean. "
    "This version replaces it, and gives no estimate."
)


class Example(Struct):
    inputs: dict[str, float]
    tsh: float
    group: int
    # When its panel arrived, and from which analyzer. Format 1 has neither.
    at: float = 0.0
    source: str = ""

    @property
    def arrival(self) -> Arrival:
        return Arrival(self.at, self.source)


PANELS = Table("thyroid.panels", Example)


class ThyroidLearner(Learner):
    name = "thyroid"

    def __init__(self, settings: ThyroidSettings) -> None:
        self._min_r2 = settings.min_r2
        self.refit_after = settings.refit_after

    def load(self, artifact: Artifact) -> TshModel:
        return TshModel.from_artifact(artifact)

    def examples(self, state: State, name: str) -> UsableExamples[Example]:
        return usable_examples(state, PANELS, name)

    def refit(
        self, name: str, examples: UsableExamples[Example], active: Artifact | None, seed: int
    ) -> Candidate:
        from hemogate.pipelines.thyroid.training import log_of, train

        examples.disputes.stop_if_open()
        known = [example.inputs for example in examples.rows]
        inputs = usual_inputs(INPUTS, known)
        if not CHEMISTRY.keys() & inputs:
            raise NotEnoughData(f"no test besides TSH is on most of the {len(known)} panels")
        target = log_of(np.array([example.tsh for example in examples.rows]))
        groups = np.array([example.group for example in examples.rows])
        labels = Labels.of(_TSH, target, groups, [row.arrival for row in examples.rows], examples.disputes)
        held = always_held_out(groups)
        current = None
        if active is not None and (in_use := self.load(active)).skilful:
            estimates, stamp = in_use.predict_log(matrix_of(in_use.inputs, known)), Stamp.of(active)
            sd = (in_use.bounds[1] - in_use.bounds[0]) / 4
            check_labels(labels, current := Active(estimates, sd, held | (labels.at > stamp.until), stamp))

        rows = matrix_of(inputs, known)
        trained = train(inputs, rows, target, groups, held, self._min_r2, seed)
        model, trivial = trained.model, target[~held].mean()
        final = model.predict_log(rows)
        scores = trained.scores[model.method] | {"held_out": int(held.sum())}
        limit = Limit(r_squared(final[held], target[held]), wording=_EXPLAINED, lowest=self._min_r2)
        errors = rmse(final[held], target[held]), rmse(trivial, target[held])
        verdict = judge_first(model.skilful, *errors, _TSH.wording, limit)
        if current is None:
            check_first_labels(labels, final)
            return verdict.on(name, labels.stamp(model.to_artifact()), scores)
        scores["r2_active"] = current_r2 = r_squared(current.estimates[held], target[held])
        if verdict.better:
            verdict = try_candidate(labels, np.where(held, final, np.nan), final, current, trivial, limit)
        elif current_r2 < 0 and current.accepted(labels):
            verdict = Verdict(True, f"{_LOST_SKILL} {verdict.reason}")
        return verdict.on(name, labels.stamp(model.to_artifact()), scores)
