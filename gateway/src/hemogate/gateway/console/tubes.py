"""A tube as the worklist shows it: its runs beside the patient's earlier tubes, and what can be done with it."""

import sqlite3
from typing import Any, NamedTuple

from hemogate.gateway.console import counts, reasons, tube_words
from hemogate.gateway.console.timeline import timeline
from hemogate.gateway.console.trends import trends
from hemogate.gateway.store import reports, specimens, tube_history
from hemogate.pipelines.analytes import CATALOGUE
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.specimens import calls, microscopy, panels, referral, slide_steps, work
from hemogate.pipelines.specimens.differential import FEATURES
from hemogate.pipelines.specimens.marks import written
from hemogate.pipelines.specimens.record import WITHDRAWABLE, Event, Extras, Report, Run, Specimen
from hemogate.pipelines.specimens.settings import SpecimenSettings

# How many earlier tubes have a column, and a point in the charts. And how many earlier smears are shown.
EARLIER_TUBES, CHARTED_TUBES, EARLIER_SMEARS = 3, 15, 3


class Cell(NamedTuple):
    value: float | str | None
    bound: str = ""
    flag: Flag | None = None
    # A person entered or withheld it.
    entered: bool = False
    mark: str = ""
    range: str = ""
    # The number that a rule keeps out of the report.
    withheld: float | None = None


class Row(NamedTuple):
    """A cell is None where the test was not ordered."""

    name: str | None
    label: str
    unit: str
    cells: list[Cell | None]

    def range(self, own_columns: int) -> str:
        """The reference range of the tube's latest value."""
        return next((cell.range for cell in reversed(self.cells[:own_columns]) if cell and cell.range), "")


# By analyte. A test that no rule judges is under its name and unit.
Column = dict[str | tuple[str, str], Cell]


def _flags(run: Run, answer: dict[str, Any], tube: Specimen) -> list[Flag]:
    """The record of a skin reading or a panel keeps only the flags that ask for a person."""
    flags = run.assessment.flags
    if not (flags or tube.reported):
        flags = [Flag(each["code"], each["message"], "note", each.get("analyte")) for each in answer["flags"]]
    return reasons.by_urgency(flags)


def _extras(extras: Extras | None) -> Column:
    return {(name, unit): Cell(value) for name, (value, unit) in (extras or {}).items()}


def _measured(run: Run, answer: dict[str, Any], tube: Specimen) -> Column:
    flagged = {flag.analyte: flag for flag in reversed(_flags(run, answer, tube))}
    bounds, own = answer.get("bounds", {}), run.assessment
    column: Column = {
        name: Cell(
            value, bounds.get(name, ""), flagged.get(name), False, own.marks.get(name, ""),
            written(own.ranges, name), own.withheld.get(name),
        )
        for name, value in own.values.items()
    }  # fmt: skip
    return column | _extras(run.assessment.extras)


def _reported(report: Report, run: Column) -> Column:
    """A value that is still the run's keeps its flag."""
    column: Column = {}
    for name, value in report.values.items():
        entered, measured = name in report.entered, run.get(name)
        same = measured is not None and measured.value == value and not entered
        cell, mark = (
            measured if measured and same else Cell(value, entered=entered),
            report.marks.get(name, ""),
        )
        column[name] = cell._replace(
            mark="" if mark == "A" and not report.contradictions else mark, range=written(report.ranges, name)
        )
    return column | _extras(report.extras)


def _standing(db: sqlite3.Connection, tube: Specimen) -> Column:
    """An earlier tube's signed values or, until it has some, its latest run's."""
    signed = tube.signed_report
    run = (signed and tube.run(signed.run)) or tube.runs[-1]
    column = _measured(run, specimens.answers(db, tube)[tube.runs.index(run)], tube)
    return _reported(signed, column) if signed else column


def _rows(columns: list[Column]) -> list[Row]:
    keys = dict.fromkeys(key for column in columns for key in column)
    rows = []
    for key in [*(name for name in CATALOGUE if name in keys), *(k for k in keys if k not in CATALOGUE)]:
        cells = [column.get(key) for column in columns]
        if isinstance(key, tuple):
            rows.append(Row(None, *key, cells))
        elif analyte := CATALOGUE.get(key):
            rows.append(Row(key, analyte.label, analyte.unit, cells))
        else:
            rows.append(Row(None, key, "", cells))
    return rows


