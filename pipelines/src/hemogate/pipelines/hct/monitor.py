"""One frame's path once it has been read: place it in its treatment, follow the blood volume, and judge the alarms."""

from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from hemogate.pipelines.hct import frozen, saturation, volume
from hemogate.pipelines.hct.calibration import FrameEstimate
from hemogate.pipelines.hct.clock import Step
from hemogate.pipelines.hct.lifecycle import Lifecycle
from hemogate.pipelines.hct.lines import Lines
from hemogate.pipelines.hct.messages import Spectrum
from hemogate.pipelines.hct.offsets import Offset, current_offset, offset_key
from hemogate.pipelines.hct.pairs import Frame
from hemogate.pipelines.hct.records import ANCHORS, CURVES, Anchor, Curve, Treatment, keep
from hemogate.pipelines.hct.references import References
from hemogate.pipelines.hct.register import Register
from hemogate.pipelines.hct.spectrometers import ReadFrame
from hemogate.pipelines.interface import Loaded
from hemogate.pipelines.messages import Input, Result
from hemogate.pipelines.state import State

# How long the latest RBV can stand in for a baseline frame that a new calibration cannot read.
_CARRY_SECONDS = 120

_SPIKE = FrameEstimate("unfamiliar", "the spectrum jumped for a moment, as it does when a bubble passes")
_FROZEN = FrameEstimate("unfamiliar", "the sensor keeps sending the same spectrum")


class Monitor:
    """Serves one batch."""

    def __init__(self, state: State, register: Register, lines: Lines, references: References) -> None:
        self._state, self._register, self._lines, self._references = state, register, lines, references

    def on_frame(self, item: Input[Spectrum], read: ReadFrame) -> list[Result]:
        spectrometer, reading = read.spectrometer, read.hct
        model, active = spectrometer.model, spectrometer.hct
        offset = current_offset(self._state, offset_key(model, item.device), active)
        points = offset.points if offset else 0.0
        if spectrometer.hct_widening and reading.quality == "ok":
            live = spectrometer.hct_widening.margin(item.device, offset)
            reading = structs.replace(reading, margin=live) if live > reading.margin else reading
        if item.message.measured_at is None:
            return [
                Result("hct", item.device, _answer(item, read, reading, reading.hct + points, offset), item)
            ]

        life, step, others = self._lines.place(item)
        treatment = life.treatment
        if step.kind in ("next", "gap"):
            if active and (treatment.version != active.version or treatment.model != model):
                self._change_calibration(treatment, model, active)
            treatment.model = model
            body = self._follow(life, step, item, read, reading, offset)
            if treatment.claim is not None and treatment.ended_at is None:
                others += self._lines.claim(life, item)
        else:
            body = _answer(item, read, reading, reading.hct + points, offset) | {"late": True}
            if step.kind == "doubtful" and reading.quality == "ok":
                self._follow_doubtful(life, step, reading, points)
        if treatment.replaced_at is not None and item.at < treatment.replaced_at:
            body["late"] = True
        others += self._register.save(life, item)
        body["baseline_at"], body["phase"], body["alarms"] = (
            treatment.baseline_at,
            treatment.phase,
            treatment.alarms,
        )
        if self._references.awaits(item):
            others += self._references.on_frame(item, body)
        return [Result("hct", item.device, body, item), *others]

    def _follow(
        self,
        life: Lifecycle,
        step: Step,
        item: Input[Spectrum],
        read: ReadFrame,
        reading: FrameEstimate,
        offset: Offset | None,
    ) -> dict[str, Any]:
        """Update the treatment with a frame that is in order, and return its answer."""
        treatment, frame = life.treatment, read.frame
        blood = reading.hct if reading.quality == "ok" else None
        if blood is not None and frozen.is_frozen(treatment, frame.absorbance):
            reading = _FROZEN
        elif blood is not None and volume.is_spike(treatment, reading):
            reading = _SPIKE
        elif reading.quality == "no_blood" and not treatment.had_blood:
            treatment.primed_elapsed = treatment.elapsed
        treatment.rbv, level = None, 0.0
        if reading.quality == "ok":
            level = self._measure(treatment, item, frame, reading, offset.points if offset else 0.0)
        body = _answer(item, read, reading, level, offset)
        # Marked even without a calibration, so that no reference is paired with a repeated spectrum.
        if reading.quality == "uncalibrated" and frozen.is_frozen(treatment, frame.absorbance):
            body["frozen"] = True
        treatment.quality, treatment.reason = reading.quality, reading.reason
        treatment.hct, treatment.interval = body["hct"], body["interval"]
        treatment.so2, treatment.so2_interval = body.get("so2"), body.get("so2_interval")
        trusted = step.kind == "next" and treatment.steady_frames > 0
        if treatment.rbv is not None:
            if volume.is_point_due(treatment, step, trusted):
                curve = self._state.get(CURVES, treatment.record) or Curve()
                volume.extend(treatment, curve, reading.margin)
                keep(self._state, CURVES, treatment, curve)
            body["rbv"], body["rbv_slope"], body["profile"] = (
                treatment.rbv,
                treatment.rbv_slope,
                treatment.profile,
            )
        life.follow(step, reading, blood, trusted)
        return body

    def _measure(
        self, treatment: Treatment, item: Input[Spectrum], frame: Frame, reading: FrameEstimate, offset: float
    ) -> float:
        """Returns the filtered Hct, and sets the baseline and RBV."""
        carried, treatment.carried_rbv = treatment.carried_rbv, None
        if carried and treatment.watched - treatment.level_watched <= _CARRY_SECONDS:
            treatment.baseline = carried * (reading.hct + offset) / 100 - offset
            keep(self._state, ANCHORS, treatment, Anchor(frame, treatment.baseline - reading.hct))
        level = volume.smooth(treatment, reading) + offset
        if treatment.ended_at is not None:
            return level
        if treatment.baseline is None:
            treatment.had_blood, treatment.baseline = True, volume.settle(treatment, reading.hct)
            if treatment.baseline is not None:
                treatment.start_missed |= volume.misses_start(treatment)
                treatment.baseline_at, treatment.next_point = datetime.fromtimestamp(item.at, UTC), 0.0
                keep(self._state, ANCHORS, treatment, Anchor(frame, treatment.baseline - reading.hct))
        treatment.rbv = volume.relative(treatment, level, offset)
        return level

    def _follow_doubtful(self, life: Lifecycle, step: Step, reading: FrameEstimate, offset: float) -> None:
        treatment, hct = life.treatment, reading.hct + offset
        watched = treatment.watched + step.seconds
        if watched >= treatment.next_point and (curve := self._state.get(CURVES, treatment.record)):
            treatment.fall_from = volume.fall_from(curve, watched)
        life.follow_doubtful(step, hct, volume.relative(treatment, hct, offset), reading.margin)

    def _change_calibration(self, treatment: Treatment, model: str, active: Loaded) -> None:
        """Restate the baseline in the new calibration's terms, so that RBV does not jump."""
        treatment.model, treatment.version = model, active.version
        level, treatment.level, treatment.settling = treatment.level, None, None
        if anchor := self._state.get(ANCHORS, treatment.record):
            reading = active.model.read(anchor.frame.grid, anchor.frame.absorbance)
            if reading.quality == "ok":
                treatment.baseline, treatment.carried_rbv = reading.hct + anchor.difference, None
            elif treatment.baseline is not None:
                treatment.carried_rbv = 100 * treatment.baseline / level if level else None
                treatment.baseline = None


