"""A report as one page to read, print and sign."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time
from importlib.metadata import version
from typing import Any

from msgspec import Struct, structs

from hemogate.gateway.reporting.gaps import counted
from hemogate.gateway.reporting.plots import plots_of
from hemogate.gateway.reporting.report import DIALYSIS, ReportWithRows
from hemogate.gateway.reporting.topics import Topic, Values
from hemogate.gateway.reporting.values import Times, Total
from hemogate.gateway.reporting.wording import TIMES, headlines, shown_figures, shown_topics, summary, written
from hemogate.pipelines.report import Part, render_report

# CSV and JSON have no such limit.
MAX_ROWS = 200
_UNNAMED = {"ward": "no ward given", "priority": "no order", "line": "no line"}


def as_html(made: ReportWithRows) -> str:
    report = made.report
    about = {
        "Site": report.site,
        "Period": f"{report.first_day} to {report.last_day}",
        "Time zone": report.timezone,
        "Made": f"{report.made_at:%Y-%m-%d %H:%M}, by hemogate {version('hemogate')}",
    }
    title = f"Quality report, {made.period}" + " (simulated data)" * report.simulated
    return render_report(title, list(_parts(made)), about=about, signature=True)


def _parts(made: ReportWithRows) -> Iterator[Part]:
    report, topics, main = made.report, shown_topics(made), headlines(made)
    if report.cautions:
        title = "Read this first" if report.complete else "This report is incomplete"
        yield Part(title, report.cautions, level="plain" if report.complete else "warning")
    if main.never_called:
        yield _listed(main.never_called, report.lists.never_called, level="warning")
    if not topics:
        yield Part("Summary", [main.note])
        return
    notes = [TIMES]
    if topics[0] not in DIALYSIS:
        notes.append(f"The laboratory's shifts start at {_starts(report.shifts)}.")
    if topics[-1] in DIALYSIS:
        notes.append(f"The dialysis unit's shifts start at {_starts(report.dialysis_shifts)}.")
    yield Part("Summary", [" ".join(notes)], list(summary(made)))
    for topic in topics:
        yield _topic(made, topic, new_page=topic is DIALYSIS[0] and topic is not topics[0])
        if topic.key == "corrections" and report.lists.corrections:
            whole = report.topics[topic.key].complete
            yield _listed(
                "Each correction" if whole else "The corrections that remain", report.lists.corrections
            )
        if topic.key == "stops" and report.lists.stops:
            yield _listed("Each stop", report.lists.stops)
    if report.lists.settings:
        yield _listed("Settings in force", report.lists.settings)
    definitions = [
        {
            "Topic": topic.title if figure is topic.figures[0] else "",
            "Figure": figure.label,
            "Is": figure.definition,
        }
        for topic in topics
        for figure in shown_figures(made, topic)
    ]
    yield Part("Definitions", rows=definitions, new_page=True)


def _starts(shifts: Mapping[str, time]) -> str:
    return ", ".join(f"{start:%H:%M} ({name})" for name, start in shifts.items())


def _topic(made: ReportWithRows, topic: Topic, *, new_page: bool) -> Part:
    findings, notes = made.report.topics[topic.key], [topic.scope]
    if not findings.complete:
        notes.append(
            "Some of these records are missing, so no rate or time is given. The first page says why."
        )
    if not len(made.rows[topic.key]):
        return Part(topic.title, [*notes, "The store has none."], new_page=new_page)
    figures = shown_figures(made, topic)
    if not findings.complete:
        known = findings.all or next(iter(findings.by[topic.by[0]].values()))
        if not (figures := [each for each in figures if isinstance(known[each.key], Total)]):
            return Part(topic.title, notes, new_page=new_page)

    def row(name: str, values: Values) -> dict[str, str]:
        return {"Group" if len(topic.by) > 1 else topic.by[0].capitalize(): name} | {
            each.label: written(values[each.key], each) for each in figures
        }

    if findings.complete and any(isinstance(value, Times) for value in (findings.all or {}).values()):
        notes.append(TIMES)
    rows = [row("All", findings.all)] if findings.all else []
    for by, groups in findings.by.items():
        if by == "day" or list(groups) == [""]:
            continue
        names = list(groups)[:MAX_ROWS]
        if len(groups) > MAX_ROWS:
            notes.append(
                f"Only the first {MAX_ROWS} of {counted(len(groups), by)} are here. The CSV has them all."
            )
        heading = f"{by.capitalize()}: " if len(topic.by) > 1 else ""
        rows += (row(heading + (name or f"({_UNNAMED[by]})"), groups[name]) for name in names)
    return Part(topic.title, notes, rows, plots_of(made, topic.key), new_page=new_page)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value


def _listed(title: str, entries: Sequence[Struct], **options: Any) -> Part:
    rows = [
        {name.replace("_", " ").capitalize(): _cell(value) for name, value in structs.asdict(entry).items()}
        for entry in entries[:MAX_ROWS]
    ]
    notes = [f"These are the first {MAX_ROWS} of {len(entries):,}. The CSV has them all."]
    return Part(title, notes if len(entries) > MAX_ROWS else [], rows, **options)
