"""Judging a tube's runs again, once more is known of its patient or the limits have changed."""

from collections.abc import Callable

from hemogate.pipelines.flags import strictest
from hemogate.pipelines.specimens import release, work
from hemogate.pipelines.specimens.lifecycle import Limits, settle
from hemogate.pipelines.specimens.marks import CRITICAL, marks_of
from hemogate.pipelines.specimens.record import Assessment, Run, Specimen

# A run's flags and ranges as they are now. None leaves it as it is.
Reassess = Callable[[Run], Assessment | None]

_BY_RERUN = "A rerun gave new patient details, which changed the findings"
_NEW_LIMITS = "The critical limits have changed since it was run"


def judge_again(specimen: Specimen, reassess: Reassess, limits: Limits, why: str, at: float) -> None:
    """The runs were judged without something that is now known. What they were flagged for stays.

    With a new flag, the tube must be verified, and says `why`.
    """
    called = work.answered_by(specimen, "acknowledge")
    for run in release.usable(specimen):
        if (now := reassess(run)) is None:
            continue
        was, known = run.assessment, {flag.code for flag in run.assessment.flags}
        withheld = {name: value for name, value in now.withheld.items() if name not in was.withheld}
        new = [flag for flag in now.flags if flag.code not in known and (withheld or flag.action != "note")]
        was.values, was.withheld = was.values | dict.fromkeys(withheld), was.withheld | withheld
        was.pending = list(dict.fromkeys([*was.pending, *now.pending]))
        was.further_tests = list(dict.fromkeys([*was.further_tests, *now.further_tests]))
        was.flags, was.ranges = new + was.flags, now.ranges
        was.marks = marks_of(was.values, was.ranges, was.flags)
        if new or withheld:
            run.decision, specimen.reopened = strictest(was.flags), why
        if critical := [flag for flag in new if flag.critical]:
            run.needs_call = True
            run.critical_since = (run.critical_since or {}) | {flag.code: at for flag in critical}
            specimen.entered_criticals = specimen.entered_criticals + (critical if run.id in called else [])
    if (last := specimen.signed_report) and last.entered:
        unmarked = [name for name in last.entered if last.marks.get(name) not in CRITICAL]
        criticals = limits(last.values).flags
        if new := [flag for flag in criticals if flag.analyte in unmarked]:
            specimen.entered_criticals, specimen.reopened = specimen.entered_criticals + new, why


def after_rerun(specimen: Specimen, reassess: Reassess, limits: Limits, now: float) -> None:
    """A run that is about to join the tube has brought another age, sex or ward."""
    marks = [run.assessment.marks for run in specimen.runs]
    judge_again(specimen, reassess, limits, _BY_RERUN, now)
    if specimen.signed_report and marks != [run.assessment.marks for run in specimen.runs]:
        specimen.reopened = specimen.reopened or _BY_RERUN


def under_new_limits(specimen: Specimen, limits: Limits, now: float) -> bool:
    """Whether a run that waits for a person has become critical. It then waits for a call."""
    found = {}
    for run in work.undecided(specimen):
        own, known = run.assessment, {flag.code for flag in run.criticals}
        if new := [flag for flag in limits(own.values | own.withheld).flags if flag.code not in known]:
            found[run.id] = Assessment(new, ranges=own.ranges)
    if found:
        judge_again(specimen, lambda run: found.get(run.id), limits, _NEW_LIMITS, now)
        settle(specimen, now)
    return bool(found)
