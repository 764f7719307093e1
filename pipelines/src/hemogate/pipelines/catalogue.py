"""The registration of every pipeline and its `fit` methods."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from hemogate.pipelines.hct.reference_messages import HctReference
from hemogate.pipelines.interface import Pipeline
from hemogate.pipelines.jaundice.messages import BilirubinReference
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.settings import PipelineSettings
from hemogate.pipelines.smear.messages import Smear

if TYPE_CHECKING:
    from hemogate.pipelines.cbc.pipeline import CbcPipeline
    from hemogate.pipelines.study import Study, StudyRequest


def build_pipelines(
    settings: PipelineSettings, *, automatic_release: bool = True, counts: "CbcPipeline | None" = None
) -> list[Pipeline]:
    """`validate` brings its own pipeline of `counts`."""
    # Imported here so that reading the settings loads no compiler.
    from hemogate.pipelines.cbc.pipeline import CbcPipeline
    from hemogate.pipelines.hct.pipeline import HctPipeline
    from hemogate.pipelines.jaundice.pipeline import JaundicePipeline
    from hemogate.pipelines.quality.decisions import AnalyzerDecisions
    from hemogate.pipelines.specimens.decisions import SpecimenDecisions
    from hemogate.pipelines.specimens.order_filing import Orders
    from hemogate.pipelines.thyroid.pipeline import ThyroidPipeline

    counts = counts or CbcPipeline(settings, automatic_release=automatic_release)
    skin = JaundicePipeline(settings.jaundice, settings.specimens)
    chemistry = ThyroidPipeline(settings.thyroid, settings.specimens, settings.cbc.age_wards)
    decisions = SpecimenDecisions(settings.specimens, settings.orders, (counts, skin, chemistry))
    orders = Orders(settings.orders, settings.specimens, (counts, skin, chemistry))
    return [
        counts,
        HctPipeline(settings.hct),
        skin,
        chemistry,
        decisions,
        orders,
        AnalyzerDecisions(settings.quality),
    ]


# The kinds of message that teach the models. Reading them here loads no pipeline.
LABEL_KINDS = tuple(kind.kind for kind in (Smear, HctReference, BilirubinReference))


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
