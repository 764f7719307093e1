"""What is remembered about a treatment. Only `lifecycle.py` changes it.

Times named `*_at` are Unix seconds. The gateway's clock gives those that say so, and a sender's the others.
"""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from hemogate.pipelines.hct.calibration import Quality
from hemogate.pipelines.hct.pairs import Frame, digest
from hemogate.pipelines.state import State, Table

Mark = Literal["ultrafiltration", "bolus", "pressure", "symptom", "note", "refill"]
EntryKind = Literal[
    "start", "assign", "limits", "end", "resume", "late", "opened", "replaced", "abandoned",
    "raised", "cleared", "acknowledged", "paused", "escalated", "refill_result", "withdrawn", Mark,
]  # fmt: skip


class Limits(Struct, frozen=True, array_like=True):
    """Hct and RBV in percent, and the fall of RBV in points an hour."""

    hct: float | None
    rbv: float
    rbv_fall: float

    def __str__(self) -> str:
        hct = "no Hct limit" if self.hct is None else f"Hct {self.hct:g}%"
        return f"{hct}, blood volume {self.rbv:g}%, fall {self.rbv_fall:g} points an hour"


class Settling(Struct):
    """Estimates since blood arrived, in blocks, while there is no baseline."""

    since: float
    block_start: float
    block: list[float] = []
    medians: list[float] = []


class LateRun(Struct, array_like=True):
    """Frames in a row that are dated before the latest. `heard_at` is the gateway's time of the last."""

    heard_at: float
    seconds: float = 0.0
    frames: int = 0


class Clock(Struct, array_like=True):
    """What `clock.py` knows about a device's clock."""

    # The gateway's time of the first frame, and of the first with the present timestamp.
    first_heard_at: float = 0.0
    stamped_at: float = 0.0
    # The usual seconds between frames, or 0 while unknown, and the latest steps that it is the median of.
    cadence: float = 0.0
    steps: list[float] = []
    # Frames since the timestamp last moved, and the time counted for them.
    unstamped_frames: int = 0
    unstamped_seconds: float = 0.0
    # How much later than before its frames now arrive.
    lag_seconds: float = 0.0
    late_run: LateRun | None = None
    # For a line whose frames have always been old: their least age, and the gateway's time when that last fell.
    steady: tuple[float, float] | None = None
    # How much of their age is put down to its clock.
    slow_seconds: float = 0.0


class Checkpoint(Struct, frozen=True, array_like=True):
    """Where a treatment stood before a gap in its timestamps, which may prove to be a wrong timestamp."""

    last_at: float
    heard_at: float
    elapsed: float
    watched: float
    frames: int
    clock: Clock


class Repeats(Struct, array_like=True):
    """What `frozen.py` knows about how a sensor's spectra repeat. Times are `Treatment.watched`."""

    checksum: int = 0
    changed: float = 0.0
    frames: int = 0
    # Of the earlier repeats that were not a freeze: their share of recent frames, and the longest run.
    share: float = 1.0
    longest_seconds: float = 0.0
    frozen: bool = False
    # The run before this one, which a single other frame does not end.
    before: "Repeats | None" = None
    # For each of the latest distinct spectra, a checksum of its even channels and one of its odd channels.
    recent: bytes = b""


class Attention(Struct, array_like=True):
    """Whether anyone has answered an alarm that is on. Times are the gateway's."""

    revision: int
    raised_at: float
    acknowledged_by: str | None = None
    paused_until: float = 0.0
    escalated: bool = False


class Refill(Struct, frozen=True, array_like=True):
    """The start of a refill check: `elapsed`, the filtered estimate and the calibration's version."""

    elapsed: float
    level: float
    version: int | None
    revision: int


