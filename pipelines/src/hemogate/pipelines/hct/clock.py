"""Placing a frame in its treatment's time, whatever the device's clock does.

Frames may arrive faster than they were measured, from a backlog or a recording, so neither the device's clock
nor the gateway's is enough. Where the two disagree about a step, alarms use whichever raises them sooner.
"""

from copy import copy
from statistics import median
from typing import Literal

from msgspec import Struct

from hemogate.pipelines.hct.records import Checkpoint, Clock, LateRun, Treatment

# After a pause this long by both clocks, the same id is another treatment.
ABANDONED_SECONDS = 2 * 3600
# Frames that arrive this much later than `silence_seconds` allows are not current.
LAG_SLACK_SECONDS = 60
# The device's clock was set back if every frame has been late for this many seconds and frames.
_SET_BACK_SECONDS, _SET_BACK_FRAMES = 15, 3
# A step is usual up to this many cadences and seconds.
_USUAL_CADENCES, _SLACK_SECONDS = 3, 2
# A gap was only a wrong timestamp if, within this many frames, one continues from the time before it.
_UNDO_FRAMES = 5
_OUTAGE_SECONDS = 20
# `line_silent` is never raised sooner than this.
LEAST_SILENCE_SECONDS = 5
# If the age of a line's frames stays the same for this long, within the slack, its clock is slow. The age of a
# backlog would grow or shrink.
_STEADY_SECONDS, _STEADY_SLACK_SECONDS = 60, 3


class Step(Struct, frozen=True, gc=False):
    """What a frame is to its treatment, and the watched seconds since the latest frame that was in order.

    `next` follows after a usual step. `gap` follows missing frames or a jump of the device's clock. `doubtful` is
    late, unless the clock proves to have been set back. `new_treatment` begins another treatment under the same id.
    """

    kind: Literal["next", "gap", "doubtful", "late", "new_treatment"]
    seconds: float = 0.0
    # The same by the gateway's clock.
    waited: float = 0.0
    # How many of those seconds were filled by a run of doubtful frames.
    doubtful_seconds: float = 0.0

    @property
    def ends_outage(self) -> bool:
        return self.kind == "gap" and self.waited >= _OUTAGE_SECONDS


def begin(treatment: Treatment, at: float, received_at: float) -> Step:
    treatment.started_at = treatment.last_at = at
    treatment.heard_at, treatment.frames = received_at, 1
    treatment.clock = Clock(received_at, received_at)
    _learn_slowness(treatment)
    return Step("next")


def advance(treatment: Treatment, at: float, received_at: float) -> Step:
    """Move the treatment on to a frame, if that is in order."""
    if before := treatment.before_gap:
        frames = treatment.frames - before.frames
        if frames > _UNDO_FRAMES:
            treatment.before_gap = None
        elif at < treatment.last_at and _follows(before, at, frames + 1):
            _undo_gap(treatment, before)
    clock, step = treatment.clock, at - treatment.last_at
    waited = max(received_at - treatment.heard_at, 0.0)
    if step == 0 and waited <= ABANDONED_SECONDS:
        return _same_timestamp(treatment, received_at)
    if step <= 0:
        return _behind(treatment, at, received_at, waited)
    if step - clock.unstamped_seconds <= _usual_step(clock):
        # A clock that had stuck may go on from where it stopped.
        resumed = step < clock.unstamped_seconds / 2
        seconds = clock.cadence if resumed else max(step - clock.unstamped_seconds, 0.0)
        if (clock.steps != [step, step, step] or clock.unstamped_frames) and _shows_cadence(
            treatment, step, waited
        ):
            _learn_cadence(clock, step)
        return _move(treatment, at, received_at, "next", seconds, seconds)
    # Frames that go straight on after an end are the same patient's, whatever their date.
    after_end = treatment.ended_at is not None and (waited > LAG_SLACK_SECONDS or is_replayed(treatment))
    if step > ABANDONED_SECONDS and (waited > ABANDONED_SECONDS or after_end):
        return Step("new_treatment")
    return _ahead(treatment, at, received_at, waited)


def is_replayed(treatment: Treatment) -> bool:
    """Whether its frames have come much faster than they were measured."""
    return treatment.elapsed > 2 * (treatment.heard_at - treatment.clock.first_heard_at) + _SLACK_SECONDS


def age_seconds(treatment: Treatment) -> float:
    """How old its latest frame was on arrival."""
    clock = treatment.clock
    return max(treatment.heard_at - treatment.reached_at - clock.slow_seconds, clock.lag_seconds)


def is_behind(treatment: Treatment, silence_seconds: float) -> bool:
    """Whether its frames come too late. A replayed recording does not count, nor a clock that may prove to be slow."""
    clock, limit = treatment.clock, silence_seconds + LAG_SLACK_SECONDS
    return clock.lag_seconds > limit or (
        age_seconds(treatment) > limit
        and treatment.heard_at - clock.first_heard_at > 2 * _STEADY_SECONDS
        and not is_replayed(treatment)
    )


def allowed_silence(treatment: Treatment, silence_seconds: float) -> float:
    """A few frames between two outages do not start the wait afresh."""
    least = max(_usual_step(treatment.clock), LEAST_SILENCE_SECONDS)
    return min(max(silence_seconds - treatment.missed_seconds, least), silence_seconds)


