"""ASTM samples that arrive in parts.

By LIS02's storage rule, a sender whose line fails does not repeat what it takes as stored. It sends the header,
patient and order again, and goes on in mid-sample. Each part is listed as cut off, and kept here for a day. A count
with the sample id of a part is joined to it if sender, patient and run agree, and is otherwise in doubt. A part
that stays alone becomes a count of its own, so that a critical value in it is called.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from threading import Lock

from hemogate.gateway.analyzers.records import IN_ASTM_1238, Record, WireMessage
from hemogate.gateway.analyzers.samples import Sample

KEEP_SECONDS = 24 * 3600
# How long a part waits for its rest before it becomes a count.
WAIT_SECONDS = 120
MAX_PARTS = 10_000
# Past either of these, a part is known by its sample id alone.
_MAX_BYTES = 32 * 1024 * 1024
_MAX_PARTS_OF_A_SAMPLE = 50

JOINED_IN_DOUBT = "this count was put together from two transmissions, and rows may be missing"
FIRST_PART_MISSING = "the first rows of this count did not arrive"
REST_MISSING = "this count was cut off, and later rows and alarms may be missing"
ANOTHER_PART = (
    "another transmission with this sample id was cut off; its rows are among the rejected messages"
)

# A record's type and content, without its sequence number. Of a result, only the test and the value.
_Key = tuple[str, ...]


@dataclass(eq=False)
class _Part:
    """One transmission's records of a sample. A part without `lines` is never joined to another."""

    tube: int
    at: float
    sender_and_patient: tuple[str, ...] = ()
    measured_at: datetime | None = None
    # The records after the header, each with its sequence number.
    lines: dict[_Key, tuple[int, bytes]] = field(default_factory=dict)
    # The rest of the sample has come, and is in `lines`. The rest is sent again if its last ACK is lost.
    complete: bool = False
    # Its sender has since begun the tube anew, with other values.
    replaced: bool = False
    # A patient's part as a `cbc` payload, until its wait is over.
    count: bytes | None = None

    @property
    def rows(self) -> set[_Key]:
        return {key for key in self.lines if key[0] not in ("P", "O")}

    @property
    def tests(self) -> set[str]:
        return {key[1] for key in self.lines if key[0] == "R"}

    def is_same_run_as(self, later: "_Part") -> bool:
        changed = {key[1] for key in later.rows - self.rows if key[0] == "R"} & self.tests
        times = {self.measured_at, later.measured_at} - {None}
        same = self.sender_and_patient == later.sender_and_patient
        return same and len(times) < 2 and not (changed or self.replaced)

    def is_restarted_by(self, later: "_Part") -> bool:
        first = next((key[1] for key in self.lines if key[0] == "R"), None)
        return self.sender_and_patient == later.sender_and_patient and first in later.tests


def _kind(record: Record) -> str:
    return IN_ASTM_1238.get(record[0], record[0])


def _first(message: WireMessage, kind: str) -> Record:
    return next((record for record in message.first.values() if _kind(record) == kind), [])


def _key(record: Record) -> _Key:
    if _kind(record) != "R":
        return ("P",) if record[0] == "P" else (_kind(record), *record[2:])
    test, value = (3, 5) if record[0] in IN_ASTM_1238 else (2, 3)
    return "R", "".join(record[test : test + 1]), "".join(record[value : value + 1])


def _number(record: Record) -> int:
    digits = "".join(record[1:2]).strip()
    return int(digits) if digits.isdecimal() and len(digits) < 7 else 1


def starts_late(message: WireMessage) -> bool:
    """Whether the numbering of its results says that earlier ones were sent."""
    return _number(_first(message, "R")) > 1


def is_first_sample(message: WireMessage) -> bool:
    return all(_number(_first(message, kind)) == 1 for kind in "PO")


def _part_of(sample: Sample, now: float) -> _Part:
    message, patient = sample.orders[0].message, sample.orders[0].context().get("P", [])
    places = sorted({at for order in sample.orders for at in (*order.levels.values(), *order.rows)})
    records = [(message.records[at], message.lines[at]) for at in places[1:]]
    lines = {_key(record): (_number(record), line) for record, line in records if record[0] not in ("Q", "L")}
    # The patient is told by ids, name, birth date and sex. A ward may be added between two tries.
    who = message.text("H-5"), message.text("H-12"), "|".join(patient[2:9]).rstrip("|")
    return _Part(hash(sample.id), now, who, sample.measured_at if sample.rows.records else None, lines)


