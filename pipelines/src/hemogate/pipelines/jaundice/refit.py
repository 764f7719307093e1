"""The periodic refit of the jaundice model, on this site's paired readings."""

import numpy as np
from msgspec import Struct

from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.jaundice.colour import FEATURES
from hemogate.pipelines.jaundice.columns import FACTS
from hemogate.pipelines.jaundice.model import Prediction, SkinModel, SkinReading
from hemogate.pipelines.jaundice.settings import JaundiceSettings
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
from hemogate.pipelines.learning.promotion import Limit, Wording, judge_first
from hemogate.pipelines.learning.splits import always_held_out
from hemogate.pipelines.learning.trial import try_candidate
from hemogate.pipelines.numerics import Floats, rmse
from hemogate.pipelines.regression.inputs import usual_inputs
from hemogate.pipelines.state import State, Table

MIN_HELD_OUT = 15
# Serum values give an estimate as well as a probability, so once there are this many, verdicts are not used.
ENOUGH_SERUM_VALUES = 100
# Real estimates err by about 3 mg/dL, so a first version's level is itself in doubt by up to 1.
_SERUM = Quantity("serum values", Wording("error", "{:.2f} mg/dL".format, "infants"), tolerance=1.5)
_VERDICTS = Quantity("verdicts", Wording("error", "{:.0%} in probability".format, "infants"), tolerance=0.15)
# A verdict contradicts a model that gave it less than a fifth of the probability.
_VERDICT_SD = 0.4
_AUC = Wording("AUC", "{:.2f}".format)


class Example(Struct):
    reading: SkinReading
    mg_dl: float | None
    jaundiced: bool | None
    group: int
    # When its reference arrived, and its reading's camera. Format 1 has neither.
    at: float = 0.0
    source: str = ""
    corrects: float = 0.0

    @property
    def arrival(self) -> Arrival:
        return Arrival(self.at, self.source, self.corrects)


PAIRS = Table("jaundice.pairs", Example)


class JaundiceLearner(Learner):
    name = "jaundice"

    def __init__(self, settings: JaundiceSettings) -> None:
        self._threshold = settings.threshold_mg_dl
        self.refit_after = settings.refit_after

    def load(self, artifact: Artifact) -> SkinModel:
        return SkinModel.from_artifact(artifact)

    def examples(self, state: State, name: str) -> UsableExamples[Example]:
        return usable_examples(state, PAIRS, name)

    def refit(
        self, name: str, examples: UsableExamples[Example], active: Artifact | None, seed: int
    ) -> Candidate:
        from hemogate.pipelines.jaundice.training import MIN_AUC, Labelled, train

        examples.disputes.stop_if_open()
        serum = [example for example in examples.rows if example.mg_dl is not None]
        numeric = len(serum) >= min(ENOUGH_SERUM_VALUES, len(examples.rows))
        rows = serum if numeric else examples.rows
        positive = np.array([self._is_positive(example) for example in rows], dtype=float)
        target = np.array([example.mg_dl for example in rows]) if numeric else positive
        groups = np.array([example.group for example in rows], dtype=np.int64)
        held, readings = always_held_out(groups), [example.reading for example in rows]
        if held.sum() < MIN_HELD_OUT:
            raise NotEnoughData(
                f"{len(rows)} readings have a reference, {held.sum()} of them set aside for testing; "
                f"a refit needs {MIN_HELD_OUT} of those"
            )
        fitting = [readings[row] for row in np.flatnonzero(~held)]
        known = [reading.inputs() for reading in fitting]
        if not (features := usual_inputs(FEATURES, known)):
            raise NotEnoughData("no colour feature is in most of the readings")

        in_use = active and self.load(active)
        # Estimates are compared where both models give one, and otherwise probabilities.
        by_level = numeric and not (in_use and in_use.skilful and in_use.threshold_mg_dl is None)
        quantity, actual = (_SERUM, target) if by_level else (_VERDICTS, positive)
        labels = Labels.of(quantity, actual, groups, [row.arrival for row in rows], examples.disputes)
        current, same_threshold = None, in_use and in_use.threshold_mg_dl in (None, self._threshold)
        if active and in_use and in_use.skilful and (same_threshold or by_level):
            found, stamp = in_use.predict(readings), Stamp.of(active)
            sd = float(np.median(found.high - found.low)) / 4 if by_level else _VERDICT_SD
            current = Active(_estimates(found, by_level), sd, held | (labels.at > stamp.until), stamp)
            check_labels(labels, current)

        labelled = Labelled(fitting, target[~held], groups[~held], self._threshold if numeric else None)
        trained = train(labelled, features, usual_inputs(FACTS, known), seed)
        model, trivial = trained.model, actual[~held].mean()
        final = _estimates(model.predict(readings), by_level)
        error, trivial_error = rmse(final[held], actual[held]), rmse(trivial, actual[held])
        scores = trained.scores[model.method] | {"held_out_error": error, "trivial_error": trivial_error}
        limit = Limit(scores["auc"] or 0, wording=_AUC, lowest=MIN_AUC)
        skilful = model.skilful and error < trivial_error
        verdict = judge_first(skilful, error, trivial_error, quantity.wording, limit)
        held_out = np.where(held, final, np.nan)
        if current is None:
            held_out[~held] = trained.out_of_fold
            check_first_labels(labels, held_out)
        elif same_threshold:
            scores["active_error"] = rmse(current.estimates[held], actual[held])
            if verdict.better:
                verdict = try_candidate(labels, held_out, final, current, trivial, limit)
        return verdict.on(name, labels.stamp(model.to_artifact()), scores)

    def _is_positive(self, example: Example) -> bool:
        return bool(example.jaundiced) if example.mg_dl is None else example.mg_dl > self._threshold


def _estimates(found: Prediction, by_level: bool) -> Floats:
    return found.estimate if by_level else found.probability
