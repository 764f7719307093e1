"""What the LIS says of tubes and patients. These hold names, so they come over HL7 alone and are never published."""

from datetime import date, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from hemogate.pipelines.messages import Identifier, Message, OptionalIdentifier, read_patient_id
from hemogate.pipelines.sex import read_sex

MAX_PANELS = 50

# The components of an HL7 field, as plain text.
Components = Annotated[list[Annotated[str, Meta(max_length=200)]], Meta(max_length=6)]


class FromLis(Message, kw_only=True):
    link_only = True

    patient_id: OptionalIdentifier = None
    patient_authority: OptionalIdentifier = None
    patient_id_form: Components | None = None
    patient_name: Components | None = None
    birth_date: date | None = None
    sex: OptionalIdentifier = None
    ward: OptionalIdentifier = None
    # With these, a message that restores an earlier state is not taken for a duplicate of the first.
    sent_at: datetime | None = None
    message_id: OptionalIdentifier = None

    def __post_init__(self) -> None:
        self.patient_id, self.sex = read_patient_id(self.patient_id), read_sex(self.sex)
        if self.patient_id is None:
            self.patient_authority = self.patient_id_form = None

    @property
    def time(self) -> datetime | None:
        return self.sent_at

    @property
    def subject(self) -> str | None:
        return self.patient_id


class Request(Struct, omit_defaults=True):
    """One ORC and its OBR. A cancellation with no `code` is of every panel under its number."""

    placer: Components = field(default_factory=list)
    filler: Components = field(default_factory=list)
    code: Components = field(default_factory=list)


class OrderMessage(FromLis, kw_only=True):
    """The requests of one message for one tube."""

    kind = "order"

    # A status update counts as an order, but does not undo a cancellation.
    action: Literal["new", "status", "change", "cancel"]
    sample_id: Identifier
    # The order's own number stands in for a barcode, so an earlier message may have named the tube.
    by_number: bool = False
    requests: Annotated[list[Request], Meta(min_length=1, max_length=MAX_PANELS)]
    urgent: bool | None = None
    collected_at: datetime | None = None
    # When the blood is to be drawn.
    start_at: datetime | None = None

    @property
    def ref(self) -> str:
        return self.sample_id


class Former(Struct, omit_defaults=True):
    patient_id: Identifier
    patient_authority: OptionalIdentifier = None


class PatientMessage(FromLis, kw_only=True):
    """An admission, a transfer, a discharge, a correction or a merge."""

    kind = "patient"

    # Only a correction may change a birth date or a sex that is on record.
    corrects: bool = False
    discharged: bool = False
    # The id that is retired in favour of this one.
    former: Former | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patient_id is None:
            raise ValueError("PID-3 names no patient")
        if self.former and read_patient_id(self.former.patient_id) is None:
            raise ValueError("MRG-1 is a placeholder, which many patients may have had")

    @property
    def ref(self) -> str:
        return f"patient {self.patient_id}"