def _size(part: _Part) -> int:
    return sum(2 * len(line) + 400 for _, line in part.lines.values())


class Resumptions:
    """One device's samples that broke off. Large messages are read on other threads, hence the lock."""

    def __init__(self) -> None:
        # Oldest first, each with the bytes that it is counted as.
        self._all: deque[tuple[_Part, int]] = deque()
        self._by_tube: dict[int, list[_Part]] = {}
        self._waiting: deque[_Part] = deque(maxlen=MAX_PARTS)
        self._bytes = 0
        self._lock = Lock()

    def keep(self, sample: Sample, now: float) -> None:
        """`sample` is what a message that was cut off says of one tube."""
        if not (part := _part_of(sample, now)).rows:
            return
        with self._lock:
            self._expire(now)
            others = self._by_tube.setdefault(part.tube, [])
            if self._bytes + _size(part) > _MAX_BYTES or len(others) >= _MAX_PARTS_OF_A_SAMPLE:
                part = _Part(part.tube, now)
            elif sample.is_patients_count:
                sample.rows.alarms.insert(0, REST_MISSING)
                part.count = sample.payload()
                self._waiting.append(part)
            others.append(part)
            self._all.append((part, _size(part)))
            self._bytes += _size(part)

    def join(self, sample: Sample, now: float) -> tuple[bytes | None, str | None]:
        """The sample joined to its earlier parts, or None if they add nothing; and an alarm if the join is in doubt."""
        if (
            hash(sample.id) not in self._by_tube
            or sample.is_cancelled
            or not (own := _part_of(sample, now)).rows
        ):
            return None, None
        whole, joined, doubt = own, list[_Part](), None
        with self._lock:
            self._expire(now)
            for part in reversed(self._by_tube.get(own.tube, [])):
                if part.complete and not own.rows <= part.rows:
                    continue
                if part.is_same_run_as(whole):
                    time = whole.measured_at or part.measured_at
                    whole = replace(whole, measured_at=time, lines=part.lines | whole.lines)
                    joined.append(part)
                elif not part.complete:
                    part.replaced |= part.is_restarted_by(own)
                    # Counts with no id are different samples, but one that lacks a part's tests may be its rest.
                    doubt = ANOTHER_PART if sample.id or not part.tests <= own.tests else doubt
            for part in joined:
                part.lines, part.complete = whole.lines, True
        if whole.rows == own.rows:
            return None, doubt
        numbers = [number for key, (number, _) in whole.lines.items() if key[0] == "R"]
        if not own.tests or any(after != before + 1 for before, after in pairwise(numbers)):
            doubt = doubt or JOINED_IN_DOUBT
        header, *_, end = sample.orders[0].message.lines
        return b"\r".join([header, *(line for _, line in whole.lines.values()), end, b""]), doubt

    def overdue(self, now: float) -> bytes | None:
        """The count of the oldest part whose rest has not come in time. It is given until `mark_stored`."""
        with self._lock:
            # The clock may have been set back.
            while self._waiting and abs(now - (part := self._waiting[0]).at) >= WAIT_SECONDS:
                others = self._by_tube.get(part.tube, [])
                if part.count and not any(each.complete and part.rows <= each.rows for each in others):
                    return part.count
                self._waiting.popleft().count = None
        return None

    def mark_stored(self, count: bytes) -> None:
        with self._lock:
            if self._waiting and self._waiting[0].count is count:
                self._waiting.popleft().count = None

    def forget(self, is_erased: Callable[[bytes], object]) -> None:
        """Only a hash of an erased part's sample id stays, so that the rest of the sample is not autoverified."""
        with self._lock:
            for part, _ in self._all:
                if is_erased(b"\r".join(line for _, line in part.lines.values())):
                    part.sender_and_patient, part.measured_at, part.lines, part.count = (), None, {}, None

    def _expire(self, now: float) -> None:
        while self._all and (len(self._all) > MAX_PARTS or now - self._all[0][0].at >= KEEP_SECONDS):
            part, size = self._all.popleft()
            self._bytes -= size
            self._by_tube[part.tube].remove(part)
            if not self._by_tube[part.tube]:
                del self._by_tube[part.tube]
