"""An infant's readings, each with the serum value or the verdict nearest to it, as examples."""

from math import inf

from hemogate.pipelines.jaundice.messages import Skin
from hemogate.pipelines.jaundice.model import SkinReading
from hemogate.pipelines.jaundice.refit import PAIRS, Example, JaundiceLearner
from hemogate.pipelines.learning.disputes import LabelEntry, arrival_times
from hemogate.pipelines.learning.splits import group_of
from hemogate.pipelines.specimens.identity import ARRIVAL_SECONDS, is_lag_dated, lag
from hemogate.pipelines.specimens.record import Event, Run, Specimen
from hemogate.pipelines.state import State


def keep_examples(specimen: Specimen, state: State, hours: float) -> None:
    """Store the examples that follow from the specimen's current record, and delete those of withdrawn labels."""
    labels = [] if specimen.status == "cancelled" else specimen.standing("bilirubin")
    for run in specimen.runs:
        example, label = None, _nearest(labels, run, hours)
        skin = state.message_of(Skin, run) if label else None
        if label and skin and not skin.may_be_unlike_serum and (photographs := skin.photographs()):
            at, corrects = arrival_times(_history(specimen, label))
            example = Example(
                SkinReading(photographs, skin.facts()), label.bilirubin_mg_dl, label.abnormal, group_of(skin),
                at, run.device, corrects,
            )  # fmt: skip
        if example is not None and example != state.get(PAIRS, run.id):
            state.count_examples(JaundiceLearner.name)
        state.put(PAIRS, run.id, example, subject=specimen.patient_key)


def _history(specimen: Specimen, label: Event) -> list[LabelEntry]:
    """Every entry for the label's blood draw up to this one, including those that were withdrawn."""
    return [
        LabelEntry(
            each.at, each.abnormal if each.bilirubin_mg_dl is None else each.bilirubin_mg_dl, each.on_record
        )
        for each in specimen.events[: specimen.events.index(label) + 1]
        if each.kind == label.kind and each.read_at == label.read_at
    ]


def _nearest(labels: list[Event], run: Run, hours: float) -> Event | None:
    """The label nearest in time to the run, within `hours`.

    A serum value is preferred to a verdict. Of two that are equally near, the later entry is taken.
    """

    def distance(label: Event) -> float:
        share = abs(lag(label, run)) / (hours * 3600 if is_lag_dated(label, run) else ARRIVAL_SECONDS)
        return inf if share > 1 else share + (label.bilirubin_mg_dl is None)

    label = min(reversed(labels), key=distance, default=None)
    return label if label and distance(label) < inf else None
