"""`/api/models`: the registry's versions, their promotion and rollback."""

import sqlite3
from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter
from msgspec import structs
from pydantic import BaseModel, Field

from hemogate.gateway.api.actions import ActionBody, Stored
from hemogate.gateway.api.admission import Admitted
from hemogate.gateway.store import calibrations, disputes, registry
from hemogate.gateway.web.roles import Right
from hemogate.gateway.web.store_client import StoreClient
from hemogate.pipelines.learning.disputes import Decision


class ModelVersion(BaseModel):
    name: str
    version: int
    status: Literal["candidate", "proposed", "active", "retired", "rolled_back"]
    created_at: datetime
    scores: dict[str, Any]
    reason: str = Field(description="Why it won or lost, in plain words.")


class LabelDispute(BaseModel):
    model: str
    dispute: int
    since: datetime
    source: str | None = Field(description="The line, camera or analyzer, or null for all.")
    finding: str
    decision: Decision | None
    author: str
    reason: str
    reopened_as: int | None = Field(description="The later dispute that took its place.")


class DisputeAction(ActionBody):
    action: Literal["labels-wrong", "labels-right", "labels-reopen"]
    reason: str = ""


class ModelAction(ActionBody):
    action: Literal["promote", "rollback"]
    version: int = Field(
        ge=1, lt=2**31, strict=True, description="The one to promote, or the active one to withdraw."
    )


class ModelChanged(Stored):
    lines_without_numbers: list[str] = Field(
        description="The dialysis lines in treatment that have no Hct since this change."
    )


def router(store: StoreClient) -> APIRouter:
    routes = APIRouter(prefix="/models", tags=["models"])

    @routes.get("")
    async def list_models() -> list[ModelVersion]:
        """Every version, by name and number."""
        versions = await store.read(registry.versions)
        return [ModelVersion.model_validate(each, from_attributes=True) for each in versions]

    @routes.post("/{name}/actions")
    async def act_on_model(name: str, body: ModelAction, caller: Admitted) -> ModelChanged:
        """Needs the role supervisor."""
        signature = body.signature(caller, Right.models)

        def foresee(db: sqlite3.Connection) -> calibrations.Loss | None:
            if body.action == "rollback":
                return calibrations.loss_by_rollback(db, name)
            return calibrations.loss_by_promotion(db, name, body.version)

        loss = await store.read(foresee)
        entry = await store.submit(body.action, {"model": name, "version": body.version} | signature)
        return ModelChanged(
            id=entry.id,
            author=signature["author"],
            via=caller.program,
            lines_without_numbers=loss.lines if loss else [],
        )

    @routes.get("/disputes")
    async def list_disputes() -> list[LabelDispute]:
        """Each time that a model's labels disagreed with it. One neither decided nor reopened stops its refits."""
        return [
            LabelDispute(model=model, dispute=number, **structs.asdict(dispute))
            for model, number, dispute in await store.read(disputes.listed)
        ]

    @routes.post("/{name}/disputes/{number}/actions")
    async def decide_dispute(name: str, number: int, body: DisputeAction, caller: Admitted) -> Stored:
        """Needs the role supervisor."""
        signature = body.signature(caller, Right.models)
        entry = await store.submit(
            body.action, {"model": name, "dispute": number, "reason": body.reason} | signature
        )
        return Stored(id=entry.id, author=signature["author"], via=caller.program)

    return routes
