"""When an alarm is raised, and when it clears. `lifecycle.py` calls these, and logs what they change."""

from hemogate.pipelines.hct.clock import Step
from hemogate.pipelines.hct.records import Treatment
from hemogate.pipelines.hct.settings import HctSettings

# The first three are about the patient, and the others about the monitoring.
PATIENT_ALARMS = ("hct_limit", "rbv_low", "rbv_falling")
ALARMS = (*PATIENT_ALARMS, "poor_signal", "line_silent", "blood_after_end")

_RAISE_AFTER_SECONDS, _CLEAR_AFTER_SECONDS = 5, 30
_HCT_BAND, _RBV_BAND, _FALL_BAND_SHARE = 0.5, 1.5, 0.5
_RBV_MARGIN = 1.0
# Saline is expected in a line for this long before blood first arrives.
_PRIMING_SECONDS = 1800
# Blood may stay in a line this long after the end. A rinse-back dilutes it, and then counts for less.
_BLOOD_SECONDS, _DILUTED_SHARE, _DILUTED_WEIGHT = 45, 0.9, 0.25


def check_limits(
    treatment: Treatment, hct: float, rbv: float | None, margin: float, step: Step, *, trusted: bool
) -> None:
    """Judge a frame that has a number. One that is not `trusted` can only help an alarm to come or stay on."""
    limits, watched = treatment.limits, treatment.watched + (step.seconds if step.kind == "doubtful" else 0)
    # After an outage, this frame may be the only one before the next.
    raise_after = 0 if step.ends_outage else _RAISE_AFTER_SECONDS

    def judge(alarm: str, excess: float, band: float) -> None:
        active = alarm in treatment.alarms
        if not (excess < -band and step.kind != "gap" if active else excess >= 0):
            if trusted or active:
                treatment.changing.pop(alarm, None)
        elif trusted or not active:
            since = treatment.changing[alarm] = min(treatment.changing.get(alarm, watched), watched)
            if watched - since >= (_CLEAR_AFTER_SECONDS if active else raise_after):
                switch(treatment, alarm, not active)

    if rbv is not None and treatment.fall_from is not None:
        judge(
            "rbv_falling",
            _fall(treatment.fall_from, rbv, watched) - limits.rbv_fall,
            _FALL_BAND_SHARE * limits.rbv_fall,
        )
    # During a fast fall a late alarm is worse than an early one, so the worse end of the interval is judged.
    crashing = "rbv_falling" in treatment.alarms
    if rbv is not None:
        judge("rbv_low", limits.rbv - rbv + crashing * _RBV_MARGIN, _RBV_BAND)
    if limits.hct is not None:
        judge("hct_limit", hct - limits.hct + crashing * margin, _HCT_BAND)


def _fall(fall_from: tuple[float, float], rbv: float, watched: float) -> float:
    """In points an hour."""
    earlier, then = fall_from
    return (earlier - rbv) / max(watched - then, 1) * 3600


def check_signal(treatment: Treatment, step: Step, settings: HctSettings) -> None:
    """`poor_seconds` rises while there is no current Hct, and falls while there is one.

    The alarm is raised when it reaches its limit, and cleared when it is back at zero.
    """
    seconds, limit_seconds = step.seconds, settings.poor_signal_seconds
    if treatment.quality == "uncalibrated":
        poor = treatment.limits.hct is not None or treatment.had_blood
    elif treatment.quality == "no_blood":
        poor = treatment.had_blood or treatment.elapsed > _PRIMING_SECONDS
    elif treatment.quality != "ok":
        poor = True
    elif poor := treatment.behind:
        # A backlog that drains quickly costs little of the gateway's time.
        seconds = min(seconds, step.waited)
    elif poor := step.doubtful_seconds > seconds / 2:
        # Most frames are out of order, so it is not known which are the current ones.
        seconds = min(seconds, step.doubtful_seconds)
    if poor or treatment.poor_seconds:
        # One frame adds at most half of the limit, however long the gap before it.
        filled = treatment.poor_seconds + min(seconds, limit_seconds / 2) * (1 if poor else -1)
        if poor and treatment.repeats.frozen:
            # Count from when the spectrum stopped changing, not from when that was noticed.
            filled = max(filled, treatment.watched - treatment.repeats.changed)
        treatment.poor_seconds = min(max(filled, 0.0), limit_seconds)
        if treatment.poor_seconds in (0, limit_seconds):
            switch(treatment, "poor_signal", treatment.poor_seconds > 0)


def begin_ended(treatment: Treatment) -> None:
    """An end during a fall that has not alarmed yet may be a mistake, so `blood_after_end` then comes sooner."""
    start, rbv = treatment.fall_from, treatment.rbv
    fall = _fall(start, rbv, treatment.watched) if start and rbv else 0.0
    unnoticed = fall > _FALL_BAND_SHARE * treatment.limits.rbv_fall and not treatment.alarms
    about_to_alarm = any(alarm not in treatment.alarms for alarm in treatment.changing)
    treatment.blood_seconds = _BLOOD_SECONDS * 2 / 3 * (unnoticed or about_to_alarm)


def check_ended(treatment: Treatment, seconds: float, level: float | None) -> None:
    """`blood_seconds` rises with blood in the line, and falls without. `level` is the frame's estimate of Hct."""
    step, diluted = min(seconds, _BLOOD_SECONDS / 3), _DILUTED_SHARE * (treatment.ended_level or 0)
    if treatment.quality == "no_blood":
        step = -step
    elif level is None:
        # With no sign of a rinse-back, what cannot be read may be blood.
        unrinsed = treatment.level is not None and treatment.level >= diluted and not treatment.drained
        step *= _DILUTED_WEIGHT * unrinsed
    elif level < diluted:
        step *= _DILUTED_WEIGHT
    treatment.blood_seconds = min(max(treatment.blood_seconds + step, 0.0), _BLOOD_SECONDS)
    if treatment.blood_seconds in (0, _BLOOD_SECONDS):
        switch(treatment, "blood_after_end", treatment.blood_seconds > 0)


def switch(treatment: Treatment, alarm: str, on: bool) -> None:
    """Replaces the list, since results hold on to the earlier one."""
    if on != (alarm in treatment.alarms):
        treatment.alarms = [name for name in ALARMS if (on if name == alarm else name in treatment.alarms)]
        treatment.changing.pop(alarm, None)
