"""The letters beside a value: L and H outside its reference range, LL and HH past a critical limit."""

from collections.abc import Iterable

from hemogate.pipelines.analytes import CATALOGUE
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.specimens.record import Assessment, Ranges, Report, Values

CRITICAL = ("LL", "HH")


def marks_of(values: Values, ranges: Ranges, flags: Iterable[Flag]) -> dict[str, str]:
    marks = {}
    for name, (low, high) in ranges.items():
        if (value := values.get(name)) is None:
            continue
        if low is not None and value < low:
            marks[name] = "L"
        elif high is not None and value > high:
            marks[name] = "H"
    for flag in flags:
        if flag.analyte and flag.critical:
            marks[flag.analyte] = "LL" if flag.code.endswith(".low") else "HH"
    return marks


def changed_marks(last: Report, report: Report) -> list[str]:
    """The values that are unchanged, but now fall on another side of their range or of a critical limit."""
    return [
        name
        for name, value in report.values.items()
        if value is not None and value == last.values.get(name)
        if (marks := {last.marks.get(name, "A"), report.marks.get(name, "A")})
        if len(marks) > 1 and (name in last.ranges or marks.intersection(CRITICAL))
    ]


def flagged(flags: Iterable[Flag]) -> list[str]:
    """The analytes that a person was asked to look at."""
    return [
        flag.analyte
        for flag in flags
        if flag.analyte and flag.action != "note" and not flag.code.startswith("rerun.")
    ]


def reported_marks(assessment: Assessment) -> dict[str, str]:
    """A report also has A, for a value that was flagged and has no other letter."""
    marks = marks_of(assessment.values, assessment.ranges, assessment.flags)
    return dict.fromkeys(flagged(assessment.flags), "A") | marks


def marked(values: Values, marks: dict[str, str]) -> str:
    """As `PLT 12 LL, HGB 9.1 L`, with the critical values first."""
    return ", ".join(
        f"{CATALOGUE[name].label}{'' if (value := values.get(name)) is None else f' {value:g}'} {mark}"
        for name, mark in sorted(marks.items(), key=lambda pair: pair[1] not in CRITICAL)
    )


def written(ranges: Ranges, name: str) -> str:
    """As a report prints it: `11.5-15`, `<16` or `>150`. Empty where there is none."""
    low, high = ranges.get(name, (None, None))
    if low is None:
        return "" if high is None else f"<{high:g}"
    return f">{low:g}" if high is None else f"{low:g}-{high:g}"
