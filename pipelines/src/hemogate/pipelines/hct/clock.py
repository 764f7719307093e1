"""Placing a frame in its treatment's time, whatever the device's clock does."""

from typing import Literal

from hemogate.pipelines.hct.records import Treatment

# After a pause this long by both clocks, the same id is another treatment.
ABANDONED_SECONDS = 2 * 3600
# Nothing but late frames for this long, and this many, means that the clock was set back.
_SET_BACK_SECONDS, _SET_BACK_FRAMES = 15, 5
_MAX_UNSTAMPED_STEP_SECONDS = 5.0


def advance(treatment: Treatment, at: float, received_at: float) -> float | Literal["late", "another"]:
    """Move the treatment on to a frame, and return the seconds since the previous one."""
    step, waited = at - treatment.last_at, max(received_at - treatment.heard_at, 0.0)
    treatment.heard_at = received_at
    if not -treatment.elapsed - ABANDONED_SECONDS <= step <= ABANDONED_SECONDS:
        if waited > ABANDONED_SECONDS:
            return "another"
        # The device's clock jumped, so the gateway's measures this step.
        step = waited
    elif step < 0:
        since, frames = treatment.late_run or (received_at, 0)
        if not treatment.open or received_at - since < _SET_BACK_SECONDS or frames < _SET_BACK_FRAMES:
            treatment.late_run = since, frames + 1
            return "late"
        step = received_at - since
    elif step == 0:
        # The device's clock is stuck, or coarser than its frames. Alarms must not wait for it.
        step = min(waited, _MAX_UNSTAMPED_STEP_SECONDS)
    else:
        step = max(step - treatment.unstamped_seconds, 0.0)
    treatment.unstamped_seconds = treatment.unstamped_seconds + step if at == treatment.last_at else 0.0
    treatment.last_at, treatment.late_run = at, None
    treatment.elapsed += step
    return step
