"""The report's plots. No text in them comes from a user."""

from datetime import date, timedelta

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hemogate.gateway.reporting.dialysis import NEAR_POINTS
from hemogate.gateway.reporting.report import ReportWithRows
from hemogate.pipelines.numerics import Floats

_BLUE, _GREY, _AMBER, _RED = "#1f5fa8", "#b9c0c9", "#d98e04", "#b3261e"


def plots_of(made: ReportWithRows, topic: str) -> list[Figure]:
    """A topic with missing records has no plot, which would mislead."""
    if topic not in _DRAWINGS or not (made.report.topics[topic].complete and len(made.rows[topic])):
        return []
    figure = Figure(figsize=(9, 2.5), layout="constrained")
    _DRAWINGS[topic](made, figure)
    if not any(axes.has_data() for axes in figure.axes):
        return []
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0)
    return [figure]


def _daily(made: ReportWithRows, topic: str, figure: str, field: str) -> Floats:
    days = made.report.topics[topic].by["day"].values()
    return np.array([getattr(values[figure], field) for values in days], float)


def _by_day(made: ReportWithRows, topic: str, axes: Axes, label: str) -> Floats:
    """Set up the axes, and return the days' places on them."""
    first, days = made.period.first, (made.period.last - made.period.first).days + 1
    ticks = range(0, days, 7 if 7 < days <= 42 else -(-days // 6))
    layout = "%d %b" if first.year == made.period.last.year else "%d %b\n%Y"
    axes.set_xticks(ticks, [(first + timedelta(day)).strftime(layout) for day in ticks])
    axes.set(xlim=(-0.6, days - 0.4), ylabel=label)
    return np.array(
        [(date.fromisoformat(day) - first).days for day in made.report.topics[topic].by["day"]], float
    )


def _stack(
    made: ReportWithRows, topic: str, axes: Axes, label: str, *layers: tuple[str, str, Floats]
) -> None:
    days = _by_day(made, topic, axes, label)
    # One outline a layer, with a gap after each day, is drawn much faster than a bar a day.
    edges, below = np.stack([days - 0.4, days + 0.4], 1).ravel(), np.zeros(len(days))
    for name, color, heights in layers:
        top, bottom = (np.stack([each, 0 * each], 1).ravel()[:-1] for each in (below + heights, below))
        axes.stairs(top, edges, baseline=bottom, fill=True, color=color, linewidth=0, label=name)
        below = below + heights
    axes.set_ylim(0, 1.05 * max(below.max(), 1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _volume(made: ReportWithRows, figure: Figure) -> None:
    layers = (
        ("automatic", "Released automatically", _BLUE), ("verified", "Verified by a person", _AMBER),
        ("cancelled", "Cancelled", _GREY), ("no_final", "No final report", _RED),
    )  # fmt: skip
    heights = ((label, color, _daily(made, "volume", key, "count")) for key, label, color in layers)
    _stack(made, "volume", figure.subplots(), "Tubes a day", *heights)


def _turnaround(made: ReportWithRows, figure: Figure) -> None:
    known = [
        (key, label)
        for key, label in (("collection_to_final", "Collection to final"), ("run_to_final", "Run to final"))
        if not np.isnan(made.rows["turnaround"][key]).all()
    ]
    for position, (key, label) in enumerate(known, 1):
        axes = figure.add_subplot(1, len(known), position)
        days = _by_day(made, "turnaround", axes, f"{label}, min")
        for field, name, color in (("median", "Median", _BLUE), ("p90", "90th percentile", _AMBER)):
            axes.plot(
                days, _daily(made, "turnaround", key, field), ".-", color=color, label=name, clip_on=False
            )
        axes.set_ylim(bottom=0)


def _criticals(made: ReportWithRows, figure: Figure) -> None:
    needed, never = (_daily(made, "criticals", "never_called", field) for field in ("of", "count"))
    in_time = _daily(made, "criticals", "called_in_time", "count")
    label = made.report.definitions["criticals"].figures["called_in_time"].label
    layers = (
        (label, _BLUE, in_time),
        ("Called later", _AMBER, needed - never - in_time),
        ("Never called", _RED, never),
    )
    _stack(made, "criticals", figure.subplots(), "Tubes a day", *layers)


def _treatments(made: ReportWithRows, figure: Figure) -> None:
    every, alarmed = (_daily(made, "treatments", "with_patient_alarm", field) for field in ("of", "count"))
    layers = ("With no alarm about the patient", _BLUE, every - alarmed), ("With one", _RED, alarmed)
    _stack(made, "treatments", figure.subplots(), "Treatments a day", *layers)


def _alarms(made: ReportWithRows, figure: Figure) -> None:
    every, patient = (_daily(made, "alarms", key, "value") for key in ("alarms", "patient_alarms"))
    layers = ("About the patient", _RED, patient), ("About the monitoring", _AMBER, every - patient)
    _stack(made, "alarms", figure.subplots(), "Alarms a day", *layers)


def _accuracy(made: ReportWithRows, figure: Figure) -> None:
    rows = made.rows["accuracy"]
    if len(rows := rows[~np.isnan(rows["error"])]):
        axes = figure.subplots()
        axes.axhspan(-NEAR_POINTS, NEAR_POINTS, color=_GREY, alpha=0.35, label=f"Within {NEAR_POINTS} points")
        axes.axhline(rows["error"].mean(), color=_RED, linewidth=1, label="Bias")
        axes.plot(rows["hct"], rows["error"], ".", color=_BLUE)
        axes.set(xlabel="The laboratory's Hct, %", ylabel="Line less laboratory")


_DRAWINGS = {
    "volume": _volume,
    "turnaround": _turnaround,
    "criticals": _criticals,
    "treatments": _treatments,
    "alarms": _alarms,
    "accuracy": _accuracy,
}
