"""`/api/references`: a dialysis treatment's laboratory references, and their corrections."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, HTTPException, Query
from pydantic import AwareDatetime, BaseModel, Field

from hemogate.gateway.api.actions import ActionBody, Stored
from hemogate.gateway.api.admission import Admitted, Viewed
from hemogate.gateway.api.ids import Id
from hemogate.gateway.store import references
from hemogate.gateway.store.references import Listed, Standing
from hemogate.gateway.web import viewings
from hemogate.gateway.web.roles import Right
from hemogate.gateway.web.store_client import Stale, StoreClient
from hemogate.pipelines.hct.messages import HIGHEST_HCT, LOWEST_HCT
from hemogate.pipelines.hct.reference_messages import (
    HIGHEST_SO2,
    LOWEST_SO2,
    CorrectReference,
    HctReference,
    WithdrawReference,
)
from hemogate.pipelines.hct.reference_records import EntryKind
from hemogate.pipelines.messages import UnusableInput

Hct = Annotated[float, Field(ge=LOWEST_HCT, le=HIGHEST_HCT, strict=True, description="Percent.")]
So2 = Annotated[float, Field(ge=LOWEST_SO2, le=HIGHEST_SO2, strict=True, description="Percent.")]


class ReferenceEntry(BaseModel):
    kind: EntryKind
    by: str = Field(description="A person, or the device that sent it.")
    at: datetime
    hct: float
    so2: float | None
    drawn_at: datetime
    reason: str


class ReferenceView(BaseModel):
    id: str
    revision: int
    treatment_id: str
    line: str | None
    patient_id: str | None
    drawn_at: datetime
    hct: float = Field(description="Percent.")
    so2: float | None = Field(description="Oxygen saturation, in percent.")
    state: Standing
    explanation: str
    estimate: float | None = Field(description="The line's Hct at the draw, without this reference's help.")
    entries: list[ReferenceEntry] = Field(description="Oldest first.")

    @classmethod
    def of(cls, listed: Listed) -> Self:
        drawn_at = datetime.fromtimestamp(listed.at, UTC)
        return cls.model_validate(listed._asdict() | {"drawn_at": drawn_at}, from_attributes=True)


class NewReference(ActionBody):
    treatment_id: Id
    drawn_at: AwareDatetime
    hct: Hct
    so2: So2 | None = None
    line: Id | None = Field(None, description="Needed only where several lines use the treatment id.")


class ReferenceChange(ActionBody):
    """`correct` changes the fields that it is given, and brings back a withdrawn reference."""

    action: Literal["correct", "withdraw"]
    revision: int = Field(ge=1, lt=2**31, strict=True)
    reason: str = ""
    hct: Hct | None = None
    so2: So2 | None = Field(None, description="Null removes it.")
    drawn_at: AwareDatetime | None = None
    treatment_id: Id | None = Field(None, description="Moves it to that treatment, under a new id.")
    line: Id | None = None


def router(store: StoreClient) -> APIRouter:
    routes = APIRouter(prefix="/references", tags=["references"])

    async def find(id: str) -> Listed:
        if (found := await store.read(lambda db: references.find(db, id))) is None:
            raise HTTPException(404, "there is no such reference")
        return found

    @routes.get("")
    async def list_references(treatment_id: Annotated[Id, Query()], viewed: Viewed) -> list[ReferenceView]:
        """Those of every treatment with this id, by time of draw."""
        found = await store.read(lambda db: references.of_treatment(db, treatment_id))
        viewed(viewings.listed(*found))
        return list(map(ReferenceView.of, found))

    @routes.get("/{id}")
    async def get_reference(id: str, viewed: Viewed) -> ReferenceView:
        viewed(viewings.opened(found := await find(id)))
        return ReferenceView.of(found)

    @routes.post("")
    async def enter_reference(body: NewReference, caller: Admitted, viewed: Viewed) -> ReferenceView:
        """One with the `drawn_at` of an earlier one corrects it."""
        author = caller.author(body.author, Right.references)
        await store.submit(
            HctReference.kind, body.model_dump(exclude={"line"}) | {"author": author}, body.line
        )
        listed = await store.read(lambda db: references.of_treatment(db, body.treatment_id))
        same_draw = (each for each in listed if each.at == body.drawn_at.timestamp())
        entered = max(
            same_draw, key=lambda each: (each.line == body.line, not each.withdrawn, each.entries[-1].at)
        )
        viewed(viewings.opened(entered))
        return ReferenceView.of(entered)

    @routes.post("/{id}/actions")
    async def act_on_reference(id: str, body: ReferenceChange, caller: Admitted) -> Stored:
        """409 if the revision has moved on."""
        signature, reference = body.signature(caller, Right.references), await find(id)
        changes = body.model_dump(
            include={"hct", "so2", "drawn_at", "treatment_id", "line"}, exclude_unset=True
        )
        if body.action == "withdraw" and changes:
            raise UnusableInput(f"`withdraw` takes no `{min(changes)}`")
        message = changes | {
            "reference": id,
            "revision": body.revision,
            "treatment_id": body.treatment_id or reference.treatment_id,
            "reason": body.reason,
        }
        kind = CorrectReference if body.action == "correct" else WithdrawReference
        try:
            entry = await store.submit(kind.kind, message | signature)
        except Stale as error:
            raise HTTPException(409, str(error)) from None
        return Stored(id=entry.id, author=signature["author"], via=caller.program)

    return routes
