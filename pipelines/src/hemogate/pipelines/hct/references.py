"""Pairing each reference with the nearest frame, whichever arrives first."""

from datetime import UTC, datetime

import numpy as np

from hemogate.pipelines.hct.grids import grid_of
from hemogate.pipelines.hct.lines import Lines
from hemogate.pipelines.hct.messages import HctReference, Spectrum, model_name
from hemogate.pipelines.hct.offsets import add_reference, consensus
from hemogate.pipelines.hct.records import (
    LATEST_PAIRS,
    PAIRS,
    TREATMENTS,
    Draw,
    Frame,
    Pair,
    Plan,
    Treatment,
    digest,
    keep,
)
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.interface import Models
from hemogate.pipelines.messages import Input, Message, Result, UnusableInput
from hemogate.pipelines.state import State

MAX_REFERENCES = 1000
_PAIRS_TO_LEARN_FROM = 600
# No nearer frame is awaited once one is this close.
_NEAR_ENOUGH_SECONDS = 0.5
# An unfamiliar frame may be a bubble, so it counts as this much further away than a good one.
_UNFAMILIAR_SECONDS = 10


def frame_of(message: Spectrum) -> Frame:
    return Frame(grid_of(message), np.array(message.absorbance, dtype=float))


class References:
    def __init__(self, settings: HctSettings, state: State, models: Models, lines: Lines) -> None:
        self._window, self._state, self._models, self._lines = settings.pairing_seconds, state, models, lines

    def on_reference(self, item: Input[HctReference]) -> list[Result]:
        treatment_id, at = item.message.treatment_id, item.at
        plan = self._lines.plan(treatment_id)
        if len(plan.draws) >= MAX_REFERENCES and at not in plan.draws:
            raise UnusableInput(f"a treatment takes at most {MAX_REFERENCES:,} references")
        draw = plan.draws[at] = Draw(item.message.hct, item.device if item.device in plan.lines else None)
        frames = [
            (self._distance(earlier.input, earlier.answer["quality"], at), earlier.input)
            for earlier in self._state.recall(Spectrum, treatment_id, at - self._window, at + self._window)
            if earlier.answer["quality"] != "no_blood" and draw.line in (None, earlier.input.device)
        ]
        if len({frame.device for _, frame in frames}) > 1:
            raise UnusableInput(
                "several lines use this treatment id; send the reference under its line's name"
            )
        results = []
        if frames:
            distance, frame = min(frames, key=lambda each: each[0])
            results = self._pair(plan, at, frame, distance, item)
        elif earlier_pair := self._state.get(PAIRS, key := digest(treatment_id, at)):
            # A correction, after retention has dropped the frames.
            earlier_pair.hct = draw.hct
            self._state.put(PAIRS, key, earlier_pair, subject=plan.patient_id)
            add_reference(self._state, key, earlier_pair, self._models.active.get(earlier_pair.model))
        if draw.distance is None or draw.distance > _NEAR_ENOUGH_SECONDS:
            for treatment in self._lines.treatments(treatment_id, plan):
                treatment.awaited = sorted({*treatment.awaited, at})
                keep(self._state, TREATMENTS, treatment, treatment)
        self._lines.save_plan(treatment_id, plan, item.received_at)
        return results

    def on_frame(self, treatment: Treatment, item: Input[Spectrum], quality: str) -> list[Result]:
        near = [at for at in treatment.awaited if abs(at - item.at) <= self._window]
        if not near or quality == "no_blood":
            return []
        plan, results = self._lines.plan(treatment.treatment_id), []
        for at in near:
            draw, distance = plan.draws.get(at), self._distance(item, quality, at)
            if (
                draw
                and draw.line in (None, item.device)
                and (draw.distance is None or distance < draw.distance)
            ):
                results += self._pair(plan, at, item, distance, item)
                if distance <= _NEAR_ENOUGH_SECONDS:
                    treatment.awaited.remove(at)
        self._lines.save_plan(treatment.treatment_id, plan, item.received_at)
        return results

    def name_patient(self, treatment_id: str) -> None:
        """Let erasure find the examples that were stored before the patient was known."""
        plan = self._lines.plan(treatment_id)
        for key in (digest(treatment_id, at) for at in plan.draws):
            if pair := self._state.get(PAIRS, key):
                self._state.put(PAIRS, key, pair, subject=plan.patient_id)

    @staticmethod
    def _distance(frame: Input[Spectrum], quality: str, at: float) -> float:
        return abs(frame.at - at) + _UNFAMILIAR_SECONDS * (quality == "unfamiliar")

    def _pair(
        self, plan: Plan, at: float, frame: Input[Spectrum], distance: float, source: Input[Message]
    ) -> list[Result]:
        """Store the example, correct the line, and report once how the estimate compares."""
        draw, treatment_id = plan.draws[at], frame.message.treatment_id
        draw.line, draw.distance = frame.device, distance
        key, model = digest(treatment_id, at), model_name(frame.message.spectrometer)
        pair = Pair(model, frame.device, digest(treatment_id), frame_of(frame.message), draw.hct)
        if self._state.get(PAIRS, key) is None:
            latest = self._state.get(LATEST_PAIRS, model) or []
            self._state.put(LATEST_PAIRS, model, [*latest[1 - _PAIRS_TO_LEARN_FROM :], key])
            self._state.count_examples(model)
        self._state.put(PAIRS, key, pair, subject=plan.patient_id)
        active = self._models.active.get(model)
        offset = add_reference(self._state, key, pair, active)
        nearer_is_due = source is frame and frame.at < at - _NEAR_ENOUGH_SECONDS
        if active is None or (residual := offset.residuals.get(key)) is None or draw.checked or nearer_is_due:
            return []
        draw.checked = True
        before = consensus((value for name, value in offset.residuals.items() if name != key), active.model)[
            0
        ]
        body = {
            "id": digest(source.id, key),
            "treatment_id": treatment_id,
            "drawn_at": datetime.fromtimestamp(at, UTC),
            "reference": draw.hct,
            "hct": round(draw.hct - residual + before, 2),
            "error": round(before - residual, 2),
            "within_interval": abs(before - residual)
            <= active.model.read(pair.frame.grid, pair.frame.absorbance).margin,
            "used": residual in consensus(offset.residuals.values(), active.model)[1],
            "line_offset": round(offset.points, 2),
        }
        return [Result("hct-check", frame.device, body, source)]
