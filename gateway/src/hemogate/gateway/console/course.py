"""What the charts of a treatment and of a patient show. It comes from records, and needs no frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf

from hemogate.gateway.console.charts import Chart, Point, chart
from hemogate.gateway.store.references import Listed
from hemogate.pipelines.hct import records
from hemogate.pipelines.hct.alarms import PATIENT_ALARMS
from hemogate.pipelines.hct.summary import Intervention, Record

# A chart covers at least this many seconds.
SHORTEST = 600
# The line breaks where this many points in a row are missing.
_GAP_POINTS = 1.5
# Marks' labels take this share of a chart's width, in up to this many rows.
_LABEL_SHARE, _LABEL_ROWS = 0.11, 3
_DAY = 86_400

# A limit's start time, end time and value.
Stretch = tuple[float, float, float]


@dataclass(frozen=True)
class Plot:
    chart: Chart
    limits: list[Stretch]


@dataclass(frozen=True)
class Course:
    """Times are the treatment's: its start, and the seconds since."""

    hct: Plot | None
    rbv: Plot | None
    so2: Plot | None
    # Each alarm's start and end, and whether it was about the patient.
    alarmed: list[tuple[float, float, bool]]
    # Each with its time and the row of its label.
    marks: list[tuple[float, int, Intervention]]
    # When a new offset or calibration moved Hct, and by how many points.
    steps: list[tuple[float, float]]


def course(record: Record, now: float, references: Sequence[Listed] = (), most_points: int = 1000) -> Course:
    treatment, points = record.treatment, record.curve.points
    start = treatment.started_at
    if treatment.open and treatment.hct is not None and treatment.rbv is not None and treatment.interval:
        margin = treatment.interval[1] - treatment.hct
        points = [
            *points,
            records.Point(treatment.elapsed / 60, treatment.hct, treatment.rbv, margin, treatment.so2),
        ]
    every = ceil(len(points) / most_points) or 1
    points = points[::-every][::-1]
    # An open treatment's chart runs to the present, so that a silence shows as one.
    seconds = treatment.elapsed + max(now - treatment.heard_at, 0) if treatment.open else record.seconds
    end = start + max(seconds, 60 * points[-1].minute if points else 0, SHORTEST)
    usual = max(60 * record.curve.spacing_minutes, treatment.clock.cadence)

    def plot(
        value: str, limit: Callable[[records.Limits], float | None], also: list[float], span: float
    ) -> Plot | None:
        drawn = _trace(points, value, start, usual * (every + _GAP_POINTS))
        limits = _limits(record, limit, end)
        axes = chart(drawn, start, end, [*also, *(value for _, _, value in limits)], span)
        return Plot(axes, limits) if axes else None

    alarmed = [
        (start + first, start + last, about_patient)
        for about_patient in (False, True)
        for first, last in record.spans(
            now, [each for each in record.alarms if (each.raised.alarm in PATIENT_ALARMS) == about_patient]
        )
        if last > 0 and start + first < end
    ]
    shown = [
        each.hct
        for each in references
        if each.state not in ("withdrawn", "unpaired") and start <= each.at <= end
    ]
    return Course(
        plot("hct", lambda limits: limits.hct, shown, 4),
        plot("rbv", lambda limits: limits.rbv, [100], 10),
        plot("so2", lambda limits: None, [90, 100], 10),
        alarmed,
        _marks(record, end),
        [(min(start + 60 * minute, end), step) for minute, step in record.curve.steps],
    )


def history(
    found: Sequence[Record], value: Callable[[Record], float | None], least_span: float
) -> Chart | None:
    """A point for each of a patient's treatments."""
    points = sorted(Point(each.treatment.started_at, at) for each in found if (at := value(each)) is not None)
    return chart(points, points[0].at - _DAY, points[-1].at + _DAY, [], least_span) if points else None


def _trace(points: Sequence[records.Point], name: str, start: float, gap_seconds: float) -> list[Point]:
    drawn: list[Point] = []
    for point in points:
        at, value = start + 60 * point.minute, getattr(point, name)
        if drawn and at - drawn[-1].at > gap_seconds:
            drawn.append(Point(at, None))
        margin = point.margin if name == "hct" else None
        drawn.append(Point(at, value, (value - margin, value + margin) if margin else None))
    return drawn


def _limits(record: Record, limit: Callable[[records.Limits], float | None], end: float) -> list[Stretch]:
    """Each is drawn from when it applied."""
    start = record.treatment.started_at
    times = [start + max(span.entry.second, 0) if span.entry else start for span in record.limits]
    return [
        (first, min(last, end), value)
        for span, (first, last) in zip(record.limits, pairwise([*times, inf]), strict=True)
        if (value := limit(span.limits)) is not None and first < last
    ]


def _marks(record: Record, end: float) -> list[tuple[float, int, Intervention]]:
    start, marks = record.treatment.started_at, []
    taken = [-inf] * _LABEL_ROWS
    for each in record.interventions:
        if not each.withdrawn and each.entry.kind != "note":
            at = min(max(start + each.entry.second, start), end)
            free = (row for row, last in enumerate(taken) if at - last >= _LABEL_SHARE * (end - start))
            row = next(free, taken.index(min(taken)))
            taken[row] = at
            marks.append((at, row, each))
    return marks
