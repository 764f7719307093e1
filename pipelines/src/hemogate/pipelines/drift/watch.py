"""For each analyzer: learn a baseline, watch its patients' results, and stop it or ask for controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import nan
from zlib import crc32

import numpy as np
from msgspec import structs

from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.drift import monitor as kept
from hemogate.pipelines.drift.baseline import fit_baseline
from hemogate.pipelines.drift.case_mix import Wards, allow_for_ward
from hemogate.pipelines.drift.charts import POINTS, chart
from hemogate.pipelines.drift.detectors import Detectors, design_for
from hemogate.pipelines.drift.evidence import Evidence, new_patient
from hemogate.pipelines.drift.messages import Alarm, Detection, DriftClear
from hemogate.pipelines.drift.monitor import (
    ALARMS,
    BASELINES,
    COLLECTED,
    MONITORS,
    PATIENTS,
    WARDS,
    Monitor,
    is_open,
)
from hemogate.pipelines.drift.settings import ANALYTES, DriftSettings
from hemogate.pipelines.messages import Input, Message, Result, UnusableInput
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.quality.analyzer_record import Analyzer, Ending, Moment, Shift, analyzer_named
from hemogate.pipelines.quality.analyzers import clear_shift
from hemogate.pipelines.quality.announcements import changing
from hemogate.pipelines.sex import IS_MALE
from hemogate.pipelines.specimens.patients import key_of
from hemogate.pipelines.state import State

__all__ = ["TABLES", "DriftClear", "DriftWatch"]

TABLES = (*kept.TABLES, POINTS)
# A patient counts once among this many results, so that reruns of one odd sample are not taken for drift.
RECENT = 50
# An infant's red cells change within days.
YOUNGEST_YEARS = 1
_MISSING = [nan] * len(ANALYTES)
ValuesById = Mapping[str, Mapping[str, float]]


@dataclass
class Watched:
    """By input id. `suspect` counts train no model, and no model may waive their review."""

    shifts: dict[str, Shift] = field(default_factory=dict)
    suspect: set[str] = field(default_factory=set)
    results: dict[str, list[Result]] = field(default_factory=dict)
    patients: dict[str, tuple[str, Floats]] = field(default_factory=dict)

    def file_under(self, item: Input[Cbc], patient_key: str | None, state: State) -> None:
        """Store the patient's latest values, once the tube's record has identified the patient."""
        if found := self.patients.get(item.id):
            subject = patient_key or item.message.patient_id
            state.put(PATIENTS, *found, subject=subject, touched_at=item.received_at)


class DriftWatch:
    def __init__(self, settings: DriftSettings) -> None:
        self._settings = settings

    def warm_up(self) -> None:
        """Compile the kernels now, so that no count waits for that."""
        row, evidence, wards = np.ones(len(ANALYTES) + 2), Evidence.none(), Wards.none()
        evidence.add(row, True, False, 0, 0.0, 0, new_patient(), 0, wards, self._settings)
        allow_for_ward(row, evidence.site, wards.levels[0])
        baseline = fit_baseline(row[None])
        Detectors.starting_at(0).update(
            row, 0, baseline, design_for(baseline, self._settings), self._settings
        )

    def watch(
        self, batch: Sequence[Input[Message]], trusted: ValuesById, discordant: ValuesById, state: State
    ) -> Watched:
        """`trusted` holds the usable values of every patient's count. A batch must not span the end of a stop.

        `discordant` holds those of the counts that are held because their red-cell values disagree.
        """
        watched = Watched()
        by_analyzer: dict[str, list[Input[Cbc]]] = {}
        for item in batch:
            if isinstance(message := item.message, DriftClear):
                watched.results[item.id] = _clear(item, message, state)
            elif item.id in trusted and self._settings.enabled and message.time is not None:
                by_analyzer.setdefault(item.device, []).append(item)  # type: ignore[arg-type]
        for counts in by_analyzer.values():
            _AnalyzerWatch(counts[0], self._settings, state, watched).follow(counts, trusted, discordant)
        return watched

    def tick(self, state: State) -> list[Result]:
        """Announce the alarms that have ended, without waiting for their analyzers' next counts."""
        results = []
        for analyzer, _ in list(state.scan(ALARMS)):
            if (monitor := state.get(MONITORS, analyzer)) and not is_open(monitor, analyzer, state):
                results += _follow_record(monitor, analyzer_named(state, analyzer), None, state)
        return results


