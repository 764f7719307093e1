"""The `hct-reference` payload, and a person's correction or withdrawal of one."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType

from hemogate.pipelines.hct.messages import HIGHEST_HCT, LOWEST_HCT, AboutTreatment
from hemogate.pipelines.messages import Action, Identifier, OptionalIdentifier, is_a_time

# In percent. The lower bound also keeps out a saturation given as a fraction.
LOWEST_SO2, HIGHEST_SO2 = 10, 100

So2 = Annotated[float, Meta(ge=LOWEST_SO2, le=HIGHEST_SO2)]


def _check_hct(hct: float | None) -> None:
    if hct is not None and not LOWEST_HCT <= hct <= HIGHEST_HCT:
        raise ValueError(f"`hct` must be in percent, from {LOWEST_HCT:g} to {HIGHEST_HCT:g}")


def _check_draw_time(drawn_at: datetime) -> None:
    if not is_a_time(drawn_at):
        raise ValueError("`drawn_at` is a placeholder, not the time of a draw")


class HctReference(AboutTreatment, kw_only=True):
    """A laboratory's Hct and oxygen saturation in percent.

    Another with the same `drawn_at` corrects it or, with `withdrawn`, takes it back.
    """

    kind = "hct-reference"
    role = "label"
    latest_stands = True
    operator_fields = ("author",)
    dispensable = ("so2",)

    drawn_at: datetime
    hct: float | None = None
    so2: So2 | None = None
    withdrawn: bool = False
    author: OptionalIdentifier = None
    unread_fields: Annotated[list[Identifier], Meta(max_length=20)] | None = None

    def __post_init__(self) -> None:
        _check_draw_time(self.drawn_at)
        _check_hct(self.hct)
        if self.hct is None and not self.withdrawn:
            raise ValueError("`hct` is required")

    @property
    def time(self) -> datetime:
        return self.drawn_at


class ReferenceAction(Action, kw_only=True):
    """`treatment_id` is the treatment that the reference is under afterwards."""

    reference: Identifier
    revision: Annotated[int, Meta(ge=1, lt=2**31)]
    treatment_id: Identifier
    reason: Annotated[str, Meta(max_length=2000)] = ""

    @property
    def ref(self) -> str:
        return self.treatment_id

    def published(self, id: str) -> dict[str, Any]:
        given = {name: value for name, value in super().published(id).items() if value is not UNSET}
        # The audit trail is permanent, so it names the reference and not the treatment.
        return given | {"result_id": self.reference}


class WithdrawReference(ReferenceAction, kw_only=True):
    kind = "withdraw-reference"


class CorrectReference(ReferenceAction, kw_only=True):
    """What is absent stays as it was. It also brings back a withdrawn reference."""

    kind = "correct-reference"

    hct: float | None = None
    # Null removes it.
    so2: So2 | UnsetType | None = UNSET
    drawn_at: Annotated[datetime, Meta(tz=True)] | None = None
    line: OptionalIdentifier = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_hct(self.hct)
        if self.drawn_at is not None:
            _check_draw_time(self.drawn_at)
