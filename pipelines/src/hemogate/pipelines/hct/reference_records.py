"""What is remembered about each reference."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct

from hemogate.pipelines.hct.pairs import digest
from hemogate.pipelines.learning.disputes import LabelEntry, arrival_times
from hemogate.pipelines.state import State, Table

# Why a draw has no frame, from the least specific reason to the most.
Unpaired = Literal["no_frame", "no_blood", "frozen", "stuck_clock"]
EntryKind = Literal["entered", "corrected", "withdrawn", "moved"]


class Owner(NamedTuple):
    """The treatment that a reference belongs to. `key` tells it from others under the same treatment id."""

    key: str
    line: str
    patient_id: str | None


# Takes a treatment id, a line if it is known, and a time by the line's clock.
OwnerOf = Callable[[str, str | None, float], Owner | None]


class Entry(Struct, frozen=True):
    """One thing that a person or a device said about a reference. `at` is by the gateway's clock."""

    kind: EntryKind
    by: str
    by_person: bool
    at: float
    hct: float
    so2: float | None
    drawn_at: float
    reason: str = ""


class Reference(Struct, kw_only=True):
    """A laboratory's values for one draw, in percent. `at` is the time of the draw."""

    id: str
    treatment_id: str
    at: float
    hct: float
    so2: float | None = None
    # Its message held a saturation that is not a percentage.
    so2_unread: bool = False
    withdrawn: bool = False
    # Oldest first.
    entries: list[Entry] = []
    revision: int = 0

    # Null until a treatment has its id.
    owner: Owner | None = None
    # The line that its sender named, if any.
    named_line: str | None = None
    # How far in seconds its frame is from the draw. Null while it has none, for the reason `unpaired`.
    distance: float | None = None
    unpaired: Unpaired = "no_frame"
    # While a frame is awaited, the timestamps already seen. A second frame with one of them is from a stuck clock.
    spent: list[float] = []
    # The key of `OFFSETS` that it counts towards.
    offset: str | None = None
    # What the line read without this reference's help, once that has been published.
    estimate: float | None = None

    @property
    def pair_key(self) -> str:
        return self.id.partition("-")[2]

    @property
    def moved(self) -> bool:
        return self.entries[-1].kind == "moved"

    def times(self, value: Literal["hct", "so2"]) -> tuple[float, float]:
        """When that value came, and the one that it corrects. For another time of draw it is another value."""
        return arrival_times(
            [
                LabelEntry(each.at, (getattr(each, value), each.drawn_at), each.by_person)
                for each in self.entries
            ]
        )


REFERENCES = Table("hct.references", Reference)
# By treatment id and then by reference, the time of each draw that a nearer frame may yet arrive for, and
# whether it has a frame already.
AWAITED = Table("hct.awaited", dict[str, tuple[float, bool]])


def _prefix(treatment_id: str) -> str:
    return f"{digest(treatment_id)[:16]}-"


def reference_id(treatment_id: str, pair_key: str) -> str:
    return _prefix(treatment_id) + pair_key


def under(state: State, treatment_id: str) -> list[Reference]:
    """The references of every treatment with this id, by time of draw."""
    return sorted((row for _, row in state.scan(REFERENCES, _prefix(treatment_id))), key=lambda row: row.at)


def keep_reference(state: State, reference: Reference) -> None:
    """One with a frame does not expire, so that it can be withdrawn for as long as refits use it."""
    touched_at = reference.entries[-1].at if reference.distance is None else None
    patient_id = reference.owner.patient_id if reference.owner else None
    state.put(REFERENCES, reference.id, reference, subject=patient_id, touched_at=touched_at)
