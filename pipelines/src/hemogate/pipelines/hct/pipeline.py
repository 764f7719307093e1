"""An estimate per frame, and references kept for the next calibration."""

from collections.abc import Iterator, Sequence

from hemogate.pipelines.hct.calibration import REFERENCES, HctLearner, Reference
from hemogate.pipelines.hct.messages import HctReference, Spectrum
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Input, Message, Result
from hemogate.pipelines.state import State


class HctPipeline(Pipeline):
    messages = (Spectrum, HctReference)
    tables = (REFERENCES,)

    def __init__(self, settings: HctSettings) -> None:
        self.learners = (HctLearner(settings),)

    def process(self, batch: Sequence[Input[Message]], state: State, models: Models) -> Iterator[Result]:
        active = models.active.get(HctLearner.name)
        for item in batch:
            message = item.message
            if isinstance(message, HctReference):
                state.put(REFERENCES, item.id, Reference(message.treatment_id, item.at, message.hct))
                state.count_examples(HctLearner.name)
                continue
            assert isinstance(message, Spectrum)
            body = {
                "id": item.id,
                "treatment_id": message.treatment_id,
                "measured_at": message.measured_at,
                "quality": "unfamiliar" if active else "uncalibrated",
                "hct": None,
                "interval": None,
                "rbv": None,
                "alarms": [],
                "models": {"hct": active and active.version},
            }
            if active and (hct := active.model.estimate(message)) is not None:
                interval = [round(hct - active.model.margin, 2), round(hct + active.model.margin, 2)]
                body |= {"quality": "ok", "hct": round(hct, 2), "interval": interval}
            yield Result("hct", item.device, body, item)
