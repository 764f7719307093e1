"""A row per sample and a column per analyte: from a listing of tests, columns of units, or two files."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from msgspec import json

from hemogate.gateway.files.names import FIELDS, LISTING, Heading, read_heading, squash, with_unit
from hemogate.gateway.files.numbers import is_missing, is_number
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.table import Row, Table
from hemogate.gateway.files.units import is_quantity, looks_like_unit
from hemogate.pipelines.messages import UnusableInput

MAX_TESTS = 5000
_TIME_OF_DAY = re.compile(r"T?\d{1,2}:\d\d.*|(?<=^\d{5})[.,]\d+|(?<=^\d{8})\d{4,6}$|^0[.,]\d+$|^\d{4}$")
_UNIT_COLUMN = re.compile(r"(.*?)[\s_.-]*(?:units?|uom|einheit)(?:\.\d+)?", re.IGNORECASE)


def widen(table: Table, options: ReadOptions) -> Table:
    """A listing's tests as columns, in whatever order its rows come. Any other table is left as it is."""
    roles = [options.columns.get(title, LISTING.get(squash(title))) for title in table.header]
    tests, values, units = (
        [at for at, role in enumerate(roles) if role == name] for name in ("test", "value", "unit")
    )
    # A listing often has both a code and a name, and a value both as text and as a number.
    known = {at: sum(_heading(cell, "") is not None for cell in table.first_filled(at)) for at in tests}
    if not values or not any(known.values()):
        return table
    test = max(known, key=known.__getitem__)
    value = max(
        values, key=lambda at: (any(map(is_number, table.first_filled(at))), len(table.first_filled(at)))
    )
    fields = {
        at: name
        for at, title in enumerate(table.header)
        if (name := options.columns.get(title, (read_heading(title) or Heading("")).name))
        in FIELDS | {"age_years"}
        and name != "alarms"
    }
    # Each test of a sample may have its own time, and a short id recurs on other days: an id goes with its date.
    keys = [at for at, name in fields.items() if name in ("sample_id", "patient_id")]
    times = [at for at, name in fields.items() if name == "measured_at"]
    if (
        "sample_id" not in fields.values()
        and not (keys and times)
        and len(set(table.first_filled(test))) < len(table.first_rows)
    ):
        raise UnusableInput(
            f"{table.name} has a row per test, but no sample id or patient and time to gather them by; "
            "name the column with --column HEADER=sample_id"
        )
    samples = [at for at, name in fields.items() if name == "sample_id"]

    def result(cells: list[str]) -> tuple[str, str]:
        """The column that a row belongs in, and its cell. An analyte's unit may differ from row to row."""
        name, cell, unit = cells[test].strip(), cells[value].strip(), cells[units[0]].strip() if units else ""
        unit = "" if is_missing(unit) else unit
        if (heading := _heading(name, unit)) is None:
            return name, cell
        return heading.name, _with_own_unit(cell, heading.unit or "")

    columns: dict[str, int] = {}
    for _, cells in table.rows():
        if isinstance(cells, list):
            columns.setdefault(result(cells)[0], len(fields) + len(columns))
            if len(columns) > MAX_TESTS:
                raise UnusableInput(f"{table.name} lists more than {MAX_TESTS:,} different tests")

    def key(cells: list[str]) -> str:
        numbered = not all(is_missing(cells[at]) for at in samples)
        when = (_TIME_OF_DAY.sub("", cells[at]) if numbered else cells[at] for at in times)
        return "\0".join(cell.strip() for cell in (*(cells[at] for at in keys), *when))

    def rows() -> Iterator[Row]:
        for group in _gather(
            (str(line) if isinstance(cells, str) else f"={key(cells)}", line, cells)
            for line, cells in table.rows()
        ):
            line = 0
            wide: list[str] = []
            for own_line, cells in group:
                if isinstance(cells, str):
                    yield own_line, cells
                    continue
                name, cell = result(cells)
                # A test that comes again is a rerun, or a short sample number that is in use again.
                if wide and wide[columns[name]]:
                    yield line, wide
                    wide = []
                if not wide:
                    line, wide = own_line, [cells[at] for at in fields] + [""] * len(columns)
                wide[columns[name]] = cell
            if wide:
                yield line, wide

    return replace(table, header=[*(table.header[at] for at in fields), *columns], rows=rows)


