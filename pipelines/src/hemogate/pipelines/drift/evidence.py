"""Evidence against the analyzer itself: signals that its patients' illnesses hardly move, each in a CUSUM.

    sum = max(0, sum + signal - allowance), once upward and once downward (Page's cumulative sum)

The allowance covers what case mix can do to the signal. A sum that reaches its limit stops the analyzer.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from hemogate.pipelines.drift.case_mix import (
    COUNT,
    HCT,
    HGB,
    MCH,
    MCHC,
    MCV,
    MEAN,
    PLT,
    RBC,
    RDW,
    WBC,
    Wards,
    is_another_patient,
    learn_levels,
    no_recent_counts,
    trusted_levels,
    ward_effect,
)
from hemogate.pipelines.drift.messages import Detection, Detector, Finding
from hemogate.pipelines.drift.settings import ANALYTES, DriftSettings
from hemogate.pipelines.numerics import Floats, kernel


class Signal(NamedTuple):
    detector: Detector
    analyte: str
    allowance_pct: float
    # No patient adds more than this share of the limit.
    fewest_patients: int


SIGNALS = (
    Signal("mchc_for_mcv", "mchc", 2.3, 8),
    Signal("mchc_for_mch", "mchc", 1.55, 10),
    Signal("arithmetic", "mchc", 1.8, 15),
    Signal("arithmetic", "hct", 1.8, 15),
    Signal("arithmetic", "mch", 1.8, 15),
    Signal("same_patients", "mcv", 1.5, 10),
    Signal("same_patients", "mch", 2.2, 10),
    Signal("same_patients", "rdw", 4, 25),
    Signal("same_patients", "hgb", 5, 25),
    Signal("same_patients", "plt", 12, 25),
    Signal("same_patients", "wbc", 15, 25),
)
_FOR_MCV, _FOR_MCH, _ARITHMETIC, _CHANGES, _COUNT_CHANGES = 0, 1, 2, 5, 7
_ALLOWANCE = np.array([signal.allowance_pct for signal in SIGNALS], float)
_FEWEST = np.array([signal.fewest_patients for signal in SIGNALS], float)
_FOLLOWED = np.array([MCV, MCH, RDW, HGB, PLT, WBC])

# MCHC is regressed on an index that the fault does not move: MCV for a fault in HGB or RBC, and MCH for one in MCV.
_MCV_SLOPE, _RDW_SLOPE_BESIDE_MCV = 0.04, -0.11
_MCH_SLOPE, _RDW_SLOPE_BESIDE_MCH = 0.2, -0.05
# The latest patients' departure from the usual ones is an EWMA of this weight.
_CASE_MIX_WEIGHT = 0.08
# Each percent of departure beyond chance adds this much to the allowance.
_PER_SIZE, _PER_RDW, _PER_ANEMIA = 0.25, 0.12, 0.03

# The extra allowance for a count with no known ward, whose level holds more of the case mix.
_NO_WARD = 0.15
# Where patients vary less than a hospital's, a bias shows sooner, so the allowance can be wider.
_HOSPITAL_SD, _PER_NARROW = 4.0, 0.2
# About how many patients a signal's SD is estimated from, and the variance of its running average.
_SPREAD_MEMORY, _AVERAGE_VARIANCE_MEMORY = 1000, 4000
# That average's weight. Once it varies this many times more than chance explains, the limit grows with it.
_AVERAGE_WEIGHT, _USUAL_OVERDISPERSION = 0.05, 1.3
_CHANCE_VARIANCE = _AVERAGE_WEIGHT / (2 - _AVERAGE_WEIGHT)
# Beyond an SD of this many allowances, the limit grows with the variance, which keeps false stops as rare.
_WIDE_SD = 2.6
# A day's weight in a patient's running mean, and how many close repeats are compared with that mean.
_OWN_WEIGHT, _MOST_REPEATS = 0.25, 4
# A patient's level counts once in this many results.
_ONCE_IN = 500
_DAY = 86_400.0
_LONGEST_GAP, _SHORTEST_COUNT_GAP = 35 * _DAY, _DAY / 4

# Columns of `Evidence.signals`.
_SEEN, _SD, _CENTRE, _LIMIT, _WARD, _AVERAGE, _AVERAGE_VARIANCE = range(7)
# Columns of `Evidence.sums`, whose axes are the signal and the direction.
_SUM, _START, _TOTAL, _PATIENTS = range(4)
# Rows of `Evidence.site` after its levels: the latest patients' departure, its usual size, and lookalike rates.
_RECENT, _SIZE, _ALIKE = 2, 3, 4
# A patient's row: two positions, two times, two tallies, and then the `_FOLLOWED` values.
_POSITION, _COUNTED, _AT, _COUNTS_AT, _RESULTS, _REPEATS, _VALUES = range(7)


def new_patient() -> Floats:
    return _NEW_PATIENT.copy()


_NEW_PATIENT = np.array([-1, -_ONCE_IN, 0, 0, 0, 0, *[np.nan] * len(_FOLLOWED)])


class Evidence(Struct, array_like=True):
    """One analyzer's sums and levels. `results` is how many counts went into its baseline."""

    site: Floats
    recent_counts: Floats
    signals: Floats
    sums: Floats
    results: int = 0
    frozen: bool = False

    @classmethod
    def none(cls) -> "Evidence":
        signals, sums = (
            np.zeros((len(SIGNALS), _AVERAGE_VARIANCE + 1)),
            np.zeros((len(SIGNALS), 2, _PATIENTS + 1)),
        )
        return cls(np.zeros((_ALIKE + 1, len(ANALYTES))), no_recent_counts(), signals, sums)

    def add(
        self, row: Floats, adult: bool, repeat: bool, position: int, at: float, trusted_at: int, patient: Floats,
        place: int, wards: Wards, settings: DriftSettings,
    ) -> tuple[bool, bool]:  # fmt: skip
        """Take in one count, and freeze the baseline once it is full."""
        outcome = update_sums(
            row, adult, repeat, position, at, trusted_at, not self.frozen, settings.stop_threshold, patient, place,
            wards.levels, self.site, self.recent_counts, self.signals, self.sums,
        )  # fmt: skip
        if adult and not (repeat or self.frozen):
            self.results += 1
            self.frozen = self.results >= settings.baseline_results
        return outcome

    def restart(self) -> None:
        self.sums[:] = 0

    @property
    def shares(self) -> Floats:
        """Each signal's larger sum as a share of its limit, negative if downward. NaN if it is not judged yet."""
        up, down = self.sums[:, :, _SUM].T
        limits = self.signals[:, _LIMIT]
        return np.asarray(np.where(up >= down, up, -down) / np.where(limits > 0, limits, np.nan))

    def detection(self, position: int) -> Detection:
        """The signals that are at their limits."""
        findings, starts = [], []
        for signal, share, sums in zip(SIGNALS, self.shares, self.sums, strict=True):
            if abs(share) >= 1:
                run = sums[int(share < 0)]
                shift = round(100 * float(np.expm1(run[_TOTAL] / run[_PATIENTS] / 100)), 1)
                findings.append(Finding(signal.detector, signal.analyte, shift, float(signal.allowance_pct)))
                starts.append(int(run[_START]))
        # Chance can hide the start of a bias, and for longer the weaker it is.
        return Detection(findings, min(starts) - max(position - min(starts), 10))


