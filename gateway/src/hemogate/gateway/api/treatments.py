"""`/api/treatments`: the records of dialysis treatments, and what a nurse does to them."""

import sqlite3
import time
from datetime import date, tzinfo
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field, TypeAdapter
from starlette.responses import Response

from hemogate.gateway.api.actions import ActionBody
from hemogate.gateway.api.admission import Admitted, Viewed
from hemogate.gateway.api.errors import Error
from hemogate.gateway.api.ids import Id
from hemogate.gateway.api.treatment_views import TreatmentRecord, view
from hemogate.gateway.store import treatments
from hemogate.gateway.web.roles import Right
from hemogate.gateway.web.store_client import Stale, StoreClient
from hemogate.gateway.web.viewings import listed, opened
from hemogate.pipelines.hct.actions import ACTIONS, StartTreatment
from hemogate.pipelines.hct.messages import LimitName
from hemogate.pipelines.hct.records import Mark
from hemogate.pipelines.messages import UnusableInput

# The default limit for the treatments of a line or a day. A patient's have none.
USUAL_LIMIT = 500

_as_json = TypeAdapter(list[TreatmentRecord]).dump_json
_FIELDS = {kind.kind: set(kind.__struct_fields__) for kind in ACTIONS}


class _WithLimits(ActionBody):
    patient_id: Id | None = None
    hct_limit: float | None = None
    rbv_limit: float | None = None
    rbv_fall_limit: float | None = None


class NewTreatment(_WithLimits):
    line: Id
    treatment_id: Id | None = Field(
        None, description="Without it: the one that the line is sending, or the next."
    )


class TreatmentActionBody(_WithLimits):
    action: Literal["assign", "limits", "end", "resume", "acknowledge", "pause", "mark", "withdraw"]
    revision: int = Field(
        description="The one that the author saw. Later alarms are not acknowledged or paused."
    )
    remove: list[LimitName] | None = Field(None, description="For `limits`.")
    minutes: float | None = Field(None, description="For `pause`.")
    mark: Mark | None = None
    values: list[float] | None = Field(
        None, description="For `mark`: mL/h, mL, or systolic and diastolic mmHg."
    )
    text: str | None = Field(None, description="For `mark`, `acknowledge` and `pause`.")
    minutes_ago: float | None = Field(None, description="For `mark`.")
    entry: int | None = Field(None, description="For `withdraw`.")


def _many(
    db: sqlite3.Connection, wanted: treatments.Search, limit: int | None, viewed: Viewed
) -> list[TreatmentRecord]:
    now, found = time.time(), list(islice(treatments.search(db, wanted), limit))
    viewed(listed(*found))
    return [view(db, each, now) for each in found]


def _one(db: sqlite3.Connection, record: str, viewed: Viewed) -> TreatmentRecord:
    if (treatment := treatments.find(db, record)) is None:
        raise HTTPException(404, "there is no such treatment")
    viewed(opened(treatment))
    return view(db, treatment, time.time())


def router(store: StoreClient, zone: tzinfo | None) -> APIRouter:
    routes = APIRouter(prefix="/treatments", tags=["treatments"])

    @routes.get("", response_model=list[TreatmentRecord])
    async def list_treatments(
        viewed: Viewed,
        patient_id: Annotated[Id | None, Query()] = None,
        line: Annotated[Id | None, Query()] = None,
        treatment_id: Annotated[Id | None, Query()] = None,
        day: Annotated[date | None, Query(description="Of the start, in the site's time zone.")] = None,
        limit: Annotated[int | None, Query(ge=1, le=2**31)] = None,
    ) -> Response:
        """Newest first: a patient's treatments, or the latest 500 of a line, an id or a day, unless `limit` says."""
        if not (patient_id or line or treatment_id or day):
            raise UnusableInput("give patient_id, line, treatment_id or day")
        wanted = treatments.Search(patient_id, line, treatment_id).on(day, zone)
        most = limit or (None if patient_id else USUAL_LIMIT)
        # Years of curves are megabytes, so they are encoded away from the event loop too.
        body = await store.read(lambda db: _as_json(_many(db, wanted, most, viewed)))
        return Response(body, media_type="application/json")

    @routes.get("/{id}")
    async def show_treatment(id: str, viewed: Viewed) -> TreatmentRecord:
        return await store.read(lambda db: _one(db, id, viewed))

    @routes.post("")
    async def start_treatment(body: NewTreatment, caller: Admitted, viewed: Viewed) -> TreatmentRecord:
        """From now on the line is expected to send."""
        message = body.model_dump(exclude_none=True) | body.signature(caller, Right.treatments)
        entry = await store.submit(StartTreatment.kind, message)
        return await store.read(lambda db: _one(db, treatments.started_by(db, entry.seq), viewed))

    @routes.post("/{id}/actions", responses={409: {"model": Error}})
    async def act_on_treatment(
        id: str, body: TreatmentActionBody, caller: Admitted, viewed: Viewed
    ) -> TreatmentRecord:
        """409 if `assign`, `limits`, `end` or `resume` finds that one of those has happened since `revision`."""
        await store.read(lambda db: _one(db, id, viewed))
        kind, given = f"treatment-{body.action}", body.model_dump(exclude_none=True, exclude={"action"})
        if unused := given.keys() - _FIELDS[kind]:
            raise UnusableInput(f"{body.action} takes no {min(unused)}")
        try:
            await store.submit(kind, given | body.signature(caller, Right.treatments) | {"record": id})
        except Stale as refusal:
            raise HTTPException(409, str(refusal)) from None
        return await store.read(lambda db: _one(db, id, viewed))

    return routes
