"""What a tube's page says in words: whose it is, what to do next, and its risk score."""

from collections.abc import Mapping, Sequence
from typing import Any

from hemogate.pipelines.analytes import CATALOGUE
from hemogate.pipelines.specimens import referral, work
from hemogate.pipelines.specimens.record import Order, Specimen

_BY_MARK = {"LL": "critically low", "L": "below its range", "H": "above its range", "HH": "critically high"}


def written_name(order: Order | None) -> str:
    return ", ".join(filter(None, (order.patient_name or [])[:2])) if order else ""


def patient_name(tube: Specimen, earlier: Sequence[Specimen]) -> str:
    """From its order, or else from the patient's latest. No name is given to a tube whose identity is in doubt."""
    named = (
        written_name(each.order)
        for each in (tube, *earlier)
        if each.order and not each.identity and each.order.patient_id == tube.patient_id
    )
    return "" if tube.identity else next(filter(None, named), "")


def ward_of(tube: Specimen) -> str | None:
    """The ward to call. The order's comes first, since the LIS knows when a patient has moved."""
    return (tube.order.ward if tube.order and not tube.identity else None) or tube.ward


def next_step(tube: Specimen) -> str | None:
    """None where nothing waits for a person."""
    if tube.queue == "critical":
        ward = "" if tube.identity else ward_of(tube)
        whom = f"ward {ward}" if ward else "the doctor"
        return f"{'Find out whose tube this is, and call' if tube.identity else 'Call'} {whom} about the critical value"
    referred = referral.open_referral(tube)
    if tube.queue is None:
        return "A pathologist is to answer" if referred else None
    if tube.training:
        return "Cancel this training run"
    if tube.identity:
        return "Check the label, and assign the ids"
    if not tube.reported:
        return "Follow the advice below, and say what was done"
    if tube.queue == "hold" or work.awaits_rerun(tube):
        return "Check the tube, and run it again"
    if any(
        flag.code.startswith("rerun.disagrees.")
        for run in work.undecided(tube)
        for flag in run.assessment.flags
    ):
        return "Compare the runs, and verify the one to report"
    if referred:
        return "A pathologist is to answer. The count can be verified meanwhile"
    return "Review the count, usually with a smear" if tube.queue == "review" else "Verify the report"


def risk_in_words(tube: Specimen, answers: Sequence[Mapping[str, Any]]) -> str | None:
    """Of the run that was reported, or else the latest. None if it has no score."""
    if not tube.runs:
        return None
    run = (tube.signed_report and tube.run(tube.signed_report.run)) or tube.runs[-1]
    number = tube.runs.index(run)
    # An answer of format 1 has no marks, and its score measured the distance from the site's mean, not from health.
    if "marks" not in answers[number]:
        return None
    risk, of_run = answers[number].get("risk") or {}, f" in run {number + 1}" * (len(tube.runs) > 1)
    if (score := risk.get("score")) is None or (analyte := CATALOGUE.get(risk.get("driver") or "")) is None:
        return None
    if where := _BY_MARK.get(run.assessment.marks.get(risk["driver"], "")):
        return f"{abs(score):.0f} of 100{of_run}, because {analyte.label} is {where}"
    side = "low" if score < 0 else "high"
    return f"{abs(score):.0f} of 100{of_run}. {analyte.label} stands out most, on the {side} side"
