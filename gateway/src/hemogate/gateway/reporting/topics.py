"""A topic of the report: its figures, and their values over all of its rows and over each group of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import time
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from msgspec import Struct

from hemogate.gateway.reporting.periods import Period
from hemogate.gateway.reporting.values import Rows, Value, with_missing_records

Values = dict[str, Value]


class Figure(NamedTuple):
    key: str
    label: str
    definition: str
    compute: Callable[[Rows], Value]
    unit: str = ""


@dataclass(frozen=True)
class Topic:
    """`by` names fields of its rows, or `shift` or `day`, which follow from the field `at`."""

    key: str
    title: str
    scope: str
    by: tuple[str, ...]
    figures: tuple[Figure, ...]
    # Its groups overlap, or are unlike, so that there is no figure for all of them.
    has_total: bool = True


class Findings(Struct):
    """`complete` is false where some of the topic's records are missing."""

    complete: bool
    all: Values | None
    by: dict[str, dict[str, Values]]


def as_rows(kind: type[tuple[Any, ...]], facts: Iterable[tuple[Any, ...]]) -> Rows:
    """`kind` is the facts' named tuple."""
    return np.array(list(facts), _fields_of(kind))


@cache
def _fields_of(kind: type) -> np.dtype[Any]:
    return np.dtype(
        [(name, object if type_ is str else type_) for name, type_ in get_type_hints(kind).items()]
    )


def evaluate(
    topic: Topic, rows: Rows, period: Period, shifts: Mapping[str, time], now: float, *, complete: bool
) -> Findings:
    def values(some: Rows) -> Values:
        found = {figure.key: figure.compute(some) for figure in topic.figures}
        return found if complete else {key: with_missing_records(value) for key, value in found.items()}

    by = {}
    for name in topic.by:
        if name == "shift":
            groups = _by_time(rows, [(at, shift) for at, _, shift in period.starts(shifts)], list(shifts))
        elif name == "day":
            days = [(at, str(day)) for at, day, _ in period.starts({"": time()})[1:]]
            groups = _by_time(rows, days, [day for at, day in days if at <= now])
        else:
            groups = dict(sorted(_positions(rows[name], ()).items()))
        by[name] = {group: values(rows[positions]) for group, positions in groups.items()}
    return Findings(complete, values(rows) if topic.has_total else None, by)


def _by_time(rows: Rows, starts: Sequence[tuple[float, str]], always: Sequence[str]) -> dict[str, list[int]]:
    # Where the clock skips a start, that may fall after the next one.
    edges = np.minimum.accumulate([at for at, _ in reversed(starts)])[::-1]
    names = np.array([name for _, name in starts], object)
    return _positions(names[np.searchsorted(edges, rows["at"], "right") - 1], always)


def _positions(names: Iterable[str], always: Sequence[str]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {name: [] for name in always}
    for position, name in enumerate(names):
        groups.setdefault(name, []).append(position)
    return groups
