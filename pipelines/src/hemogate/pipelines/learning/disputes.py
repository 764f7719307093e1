"""The record of labels that disagreed with a model, and of what a person decided about them.

A label is identified by its time of arrival and its source: a dialysis line, a camera or an analyzer.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from hemogate.pipelines.interface import NotEnoughData
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.state import State, Table

Decision = Literal["wrong", "right"]


class Arrival(NamedTuple):
    """When a label's value first arrived, and from where.

    `corrects` is the arrival time of the value that it replaced, or 0.
    """

    at: float
    source: str
    corrects: float = 0.0


class LabelEntry(NamedTuple):
    """One entry in a label's history."""

    at: float
    value: object
    by_person: bool


def arrival_times(history: Sequence[LabelEntry]) -> tuple[float, float]:
    """The `at` and `corrects` of a label's latest value.

    A value that is sent again keeps its first time, so it stays in any dispute that covers it. For a person's
    correction, `corrects` is the time of the correction itself, since the person looked at the value then.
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
    # The number of the later dispute that replaced this one, which is then ignored.
    reopened_as: int | None = None

    def concerns(self, source: str) -> bool:
        return self.source in (None, source)

    def covers(self, label: Arrival) -> bool:
        """Whether the label is one of those disputed.

        A value that is corrected after the dispute was raised is a new label, and is judged separately.
        """
        corrected = self.since <= label.corrects and self.raised_at < label.at
        in_time = self.since <= label.at and (self.decision is None or label.at <= self.decided_at)
        return self.concerns(label.source) and in_time and not corrected

    def excludes(self, label: Arrival) -> bool:
        """Whether this dispute keeps the label out of training.

        Disputed labels are excluded unless they were found right. In that case the earlier labels are
        excluded, since they describe conditions that no longer hold.
        """
        if self.decision == "right":
            return self.concerns(label.source) and label.at < self.since
        return self.covers(label)


class Disputes(Struct, frozen=True):
    """One model's disputes, oldest first. Only the last can be open."""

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
        """Whether the label was found wrong, or is in a dispute that is still open."""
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
    """Record a new dispute. One already on record is left alone, even if it was decided during the refit."""
    known = disputes_of(state, model)
    if not dispute.raised_at and known.open is None:
        state.put(DISPUTES, model, Disputes((*known.all, structs.replace(dispute, raised_at=now))))
        # Refit again, since the interrupted refit may have been due to drop a withdrawn label.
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
    """The dispute with this number. It is refused unless it has a decision that is still in force."""
    found = dict(enumerate(disputes_of(state, model).all, 1)).get(number)
    if found is None or found.decision is None or found.reopened_as:
        raise UnusableInput(f"dispute {number} of the model {model!r} has no decision to take back")
    return found


def reopen(state: State, model: str, number: int) -> None:
    """Take back a decision, and open a new dispute over its labels and all that have arrived since.

    The new dispute also replaces the open one and any later one that was found right, because those were
    judged on the assumption that this decision held.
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