class Treatment(Struct, kw_only=True, array_like=True):
    """One treatment on one line.

    Every frame rewrites it, so it is stored without field names: a new field goes last, with a default.
    """

    # Names this treatment for good, also after its id has been used again.
    record: str
    line: str
    # Empty while a treatment that a person started waits for whichever id its line will send.
    treatment_id: str
    limits: Limits
    first_limits: Limits
    patient_id: str | None = None
    simulated: bool = False
    # False while `line` is only the device that announced it.
    line_known: bool = True
    # The number of entries in its log, and the latest that changed its patient, limits or end.
    revision: int = 0
    ordered_revision: int = 0

    # Of the first frame and the latest. With no frame yet, both are the time of its first message.
    started_at: float
    last_at: float
    # The gateway's time of its first message, of the latest frame in order, and of the latest start or resumption.
    known_at: float
    heard_at: float
    expected_at: float = 0.0
    # The date of its `start`, and of the latest start, limits, end or resumption that applied.
    announced_at: float | None = None
    ordered_at: float | None = None
    limits_by: str | None = None
    ended_at: float | None = None
    # An open treatment has a card, and alarms when it falls silent.
    open: bool = False
    replaced_at: float | None = None
    # While it competes for its line: its `watched` and `frames` when another treatment last sent there, and the
    # others' number of frames at that time. None once the line is its own.
    claim: tuple[float, int, int] | None = (0.0, 0, 0)
    # The record that had its id before, with that record's alarms. Kept until more frames confirm the change.
    displaced: tuple[str, list[str]] | None = None

    frames: int = 0
    # Seconds since the first frame. `watched` leaves out gaps that may be a jump of the device's clock.
    elapsed: float = 0.0
    watched: float = 0.0
    clock: Clock = field(default_factory=Clock)
    before_gap: Checkpoint | None = None
    repeats: Repeats = field(default_factory=Repeats)

    # As last published.
    quality: Quality = "uncalibrated"
    reason: str | None = None
    hct: float | None = None
    interval: list[float] | None = None
    rbv: float | None = None
    rbv_slope: float | None = None
    profile: Literal["A", "B", "C"] | None = None
    so2: float | None = None
    so2_interval: list[float] | None = None
    model: str = "hct"
    version: int | None = None

    # The filtered estimate and the baseline, both without the line's offset.
    level: float | None = None
    level_watched: float = 0.0
    # The filtered margin, and the frames since the filter's last step and since its last input.
    margin: float = 0.0
    steady_frames: int = 0
    withheld_frames: int = 0
    had_blood: bool = False
    baseline: float | None = None
    baseline_at: datetime | None = None
    settling: Settling | None = None
    # The latest RBV, while the baseline waits to be restated for a new calibration.
    carried_rbv: float | None = None
    # `watched` of the curve's next point; and the RBV from which a fast fall is measured, with its `watched`.
    next_point: float = 0.0
    fall_from: tuple[float, float] | None = None

    alarms: list[str] = []
    attention: dict[str, Attention] = {}
    # The gateway's time until which a new technical alarm does not sound.
    paused_until: float = 0.0
    # Since when each alarm's condition has called for a change.
    changing: dict[str, float] = {}
    poor_seconds: float = 0.0
    # After the end: the estimate then, the time with blood in the line, and whether the line has been without.
    ended_level: float | None = None
    blood_seconds: float = 0.0
    drained: bool = False
    refill: Refill | None = None
    # Whether its latest frame was too old to count as monitoring.
    behind: bool = False
    # The length of its recent outages. It falls by a second for every two seconds of frames.
    missed_seconds: float = 0.0
    # `elapsed` of the latest frame of saline before any blood, and whether the baseline may be from mid-treatment.
    primed_elapsed: float | None = None
    start_missed: bool = False

    @property
    def key(self) -> str:
        return treatment_key(self.line if self.line_known else "", self.treatment_id)

    @property
    def phase(self) -> Literal["priming", "settling", "running", "ended"]:
        if self.ended_at is not None:
            return "ended"
        return "running" if self.baseline is not None else "settling" if self.had_blood else "priming"

    @property
    def finished(self) -> bool:
        return self.ended_at is not None or self.replaced_at is not None

    @property
    def rinsed(self) -> bool:
        """Its blood has gone from the line, for longer than a bubble takes to pass."""
        return self.had_blood and self.quality == "no_blood" and self.watched - self.level_watched >= 5

    @property
    def reached_at(self) -> float:
        """The time of the latest frame, had the device's clock kept time."""
        return self.started_at + self.elapsed


