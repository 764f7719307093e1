"""The lookback after a stop: sorts the affected tubes into groups, and gives each group's bulk actions."""

from collections.abc import Collection
from math import inf
from typing import Any, Literal, NamedTuple

from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.quality.analyzer_record import ALL, STOP_CODES, Stop, analyzer_named
from hemogate.pipelines.specimens import signing, work
from hemogate.pipelines.specimens.record import Run, Specimen
from hemogate.pipelines.state import State

Group = Literal["held", "final", "reopened", "rerun", "confirmed", "differs", "open", "settled"]
Step = Literal["release", "rerun", "reopen", "correct"]

# The steps that may be applied to many tubes of a group at once.
STEPS: dict[Group, tuple[Step, ...]] = {
    "held": ("release", "rerun"),
    "final": ("reopen", "rerun"),
    "reopened": ("rerun",),
    "rerun": (),
    "confirmed": ("release",),
    "differs": ("correct",),
    "open": ("rerun",),
    "settled": (),
}
DESCRIPTIONS: dict[Group, str] = {
    "held": "held only by the stop",
    "final": "reported before the stop was known",
    "reopened": "reopened",
    "rerun": "waiting for a rerun",
    "confirmed": "confirmed by a rerun",
    "differs": "contradicted by a rerun",
    "open": "open for a reason of its own",
    "settled": "dealt with",
}


class Listed(NamedTuple):
    """`run` is the tube's first run within the stop."""

    tube: Specimen
    run: Run
    group: Group


def listed(tube: Specimen, stop: Stop, suspect: Collection[str]) -> Listed:
    """`suspect` holds the ids of the runs within the stop."""
    first = next((run for run in tube.runs if run.id in suspect), tube.runs[0])
    return Listed(tube, first, _group(tube, stop, suspect))


def _group(tube: Specimen, stop: Stop, suspect: Collection[str]) -> Group:
    if tube.status == "cancelled":
        return "settled"
    if tube.status in ("final", "corrected"):
        return "final" if _depends_on(tube, stop, suspect) else "settled"
    if work.awaits_rerun(tube):
        return "rerun"
    if tube.identity or tube.training or work.awaits_call(tube):
        return "open"
    waiting, is_looked_back = work.undecided(tube), work.is_looked_back(tube)
    if (tube.reopened and not is_looked_back) or ((smear := tube.smear()) and smear.abnormal):
        return "open"
    if not waiting:
        return "reopened" if is_looked_back else "open"
    reasons = {flag.code for run in waiting for flag in run.assessment.flags if flag.action != "note"}
    reasons -= {"rerun.review_open", work.RELEASE_OFF.code}
    if not tube.reopened and reasons and reasons <= STOP_CODES and all(run.id in suspect for run in waiting):
        # A rerun on the stopped analyzer says nothing about a final.
        return "final" if tube.signed_report and _depends_on(tube, stop, suspect) else "held"
    rerun = waiting[0]
    if not tube.had_final or len(waiting) > 1 or rerun.id in suspect or rerun.by_counter:
        return "open"
    if not reasons:
        return "confirmed"
    return "differs" if all(code.startswith("rerun.disagrees.") for code in reasons) else "open"


def _depends_on(tube: Specimen, stop: Stop, suspect: Collection[str]) -> bool:
    """Whether its report has a number from the stop that neither a person nor a rerun has looked at since."""
    if any(event.at >= stop.began_at for event in tube.standing("verify", "correct")):
        return False
    latest = tube.runs[-1]
    repeated = latest.assessment.values if latest.id not in suspect and latest.decision == "release" else {}
    return any(
        run.id in suspect and repeated.get(name) is None for name, run in signing.signed_sources(tube).items()
    )


def is_in_doubt(tube: Specimen, state: State) -> bool:
    """Whether its report rests on a run since the last good state before its analyzer's latest stop."""
    for name in {ALL, *(run.device for run in tube.runs)}:
        if stop := analyzer_named(state, name).last_stop:
            suspect = [
                run.id
                for run in tube.runs
                if name in (ALL, run.device) and run.received_at <= (stop.ended_at or inf)
                if run.received_at >= stop.since.received_at or 0 < stop.since.at < run.at
            ]
            if _depends_on(tube, stop, suspect):
                return True
    return False


def action_for(step: Step, entry: Listed) -> tuple[str, dict[str, Any]]:
    """The tube action, with its fields, that carries out a bulk step. The tube's own rules still apply to it."""
    if step not in STEPS[entry.group]:
        raise UnusableInput(f"this tube is {DESCRIPTIONS[entry.group]}, so the bulk {step} leaves it out")
    if step == "correct":
        return "correct", {"run": entry.tube.runs[-1].id}
    if step == "reopen" and entry.tube.status == "hold":
        return "rerun", {}
    return "verify" if step == "release" else step, {}
