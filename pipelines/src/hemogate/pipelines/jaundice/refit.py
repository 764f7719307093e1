"""The periodic refit of the jaundice model, on this site's paired readings."""

import numpy as np
from msgspec import Struct

from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.jaundice.colour import FEATURES
from hemogate.pipelines.jaundice.columns import FACTS
from hemogate.pipelines.jaundice.model import Reading, SkinModel
from hemogate.pipelines.jaundice.settings import JaundiceSettings
from hemogate.pipelines.numerics import rmse
from hemogate.pipelines.regression.validation import always_held_out, usual_inputs
from hemogate.pipelines.state import State, Table

MIN_HELD_OUT = 15
# Serum values give an estimate as well as a probability, so from this many on they are the only labels used.
ENOUGH_SERUM_VALUES = 100


class Example(Struct):
    reading: Reading
    mg_dl: float | None
    jaundiced: bool | None
    group: int


PAIRS = Table("jaundice.pairs", Example)


class JaundiceLearner(Learner):
    name = "jaundice"

    def __init__(self, settings: JaundiceSettings) -> None:
        self._threshold = settings.threshold_mg_dl
        self.refit_after = settings.refit_after

    def load(self, artifact: Artifact) -> SkinModel:
        return SkinModel.from_artifact(artifact)

    def examples(self, state: State, name: str) -> list[Example]:
        return [row for _, row in state.scan(PAIRS)]

    def refit(self, name: str, examples: list[Example], active: Artifact | None, seed: int) -> Candidate:
        from hemogate.pipelines.jaundice.training import Labelled, train

        serum = [example for example in examples if example.mg_dl is not None]
        numeric = len(serum) >= min(ENOUGH_SERUM_VALUES, len(examples))
        examples = serum if numeric else examples
        positive = np.array([self._is_positive(example) for example in examples], dtype=float)
        target = np.array([example.mg_dl for example in examples]) if numeric else positive
        groups = np.array([example.group for example in examples], dtype=np.int64)
        held = always_held_out(groups)
        fitting, testing = ([examples[row].reading for row in np.flatnonzero(side)] for side in (~held, held))
        if len(testing) < MIN_HELD_OUT:
            raise NotEnoughData(
                f"{len(examples)} readings have a reference, {len(testing)} of them set aside for testing; "
                f"a refit needs {MIN_HELD_OUT} of those"
            )
        known = [reading.inputs() for reading in fitting]
        if not (features := usual_inputs(FEATURES, known)):
            raise NotEnoughData("no colour feature is in most of the readings")
        labelled = Labelled(fitting, target[~held], groups[~held], self._threshold if numeric else None)
        trained = train(labelled, features, usual_inputs(FACTS, known), seed)

        model, rival = trained.model, active and self.load(active)
        if rival and not (rival.skilful and rival.threshold_mg_dl in (None, self._threshold)):
            rival = None
        # Estimates are compared where both models give one, and otherwise probabilities.
        by_level = numeric and not (rival and rival.threshold_mg_dl is None)
        actual = target if by_level else positive

        def error(each: SkinModel) -> float:
            predicted = each.predict(testing)
            return rmse(
                predicted.estimate if by_level and each.threshold_mg_dl else predicted.probability,
                actual[held],
            )

        errors = {"held_out_error": error(model), "trivial_error": rmse(actual[~held].mean(), actual[held])}
        if rival:
            errors["active_error"] = error(rival)
        better = model.skilful and min(errors.values()) == errors["held_out_error"] != errors.get(
            "active_error"
        )
        return Candidate(name, model.to_artifact(), trained.scores[model.method] | errors, better)

    def _is_positive(self, example: Example) -> bool:
        return bool(example.jaundiced) if example.mg_dl is None else example.mg_dl > self._threshold
