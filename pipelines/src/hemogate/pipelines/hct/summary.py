"""A treatment's record as people read it, worked out from its log and its curve."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from msgspec import Struct, structs

from hemogate.pipelines.hct.actions import MARK_VALUES
from hemogate.pipelines.hct.records import Curve, Entry, Limits, Point, Treatment


class AlarmPeriod(Struct):
    raised: Entry
    cleared: Entry | None = None
    acknowledged: Entry | None = None
    escalated: Entry | None = None


class Intervention(Struct):
    """A mark or a note. `outcome` completes a refill check."""

    revision: int
    entry: Entry
    outcome: Entry | None = None
    withdrawn: Entry | None = None


class LimitSpan(NamedTuple):
    """`entry` set them. The limits that a treatment begins with have none."""

    limits: Limits
    entry: Entry | None


class Record(Struct):
    treatment: Treatment
    curve: Curve
    entries: list[Entry]
    alarms: list[AlarmPeriod]
    interventions: list[Intervention]
    limits: list[LimitSpan]

    @property
    def first(self) -> Point | None:
        """On the scale of the last, so that a correction of the line does not read as a change in the patient."""
        if not (self.curve.points and self.curve.whole):
            return None
        first = self.curve.points[0]
        return structs.replace(first, hct=round(first.hct + sum(step for _, step in self.curve.steps), 2))

    @property
    def last(self) -> Point | None:
        return self.curve.points[-1] if self.curve.points else None

    @property
    def rbv_min(self) -> float | None:
        return self.curve.rbv_min if self.curve.whole else None

    @property
    def events(self) -> list[Entry]:
        """The entries that are not alarms, interventions or limits."""
        kinds = ("start", "assign", "end", "resume", "late", "paused", "replaced", "abandoned")
        return sorted(
            (entry for entry in self.entries if entry.kind in kinds), key=lambda entry: entry.second
        )

    @property
    def seconds(self) -> float:
        """From the first frame to the last, or to the end if frames went on after that."""
        end = inf
        for entry in self.entries:
            if entry.kind in ("end", "resume"):
                end = min(end, entry.second) if entry.kind == "end" else inf
        return max(min(self.treatment.elapsed, end), 0.0)

    def spans(self, now: float, periods: Iterable[AlarmPeriod] | None = None) -> list[tuple[float, float]]:
        """The seconds of the treatment during which any of these alarms was on."""
        treatment, spans = self.treatment, list[tuple[float, float]]()
        present = treatment.elapsed + treatment.open * max(now - treatment.heard_at, 0.0)
        for period in sorted(
            self.alarms if periods is None else periods, key=lambda each: each.raised.second
        ):
            start = period.raised.second
            end = max(period.cleared.second if period.cleared else present, start)
            if spans and start <= spans[-1][1]:
                start, end = spans[-1][0], max(spans.pop()[1], end)
            spans.append((start, end))
        return spans

    def seconds_in_alarm(self, now: float, periods: Iterable[AlarmPeriod] | None = None) -> float:
        return sum(end - start for start, end in self.spans(now, periods))


def summarise(treatment: Treatment, entries: list[Entry], curve: Curve) -> Record:
    alarms, on = [], dict[str | None, AlarmPeriod]()
    marks, limits = dict[int | None, Intervention](), [LimitSpan(treatment.first_limits, None)]
    for revision, entry in enumerate(entries, 1):
        if entry.kind == "raised":
            alarms.append(AlarmPeriod(entry))
            on[entry.alarm] = alarms[-1]
        elif entry.kind in ("cleared", "acknowledged", "escalated") and entry.alarm in on:
            setattr(on.pop(entry.alarm) if entry.kind == "cleared" else on[entry.alarm], entry.kind, entry)
        elif entry.kind in MARK_VALUES:
            marks[revision] = Intervention(revision, entry)
        elif entry.kind == "refill_result":
            marks[entry.about].outcome = entry
        elif entry.kind == "withdrawn":
            marks[entry.about].withdrawn = entry
        elif entry.limits is not None:
            limits.append(LimitSpan(entry.limits, entry))
    return Record(
        treatment,
        curve,
        entries,
        sorted(alarms, key=lambda each: each.raised.second),
        sorted(marks.values(), key=lambda each: each.entry.second),
        limits,
    )
