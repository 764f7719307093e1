"""The steps of the lifecycle that change a tube's or a run's ids. A person must verify the tube afterwards."""

from collections.abc import Iterable

from msgspec import structs

from hemogate.pipelines.flags import strictest
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import lifecycle, release, reports, signing, work
from hemogate.pipelines.specimens.identity import MAX_RUNS, is_unread
from hemogate.pipelines.specimens.lifecycle import Limits, settle
from hemogate.pipelines.specimens.marks import marks_of
from hemogate.pipelines.specimens.record import LABELS, Event, Report, Run, Specimen
from hemogate.pipelines.specimens.settings import SpecimenSettings

_IDS = ("sample_id", "patient_id", "patient_authority")
_PARTICULARS = ("age_years", "birth_date", "sex", "ward")


def assign(specimen: Specimen, entry: Event, ids: Specimen, limits: Limits) -> list[Report]:
    """Give the tube the sample id and the patient of `ids`. `limits` are that patient's."""
    sent = _change_ids(specimen, entry, ids, limits)
    specimen.sample_id = ids.sample_id
    if not specimen.reported:
        return settle(specimen, entry.at)
    # It has not been compared with this patient's earlier counts.
    specimen.reopened = "The id was assigned by a person"
    return sent + settle(specimen, entry.at, reports.preliminary(specimen, entry.id, entry.at))


def merge(
    specimen: Specimen, entry: Event, into: Specimen, limits: Limits, settings: SpecimenSettings
) -> list[Report]:
    """Assign an id that already has a tube: the runs, labels and calls become that tube's."""
    if specimen.sample_id == into.sample_id and specimen.report and specimen.report.status != "cancelled":
        raise UnusableInput(
            "another tube has these ids, and this one has already been reported; cancel one of the two"
        )
    if specimen.standing("verify", "correct", "cancel"):
        raise UnusableInput(
            "a person has signed for this tube, so it cannot be merged; cancel one of the two"
        )
    if len(into.runs) + len(specimen.runs) > MAX_RUNS:
        raise UnusableInput(f"the tube with this id would have more than {MAX_RUNS} runs")
    sent = _change_ids(specimen, entry, into, limits)
    moved = [event for event in specimen.events if event.kind in (*LABELS, "refer", "answer", "acknowledge")]
    runs, specimen.runs, specimen.reopened, specimen.order = specimen.runs, [], None, None
    specimen.on_smear = None
    specimen.events = [event for event in specimen.events if event not in moved]
    specimen.events.append(Event(entry.id, "cancel", entry.author, entry.at, reason=f"Merged into {into.id}"))
    settle(specimen, entry.at)
    into.reopened = "A run was assigned to this tube by a person" if into.reported else None
    for run in into.runs:
        run.person = run.person or into.person
    for run in runs:
        sent += lifecycle.add_run(into, run, entry.at, settings)
    into.events += [structs.replace(event, revision=into.revision + 1) for event in (*moved, entry)]
    settle(into, entry.at)
    return sent


def split(
    specimen: Specimen, entry: Event, run: Run, new_id: str, settings: SpecimenSettings
) -> tuple[Specimen, list[Report]]:
    """Take a run out of its tube, into a record of its own that is yet to be assigned."""
    lifecycle.check_reportable(specimen)
    if any(source is run for source in signing.signed_sources(specimen).values()):
        raise UnusableInput("this run is in the tube's report; report another `run` first")
    own = Specimen(
        new_id, specimen.kind, specimen.sample_id, run.at, entry.at, specimen.simulated, runs=[run]
    )
    own.isolated, own.identity = specimen.isolated, list(specimen.identity)
    own.person = run.person or specimen.person
    own.events = [event for event in specimen.events if _is_about(event, run, specimen)]
    # A call about several runs does not say whose values were read out.
    _void_calls(
        call for call in specimen.standing("acknowledge") if run.id in call.runs and call not in own.events
    )
    specimen.events = [event for event in specimen.events if event not in own.events]
    specimen.runs = rest = [other for other in specimen.runs if other is not run]
    specimen.on_smear = None
    specimen.at, specimen.person = rest[0].at, rest[0].person or specimen.person
    for at, other in enumerate(rest):
        other.replaced &= any(release.replaces(later, other, settings) for later in rest[at + 1 :])
        other.needs_call = bool(other.criticals)
        lifecycle.take_patient(specimen, other.person or specimen.person)
    run.assessment.flags = release.as_first_run(run.assessment.flags)
    run.replaced, run.needs_call, run.needs_decision = False, bool(run.criticals), True
    note = Event(f"{entry.id}-moved", "assign", entry.author, entry.at, via=entry.via, run=run.id)
    note.reason = "A run was moved to another tube"
    lifecycle.record(specimen, note)
    report = None
    if specimen.reported:
        specimen.reopened, report = note.reason, reports.preliminary(specimen, note.id, entry.at)
        is_silent = specimen.identity or not any(
            other.assessment.values for other in release.usable(specimen)
        )
        if is_silent and specimen.report and specimen.report.status == "preliminary":
            # It may hold the run's values, and no other can be sent in its place.
            report = reports.taken_back(specimen, "cancelled", note)
    return own, settle(specimen, entry.at, report)


