"""Reading a batch's frames with the calibrations that are active for each type of spectrometer."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from hemogate.pipelines.hct import saturation
from hemogate.pipelines.hct.calibration import Estimate, FrameEstimate
from hemogate.pipelines.hct.grids import Grid, grid_of
from hemogate.pipelines.hct.messages import Spectrum, model_name
from hemogate.pipelines.hct.pairs import Frame, saturation_model
from hemogate.pipelines.hct.widening import Widening
from hemogate.pipelines.interface import Models
from hemogate.pipelines.messages import Input
from hemogate.pipelines.state import State

_UNCALIBRATED = FrameEstimate("uncalibrated", "this type of spectrometer has no calibration yet")


class Spectrometer:
    """One type's active calibrations, each with the widening that references call for. Serves one batch."""

    def __init__(self, name: str | None, state: State, models: Models) -> None:
        self.model = model = model_name(name)
        self.hct, self.so2 = models.active.get(model), models.active.get(so2_model := saturation_model(model))
        self.hct_widening = Widening(state, model, model, self.hct) if self.hct else None
        self.so2_widening = Widening(state, so2_model, model, self.so2) if self.so2 else None


class ReadFrame(Struct, gc=False):
    """A frame with its estimates, before its line's offset and its treatment have been applied."""

    spectrometer: Spectrometer
    frame: Frame
    hct: FrameEstimate
    so2: Estimate | None


def read_frames(frames: Sequence[Input[Spectrum]], state: State, models: Models) -> dict[str, ReadFrame]:
    """By input id. Frames of one type and grid are read together."""
    alike: dict[tuple[str | None, Grid], list[Input[Spectrum]]] = {}
    for item in frames:
        alike.setdefault((item.message.spectrometer, grid_of(item.message)), []).append(item)
    found = {}
    for (name, grid), items in alike.items():
        spectrometer = Spectrometer(name, state, models)
        rows = np.array([item.message.absorbance for item in items], dtype=float)
        hct, so2 = spectrometer.hct, spectrometer.so2
        hcts = hct.model.read_rows(grid, rows) if hct else [_UNCALIBRATED] * len(rows)
        saturations = saturation.read_rows(so2.model, grid, rows) if so2 else [None] * len(rows)
        for row, item in enumerate(items):
            found[item.id] = ReadFrame(spectrometer, Frame(grid, rows[row]), hcts[row], saturations[row])
    return found
