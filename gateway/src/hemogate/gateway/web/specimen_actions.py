"""How a person's entry on a tube becomes a stored message, from the console or the API."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from hemogate.gateway.intake.entries import Entry
from hemogate.gateway.web.roles import Right
from hemogate.gateway.web.store_client import StoreClient
from hemogate.pipelines.jaundice.messages import Skin
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens.record import Specimen


def right_for(tube: Specimen) -> Right:
    """A skin reading is taken on the ward, and every other specimen is the laboratory's."""
    return Right.screens if tube.kind == Skin.kind else Right.tubes


def right_to(action: str, tube: Specimen, entry: str | None) -> Right:
    """A pathologist's answer is given, and withdrawn, only by those who may answer."""
    takes_back = action == "withdraw" and any(event.id == entry for event in tube.standing("answer"))
    return Right.referrals if action == "answer" or takes_back else right_for(tube)


async def enter(
    store: StoreClient,
    tube: Specimen,
    action: str,
    revision: int,
    fields: Mapping[str, Any],
    author: str,
    via: str | None = None,
) -> Entry:
    """`revision` is the one that the author saw. The engine compares it, as it applies the entry."""
    return await store.submit(action, message_of(tube, action, revision, fields, author, via))


def message_of(
    tube: Specimen, action: str, revision: int, fields: Mapping[str, Any], author: str, via: str | None = None
) -> dict[str, Any]:
    now, message = datetime.now(UTC), {**fields, "revision": revision, "via": via}
    if action != "smear":
        return message | {"specimen_id": tube.id, "author": author, "decided_at": now}
    if not tube.reported or not tube.runs:
        raise UnusableInput("only a tube with a blood count has a smear")
    if fields["findings"] and not fields["abnormal"]:
        raise UnusableInput("a normal smear has no findings")
    # A smear is a label, which finds its tube by a run's id.
    label = {
        "result_id": tube.runs[-1].id, "sample_id": tube.sample_id, "patient_id": tube.patient_id,
        "simulated": tube.simulated, "reviewer": author, "reviewed_at": now,
    }  # fmt: skip
    return message | label
