"""The record of labels that disagreed with a model, and of what a person decided about them.

A label is placed by its time of arrival and its source: a dialysis line, a camera or an analyzer.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.state import State, Table

Decision = Literal["wrong", "right"]


class Arrival(NamedTuple):
    """When a label's value first came, and from where. `corrects` is when the value before it came, or 0."""

    at: float
    source: str
    corrects: float = 0.0


class LabelEntry(NamedTuple):
    """One entry in a label's history."""

    at: float
    value: object
    by_person: bool


def arrival_times(history: Sequence[LabelEntry]) -> tuple[float, float]:
    """`at` and `corrects` of the last value. One that is sent again keeps its time, and so its place in a dispute.

    A person who corrects a value has looked at it as it stood, so that counts as a value of the same moment.
    """
    first = next(place for place, each in enumerate(history) if each.value == history[-1].value)
    at, _, by_person = history[first]
    return at, 0.0 if first == 0 else at if by_person else history[first - 1].at


class Dispute(Struct, frozen=True, kw_only=True):
    """The labels that arrived from `since` on, from one `source` or from all, until a person decided."""

    since: float
    source: str | None
    # What was found, as a sentence, and on how many sources.
    finding: str
    sources: int
    # The median and the SD of label less estimate, in the model's unit.
    shift: float
    scatter: float
    raised_at: float = 0.0
    decision: Decision | None = None
    decided_at: float = 0.0
    author: str = ""
    reason: str = ""
    # The number of the later dispute that took its place. It then counts for nothing.
    reopened_as: int | None = None

    def concerns(self, source: str) -> bool:
        return self.source in (None, source)

    def covers(self, label: Arrival) -> bool:
        """A disputed value that is corrected after the alarm is a new label, and is judged by itself."""
        mended = self.since <= label.corrects and self.raised_at < label.at
        in_time = self.since <= label.at and (self.decision is None or label.at <= self.decided_at)
        return self.concerns(label.source) and in_time and not mended

    def excludes(self, label: Arrival) -> bool:
        """If these labels are right, the earlier ones describe a state of things that is gone."""
        if self.decision == "right":
            return self.concerns(label.source) and label.at < self.since
        return self.covers(label)


class Disputes(Struct, frozen=True):
    """One model's, oldest first. Only the last can be open."""

    all: tuple[Dispute, ...] = ()

    @property
    def open(self) -> Dispute | None:
        return self.all[-1] if self.all and self.all[-1].decision is None else None

    @property
    def revision(self) -> int:
        return 2 * len(self.all) - (self.open is not None)

    @property
    def standing(self) -> list[Dispute]:
        return [each for each in self.all if each.reopened_as is None]

    def is_usable(self, label: Arrival) -> bool:
        return not any(each.excludes(label) for each in self.standing)

    def is_in_doubt(self, label: Arrival) -> bool:
        """Whether it was found wrong, or may yet be."""
        return any(each.decision != "right" and each.covers(label) for each in self.standing)

    def stop_if_open(self) -> None:
        if self.open is not None:
            raise Disputed(self.open)


class Disputed(NotEnoughData):
    """A fit has to wait for a person's decision."""

    def __init__(self, dispute: Dispute) -> None:
        super().__init__(dispute)
        self.dispute = dispute

    def __str__(self) -> str:
        return self.dispute.finding


DISPUTES = Table("disputes", Disputes, site_wide=True)


def disputes_of(state: State, model: str) -> Disputes:
    return state.get(DISPUTES, model) or Disputes()


def open_dispute(state: State, model: str, dispute: Dispute, now: float) -> None:
    """One that is on record stays as it is, also if a person decided it while the refit ran."""
    known = disputes_of(state, model)
    if not dispute.raised_at and known.open is None:
        state.put(DISPUTES, model, Disputes((*known.all, structs.replace(dispute, raised_at=now))))
        # The refit that raised it may also have had a withdrawn label to forget.
        state.refit_soon(model)


def decide(
    state: State, model: str, number: int, decision: Decision, author: str, reason: str, now: float
) -> None:
    """`number` counts the model's disputes from 1, so that a second click cannot decide a later one."""
    known = disputes_of(state, model)
    if known.open is None or number != len(known.all):
        raise UnusableInput(f"dispute {number} of the model {model!r} is not open")
    closed = structs.replace(
        known.open,
        decision=decision,
        # A clock that was set back must not let the disputed labels through.
        decided_at=max(now, known.open.raised_at),
        author=author,
        reason=reason,
    )
    state.put(DISPUTES, model, Disputes((*known.all[:-1], closed)))
    state.refit_soon(model)


def decided(state: State, model: str, number: int) -> Dispute:
    """The dispute, if it has a decision that stands."""
    found = dict(enumerate(disputes_of(state, model).all, 1)).get(number)
    if found is None or found.decision is None or found.reopened_as:
        raise UnusableInput(f"dispute {number} of the model {model!r} has no decision to take back")
    return found


def reopen(state: State, model: str, number: int) -> None:
    """Take back a decision. A new dispute asks again about its labels, and about all that have come since.

    It takes in the open dispute and the later ones that were found right, which were judged on that footing.
    """
    old, known = decided(state, model, number), list(disputes_of(state, model).all)
    taken = []
    for place, each in enumerate(known, 1):
        if place == number or (place > number and each.decision != "wrong" and not each.reopened_as):
            taken.append(each)
            known[place - 1] = structs.replace(each, reopened_as=len(known) + 1)
    sources = {each.source for each in taken}
    again = structs.replace(
        old, since=min(each.since for each in taken), source=old.source if len(sources) == 1 else None,
        sources=max(len(sources), *(each.sources for each in taken)),
        decision=None, decided_at=0.0, author="", reason="",
    )  # fmt: skip
    state.put(DISPUTES, model, Disputes((*known, again)))
