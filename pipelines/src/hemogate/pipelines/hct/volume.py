"""From estimates to a filtered Hct, a baseline, and relative blood volume: RBV = 100 · Hct₀ / Hct."""

from datetime import datetime
from itertools import combinations
from math import exp
from statistics import median

from hemogate.pipelines.hct.calibration import FrameEstimate
from hemogate.pipelines.hct.clock import Step
from hemogate.pipelines.hct.records import Curve, Point, Settling, Treatment

_FILTER_SECONDS = 6
# A step of this share of the margin restarts the filter, so that its lag stays within the interval.
_STEP_SHARE = 0.7
# A spike widens the frame's margin by this factor, after this many steady frames.
_SPIKE_MARGIN_FACTOR, _STEADY_FRAMES = 1.1, 3
_MAX_SPIKE_FRAMES, _MAX_SPIKE_SECONDS = 2, 10
_BLOCK_SECONDS, _STEADY_SHARE, _MAX_SETTLING_SECONDS = 30, 0.003, 300
# A baseline is the start's only this soon after the priming saline. So is a first frame after a `start`.
_START_SECONDS = 900
_SLOPE_SECONDS, _FALL_SECONDS, _FALL_POINTS = 1200, 300, 5
# A point waits this long for a frame that agrees with the one before it.
_POINT_WAIT_SECONDS = 20
# The volume is taken to have held for this long in a gap.
_BRIDGED_SECONDS = 180
MAX_CURVE_POINTS = 720
# In points of Hct. A smaller change of the offset is lost in the interval.
_NOTABLE_STEP = 0.5


def is_spike(treatment: Treatment, reading: FrameEstimate) -> bool:
    """Whether a steady signal jumps while its spectrum becomes less familiar, as with a small bubble.

    A change that lasts is accepted after two frames.
    """
    spike = (
        _is_step(treatment, reading)
        and reading.frame_margin > _SPIKE_MARGIN_FACTOR * treatment.margin
        and treatment.steady_frames >= _STEADY_FRAMES
        and treatment.withheld_frames < _MAX_SPIKE_FRAMES
        and treatment.watched - treatment.level_watched <= _MAX_SPIKE_SECONDS
    )
    treatment.withheld_frames = treatment.withheld_frames + 1 if spike else 0
    return spike


def _is_step(treatment: Treatment, reading: FrameEstimate) -> bool:
    margin = min(reading.frame_margin, treatment.margin)
    return treatment.level is None or abs(reading.hct - treatment.level) > _STEP_SHARE * margin


def smooth(treatment: Treatment, reading: FrameEstimate) -> float:
    if treatment.level is None or _is_step(treatment, reading):
        treatment.level, treatment.margin, treatment.steady_frames = reading.hct, reading.frame_margin, 0
    else:
        # Frames may come faster than their timestamps resolve.
        gain = 1 - exp(-max(treatment.watched - treatment.level_watched, 0.1) / _FILTER_SECONDS)
        treatment.level += gain * (reading.hct - treatment.level)
        treatment.margin += gain * (reading.frame_margin - treatment.margin)
        treatment.steady_frames += 1
    treatment.level_watched = treatment.watched
    return treatment.level


def settle(treatment: Treatment, hct: float) -> float | None:
    """The baseline, once two blocks agree that blood is no longer displacing saline."""
    settling = treatment.settling = treatment.settling or Settling(treatment.watched, treatment.watched)
    if treatment.watched - settling.block_start >= _BLOCK_SECONDS:
        medians = settling.medians
        medians.append(median(settling.block))
        settling.block_start, settling.block = treatment.watched, []
        # After a long wait the change is taken for ultrafiltration, and a larger one is accepted.
        tolerance = 1 + 5 * max(treatment.watched - settling.since - _MAX_SETTLING_SECONDS, 0) / 600
        if len(medians) > 1 and abs(medians[-1] / medians[-2] - 1) <= tolerance * _STEADY_SHARE:
            treatment.settling = None
            return (medians[-1] + medians[-2]) / 2
        del medians[:-1]
    settling.block = [*settling.block[-99:], hct]
    return None


