"""`/api/specimens` and `/api/worklist`: the tubes, and a person's actions on them."""

import sqlite3
from datetime import date, tzinfo
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Query
from pydantic import BaseModel, Field, TypeAdapter
from starlette.responses import Response

from hemogate.gateway.api.admission import Admitted, Viewed
from hemogate.gateway.api.errors import Error
from hemogate.gateway.api.ids import Id
from hemogate.gateway.api.specimen_bodies import SpecimenAction
from hemogate.gateway.api.specimen_views import Specimen, view
from hemogate.gateway.store import days, search, specimens, worklist
from hemogate.gateway.web.specimen_actions import enter, right_to
from hemogate.gateway.web.store_client import Stale, StoreClient
from hemogate.gateway.web.viewings import listed, opened
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import record

DEFAULT_LIMIT, MAX_LIMIT = 200, 1000

Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]
Offset = Annotated[int, Query(ge=0, lt=2**31, description="How many to skip.")]


class Worklist(BaseModel):
    counts: dict[record.Queue, int] = Field(description="How many tubes wait in each queue.")
    specimens: list[Specimen]


class Conflict(Error):
    specimen: Specimen = Field(description="The tube as it is now.")


_as_json = TypeAdapter(list[Specimen]).dump_json


def _json(body: bytes | str, status: int = 200) -> Response:
    """Long lists are encoded on the thread that reads the store, away from the event loop."""
    return Response(body, status, media_type="application/json")


def _find(db: sqlite3.Connection, id: str) -> record.Specimen:
    if (tube := specimens.find(db, id)) is None:
        raise HTTPException(404, "no tube has this id; find it by `sample_id` or `patient_id`")
    return tube


def router(store: StoreClient, zone: tzinfo | None) -> APIRouter:
    routes = APIRouter(tags=["specimens"])

    @routes.get("/specimens", response_model=list[Specimen])
    async def list_specimens(
        viewed: Viewed,
        sample_id: Annotated[Id | None, Query()] = None,
        patient_id: Annotated[Id | None, Query()] = None,
        day: Annotated[date | None, Query(description="Of the first run, in the site's time zone.")] = None,
        last_day: Annotated[date | None, Query(description="With `day`, the end of a range.")] = None,
        analyzer: Annotated[Id | None, Query()] = None,
        ward: Annotated[Id | None, Query()] = None,
        flag: Annotated[
            Id | None, Query(description="A code, or its first word, such as `critical`.")
        ] = None,
        status: search.Status | None = None,
        limit: Limit = DEFAULT_LIMIT,
        offset: Offset = 0,
    ) -> Response:
        """The tubes that match all that is given, newest first."""
        wanted = search.Search(
            *days.span(day, last_day, zone), sample_id, patient_id, analyzer, flag, ward, status
        )
        if wanted == search.Search():
            raise UnusableInput(
                "give `sample_id` or `patient_id`, or a `day`, `analyzer`, `ward`, `flag` or `status`"
            )

        def read(db: sqlite3.Connection) -> bytes:
            found = search.tubes(db, wanted, limit, offset)
            viewed(listed(*found))
            return _as_json([view(db, tube) for tube in found])

        return _json(await store.read(read))

    @routes.get("/worklist", response_model=Worklist)
    async def get_worklist(
        viewed: Viewed, queue: record.Queue | None = None, limit: Limit = DEFAULT_LIMIT, offset: Offset = 0
    ) -> Response:
        """The tubes that wait for a person: critical values, then urgent tubes, and then queue by queue."""

        def read(db: sqlite3.Connection) -> str:
            waiting = worklist.waiting(db, queue, limit, offset)
            viewed(listed(*waiting))
            found = [view(db, tube) for tube in waiting]
            return Worklist(counts=worklist.counts(db), specimens=found).model_dump_json()

        return _json(await store.read(read))

    @routes.get("/specimens/{id}")
    async def get_specimen(id: str, viewed: Viewed) -> Specimen:
        def read(db: sqlite3.Connection) -> Specimen:
            viewed(opened(tube := _find(db, id)))
            return view(db, tube)

        return await store.read(read)

    @routes.post(
        "/specimens/{id}/actions",
        response_model=Specimen,
        responses={409: {"model": Conflict, "description": "The tube has changed since that revision."}},
    )
    async def act_on_specimen(
        id: str,
        body: Annotated[SpecimenAction, Body(discriminator="action")],
        caller: Admitted,
        viewed: Viewed,
    ) -> Specimen | Response:
        """Answers with the tube, once the action is on disk."""
        tube = await store.read(lambda db: _find(db, id))
        author = caller.author(body.author, right_to(body.action, tube, body.fields().get("entry")))
        try:
            await enter(store, tube, body.action, body.revision, body.fields(), author, caller.program)
        except Stale as stale:
            return _json(
                Conflict(error=str(stale), specimen=await get_specimen(id, viewed)).model_dump_json(), 409
            )
        return await get_specimen(id, viewed)

    return routes
