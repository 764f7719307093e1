"""A table as a data frame, for `fit`. It has a row for each of the file's, and a bad row is left empty."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import repeat
from math import nan
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.errors import DtypeWarning

from hemogate.gateway.files.cells import MarkedValue, read_age, read_id, read_specimen, read_value
from hemogate.gateway.files.columns import Column
from hemogate.gateway.files.context import BadRow, Context
from hemogate.gateway.files.names import read_heading, squash, wavelength_of
from hemogate.gateway.files.numbers import as_text, is_missing, is_number
from hemogate.gateway.files.pictures import SUFFIXES
from hemogate.gateway.files.survey import Survey
from hemogate.gateway.files.table import SUMMARY, Table
from hemogate.pipelines.analytes import ANALYTES, CHEMISTRY
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numbers import split_bound
from hemogate.pipelines.sex import read_sex

_IDS = ("sample_id", "patient_id", "treatment_id")
_WORDED = (*_IDS, "birth_date", "simulated", "sex", "specimen", "fluid")
_EXAMPLES = 10


class Frame:
    def __init__(self, table: Table) -> None:
        self._table, self._note, self._survey = table, table.options.note, Survey(table, table.options.note)
        self._context, self._bad_rows = Context(self._survey), list[str]()
        # By header, an example of a cell that is neither a number nor empty.
        self._skipped: dict[str, str] = {}
        # By name, a byte for each row that is 1 where such a cell was.
        self._unread: dict[str, bytes] = {}
        parts, separator, self._lines = self._as_text()
        if not self._lines:
            raise UnusableInput("there is a header, and no rows")
        # A column such as "time" holds words only if the survey found dates in it.
        worded = [*table.named(*_WORDED), *map(self._survey.columns.get, ("measured_at", "time_of_day"))]
        worded += [column for column in table.columns if column.header.lower().endswith(("_id", " id"))]
        self._types = {column.index: object for column in worded if column}
        # pandas reads a named file on several cores.
        with NamedTemporaryFile() as file, warnings.catch_warnings(action="ignore", category=DtypeWarning):
            file.writelines(part.replace("\0", "\ufffd").encode() for part in parts)
            file.flush()
            self._cells = pd.read_csv(
                file.name,
                sep=separator,
                names=range(len(table.columns)),
                dtype=self._types or None,
                decimal=self._survey.numbers.plain_mark,
                keep_default_na=False,
                na_values=["", "NA"],
                skipinitialspace=any(" " in part for part in parts),
            )

    def _as_text(self) -> tuple[tuple[str, str], str, list[int]]:
        """The rows alone as separated text, its separator, and the rows' lines in the file."""
        whole, separator, lines, rows = "", ";", list[int](), self._table.rows()
        if self._table.origin:
            grid, start = self._table.origin
            text, separator = grid.source.text(skip=start), grid.separator
            whole, count = self._whole_lines(text, separator)
            rest = enumerate(text[len(whole) :].replace("\ufeff", "").split("\n"), start + 1 + count)
            lines, rows = list(range(start + 1, start + 1 + count)), self._table.rows(grid(rest))
        writer = csv.writer(written := io.StringIO(), delimiter=separator)
        for line, cells in rows:
            if isinstance(cells, str):
                self._bad_rows.append(f"line {line}: {cells}; the row is left empty")
            writer.writerow([""] * len(self._table.columns) if isinstance(cells, str) else cells)
            lines.append(line)
        return (whole, written.getvalue()), separator, lines

    def _whole_lines(self, text: str, separator: str) -> tuple[str, int]:
        """The lines from the top that are each one whole row, and so need no splitting here, and their number."""
        title = re.escape(next(each.header for each in self._table.columns if each.header).split(" (")[0])
        no_row = rf'{title}(?!\w)|(?![0-9])[\s"\ufeff{separator}]*?(?:\n|\Z|{SUMMARY}|{title}(?!\w))'
        end = found.start() if (found := re.search(rf"\n(?:{no_row})", text)) else text.rfind("\n")
        text = "" if re.match(no_row, text) else text[: end + 1]
        bare = re.sub(rf'"(?<![^\n{separator}]")[^"\n]*+"', "", text) if '"' in text else text
        marks = bare.encode().translate(None, bytes(set(range(256)) - set(f'\n"{separator}'.encode())))
        row = (separator * (len(self._table.columns) - 1) + "\n").encode()
        if marks == row * (count := len(marks) // len(row)):
            return text, count
        count = next(at for at, line in enumerate(marks.splitlines(keepends=True)) if line != row)
        return text.removesuffix(text.split("\n", count)[-1]), count

    def read(self, target: str | None, folder: Path) -> pd.DataFrame:
        """The frame's `attrs` map to its columns: `names` from the headers, and `fields` from the standard names."""
        found, columns = self._survey.columns, self._name_columns(target)
        frame = pd.DataFrame({column.name: self._column(column) for column in columns})
        if "measured_at" in found:
            clocks = self._each(found["time_of_day"], str, "") if "time_of_day" in found else repeat("")
            moments = list(map(self._time, self._lines, frame["measured_at"].tolist(), clocks))
            frame["measured_at"] = pd.to_datetime(moments, utc=True).tz_localize(None)
            if "birth_date" in found and "age_years" not in found:
                births = self._each(found["birth_date"], self._context.readers["birth_date"])
                frame["age_years"] = np.array(list(map(self._context.age_at, moments, births)), float)
        for column in self._table.named("specimen", "fluid"):
            if (other := self._each(column, read_specimen) == "other fluid").any():
                frame.loc[other, frame.columns.intersection(list(ANALYTES))] = nan
                self._note(f"{other.sum():,} rows hold another fluid than blood; their counts are left empty")
        # Paths of pictures, which start from the table's folder, become functions that read them.
        if "image" in frame and frame["image"].astype(str).str.lower().str.endswith(SUFFIXES).any():
            paths = (name.replace("\\", "/") if isinstance(name, str) else None for name in frame["image"])
            frame["image"] = [name and (folder / name).read_bytes for name in paths]
        if problems := self._bad_rows:
            self._note(f"{len(problems):,} bad rows, such as {'. '.join(problems[:_EXAMPLES])}")
        if examples := [f"{cell[:20]!r} in {header}" for header, cell in self._skipped.items()][:_EXAMPLES]:
            self._note(f"cells that are no numbers are taken as missing, such as {', '.join(examples)}")
        frame.attrs["unread"] = self._unread
        frame.attrs["names"] = {column.header: column.name for column in reversed(columns)}
        frame.attrs["fields"] = {name: frame.attrs["names"].get(each.header) for name, each in found.items()}
        return frame

    def _name_columns(self, target: str | None) -> list[Column]:
        """Every column that has a header, under a name of its own."""
        # The thyroid and jaundice methods read names and units from the headers, a newborn's age among them.
        renamed = {
            column.index: replace(column, doubtful=False)
            for name, column in self._survey.columns.items()
            if name in (*_IDS, *ANALYTES, "measured_at", "simulated", "sex", "specimen")
            or (name == "age_years" and column.factor > 1 / 20)
            if column.factor == 1 or not (target and _is_target(column, target))
        }
        taken, columns = Counter(column.name for column in renamed.values()), []
        for column in self._table.columns:
            if column.index in renamed:
                columns.append(renamed[column.index])
            elif name := wavelength_of(column.header) or column.header:
                taken[name] += 1
                name += f" ({taken[name]})" if taken[name] > 1 else ""
                columns.append(Column(column.index, column.header, name))
        return columns

    def _column(self, column: Column) -> Any:
        name, cells = column.name, self._cells[column.index].to_numpy()
        if column.factor != 1:
            unit = ANALYTES[name].unit if name in ANALYTES else "years"
            self._note(f'"{column.header}" is converted to {unit}')
        if cells.dtype.kind in "iuf":
            numbers = np.where(np.isinf(cells), nan, cells)
            return numbers if column.factor == 1 else np.round(numbers * column.factor, 6)
        if name == "measured_at":
            return np.where(pd.isna(cells), "", cells)
        if name == "sample_id" and infer_dtype(cells, skipna=False) == "string" and "".join(cells).isdigit():
            return cells
        if name in (*_IDS, "simulated"):
            values = self._each(column, self._context.readers.get(name, read_id))
            return values.astype(bool) if name == "simulated" else values
        chemistry = self._table.columns[column.index].name in CHEMISTRY
        measured = chemistry or name in (*ANALYTES, "age_years") or wavelength_of(name)
        if column.index in self._types or not (measured or _holds_numbers(cells)):
            return self._each(column, partial(_word, is_sex=name == "sex"))
        values = self._each(column, partial(self._number, column=column, chemistry=chemistry), nan)
        if column.header in self._skipped:
            self._unread[name] = (pd.isna(values) & (self._each(column, is_missing, True) == 0)).tobytes()
        return values if str in map(type, values) else values.astype(float)

    def _each(self, column: Column, read: Callable[[str], Any], empty: Any = None) -> Any:
        """`read` of each cell, worked out once for each distinct one."""
        codes, distinct = pd.factorize(self._cells[column.index].to_numpy())
        # A column of mixed cells may come with some of them parsed.
        cells = distinct.tolist() if column.index in self._types else map(as_text, distinct.tolist())
        return np.array([*map(read, cells), empty], object)[codes]

    def _number(self, cell: str, column: Column, chemistry: bool) -> float | str:
        if column.name in (*ANALYTES, "age_years"):
            read = read_value if column.name in ANALYTES else read_age
            # A count beyond the analyzer's scale is among the most abnormal, so it is taken at its bound.
            value: Any = read(
                split_bound(cell)[1] if read is read_value else cell, column, self._survey.numbers
            )
        else:
            value = self._survey.numbers.read(cell.strip().removesuffix("%"))
        if isinstance(value := value.value if isinstance(value, MarkedValue) else value, float):
            return value
        if is_missing(cell):
            return nan
        # A TSH of "<0.01" is a finding, and its method reads it.
        if chemistry:
            return cell.strip()
        self._skipped.setdefault(column.header, cell.strip())
        return nan

    def _time(self, line: int, day: str, clock: str) -> datetime | None:
        try:
            return self._context.time(day, clock)
        except BadRow as error:
            self._bad_rows.append(f"line {line}: {error}; its time is left empty")
            return None


def _is_target(column: Column, typed: str) -> bool:
    """A target keeps the file's unit, so that predictions are in it, unless it is asked for by its standard name."""
    heading = read_heading(typed)
    named = squash(typed) == squash(column.header) or (heading is not None and heading.name == column.name)
    return named and typed != column.name


def _holds_numbers(cells: Any) -> bool:
    """A few words among many numbers are gaps. Among a few codes, they are further codes."""
    counts = Counter(map(str, cells[pd.notna(cells)][:1000]))
    counts = Counter({cell: count for cell, count in counts.items() if not is_missing(cell)})
    words = [cell for cell in counts if any(map(str.isalnum, cell)) and not is_number(cell.strip("<>= %"))]
    few = 3 * len(words) < len(counts) and 5 * sum(counts[word] for word in words) <= counts.total()
    return few or not words


def _word(cell: str, is_sex: bool) -> str | bool | None:
    # Among words, "None" is a category.
    if is_missing(text := cell.strip()) and text.lower() != "none":
        return None
    return (is_sex and read_sex(text)) or {"true": True, "false": False}.get(text.lower(), text)
