"""The kinds of value that a figure has, each with what it rests on. None is unknown, and never zero."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from hemogate.pipelines.numerics import Bools, Floats

# A row for each tube, alarm or other thing that is counted. An unknown number is NaN.
Rows = NDArray[Any]


class Total(Struct, frozen=True):
    """Where records are missing, only `at_least` is known."""

    value: float | None
    at_least: float | None = None


class Share(Struct, frozen=True):
    percent: float | None
    count: int | None
    of: int | None


class Times(Struct, frozen=True):
    """Over the `count` that have a time, `of` all that should have one."""

    median: float | None
    p90: float | None
    count: int | None
    of: int | None


class Statistic(Struct, frozen=True):
    value: float | None
    count: int | None


class Estimate(Struct, frozen=True):
    """With its 95% limits, from a sample of `count`."""

    value: float | None
    low: float | None
    high: float | None
    count: int | None


Value = Total | Share | Times | Statistic | Estimate


def rounded(number: float) -> float:
    return round(float(number), 3)


def total(numbers: Floats | Bools) -> Total:
    found = numbers.sum().item()
    return Total(found if isinstance(found, int) else rounded(found))


def share(events: Bools) -> Share:
    count = int(events.sum())
    return Share(rounded(100 * count / len(events)) if len(events) else None, count, len(events))


def times(spans: Floats) -> Times:
    """Percentiles are interpolated, as a spreadsheet's are."""
    if not len(known := spans[~np.isnan(spans)]):
        return Times(None, None, 0, len(spans))
    median, p90 = np.percentile(known, [50, 90])
    return Times(rounded(median), rounded(p90), len(known), len(spans))


def mean(numbers: Floats) -> Statistic:
    return Statistic(rounded(numbers.mean()) if len(numbers) else None, len(numbers))


def deviation(numbers: Floats) -> Statistic:
    return Statistic(rounded(numbers.std(ddof=1)) if len(numbers) > 1 else None, len(numbers))


def with_missing_records(value: Value) -> Value:
    """The value where records are missing: a lower limit of a total, and otherwise unknown.

    Retention keeps the tubes with a smear or an open critical, so a rate of those that remain would be biased.
    """
    if isinstance(value, Total):
        return Total(None, value.value)
    unknown: list[Any] = [None] * len(value.__struct_fields__)
    return type(value)(*unknown)
