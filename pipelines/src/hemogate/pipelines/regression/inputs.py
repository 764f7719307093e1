"""From stored examples to rows of usable inputs."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.numerics import Floats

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
