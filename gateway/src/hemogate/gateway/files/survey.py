"""What the first rows add to the headers: times, specimen types, percentages or counts, and units in doubt."""

import re
from collections.abc import Callable
from itertools import chain, islice
from math import isclose
from statistics import median

import numpy as np

from hemogate.gateway.files.cells import read_specimen
from hemogate.gateway.files.columns import Column
from hemogate.gateway.files.dates import is_date, read_clock
from hemogate.gateway.files.names import CELLS, FIELDS, WORDS, factor_of, is_quantity, squash, with_unit
from hemogate.gateway.files.numbers import Numbers, is_number
from hemogate.gateway.files.table import Table, mostly
from hemogate.pipelines.analytes import ANALYTES, THREE_PART_CELLS, WHITE_CELLS

# These are only suggested in a note. No value is converted on a guess.
_LIKELY_UNITS = ("mmol/L", "10^3/uL", "g/L", "L/L", "10^5/uL", "/uL")
# Each column of dates, and its column of times of day.
TIMES = {"measured_at": "time_of_day", "collected_at": "collection_time"}
_ANOTHER_EVENT = re.compile(r"birth|dob|born|naiss|adm|disch|death|died|expir|creat|modif|updat|print|export")


def name_by_cells(table: Table) -> None:
    """Name the columns whose cells tell what their header does not: sample ids, the only time, or a fluid."""
    for column in table.named("specimen") if not table.named("sample_id") else ():
        if mostly(lambda cell: re.search(r"\d", cell) and not read_specimen(cell), table.filled(column)):
            column.name = "sample_id"
    times = []
    for column in (column for column in table.named("") if not is_number(column.header)):
        cells, title = table.filled(column, 50), squash(column.header)
        if mostly(lambda cell: ":" in cell and is_date(cell), cells):
            times += [] if _ANOTHER_EVENT.search(title) else [column]
        elif cells and not is_number(cells[0]):
            kinds = set(map(read_specimen, cells))
            if WORDS["specimen_header"].fullmatch(title) or {"blood"} <= kinds <= {"blood", "other fluid"}:
                column.name = "fluid"
    if len(times) == 1 and not table.named("measured_at"):
        times[0].name = "measured_at"
        table.options.note(f'"{times[0].header}" is the only column of times, and is read as measured_at')


