"""The registration of every pipeline, its settings and its `fit` methods."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.drift.settings import DriftSettings
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.interface import Pipeline, Section
from hemogate.pipelines.jaundice.settings import JaundiceSettings
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.smear.settings import SmearSettings
from hemogate.pipelines.thyroid.settings import ThyroidSettings

if TYPE_CHECKING:
    from hemogate.pipelines.study import Study, StudyRequest


class PipelineSettings(Section):
    cbc: CbcSettings = CbcSettings()
    risk: RiskSettings = RiskSettings()
    smear: SmearSettings = SmearSettings()
    drift: DriftSettings = DriftSettings()
    hct: HctSettings = HctSettings()
    jaundice: JaundiceSettings = JaundiceSettings()
    thyroid: ThyroidSettings = ThyroidSettings()


def build_pipelines(settings: PipelineSettings) -> list[Pipeline]:
    # Imported here so that reading the settings loads no compiler.
    from hemogate.pipelines.cbc.pipeline import CbcPipeline
    from hemogate.pipelines.hct.pipeline import HctPipeline
    from hemogate.pipelines.jaundice.pipeline import JaundicePipeline
    from hemogate.pipelines.thyroid.pipeline import ThyroidPipeline

    return [
        CbcPipeline(settings),
        HctPipeline(settings.hct),
        JaundicePipeline(settings.jaundice),
        ThyroidPipeline(settings.thyroid),
    ]


# Each of these modules has a function `study`.
STUDIES = {
    "risk": "hemogate.pipelines.risk.study",
    "cutoffs": "hemogate.pipelines.smear.study",
    "boosted": "hemogate.pipelines.smear.boosted",
    "hct": "hemogate.pipelines.hct.study",
    "jaundice": "hemogate.pipelines.jaundice.study",
    "thyroid": "hemogate.pipelines.thyroid.study",
}


def find_study(method: str) -> "Callable[[StudyRequest], Study]":
    if method not in STUDIES:
        raise UnusableInput(f"unknown method {method!r}; choose from {', '.join(STUDIES)}")
    study: Callable[[StudyRequest], Study] = import_module(STUDIES[method]).study
    return study
