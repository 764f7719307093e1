"""The analyzer's state machine. It is in control, or stopped for one or more causes, and then its runs are held.

| Cause | Ends when |
|---|---|
| `control` | that level passes |
| `background` | a background count passes |
| `overdue` | a control is run |
| `drift` | controls pass, or a person clears it |
| `suspended` | a person resumes |

Only the steps here change the record. A step that refuses raises `UnusableInput`.
"""

from collections.abc import Collection, Sequence
from typing import Literal

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.quality.analyzer_record import (
    ALL,
    DAY,
    FAULTS,
    HOUR,
    Analyzer,
    Cause,
    Ending,
    Failed,
    Fault,
    Moment,
    Passed,
    Shift,
    Stop,
)

_MAX_FAULTS = 50
Due = Literal["warn", "stop", "lift"]


def _add_cause(analyzer: Analyzer, cause: Cause) -> None:
    cause.failed = list(cause.analytes)
    if (stop := analyzer.stop) is None:
        number = analyzer.last_stop.number + 1 if analyzer.last_stop else 1
        analyzer.last_stop = Stop(analyzer.name, number, cause.since, [cause])
        return
    stop.since = min(stop.since, cause.since)
    for known in analyzer.stopped_for(cause.kind):
        if known.level == cause.level:
            known.message, known.passed = cause.message, []
            known.since, known.untargeted = (
                min(known.since, cause.since),
                known.untargeted and cause.untargeted,
            )
            known.latest = known.latest if cause.latest.was_run_before(known.latest) else cause.latest
            known.failed = list(dict.fromkeys([*known.failed, *cause.failed]))
            known.analytes = list(dict.fromkeys([*known.analytes, *cause.analytes]))
            return
    stop.causes.append(cause)


def _end(analyzer: Analyzer, cause: Cause, ending: Ending, run: Moment | None = None) -> None:
    """`run` is the control or the background count that ends it."""
    if analyzer.stop and cause in analyzer.stopped_for(*FAULTS):
        # The analyzer's clock is taken to have kept pace with the gateway's.
        until = run or Moment(
            ending.at, cause.latest.at and cause.latest.at + ending.at - cause.latest.received_at
        )
        since = Moment(cause.since.received_at, cause.since.at or cause.latest.at)
        analyzer.stop.faulty_until = until.at
        analyzer.faults = [*analyzer.faults, Fault(analyzer.stop.number, since, until)][-_MAX_FAULTS:]
    cause.ended = ending
    if cause.kind == "drift":
        analyzer.asked, analyzer.shift_ending = None, ending
        analyzer.shifts_settled += 1
    if analyzer.stop and not analyzer.causes:
        analyzer.stop.ended_at = ending.at


def _shifts(analyzer: Analyzer) -> list[Cause]:
    return analyzer.stopped_for("drift") or ([analyzer.asked] if analyzer.asked else [])


def _since_last_good(analyzer: Analyzer, now: float) -> Moment:
    """The last good state. With no passed control, it is a day ago or the end of the last stop, if that is later."""
    ended_at = (analyzer.last_stop and analyzer.last_stop.ended_at) or 0
    return analyzer.last_good or Moment(max(now - DAY, ended_at))


def _clear_analytes(
    analyzer: Analyzer, cause: Cause, run: Moment, passed: Collection[str], reason: str
) -> None:
    """Clear the analytes that passed in a run made after the failure. The cause ends when none is left."""
    if analyzer.stop and not run.was_run_before(cause.latest):
        cause.analytes = [name for name in cause.analytes if name not in passed]
        if not cause.analytes:
            _end(analyzer, cause, Ending(run.received_at, reason), run)


def control_failed(analyzer: Analyzer, control: Failed, since: Moment | None) -> None:
    """`since` is when this level was last good."""
    run = control.run
    cause = Cause(
        "control", control.message, run.received_at, run, since or _since_last_good(analyzer, run.received_at)
    )
    cause.level, cause.material, cause.analytes = control.level, control.material, list(control.analytes)
    cause.untargeted = control.untargeted
    _add_cause(analyzer, cause)
    for shift in _shifts(analyzer):
        shift.passed = []


