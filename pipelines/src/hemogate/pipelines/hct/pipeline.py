"""The dialysis pipeline: frames, references and treatment events in; Hct, alarms and checks out."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

from hemogate.pipelines.hct import records, references
from hemogate.pipelines.hct.actions import ACTIONS, StartTreatment, TreatmentAction
from hemogate.pipelines.hct.clock import LEAST_SILENCE_SECONDS
from hemogate.pipelines.hct.learner import learners
from hemogate.pipelines.hct.lines import Lines
from hemogate.pipelines.hct.measures import HctMeter
from hemogate.pipelines.hct.messages import Spectrum, TreatmentEvent
from hemogate.pipelines.hct.monitor import Monitor
from hemogate.pipelines.hct.orders import Orders
from hemogate.pipelines.hct.records import TREATMENTS, Treatment, treatment_key
from hemogate.pipelines.hct.references import References
from hemogate.pipelines.hct.register import Register, owner
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.hct.spectrometers import read_frames
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Input, Result
from hemogate.pipelines.state import State


class HctPipeline(Pipeline):
    messages = (Spectrum, TreatmentEvent, *references.MESSAGES, *ACTIONS)
    tables = (*records.TABLES, *references.TABLES)
    meters = (HctMeter(),)

    def __init__(self, settings: HctSettings) -> None:
        self._settings = settings
        self.learners = learners(settings)
        # Silence counts from when this process began to listen, and lines are read only when one can be due.
        self._listening_since = inf
        self._next_watch = self._ticked_at = -inf

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        for item in batch[:1]:
            self._listening_since = min(self._listening_since, item.received_at)
            # Timers count from an input's arrival, which may have been before the timers last ran.
            self._next_watch = min(self._next_watch, item.received_at + self._settings.shortest_timer_seconds)
        register = Register(self._settings, state)
        labels = References(self._settings, state, models, register.owner_of)

        def on_identified(treatment: Treatment) -> None:
            if treatment.line_known:
                labels.claim(treatment.treatment_id, owner(treatment))

        lines = Lines(self._settings, state, register, on_identified)
        monitor = Monitor(state, register, lines, labels)
        orders = Orders(self._settings, state, register, lines, on_identified)
        frames = [item for item in batch if type(item.message) is Spectrum]
        sending = state.load(
            TREATMENTS, {treatment_key(item.device, item.message.treatment_id) for item in frames}
        )
        labels.expect(frames)
        read = read_frames(frames, state, models)
        for item in batch:
            if type(item.message) is Spectrum:
                yield from monitor.on_frame(item, read[item.id])
            elif type(item.message) is TreatmentEvent:
                yield from orders.on_event(item)
            elif type(item.message) is StartTreatment:
                yield from orders.on_start(item)
            elif isinstance(item.message, TreatmentAction):
                yield from orders.on_action(item)
            else:
                yield from labels.apply(item)
        if any(each and each.missed_seconds for each in sending.values()):
            self._next_watch = min(self._next_watch, batch[0].received_at + LEAST_SILENCE_SECONDS)

    def tick(self, now: float, state: State) -> Iterator[Result]:
        set_back_seconds, self._ticked_at = max(self._ticked_at - now, 0.0), now
        if now < self._listening_since or set_back_seconds > self._settings.silence_seconds:
            self._listening_since = now
        if now >= self._next_watch or set_back_seconds:
            lines = Lines(self._settings, state, Register(self._settings, state), lambda treatment: None)
            results, self._next_watch = lines.watch(now, self._listening_since, set_back_seconds)
            yield from results
