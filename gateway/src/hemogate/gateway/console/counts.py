"""A manual differential as the pages show it: a line for each class, with its share and its absolute count."""

from typing import NamedTuple

from hemogate.pipelines.analytes import WHITE_CELLS
from hemogate.pipelines.specimens import differential, slide_steps
from hemogate.pipelines.specimens.marks import marks_of
from hemogate.pipelines.specimens.record import Slide, Specimen
from hemogate.pipelines.specimens.settings import SpecimenSettings

_WHOLE = {"neut": "Neutrophils"}


class DifferentialRow(NamedTuple):
    label: str
    share: float | None
    absolute: float | None
    mark: str = ""
    # Its cells are among those of the line above.
    is_part: bool = False
    share_mark: str = ""


class DifferentialTable(NamedTuple):
    slide: Slide
    lines: list[DifferentialRow]
    notes: list[str]


def shown(tube: Specimen, slide: Slide, settings: SpecimenSettings) -> DifferentialTable:
    """The values are the signed report's if that has this differential, and otherwise those that it would give."""
    if not slide.cells:
        return DifferentialTable(slide, [], [])
    run = slide_steps.wbc_run(tube)
    expected = slide_steps.expected(tube, slide, run, settings)
    values, ranges = expected.values, tube.on_smear.ranges if tube.on_smear else {}
    criticals = [
        flag
        for flag in (*tube.smear_criticals, *run.criticals)
        if flag.value == values.get(flag.analyte or "")
    ]
    marks = marks_of(values, ranges | run.assessment.ranges, criticals)
    notes = [expected.wbc_note] if expected.wbc_note else []
    if (report := tube.signed_report) and report.slide == slide and tube.status in ("final", "corrected"):
        # The settings may have changed since it was signed.
        notes = notes if report.values.get("wbc") == values["wbc"] else []
        values, marks = report.values, report.marks
    elif len(tube.runs) > 1:
        notes.append(
            f"Absolute counts are by the WBC of run {tube.runs.index(run) + 1}, until a run is verified"
        )
    shares = differential.shares(slide)
    abnormal = differential.abnormal_cells(shares)
    marks = {"nrbc_abs": "A"} | marks if "nrbc" in differential.findings(slide) else marks
    counts = differential.absolute_counts(shares, values.get("wbc"))

    def analyte(label: str, name: str) -> DifferentialRow:
        share, count = f"{name}_pct", f"{name}_abs"
        return DifferentialRow(
            label, values.get(share), values.get(count), marks.get(count, ""), False, marks.get(share, "")
        )

    lines = [DifferentialRow("WBC", None, values.get("wbc"), marks.get("wbc", ""))]
    for name, cell in differential.CELLS.items():
        if name in WHITE_CELLS:
            lines.append(analyte(_WHOLE.get(name, cell.label), name))
        elif shares.get(name):
            is_part = name in differential.COUNTED_WITH.values()
            lines.append(
                DifferentialRow(
                    cell.label, shares[name], counts[name], "A" if name in abnormal else "", is_part
                )
            )
    return DifferentialTable(
        slide, [*lines, analyte("NRBC, per 100 white cells", "nrbc")] if slide.nrbc else lines, notes
    )