@kernel
def update_sums(
    row: Floats, adult: bool, repeat: bool, position: int, at: float, trusted_at: int, gathering: bool,
    threshold: float, patient: Floats, place: int, wards: Floats, site: Floats, recent_counts: Floats,
    signals: Floats, sums: Floats,
) -> tuple[bool, bool]:  # fmt: skip
    """Take in one count. Returns whether a sum is at its limit, and whether `wards` has changed.

    `row` is the `ANALYTES`, age and sex, and a `repeat` is of a patient who has just been counted.
    `patient` is updated too. Results from before the position `trusted_at` are not used for comparison.
    """
    logs = row.copy()
    for j in range(len(ANALYTES)):
        logs[j] = 100 * np.log(row[j]) if row[j] > 0 else np.nan
    values, extra = np.full(len(_ALLOWANCE), np.nan), np.zeros(len(_ALLOWANCE))
    _arithmetic(logs, values)
    if repeat:
        values[:] = np.nan
    _changes(logs, repeat, position, at, trusted_at, patient, values, extra)
    learned = False
    due = adult and not repeat and position - patient[_COUNTED] >= _ONCE_IN
    if due and not is_another_patient(logs, recent_counts, site[_ALIKE]):
        values[_ARITHMETIC:_CHANGES] = np.nan
    elif due:
        patient[_COUNTED] = position
        ward, in_control = trusted_levels(wards[place], trusted_at), True
        _levels(logs, site, ward, signals, values, extra)
        least = _NO_WARD if place == 0 or len(wards) < 3 or ward[COUNT, MCHC] == 0 else 0.0
        for s in range(_ARITHMETIC):
            extra[s] += max(least, _PER_NARROW * (_HOSPITAL_SD - signals[s, _SD]))
            in_control &= _is_in_control(signals[s], sums[s])
        learned = learn_levels(logs, site, wards[place], gathering, in_control)
    beyond = False
    for s in range(len(values)):
        if values[s] == values[s]:
            armed = signals[s, _SEEN] >= _learning_results(s) and not (gathering and s < _ARITHMETIC)
            value = values[s] - signals[s, _CENTRE]
            if armed:
                beyond |= _add(s, value, extra[s], position, place, threshold, signals[s], sums[s])
            _learn_spread(s, value, signals[s])
    return beyond, learned


