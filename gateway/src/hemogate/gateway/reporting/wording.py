"""A report's values in words, and the main ones for its first page, the console and the terminal."""

from collections.abc import Iterator

from hemogate.gateway.reporting.gaps import counted
from hemogate.gateway.reporting.headlines import Headline, Headlines, TopicHeadlines
from hemogate.gateway.reporting.report import DIALYSIS, ReportWithRows
from hemogate.gateway.reporting.topics import Figure, Topic
from hemogate.gateway.reporting.values import Estimate, Share, Statistic, Times, Total, Value

_SUMMARY = {
    "volume": ("tubes", "automatic", "would_release", "no_final"),
    "turnaround": ("collection_to_final", "run_to_final", "final_to_lis"),
    "criticals": ("criticals", "never_called", "called_in_time", "time_to_call"),
    "corrections": ("corrected",),
    "smears": ("smears", "missed_percent"),
    "controls": ("controls", "failed"),
    "stops": ("stops", "hours"),
    "treatments": ("treatments",),
    "alarms": ("alarms", "escalated", "time_to_acknowledge"),
    "accuracy": ("bias", "rmse"),
}
TIMES = "Times are given as median / 90th percentile, with the number of cases in which the time is known."
_UNKNOWN = "unknown"


def shown_topics(made: ReportWithRows) -> list[Topic]:
    """The laboratory's topics, or the dialysis unit's, are left out if they have no records."""
    halves = [[each for each in made.topics if (each in DIALYSIS) == half] for half in (False, True)]
    # The first topic of a half is incomplete only if the half had records.
    return [
        topic
        for half in halves
        if any(len(made.rows[each.key]) for each in half) or not made.report.topics[half[0].key].complete
        for topic in half
    ]


def shown_figures(made: ReportWithRows, topic: Topic) -> list[Figure]:
    """`would_release` is shown only if automatic release was off at some time."""
    was_off = made.rows["volume"]["release_off"].any()
    return [figure for figure in topic.figures if was_off or figure.key != "would_release"]


def headlines(made: ReportWithRows) -> Headlines:
    report, topics = made.report, shown_topics(made)

    def of_half(*, dialysis: bool) -> list[TopicHeadlines]:
        return [
            _of_topic(made, each)
            for each in topics
            if each.key in _SUMMARY and (each in DIALYSIS) == dialysis
        ]

    uncalled = (
        f"{counted(len(report.lists.never_called), 'tube')} with a critical value that was never called"
    )
    return Headlines(
        laboratory=of_half(dialysis=False),
        dialysis=of_half(dialysis=True),
        complete=report.complete,
        cautions=report.cautions,
        never_called=uncalled if report.lists.never_called else "",
        note=TIMES if topics else "The store has no tube, control or treatment of this period.",
    )


def _of_topic(made: ReportWithRows, topic: Topic) -> TopicHeadlines:
    findings = made.report.topics[topic.key]
    figures = [
        Headline(figure.label, *_value_and_basis(findings.all[figure.key], figure))
        for figure in shown_figures(made, topic)
        if findings.all and figure.key in _SUMMARY[topic.key]
    ]
    return TopicHeadlines(topic.title, findings.complete, figures)


def summary(made: ReportWithRows) -> Iterator[dict[str, str]]:
    """The headlines as the rows of one table."""
    found = headlines(made)
    for topic in found.laboratory + found.dialysis:
        for position, (label, value, basis) in enumerate(topic.figures):
            text = _joined(value, basis).replace("\N{NBSP}", " ")
            yield {"Topic": "" if position else topic.title, "Figure": label, "Value": text}


def written(value: Value, figure: Figure) -> str:
    """A value in words, with what it rests on."""
    return _joined(*_value_and_basis(value, figure))


def _joined(value: str, basis: str) -> str:
    return f"{value} ({basis})" if basis else value


def _value_and_basis(value: Value, figure: Figure) -> tuple[str, str]:
    unit = figure.unit if figure.unit in ("", "%") else f" {figure.unit}"
    match value:
        case Total(None, at_least):
            return f"at least {_number(at_least)}{unit}" if at_least else _UNKNOWN, ""
        case Total(number):
            return f"{_number(number)}{unit}", ""
        case Share(_, _, 0) | Times(_, _, _, 0):
            return "no cases", ""
        case Share(float(percent), count, of):
            # Rounding must not make a few into none, or most into all.
            near = min(max(percent, 0.1), 99.9) if count not in (0, of) else percent
            return f"{near:.1f}%", _out_of(count, of)
        case Times(median, p90, count, int(of)):
            known = _UNKNOWN if median is None else f"{_number(median)}\N{NBSP}/\N{NBSP}{_number(p90)}{unit}"
            return known, _out_of(count, of)
        case Statistic(float(number), count):
            return f"{number:,.{2 if abs(number) >= 0.1 else 3}f}{unit}", f"n\N{NBSP}=\N{NBSP}{count:,}"
        case Estimate(float(number), low, high, count):
            return (
                f"{_number(number)}{unit}",
                f"{_number(low)} to {_number(high)}; n\N{NBSP}=\N{NBSP}{count:,}",
            )
    return _UNKNOWN, ""


def _out_of(count: int | None, of: int | None) -> str:
    return f"{count:,}\N{NBSP}of\N{NBSP}{of:,}"


def _number(number: float | None) -> str:
    if isinstance(number, float) and abs(number) < 100:
        return "<0.1" if 0 < number < 0.05 else f"{number:.1f}"
    return f"{number:,.0f}"
