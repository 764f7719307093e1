"""Oxygen saturation, read from the same frames as Hct by a calibration of its own."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from hemogate.pipelines.hct.calibration import Calibration, Estimate
from hemogate.pipelines.hct.grids import Grid
from hemogate.pipelines.hct.pairs import Frame, Pair, saturation_model
from hemogate.pipelines.hct.reference_messages import HIGHEST_SO2, LOWEST_SO2
from hemogate.pipelines.hct.widening import Widening
from hemogate.pipelines.interface import Models
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.state import State


class Saturation(Struct, gc=False):
    """In percent, with its 95% interval."""

    so2: float
    low: float
    high: float


def read_rows(calibration: Calibration, grid: Grid, absorbances: Floats) -> Sequence[Estimate | None]:
    """None where the calibration failed validation or does not fit the grid."""
    spectra = calibration.on_its_grid(grid, absorbances)
    if isinstance(spectra, str) or not calibration.uncertainty.skilful:
        return [None] * len(absorbances)
    return calibration.estimates(spectra)


def as_published(
    calibration: Calibration, estimate: Estimate | None, least_margin: float
) -> Saturation | None:
    """None for a spectrum unlike the calibration's, and for an impossible value."""
    if estimate is None or not estimate.familiar:
        return None
    factor = calibration.conversion.factor
    so2, margin = factor * estimate.value, factor * estimate.margin
    if so2 < LOWEST_SO2 or so2 - margin > HIGHEST_SO2:
        return None
    margin = max(margin, least_margin)
    return Saturation(
        round(min(so2, HIGHEST_SO2), 1),
        round(max(so2 - margin, 0), 1),
        round(min(so2 + margin, HIGHEST_SO2), 1),
    )


def read(calibration: Calibration, frame: Frame, least_margin: float = 0.0) -> Saturation | None:
    (estimate,) = read_rows(calibration, frame.grid, frame.absorbance[None])
    return as_published(calibration, estimate, least_margin)


def check(pair: Pair, key: str, state: State, models: Models) -> dict[str, Any]:
    """The fields that a reference's saturation adds to its `hct-check`."""
    active = models.active.get(name := saturation_model(pair.model))
    if pair.so2 is None or active is None:
        return {}
    live = Widening(state, name, pair.model, active).margin_without(pair.line, key)
    if (reading := read(active.model, pair.frame, live)) is None:
        return {}
    return {
        "so2_reference": pair.so2,
        "so2": reading.so2,
        "so2_within_interval": reading.low <= pair.so2 <= reading.high,
    }
