"""Three detectors against the frozen baseline. Case mix can move each, so they only ask for controls.

- A clipped EWMA per analyte, adjusted for ward, age and sex, finds a bias.
- Bull's XB on MCV, MCH and MCHC is the check that laboratories know (Bull et al. 1974).
- river's Page-Hinkley test on the model error finds imprecision, which moves no mean.
"""

from functools import cache
from math import expm1

import numpy as np
from msgspec import Struct, field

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
from hemogate.pipelines.drift.messages import Detection, Finding
from hemogate.pipelines.drift.page_hinkley import RiseTest
from hemogate.pipelines.drift.settings import ANALYTES, DriftSettings
from hemogate.pipelines.numerics import Floats, kernel

BATCH = 20
INDICES = 3
_FASTEST, _SLOWEST = 0.2, 0.005
# The SD of a steady XB, as a share of the patients' SD.
_XB_SPREAD = 0.14
# A rise in the model error is dated from no more than this many batches.
_ERROR_BATCHES = 30

# Rows of `Detectors.running`. `_GOOD` rows hold the position of the last good state. XB is relative to its target.
_EWMA, _EWMA_GOOD, _XB, _XB_GOOD, _XB_ROOTS, _XB_COUNT, _XB_START, _ERROR = range(8)
# Rows of a design.
WEIGHT, EWMA_LIMIT, XB_LIMIT = range(3)
# Columns of the `_ERROR` row.
_SUM, _RESULTS, _START = range(3)


class Detectors(Struct, array_like=True):
    """`errors` holds the latest batches' model errors in standard errors, each with its first position."""

    running: Floats
    errors: list[tuple[float, int]]
    # 1 for each EWMA and XB that went beyond its limit and is not yet back within half of it.
    outside: Floats = field(default_factory=lambda: np.zeros((2, len(ANALYTES))))
    error_outside: bool = False
    rise: RiseTest = field(default_factory=RiseTest)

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

    @property
    def steady(self) -> bool:
        return not (self.error_outside or np.count_nonzero(self.outside))

    def update(
        self, row: Floats, position: int, baseline: Baseline, design: Floats, settings: DriftSettings
    ) -> Detection | None:
        """Take in one count. A shift is reported once, when its detector crosses the limit."""
        crossed, error = _update(
            row, position, self.running, self.outside, baseline.levels, baseline.mean_age_years,
            baseline.male_share, baseline.residuals, design,
        )  # fmt: skip
        detection = _describe(self.running, design) if crossed else None
        if error == error:
            standard = (error - baseline.error_mean) / baseline.error_sd * BATCH**0.5
            self.errors = [*self.errors[1 - _ERROR_BATCHES :], (standard, int(self.running[_ERROR, _START]))]
            if self.error_outside:
                self.error_outside = standard > 0
            elif self.rise.has_risen(standard, settings.model_error_threshold):
                self.error_outside = True
                good = [first for level, first in self.errors if level <= 0] or [self.errors[0][1]]
                detection = detection or Detection([Finding("model_error")], good[-1])
        return detection


def design_for(baseline: Baseline, settings: DriftSettings) -> Floats:
    """Each analyte's EWMA weight and limits, given how much this site's patients differ."""
    wanted = _log_limits(tuple(settings.limits_pct.values()))
    return _design(baseline.levels, wanted, settings.bull_limit_pct / 100, settings.sigmas)


@cache
def _log_limits(limits_pct: tuple[float, ...]) -> Floats:
    return np.asarray(np.log1p(np.array(limits_pct) / 100))


def _describe(running: Floats, design: Floats) -> Detection:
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
    return Detection(findings, int(min(since)))


@kernel
def _design(levels: Floats, wanted: Floats, wanted_xb: float, sigmas: float) -> Floats:
    """Choose the EWMA weight that puts the wanted limit `sigmas` standard errors away, or else widen the limit.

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
def _update(
    row: Floats, position: int, running: Floats, outside: Floats, levels: Floats, mean_age_years: float,
    male_share: float, residuals: Floats, design: Floats,
) -> tuple[bool, float]:  # fmt: skip
    """Returns whether a limit was crossed, and the mean model error of a batch that is now complete, or NaN."""
    count = levels.shape[1]
    centred, crossed = np.full(count, np.nan), False
    years = 0.0 if np.isnan(row[count]) else row[count] - mean_age_years
    male = 0.0 if np.isnan(row[count + 1]) else row[count + 1] - male_share
    for j in range(count):
        if not row[j] > 0 or np.isnan(levels[CENTRE, j]):
            continue
        expected = levels[CENTRE, j] + years * levels[PER_YEAR, j] + male * levels[IF_MALE, j]
        centred[j] = np.log(row[j]) - expected
        # However wide a site sets a limit, the clip must leave room to reach it.
        clip = max(levels[CLIP, j], 2 * design[EWMA_LIMIT, j])
        offset = min(max(centred[j], -clip), clip) - levels[OFFSET, j]
        before = running[_EWMA, j]
        running[_EWMA, j] += design[WEIGHT, j] * (offset - before)
        if before * running[_EWMA, j] <= 0:
            running[_EWMA_GOOD, j] = position
        crossed |= _crosses(running[_EWMA, j] / design[EWMA_LIMIT, j], outside[0], j)
        if j < INDICES:
            _bull(running[:, j], row[j] / levels[TARGET, j] - 1, position, design[XB_LIMIT, j])
            crossed |= _crosses(running[_XB, j] / design[XB_LIMIT, j], outside[1], j)
    batch, error, mean = running[_ERROR], _model_error(centred, residuals), np.nan
    if not np.isnan(error):
        if batch[_RESULTS] == 0:
            batch[_START] = position
        batch[_SUM] += error
        batch[_RESULTS] += 1
        if batch[_RESULTS] == BATCH:
            mean = batch[_SUM] / BATCH
            batch[_SUM] = batch[_RESULTS] = 0
    return crossed, mean


@kernel
def _crosses(share: float, outside: Floats, j: int) -> bool:
    crossed = abs(share) > 1 and not outside[j]
    if crossed or abs(share) < 0.5:
        outside[j] = crossed
    return crossed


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
