"""What a tube reports: before it is verified, on automatic release, and when it is taken back."""

from collections.abc import Collection, Iterable
from typing import TypeVar

from msgspec import structs

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.specimens import differential, panels, referral
from hemogate.pipelines.specimens.marks import CRITICAL, changed_marks, marks_of, reported_marks
from hemogate.pipelines.specimens.record import (
    AUTO,
    EXTRA,
    Assessment,
    Call,
    Event,
    Ranges,
    Report,
    ReportStatus,
    Run,
    Specimen,
    Values,
)
from hemogate.pipelines.specimens.release import usable

T = TypeVar("T")


def draft(specimen: Specimen, run: Run, status: ReportStatus, cause: str, now: float) -> Report:
    """The tube's next version, with the run's values. `cause` is the id of the input that leads to it."""
    version = specimen.report.version + 1 if specimen.report else 1
    # A tube's id ends with the first 16 characters of its first input's id.
    is_first = version == 1 and specimen.id.endswith(cause[:16])
    assessment = run.assessment
    report = Report(
        cause[:20] if is_first else f"{specimen.id[8:]}{version:04x}", specimen.id, version, status, now,
        specimen.sample_id, specimen.patient_id, run.id, run.device, run.measured_at, assessment.values,
        patient_authority=specimen.patient_authority, extras=assessment.extras, simulated=specimen.simulated,
        isolated=specimen.isolated, ranges=assessment.ranges, marks=assessment.marks,
        collected_at=specimen.collected_at,
    )  # fmt: skip
    if order := specimen.order:
        report.order, report.collected_at = order, order.collected_at or specimen.collected_at
    if assessment.flags:
        report.flags, report.marks = _texts(assessment.flags, assessment.withheld), reported_marks(assessment)
    return report


def _only(table: dict[str, T], names: Iterable[str]) -> dict[str, T]:
    return {name: table[name] for name in names if name in table}


def _texts(flags: Iterable[Flag], kept_back: Collection[str]) -> list[str]:
    """A rule's message would give away a number that is kept back."""
    texts = (
        f"{flag.code}: {ANALYTES[flag.analyte].label} is kept back"
        if flag.rule and flag.analyte and flag.analyte in kept_back
        else f"{flag.code}: {flag.message}"
        for flag in flags
        if not flag.waived
    )
    return list(dict.fromkeys(texts))


def preliminary(specimen: Specimen, cause: str, now: float) -> Report | None:
    """The first number of each test, unless a later one is critical. None if that is what was last sent."""
    runs = usable(specimen)
    if specimen.had_final or specimen.identity or not any(run.assessment.values for run in runs):
        return None
    if panels.is_cancelled(specimen.order):
        return None
    if specimen.standing("verify", "correct"):
        # Under a new id, the analyzer's values would stand in for what a person has signed.
        return None
    report = draft(specimen, runs[0], "preliminary", cause, now)
    values: Values = {}
    marks: dict[str, str] = {}
    ranges: Ranges = {}
    pending: set[str] = set()
    for run in runs:
        assessment, own_marks = run.assessment, reported_marks(run.assessment)
        pending.update(assessment.pending)
        own = assessment.values | dict.fromkeys(assessment.values.keys() & assessment.pending)
        for name in own.keys() & values.keys():
            turns_critical = own_marks.get(name) in CRITICAL and marks.get(name) not in CRITICAL
            if values[name] is not None and not (turns_critical and own[name] is not None):
                del own[name]
            else:
                marks.pop(name, None)
        values |= own
        ranges |= (
            assessment.ranges if own.keys() >= assessment.ranges.keys() else _only(assessment.ranges, own)
        )
        for name, mark in own_marks.items():
            # A mark would give away a value that is pending.
            if name in own and not (own[name] is None and mark in ("L", "H")):
                marks[name] = mark
    report.values, report.ranges, report.marks = values, ranges, _only(marks, values)
    if pending:
        report.pending = [name for name, value in values.items() if value is None and name in pending]
    kept_back = pending.union(*(run.assessment.withheld for run in runs))
    report.flags = _texts((flag for run in runs for flag in run.assessment.flags), kept_back)
    if runs[0].decision == "hold":
        report.extras = None
    last = specimen.report
    repeats = last and all(
        getattr(last, name) == getattr(report, name) for name in ("status", "values", "marks", "patient_id")
    )
    return None if last and repeats and answers_the_order(specimen, last) else report


def answers_the_order(specimen: Specimen, report: Report) -> bool:
    """Whether the report went out under every ordered panel that its values belong to."""
    return panels.answered(specimen.order, report.values) <= panels.answered(report.order, report.values)