class _AnalyzerWatch:
    """Takes in one analyzer's counts of one batch."""

    def __init__(self, first: Input[Cbc], settings: DriftSettings, state: State, watched: Watched) -> None:
        self._settings, self._state, self._watched, self._name = settings, state, watched, first.device
        analyzer = analyzer_named(state, self._name)
        self._monitor = monitor = state.get(MONITORS, self._name) or Monitor()
        if ended := _follow_record(monitor, analyzer, first, state):
            watched.results[first.id] = ended
        self._faulty, self._asked = analyzer.faulty, analyzer.asked is not None
        if monitor.evidence is None:
            monitor.evidence, monitor.trusted_at = Evidence.none(), monitor.position
            # An alarm of format 1 may be due to case mix, so it asks for controls and stops nothing.
            if alarm := state.get(ALARMS, self._name):
                watched.shifts[first.id] = Shift(alarm.message, Moment(alarm.raised_at), stops=False)
                self._asked = True
        self._evidence = monitor.evidence
        self._wards = state.get(WARDS, self._name) or Wards.none()
        self._baseline = state.get(BASELINES, self._name)
        self._design = design_for(self._baseline, settings) if self._baseline else None

    def follow(self, counts: list[Input[Cbc]], trusted: ValuesById, discordant: ValuesById) -> None:
        monitor, state = self._monitor, self._state
        keys = [_patient_key(item) for item in counts]
        patients = state.load(PATIENTS, filter(None, keys))
        for item, key in zip(counts, keys, strict=True):
            monitor.note(item, state)
            if self._is_watched(item.message):
                if values := trusted[item.id]:
                    self._take(item, values, key, patients, is_sound=True)
                elif self._evidence.frozen and (held := discordant.get(item.id)):
                    # A gross bias gets every count held, so held counts are evidence too. They are not kept as
                    # the patient's values.
                    self._take(item, held, "", patients, is_sound=False)
            if self._faulty or self._is_shifted():
                self._watched.suspect.add(item.id)

    def _is_shifted(self) -> bool:
        """Whether controls are asked for, and the results are still away from the baseline."""
        return self._asked and (detectors := self._monitor.detectors) is not None and not detectors.steady

    def _is_watched(self, cbc: Cbc) -> bool:
        return cbc.age_years is None or cbc.age_years >= min(YOUNGEST_YEARS, self._settings.min_age_years)

    def _is_repeat(self, cbc: Cbc) -> bool:
        recent, patient = self._monitor.recent, crc32((cbc.patient_id or cbc.sample_id).encode()) & 0xFFFF
        # A repeat also moves the window on. Otherwise a site with few patients would never count one again.
        repeat = patient in recent
        recent.append(-1 if repeat else patient)
        del recent[:-RECENT]
        return repeat

    def _take(
        self,
        item: Input[Cbc],
        values: Mapping[str, float],
        key: str,
        patients: dict[str, Floats | None],
        *,
        is_sound: bool,
    ) -> None:
        cbc, monitor, evidence, settings = item.message, self._monitor, self._evidence, self._settings
        age, position = nan if cbc.age_years is None else cbc.age_years, monitor.position - 1
        row = np.array([*map(values.get, ANALYTES, _MISSING), age, IS_MALE.get(cbc.sex or "", nan)], float)
        adult, stops, known = not age < settings.min_age_years, False, len(self._wards.places)
        place = self._wards.place(cbc.ward, _age_band(cbc))
        if place == known:
            self._state.put(WARDS, self._name, self._wards)
        repeat = self._is_repeat(cbc)
        if not self._faulty:
            if (patient := patients.get(key)) is None:
                patient = new_patient()
            if key:
                patients[key], self._watched.patients[item.id] = patient, (key, patient)
            stops, learned = evidence.add(
                row,
                adult,
                repeat,
                position,
                item.at,
                monitor.trusted_at,
                patient,
                place,
                self._wards,
                settings,
            )
            if learned:
                self._state.put(WARDS, self._name, self._wards)
        # A request that nobody answers must not hide the next shift.
        reported = self._is_shifted()
        detection = self._follow_levels(item, row, place) if is_sound and adult and not repeat else None
        if stops:
            self._faulty, monitor.alarm_at = True, position
            self._state.put(ALARMS, self._name, self._report(item, evidence.detection(position), stops=True))
        elif detection and not (self._faulty or reported):
            self._asked = True
            self._report(item, detection, stops=False)
        chart(monitor, self._design, self._name, item.received_at, stops, self._state)

    def _follow_levels(self, item: Input[Cbc], row: Floats, place: int) -> Detection | None:
        monitor, state = self._monitor, self._state
        if item.message.ward:
            allow_for_ward(row, self._evidence.site, self._wards.levels[place])
        if monitor.detectors and self._baseline and self._design is not None:
            return monitor.detectors.update(
                row, monitor.position - 1, self._baseline, self._design, self._settings
            )
        if self._faulty:
            return None
        state.put(
            COLLECTED, f"{monitor.collected}:{self._name}", row.tolist(), subject=item.message.patient_id
        )
        monitor.collected += 1
        if monitor.collected >= self._settings.baseline_results:
            self._baseline = fit_baseline(np.array(_take_collected(self._name, monitor, state), float))
            self._design = design_for(self._baseline, self._settings)
            state.put(BASELINES, self._name, self._baseline)
            monitor.detectors = Detectors.starting_at(monitor.position)
        return None

    def _report(self, item: Input[Cbc], detection: Detection, *, stops: bool) -> Alarm:
        name, found = self._name, "; ".join(map(str, detection.findings))
        message = f"{name} has moved from its baseline: {found}{detection.advice}"
        if not stops:
            message = f"Results from {name} have shifted, which its patients could explain: {found}"
        first, since = self._monitor.time_before(detection.since)
        samples, complete = self._monitor.samples_since(min(first, detection.since), name, self._state)
        alarm = Alarm(
            f"{item.id}-drift", name, item.received_at, message, detection.findings, samples, complete
        )
        body = structs.asdict(alarm) | {"state": "alarm" if stops else "shift"}
        self._watched.shifts[item.id] = Shift(message, since, stops, detection.biases)
        self._watched.results.setdefault(item.id, []).append(Result("drift", name, body, item))
        return alarm


