"""The dialysis pipeline: frames, references and treatment events in; Hct, alarms and checks out."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

from hemogate.pipelines.hct.learner import HctLearner
from hemogate.pipelines.hct.lines import Lines
from hemogate.pipelines.hct.measures import HctMeter
from hemogate.pipelines.hct.messages import HctReference, Spectrum, TreatmentEvent, model_name
from hemogate.pipelines.hct.monitor import Monitor
from hemogate.pipelines.hct.offsets import offset_key
from hemogate.pipelines.hct.records import OFFSETS, TABLES, TREATMENTS, treatment_key
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Input, Result
from hemogate.pipelines.state import State


class HctPipeline(Pipeline):
    messages = (Spectrum, HctReference, TreatmentEvent)
    tables = TABLES
    meters = (HctMeter(),)

    def __init__(self, settings: HctSettings) -> None:
        self._settings = settings
        self.learners = (HctLearner(settings),)
        # Silence counts from when this process began to listen, and lines are read only when one can be due.
        self._listening_since = inf
        self._next_watch = -inf

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        self._listening_since = min([self._listening_since, *(item.received_at for item in batch[:1])])
        frames = [item for item in batch if type(item.message) is Spectrum]
        state.load(TREATMENTS, {treatment_key(item.device, item.message.treatment_id) for item in frames})
        state.load(
            OFFSETS, {offset_key(model_name(item.message.spectrometer), item.device) for item in frames}
        )
        monitor = Monitor(self._settings, state, models)
        for item in batch:
            if type(item.message) is Spectrum:
                yield from monitor.on_frame(item)
            elif type(item.message) is HctReference:
                yield from monitor.references.on_reference(item)
            else:
                yield from monitor.lines.apply(item)
                if item.message.subject:
                    monitor.references.name_patient(item.message.treatment_id)

    def tick(self, now: float, state: State) -> Iterator[Result]:
        self._listening_since = min(self._listening_since, now)
        # The second test notices a clock that was set back.
        if now >= self._next_watch or now < self._next_watch - self._settings.silence_seconds:
            results, self._next_watch = Lines(self._settings, state).watch(now, self._listening_since)
            yield from results
