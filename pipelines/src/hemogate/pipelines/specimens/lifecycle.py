"""The tube's state machine. Each step changes one record, and returns the reports to send.

These rules hold, whatever the order of the steps:

- A tube has at most one final report under its ids. After that, only a corrected or a cancelled one goes out.
- Nothing is signed while a hold, a review or a critical value is open.
- A label verifies nothing.
- Nothing is reported under an id that is in doubt.

`assignment` has the steps that change its ids, `ordering` those that follow the LIS, and `slide_steps` those at the
microscope. A step that refuses raises `UnusableInput`, and its caller discards the record.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import (
    cross_checks,
    differential,
    microscopy,
    panels,
    release,
    reports,
    signing,
    work,
)
from hemogate.pipelines.specimens.differential import finding_of
from hemogate.pipelines.specimens.identity import ROUNDING_SECONDS, lag
from hemogate.pipelines.specimens.marks import changed_marks, marks_of
from hemogate.pipelines.specimens.record import (
    AUTO,
    LABELS,
    WITHDRAWABLE,
    Assessment,
    Event,
    Person,
    Report,
    Run,
    Slide,
    Specimen,
    Values,
)
from hemogate.pipelines.specimens.settings import SpecimenSettings

MAX_EVENTS = 200
# It is stored in `Specimen.reopened`, and `withdraw` matches on its wording.
_LATE_SMEAR = "A smear was entered after the final report"

# The critical values among these, and their ranges, by the limits for the tube's patient.
Limits = Callable[[Values], Assessment]


class Checks(NamedTuple):
    """What a report must pass to be signed."""

    limits: Limits
    # It may refuse a run, and is told whether the LIS already has its number as final.
    analyzer: Callable[[Run, bool], None]
    contradictions: cross_checks.Contradictions
    refuse_contradictions: bool
    # Those of a smear's findings that are called.
    findings: Callable[[list[str]], list[Flag]]


def add_run(
    specimen: Specimen, run: Run, now: float, settings: SpecimenSettings, labels: Sequence[Event] = ()
) -> list[Report]:
    """`labels` are the tube's, and came before this run."""
    if specimen.runs:
        for earlier in work.undecided(specimen):
            earlier.replaced = release.replaces(run, earlier, settings)
    release.decide(specimen, run, labels, settings)
    run.revision = specimen.revision + 1
    specimen.runs.append(run)
    report = None
    if specimen.reported and run.needs_decision:
        report = reports.preliminary(specimen, run.id, now)
    elif specimen.reported and (report := reports.automatic(specimen, run, now)):
        event = Event(
            run.id, "autoverify", AUTO, now, [run.id], run.revision, run=None if report.added else run.id
        )
        if report.added:
            known = specimen.report.added if specimen.report else ()
            event.sources = {name: run.id for name in report.added if name not in known}
        specimen.events.append(event)
    sent = settle(specimen, now, report)
    for label in labels:
        add_label(specimen, label, now)
    return sent


def take_first_run(ordered: Specimen, sent: Specimen, *, in_doubt: bool) -> None:
    """`sent` is what the run says of its tube. If its identity is in doubt, nothing is taken from the order."""
    ordered.at = sent.at
    if in_doubt:
        ordered.person = sent.person
    else:
        take_patient(ordered, sent.person)


def take_patient(specimen: Specimen, sent: Person) -> None:
    """Take what a further run says of the tube's patient. The matcher has found that it is no other's."""
    for run in specimen.runs:
        run.person = run.person or specimen.person
    specimen.patient_id = specimen.patient_id or sent.patient_id
    specimen.patient_authority = specimen.patient_authority or sent.patient_authority
    specimen.patient_key = specimen.patient_key or sent.patient_key
    specimen.birth_date, specimen.sex = sent.birth_date or specimen.birth_date, sent.sex or specimen.sex
    specimen.age_years = specimen.age_years if sent.age_years is None else sent.age_years
    specimen.ward = sent.ward or specimen.ward


def hold_identity(specimen: Specimen, flag: Flag) -> None:
    if all(known.code != flag.code for known in specimen.identity):
        specimen.identity.append(flag)


