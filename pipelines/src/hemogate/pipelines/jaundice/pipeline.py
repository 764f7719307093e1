"""An answer for every reading, and readings paired with their references for the next model."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, get_args

from msgspec import structs, to_builtins

from hemogate.pipelines.interface import Models
from hemogate.pipelines.jaundice.advice import AdviceName, advise
from hemogate.pipelines.jaundice.assessment import QUALITIES, assess
from hemogate.pipelines.jaundice.cameras import (
    CAMERAS,
    LATEST_INFANTS,
    CameraMeter,
    CameraStatus,
    follow_infant,
    watch_camera,
)
from hemogate.pipelines.jaundice.messages import BilirubinReference, Skin
from hemogate.pipelines.jaundice.model import SkinReading
from hemogate.pipelines.jaundice.pairing import keep_examples
from hemogate.pipelines.jaundice.refit import PAIRS, JaundiceLearner
from hemogate.pipelines.jaundice.settings import JaundiceSettings
from hemogate.pipelines.jaundice.treatment_line import lowest_line
from hemogate.pipelines.measures import FieldMeter
from hemogate.pipelines.messages import Input, Result
from hemogate.pipelines.specimens.decisions import SpecimenPipeline
from hemogate.pipelines.specimens.record import Assessment, Specimen
from hemogate.pipelines.specimens.register import Register
from hemogate.pipelines.specimens.settings import SpecimenSettings
from hemogate.pipelines.state import State
from hemogate.pipelines.versions import version_of

_MODEL = JaundiceLearner.name


class JaundicePipeline(SpecimenPipeline):
    specimen_kind = Skin.kind
    messages = (Skin, BilirubinReference)
    tables = (PAIRS, CAMERAS, LATEST_INFANTS)
    meters = (FieldMeter("skin", "jaundice", quality=QUALITIES, advice=get_args(AdviceName)), CameraMeter())

    def __init__(self, settings: JaundiceSettings, specimens: SpecimenSettings) -> None:
        self._settings, self._specimens = settings, specimens
        self._limits_version = version_of(settings.model_dump(mode="json"))
        self.learners = (JaundiceLearner(settings),)

    def warm_up(self) -> None:
        import_module("hemogate.pipelines.jaundice.photograph")

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        active = models.active.get(_MODEL)
        model = active.model if active else None
        register = Register(Skin.kind, state, self._specimens, 3600 * self._settings.pairing_hours)
        for item in batch:
            message = item.message
            if isinstance(message, BilirubinReference):
                if specimen := register.add_label(item, message.event(item)):
                    self.follow(specimen, state)
                continue
            assert isinstance(message, Skin)
            reading = SkinReading(message.photographs(), message.facts())
            placed, camera = register.place(item), CameraStatus()
            if reading.photographs and not message.may_be_unlike_serum:
                camera = watch_camera(state, item.device, placed.specimen, reading, message.greys(), model)
            line = lowest_line(message, self._settings.treatment_line)
            found = assess(message, reading, model, camera.shift, line)
            advice = advise(message, found, self._settings, camera.unchecked)
            register.add_run(placed, Assessment(advice.flags, replaceable=advice.advice == "retake"))
            self.follow(placed.specimen, state)
            body = {
                "id": item.id,
                "specimen_id": placed.specimen.id,
                "sample_id": message.sample_id,
                "patient_id": message.patient_id,
                "measured_at": message.measured_at,
                **structs.asdict(found),
                "advice": advice.advice,
                "message": advice.message,
                "flags": to_builtins(advice.flags),
                **({"decision": "review"} if advice.flags else {}),
                "features": reading.photographs,
                "models": {_MODEL: active and active.version, "limits": self._limits_version},
            }
            yield Result("jaundice", item.device, body, item)

    def follow(self, specimen: Specimen, state: State, former_patient: str | None = None) -> None:
        follow_infant(state, specimen)
        if specimen.ever_labelled and not specimen.isolated:
            keep_examples(specimen, state, self._settings.pairing_hours)
