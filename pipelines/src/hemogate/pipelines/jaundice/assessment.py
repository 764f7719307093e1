"""The result of one skin reading: its numbers, or why there are none."""

from math import ceil, floor
from typing import get_args

import numpy as np
from msgspec import Struct

from hemogate.pipelines.jaundice.faults import Fault
from hemogate.pipelines.jaundice.messages import Skin
from hemogate.pipelines.jaundice.model import HIGH_MG_DL, SkinModel, SkinReading
from hemogate.pipelines.numerics import Bools

QUALITIES = (
    "ok",
    "uncalibrated",
    "unfamiliar",
    "incomplete",
    "phototherapy",
    "camera_shift",
    *get_args(Fault),
)
# An estimate this close to the treatment line is published, since it cannot falsely reassure.
_NEAR_THE_LINE_MG_DL = 3


class SkinResult(Struct):
    """There are numbers only if `quality` is ok. The estimate is withheld where it could falsely reassure."""

    quality: str
    reason: str | None
    probability: float | None = None
    threshold_mg_dl: float | None = None
    bilirubin_mg_dl: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def may_be_high(self) -> bool:
        return self.interval is not None and self.interval[1] > max(HIGH_MG_DL, self.threshold_mg_dl or 0)


def assess(
    message: Skin, reading: SkinReading, model: SkinModel | None, shift: str | None, line: float
) -> SkinResult:
    """`shift` describes the camera's colour shift, if it has one. `line` is the infant's treatment line in mg/dL."""
    problems = message.all_problems()
    reason = "; ".join(dict.fromkeys(problem.reason for problem in problems)) or None
    if not reading.photographs:
        return (
            SkinResult(problems[0].fault, reason)
            if problems
            else SkinResult("incomplete", "no feature has a value")
        )
    if message.phototherapy:
        return SkinResult(
            "phototherapy", "phototherapy bleaches the skin, so its colour understates the level"
        )
    if message.unread:
        return SkinResult("incomplete", f"{', '.join(message.unread)} could not be read")
    if model is None or not model.skilful:
        return SkinResult("uncalibrated", "this site has no active model that has passed validation")
    if shift:
        return SkinResult(
            "camera_shift",
            f"this camera's recent readings show {shift} than its calibration; check the camera and the "
            "light, and the infants that it read last. Infants unlike those of the calibration can cause this too",
        )
    row = model.rows([reading])[0]
    if missing := _named(model, np.isnan(row)):
        return SkinResult("incomplete", f"the model needs {missing}")
    if strange := _named(model, model.scaling.out_of_range(row)):
        return SkinResult("unfamiliar", f"beyond the range that the model learned from: {strange}")
    probability, estimate, low, high = (float(column[0]) for column in model.predict([reading]))
    # Rounding must not turn a small chance into none.
    found = SkinResult("ok", reason, min(max(round(probability, 3), 0.001), 0.999), model.threshold_mg_dl)
    if model.threshold_mg_dl is not None:
        found.interval = floor(low * 10) / 10, ceil(high * 10) / 10
        may_need_treatment = estimate + _NEAR_THE_LINE_MG_DL < line <= found.interval[1]
        if estimate > model.threshold_mg_dl or not (found.may_be_high or may_need_treatment):
            found.bilirubin_mg_dl = round(estimate, 1)
    return found


def _named(model: SkinModel, marked: Bools) -> str:
    return ", ".join(
        dict.fromkeys(model.inputs[place].partition(":")[0] for place in np.flatnonzero(marked).tolist())
    )