def add_label(specimen: Specimen, label: Event, now: float, *, saw_all: bool = False) -> None:
    """A label covers the run that it names and those before it. A later run may need another review."""
    named = specimen.run(label.result_id) if label.result_id else None
    # A clinician's verdict is not the serum test that the review asks for.
    if label.kind == "smear" or label.bilirubin_mg_dl is not None:
        label.runs = [
            run.id
            for run in specimen.runs
            if saw_all or (named and run.at <= named.at) or lag(label, run) >= -ROUNDING_SECONDS
        ]
    before, counted = specimen.smear(), specimen.differential()
    is_persons_normal = saw_all and label.abnormal is False and label.slide is None
    if is_persons_normal and counted and counted.slide and differential.findings(counted.slide):
        raise UnusableInput("the manual differential is abnormal; change or withdraw it first")
    label.on_record = saw_all
    record(specimen, label)
    if label is specimen.smear() and specimen.had_final and not work.is_cancelled(specimen):
        found = (before.abnormal, before.findings) if before else (False, [])
        if found != (label.abnormal, label.findings) and (label.abnormal or found[0]):
            specimen.reopened = specimen.reopened or _LATE_SMEAR
    settle(specimen, now)


def acknowledge(specimen: Specimen, entry: Event) -> list[Report]:
    if not work.awaits_call(specimen):
        raise UnusableInput("this tube has no critical value that waits to be acknowledged")
    _record_call(specimen, entry, work.uncalled(specimen), work.untold(specimen))
    return settle(specimen, entry.at)


def _record_call(specimen: Specimen, entry: Event, runs: list[Run], others: list[Flag]) -> None:
    entry.runs = [run.id for run in runs]
    entry.called = {flag.code: flag.value for flag in (*(f for run in runs for f in run.criticals), *others)}
    record(specimen, entry)


def resolve(specimen: Specimen, entry: Event) -> list[Report]:
    check_reportable(specimen)
    resolved = work.answered_by(specimen, "resolve")
    if specimen.identity:
        raise UnusableInput("an identity hold ends when the id is assigned, or the tube is cancelled")
    runs = [run.id for run in work.undecided(specimen) if run.id not in resolved]
    if specimen.runs and panels.overdue_from(specimen) is not None:
        entry.tests = panels.awaited(specimen)
    elif not runs:
        raise UnusableInput("this tube is not waiting to be resolved")
    entry.runs = runs
    record(specimen, entry)
    return settle(specimen, entry.at)


def sign(
    specimen: Specimen, entry: Event, call: Event | None, checks: Checks, settings: SpecimenSettings
) -> list[Report]:
    """Verify or correct. `call` is one made in the same step."""
    is_open = _check_signing(specimen, entry)
    run, last = signing.pick_run(specimen, entry, settings), specimen.report
    sources, before = signing.sources_for(specimen, run, settings), signing.signed_sources(specimen)
    for name, source in sources.items():
        is_signed = before.get(name) is source
        stands = is_signed and specimen.signed_report is not None
        if is_open or not stands:
            checks.analyzer(source, stands)
        if is_signed:
            continue
        if not entry.reason and (source.decision == "hold" if source is run else signing.has_fault(source)):
            raise UnusableInput("a run is held; give a `reason` for reporting it")
    entry.run, entry.runs = run.id, [each.id for each in specimen.runs]
    entry.sources = {name: source.id for name, source in sources.items() if source is not run}
    report = signing.signed(specimen, run, sources, entry, settings)
    _cross_check(report, signing.values_of(sources), checks)
    judged, estimated = (
        checks.limits(report.values),
        microscopy.estimate_criticals(report.slide, checks.limits),
    )
    critical = judged.flags
    # An earlier tube's call that covered a finding may have been withdrawn since, so check again.
    unreported = [
        finding_of(flag.code) or ""
        for flag in specimen.smear_criticals
        if finding_of(flag.code) not in differential.reported_findings(last)
    ]
    slide = entry.slide or Slide()
    typed = [*entry.morphology, *slide.comments, *filter(None, [entry.comment])]
    seen = checks.findings([*differential.findings(slide), *typed, *unreported])
    new = work.untold_of_smear(specimen) + [
        flag for flag in (*critical, *estimated, *seen) if not release.was_called(specimen, flag, settings)
    ]
    if (uncalled := work.uncalled(specimen)) or new:
        if call is None:
            what = (new or uncalled[0].criticals)[0].message
            raise UnusableInput(f"{what}, and nobody has been told; acknowledge it, or say who was `told`")
        _record_call(specimen, call, uncalled, new)
    specimen.entered_criticals = [flag for flag in critical if flag.analyte in report.entered] + estimated
    report.estimate_mark = marks_of({}, {}, estimated).get("plt", "")
    report.ranges = judged.ranges | report.ranges
    report.marks |= marks_of(report.values, report.ranges, critical)
    report.calls, report.called_and_gone = (
        signing.calls_of(specimen),
        signing.called_and_gone(specimen, report),
    )
    report.amended = changed_marks(last, report) if last and last.signed else []
    unchanged = last is not None and signing.same_content(last, report) and not report.amended
    if unchanged and not is_open:
        raise UnusableInput("this would change nothing in the report")
    # Once a person verifies a panel without one of its tests, the tube stops waiting for that test.
    entry.tests = panels.lacking(specimen.order, report.values) if entry.kind == "verify" else []
    record(specimen, entry)
    specimen.reopened = None
    specimen.corrected |= specimen.had_final and not unchanged
    return settle(specimen, entry.at, None if unchanged else report)