def _learn_slowness(treatment: Treatment) -> None:
    clock, now = treatment.clock, treatment.heard_at
    least_age = now - treatment.reached_at - clock.lag_seconds
    if least_age < clock.slow_seconds - LAG_SLACK_SECONDS / 2:
        # It was a backlog after all.
        clock.slow_seconds, clock.steady = 0.0, None
    if clock.slow_seconds or least_age <= LAG_SLACK_SECONDS:
        return
    if clock.steady is None or least_age < clock.steady[0] - _STEADY_SLACK_SECONDS:
        clock.steady = least_age, now
    elif now - clock.steady[1] >= _STEADY_SECONDS and clock.lag_seconds <= _STEADY_SLACK_SECONDS:
        clock.slow_seconds = least_age


def _usual_step(clock: Clock) -> float:
    return _USUAL_CADENCES * clock.cadence + _SLACK_SECONDS


def _shows_cadence(treatment: Treatment, step: float, waited: float) -> bool:
    """Whether to learn the cadence from this step. A clock that keeps jumping must not make its jumps usual."""
    clock = treatment.clock
    kept_time = step - clock.unstamped_seconds <= waited + _SLACK_SECONDS or not clock.cadence
    return not clock.late_run and (kept_time or is_replayed(treatment))


def _follows(before: Checkpoint, at: float, frames: int) -> bool:
    return 0 <= at - before.last_at <= before.clock.unstamped_seconds + frames * _usual_step(before.clock)


def _undo_gap(treatment: Treatment, before: Checkpoint) -> None:
    treatment.last_at, treatment.heard_at = before.last_at, before.heard_at
    treatment.elapsed, treatment.watched = before.elapsed, before.watched
    treatment.clock, treatment.before_gap, treatment.missed_seconds = before.clock, None, 0.0
    # The frames since the checkpoint were out of order, so the cadence is not learned from the next step.
    treatment.clock.late_run = before.clock.late_run or LateRun(before.heard_at)
    if treatment.next_point > before.watched + 2 * 60:
        treatment.next_point, treatment.fall_from = before.watched, None


def _same_timestamp(treatment: Treatment, received_at: float) -> Step:
    """The device's clock is stuck, or coarser than its frames. Alarms must not wait for it."""
    clock = treatment.clock
    frames, stamped_at = clock.unstamped_frames + 1, clock.stamped_at
    total = max(received_at - stamped_at, frames * clock.cadence, clock.unstamped_seconds)
    seconds = total - clock.unstamped_seconds
    step = _move(treatment, treatment.last_at, received_at, "next", seconds, seconds)
    clock.unstamped_frames, clock.unstamped_seconds, clock.stamped_at = frames, total, stamped_at
    return step


def _ahead(treatment: Treatment, at: float, received_at: float, waited: float) -> Step:
    clock, step = treatment.clock, at - treatment.last_at
    gap = step - clock.unstamped_seconds
    treatment.before_gap = treatment.before_gap or Checkpoint(
        treatment.last_at,
        treatment.heard_at,
        treatment.elapsed,
        treatment.watched,
        treatment.frames,
        copy(clock),
    )
    possible = gap <= ABANDONED_SECONDS
    if possible and (gap <= waited + clock.lag_seconds + _SLACK_SECONDS or not clock.cadence):
        elapsed = watched = gap
    else:
        watched = max(waited, clock.cadence)
        # In a recording it is more likely a gap than a jump.
        elapsed = gap if possible and is_replayed(treatment) else watched
    if possible and _shows_cadence(treatment, step, waited):
        _learn_cadence(clock, step)
    return _move(treatment, at, received_at, "gap", elapsed, watched)


def _behind(treatment: Treatment, at: float, received_at: float, waited: float) -> Step:
    clock = treatment.clock
    run = clock.late_run = clock.late_run or LateRun(treatment.heard_at)
    since, run.heard_at = max(received_at - run.heard_at, 0.0), received_at
    if is_replayed(treatment):
        since = max(since, clock.cadence)
    elif since < min(clock.cadence, 1) / 2 and received_at >= treatment.heard_at:
        # A device that empties its buffer sends faster than one that measures.
        run.seconds += since
        return Step("late")
    else:
        # A file's rows count as received when they were measured, so there the gateway's clock goes back too.
        since = since or clock.cadence
    # The wait before the first late frame counts for one usual step at most.
    if not run.frames:
        since = min(since, clock.cadence or since, _SET_BACK_SECONDS)
    run.seconds, run.frames = run.seconds + since, run.frames + 1
    if run.seconds < _SET_BACK_SECONDS or run.frames < _SET_BACK_FRAMES:
        return Step("doubtful", run.seconds)
    if waited > ABANDONED_SECONDS:
        return Step("new_treatment")
    seconds, clock.late_run, treatment.before_gap = max(run.seconds, waited), None, None
    return _move(treatment, at, received_at, "gap", seconds, seconds)


def _learn_cadence(clock: Clock, step: float) -> None:
    clock.steps = [*clock.steps[-2:], step / (clock.unstamped_frames + 1)]
    clock.cadence = median(clock.steps) if len(clock.steps) > 2 else min(clock.steps)


def _move(
    treatment: Treatment,
    at: float,
    received_at: float,
    kind: Literal["next", "gap"],
    elapsed: float,
    watched: float,
) -> Step:
    clock = treatment.clock
    waited = max(received_at - treatment.heard_at, 0.0)
    clock.lag_seconds = max(clock.lag_seconds + waited - elapsed, 0.0)
    doubtful = clock.late_run.seconds if clock.late_run and clock.late_run.frames > 1 else 0.0
    clock.unstamped_frames, clock.unstamped_seconds, clock.late_run = 0, 0.0, None
    treatment.last_at, treatment.heard_at, clock.stamped_at = at, received_at, received_at
    treatment.frames += 1
    treatment.elapsed += elapsed
    treatment.watched += watched
    _learn_slowness(treatment)
    return Step(kind, watched, waited, doubtful)
