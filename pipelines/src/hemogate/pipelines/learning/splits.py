"""Splits that keep each patient, or each treatment, on one side."""

from collections.abc import Hashable, Iterable
from zlib import crc32

import numpy as np

from hemogate.pipelines.messages import Sample
from hemogate.pipelines.numerics import Bools, Ints


def numbered(keys: Iterable[Hashable | None]) -> Ints:
    """A number from 0 for each distinct key. A row without a key is a group of its own."""
    numbers: dict[Hashable, int] = {}
    return np.array(
        [numbers.setdefault(object() if key is None else key, len(numbers)) for key in keys], np.int64
    )


def group_of(sample: Sample) -> int:
    return crc32((sample.patient_id or sample.sample_id).encode())


def always_held_out(groups: Ints) -> Bools:
    """The quarter of the patients that no refit trains on, so that any two refits can be compared on them."""
    held: Bools = groups % 4 == 0
    return held


def held_out(groups: Ints, share: float, seed: int) -> Bools:
    """The rows of a random `share` of the groups."""
    shuffled = np.random.default_rng(seed).permutation(np.unique(groups))
    return np.isin(groups, shuffled[: round(len(shuffled) * share)])
