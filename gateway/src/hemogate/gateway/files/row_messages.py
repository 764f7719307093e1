"""A table's rows as input messages."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from hemogate.gateway.files.cells import read_truth, read_value
from hemogate.gateway.files.context import BadRow, Context, NotScored
from hemogate.gateway.files.names import FIELDS, MIN_WAVELENGTHS, count_analytes, squash, wavelength_of
from hemogate.gateway.files.numbers import is_missing
from hemogate.gateway.files.panels import Panel
from hemogate.gateway.files.spectra import SPECTROMETER
from hemogate.gateway.files.survey import Survey
from hemogate.gateway.files.table import Table
from hemogate.pipelines.analytes import ANALYTES, CHEMISTRY
from hemogate.pipelines.hct.columns import names_saturation
from hemogate.pipelines.jaundice.columns import is_skin_table, reference_fields, skin_fields
from hemogate.pipelines.messages import UnusableInput

Fields = dict[str, Any]
Messages = list[tuple[str, Fields]]


def _refuse(cause: str) -> NoReturn:
    raise UnusableInput(cause)


class RowMessages:
    def __init__(self, table: Table) -> None:
        self._table, survey = table, Survey(table, _refuse)
        self._numbers, self._columns, self._context = survey.numbers, survey.columns, Context(survey)
        self._at = {squash(column.header): column.index for column in table.columns}
        bands = {each.index: float(nm) for each in table.columns if (nm := wavelength_of(each.header))}
        self._wavelengths, self._bands = sorted(bands.values()), sorted(bands, key=bands.__getitem__)
        kinds = self._kinds()
        self.kind = table.options.kind or next(iter(kinds), "")
        # In a report without a header, the first test's row would be taken for the header.
        headless = any(count_analytes(table.filled(each, 1)) for each in table.named(*ANALYTES))
        if headless or self.kind not in kinds:
            raise UnusableInput(self._why_unreadable())
        self._so2 = next((each.index for each in table.columns if names_saturation(each.header)), -1)
        # For each kind, what makes a row's messages from its cells and context, and the columns that this reads.
        builders: dict[str, tuple[Callable[[list[str], Fields], Messages], list[int]]] = {
            "spectrum": (self._spectrum, self._bands),
            "skin": (self._skin, list(self._at.values())),
            "hct-reference": (self._hct_reference, [self._so2, *(each.index for each in table.named("hct"))]),
            "smear": (self._smear, [self._at.get("abnormal", -1), self._at.get("findings", -1)]),
        }
        # A laboratory's export may have thyroid tests in some rows, and only a blood count in others.
        mixed = self.kind == "chemistry" and "cbc" in kinds and not table.options.kind
        panel = Panel(survey, self.kind, Panel(survey, "cbc") if mixed else None)
        self._build, read = builders.get(self.kind, (panel.build, panel.indices))
        fields = (each.index for each in self._columns.values() if each.name in {*FIELDS, "age_years"})
        others = (f" --kind {kind} reads it as {kind}." for kind in kinds if kind != self.kind)
        table.note_unread({*read, *fields}, "".join(others))

    def __iter__(self) -> Iterator[tuple[str, str | None, Fields | str, int]]:
        number, passed_over = 0, Counter[str]()
        for number, (line, cells) in enumerate(self._table.rows(), 1):
            try:
                if isinstance(cells, str):
                    raise BadRow(cells)
                device = (context := self._context.read(cells, number)).pop("device", None)
                for kind, fields in self._build(cells, context):
                    yield kind, device, fields, line
            except BadRow as error:
                yield self.kind, None, str(error), line
            except NotScored as cause:
                passed_over[str(cause)] += 1
            except UnusableInput as error:
                raise UnusableInput(f"line {line}: {error}") from None
        for why, count in passed_over.items():
            self._table.options.note(f"{count:,} of {number:,} rows are not scored: they hold {why}")
        if number == passed_over.total():
            raise UnusableInput("there is a header, and no rows to score")

    def _kinds(self) -> list[str]:
        """The kinds of message that the columns can make, the likeliest first."""
        names = self._columns.keys()
        counts = names & ANALYTES.keys()
        evidence = [
            ("spectrum", len(self._bands) >= MIN_WAVELENGTHS),
            ("skin", is_skin_table([column.header for column in self._table.columns])),
            ("chemistry", names & {"tsh", "ft4"}),
            ("hct-reference", counts == {"hct"} and "treatment_id" in names),
            ("cbc", counts),
            ("chemistry", names & CHEMISTRY.keys()),
            ("smear", "abnormal" in self._at and "sample_id" in names),
        ]
        return list(dict.fromkeys(kind for kind, found in evidence if found))

    def _why_unreadable(self) -> str:
        header = ", ".join(column.header[:30] for column in self._table.columns[:12])
        if any(delimiters in word for word in self._table.words for delimiters in ("^~\\&", "\\^&")):
            return "its ASTM or HL7 is in UTF-16 or behind a log's own text; save the bare messages"
        if not self._table.options.kind and count_analytes(self._table.words) > 1:
            return (
                'there is a row per test. Name the columns of a listing with --column "HEADER=value", and likewise '
                f"unit and sample_id. A report without a header is not read. The header found is: {header}"
            )
        if self._table.named("value") and not self._table.options.kind:
            return 'it is a listing, but no row names a known test; name their column with --column "HEADER=test"'
        if SPECTROMETER.search(header):
            return "a spectrum with a row per wavelength needs 3 or more, in nm and in order, in its first column"
        return (
            f"there is no column of {self.kind or 'a known analyte or wavelength'}; the header begins: {header}. "
            + ("Give its --encoding, such as cp1252 or gb18030. " if "\ufffd" in header else "")
            + 'Say what a column holds with --column "HEADER=hgb"'
        )

    def _spectrum(self, cells: list[str], fields: Fields) -> Messages:
        absorbance = self._numbers.read_all([cells[at] for at in self._bands])
        if None in absorbance:
            raise BadRow(f"there is no number at {self._wavelengths[absorbance.index(None)]:g} nm")
        fields.setdefault("treatment_id", fields.pop("sample_id"))
        return [("spectrum", fields | {"wavelengths_nm": self._wavelengths, "absorbance": absorbance})]

    def _skin(self, cells: list[str], fields: Fields) -> Messages:
        sent = zip(self._table.columns, map(str.strip, cells), self._numbers.read_all(cells), strict=True)
        row = {
            each.header: cell if read is None else read for each, cell, read in sent if not is_missing(cell)
        }
        messages = [("skin", fields | skin_fields(row))]
        if reference := reference_fields(row):
            drawn = {"drawn_at": fields["measured_at"]} if "measured_at" in fields else {}
            messages.append(("bilirubin-reference", fields | drawn | reference))
        return messages

    def _hct_reference(self, cells: list[str], fields: Fields) -> Messages:
        column = self._columns["hct"]
        if not isinstance(hct := read_value(cell := cells[column.index], column, self._numbers), float):
            raise BadRow(f"{cell.strip()[:40]!r} is not a hematocrit in {column.unit or '%'}")
        if self._so2 >= 0 and not is_missing(cell := cells[self._so2].strip()):
            # A cell that is no number goes on as text, so that the reference says it was left out.
            (so2,) = self._numbers.read_all([cell.rstrip("% ")])
            fields["so2"] = cell if so2 is None else so2
        return [("hct-reference", fields | {"hct": hct, "drawn_at": fields.get("measured_at")})]

    def _smear(self, cells: list[str], fields: Fields) -> Messages:
        if (abnormal := read_truth(cells[self._at["abnormal"]])) is None:
            raise BadRow("abnormal is neither yes nor no")
        listed = cells[self._at["findings"]].split(";") if "findings" in self._at else []
        findings = [finding.strip() for finding in listed if finding.strip()]
        label = {"abnormal": abnormal, "findings": findings, "reviewed_at": fields.get("measured_at")}
        return [("smear", fields | label)]
