"""How a person's decision about an analyzer, or about many tubes of a stop, is carried out."""

import asyncio
from collections.abc import Mapping
from typing import Any

from hemogate.gateway.intake.entries import Entry
from hemogate.gateway.store import quality
from hemogate.gateway.web.roles import Right
from hemogate.gateway.web.specimen_actions import enter
from hemogate.gateway.web.store_client import StoreClient
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.quality import lookback
from hemogate.pipelines.quality.analyzer_record import Stop
from hemogate.pipelines.specimens.register import check_revision

MAX_TUBES = 200
# The kind of message for each action.
KINDS = {
    "suspend": "suspend", "resume": "resume", "exclude": "exclude-control", "targets": "control-targets",
    "retire": "retire-control",
}  # fmt: skip


def right_to(action: str) -> Right:
    return Right.analyzers if action in ("suspend", "resume") else Right.controls


async def act_on(
    store: StoreClient, analyzer: str, action: str, fields: Mapping[str, Any], may_clear_drift: bool
) -> Entry:
    """`fields` include the signature."""
    if action not in KINDS:
        raise UnusableInput("that cannot be done with an analyzer")
    await store.read(lambda db: quality.check_known(db, analyzer))
    return await store.submit(
        KINDS[action], {**fields, "analyzer": analyzer, "may_clear_drift": may_clear_drift}
    )


async def act_together(
    store: StoreClient,
    stop: Stop,
    step: lookback.Step,
    revisions: Mapping[str, int],
    reason: str,
    author: str,
    via: str | None = None,
) -> dict[str, str]:
    """Give each tube its own signed action. Returns the reason for each refused tube, by its id."""
    if not 0 < len(revisions) <= MAX_TUBES:
        raise UnusableInput(f"choose from 1 to {MAX_TUBES} tubes")
    if not reason.strip():
        raise UnusableInput("give a `reason`")
    if step == "release" and stop.ended_at is None:
        raise UnusableInput("nothing is released until the stop has ended")
    found = {
        each.tube.id: each
        for each in await store.read(lambda db: list(quality.look_back(db, stop, [*revisions])))
    }

    async def act(id: str) -> str | None:
        try:
            if (entry := found.get(id)) is None:
                raise UnusableInput("this tube is not on the stop's list")
            check_revision(entry.tube, revisions[id])
            action, fields = lookback.action_for(step, entry)
            await enter(store, entry.tube, action, revisions[id], fields | {"reason": reason}, author, via)
        except UnusableInput as error:
            return str(error)
        return None

    refusals = await asyncio.gather(*map(act, revisions))
    return {id: refusal for id, refusal in zip(revisions, refusals, strict=True) if refusal}
