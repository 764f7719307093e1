"""The three detectors, each against the frozen baseline.

- A clipped EWMA per analyte, adjusted for age and sex, finds a bias.
- Bull's XB on MCV, MCH and MCHC is the check that laboratories know (Bull et al. 1974).
- river's Page-Hinkley test on the model error finds imprecision, which moves no mean.
"""

from dataclasses import dataclass
from functools import cache
from math import expm1

import numpy as np
from msgspec import Struct

from hemogate.pipelines.drift.baseline import (
    CENTRE,
    CLIP,
    COUNT,
    IF_MALE,
    OFFSET,
    PER_YEAR,
    RESIDUAL_CLIP,
    SPREAD,
    TARGET,
    Baseline,
)
from hemogate.pipelines.drift.messages import Finding
from hemogate.pipelines.drift.settings import ANALYTES, DriftSettings
from hemogate.pipelines.numerics import Floats, Ints, kernel

BATCH = 20
INDICES = 3
_FASTEST, _SLOWEST = 0.2, 0.005
# The SD of a steady XB, as a share of the patients' SD.
_XB_SPREAD = 0.14
# Page-Hinkley ignores a rise of less than this many standard errors, and looks back this many batches.
_ERROR_TOLERANCE = 1.5
_ERROR_BATCHES = 30

# Rows of `Detectors.running`. `_GOOD` rows hold the position of the last good state. XB is relative to its target.
_EWMA, _EWMA_GOOD, _XB, _XB_GOOD, _XB_ROOTS, _XB_COUNT, _XB_START, _ERROR = range(8)
# Rows of a design.
WEIGHT, EWMA_LIMIT, XB_LIMIT = range(3)
# Columns of the `_ERROR` row.
_SUM, _RESULTS, _START = range(3)


@dataclass(frozen=True)
class Trip:
    """The detectors beyond their limits at `row`, and the earliest position that they put in doubt."""

    row: int
    findings: list[Finding]
    since: int


class Detectors(Struct, array_like=True):
    """`errors` holds the latest batches' model errors in standard errors, each with its first position."""

    running: Floats
    errors: list[tuple[float, int]]

    @classmethod
    def starting_at(cls, position: int) -> "Detectors":
        running = np.zeros((_ERROR + 1, len(ANALYTES)))
        running[[_EWMA_GOOD, _XB_GOOD]] = position
        return cls(running, [])

    @property
    def shifts(self) -> Floats:
        """Each analyte's EWMA, as a share of its baseline."""
        return np.asarray(np.expm1(self.running[_EWMA]))

    @property
    def bull_shifts(self) -> Floats:
        return self.running[_XB, :INDICES]

    def update(
        self,
        rows: Floats,
        positions: Ints,
        baseline: Baseline,
        settings: DriftSettings,
        *,
        armed: bool = True,
    ) -> Trip | None:
        """Take in every row, and report the first at which a detector is beyond its limit."""
        design = design_for(baseline, settings)
        row, at_trip, batches = _scan(
            rows, positions, self.running, baseline.levels, baseline.mean_age_years, baseline.male_share,
            baseline.residuals, design,
        )  # fmt: skip
        trip = _describe(row, at_trip, design) if armed and row >= 0 else None
        for end, start, error in batches.tolist():
            standard = (error - baseline.error_mean) / baseline.error_sd * BATCH**0.5
            self.errors = [*self.errors[1 - _ERROR_BATCHES :], (standard, int(start))]
            if armed and (trip is None or end < trip.row) and self._error_has_risen(settings):
                good = [first for level, first in self.errors if level <= 0] or [self.errors[0][1]]
                trip = Trip(int(end), [Finding("model_error")], good[-1])
        return trip

    def _error_has_risen(self, settings: DriftSettings) -> bool:
        """river's state is private, so a new detector is shown the baseline's level and the latest batches."""
        if not self.errors[-1][0] > _ERROR_TOLERANCE:
            return False
        # Importing river takes most of a second, which a short file need not spend.
        from river.drift import PageHinkley

        detector = PageHinkley(1, _ERROR_TOLERANCE, settings.model_error_threshold, alpha=1, mode="up")
        for level in [0.0] * _ERROR_BATCHES + [level for level, _ in self.errors]:
            detector.update(level)
            if detector.drift_detected:
                return True
        return False


def design_for(baseline: Baseline, settings: DriftSettings) -> Floats:
    """Each analyte's EWMA weight and limits, given how much this site's patients differ."""
    wanted = _log_limits(tuple(settings.limits_pct.values()))
    return _design(baseline.levels, wanted, settings.bull_limit_pct / 100, settings.sigmas)


@cache
def _log_limits(limits_pct: tuple[float, ...]) -> Floats:
    return np.asarray(np.log1p(np.array(limits_pct) / 100))


def _describe(row: int, running: Floats, design: Floats) -> Trip:
    findings, since = [], []
    for j, name in enumerate(ANALYTES):
        shift, limit = running[_EWMA, j], design[EWMA_LIMIT, j]
        if abs(shift) > limit:
            percent = (round(100 * expm1(value), 1) for value in (shift, np.copysign(limit, shift)))
            findings.append(Finding("ewma", name, next(percent), abs(next(percent))))
            # An average lags, so the bias may have begun one memory before it changed sides.
            since.append(running[_EWMA_GOOD, j] - 1 / design[WEIGHT, j])
        shift, limit = float(running[_XB, j]), float(design[XB_LIMIT, j])
        if abs(shift) > limit:
            findings.append(Finding("bull", name, round(100 * shift, 1), round(100 * limit, 1)))
            since.append(running[_XB_GOOD, j])
    return Trip(row, findings, int(min(since)))


