"""What a row says besides its measurements: whose sample it is, when, and on which analyzer."""

import re
from datetime import datetime, time
from typing import Any

from hemogate.gateway.files.cells import Remembered, read_age, read_id, read_sex, read_truth
from hemogate.gateway.files.columns import SPECIMENS, Column
from hemogate.gateway.files.dates import Dates, read_clock
from hemogate.gateway.files.names import squash
from hemogate.gateway.files.numbers import Numbers, is_missing
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.table import Table

DEVICE = "file"

# Stand-ins for an id would make one patient of many, and so would ids that a spreadsheet rounded to 1.2E+11.
_NO_PATIENT = re.compile(r"[-?*0]+|unknown|unk|anonymous|anon", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_SPECIMEN_BY_ID = re.compile(r"(?P<control>qc[-_ ])|(?P<blank>background|blank$)", re.IGNORECASE)


class BadRow(ValueError):
    """The row cannot be read. The others can."""


class Context:
    def __init__(
        self, table: Table, columns: dict[str, Column], numbers: Numbers, options: ReadOptions
    ) -> None:
        self._table, self._columns, self._numbers, self._note = table, columns, numbers, options.note
        self._at = {name: column.index for name, column in columns.items()}
        dated = [self._at[name] for name in ("measured_at", "born_on") if name in self._at]
        self._dates = Dates(lambda: table.cells(dated), options.dates)
        self._noted: set[str] = set()
        # Beside H for hombre, M is mujer; beside F too, it cannot be told.
        codes = set(map(squash, table.first_filled(self._at["sex"]))) if "sex" in self._at else set()
        self._m_is = "M" if "h" not in codes else None if "f" in codes else "F"
        readers = {
            "patient_id": self._patient,
            "treatment_id": read_id,
            "age_years": self._age,
            "sex": self._sex,
            "specimen": lambda cell: SPECIMENS.get(squash(cell)),
            "simulated": lambda cell: read_truth(cell) or None,
        }
        self._fields = [
            (name, self._at[name], Remembered[Any](read))
            for name, read in readers.items()
            if name in self._at
        ]
        self._devices = Remembered(lambda cell: re.sub(r"[^\w.-]+", "-", cell.strip())[:100] or DEVICE)

    def read(self, cells: list[str], number: int) -> dict[str, Any]:
        """The fields of a message. A row without an id is named by its number among the rows."""
        at = self._at
        fields = {
            name: value for name, index, known in self._fields if (value := known[cells[index]]) is not None
        }
        sample = read_id(cells[at["sample_id"]]) if "sample_id" in at else None
        fields["sample_id"] = sample or f"row-{number}"
        if sample and (special := _SPECIMEN_BY_ID.match(sample)):
            fields.setdefault("specimen", special.lastgroup)
        if "measured_at" in at and (moment := self._time(cells)):
            fields["measured_at"] = moment
            if (
                "born_on" in at
                and "age_years" not in fields
                and (age := self._age_at(moment, cells[at["born_on"]])) is not None
            ):
                fields["age_years"] = age
        else:
            fields["undated"] = True
        return fields

    def device(self, cells: list[str]) -> str:
        return self._devices[cells[self._at["device"]]] if "device" in self._at else DEVICE

    def _unknown(self, name: str, cell: str, why: str) -> None:
        if name not in self._noted and not is_missing(cell):
            self._noted.add(name)
            self._note(
                f'{self._table.name}: "{self._columns[name].header}" has {why}; it is taken as unknown there'
            )

    def _patient(self, cell: str) -> str | None:
        if (id := read_id(cell)) is None or _NO_PATIENT.fullmatch(id):
            return None
        if _ROUNDED_ID.fullmatch(id):
            self._unknown("patient_id", cell, "ids that a spreadsheet has rounded")
        elif "\ufffd" in id:
            self._unknown("patient_id", cell, "ids that are not UTF-8 (try --encoding cp1252)")
        else:
            return id
        return None

    def _age(self, cell: str) -> float | None:
        if (age := read_age(cell, self._columns["age_years"], self._numbers)) is None:
            self._unknown("age_years", cell, f"{cell.strip()[:30]!r}, which is no age")
        return age

    def _sex(self, cell: str) -> str | None:
        if (sex := self._m_is if squash(cell) == "m" else read_sex(cell)) is None:
            self._unknown("sex", cell, f"{cell.strip()[:30]!r}, which is neither F nor M")
        return sex

    def _time(self, cells: list[str]) -> datetime | None:
        cell = cells[self._at["measured_at"]]
        if is_missing(cell):
            return None
        if (moment := self._dates.read(cell)) is None:
            raise BadRow(f"{cell.strip()[:40]!r} is not a date")
        if (
            "time_of_day" in self._at
            and moment.time() == time()
            and not is_missing(cell := cells[self._at["time_of_day"]])
        ):
            if (clock := read_clock(cell)) is None:
                raise BadRow(f"{cell.strip()[:40]!r} is not a time of day")
            return datetime.combine(moment, clock, clock.tzinfo or moment.tzinfo)
        return moment

    def _age_at(self, moment: datetime, cell: str) -> float | None:
        born = None if is_missing(cell) else self._dates.read(cell)
        if born is None or not 0 <= (years := (moment.date() - born.date()).days / 365.25) <= 150:
            self._unknown("born_on", cell, "a date of birth that is none, or is after the sample")
            return None
        return round(years, 6)
