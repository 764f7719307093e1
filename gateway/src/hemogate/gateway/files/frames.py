"""A table as a data frame, for `fit`. It has a row for each of the file's, and a bad row is left empty."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from hemogate.gateway.files.cells import Remarked, Remembered, read_age, read_id, read_sex, read_value
from hemogate.gateway.files.columns import Column, find_columns, numbers_of
from hemogate.gateway.files.context import BadRow, Context
from hemogate.gateway.files.names import read_heading, squash, wavelength_of
from hemogate.gateway.files.numbers import Numbers, is_missing, is_number
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.table import Table
from hemogate.pipelines.cbc.analytes import ANALYTES
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.thyroid.analytes import ANALYTES as CHEMISTRY

_IDS = ("sample_id", "patient_id", "treatment_id")
_CONTEXT = ("patient_id", "measured_at", "simulated")
_CELLS_AT_ONCE = 500_000
_BAD_ROWS_NAMED = 10


def to_frame(table: Table, options: ReadOptions, target: str | None) -> pd.DataFrame:
    """The target keeps the file's unit, so that predictions are in it. `attrs["names"]` maps headers to names."""
    numbers = numbers_of(table, options)
    found = find_columns(table, numbers, options, options.note)
    columns = _columns(table, found, target)
    for column in columns:
        if column.factor != 1:
            unit = ANALYTES[column.name].unit if column.name in ANALYTES else "years"
            options.note(f'{table.name}: "{column.header}" is converted to {unit}')
    data = _read_columns(table, columns, numbers, options)
    data |= _read_context(table, found, numbers, options)
    frame = pd.DataFrame(data)
    if frame.empty:
        raise UnusableInput(f"{table.name} has a header and no rows")
    frame.attrs["names"] = {column.header: column.name for column in reversed(columns)}
    return frame


def _columns(table: Table, found: dict[str, Column], target: str | None) -> list[Column]:
    """Every column that has a header, under a name of its own."""
    # The thyroid and jaundice methods read names and units from the headers, a newborn's age among them.
    renamed = {
        column.index: column
        for name, column in found.items()
        if name in (*_IDS, *_CONTEXT, "sex", "specimen")
        or (name == "age_years" and column.factor > 1 / 20)
        or (
            name in ANALYTES
            and not (column.factor != 1 and target and squash(target) == squash(column.header))
        )
    }
    taken = Counter(column.name for column in renamed.values())
    columns = []
    for index, title in enumerate(table.header):
        if index in renamed:
            columns.append(renamed[index])
        elif title:
            name = wavelength_of(title) or title
            columns.append(Column(index, title, f"{name} ({taken[name] + 1})" if taken[name] else name))
            taken[name] += 1
    return columns


def _rows(table: Table) -> Iterator[list[str]]:
    return (cells if isinstance(cells, list) else [""] * len(table.header) for _, cells in table.rows())


