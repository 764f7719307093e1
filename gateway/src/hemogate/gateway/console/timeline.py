"""All that has happened to a tube, in order: from its order to the LIS's acknowledgement."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from hemogate.gateway.store.reports import Stored
from hemogate.pipelines.specimens.record import Event, Run, Specimen

ENTRY_NAMES = {
    "acknowledge": "Acknowledged",
    "amend-call": "Call amended",
    "resolve": "Resolved",
    "autoverify": "Released automatically",
    "verify": "Verified",
    "correct": "Corrected",
    "cancel": "Cancelled",
    "assign": "Ids assigned",
    "withdraw": "Entry withdrawn",
    "refer": "Referred to a pathologist",
    "answer": "Pathologist's answer",
    "order": "Order",
    "patient": "Patient updated",
    "add-tests": "Tests added",
    "reopen": "Reopened",
    "rerun": "Marked for a rerun",
    "close": "Closed without a report",
}


class Step(NamedTuple):
    at: float
    kind: Literal["collected", "run", "event", "report", "delivered"]
    subject: Run | Event | Stored | None = None


def timeline(tube: Specimen, reports: Sequence[Stored]) -> list[Step]:
    """Times are the gateway's, apart from the collection. Of steps at one time, a cause comes first."""
    collected = (tube.order.collected_at if tube.order else None) or tube.collected_at
    steps = [Step(collected, "collected")] if collected else []
    steps += [Step(run.received_at, "run", run) for run in tube.runs]
    steps += [Step(event.at, "event", event) for event in tube.events]
    for stored in reports:
        steps.append(Step(stored.report.made_at, "report", stored))
        if stored.delivered_at is not None:
            steps.append(Step(stored.delivered_at, "delivered", stored))
    return sorted(steps, key=lambda step: step.at)
