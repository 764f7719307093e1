"""A tube's report as an HL7 2.5.1 ORU^R01 message."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from hemogate.gateway.analyzers.segments import Writer, moment
from hemogate.gateway.lis.settings import LisSettings
from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.specimens import cross_checks, differential, panels
from hemogate.pipelines.specimens.differential import CELLS, FEATURES
from hemogate.pipelines.specimens.marks import written
from hemogate.pipelines.specimens.record import AUTO, EXTRA, Panel, Report
from hemogate.pipelines.units import plain_unit

Fields = dict[int, str]

_STATUS = {"preliminary": "P", "final": "F", "corrected": "C", "cancelled": "X"}
# ORC-5, HL7 table 0038: in process, some results, completed and cancelled.
_ORDER_STATUS = {"I": "IP", "P": "A", "F": "CM", "C": "CM", "X": "CA"}
_BY_HAND = "MANUAL^Entered by a person^L"
_UNORDERED = Panel(code=["58410-2", "CBC panel", "LN"])
# The UCUM code of each unit that is known for certain. G/l and g/l are one text here, and so are left out.
_UCUM = {
    plain_unit(code): code
    for code in (
        "%",
        "fL",
        "pg",
        "g/dL",
        "mg/dL",
        "mg/L",
        "mm/h",
        "mL/L",
        "10*3/uL",
        "10*6/uL",
        "10*9/L",
        "10*12/L",
    )
}

# The code and unit of each result from the microscope, by its name in `differential.results`.
_OF_SLIDE = {
    **{f"differential.{name}": (cell.share_loinc, f"{cell.label}, manual count", "%") for name, cell in CELLS.items()},
    **{
        f"differential.count.{name}": (cell.count_loinc, f"{cell.label}, absolute, manual count", "10^9/L")
        for name, cell in CELLS.items()
    },
    **{f"grade.{name}": (feature.loinc, feature.label, "") for name, feature in FEATURES.items()},
    "differential.cells": ("11282-1", "Cells counted", ""),
    "uncorrected_wbc": (None, "WBC before correction for NRBC", "10^9/L"),
    "platelet_estimate": ("49497-1", "Platelets, estimate from the smear", "10^9/L"),
    "interpretation": ("14869-2", "Pathologist's review", ""),
}  # fmt: skip

_write = Writer()
_text = _write.text


def oru(
    report: Report,
    site: str,
    settings: LisSettings,
    zone: tzinfo | None = None,
    missed: Sequence[Report] = (),
) -> bytes:
    """The same arguments give the same bytes. `zone` is the site's, or else this machine's.

    `missed` are the verified versions just before this one that the LIS has not acknowledged, oldest first.
    """
    status, made, order = _STATUS[report.status], moment(report.made_at, zone), report.order
    if status == "P" and all(value is None for value in report.values.values()):
        status = "I"
    measured, collected = moment(report.measured_at, zone), moment(report.collected_at, zone)
    sender, receiver, its_site = (
        _write.joined(*_write.issuer(name)) for name in (site, settings.application, settings.facility)
    )
    header = {
        3: "hemogate", 4: sender, 5: receiver, 6: its_site, 7: made, 9: "ORU^R01^ORU_R01", 10: report.id,
        11: "T" if report.simulated else "P", 12: "2.5.1", 18: "UNICODE UTF-8",
    }  # fmt: skip
    segments = [_write.header(header)]
    if report.patient_id:
        segments.append(_write.patient(report.patient_id, report.patient_authority, order))
        segments += [_write.visit(order.ward)] if order and order.ward else []
    sample, verifier = _text(report.sample_id), _write.cut(report.verified_by or "")
    priority = "" if order is None else "S" if order.urgent else "R"
    of_rows = {14: collected or measured, 16: verifier, 18: _text(report.device), 19: measured}
    rows = dict(_observations(report, status))
    for number, (ordered, names) in enumerate(panels.sections(order, rows, every=status == "X"), 1):
        panel = ordered or _UNORDERED
        numbers = {2: _write.number(panel.placer), 3: _write.number(panel.filler) or sample}
        segments.append(_write.segment("ORC", {1: "RE", **numbers, 5: _ORDER_STATUS[status]}))
        request = {
            1: str(number), **numbers, 4: _write.code(panel.code or _UNORDERED.code),
            7: collected or measured or made, 20: report.specimen_id, 22: made, 24: "HM", 25: status, 32: verifier,
        }  # fmt: skip
        segments.append(_write.segment("OBR", request))
        lacking = [test for test in panels.lacking(order, report.values) if test in panel.tests]
        notes = [
            *_notes(report, status, missed),
            *(f"{panels.TESTS[test]}: not run" for test in lacking if report.signed),
        ]
        for count, note in enumerate(notes, 1):
            segments.append(_write.segment("NTE", {1: str(count), 2: "L", 3: _text(note)}))
        segments += [_write.segment("TQ1", {1: "1", 9: priority})] if priority else []
        for count, name in enumerate(names, 1):
            segments.append(_write.segment("OBX", {1: str(count)} | of_rows | rows[name]))
        specimen = {1: "1", 2: sample, 4: "BLD^Whole blood^HL70487", 11: "P", 17: collected}
        segments.append(_write.segment("SPM", specimen))
    return "".join(segments).encode()


def _notes(report: Report, status: str, missed: Sequence[Report]) -> Iterator[str]:
    if status == "P":
        yield "Preliminary: to be reviewed before release"
    elif status == "I":
        yield "Held: the numbers cannot be trusted as sent, so no value is reported"
    elif report.retracts:
        yield f"{'Cancelled' if status == 'X' else 'Withdrawn, to be verified again,'} by {report.verified_by}"
    elif report.verified_by != AUTO:
        yield f"Verified by {report.verified_by}"
    if missed:
        yield (
            "This report holds the whole result. It replaces one that the LIS did not acknowledge, "
            "so values may differ from those shown before"
        )
    yield from (f"Reason in a replaced report: {each.reason}" for each in missed if each.reason)
    if report.reason:
        # It may say that no value has changed, which holds only against the version before.
        yield f"Reason{', since the replaced report' * bool(missed)}: {report.reason}"
    yield from report.flags
    for call in report.calls:
        read_back = {True: ", who read it back", False: ", with no read-back", None: ""}[call.read_back]
        when = f"{datetime.fromtimestamp(call.at, UTC):%Y-%m-%d %H:%M} UTC"
        yield f"Critical value called by {call.by} at {when} to {call.told or 'an unnamed person'}{read_back}"
    if report.called_and_gone:
        yield f"Called as critical, and not confirmed by this report: {'; '.join(report.called_and_gone)}"
    if report.morphology:
        yield f"Morphology: {'; '.join(differential.finding_labels(report.morphology))}"
    yield from (f"Reported before, and now taken back: {text}" for text in report.retracted)
    yield from (f"{cross_checks.CODE}: {text}" for text in report.contradictions)
    if report.uncorrected_wbc is not None and not report.retracts:
        yield "WBC is corrected for nucleated red cells"
    if report.slide and not report.retracts:
        yield from report.slide.comments
    if report.comment:
        yield report.comment
    if report.referred:
        yield "Referred to a pathologist, whose review will follow"


def _observations(report: Report, status: str) -> Iterator[tuple[str, Fields]]:
    """Each result's OBX, under its name in the report."""
    for name, value in report.values.items():
        analyte = ANALYTES[name]
        code = f"{analyte.loinc}^{analyte.label}^LN" if analyte.loinc else f"{name}^{analyte.label}^L"
        row = _row(report, status, name, code, value, analyte.unit)
        method = {17: _BY_HAND} if name in report.entered and value is not None else {}
        mark = "" if value is None else report.marks.get(name, "")
        yield name, row | {7: written(report.ranges, name), 8: mark} | method
    yield from _of_slide(report, status)
    for name, (extra, unit) in (report.extras or {}).items():
        yield (
            EXTRA + name,
            _row(report, status, EXTRA + name, _write.code([name, name.upper(), "L"]), extra, unit),
        )