def _read_columns(
    table: Table, columns: list[Column], numbers: Numbers, options: ReadOptions
) -> dict[str, Any]:
    textual = {column.name for column in columns if _is_text(column, table)}
    parts: dict[str, list[Any]] = {column.name: [] for column in columns}
    skipped: Counter[str] = Counter()
    rows = _rows(table)
    while chunk := list(islice(rows, max(1, _CELLS_AT_ONCE // len(table.header)))):
        by_column = list(zip(*chunk, strict=True))
        for column in columns:
            cells = by_column[column.index]
            if column.name in textual:
                values = list(map(Remembered(partial(_text, name=column.name)).__getitem__, cells))
                parts[column.name].append(np.array(values, object))
                continue
            try:
                read = _numeric(cells, column, numbers)
            except UnusableInput as error:
                raise UnusableInput(f'{table.name}, column "{column.header}": {error}') from None
            skipped[column.header] += sum(
                not is_missing(cells[at]) for at in np.flatnonzero(pd.isna(read)) if cells[at]
            )
            parts[column.name].append(read)
    if counts := ", ".join(f"{header} {count:,}" for header, count in (+skipped).most_common(20)):
        options.note(f"{table.name}: cells that are no numbers are taken as missing: {counts}")
    return {name: np.concatenate(chunks) for name, chunks in parts.items() if chunks}


def _is_text(column: Column, table: Table) -> bool:
    if column.name in ANALYTES or column.name == "age_years" or wavelength_of(column.name):
        return False
    heading = read_heading(column.header)
    if (
        column.name in (*_IDS, "measured_at")
        or (heading and heading.name in _IDS)
        or column.name.lower().endswith(("_id", " id"))
    ):
        return True
    cells = table.examples(column.index)
    words = [
        cell
        for cell in cells
        if any(map(str.isalnum, cell)) and not is_number(cell.lstrip("<>= ").removesuffix("%"))
    ]
    # A few words among many numbers are gaps. Among a few codes, they are further codes.
    measured = len(set(cells) - set(words)) > 2 * len(set(words))
    return (
        bool(words)
        and not (heading and heading.name in CHEMISTRY)
        and not (measured and 5 * len(words) <= len(cells))
    )


def _text(cell: str, name: str) -> str | bool | None:
    if name in _IDS:
        return read_id(cell)
    text = cell.strip()
    # "None" is a category where other cells are words.
    if is_missing(text) and text.lower() != "none":
        return None
    return (read_sex(text) if name == "sex" else None) or {"true": True, "false": False}.get(
        text.lower(), text
    )


def _numeric(cells: tuple[str, ...], column: Column, numbers: Numbers) -> Any:
    if wavelength_of(column.name):
        return np.array(numbers.read_all(cells), float)
    chemistry = (heading := read_heading(column.header)) and heading.name in CHEMISTRY

    def read(cell: str) -> float | str | None:
        if column.name == "age_years":
            return read_age(cell, column, numbers)
        if column.name in ANALYTES:
            value = read_value(
                cell, Column(column.index, column.header, column.name, column.unit, column.factor), numbers
            )
            value = value.value if isinstance(value, Remarked) else value
            return None if isinstance(value, str) else value
        number = numbers.read(cell.strip().removesuffix("%"))
        # A TSH of "<0.01" is a finding, and its method reads it.
        return cell.strip() if number is None and chemistry and not is_missing(cell) else number

    values = list(map(Remembered(read).__getitem__, cells))
    return np.array(values, object if str in map(type, values) else float)


def _read_context(
    table: Table, found: dict[str, Column], numbers: Numbers, options: ReadOptions
) -> dict[str, Any]:
    """The columns that take more than their own cell to read. Bad rows are reported on the way."""
    wanted = {name: found[name] for name in _CONTEXT if name in found}
    derived = "born_on" in found and "measured_at" in found and "age_years" not in found
    needs = {
        name: found[name]
        for name in ("time_of_day", "born_on")
        if name in found and (derived or name != "born_on")
    }
    context = Context(table, wanted | needs, numbers, options)
    data: dict[str, Any] = {name: [] for name in (*wanted, *["age_years"] * derived)}
    bad = 0
    for line, cells in table.rows():
        fields, problem = {}, f"{cells}; the row is left empty" if isinstance(cells, str) else None
        if data and isinstance(cells, list):
            try:
                fields = context.read(cells, 0)
            except BadRow as error:
                problem = str(error)
                with suppress(BadRow):
                    fields = context.read(
                        [cell * (at != found["measured_at"].index) for at, cell in enumerate(cells)], 0
                    )
            except UnusableInput as error:
                raise UnusableInput(f"{table.name}, line {line}: {error}") from None
        if problem and (bad := bad + 1) <= _BAD_ROWS_NAMED:
            options.note(f"{table.name}, line {line}: {problem}")
        for name, values in data.items():
            values.append(fields.get(name))
    if bad > _BAD_ROWS_NAMED:
        options.note(f"{table.name} has {bad:,} such rows")
    if "measured_at" in data:
        data["measured_at"] = pd.to_datetime(data["measured_at"], utc=True).tz_localize(None)
    if "simulated" in data:
        data["simulated"] = np.array(data["simulated"], bool)
    if derived:
        data["age_years"] = np.array(data["age_years"], float)
    return data
