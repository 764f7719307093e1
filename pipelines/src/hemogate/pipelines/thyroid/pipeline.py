"""A status for every panel, an estimate of TSH where a model has earned it, and examples for the next model."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from hemogate.pipelines.interface import Loaded, Models, Pipeline
from hemogate.pipelines.measures import FieldMeter
from hemogate.pipelines.messages import Input, Message, Result
from hemogate.pipelines.regression.validation import group_of
from hemogate.pipelines.state import EXAMPLES, State
from hemogate.pipelines.thyroid.messages import Chemistry, Panel
from hemogate.pipelines.thyroid.model import no_estimate
from hemogate.pipelines.thyroid.refit import MAX_EXAMPLES, PANELS, Example, ThyroidLearner
from hemogate.pipelines.thyroid.settings import ThyroidSettings
from hemogate.pipelines.thyroid.status import Status, StatusName, levels_of, status_of

_MODEL = ThyroidLearner.name


class ThyroidPipeline(Pipeline):
    messages = (Chemistry,)
    tables = (PANELS,)
    meters = (FieldMeter("chemistry", "thyroid", status=get_args(StatusName)),)

    def __init__(self, settings: ThyroidSettings) -> None:
        self._settings = settings
        self.learners = (ThyroidLearner(settings),)

    def process(self, batch: Sequence[Input[Message]], state: State, models: Models) -> Iterator[Result]:
        active = models.active.get(_MODEL)
        for item in batch:
            assert isinstance(item.message, Chemistry)
            yield Result(
                "thyroid", item.device, {"id": item.id} | self._answer(item.message, state, active), item
            )

    def _answer(self, message: Chemistry, state: State, active: Loaded | None) -> dict[str, Any]:
        panel, ranges = message.panel(), self._settings.ranges_at(message.age_years)
        levels, estimate = {}, no_estimate("not_applicable")
        if message.specimen != "patient":
            status = Status("undetermined", f"A {message.specimen} has no thyroid status")
        elif ranges is None:
            status = Status("undetermined", "No reference ranges are set for this age")
        else:
            levels = levels_of(panel.readings, ranges)
            status = status_of(levels)
            if not panel.doubts:
                estimate = _estimate_and_learn(message, panel, state, active)
        readings = panel.readings.items()
        body = {
            "sample_id": message.sample_id,
            "patient_id": message.patient_id,
            "measured_at": message.measured_at,
            "specimen": message.specimen,
            **status._asdict(),
            "levels": levels,
            "values": {name: reading and reading.value for name, reading in readings},
            "bounds": {name: reading.bound for name, reading in readings if reading and reading.bound},
            "flags": panel.doubts,
            "estimate": estimate,
            "models": {_MODEL: active and active.version},
        }
        if panel.doubts and message.specimen == "patient":
            body["decision"] = "hold"
        return body


def _estimate_and_learn(
    message: Chemistry, panel: Panel, state: State, active: Loaded | None
) -> dict[str, Any]:
    tests = {name: reading.likely for name, reading in panel.readings.items() if reading}
    tsh = tests.pop("tsh", None)
    known = tests | message.facts()
    if tests and tsh is not None:
        slot = (state.get(EXAMPLES, _MODEL) or 0) % MAX_EXAMPLES
        state.put(PANELS, f"{slot:05}", Example(known, tsh, group_of(message)), subject=message.patient_id)
        state.count_examples(_MODEL)
    return dict(active.model.estimate(known)) if active else no_estimate("no_model")