def _answer(
    item: Input[Spectrum], read: ReadFrame, reading: FrameEstimate, level: float, offset: Offset | None
) -> dict[str, Any]:
    """The fields that follow from the frame and its Hct alone."""
    message, spectrometer = item.message, read.spectrometer
    active, hct = spectrometer.hct, round(level, 2) if reading.quality == "ok" else None
    versions = {"hct": active and active.version}
    body = {
        "id": item.id,
        "treatment_id": message.treatment_id,
        "measured_at": message.measured_at,
        "quality": reading.quality,
        "hct": hct,
        "interval": None if hct is None else [round(hct - reading.margin, 2), round(hct + reading.margin, 2)],
        "rbv": None,
        "rbv_slope": None,
        "profile": None,
        "baseline_at": None,
        "phase": None,
        "alarms": [],
        "models": versions,
    }
    if reading.reason:
        body["reason"] = reading.reason
    if reading is _FROZEN:
        body["frozen"] = True
    if message.spectrometer:
        body["spectrometer"] = message.spectrometer
    if active and active.model.conversion.derived_from:
        body["derived_from"] = active.model.conversion.derived_from
    if spectrometer.so2 and spectrometer.so2_widening:
        versions["so2"], body["so2"], body["so2_interval"] = spectrometer.so2.version, None, None
        # A frame that has no Hct has no saturation either.
        if hct is not None:
            live = spectrometer.so2_widening.margin(item.device, offset)
            if found := saturation.as_published(spectrometer.so2.model, read.so2, live):
                body["so2"], body["so2_interval"] = found.so2, [found.low, found.high]
    return body