@kernel
def _arithmetic(logs: Floats, values: Floats) -> None:
    """Compare each index with the one calculated from HGB, HCT and RBC. A missing index is filled in from them."""
    ten, hundred = 100 * np.log(10), 100 * np.log(100)
    mcv = logs[HCT] - logs[RBC] + ten
    mch, mchc = logs[HGB] - logs[RBC] + ten, logs[HGB] - logs[HCT] + hundred
    values[_ARITHMETIC] = logs[MCHC] - mchc
    values[_ARITHMETIC + 1] = mcv - logs[MCV]
    values[_ARITHMETIC + 2] = logs[MCH] - mch
    for j, derived in ((MCV, mcv), (MCH, mch), (MCHC, mchc)):
        if np.isnan(logs[j]):
            logs[j] = derived


@kernel
def _changes(
    logs: Floats, repeat: bool, position: int, at: float, trusted_at: int, patient: Floats, values: Floats,
    extra: Floats,
) -> None:  # fmt: skip
    """The change from the patient's earlier results on this analyzer.

    MCV and MCH hardly change, so they are compared with a running mean. The others are compared with the last
    result.
    """
    gap, counts_gap = abs(at - patient[_AT]), abs(at - patient[_COUNTS_AT])
    if patient[_POSITION] < trusted_at or gap > _LONGEST_GAP:
        patient[_RESULTS], patient[_VALUES:], gap, counts_gap = 0, np.nan, 0.0, np.inf
    patient[_POSITION], patient[_AT] = position, at
    patient[_RESULTS] += 1
    patient[_REPEATS] = patient[_REPEATS] + 1 if repeat else 0
    # Dialysis, surgery and transfusion move the counts within hours, so those wait for the next day's.
    counts_due = not repeat and counts_gap >= _SHORTEST_COUNT_GAP
    if counts_due:
        patient[_COUNTS_AT] = at
    for k in range(len(_FOLLOWED)):
        s, value = _CHANGES + k, logs[_FOLLOWED[k]]
        change = value - patient[_VALUES + k]
        if s >= _COUNT_CHANGES:
            if counts_due:
                values[s], patient[_VALUES + k] = change, value
        elif change == change:
            patient[_VALUES + k] += change * max(
                1 / patient[_RESULTS], _OWN_WEIGHT * min(gap / _DAY + 0.1, 1)
            )
            if patient[_REPEATS] <= _MOST_REPEATS:
                values[s] = change
        elif value == value:
            patient[_VALUES + k] = value
        # Ill patients change more in a week than overnight, and often all the same way.
        extra[s] = _ALLOWANCE[s] * min(gap / (12 * _DAY), 0.5)


