"""A model's labels in the form that the promotion rule needs, and the active version's estimates of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from hemogate.pipelines.interface import Artifact
from hemogate.pipelines.learning.disputes import Arrival, Dispute, Disputes, disputes_of
from hemogate.pipelines.learning.promotion import Wording
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.state import State, Table

_STAMP = "labels"


class Stamp(NamedTuple):
    """In a refitted model's `meta`: when its latest label arrived, and how many disputes had been decided."""

    until: float = 0.0
    disputes: int = 0

    @classmethod
    def of(cls, artifact: Artifact) -> Self:
        return cls(**artifact.meta.get(_STAMP, {}))


class HasArrival(Protocol):
    @property
    def arrival(self) -> Arrival: ...


P = TypeVar("P", bound=HasArrival)


class UsableExamples(NamedTuple, Generic[P]):
    """A model's examples, without those that a dispute excludes."""

    rows: list[P]
    disputes: Disputes


def usable_examples(state: State, table: Table[P], model: str) -> UsableExamples[P]:
    disputes = disputes_of(state, model)
    return UsableExamples([row for _, row in state.scan(table) if disputes.is_usable(row.arrival)], disputes)


class Quantity(NamedTuple):
    """What a model estimates.

    `labels` names its labels in messages. A shift of them that is smaller than `tolerance` raises no dispute.
    """

    labels: str
    wording: Wording
    tolerance: float


@dataclass(frozen=True)
class Labels:
    """A row for each label. `at` is its time of arrival, or 0 if it was stored without one."""

    quantity: Quantity
    values: Floats
    groups: Ints
    at: Floats
    sources: np.ndarray[Any, Any]
    disputes: Disputes

    @classmethod
    def of(
        cls, quantity: Quantity, values: Floats, groups: Ints, rows: Sequence[Arrival], disputes: Disputes
    ) -> Self:
        at, sources = np.array([row.at for row in rows], float), np.array([row.source for row in rows], str)
        return cls(quantity, values, groups, at, sources, disputes)

    def stamp(self, artifact: Artifact) -> Artifact:
        stamp = Stamp(float(self.at.max()), len(self.disputes.all))
        return Artifact(artifact.arrays, {**artifact.meta, _STAMP: stamp._asdict()})

    def under(self, dispute: Dispute) -> Bools:
        """The rows from the dispute's source that arrived at or after its start."""
        rows: Bools = self.at >= dispute.since
        return rows if dispute.source is None else rows & (self.sources == dispute.source)


def without_stamp(artifact: Artifact) -> dict[str, Any]:
    return {key: value for key, value in artifact.meta.items() if key != _STAMP}


@dataclass(frozen=True)
class Active:
    """The active version's estimate of each label, NaN where it gives none, and the SD that it claims."""

    estimates: Floats
    sd: float
    # The rows that it was not fitted on.
    unseen: Bools
    stamp: Stamp

    def accepted(self, labels: Labels) -> list[Dispute]:
        """The shifts that a person has confirmed, and that this version may not have learned.

        These are shifts of a single source, and any that were confirmed after it was fitted.
        """
        return [
            each
            for number, each in enumerate(labels.disputes.all)
            if each.decision == "right"
            and not each.reopened_as
            and (each.source is not None or number >= self.stamp.disputes)
        ]

    def confirmed_shifts(self, labels: Labels) -> Floats:
        """For each row, the confirmed offset of this version's estimate.

        It is never larger than the shift that was shown to the person who confirmed it.
        """
        shifts = np.zeros(len(labels.values))
        for dispute in self.accepted(labels):
            rows = labels.under(dispute) & ~np.isnan(self.estimates)
            if rows.any():
                left = np.median((labels.values - self.estimates)[rows])
                shifts[rows] = np.clip(left, min(dispute.shift, 0), max(dispute.shift, 0))
        return shifts