def attach_units(table: Table) -> Table:
    """Move the cells of a column of units, such as `hgb_unit` or a `Unit` after HGB, into their analyte's cells."""
    analytes = {at: heading.name for at, title in enumerate(table.header) if (heading := _heading(title, ""))}
    owners: dict[int, int] = {}
    for at, title in enumerate(table.header):
        if (named := _UNIT_COLUMN.fullmatch(title[:100])) and (heading := _heading(named[1], "")):
            if heading.name in analytes.values():
                owners[at] = next(other for other, name in analytes.items() if name == heading.name)
        # A bare "Unit" may also be the ward.
        elif (
            named
            and not named[1]
            and at - 1 in analytes
            and any(map(looks_like_unit, table.first_filled(at)))
        ):
            owners[at] = at - 1
    if not owners:
        return table

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            if isinstance(cells, list):
                for at, owner in owners.items():
                    cells[owner] = _with_own_unit(cells[owner], cells[at])
                cells = [cell for at, cell in enumerate(cells) if at not in owners]
            yield line, cells

    return replace(
        table, header=[title for at, title in enumerate(table.header) if at not in owners], rows=rows
    )


def _with_own_unit(cell: str, unit: str) -> str:
    """A letter for high or low stays last."""
    number, mark = re.split(r"(?=[\sHL*]*$)", cell.strip()[:200], maxsplit=1)
    return (
        f"{number} {unit.strip()}{mark and ' '}{mark.strip()}"
        if number[-1:].isdigit() and not is_missing(unit)
        else cell
    )


def _heading(test: str, unit: str) -> Heading | None:
    found = read_heading(test)
    return with_unit(found.name, unit or found.unit) if found and is_quantity(found.name) else None


def _gather(keyed: Iterator[tuple[str, int, list[str] | str]]) -> Iterator[Iterator[Row]]:
    """The rows of each key, in the order in which the keys first appear. They are sorted on disk."""
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE listing (key, line, cells)")
        db.executemany(
            "INSERT INTO listing VALUES (?, ?, ?)",
            ((key, line, json.encode(cells)) for key, line, cells in keyed),
        )
        query = (
            "SELECT min(line) OVER (PARTITION BY key) AS first, line, cells FROM listing ORDER BY first, line"
        )
        for _, group in groupby(db.execute(query), key=lambda row: row[0]):
            yield ((line, json.decode(cells)) for _, line, cells in group)


def join(table: Table, other: Table, options: ReadOptions) -> Table:
    """The table's rows, each with the columns of the other file's row that has its id."""
    own, theirs = (
        {
            heading.name: at
            for at, title in reversed(list(enumerate(side.header)))
            if (heading := read_heading(title))
        }
        for side in (table, other)
    )
    key = next((name for name in ("sample_id", "patient_id") if name in own and name in theirs), None)
    if key is None:
        raise UnusableInput(
            f"--join: {table.name} and {other.name} share neither a sample id nor a patient id"
        )
    added = [at for at, title in enumerate(other.header) if at != theirs[key] and title not in table.header]
    # Encoded, a row takes a tenth of the memory.
    extra: dict[str, bytes] = {}
    for line, cells in other.rows():
        if isinstance(cells, str):
            options.note(f"{other.name}, line {line} is not read: {cells}")
        elif not is_missing(id := cells[theirs[key]].strip()):
            encoded = json.encode([cells[at] for at in added])
            if extra.setdefault(id, encoded) != encoded:
                raise UnusableInput(
                    f"--join: {other.name}, line {line} repeats an earlier {key} with other values"
                )
    if unmatched := sum(cell.strip() not in extra for cell in table.cells([own[key]])):
        options.note(f"{unmatched:,} rows of {table.name} have no match in {other.name}")
    nothing = json.encode([""] * len(added))

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            yield (
                line,
                cells
                if isinstance(cells, str)
                else cells + json.decode(extra.get(cells[own[key]].strip(), nothing)),
            )

    return replace(table, header=table.header + [other.header[at] for at in added], rows=rows)
