"""An analyzer's stored record: its stops and their causes. Only the functions in `analyzers` change it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.messages import Input, Message
from hemogate.pipelines.quality.bias import Bias
from hemogate.pipelines.state import State, Table

# In place of a device's name, it stands for every analyzer.
ALL = "*"
HOUR = 3600
DAY = 24 * HOUR
# A stop's lookback list includes counts that arrive up to this long after the stop ended.
LATE_SECONDS = DAY
_WIDEST_ZONE = 14 * HOUR

CauseKind = Literal["control", "background", "overdue", "drift", "suspended"]
# The causes that are evidence that the analyzer's results are wrong.
FAULTS: tuple[CauseKind, ...] = ("control", "background", "drift")
Standing = Literal["stopped", "controls_due", "controls_asked", "in_control", "no_target", "no_controls"]
FLAG_CODES: dict[CauseKind, str] = {
    "control": "qc.control", "background": "qc.background", "overdue": "qc.overdue", "drift": "drift",
    "suspended": "qc.suspended",
}  # fmt: skip
MEASURED_WHILE_STOPPED = Flag(
    "qc.late", "It was measured between the analyzer's last good state and the end of a stop", "hold"
)
DATED_AHEAD = Flag("qc.date", "It is dated over a week ahead. Check the analyzer's clock", "hold")
STOP_CODES = {*FLAG_CODES.values(), MEASURED_WHILE_STOPPED.code}


class Moment(Struct, frozen=True, array_like=True, order=True):
    """A time by the gateway's clock, and by the analyzer's. `at` is 0 where the analyzer gave none."""

    received_at: float
    at: float = 0.0

    @classmethod
    def of(cls, item: Input[Message]) -> "Moment":
        return cls(item.received_at, item.at)

    def was_run_before(self, other: "Moment") -> bool:
        """Whether this was measured before `other`, by the analyzer's clock.

        The exception is a clock that ran well ahead at `other` and has since been corrected.
        """
        ahead = other.at - other.received_at
        # If a time zone could explain the lead, the clock counts as corrected only when it now agrees closely
        # with the gateway's.
        margin = _WIDEST_ZONE if ahead > _WIDEST_ZONE else HOUR / 4
        corrected = ahead > HOUR / 2 and other.received_at - margin <= self.at < self.received_at + margin
        return self.at < other.at and not corrected


class Shift(Struct, frozen=True):
    """A shift in patients' results since the last good state. It stops the analyzer, or asks for controls."""

    message: str
    since: Moment
    stops: bool
    leans: tuple[Bias, ...] = ()


class Ending(Struct):
    """When and why something ended, or was entered. `author` is None if a control or a background count ended it."""

    at: float
    reason: str
    author: str | None = None


class Cause(Struct):
    """One reason for a stop.

    `since` is the last good state before it, and `latest` is when it was last observed. Only a run made after
    `latest` can end it.
    """

    kind: CauseKind
    message: str
    began_at: float
    latest: Moment
    since: Moment
    author: str | None = None
    # A failed control's level, or None once any level may clear it.
    level: str | None = None
    # The analytes that failed in the control or the background count.
    failed: list[str] = []
    # Those of them that have yet to pass.
    analytes: list[str] = []
    material: str | None = None
    # The control had no targets. It failed because a result was missing, or because the analyzer flagged it.
    untargeted: bool = False
    # For a shift in patients' results: the levels that have passed since, and the biases by which a control
    # would show the same shift.
    passed: list[str] = []
    leans: tuple[Bias, ...] = ()
    ended: Ending | None = None


class Failed(Struct, frozen=True):
    run: Moment
    level: str
    material: str
    message: str
    analytes: Sequence[str]
    untargeted: bool = False


class Passed(Struct, frozen=True):
    """A control that did not fail, with the analytes that it measured and those that it compared with anything."""

    run: Moment
    level: str
    material: str
    name: str
    measured: Collection[str]
    compared: Collection[str]
    by_sheet: Collection[str]
    # When its lot began to learn its targets. None if a supervisor had them relearned during a stop.
    learned_from: Moment | None

    def clears(self, cause: Cause) -> Collection[str]:
        """The analytes for which this control can clear the cause.

        Targets that another lot learned after the last good state may include the fault. Only analytes that
        were compared with the assay sheet count then.
        """
        if cause.untargeted:
            return self.measured
        is_later = self.learned_from and self.learned_from > cause.since and self.material != cause.material
        return self.by_sheet if is_later else self.compared


