"""An answer for every reading, and readings paired with their references for the next model."""

from collections.abc import Iterator, Sequence
from importlib import import_module

from msgspec import structs

from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.jaundice.assessment import ADVICE, QUALITIES, advise, assess
from hemogate.pipelines.jaundice.messages import BilirubinReference, Skin
from hemogate.pipelines.jaundice.model import Reading
from hemogate.pipelines.jaundice.pairing import REFERENCES, pair, take_reference
from hemogate.pipelines.jaundice.refit import PAIRS, JaundiceLearner
from hemogate.pipelines.jaundice.settings import JaundiceSettings
from hemogate.pipelines.measures import FieldMeter
from hemogate.pipelines.messages import Input, Message, Result
from hemogate.pipelines.state import State

_MODEL = JaundiceLearner.name


class JaundicePipeline(Pipeline):
    messages = (Skin, BilirubinReference)
    tables = (PAIRS, REFERENCES)
    meters = (FieldMeter("skin", "jaundice", quality=QUALITIES, advice=ADVICE),)

    def __init__(self, settings: JaundiceSettings) -> None:
        self._settings = settings
        self.learners = (JaundiceLearner(settings),)

    def warm_up(self) -> None:
        import_module("hemogate.pipelines.jaundice.photograph")

    def process(self, batch: Sequence[Input[Message]], state: State, models: Models) -> Iterator[Result]:
        active = models.active.get(_MODEL)
        for item in batch:
            message = item.message
            if isinstance(message, BilirubinReference):
                take_reference(item, message, state, self._settings.pairing_hours)
                continue
            assert isinstance(message, Skin)
            reading = Reading(message.photographs(), message.facts())
            found = assess(message, reading, active.model if active else None)
            pair(item, message, state, self._settings.pairing_hours)
            body = {
                "id": item.id,
                "sample_id": message.sample_id,
                "patient_id": message.patient_id,
                "measured_at": message.measured_at,
                **structs.asdict(found),
                **advise(message, found, self._settings),
                "features": reading.photographs,
                "models": {_MODEL: active and active.version},
            }
            yield Result("jaundice", item.device, body, item)