@kernel
def _levels(logs: Floats, site: Floats, ward: Floats, signals: Floats, values: Floats, extra: Floats) -> None:
    """MCHC against what the ward, the cells' size and RDW predict, and what the case mix adds to the allowance."""
    if min(site[COUNT, MCHC], site[COUNT, MCV], site[COUNT, MCH]) < 20:
        return
    off, unusual = np.zeros(RDW + 1), np.zeros(RDW + 1)
    for j in range(RDW + 1):
        off[j] = logs[j] - site[MEAN, j] - ward_effect(site, ward, j) if site[COUNT, j] >= 20 else np.nan
        if off[j] == off[j]:
            site[_RECENT, j] += _CASE_MIX_WEIGHT * (off[j] - site[_RECENT, j])
            site[_SIZE, j] += (abs(off[j]) - site[_SIZE, j]) / min(max(site[COUNT, j] - 19, 1), 1000)
            unusual[j] = max(abs(site[_RECENT, j]) - 0.3 * site[_SIZE, j], 0.0)
    rdw = 0.0 if np.isnan(off[RDW]) else off[RDW]
    values[_FOR_MCV] = off[MCHC] - _MCV_SLOPE * off[MCV] - _RDW_SLOPE_BESIDE_MCV * rdw
    values[_FOR_MCH] = off[MCHC] - _MCH_SLOPE * off[MCH] - _RDW_SLOPE_BESIDE_MCH * rdw
    shared = _PER_RDW * unusual[RDW] + _PER_ANEMIA * min(unusual[HGB], unusual[RBC])
    # A baseline of few patients has a larger standard error.
    doubt = 1.5 * np.sqrt(max(1 / site[COUNT, MCHC] - 1 / 500, 0.0))
    extra[_FOR_MCV] = shared + _PER_SIZE * unusual[MCV] + doubt * signals[_FOR_MCV, _SD]
    extra[_FOR_MCH] = shared + _PER_SIZE * unusual[MCH] + doubt * signals[_FOR_MCH, _SD]


@kernel
def _add(
    s: int, value: float, extra: float, position: int, place: int, threshold: float, own: Floats, sums: Floats
) -> bool:
    allowance, sd = _ALLOWANCE[s], max(own[_SD], _ALLOWANCE[s] * 0.75)
    # The limit is held while a sum rises, since a bias would widen it.
    if _is_in_control(own, sums):
        overdispersion = min(
            max(own[_AVERAGE_VARIANCE] / (_USUAL_OVERDISPERSION * _CHANCE_VARIANCE * sd**2), 1.0), 2.0
        )
        own[_LIMIT] = threshold * sd * max(sd / (_WIDE_SD * allowance), 1.0) * overdispersion
    limit = own[_LIMIT]
    # A ward's patients can all bleed or recover together, so one ward gives only half of the evidence.
    alone = s >= _COUNT_CHANGES and place > 0 and place == own[_WARD]
    own[_WARD] = place
    for side in range(2):
        run = sums[side]
        if run[_SUM] == 0:
            run[_START], run[_TOTAL], run[_PATIENTS] = position, 0, 0
        step = min(max((1 - 2 * side) * value - allowance - extra, -2 * sd), limit / _FEWEST[s])
        if s >= _COUNT_CHANGES:
            step = min(max((1 - 2 * side) * value - allowance - extra, -sd), sd) * threshold / _FEWEST[s]
        ceiling = max(run[_SUM], limit / 2) if alone else np.inf
        run[_SUM] = min(max(run[_SUM] + step, 0.0), ceiling)
        run[_TOTAL] += min(max(value, -10 * sd), 10 * sd)
        run[_PATIENTS] += 1
    return bool(max(sums[0, _SUM], sums[1, _SUM]) >= limit)


@kernel
def _is_in_control(own: Floats, sums: Floats) -> bool:
    return bool(max(sums[0, _SUM], sums[1, _SUM]) <= own[_LIMIT] / 5)


@kernel
def _learning_results(s: int) -> int:
    """How often a signal is seen before it is judged. An index's usual offset is learned in that time too."""
    return 150 if _ARITHMETIC <= s < _CHANGES else 50


@kernel
def _learn_spread(s: int, value: float, own: Floats) -> None:
    """A normal distribution's SD is 1.25 times its mean absolute deviation."""
    own[_SEEN] += 1
    weight = 1 / min(own[_SEEN], _SPREAD_MEMORY)
    clip = 3 * max(own[_SD], _ALLOWANCE[s])
    own[_SD] += weight * (1.25 * min(abs(value), clip) - own[_SD])
    own[_AVERAGE] += _AVERAGE_WEIGHT * (min(max(value, -clip), clip) - own[_AVERAGE])
    square = min(own[_AVERAGE] ** 2, 10 * _CHANCE_VARIANCE * own[_SD] ** 2)
    own[_AVERAGE_VARIANCE] += (square - own[_AVERAGE_VARIANCE]) / min(own[_SEEN], _AVERAGE_VARIANCE_MEMORY)
    if _ARITHMETIC <= s < _CHANGES and own[_SEEN] <= _learning_results(s):
        own[_CENTRE] += min(max(value, -clip), clip) / own[_SEEN]