def good_run_excluded(analyzer: Analyzer, run: Moment, good_before: Moment) -> None:
    """A passed control was excluded. Whatever took it as the last good state now goes back to `good_before`."""
    if analyzer.last_good == run:
        analyzer.last_good = good_before
    if stop := analyzer.last_stop:
        for cause in stop.causes:
            if cause.since == run:
                cause.since, stop.since = good_before, min(stop.since, good_before)
    analyzer.faults = [
        Fault(each.stop, good_before, each.until) if each.since == run else each for each in analyzer.faults
    ]


def control_passed(analyzer: Analyzer, control: Passed) -> None:
    for cause in analyzer.stopped_for("control"):
        if cause.level in (control.level, None) and (cleared := control.clears(cause)):
            _clear_analytes(analyzer, cause, control.run, cleared, f"{control.name} passed")


def lacks_targets(analyzer: Analyzer, control: Passed) -> bool:
    """Whether a stop needs this level to pass, but the control has no targets that can clear it."""
    causes = (
        cause for cause in analyzer.stopped_for("control", "drift") if cause.level in (control.level, None)
    )
    return any(not control.clears(cause) for cause in causes)


def control_passed_cleanly(analyzer: Analyzer, control: Passed, levels_needed: int) -> None:
    """A control has passed with no warning about its main counts.

    Once `levels_needed` levels have done so, a drift stop or a request for controls ends.
    """
    run = control.run
    for shift in _shifts(analyzer):
        if not run.was_run_before(shift.latest) and (shift is analyzer.asked or control.clears(shift)):
            shift.passed = list(dict.fromkeys([*shift.passed, control.level]))
            if len(shift.passed) >= levels_needed and not analyzer.stopped_for("control"):
                _end(analyzer, shift, Ending(run.received_at, "Controls passed"), run)
    if not analyzer.faulty and not (analyzer.last_good and run.was_run_before(analyzer.last_good)):
        analyzer.last_good = run


def shift_confirmed(analyzer: Analyzer) -> None:
    """A control shows the shift in patients' results, so every level must pass again."""
    for shift in _shifts(analyzer):
        shift.passed = []


def control_was_run(analyzer: Analyzer, run: Moment) -> None:
    """Any control, passed or failed, restarts the time until the next is due."""
    if analyzer.last_control and run.was_run_before(analyzer.last_control):
        return
    analyzer.last_control = run
    _end_overdue(analyzer, Ending(run.received_at, "A control was run"))


def level_retired(analyzer: Analyzer, level: str) -> None:
    """The level can no longer be run, so any other level may clear its failure."""
    for cause in analyzer.stopped_for("control"):
        if cause.level == level:
            cause.level, cause.analytes = None, []


def all_lots_retired(analyzer: Analyzer, ending: Ending) -> None:
    """Every lot is retired, so no control is expected."""
    analyzer.last_control = None
    _end_overdue(analyzer, ending)


def background_failed(analyzer: Analyzer, run: Moment, analytes: Sequence[str], message: str) -> None:
    since = analyzer.last_background or _since_last_good(analyzer, run.received_at)
    _add_cause(analyzer, Cause("background", message, run.received_at, run, since, analytes=list(analytes)))


def background_passed(analyzer: Analyzer, run: Moment, analytes: Collection[str]) -> None:
    for cause in analyzer.stopped_for("background"):
        _clear_analytes(analyzer, cause, run, analytes, "A background count passed")
    is_late = analyzer.last_background and run.was_run_before(analyzer.last_background)
    if not (is_late or analyzer.stopped_for("background")):
        analyzer.last_background = run


def is_dated_ahead(analyzer: Analyzer, count: Moment) -> bool:
    """Whether a count is dated over a week after both its arrival and the last control.

    Such a date must not make controls overdue.
    """
    last = analyzer.last_control
    return last is not None and count.at > max(count.received_at, last.at) + 7 * DAY


