"""What a row says besides its measurements: whose sample it is, of what, when, and on which analyzer."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from typing import Any

from hemogate.gateway.files.cells import cached_by_cell, read_age, read_id, read_specimen, read_truth
from hemogate.gateway.files.dates import Dates, read_clock
from hemogate.gateway.files.numbers import is_missing
from hemogate.gateway.files.survey import TIMES, Survey
from hemogate.pipelines.ages import age_on, specimen_age
from hemogate.pipelines.messages import UnusableInput, read_patient_id
from hemogate.pipelines.sex import read_sex

# Ids that a spreadsheet rounded to 1.2E+11, or that lost letters in decoding, would make one patient of many.
_DAMAGED_ID = re.compile(r"^\d[.,]\d+E\+\d+$|\ufffd", re.IGNORECASE)
_ADULT = re.compile(r"adult|[\[(]?(1[89]|[2-9]\d) ?([-–,]|to) ?\d\d", re.IGNORECASE)
_SPECIMEN_BY_ID = re.compile(r"(?P<control>qc[-_ ])|(?P<blank>background|blank$)", re.IGNORECASE)


def _may_be_young(unread_age: str) -> bool:
    return not (is_missing(unread_age) or _ADULT.match(unread_age.strip()))


class BadRow(ValueError):
    """The row cannot be read. The others can."""


class NotScored(Exception):
    """The row can be read, but is not a blood count. The text says what it is."""


class Context:
    """`readers` has the function for each field that takes only its own cell."""

    def __init__(self, survey: Survey) -> None:
        self._survey, table = survey, survey.table
        self._at = at = {name: column.index for name, column in survey.columns.items()}
        dated = [at[name] for name in (*TIMES, "birth_date") if name in at]
        self._dates = Dates(lambda: table.cells(dated), table.options.dates)
        self._types, self._noted = table.named("specimen", "fluid"), set[str]()
        self._has_ids = "sample_id" in at and bool(table.examples(survey.columns["sample_id"]))
        # H is hombre or homme, but hembra beside V for varón. Beside H, M is mujer, unless F is there too.
        codes = {cell.lower() for column in table.named("sex") for cell in table.filled(column)}
        mujer = None if "f" in codes else "F"
        self._letters = {"h": None if "v" in codes else "M", "m": mujer if "h" in codes else "M"}
        self.readers: dict[str, Callable[[str], Any]] = {
            "patient_id": self._patient,
            "patient_authority": read_id,
            "treatment_id": read_id,
            "age_years": self._age,
            "birth_date": self._birth_date,
            "sex": self._sex,
            "ward": lambda cell: read_id(cell[:200]),
            "pregnant": lambda cell: read_id(cell[:200]) if (said := read_truth(cell)) is None else said,
            "simulated": lambda cell: read_truth(cell) or None,
            "device": lambda cell: re.sub(r"[^\w.-]+", "-", cell.strip())[:100] or None,
        }
        self._fields = [
            (name, at[name], cached_by_cell(read)) for name, read in self.readers.items() if name in at
        ]

    def read(self, cells: list[str], number: int) -> dict[str, Any]:
        """The fields of a message, and its `device`. A row without an id is named by its number among the rows."""
        at = self._at
        fields = {
            name: value for name, index, read in self._fields if (value := read(cells[index])) is not None
        }
        sample = (self._sample(cells[at["sample_id"]]) or f"no-id-row-{number}") if self._has_ids else None
        fields["sample_id"] = sample or f"row-{number}"
        if sample and (special := _SPECIMEN_BY_ID.match(sample)):
            fields["specimen"] = special.lastgroup
        for column in self._types:
            if (kind := read_specimen(cell := cells[column.index].strip()[:40])) == "other fluid":
                raise NotScored(f"another fluid than blood ({cell})")
            if column.name == "specimen" and kind in ("control", "blank"):
                fields["specimen"] = kind
            elif column.name == "specimen" and not (kind or is_missing(cell) or re.search(r"\d", cell)):
                fields["alarms"] = [f"specimen type {cell} is not known to be blood"]
        moment = self._moment("measured_at", cells)
        try:
            if "collected_at" in at:
                fields["specimen_age_hours"] = specimen_age(self._moment("collected_at", cells), moment)
        except (BadRow, UnusableInput):
            self._unknown("collected_at", "-", "no clear date (see --dates)")
        if "birth_date" in fields and (age := self.age_at(moment, fields["birth_date"])) is not None:
            fields.setdefault("age_years", age)
        if "age_years" in at and "age_years" not in fields and _may_be_young(cells[at["age_years"]]):
            fields["unread_fields"] = ["age_years"]
        fields["measured_at" if moment else "undated"] = moment or True
        return fields

    def _moment(self, name: str, cells: list[str]) -> datetime | None:
        clock = cells[self._at[TIMES[name]]] if TIMES[name] in self._at else ""
        return self.time(cells[self._at[name]], clock) if name in self._at else None

    def time(self, day: str, clock: str) -> datetime | None:
        if (moment := self._dates.read(day)) is None and not is_missing(day):
            raise BadRow(f"{day.strip()[:40]!r} is not a date")
        if not clock or moment is None or moment.time() != time() or is_missing(clock):
            return moment
        if (read := read_clock(clock)) is None:
            raise BadRow(f"{clock.strip()[:40]!r} is not a time of day")
        return datetime.combine(moment, read, read.tzinfo or moment.tzinfo)

    def age_at(self, moment: datetime | None, born: date | None) -> Any:
        if moment and born and (years := age_on(moment, born)) is not None:
            return years
        return moment and born and self._unknown("birth_date", "-", "a date after the sample's, or too early")

    def _unknown(self, name: str, cell: str, why: str) -> Any:
        """Returns None for a cell that cannot be used, and notes the first such cell of each column."""
        if name not in self._noted and not is_missing(cell):
            self._noted.add(name)
            header = self._survey.columns[name].header
            self._survey.table.options.note(f'"{header}" has {why}; it is taken as unknown there')

    def _sample(self, cell: str) -> Any:
        if "+" in cell and _DAMAGED_ID.match(cell.strip()):
            return self._unknown("sample_id", cell, "ids that a spreadsheet rounded")
        return read_id(cell)

    def _patient(self, cell: str) -> Any:
        if _DAMAGED_ID.search(cell.strip()):
            return self._unknown("patient_id", cell, "ids that a spreadsheet rounded, or not in UTF-8")
        return read_patient_id(read_id(cell))

    def _age(self, cell: str) -> Any:
        age = read_age(cell, self._survey.columns["age_years"], self._survey.numbers)
        return self._unknown("age_years", cell, f"{cell[:30]!r}, which is not an age") if age is None else age

    def _birth_date(self, cell: str) -> Any:
        try:
            born = self._dates.read(cell)
        except UnusableInput:
            if "measured_at" in self._at and "age_years" not in self._at:
                raise
            born = None
        return born.date() if born else self._unknown("birth_date", cell, "no clear date (see --dates)")

    def _sex(self, cell: str) -> Any:
        sex = self._letters.get(cell.strip().lower(), read_sex(cell.strip(" .")))
        return sex or self._unknown("sex", cell, f"{cell[:30]!r}, which is neither F nor M")
