"""What is kept of each analyzer between batches."""

from collections.abc import Collection

from msgspec import Raw, Struct, msgpack

from hemogate.pipelines.drift.baseline import Baseline
from hemogate.pipelines.drift.case_mix import Wards, no_recent_counts
from hemogate.pipelines.drift.detectors import Detectors
from hemogate.pipelines.drift.evidence import Evidence
from hemogate.pipelines.drift.messages import Alarm
from hemogate.pipelines.messages import Input, Sample
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.quality.analyzer_record import Moment, analyzer_named
from hemogate.pipelines.state import State, Table

# Stands in a list of samples for one whose patient was erased.
ERASED = "(erased)"
# The ids of the latest samples are kept in pages, so that a commit rewrites few of them.
_PAGE, _PAGES = 50, 40
_NO_TIMES = Raw(msgpack.encode([]))
_decode_times = msgpack.Decoder(list[tuple[int, Moment]]).decode


class Monitor(Struct, array_like=True):
    """One analyzer. A position is the number of patient samples that it sent before."""

    position: int = 0
    page: list[str] = []
    # 16 bits of a hash each: enough to notice a repeat, and too few to tell who it was.
    recent: list[int] = []
    # How many results the next baseline has. `detectors` is None until it is frozen.
    collected: int = 0
    detectors: Detectors | None = None
    # Where the detectors last started, and where the open alarm was raised.
    trusted_at: int = 0
    alarm_at: int | None = None
    # A store of format 1 has none of what follows.
    evidence: Evidence | None = None
    # Positions and their times: `trusted_at`, and the start of each page since. Few counts need them, so they
    # stay encoded.
    times: Raw = _NO_TIMES
    # What was last seen of the analyzer's record: `shifts_settled`, and a stop's number with its ended causes.
    settled: int = 0
    repairs: tuple[int, int] = (0, 0)
    # How many counts the detectors have taken in.
    charted: int = 0

    def restart(self) -> None:
        """Disregard earlier results, since the analyzer may have been repaired or calibrated."""
        self.trusted_at, self.times = self.position, _NO_TIMES
        if self.detectors:
            self.detectors = Detectors.starting_at(self.position)
        if self.evidence:
            self.evidence.restart()

    def note(self, item: Input[Sample], state: State) -> None:
        """Give a sample the next position."""
        if not self.page or self.times == _NO_TIMES:
            times = [*_decode_times(self.times)[-_PAGES:], (self.position, Moment.of(item))]
            self.times = Raw(msgpack.encode(times))
        self.page.append(item.message.sample_id)
        if len(self.page) == _PAGE:
            key = _page_key(item.device, self.position // _PAGE)
            state.put(_SAMPLES, key, self.page, touched_at=item.received_at)
            self.page = []
        self.position += 1

    def time_before(self, position: int) -> tuple[int, Moment]:
        """The latest position with a known time that is not after this one, or else the earliest known."""
        times = _decode_times(self.times)
        return next((known for known in reversed(times) if known[0] <= position), times[0])

    def samples_since(self, position: int, analyzer: str, state: State) -> tuple[list[str], bool]:
        """Their ids, and whether none is missing."""
        count, last_page = self.position - max(position, self.trusted_at), self.position // _PAGE
        samples = list(self.page)
        for page in range(last_page - 1, max(last_page - _PAGES, 0) - 1, -1):
            if len(samples) >= count or (earlier := state.get(_SAMPLES, _page_key(analyzer, page))) is None:
                break
            samples = earlier + samples
        return samples[-count:], len(samples) >= count


MONITORS = Table("drift.monitors", Monitor)
BASELINES = Table("drift.baselines", Baseline)
WARDS = Table("drift.wards", Wards)
ALARMS = Table("drift.alarms", Alarm)
COLLECTED = Table("drift.collected", list[float])
# Each patient's last result on each analyzer.
PATIENTS = Table("drift.patients", Floats)
_SAMPLES = Table("drift.samples", list[str])
TABLES = (MONITORS, BASELINES, WARDS, ALARMS, COLLECTED, PATIENTS, _SAMPLES)


def _page_key(analyzer: str, page: int) -> str:
    return f"{page % _PAGES}:{analyzer}"


def is_open(monitor: Monitor, analyzer: str, state: State) -> bool:
    """Whether it has an alarm that neither controls nor a person have answered."""
    return monitor.alarm_at is not None and monitor.settled == analyzer_named(state, analyzer).shifts_settled


def open_alarms(state: State) -> list[Alarm]:
    alarms = [(alarm, state.get(MONITORS, analyzer)) for analyzer, alarm in state.scan(ALARMS)]
    return [alarm for alarm, monitor in alarms if monitor and is_open(monitor, alarm.analyzer, state)]


def forget_samples(state: State, sample_ids: Collection[str], now: float) -> None:
    """Erasure: these lists hold many patients' samples, so no row of them has a `subject`."""

    def blank(listed: list[str]) -> bool:
        found = [at for at, sample in enumerate(listed) if sample in sample_ids]
        for at in found:
            listed[at] = ERASED
        return bool(found)

    for key, monitor in state.scan(MONITORS):
        blank(monitor.page)
        if monitor.evidence and sample_ids:
            # These rows do not name their patients, so all of them are removed.
            monitor.evidence.recent_counts = no_recent_counts()
        state.put(MONITORS, key, monitor)
    for key, page in state.scan(_SAMPLES):
        if blank(page):
            state.put(_SAMPLES, key, page, touched_at=now)
    for key, alarm in state.scan(ALARMS):
        if blank(alarm.samples):
            state.put(ALARMS, key, alarm)