def misses_start(treatment: Treatment) -> bool:
    """Whether fluid may have been removed before a baseline that is taken now."""
    if treatment.baseline_at is not None or treatment.primed_elapsed is None:
        return True
    # A sensor that is not yet on its line sees air, which looks like saline.
    unwatched = treatment.started_at - (treatment.announced_at or treatment.started_at)
    return max(unwatched, treatment.elapsed - treatment.primed_elapsed) > _START_SECONDS


def relative(treatment: Treatment, hct: float, offset: float) -> float | None:
    """RBV for an Hct that includes the line's offset."""
    return (
        None
        if treatment.baseline is None or hct <= 0
        else round(100 * (treatment.baseline + offset) / hct, 2)
    )


def is_point_due(treatment: Treatment, step: Step, trusted: bool) -> bool:
    """One wrong point would hide a fall for minutes, so a frame that stands alone is passed over."""
    overdue = treatment.watched - treatment.next_point - (step.seconds if step.kind == "gap" else 0)
    return overdue >= (0 if trusted else _POINT_WAIT_SECONDS)


def extend(treatment: Treatment, curve: Curve, margin: float) -> None:
    """Add this minute's point, and renew what is derived from the curve."""
    now, rbv = treatment.watched, treatment.rbv
    assert treatment.hct is not None and rbv is not None
    # Points keep to their minutes, so that a delayed one does not delay all later ones.
    due = treatment.next_point or now
    treatment.next_point = due + 60 * (1 + (now - due + _POINT_WAIT_SECONDS) // 60)
    add_point(
        curve, Point(round(treatment.elapsed / 60, 2), treatment.hct, rbv, round(margin, 2), treatment.so2)
    )
    _note_step(curve, treatment.baseline_at, treatment.hct * rbv / 100)
    recent = curve.recent = [
        *(each for each in curve.recent if 0 < now - each[0] <= _SLOPE_SECONDS),
        (now, rbv),
    ]
    treatment.rbv_slope = treatment.profile = None
    if len(recent) >= 3 and now - recent[0][0] >= _FALL_SECONDS:
        # Theil-Sen, which the spike of a saline bolus does not move.
        slope = 3600 * median([(b[1] - a[1]) / (b[0] - a[0]) for a, b in combinations(recent, 2)])
        treatment.rbv_slope = round(slope, 1)
        treatment.profile = "A" if slope >= -3 else "B" if slope >= -6.5 else "C"
    treatment.fall_from = fall_from(curve, now)


def _note_step(curve: Curve, baseline_at: datetime | None, baseline: float) -> None:
    """Only a new offset or calibration changes a baseline's Hct, and it moves the curve by as much."""
    if curve.baseline and curve.baseline[0] == baseline_at:
        step = baseline - curve.baseline[1]
        if abs(step) >= _NOTABLE_STEP:
            curve.steps.append((curve.points[-1].minute, round(step, 2)))
    curve.baseline = baseline_at, baseline


def add_point(curve: Curve, point: Point) -> None:
    if point.rbv is not None:
        curve.rbv_min = min(point.rbv, curve.rbv_min or point.rbv)
    points = curve.points
    # Drop the points that were added under a wrong timestamp.
    while points and points[-1].minute > point.minute:
        points.pop()
    if len(points) >= MAX_CURVE_POINTS:
        points[1:-1], curve.spacing_minutes = points[2:-1:2], 2 * curve.spacing_minutes
    # In a thinned curve the last point is always the latest, and stays once it is far enough from the one before.
    if curve.spacing_minutes > 1 and points[-1].minute - points[-2].minute < curve.spacing_minutes - 0.5:
        points.pop()
    points.append(point)


def fall_from(curve: Curve, watched: float) -> tuple[float, float] | None:
    """The lowest of several points, so that the return from a bolus is not taken for a fall."""
    latest = watched - _FALL_SECONDS + _POINT_WAIT_SECONDS
    earlier = [each for each in curve.recent if each[0] <= latest][-_FALL_POINTS:]
    if not earlier:
        return None
    then = earlier[-1][0]
    if then < watched - _FALL_SECONDS - _POINT_WAIT_SECONDS:
        # Points are missing, and a longer span would make the same fall look slower.
        then = min(then + _BRIDGED_SECONDS, watched - _FALL_SECONDS)
    return min(rbv for _, rbv in earlier), then