def _cross_check(report: Report, measured: Values, checks: Checks) -> None:
    found = cross_checks.conflicts(report, measured, checks.contradictions)
    if found and checks.refuse_contradictions:
        raise UnusableInput(f"the values contradict each other: {'; '.join(found)}")
    report.contradictions = list(found)
    report.marks |= {name: "A" for names in found.values() for name in names}


def check_reportable(specimen: Specimen) -> None:
    if specimen.training:
        raise UnusableInput("a training or debugging run is never reported; cancel it")
    if specimen.status == "cancelled":
        raise UnusableInput("this tube is cancelled; withdraw the cancellation first")


def _check_signing(specimen: Specimen, entry: Event) -> bool:
    """Returns whether the tube was waiting for a person."""
    if not specimen.reported:
        raise UnusableInput("only a blood count is verified; resolve this one")
    check_reportable(specimen)
    if not specimen.runs:
        raise UnusableInput("this tube has not been run yet")
    if specimen.identity:
        raise UnusableInput("this tube's identity is in doubt; assign its id first")
    is_open = specimen.status in ("review", "hold")
    if entry.kind == "verify" and not is_open:
        raise UnusableInput("this tube is already final; a change is a correction")
    if entry.kind == "correct" and not specimen.had_final:
        raise UnusableInput("this tube has no final report to correct; verify it")
    return is_open


def reopen(specimen: Specimen, entry: Event) -> list[Report]:
    """Reopen a final, or mark any tube for a rerun. Nothing is sent until a person has decided."""
    if not (specimen.reported and specimen.runs):
        raise UnusableInput("only a blood count is reopened or marked for a rerun")
    check_reportable(specimen)
    is_final = specimen.status in ("final", "corrected")
    if entry.kind == "reopen" and not is_final:
        raise UnusableInput("this tube is already open")
    if work.awaits_rerun(specimen):
        raise UnusableInput("this tube is already marked for a rerun")
    if is_final:
        specimen.reopened = work.REOPENED
    entry.runs = [run.id for run in specimen.runs]
    record(specimen, entry)
    return settle(specimen, entry.at)


def cancel(specimen: Specimen, entry: Event) -> list[Report]:
    if specimen.status == "cancelled":
        raise UnusableInput("this tube is already cancelled")
    report = reports.taken_back(specimen, "cancelled", entry)
    entry.runs = [run.id for run in specimen.runs]
    record(specimen, entry)
    specimen.reopened = None
    return settle(specimen, entry.at, report)