def _age_band(cbc: Cbc) -> int:
    """A specimen's age in half days, up to four. Red cells swell as they stand, which mimics an error in MCV."""
    return int(min(cbc.specimen_age_hours or 0, 48) // 12)


def _patient_key(item: Input[Cbc]) -> str:
    """Two analyzers may differ a little, so a patient is compared on one only. Empty for no comparison."""
    cbc = item.message
    if not cbc.patient_id or _age_band(cbc):
        return ""
    return f"{key_of(cbc.patient_id, cbc.patient_authority)}\n{item.device}"


def _take_collected(analyzer: str, monitor: Monitor, state: State) -> list[list[float]]:
    """Remove the rows gathered for a baseline, and return those whose patients were not erased."""
    keys = [f"{number}:{analyzer}" for number in range(monitor.collected)]
    stored = state.load(COLLECTED, keys)
    rows = [row for key in keys if (row := stored[key]) is not None]
    for key in keys:
        state.put(COLLECTED, key, None)
    monitor.collected = 0
    return rows


def _follow_record(
    monitor: Monitor, analyzer: Analyzer, source: Input[Message] | None, state: State
) -> list[Result]:
    """Follow the analyzer's record. Returns the `cleared` result of an alarm that has ended there."""
    results = []
    ending, alarm = (
        analyzer.shift_ending,
        None if monitor.alarm_at is None else state.get(ALARMS, analyzer.name),
    )
    if alarm and ending and monitor.settled != analyzer.shifts_settled:
        at = datetime.fromtimestamp(ending.at, UTC)
        clear = DriftClear(
            analyzer=analyzer.name, author=ending.author or "controls", at=at, note=ending.reason
        )
        results.append(_end_alarm(f"{alarm.id}-cleared", clear, monitor, source, state))
    monitor.settled = analyzer.shifts_settled
    if stop := analyzer.last_stop:
        ended = sum(cause.ended is not None for cause in stop.causes if cause.kind != "overdue")
        if ended and monitor.repairs != (stop.number, ended):
            monitor.repairs = stop.number, ended
            monitor.restart()
    state.put(MONITORS, analyzer.name, monitor)
    return results


def _end_alarm(
    id: str, clear: DriftClear, monitor: Monitor, source: Input[Message] | None, state: State
) -> Result:
    alarm = state.get(ALARMS, clear.analyzer)
    body = {
        "id": id,
        "state": "cleared",
        "analyzer": clear.analyzer,
        "alarm_id": alarm and alarm.id,
        "author": clear.author,
        "at": clear.at,
        "note": clear.note,
        "new_baseline": clear.new_baseline,
        "results_under_alarm": 0 if monitor.alarm_at is None else monitor.position - monitor.alarm_at,
    }
    if alarm:
        monitor.alarm_at = None
        monitor.restart()
        state.put(ALARMS, clear.analyzer, None)
    return Result("drift", clear.analyzer, body, source)


def _clear(item: Input[Message], clear: DriftClear, state: State) -> list[Result]:
    name = clear.analyzer
    if (monitor := state.get(MONITORS, name)) is None:
        raise UnusableInput(f"no blood count has come from {name!r}")
    alarm = state.get(ALARMS, name) if is_open(monitor, name, state) else None
    if clear.alarm_id is not None and (alarm is None or alarm.id != clear.alarm_id):
        raise UnusableInput(f"that drift alarm of {name} is no longer open")
    if not (alarm or clear.new_baseline or analyzer_named(state, name).asked):
        raise UnusableInput(f"{name} has no open drift alarm")
    earlier = _follow_record(monitor, analyzer_named(state, name), item, state)
    results = [_end_alarm(item.id, clear, monitor, item, state), *earlier]
    with changing(state, name, item, results) as analyzer:
        clear_shift(analyzer, Ending(item.received_at, clear.note, clear.author.strip()))
    if clear.new_baseline:
        monitor.detectors, monitor.evidence = None, Evidence.none()
        monitor.restart()
        _take_collected(name, monitor, state)
        state.put(BASELINES, name, None)
        state.put(WARDS, name, None)
    return results