@kernel
def _design(levels: Floats, wanted: Floats, wanted_xb: float, sigmas: float) -> Floats:
    """Smooth just enough to put the wanted limit `sigmas` standard errors out, or else widen the limit.

    An EWMA of weight w has variance σ²·w/(2-w), and the baseline's own mean adds σ²/n.
    """
    design = np.full((3, len(wanted)), np.nan)
    for j in range(len(wanted)):
        spread, count = levels[SPREAD, j], levels[COUNT, j]
        if not np.isnan(spread):
            share = (wanted[j] / (sigmas * spread)) ** 2 - 1 / count
            weight = min(max(2 * share / (1 + share), _SLOWEST), _FASTEST)
            design[WEIGHT, j] = weight
            design[EWMA_LIMIT, j] = max(
                wanted[j], sigmas * spread * np.sqrt(weight / (2 - weight) + 1 / count)
            )
            design[XB_LIMIT, j] = max(wanted_xb, sigmas * spread * _XB_SPREAD)
    return design


@kernel
def _scan(
    rows: Floats, positions: Ints, running: Floats, levels: Floats, mean_age_years: float, male_share: float,
    residuals: Floats, design: Floats,
) -> tuple[int, Floats, Floats]:  # fmt: skip
    """Returns the first row beyond a limit (or -1), `running` as it was then, and a line for each
    completed batch of model errors: its last row, its first position and its mean.
    """
    count = levels.shape[1]
    tripped, at_trip = -1, running
    batches, completed = np.empty((len(rows) // BATCH + 1, 3)), 0
    centred = np.empty(count)
    for i in range(len(rows)):
        years = 0.0 if np.isnan(rows[i, count]) else rows[i, count] - mean_age_years
        male = 0.0 if np.isnan(rows[i, count + 1]) else rows[i, count + 1] - male_share
        beyond = False
        for j in range(count):
            centred[j] = np.nan
            if not rows[i, j] > 0 or np.isnan(levels[CENTRE, j]):
                continue
            expected = levels[CENTRE, j] + years * levels[PER_YEAR, j] + male * levels[IF_MALE, j]
            centred[j] = np.log(rows[i, j]) - expected
            # However wide a site sets a limit, the clip must leave room to reach it.
            clip = max(levels[CLIP, j], 2 * design[EWMA_LIMIT, j])
            offset = min(max(centred[j], -clip), clip) - levels[OFFSET, j]
            before = running[_EWMA, j]
            running[_EWMA, j] += design[WEIGHT, j] * (offset - before)
            if before * running[_EWMA, j] <= 0:
                running[_EWMA_GOOD, j] = positions[i]
            beyond |= abs(running[_EWMA, j]) > design[EWMA_LIMIT, j]
            if j < INDICES:
                _bull(running[:, j], rows[i, j] / levels[TARGET, j] - 1, positions[i], design[XB_LIMIT, j])
                beyond |= abs(running[_XB, j]) > design[XB_LIMIT, j]
        if beyond and tripped < 0:
            tripped, at_trip = i, running.copy()
        batch = running[_ERROR]
        error = _model_error(centred, residuals)
        if not np.isnan(error):
            if batch[_RESULTS] == 0:
                batch[_START] = positions[i]
            batch[_SUM] += error
            batch[_RESULTS] += 1
            if batch[_RESULTS] == BATCH:
                batches[completed, 0], batches[completed, 1] = i, batch[_START]
                batches[completed, 2] = batch[_SUM] / BATCH
                completed += 1
                batch[_SUM] = batch[_RESULTS] = 0
    return tripped, at_trip, batches[:completed]


@kernel
def _bull(own: Floats, value: float, position: int, limit: float) -> None:
    """XB += sgn(S)·(S/N)², where S sums sgn(x - XB)·√|x - XB| over a batch of N."""
    if own[_XB_COUNT] == 0:
        own[_XB_START] = position
    own[_XB_ROOTS] += np.sign(value - own[_XB]) * np.sqrt(abs(value - own[_XB]))
    own[_XB_COUNT] += 1
    if own[_XB_COUNT] == BATCH:
        own[_XB] += own[_XB_ROOTS] * abs(own[_XB_ROOTS]) / BATCH**2
        own[_XB_ROOTS] = own[_XB_COUNT] = 0
        if abs(own[_XB]) < limit / 4:
            own[_XB_GOOD] = own[_XB_START]


@kernel
def _model_error(centred: Floats, residuals: Floats) -> float:
    """The sum of the clipped, squared residuals; NaN if the model lacks an input, or there is no model."""
    total, used = 0.0, False
    for j in range(len(centred)):
        if residuals[j, j] != 0:
            residual, used = 0.0, True
            for k in range(len(centred)):
                if residuals[j, k] != 0:
                    residual += residuals[j, k] * centred[k]
            if np.isnan(residual):
                return np.nan
            total += min(residual * residual, RESIDUAL_CLIP**2)
    return total if used else np.nan
