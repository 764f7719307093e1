"""Keeping a patient's history in line with the record of each of their tubes."""

from operator import attrgetter

from hemogate.pipelines.cbc.history import HISTORY, Called, History, Reasons
from hemogate.pipelines.cbc.repeats import requeue_uncovered
from hemogate.pipelines.specimens.differential import finding_of
from hemogate.pipelines.specimens.marks import CRITICAL
from hemogate.pipelines.specimens.record import Specimen, Values
from hemogate.pipelines.specimens.release import usable
from hemogate.pipelines.state import State

_measured_at = attrgetter("measured_at")


def remember(specimen: Specimen, state: State, reasons: Reasons, former_patient: str | None = None) -> None:
    """`reasons` are those for which a new run has gone to review."""
    patient = specimen.patient_key
    counts = patient and not specimen.identity and specimen.status != "cancelled"
    if former_patient and former_patient != patient:
        _forget(specimen, state, former_patient)
    if patient and not counts:
        _forget(specimen, state, patient)
    if not (patient and counts and any(map(_measured_at, specimen.runs))):
        return
    values, history = _standing_values(specimen), state.get(HISTORY, patient)
    calls = _calls(specimen)
    if history is None and not (values or calls):
        return
    history = history or History()
    history.set_values(specimen.id, specimen.at, values, critical := _standing_criticals(specimen))
    history.add_review(specimen.id, specimen.at, reasons)
    if calls or history.calls:
        before = history.calls
        history.set_calls(specimen.id, calls)
        requeue_uncovered(specimen, patient, before, history.calls, state, critical)
    if specimen.ever_labelled:
        smear = specimen.smear()
        history.set_smear(specimen.id, smear.abnormal if smear else None)
    state.put(HISTORY, patient, history, subject=patient, touched_at=specimen.touched_at)


def _forget(specimen: Specimen, state: State, patient: str) -> None:
    if history := state.get(HISTORY, patient):
        before = history.calls
        history.forget(specimen.id)
        requeue_uncovered(specimen, patient, before, history.calls, state)
        state.put(HISTORY, patient, history, subject=patient, touched_at=specimen.touched_at)


def _calls(specimen: Specimen) -> list[Called]:
    """The tube's calls that stand, without any smear finding that has since been taken back."""
    found = []
    for call in specimen.events:
        if call.called and not call.withdrawn:
            stand = {flag.code for flag in specimen.smear_criticals}
            told = {
                code: value for code, value in call.called.items() if code in stand or not finding_of(code)
            }
            found.append(Called(specimen.at, specimen.id, told, call.author, call.told or "", specimen.ward))
    return found


def _standing_criticals(specimen: Specimen) -> tuple[str, ...]:
    marks: dict[str, str] = {}
    if report := specimen.signed_report:
        marks = report.marks
    elif any(run.criticals for run in specimen.runs):
        for run in usable(specimen):
            marks |= {name: run.assessment.marks.get(name, "") for name in run.assessment.values}
    return tuple(name for name, mark in marks.items() if mark in CRITICAL) if marks else ()


def _standing_values(specimen: Specimen) -> Values:
    """What was signed or, until then, each test's latest sound value."""
    if report := specimen.signed_report:
        return report.values
    values: Values = {}
    for run in usable(specimen):
        if run.decision != "hold":
            doubtful = {
                flag.analyte for flag in run.assessment.flags if flag.code.startswith("check.doubtful.")
            }
            own = run.assessment.values
            if doubtful or None in own.values():
                own = {
                    name: value for name, value in own.items() if value is not None and name not in doubtful
                }
            values |= own
    return values