def withdraw(specimen: Specimen, entry: Event) -> list[Report]:
    """The event stays in the trail, and no longer counts. A report that relied on it must be verified again."""
    wanted = [event for event in specimen.events if event.id == entry.entry]
    if (
        not wanted
        or wanted[-1].kind not in (*WITHDRAWABLE, "assign")
        or not (specimen.runs or specimen.order)
    ):
        raise UnusableInput("this tube has no such entry that can be withdrawn")
    event, report = wanted[-1], None
    if event.withdrawn:
        raise UnusableInput("that entry is already withdrawn")
    if event.kind == "assign":
        raise UnusableInput(
            "an assignment cannot be withdrawn; assign the right id, to the tube or to one `run`"
        )
    decisions = specimen.standing(*work.DECISIONS)
    if event.kind in work.DECISIONS:
        by_people = [each for each in decisions if each.kind != "autoverify"]
        if event is not by_people[-1]:
            raise UnusableInput("a later decision has replaced that one")
        if event.kind != "cancel":
            report = reports.taken_back(specimen, "corrected", entry)
            specimen.entered_criticals = [
                flag for flag in specimen.entered_criticals if flag.analyte not in event.values
            ]
    later = specimen.events[specimen.events.index(event) :]
    relied_on = event.kind in ("smear", "acknowledge") and any(
        each.kind in ("verify", "correct") for each in later
    )
    if last := specimen.signed_report:
        relied_on |= (event.kind == "refer" and last.referred) or (
            event.kind == "answer" and bool(last.answer)
        )
    if (
        specimen.reported
        and specimen.runs
        and (event.kind in work.DECISIONS or (relied_on and specimen.status != "cancelled"))
    ):
        specimen.reopened = "An entry was withdrawn"
    event.withdrawn = True
    if event.slide:
        specimen.on_smear = None
    if event.kind == "acknowledge":
        # A rerun that agreed with the call needed none of its own.
        for run in specimen.runs:
            run.needs_call |= any(flag.code in event.called for flag in run.criticals)
    signed_at = max((each.revision for each in decisions), default=0)
    if specimen.reopened in (_LATE_SMEAR, work.COUNTED) and all(
        each.revision < signed_at for each in specimen.standing("smear", "answer")
    ):
        specimen.reopened = None
    record(specimen, entry)
    if event.kind == "cancel" and specimen.reported:
        report = reports.preliminary(specimen, entry.id, entry.at)
    return settle(specimen, entry.at, report)


def record(specimen: Specimen, event: Event) -> None:
    """Labels have a limit of their own, so that a digital microscope cannot use up a tube's entries."""
    alike = sum((each.kind in LABELS) == (event.kind in LABELS) for each in specimen.events)
    if alike >= MAX_EVENTS and event.kind not in ("acknowledge", "cancel"):
        raise UnusableInput(f"this tube already has its limit of {MAX_EVENTS} entries")
    note(specimen, event)


def note(specimen: Specimen, event: Event) -> None:
    """Add an event without checking the limit. The LIS's updates apply to all of a patient's tubes."""
    event.revision = specimen.revision + 1
    specimen.events.append(event)


def send(specimen: Specimen, report: Report | None) -> list[Report]:
    if report is None:
        return []
    specimen.report = report
    specimen.had_final |= report.status == "final"
    return [report]


def settle(specimen: Specimen, now: float, report: Report | None = None) -> list[Report]:
    """End a step: make the report the tube's latest, and work out what is open."""
    sent = send(specimen, report)
    specimen.revision += 1
    specimen.touched_at = now
    if specimen.queue is None:
        specimen.queued_at = now
    if len(specimen.runs) == 1 and report is not None and report.verified_by == AUTO:
        specimen.status, specimen.queue = "final", None
    else:
        specimen.status, specimen.queue = work.status_and_queue(specimen)
    return sent


def changes_since(specimen: Specimen, revision: int) -> str:
    """What to tell the author of an action on an older revision."""
    steps = [(run.revision, f"a run on {run.device}") for run in specimen.runs]
    for each in specimen.events:
        found = ", ".join(differential.finding_labels(each.findings))
        steps.append((each.revision, f"{each.kind} by {each.author}" + f" ({found})" * bool(found)))
    changes = [text for made, text in sorted(steps, key=lambda step: step[0]) if made > revision][-10:]
    since = "; ".join(changes or (flag.message for flag in specimen.identity))
    moved = f"this tube has changed since revision {revision}, and its status is {specimen.status}"
    return f"{moved}. The latest changes: {since}" if since else moved
