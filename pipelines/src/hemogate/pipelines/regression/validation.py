"""From stored examples to a fair test: usable inputs, rows kept unseen, and skill judged on them."""

from collections.abc import Iterable, Mapping, Sequence
from zlib import crc32

import numpy as np

from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.messages import Sample
from hemogate.pipelines.numerics import Bools, Floats, Ints

# An input is used by default if this share of the examples has it.
USUAL_SHARE = 0.8


def usual_inputs(names: Iterable[str], examples: Sequence[Mapping[str, float]]) -> list[str]:
    needed = max(1, USUAL_SHARE * len(examples))
    return [name for name in names if sum(name in each for each in examples) >= needed]


def matrix_of(names: Sequence[str], examples: Sequence[Mapping[str, float]]) -> Floats:
    return np.array([[each.get(name, np.nan) for name in names] for each in examples]).reshape(-1, len(names))


def empty_columns(names: Sequence[str], rows: Floats) -> list[str]:
    return [name for name, column in zip(names, rows.T, strict=True) if np.isnan(column).all()]


def require_numbers(names: Sequence[str], rows: Floats) -> None:
    if empty := empty_columns(names, rows):
        raise NotEnoughData(f"too few rows have a number for {', '.join(empty)}")


def group_of(sample: Sample) -> int:
    return crc32((sample.patient_id or sample.sample_id).encode())


def always_held_out(groups: Ints) -> Bools:
    """The quarter of the patients on which no refit trains, so that any two refits can be compared on it."""
    held: Bools = groups % 4 == 0
    return held


def r_squared(predicted: Floats, actual: Floats) -> float:
    variance = float(actual.var())
    return 1 - float(np.mean((predicted - actual) ** 2)) / variance if variance else 0.0


def clearly_better(predicted: Floats, rival: Floats, actual: Floats, groups: Ints) -> bool:
    """Whether the squared error is lower by a one-sided 5% test that counts each patient once."""
    gains = (rival - actual) ** 2 - (predicted - actual) ** 2
    per_patient = np.bincount(np.unique(groups, return_inverse=True)[1], gains)
    return bool(per_patient.mean() > 1.645 * per_patient.std() / np.sqrt(len(per_patient)))


def error_bounds(predicted: Floats, actual: Floats) -> tuple[float, float]:
    """What to add to a prediction for the ends of a 95% interval, from out-of-fold errors."""
    low, high = np.quantile(actual - predicted, [0.025, 0.975], method="weibull")
    return min(float(low), 0), max(float(high), 0)
