"""Normalisation: where a value lies among its patient's limits, in points from -100 to +100.

The middle of the reference range is 0, a limit of the range 35 and a critical limit 70. Nothing here is learned,
so a position is the same at every site that has the same limits.
"""

from math import inf

import numpy as np

from hemogate.pipelines.cbc.critical import CriticalLimits
from hemogate.pipelines.numerics import Bools, Floats, Ints, kernel
from hemogate.pipelines.risk.weighting import ANALYTES, LOG_FLOORS, transform
from hemogate.pipelines.specimens.record import Ranges

RANGE_POINTS, CRITICAL_POINTS, END_POINTS = 35.0, 70.0, 100.0
# Weights are published to a tenth, and a critical one must still be beyond 70.
_LEAST_CRITICAL = 70.1
# In half-widths of the range from its middle: where 70 lies on a side that has no critical limit.
_LIKE_CRITICAL = 3.0
_TIE_BREAK = 1e-9
# Healthy adults on common analyzers, for the limits that no packaged range has.
_STAND_INS = {"mpv": (6.5, 12.5), "rdw": (11.5, 15.8)}

# Columns of an analyte's marks on the scale. The first four are on the scale of `transform`, and the
# others are in the analyte's unit, infinite where there is no such limit.
MIDDLE, HALF_WIDTH, _TO_CRITICAL_LOW, _TO_CRITICAL_HIGH, LOW, HIGH, CRITICAL_LOW, CRITICAL_HIGH = range(8)


def scale_of(ranges: Ranges, younger: Ranges, packaged: Ranges, critical: CriticalLimits) -> Floats:
    """One patient's scale, a row per analyte.

    Ranges widen with age as disease grows common, so distances are measured on the part that a `younger`
    adult's range shares. `packaged` gives the width where `ranges` lack a limit.
    """
    rows, ends = [], []
    for name, floor in zip(ANALYTES, LOG_FLOORS.tolist(), strict=True):
        low, high = ranges.get(name, (None, None))
        low = low if low and low > floor else None
        usual_low, usual_high = _STAND_INS.get(name) or packaged[name]
        first = low or min(usual_low or 0, 0.8 * (high or inf))
        last = high or max(usual_high or 0, 1.25 * first)
        younger_low, younger_high = younger.get(name, (None, None))
        shared = max(first, younger_low or 0), min(last, younger_high or inf)
        if shared[1] - shared[0] >= (last - first) / 2:
            first, last = shared
        critical_low, critical_high = critical.low.get(name, -inf), critical.high.get(name, inf)
        # A critical limit within the range narrows the range.
        ends.append([min(max(end, critical_low), critical_high) for end in (first, last)])
        rows.append([low or -inf, inf if high is None else high, critical_low, critical_high])
    limits = np.array(rows)
    first_ends, last_ends, lowest, highest = transform(np.ascontiguousarray(np.c_[ends, limits[:, 2:]].T))
    middle, half = (first_ends + last_ends) / 2, np.maximum((last_ends - first_ends) / 2, 1e-6)
    reach = np.where(np.isinf(limits[:, 2:].T), _LIKE_CRITICAL * half, [middle - lowest, highest - middle])
    return np.column_stack([middle, half, *np.maximum(reach, half), limits])


@kernel
def locate(values: Floats, scales: Floats, groups: Ints, unmarked: Bools) -> tuple[Floats, Floats, Floats]:
    """The values as `transform` gives them, their positions, and each one's priority as the score's driver.

    A priority is the position's size before it is cut off at 100. It is 0 on a side that has no limit, and -1
    for a missing value or one that has no limit on either side. In an `unmarked` count every reported value is
    within its range, which then also holds for the counts that were worked out from its percentages.
    """
    scaled = transform(values)
    positions, priorities = np.full(values.shape, np.nan), np.full(values.shape, -1.0)
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            value, scale = values[i, j], scales[groups[i], j]
            if np.isnan(value):
                continue
            offset, half = scaled[i, j] - scale[MIDDLE], scale[HALF_WIDTH]
            is_low = value < scale[CRITICAL_LOW] or (offset < 0 and value <= scale[CRITICAL_HIGH])
            distance, reach = abs(offset), scale[_TO_CRITICAL_LOW if is_low else _TO_CRITICAL_HIGH]
            if distance <= half:
                size = RANGE_POINTS * distance / half
            elif distance <= reach:
                size = RANGE_POINTS + (CRITICAL_POINTS - RANGE_POINTS) * (distance - half) / (reach - half)
            else:
                size = CRITICAL_POINTS + (END_POINTS - CRITICAL_POINTS) * (distance - reach) / half
            # Compare the value itself with its limits, so that rounding cannot put it on the wrong side of 35 or 70.
            if value < scale[CRITICAL_LOW] or value > scale[CRITICAL_HIGH]:
                priorities[i, j] = size = max(size, _LEAST_CRITICAL)
            else:
                if size > RANGE_POINTS and (unmarked[i] or scale[LOW] <= value <= scale[HIGH]):
                    # Of several values that are capped at the range's limit, the furthest is the driver.
                    priorities[i, j], size = _TIE_BREAK * size, RANGE_POINTS
                else:
                    priorities[i, j] = 0
                if np.isfinite(scale[LOW if is_low else HIGH]):
                    priorities[i, j] += size
                else:
                    priorities[i, j] = 0 if np.isfinite(scale[HIGH if is_low else LOW]) else -1
            positions[i, j] = -min(size, END_POINTS) if is_low else min(size, END_POINTS)
    return scaled, positions, priorities


def critical_weight(value: float | None, limit: float, is_low: bool) -> float:
    """For a critical value that has no scale: from 70 at its limit to 100 at half or double the limit."""
    ratio = inf if not value or not limit else limit / value if is_low else value / limit
    size = round(min(max(CRITICAL_POINTS + 30 * (ratio - 1), _LEAST_CRITICAL), END_POINTS), 1)
    return -size if is_low else size


def normalised(positions: Floats) -> Floats:
    """Eq. 2: the positions on 0..1, which is what the learners are given."""
    return (positions + END_POINTS) / (2 * END_POINTS)