def _is_about(event: Event, run: Run, specimen: Specimen) -> bool:
    """Whether a label or a call is this run's, and no other's of the tube."""
    if event.kind not in (*LABELS, "acknowledge"):
        return False
    others = {other.person.patient_id for other in specimen.runs if other is not run and other.person}
    names_it = event.patient_id is not None and event.patient_id not in others
    return event.runs == [run.id] or (run.id in event.runs and names_it)


def _void_calls(calls: Iterable[Event]) -> None:
    """The calls stay in the trail, but no longer cover any critical value."""
    for call in calls:
        call.runs, call.called = [], {}


def _change_ids(specimen: Specimen, entry: Event, ids: Specimen, limits: Limits) -> list[Report]:
    """A report that went out under wrong ids is cancelled, and the tube then counts as having had no final."""
    lifecycle.check_reportable(specimen)
    entry.before, entry.after = ({name: getattr(each, name) for name in _IDS} for each in (specimen, ids))
    if entry.before == entry.after and not specimen.identity and ids.order is specimen.order:
        raise UnusableInput("the tube already has these ids")
    wrong = {name for name, old in entry.before.items() if old is not None and old != entry.after[name]}
    report = None
    if wrong:
        entry.reason = entry.reason or ("Reported under a wrong id" if specimen.report else None)
        report = reports.taken_back(specimen, "cancelled", entry)
        specimen.had_final = specimen.corrected = False
    # A call was about the patient or, with none, the sample id. It no longer counts if that was wrong or unread.
    keeps_patient = specimen.patient_id is not None and not wrong - {"sample_id"}
    is_anothers = not keeps_patient and (bool(wrong) or is_unread(specimen.sample_id))
    lifecycle.record(specimen, entry)
    is_alike = all(getattr(specimen, name) == getattr(ids, name) for name in _PARTICULARS)
    specimen.person, specimen.order = ids.person, ids.order
    if is_anothers:
        _void_calls(specimen.standing("acknowledge"))
        specimen.on_smear = None
    signed = {run.id for run in signing.signed_sources(specimen).values()}
    passed_over = work.answered_by(specimen, "verify", "correct") - signed
    for run in specimen.runs:
        run.person = ids.person
        flags = [flag for flag in run.assessment.flags if flag not in specimen.identity]
        if is_anothers:
            flags = [structs.replace(flag, called_before=False) for flag in flags if not flag.is_of_history]
        judged, known = limits(run.assessment.values | run.assessment.withheld), {flag.code for flag in flags}
        new = [flag for flag in judged.flags if flag.code not in known]
        run.assessment.flags = flags = new + flags
        if not is_alike:
            # An analyzer chose its ranges for the patient whom it was told of.
            run.assessment.ranges = judged.ranges
        run.assessment.marks = marks_of(run.assessment.values, run.assessment.ranges, flags)
        run.decision = strictest(flags)
        if is_anothers or new:
            run.needs_call = bool(run.criticals) and run.id not in passed_over
    specimen.identity = []
    return lifecycle.send(specimen, report)
