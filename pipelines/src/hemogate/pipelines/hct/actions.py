"""What a person does to a treatment, at the console or through the API."""

from typing import Annotated

from msgspec import Meta

from hemogate.pipelines.hct.messages import HctLimit, LimitName, LineName, RbvFallLimit, RbvLimit
from hemogate.pipelines.hct.records import Mark
from hemogate.pipelines.messages import Action, Identifier, OptionalIdentifier, read_patient_id

MAX_TEXT = 500
Text = Annotated[str, Meta(max_length=MAX_TEXT)]

# Of each kind of mark, what its values are and the range of each.
MARK_VALUES: dict[Mark, tuple[tuple[str, float, float], ...]] = {
    "ultrafiltration": (("the ultrafiltration rate in mL/h", 0, 6000),),
    "bolus": (("the bolus in mL", 1, 3000),),
    "pressure": (("the systolic pressure in mmHg", 30, 300), ("the diastolic pressure in mmHg", 10, 200)),
    "symptom": (),
    "note": (),
    "refill": (),
}


class StartTreatment(Action, kw_only=True):
    """With no `treatment_id`, it is the one that the line is sending, or the next."""

    kind = "treatment-start"

    line: LineName
    treatment_id: OptionalIdentifier = None
    patient_id: OptionalIdentifier = None
    hct_limit: HctLimit | None = None
    rbv_limit: RbvLimit | None = None
    rbv_fall_limit: RbvFallLimit | None = None

    @property
    def ref(self) -> str:
        return self.treatment_id or self.kind

    @property
    def subject(self) -> str | None:
        return read_patient_id(self.patient_id)


class TreatmentAction(Action, kw_only=True):
    """`revision` is the one that its author saw."""

    record: Identifier
    revision: Annotated[int, Meta(ge=0, lt=2**31)]

    @property
    def ref(self) -> str:
        return self.record


class AssignPatient(TreatmentAction, kw_only=True):
    kind = "treatment-assign"

    patient_id: Identifier

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.subject is None:
            raise ValueError("that patient id is blank or a placeholder")

    @property
    def subject(self) -> str | None:
        return read_patient_id(self.patient_id)


class SetLimits(TreatmentAction, kw_only=True):
    kind = "treatment-limits"

    hct_limit: HctLimit | None = None
    rbv_limit: RbvLimit | None = None
    rbv_fall_limit: RbvFallLimit | None = None
    remove: tuple[LimitName, ...] = ()


class EndTreatment(TreatmentAction, kw_only=True):
    kind = "treatment-end"


class ResumeTreatment(TreatmentAction, kw_only=True):
    kind = "treatment-resume"


class AcknowledgeAlarms(TreatmentAction, kw_only=True):
    kind = "treatment-acknowledge"

    text: Text | None = None


class PauseAlarms(TreatmentAction, kw_only=True):
    kind = "treatment-pause"

    minutes: Annotated[float, Meta(ge=1, le=60)]
    text: Text | None = None


class AddMark(TreatmentAction, kw_only=True):
    kind = "treatment-mark"

    mark: Mark
    values: tuple[float, ...] = ()
    text: Text | None = None
    minutes_ago: Annotated[float, Meta(ge=0, le=720)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        wanted = MARK_VALUES[self.mark]
        if len(self.values) != len(wanted):
            raise ValueError(f"give {' and '.join(name for name, _, _ in wanted) or 'no values'}")
        for value, (name, lowest, highest) in zip(self.values, wanted, strict=True):
            if not lowest <= value <= highest:
                raise ValueError(f"{name} must be from {lowest} to {highest}")
        if self.mark == "ultrafiltration" and 0 < self.values[0] < 10:
            raise ValueError("give the ultrafiltration rate in mL/h, with no separator, such as 1200")
        if self.mark == "pressure" and self.values[0] <= self.values[1]:
            raise ValueError("the systolic pressure must be above the diastolic")
        if self.mark in ("symptom", "note") and not (self.text or "").strip():
            raise ValueError(f"give the {self.mark}")


class WithdrawMark(TreatmentAction, kw_only=True):
    """`entry` is the mark's revision."""

    kind = "treatment-withdraw"

    entry: Annotated[int, Meta(ge=1, lt=2**31)]


ACTIONS = (
    StartTreatment, AssignPatient, SetLimits, EndTreatment, ResumeTreatment, AcknowledgeAlarms, PauseAlarms, AddMark,
    WithdrawMark,
)  # fmt: skip
