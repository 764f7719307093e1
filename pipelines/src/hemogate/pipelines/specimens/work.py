"""What is still to be done about a tube. It follows from the runs and the events that stand."""

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.specimens import panels, referral
from hemogate.pipelines.specimens.record import Queue, Run, Specimen, Status

DECISIONS = ("autoverify", "verify", "correct", "cancel", "close")
RELEASE_OFF = Flag("release.off", "Automatic release is off, so a person verifies every count", "review")
# They say only that the tube waits for a signature.
ALREADY_OPEN = ("rerun.review_open", "rerun.critical_open", "smear.abnormal", RELEASE_OFF.code)
# These are stored in `Specimen.reopened`, and the first two are matched on their wording.
REOPENED = "Its final report was reopened"
COUNTED = "A manual differential was entered"
ANSWERED = "The pathologist has answered"


def answered_by(specimen: Specimen, *kinds: str) -> set[str]:
    return {id for event in specimen.standing(*kinds) for id in event.runs} if specimen.events else set()


def uncalled(specimen: Specimen) -> list[Run]:
    """The runs with a critical value that nobody has been told of."""
    called = answered_by(specimen, "acknowledge")
    return [run for run in specimen.runs if run.needs_call and run.id not in called]


def untold_of_smear(specimen: Specimen) -> list[Flag]:
    return [
        flag
        for flag in specimen.smear_criticals
        if not flag.called_before
        if not any(
            (flag.code, flag.value) in call.called.items() for call in specimen.standing("acknowledge")
        )
    ]


def untold(specimen: Specimen) -> list[Flag]:
    """A smear's critical values, and entered ones whose call was withdrawn or was about another patient."""
    waiting = {
        flag.code: flag
        for flag in specimen.entered_criticals
        if not any(flag.code in call.called for call in specimen.standing("acknowledge"))
    }
    if specimen.on_smear:
        waiting |= {flag.code: flag for flag in untold_of_smear(specimen)}
    return list(waiting.values())


def awaits_call(specimen: Specimen) -> bool:
    return bool(uncalled(specimen) or untold(specimen))


def undecided(specimen: Specimen) -> list[Run]:
    """The runs that wait for a person. A note or a serum value settles a skin reading or a chemistry panel."""
    done = answered_by(specimen, *DECISIONS)
    if not specimen.reported:
        done |= answered_by(specimen, "resolve", "bilirubin")
    return [run for run in specimen.runs if run.needs_decision and not run.replaced and run.id not in done]


def reason_of(flag: Flag) -> str:
    """A key for the flag's reason for review. Alarms with different texts are different reasons."""
    return flag.code if flag.analyte or flag.value is not None else f"{flag.code}: {flag.message}"


def reviewed_reasons(specimen: Specimen) -> set[str]:
    """The reasons that a smear or a person has answered. A changed result is a new reason each time."""
    seen = answered_by(specimen, "smear", "resolve", "verify", "correct")
    return {
        reason_of(flag)
        for run in specimen.runs
        if run.id in seen
        for flag in run.assessment.flags
        if flag.action == "review" and not flag.code.startswith(("rerun.", "sender.", *ALREADY_OPEN))
    }


def is_cancelled(specimen: Specimen) -> bool:
    return [event.kind for event in specimen.standing(*DECISIONS)[-1:]] == ["cancel"]


def awaits_rerun(specimen: Specimen) -> bool:
    """Whether it was marked for a rerun, and has been neither run nor decided on since."""
    latest = specimen.standing("rerun", *DECISIONS)[-1:]
    return any(mark.kind == "rerun" and all(run.id in mark.runs for run in specimen.runs) for mark in latest)


def is_looked_back(specimen: Specimen) -> bool:
    """Whether it is reopened only because a person doubts the analyzer's numbers."""
    return specimen.reopened == REOPENED and not has_unsigned_entry(specimen)


def has_unsigned_entry(specimen: Specimen) -> bool:
    """Whether a manual differential or a pathologist's answer has come since the last decision."""
    decided_at = max((event.revision for event in specimen.standing(*DECISIONS)), default=0)
    entries = (event for event in specimen.standing("smear", "answer") if event.slide or event.interpretation)
    return any(event.revision > decided_at for event in entries)


def is_unverified(specimen: Specimen) -> bool:
    """Whether a hold or a review is open, or was closed without a report."""
    if specimen.identity or specimen.reopened or undecided(specimen):
        return True
    return specimen.reported and not specimen.signed_report and bool(specimen.standing("close"))


def status_and_queue(specimen: Specimen) -> tuple[Status, Queue | None]:
    """A critical value waits for its call first, whatever else has happened to the tube."""
    call: Queue | None = "critical" if awaits_call(specimen) else None
    waiting = undecided(specimen)
    if is_cancelled(specimen) and not waiting and not specimen.reopened:
        return "cancelled", call
    if not specimen.runs and specimen.order:
        return "cancelled" if panels.is_cancelled(specimen.order) else "ordered", None
    if not specimen.runs:
        return "waiting", None
    if not is_unverified(specimen):
        return ("review", call) if call else ("corrected" if specimen.corrected else "final", None)
    if specimen.identity:
        return "hold", call or "hold"
    latest = (waiting or specimen.runs)[-1]
    status: Status = "hold" if latest.decision == "hold" else "review"
    if call or not (waiting or specimen.reopened):
        return status, call
    if waiting and status == "hold" and latest.id not in answered_by(specimen, "resolve"):
        return status, "hold"
    return status, "review" if not specimen.reported or _needs_look(specimen, waiting) else "verify"


def _needs_look(specimen: Specimen, waiting: list[Run]) -> bool:
    seen, known = answered_by(specimen, "smear", "resolve"), reviewed_reasons(specimen)
    return any(
        flag.action == "review" and flag.code not in ALREADY_OPEN and reason_of(flag) not in known
        for run in waiting
        if run.id not in seen
        for flag in run.assessment.flags
    )


def waiting_since(specimen: Specimen) -> float:
    """When the work in the tube's most urgent queue arose."""
    if (due := panels.overdue_from(specimen)) is not None:
        return due
    if specimen.queue is None and (referred := referral.open_referral(specimen)):
        return referred.at
    runs = uncalled(specimen)
    began = [run.received_at for run in runs[:1]]
    if specimen.on_smear and specimen.on_smear.since is not None and untold_of_smear(specimen):
        began.append(specimen.on_smear.since)
    return min(began, default=specimen.queued_at)