def _of_slide(report: Report, status: str) -> Iterator[tuple[str, Fields]]:
    """A result that the last report had, and this one lacks, is taken back."""
    results = differential.results(report)
    gone = [name for name in report.changed if name in _OF_SLIDE and name not in results]
    for name, value in (results | dict.fromkeys(gone)).items():
        loinc, label, unit = _OF_SLIDE[name]
        code = f"{loinc}^{label}^LN" if loinc else f"{name.replace('.', '_')}^{label}^L"
        row = _row(report, status, name, code, value, unit)
        if name.startswith("differential.") and row[5]:
            row[17] = _BY_HAND
        if name == "platelet_estimate":
            row[8] = report.estimate_mark
        elif name.rpartition(".")[2] in differential.abnormal_cells(report.differential):
            row[8] = "A" if row[5] else ""
        elif name.startswith("grade."):
            row |= {2: "ST", 8: "A" if row[5] else ""}
        elif name == "interpretation":
            row[2] = "TX"
            if report.answer and row[5]:
                lines = (_write.lines(line) for line in report.answer.interpretation.splitlines())
                row |= {5: "~".join(map("~".join, lines)), 16: _write.cut(report.answer.by)}
        yield name, row


def _row(report: Report, status: str, name: str, code: str, value: float | str | None, unit: str) -> Fields:
    """OBX-11 is I for a value to come, X for one that will not, and W for one that is taken back."""
    if report.retracts:
        value, own = None, "X" if status == "X" else "W"
    elif value is None:
        own = "I" if status == "I" or name in report.pending else "W" if name in report.changed else "X"
    else:
        own = "C" if name in report.changed or name in report.amended else "P" if status == "P" else "F"
    row = {3: code, 6: _unit(unit), 11: own} | ({16: AUTO} if name in report.added else {})
    if isinstance(value, str):
        lines = _write.lines(value)
        return row | {2: "TX" if lines[1:] else "ST", 5: "~".join(lines)}
    return row | {2: "NM", 5: "" if value is None else _number(value)}


@lru_cache(maxsize=256)
def _unit(unit: str) -> str:
    code = _UCUM.get(plain_unit(unit))
    return _write.code([code, code, "UCUM"] if code else [unit, unit, "L"]) if unit else ""


def _number(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")