class Entry(Struct, omit_defaults=True):
    """A line of a treatment's log. `second` is its place on the curve. It never names the patient."""

    kind: EntryKind
    at: float
    second: float
    author: str | None = None
    alarm: str | None = None
    limits: Limits | None = None
    # mL/h, mL, systolic and diastolic mmHg, the minutes of a pause, or a change of Hct in points.
    values: tuple[float, ...] = ()
    text: str | None = None
    # The revision of the entry that this withdraws or completes.
    about: int | None = None


class Log(Struct):
    """Entry n is revision n + 1. `key` is the treatment's row for as long as it is its id's latest."""

    key: str
    entries: list[Entry] = []
    listed_as: str | None = None
    # The record that took over this one, which a person had started without an id.
    continued_as: str | None = None


class Listing(Struct, array_like=True):
    record: str
    line: str
    treatment_id: str


class IdUses(Struct):
    """The lines on which an id has its latest treatments, and the latest records that had it before."""

    lines: list[str] = []
    earlier: list[str] = []


class Anchor(Struct):
    """The frame that completed a baseline. It carries the baseline over to another calibration."""

    frame: Frame
    # The baseline less this frame's estimate.
    difference: float


class Point(Struct, frozen=True, array_like=True):
    """As published. `margin` is half of the interval of Hct."""

    minute: float
    hct: float
    rbv: float | None
    margin: float | None = None
    so2: float | None = None


class Curve(Struct):
    """A point a minute. A curve that grows too long is thinned to a point every `spacing_minutes`."""

    points: list[Point] = []
    spacing_minutes: int = 1
    rbv_min: float | None = None
    # False if its first points were lost before the store was upgraded.
    whole: bool = True
    # `watched` and RBV of the latest minutes, from which the slope and a fast fall are measured.
    recent: list[tuple[float, float]] = []
    # The latest point's baseline: when it was taken, and its Hct with the line's offset.
    baseline: tuple[datetime | None, float] | None = None
    # The minutes at which a new offset or calibration moved Hct, and by how many points.
    steps: list[tuple[float, float]] = []


# By `Treatment.key`, the latest treatment of each id on each line.
TREATMENTS = Table("hct.treatments", Treatment)
# By record.
EARLIER = Table("hct.earlier", Treatment)
LOGS = Table("hct.logs", Log)
CURVES = Table("hct.curves", Curve)
ANCHORS = Table("hct.anchors", Anchor)
OPEN = Table("hct.open", str)
# By `listing_key`, which sorts by the start.
LISTINGS = Table("hct.listings", Listing)
# By `id_key`.
USES = Table("hct.uses", IdUses)
# By line, the records of its open treatments that have sent a frame.
ON_LINE = Table("hct.on_line", list[str])
COUNTS = Table("hct.counts", int)
TABLES = (TREATMENTS, EARLIER, LOGS, CURVES, ANCHORS, OPEN, LISTINGS, USES, ON_LINE, COUNTS)


def treatment_key(line: str, treatment_id: str) -> str:
    return f"{len(line)}:{line}/{treatment_id}"


def id_key(treatment_id: str) -> str:
    """Several patients may have had the id, so erasing one does not remove its row, and the key is a digest."""
    return digest(treatment_id)


def listing_key(started_at: float, record: str = "") -> str:
    return f"{max(int(started_at), 0):012}/{record}"


def keep(state: State, table: Table[Any], treatment: Treatment, row: object, key: str | None = None) -> None:
    """Write one of a treatment's rows, to be erased with its patient and to expire after `retention.days`."""
    key = key or (treatment.key if table is TREATMENTS else treatment.record)
    state.put(table, key, row, subject=treatment.patient_id, touched_at=treatment.heard_at)


def find(state: State, record: str) -> Treatment | None:
    log = state.get(LOGS, record)
    if log is not None and log.continued_as:
        return find(state, log.continued_as)
    latest = state.get(TREATMENTS, log.key) if log else None
    return latest if latest is not None and latest.record == record else state.get(EARLIER, record)


def open_treatments(state: State) -> list[Treatment]:
    keys = [key for _, key in state.scan(OPEN)]
    rows = state.load(TREATMENTS, keys)
    return [treatment for key in sorted(keys) if (treatment := rows[key]) is not None]