def due(analyzer: Analyzer, now: Moment, hours: float, warning_hours: float) -> Due | None:
    """What the time since the last control calls for, by either clock. With no `hours` there is no limit."""
    if (last := analyzer.last_control) is None:
        return None
    overdue = analyzer.stop and analyzer.stopped_for("overdue")
    if not hours:
        return "lift" if overdue or analyzer.warned else None
    waited = max(now.received_at - last.received_at, now.at - last.at) / HOUR
    if overdue or waited <= hours - warning_hours:
        return None
    return "stop" if waited > hours else None if analyzer.warned else "warn"


def time_passed(analyzer: Analyzer, now: Moment, hours: float, warning_hours: float) -> None:
    if (step := due(analyzer, now, hours, warning_hours)) is None or (last := analyzer.last_control) is None:
        return
    analyzer.warned = step != "lift"
    if step == "lift":
        _end_overdue(analyzer, Ending(now.received_at, "The time between controls is no longer limited"))
    elif step == "stop":
        # The stop begins at the deadline, whether a count or the timer notices it.
        began_at = min(now.received_at, last.received_at + hours * HOUR)
        whose = "" if now.received_at > last.received_at + hours * HOUR else ", by the analyzer's clock"
        message = f"No control has been run for {hours:g} hours{whose}"
        _add_cause(analyzer, Cause("overdue", message, began_at, last, analyzer.last_good or last))


def _end_overdue(analyzer: Analyzer, ending: Ending) -> None:
    analyzer.warned = False
    for cause in analyzer.stopped_for("overdue"):
        _end(analyzer, cause, ending)


def patients_shifted(analyzer: Analyzer, count: Moment, shift: Shift) -> None:
    cause = Cause("drift", shift.message, count.received_at, count, shift.since, leans=shift.leans)
    if shift.stops:
        analyzer.asked = None
        _add_cause(analyzer, cause)
    elif not _shifts(analyzer):
        analyzer.asked = cause


def clear_shift(analyzer: Analyzer, ending: Ending) -> None:
    """A person ends a drift stop or a request for controls, if there is one."""
    for shift in _shifts(analyzer):
        _end(analyzer, shift, ending)


def suspend(analyzer: Analyzer, now: float, author: str, reason: str, covered: Sequence[Analyzer]) -> None:
    """`covered` are the other analyzers that it stops."""
    if analyzer.stopped_for("suspended"):
        raise UnusableInput(f"{_called(analyzer)} is already suspended")
    message = f"Release was suspended by {author}: {reason}"
    since = min(_since_last_good(each, now) for each in (analyzer, *covered))
    _add_cause(analyzer, Cause("suspended", message, now, Moment(now), since, author))


def resume(analyzer: Analyzer, ending: Ending, may_clear_drift: bool) -> None:
    """End a suspension or, if there is none, a drift stop. A failed or overdue control cannot be cleared by hand."""
    causes = analyzer.stopped_for("suspended") or analyzer.stopped_for("drift")
    if not causes and analyzer.causes:
        raise UnusableInput(f"{analyzer.name} cannot be resumed by hand. {what_ends(analyzer.causes[0])}")
    if not causes:
        raise UnusableInput(f"{_called(analyzer)} is not suspended")
    if causes[0].kind == "drift" and not may_clear_drift:
        raise UnusableInput(
            f"{analyzer.name} is stopped by drift: run controls, or ask a supervisor to clear it"
        )
    _end(analyzer, causes[0], ending)


def what_ends(cause: Cause) -> str:
    if cause.kind in ("control", "background"):
        labels = ", ".join(ANALYTES[name].label for name in cause.analytes)
        called = f"Control level {cause.level}" if cause.level else "A control"
        called = "A background count" if cause.kind == "background" else called
        return f"{called} must pass in {labels}." if labels else f"{called} must pass."
    return {
        "overdue": "Run controls.",
        "drift": "Controls must pass, or a supervisor must clear it.",
        "suspended": "A person must resume it.",
    }[cause.kind]


def _called(analyzer: Analyzer) -> str:
    return "release from all analyzers" if analyzer.name == ALL else analyzer.name
