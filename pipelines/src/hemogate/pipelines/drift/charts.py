"""The patient-based charts: where each detector stood, every 20 patients."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from hemogate.pipelines.drift.detectors import BATCH, EWMA_LIMIT, INDICES, XB_LIMIT, design_for
from hemogate.pipelines.drift.evidence import SIGNALS
from hemogate.pipelines.drift.messages import METHODS, Detector
from hemogate.pipelines.drift.monitor import BASELINES, MONITORS, Monitor
from hemogate.pipelines.drift.settings import ANALYTES, DriftSettings
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.state import State, Table

_MOST_POINTS = 150
# A row is its number, a time, and then a value and a limit for each of `_LINES`.
POINTS = Table("drift.points", Floats)
_LEVELS: list[tuple[Detector, str]] = [("ewma", name) for name in ANALYTES]
_LEVELS += [("bull", name) for name in ANALYTES[:INDICES]]
_LINES = [(signal.detector, signal.analyte) for signal in SIGNALS] + _LEVELS


class Point(NamedTuple):
    """`at` is by the gateway's clock. The limit holds in both directions."""

    at: float
    value: float
    limit: float


class Series(Struct):
    """One that `stops` is in percent of the evidence needed. The others are in percent of the baseline."""

    title: str
    detector: Detector
    analyte: str
    stops: bool
    points: list[Point]


class PatientCharts(Struct):
    baseline_share: float
    series: list[Series]


def baseline_share(monitor: Monitor, settings: DriftSettings) -> float:
    gathered = monitor.evidence.results if monitor.evidence else 0
    return (
        1.0
        if monitor.evidence and monitor.evidence.frozen
        else min(gathered / settings.baseline_results, 1.0)
    )


def _current_values(monitor: Monitor, design: Floats | None) -> Floats:
    """A value and a limit for each of the lines, as ratios. Both are NaN for one that is not watched."""
    lines = np.full((len(_LINES), 2), np.nan)
    if monitor.evidence:
        lines[: len(SIGNALS), 0], lines[: len(SIGNALS), 1] = monitor.evidence.shares, 1
    if monitor.detectors and design is not None:
        ewma, bull = lines[len(SIGNALS) : -INDICES].T, lines[-INDICES:].T
        ewma[0], ewma[1] = monitor.detectors.shifts, np.expm1(design[EWMA_LIMIT])
        bull[0], bull[1] = monitor.detectors.bull_shifts, design[XB_LIMIT, :INDICES]
    return lines


def current_series(state: State, analyzer: str, monitor: Monitor, settings: DriftSettings) -> list[Series]:
    """Where each watched detector stands now, as one point with no time."""
    baseline = state.get(BASELINES, analyzer)
    return _series(
        np.zeros(1), _current_values(monitor, design_for(baseline, settings) if baseline else None)[None]
    )


def chart(monitor: Monitor, design: Floats | None, analyzer: str, at: float, now: bool, state: State) -> None:
    """Count one patient, and add a point if it is due, or is wanted `now`."""
    monitor.charted += BATCH - monitor.charted % BATCH if now else 1
    if monitor.charted % BATCH == 0:
        number = monitor.charted // BATCH
        point = np.concatenate([(number, at), _current_values(monitor, design).ravel()])
        state.put(POINTS, f"{number % _MOST_POINTS}:{analyzer}", point, touched_at=at)


def patient_charts(state: State, analyzer: str, settings: DriftSettings) -> PatientCharts | None:
    """About the latest 3,000 patients. None for an analyzer that is not watched."""
    if (monitor := state.get(MONITORS, analyzer)) is None:
        return None
    keys = [f"{number}:{analyzer}" for number in range(_MOST_POINTS)]
    stored = state.load(POINTS, keys)
    rows = sorted((row for key in keys if (row := stored[key]) is not None), key=lambda row: row[0])
    table = np.array(rows).reshape(len(rows), len(_LINES) + 1, 2)
    return PatientCharts(baseline_share(monitor, settings), _series(table[:, 0, 1], table[:, 1:]))


def _series(times: Floats, lines: Floats) -> list[Series]:
    found = []
    for number, (detector, analyte) in enumerate(_LINES):
        rows = np.column_stack([times, 100 * lines[:, number]])
        if points := [Point(*row) for row in rows[np.isfinite(rows).all(axis=1)].tolist()]:
            title = f"{analyte.upper()}, {METHODS[detector]}"
            found.append(Series(title, detector, analyte, number < len(SIGNALS), points))
    return found