def resent(specimen: Specimen, last: Report, entry: Event) -> Report | None:
    """The signed values, with the ranges of the patient who is now known. None if the LIS would learn nothing."""
    run = specimen.run(last.run) or specimen.runs[0]
    fresh = draft(specimen, run, "corrected", entry.id, entry.at)
    ranges = last.ranges | _only(fresh.ranges, last.values)
    marks = {name: mark for name, mark in last.marks.items() if mark not in ("L", "H")}
    critical = {name: mark for name, mark in marks.items() if mark in CRITICAL}
    report = _following(last, fresh)
    report.ranges, report.marks = ranges, marks | marks_of(last.values, ranges, ()) | critical
    report.amended, is_filed = changed_marks(last, report), answers_the_order(specimen, last)
    cause = "with the ranges of the patient as the LIS now has them" if is_filed else "under its order"
    report.reason = f"Sent again {cause}. No value has changed"
    return report if report.amended or not is_filed else None


def with_answer(specimen: Specimen, last: Report, entry: Event) -> Report:
    """The signed results, with the pathologist's latest answer."""
    fresh = draft(specimen, specimen.run(last.run) or specimen.runs[0], "corrected", entry.id, entry.at)
    return structs.replace(
        _following(last, fresh), referred=False, answer=referral.answer_of(specimen),
        changed=["interpretation"] if last.answer else [],
        reason=f"The pathologist's answer was {'changed' if last.answer else 'added'}. No value has changed",
    )  # fmt: skip


def with_calls(specimen: Specimen, last: Report, entry: Event, calls: list[Call]) -> Report:
    """The signed results, with the calls as they were amended."""
    fresh = draft(specimen, specimen.run(last.run) or specimen.runs[0], "corrected", entry.id, entry.at)
    reason = f"The record of a call was amended by {entry.author}. No value has changed"
    return structs.replace(_following(last, fresh), calls=calls, reason=reason)


def _following(last: Report, fresh: Report) -> Report:
    """The last report's results, as the tube's next version."""
    own = ("id", "version", "status", "made_at", "patient_id", "patient_authority", "order", "collected_at")
    return structs.replace(
        last, changed=[], amended=[], retracted=[], **{name: getattr(fresh, name) for name in own}
    )


def automatic(specimen: Specimen, run: Run, now: float) -> Report | None:
    """For a released run: the final, or else the tests that it adds to the final."""
    if (last := specimen.signed_report) is None:
        report = draft(specimen, run, "corrected" if specimen.had_final else "final", run.id, now)
        report.verified_by = AUTO
        return report
    counted = differential.replacing(last.slide, run.assessment.values) if last.slide else {}
    added = {
        name: value
        for name, value in run.assessment.values.items()
        if value is not None
        and last.values.get(name) is None
        and name not in last.entered
        and name not in counted
    }
    new = {
        name: extra
        for name, extra in (run.assessment.extras or {}).items()
        if name not in (last.extras or ())
    }
    if not (added or new):
        return None
    fresh = draft(specimen, run, "corrected", run.id, now)
    return structs.replace(
        _following(last, fresh), values=last.values | added,
        added=[*last.added, *added, *(EXTRA + name for name in new)], extras=(last.extras or {}) | new or None,
        ranges=last.ranges | _only(fresh.ranges, added), marks=last.marks | _only(fresh.marks, added),
        reason="A rerun added tests, which were released automatically",
    )  # fmt: skip


def taken_back(specimen: Specimen, status: ReportStatus, entry: Event) -> Report | None:
    """A cancellation, or a correction that leaves no value standing. None if the LIS needs no notice."""
    last = specimen.report
    if (last and last.status == "cancelled") or (last is None and not _is_awaited(specimen, entry)):
        return None
    if last is None or not specimen.runs:
        # No value has gone out, and the LIS still waits for one.
        nothing = Run("", "", specimen.sample_id, entry.at, entry.at, None, Assessment([]))
        report = draft(specimen, nothing, status, entry.id, entry.at)
        report.device = specimen.runs[0].device if specimen.runs else specimen.standing("order")[0].author
        return structs.replace(report, verified_by=entry.author, reason=entry.reason, retracts=True)
    report = draft(specimen, specimen.run(last.run) or specimen.runs[0], status, entry.id, entry.at)
    return structs.replace(
        report, values=dict.fromkeys(last.values), differential=last.differential, ranges={}, marks={}, flags=[],
        slide=last.slide, absolute_counts=last.absolute_counts, uncorrected_wbc=last.uncorrected_wbc,
        answer=last.answer, extras=last.extras, verified_by=entry.author, reason=entry.reason, retracts=True,
        order=report.order if _is_awaited(specimen, entry) else last.order, collected_at=last.collected_at,
    )  # fmt: skip


def _is_awaited(specimen: Specimen, entry: Event) -> bool:
    """Whether the LIS must hear that its order will have no result."""
    has_order = specimen.order is not None and any(panel.tests for panel in panels.standing(specimen.order))
    return entry.kind == "cancel" and has_order and not specimen.identity
