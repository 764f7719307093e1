"""Which reference describes which reading. Either may come first, and sample ids may recur."""

from math import inf

from msgspec import Struct

from hemogate.pipelines.jaundice.messages import BilirubinReference, Skin
from hemogate.pipelines.jaundice.model import Reading
from hemogate.pipelines.jaundice.refit import PAIRS, Example, JaundiceLearner
from hemogate.pipelines.messages import Input, Message
from hemogate.pipelines.regression.validation import group_of
from hemogate.pipelines.state import State, Table

_KEPT_PER_SAMPLE = 16
# If the reading or the reference has no time of its own, they must arrive within this of each other.
_ARRIVAL_SECONDS = 48 * 3600


class Reference(Struct):
    drawn_at: float | None
    received_at: float
    mg_dl: float | None
    jaundiced: bool | None


class References(Struct):
    """The labels of a sample id, oldest first, since it last passed to another patient."""

    patient_id: str | None
    labels: list[Reference]


REFERENCES = Table("jaundice.references", References)


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)


def take_reference(item: Input[Message], label: BilirubinReference, state: State, hours: float) -> None:
    known = state.get(REFERENCES, label.sample_id)
    if known is None or _differ(known.patient_id, label.subject):
        known = References(None, [])
    new = Reference(item.at if label.drawn_at else None, item.received_at, label.mg_dl, label.jaundiced)
    _keep(state, label.sample_id, References(label.subject or known.patient_id, [*known.labels, new]))
    for earlier in state.recall(Skin, label.sample_id):
        pair(earlier.input, earlier.input.message, state, hours)


def _keep(state: State, sample_id: str, known: References) -> None:
    kept = References(known.patient_id, known.labels[-_KEPT_PER_SAMPLE:])
    state.put(REFERENCES, sample_id, kept, subject=kept.patient_id, touched_at=kept.labels[-1].received_at)


def pair(item: Input[Message], skin: Skin, state: State, hours: float) -> None:
    """Make a reading an example, with the nearest serum value or else verdict. Of equals, the later corrects."""
    known = state.get(REFERENCES, skin.sample_id)
    if known is None or _differ(known.patient_id, skin.patient_id):
        return

    def distance(label: Reference) -> float:
        if label.drawn_at is None or skin.measured_at is None:
            share = abs(label.received_at - item.received_at) / _ARRIVAL_SECONDS
        else:
            share = abs(label.drawn_at - item.at) / (hours * 3600)
        return inf if share > 1 else share + (label.mg_dl is None)

    label = min(reversed(known.labels), key=distance)
    if distance(label) == inf:
        return
    patient_id = skin.patient_id or known.patient_id
    if known.patient_id != patient_id:
        # Erasing the patient must now reach the labels too.
        _keep(state, skin.sample_id, References(patient_id, known.labels))
    if skin.phototherapy or not (photographs := skin.photographs()):
        return
    example = Example(Reading(photographs, skin.facts()), label.mg_dl, label.jaundiced, group_of(skin))
    if example != state.get(PAIRS, item.id):
        state.put(PAIRS, item.id, example, subject=patient_id)
        state.count_examples(JaundiceLearner.name)