class Survey:
    """`columns` holds the column that is read for each name, those of `TIMES` among them.

    `refuse` is called for a column that cannot be read without an option. If it returns, the column is left out.
    """

    def __init__(self, table: Table, refuse: Callable[[str], None]) -> None:
        self.table, self._refuse, options = table, refuse, table.options
        known = {*table.words, *(word for each in table.columns for word in (each.header, each.name))}
        for title in {*options.columns, *options.units} - known - set(CELLS):
            if squash(title) not in map(squash, known):
                refuse(f'there is no column "{title}", which --column or --unit names')
        indices = [column.index for column in table.columns if column.name not in FIELDS]
        first = islice(chain.from_iterable(zip(*(table.first[at] for at in indices), strict=True)), 5000)
        self.numbers = Numbers(set(first), lambda: table.cells(indices), options.decimal, table.semicolons)
        self.columns = self._times()
        self._settle_percent_or_count()
        for column in sorted(table.columns, key=lambda column: column.rank):
            if column.name not in ("", "measured_at", *CELLS) and self._convert(column):
                earlier = self.columns.get(column.name)
                self.columns[column.name] = column if earlier is None else self._prefer(earlier, column)
        for name in filter(ANALYTES.__contains__, self.columns):
            self._check_scale(self.columns[name])

    def _values(self, column: Column) -> list[float | None]:
        return list(map(self.numbers.read, self.table.first[column.index]))

    def _times(self) -> dict[str, Column]:
        """The best column of dates and that of the collection, each with its column of times of day."""
        timed = [(column, self.table.examples(column, 50)) for column in self.table.named("measured_at")]
        days = [column for column, cells in timed if mostly(is_date, cells)]
        clocks = [column for column, cells in timed if column not in days and mostly(read_clock, cells)]
        drawn = [day for day in days[1:] if WORDS["collection"].search(squash(day.header))]
        found: dict[str, Column] = {}
        for (name, its_clock), day in zip(TIMES.items(), days[:1] + drawn, strict=False):
            twin = squash(day.header).replace("date", "time")
            partners = [clock for clock in clocks if squash(clock.header) == twin]
            partners += [clock for clock in clocks if len(days) == 1 or clock.index == day.index + 1]
            found |= {name: day, its_clock: partners[0]} if partners else {name: day}
        return found

    def _settle_percent_or_count(self) -> None:
        """Settle whether each bare cell type, such as "Neutrophils", is a percentage or a count."""
        bare = self.table.named(*CELLS)
        shared = self._differential_form() if bare else None
        for column in bare:
            cell_type, cells = column.name, self.table.examples(column, None)
            free = [name for name in (f"{cell_type}_pct", f"{cell_type}_abs") if not self.table.named(name)]
            typed = {with_unit(cell_type, cell.lstrip("0123456789., ")).name for cell in cells} - {cell_type}
            if len(typed) == 1:
                column.name = typed.pop()
            elif len(free) == 1 and column.unit is None:
                column.name = free[0]
            elif shared and cell_type not in ("nrbc", "retic"):
                column.name = f"{cell_type}_{shared}"
            elif free and any(map(is_number, cells)):
                self._refuse(
                    f'"{column.header}" may be a percentage or a count; give '
                    f'--unit "{column.header}=%" or --unit "{column.header}=10^9/L"'
                )

    def _differential_form(self) -> str | None:
        """Percentages add up to about 100, and counts to about the WBC."""
        parts = list(map(self._values, self.table.named(*WHITE_CELLS, *THREE_PART_CELLS)))
        wbc = next(iter(self.table.named("wbc")), None)
        scale = wbc and wbc.unit and factor_of("wbc", wbc.unit)
        counts = self._values(wbc) if wbc else [None] * len(self.table.first[0])
        votes = []
        for count, *cells in zip(counts, *parts, strict=True):
            if total := sum(filter(None, cells)):
                whole = (count or 0) * (scale or 1)
                beyond = total > 1.5 * whole + 1 if 0 < whole < 1500 else len(parts) > 1 and total > 75
                as_count = 0.7 * whole < total < 1.1 * whole and not 70 < total < 105
                votes.append("pct" if beyond and total <= 105 else "abs" if as_count else None)
        for form, other in (("pct", "abs"), ("abs", "pct")):
            if 2 * votes.count(form) > len(votes) and 10 * votes.count(other) < len(votes):
                return form
        return None

    def _convert(self, column: Column) -> bool:
        """Whether its unit is known. The chemistry pipeline converts its own units."""
        if column.unit is None or not (column.name in ANALYTES or column.name == "age_years"):
            return True
        column.factor = factor_of(column.name, column.unit) or 0
        if not column.factor and self.table.examples(column):
            usual = ANALYTES[column.name].unit if column.name in ANALYTES else "years"
            self._refuse(
                f'the unit "{column.unit}" of "{column.header}" is not known; give '
                + ("--encoding cp1252, or " if "\ufffd" in column.unit else "")
                + f'--unit {column.name}=UNIT (such as {usual}), or leave it out with --column "{column.header}="'
            )
        return bool(column.factor)

    def _prefer(self, earlier: Column, later: Column) -> Column:
        """One of two columns that have the same name. Two of an analyte have to agree."""
        if not self.table.examples(earlier):
            return later
        if is_quantity(earlier.name) and earlier.rank == later.rank:
            for one, other in zip(self._values(earlier), self._values(later), strict=True):
                if other and not isclose((one or 0) * earlier.factor, other * later.factor, rel_tol=0.02):
                    self._refuse(
                        f'"{earlier.header}" and "{later.header}" are both {earlier.name}, and differ; '
                        f'rename one, or leave it out with --column "{later.header}="'
                    )
        return earlier

    def _check_scale(self, column: Column) -> None:
        """Mark a column whose values suggest another unit, since its few plausible values are then wrong too."""
        numbers = self.numbers.read_all(list(filter(None, self.table.first[column.index])))
        if not len(sent := np.sort(np.fromiter(filter(None, numbers), float))):
            return
        usual, name, converted = median(sent.tolist()), column.name, sent * column.factor
        low, high = ANALYTES[name].lowest, ANALYTES[name].highest
        column.doubtful = 4 * int(np.count_nonzero((low <= converted) & (converted <= high))) < len(sent)
        # These wrong units give possible values, so they show only in the column as a whole.
        if column.factor <= 1e-3 and usual < 1000:
            # Thousands, under a header that says per µL.
            column.doubtful |= name == "plt" or 2 * int(np.count_nonzero(sent % 1)) > len(sent)
        if column.unit is None and len(sent) >= 10:
            # Platelets in lakhs, and hemoglobin in mmol/L.
            column.doubtful |= name == "plt" and float(sent[-1]) < 15 and usual < 5
            if name == "hgb" and "hct" in self.columns:
                hct = median(list(filter(None, self._values(self.columns["hct"]))) or [0])
                column.doubtful |= 4.3 * usual < hct < 5.5 * usual
        if column.doubtful:
            others = ((unit, by) for unit in _LIKELY_UNITS if (by := factor_of(name, unit)) != column.factor)
            fitting = (unit for unit, by in others if by and low <= usual * by <= high)
            self.table.options.note(
                f'"{column.header}" is about {usual:g}, which is not {column.unit or ANALYTES[name].unit}; '
                f"say what it is, as in --unit {name}={next(fitting, 'UNIT')}"
            )