class Fault(Struct, frozen=True, array_like=True):
    """The period from the last good state to the end of a stop for a control, a background count or drift."""

    stop: int
    since: Moment
    until: Moment

    def came_after(self, count: Moment) -> bool:
        """Whether a count that arrives after the fault ended was measured during it.

        If the analyzer's clock was far ahead, this holds counts for a day at most.
        """
        is_near = min(count.received_at, count.at) <= self.until.received_at + DAY
        return is_near and 0 < self.since.at < count.at and count.was_run_before(self.until)

    def covers(self, count: Moment) -> bool:
        return self.since < count < self.until or self.came_after(count)


class Stop(Struct):
    """One stop of an analyzer. It affects the tubes run from `since`, the last good state, until `ended_at`."""

    analyzer: str
    number: int
    since: Moment
    causes: list[Cause]
    ended_at: float | None = None
    # When its last fault ended, by the analyzer's clock.
    faulty_until: float | None = None

    @property
    def began_at(self) -> float:
        return self.causes[0].began_at

    @property
    def open_causes(self) -> list[Cause]:
        return [cause for cause in self.causes if cause.ended is None]


class Analyzer(Struct):
    name: str
    # The latest stop, which may have ended.
    last_stop: Stop | None = None
    # A request for controls. It stops nothing.
    asked: Cause | None = None
    # The latest control that restarted the time between controls. None if the analyzer runs no controls.
    last_control: Moment | None = None
    warned: bool = False
    # Whether any control has had a target to be compared with.
    compared: bool = False
    # The latest control that passed, and the latest background count that did.
    last_good: Moment | None = None
    last_background: Moment | None = None
    # How many drift stops and requests for controls have ended, and how the latest did.
    shifts_settled: int = 0
    shift_ending: Ending | None = None
    # The latest faults that have ended.
    faults: list[Fault] = []

    @property
    def stop(self) -> Stop | None:
        return self.last_stop if self.last_stop and self.last_stop.ended_at is None else None

    @property
    def causes(self) -> list[Cause]:
        return self.stop.open_causes if self.stop else []

    def stopped_for(self, *kinds: CauseKind) -> list[Cause]:
        return [cause for cause in self.causes if cause.kind in kinds]

    @property
    def faulty(self) -> bool:
        """Whether there is evidence that its results are wrong. Nothing should be learned from them."""
        return bool(self.stopped_for(*FAULTS))

    @property
    def standing(self) -> Standing:
        if self.stop:
            return "stopped"
        if self.warned or self.asked:
            return "controls_due" if self.warned else "controls_asked"
        return "no_controls" if not self.last_control else "in_control" if self.compared else "no_target"


ANALYZERS = Table("analyzers", Analyzer)
# Every stop, by `row_key`. They name no patient, and are kept for good.
STOPS = Table("analyzers.stops", Stop)


def row_key(analyzer: str, number: int) -> str:
    """An analyzer's rows sort together, in order."""
    return f"{analyzer}\n{number:09}"


def analyzer_named(state: State, name: str) -> Analyzer:
    return state.get(ANALYZERS, name) or Analyzer(name)


def keep(state: State, analyzer: Analyzer) -> None:
    state.put(ANALYZERS, analyzer.name, analyzer)
    if stop := analyzer.last_stop:
        state.put(STOPS, row_key(analyzer.name, stop.number), stop)


def stop_flags(state: State, device: str) -> list[Flag]:
    """A hold for each kind of cause that stops the analyzer."""
    causes = [cause for name in (ALL, device) for cause in analyzer_named(state, name).causes]
    messages: dict[CauseKind, list[str]] = {}
    for cause in causes:
        messages.setdefault(cause.kind, []).append(cause.message)
    return [Flag(FLAG_CODES[kind], ". ".join(texts), "hold") for kind, texts in messages.items()]


def standing_among(analyzer: Analyzer, known: Mapping[str, Analyzer]) -> Standing:
    """The analyzer's standing, which is `stopped` while all analyzers are suspended."""
    return "stopped" if ALL in known and known[ALL].stop else analyzer.standing


def is_stopped(state: State, device: str) -> bool:
    return bool(stop_flags(state, device))
