"""Joining smear labels to their counts, whichever comes first, and keeping the pairs as examples."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, to_builtins

from hemogate.pipelines.cbc.checks import check
from hemogate.pipelines.cbc.history import HISTORY, RERUN_SECONDS
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.cbc.rules import Rules
from hemogate.pipelines.drift.watch import SUSPECT_FLAG
from hemogate.pipelines.messages import Input, Message
from hemogate.pipelines.smear.messages import Smear
from hemogate.pipelines.smear.model import variables_of
from hemogate.pipelines.state import Earlier, State, Table

MODEL_NAME = "smear"
AUDIT_CODE, MODEL_CODE = "smear.audit", "smear.model"
DAY = 86400

# A label without a result id finds a count within this time.
JOIN_SECONDS = 7 * DAY
# The microscope's clock may be this far behind the analyzer's.
_SKEW_SECONDS = 3600
_MOST_LABELS = 8


class Label(Struct, array_like=True):
    smear: Smear
    at: float
    # The time of the count that it is joined to.
    joined_at: float | None = None


class Example(Struct, array_like=True):
    result_id: str
    sample_id: str
    patient_id: str | None
    at: float
    reviewed_at: float
    variables: dict[str, float]
    # The flags that send it to review under the rules alone.
    codes: list[str]
    # Whether the rules or a model did send it there; if neither, the rate of the audit that drew it, or 0.
    flagged: bool
    audit_rate: float
    abnormal: bool
    findings: list[str]
    simulated: bool = False


# The latest labels of each sample number.
LABELS = Table("smear.labels", list[Label])
PAIRS = Table("smear.examples", Example)


def _distance(label: Label, at: float) -> tuple[bool, float]:
    """A smear follows its count, so any count before it is nearer than one after it."""
    return at > label.at + _SKEW_SECONDS, abs(label.at - at)


def _describes(label: Label, count: Earlier[Cbc]) -> bool:
    smear, item = label.smear, count.input
    if smear.result_id:
        return smear.result_id == item.id
    return (
        count.answer["decision"] != "none"
        and smear.subject in (None, item.message.patient_id)
        and abs(label.at - item.at) <= JOIN_SECONDS
        and (label.joined_at is None or _distance(label, item.at) <= _distance(label, label.joined_at))
    )


class Joiner:
    """One batch's labels and counts, offered in their order of arrival."""

    def __init__(self, batch: Sequence[Input[Message]], state: State, rules: Rules, tolerance: float) -> None:
        self._state, self._rules, self._tolerance = state, rules, tolerance
        self._labels = state.load(LABELS, [item.message.ref for item in batch])
        # `State.recall` cannot see this batch's answers until all of them are finished.
        self._answered: dict[str, list[Earlier[Cbc]]] = {}

    def add_count(self, item: Input[Cbc], answer: dict[str, Any]) -> None:
        count, sample_id = Earlier(item, answer), item.message.sample_id
        self._answered.setdefault(sample_id, []).append(count)
        if labels := self._labels[sample_id]:
            for label in labels:
                if _describes(label, count):
                    self._join(label, count, item.received_at)
                    self._keep(labels, item.message.patient_id, item.received_at)

    def add_label(self, item: Input[Smear]) -> None:
        smear, label, patient = item.message, Label(item.message, item.at), item.message.subject
        window = () if smear.result_id else (item.at - JOIN_SECONDS, item.at + JOIN_SECONDS)
        counts = self._state.recall(Cbc, smear.sample_id, *window) + self._answered.get(smear.sample_id, [])
        if counts := [count for count in reversed(counts) if _describes(label, count)]:
            nearest = min(counts, key=lambda count: _distance(label, count.input.at))
            self._join(label, nearest, item.received_at)
            patient = nearest.input.message.patient_id
        others = [other for other in self._labels[smear.sample_id] or () if other.at != label.at]
        self._keep([*others, label], patient, item.received_at)
        self._state.count_examples(MODEL_NAME)

    def _keep(self, labels: list[Label], patient: str | None, now: float) -> None:
        """A row is erased with one patient, so it may name no other."""
        own = [label for label in labels if label.smear.subject in (None, patient)][-_MOST_LABELS:]
        self._state.put(LABELS, labels[0].smear.sample_id, own, subject=patient, touched_at=now)

    def _join(self, label: Label, count: Earlier[Cbc], now: float) -> None:
        """The example is keyed by its label, so a count that fits the label better replaces it."""
        state, smear, cbc, at = self._state, label.smear, count.input.message, count.input.at
        label.joined_at = at
        # A bare sample number from another day may be another patient's, and a history cannot be unwritten.
        sure = smear.result_id or smear.subject or abs(label.at - at) < RERUN_SECONDS
        if sure and cbc.patient_id and (history := state.get(HISTORY, cbc.patient_id)):
            history.record_smear(cbc.sample_id, at, smear.abnormal)
            state.put(HISTORY, cbc.patient_id, history, subject=cbc.patient_id, touched_at=now)
        flags = {flag["code"]: flag for flag in to_builtins(count.answer["flags"])}
        example = None
        if (
            count.answer["decision"] in ("release", "review")
            and SUSPECT_FLAG.code not in flags
            and not cbc.doubtful
        ):
            sent = {code for code, flag in flags.items() if flag["action"] == "review"} - {AUDIT_CODE}
            waived = {code for code, flag in flags.items() if flag.get("waived")}
            example = Example(
                count.input.id,
                cbc.sample_id,
                cbc.patient_id,
                at,
                label.at,
                variables_of(cbc, check(cbc, self._tolerance).trusted, self._rules.alarms_of(cbc)),
                sorted((sent | waived) - {MODEL_CODE}),
                bool(sent),
                flags[AUDIT_CODE]["value"] if AUDIT_CODE in flags else 0.0,
                smear.abnormal,
                smear.findings,
                cbc.simulated,
            )
        state.put(PAIRS, f"{label.at:017.3f} {smear.sample_id}", example, subject=cbc.patient_id)