def offers(tube: Specimen) -> dict[str, bool]:
    """The forms that fit the tube, in order, and whether each starts open. Its lifecycle may still refuse one."""
    is_open, uncalled = tube.status in ("review", "hold"), work.awaits_call(tube)
    live = bool(tube.runs) and tube.status != "cancelled" and not tube.training
    count, referred = live and tube.reported, bool(referral.open_referral(tube))
    unresolved = {run.id for run in work.undecided(tube)} - work.answered_by(tube, "resolve")
    fitting = {
        "acknowledge": (uncalled, True),
        "answer": (count and bool(tube.standing("refer")), referred),
        "smear": (count, tube.queue in ("critical", "review") and not tube.differential()),
        "verify": (count and is_open and not tube.identity and not uncalled, True),
        "correct": (count and not is_open and tube.had_final, False),
        "resolve": (
            (tube.queue != "verify" and not tube.identity and bool(unresolved))
            or (live and panels.overdue_from(tube) is not None),
            not tube.reported,
        ),
        "refer": (count and not referred, False),
        "amend-call": (bool(calls.amendable(tube)), False),
        "add-tests": ((count or tube.status == "ordered") and not panels.is_cancelled(tube.order), False),
        "assign": (live, bool(tube.identity)),
        "withdraw": (bool(withdrawable(tube)), False),
        "cancel": (tube.status != "cancelled", tube.training),
    }
    shown = {action: opened for action, (fits, opened) in fitting.items() if fits}
    return dict(sorted(shown.items(), key=lambda offer: not offer[1]))


def withdrawable(tube: Specimen) -> list[Event]:
    return tube.standing(*WITHDRAWABLE) if tube.runs or tube.order else []


def _earlier(db: sqlite3.Connection, tube: Specimen) -> list[Specimen]:
    return [other for other in specimens.earlier(db, tube, CHARTED_TUBES) if other.runs]


def heading(db: sqlite3.Connection, tube: Specimen, earlier: list[Specimen] | None = None) -> dict[str, Any]:
    """The patient's name and ward. `earlier` are the patient's tubes, if they have been read."""
    return {
        "name": tube_words.patient_name(tube, _earlier(db, tube) if earlier is None else earlier),
        "ordered_name": tube_words.written_name(tube.order),
        "ward": tube_words.ward_of(tube),
    }


def detail(db: sqlite3.Connection, tube: Specimen, settings: SpecimenSettings) -> dict[str, Any]:
    answers = specimens.answers(db, tube)
    runs = list(zip(tube.runs, answers, strict=True))
    own = [_measured(run, answer, tube) for run, answer in runs]
    numbers = {run.id: number for number, run in enumerate(tube.runs, 1)}
    report = tube.signed_report
    # The report needs no column of its own while it is the one run's values.
    if report and report.run in numbers and (len(own) > 1 or report.entered):
        own.append(_reported(report, own[numbers[report.run] - 1]))
    charted, slide = _earlier(db, tube), slide_steps.standing_slide(tube)
    earlier, smears = charted[:EARLIER_TUBES], tube_history.earlier_smears(db, tube, EARLIER_SMEARS)
    rows = _rows([*own, *(_standing(db, other) for other in earlier)])
    rows = [row for row in rows if not own or any(row.cells[: len(own)])]
    return heading(db, tube, charted) | {
        "runs": runs,
        "run_numbers": numbers,
        "own_columns": len(own),
        "earlier": earlier,
        "rows": rows,
        "has_ranges": any(row.range(len(own)) for row in rows),
        "next_step": tube_words.next_step(tube),
        "risk": tube_words.risk_in_words(tube, answers),
        "count": counts.shown(tube, slide, settings) if tube.runs and microscopy.has_results(slide) else None,
        "features": FEATURES,
        "needs_wbc_choice": bool(tube.runs and slide.nrbc) and slide_steps.needs_wbc_choice(tube, settings),
        "referred": referral.open_referral(tube),
        "answer_given": referral.answer_of(tube),
        "trends": trends(tube, charted),
        "earlier_smears": [(other, referral.answer_of(other)) for other in smears],
        "timeline": timeline(tube, reports.of_specimen(db, tube.id)),
        "reasons": reasons.reasons(tube, [_flags(run, answer, tube) for run, answer in runs], settings),
        "to_say": reasons.to_say(tube, settings),
        "untold": work.untold(tube),
        "awaited": reasons.awaited(tube),
        "offers": offers(tube),
        "withdrawable": withdrawable(tube),
    }
