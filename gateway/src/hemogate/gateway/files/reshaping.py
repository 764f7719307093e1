"""A table as a row per sample: a listing's tests as columns, units in their cells, and a second file's columns."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import filterfalse

from msgspec import json

from hemogate.gateway.analyzers.profile import IGNORED
from hemogate.gateway.files import names
from hemogate.gateway.files.cells import read_id, read_specimen, with_bound, with_own_unit
from hemogate.gateway.files.columns import Column, name_columns, profile_of
from hemogate.gateway.files.numbers import is_missing, is_number
from hemogate.gateway.files.table import Row, Table
from hemogate.gateway.store.sorting import gather
from hemogate.pipelines.analytes import ANALYTES, OTHER_FLUID_LOINC
from hemogate.pipelines.messages import UnusableInput

MAX_TESTS = 5000
_OF_THE_TEST = ("alarms", "comment", "status")
_OF_THE_SAMPLE = {*names.FIELDS, "age_years", "fluid"} - {*_OF_THE_TEST, "sample_id"}
_TIME_OF_DAY = re.compile(r"T?\d{1,2}:\d\d.*|(?<=^\d{5})[.,]\d+|(?<=^\d{8})\d{4,6}$|^0[.,]\d+$|^\d{4}$")
_OF_A_RANGE = re.compile(r"(?i)(?<![a-z])ref|range")
_FILE_ENDING = re.compile(r"\.(txt|csv|tsv|dat|asc|xlsx?|t[a-z]t)(\.gz)?$", re.IGNORECASE)


def widen(table: Table) -> Table:
    """A listing's tests as columns, in whatever order its rows come. Any other table is left as it is."""
    if not (values := table.named("value")):
        return table
    # A listing often has both a code and a name, and a value both as text and as a number.
    wide = any(names.is_quantity(column.name) for column in table.columns)
    tests = table.named("test") if wide else table.named("test", "")
    test = max(
        tests, key=lambda each: (each.rank < 0, names.count_analytes(table.filled(each))), default=None
    )
    named = name_columns(set(table.filled(test)) if test else (), table.options)
    if not test or not any(names.is_quantity(column.name) for column in named):
        return table
    values.sort(key=lambda each: (each.rank >= 0, -sum(map(is_number, table.filled(each)))))
    listing = _Listing(table, test, values)
    words = table.words | {title for title, _ in listing.places}
    return Table(listing.columns, listing.rows, table.options, words, table.semicolons)


class _Listing:
    def __init__(self, table: Table, test: Column, values: list[Column]) -> None:
        self._table, self._test, self._values = table, test, values
        self._unit = next(iter(table.named("unit")), None)
        self._times, self._types = table.named("measured_at"), table.named("specimen", "fluid")
        self._keys = table.named("patient_id")[:1] + table.named("draw")
        self._samples = self._sample_column()
        self._keys += self._samples
        self._kept = sorted(table.named(*_OF_THE_SAMPLE) + self._samples, key=lambda column: column.index)
        # A flag or comment on one test applies to the whole sample.
        alarm = profile_of(table.options).words.alarm
        spare = [each for each in table.named("", "test") if each is not test]
        flags = [each for each in spare if alarm.search(each.header) or names.is_always_judged(each.header)]
        # Under any header but a reference range's, these may hold a comparator or the test's LOINC code.
        beside = (each for each in spare + table.named("comment") if not _OF_A_RANGE.search(each.header))
        self._spare = [each.index for each in beside]
        bounds = {
            at for at in self._spare if any(with_bound("1", cell) != "1" for cell in set(table.first[at]))
        }
        self._ranges = [each.index for each in spare if names.WORDS["range"].fullmatch(each.header[:200])]
        self._remarks = list(enumerate([*table.named(*_OF_THE_TEST), *flags], len(self._kept)))
        kept = self._kept + [column for _, column in self._remarks]
        read = {each.index for each in (test, *values, self._unit, *self._keys, *kept) if each}
        table.note_unread(read | bounds | set(self._ranges))
        self.columns = [replace(column, index=at) for at, column in enumerate(kept)]
        self.places = self._place_tests()

    def _sample_column(self) -> list[Column]:
        """One or none. An id that no two rows share is a row number, unless nothing else brings rows together."""
        table, ids = self._table, self._table.named("sample_id")

        def repeats(*columns: Column) -> bool:
            rows = list(zip(*(table.first[each.index] for each in columns), strict=True))
            return len(set(rows)) < len(rows)

        draws = self._keys + self._times if table.named("patient_id") else []
        if shared := [column for column in ids if column.rank < 0 or repeats(column)]:
            return shared[:1]
        if len(draws) > 1 and repeats(*draws):
            return []
        # In a listing of a single test, an id that never repeats is still a sample id.
        several = names.count_analytes(set(table.filled(self._test))) > 1
        if len(draws) < 2 and repeats(self._test) and (several or not ids):
            raise UnusableInput(
                "there is a row per test, but no sample id or patient and time to gather them by; "
                "name the column with --column HEADER=sample_id"
            )
        return ids[:1]

    def _test_and_unit(self, cells: list[str]) -> tuple[str, str]:
        unit = cells[self._unit.index] if self._unit else ""
        fluid = next(
            (f" ({code})" for at in self._spare if (code := cells[at].strip()) in OTHER_FLUID_LOINC), ""
        )
        return cells[self._test.index].strip()[:200] + fluid, "" if is_missing(unit) else unit.strip()[:200]

    def _place_tests(self) -> dict[tuple[str, str], tuple[int, str]]:
        """For each test and unit, its column and the unit for its cells, since that may differ from row to row."""
        places = {}
        for _, cells in self._table.rows():
            if isinstance(cells, list):
                places[self._test_and_unit(cells)] = 0, ""
            if len(places) > MAX_TESTS:
                raise UnusableInput(f"there are more different tests than the limit of {MAX_TESTS:,}")
        indices: dict[str, int] = {}
        named = name_columns((title for title, _ in places), self._table.options)
        for (title, unit), own in zip(places, named, strict=True):
            name, in_cell, _ = names.with_unit(own.name, unit or own.unit)
            if names.is_quantity(name) or names.is_extra(name, in_cell):
                column = Column(len(self.columns), name, name)
                in_cell = unit if names.factor_of(name, unit) else own.unit or unit
            else:
                name = "" if names.is_extra(name) else name
                column, in_cell = Column(len(self.columns), title, name, in_cell, own.rank), ""
            if indices.setdefault(column.header, column.index) == column.index:
                self.columns.append(column)
                if self._ranges and name in ANALYTES:
                    self.columns.append(Column(column.index + 1, f"{name} range", ""))
            places[title, unit] = indices[column.header], in_cell
        return places

    def _key(self, cells: list[str]) -> str:
        """A sample's tests may each have a time, and a short id recurs on other days: an id goes with its date."""
        when = [cells[each.index] for each in self._times]
        if self._samples and not is_missing(cells[self._samples[0].index]):
            when = [_TIME_OF_DAY.sub("", cell) for cell in when]
        return "\0".join(map(str.strip, ["", *(cells[each.index] for each in self._keys), *when]))

    def rows(self) -> Iterator[Row]:
        keyed = (
            (str(line) if isinstance(cells, str) else self._key(cells), line, json.encode(cells))
            for line, cells in self._table.rows()
        )
        for group in gather(keyed):
            # By fluid, since another may be drawn in the same minute as blood, or be listed under the same number.
            samples, above = dict[tuple[str, ...], tuple[int, list[str]]](), dict[int, str]()
            for _, line, encoded in group:
                if isinstance(cells := json.decode(encoded), str):
                    yield line, cells
                    continue
                # Under a sample id, a row that names no fluid is of the one above it.
                types = {
                    each.index: cell for each in self._types if not is_missing(cell := cells[each.index])
                }
                above = above if self._samples and not types else types
                fluid = tuple(cell for cell in above.values() if read_specimen(cell) != "blood")
                at, unit = self.places[self._test_and_unit(cells)]
                # A test that comes again is a rerun, or a short sample number that is in use again.
                if fluid in samples and samples[fluid][1][at]:
                    yield samples.pop(fluid)
                if fluid not in samples:
                    kept = [above.get(each.index) or cells[each.index] for each in self._kept]
                    samples[fluid] = line, kept + [""] * (len(self.columns) - len(kept))
                wide = samples[fluid][1]
                # Where the column of numbers is empty, that of text may hold a mask or a bound, such as <5.
                results = (cells[each.index].strip() for each in self._values)
                result = with_own_unit(next(filterfalse(is_missing, results), ""), unit)
                wide[at] = reduce(with_bound, (cells[each] for each in self._spare), result)
                if self._ranges and self.columns[at].name in ANALYTES:
                    wide[at + 1] = "-".join(cells[each].strip() for each in self._ranges)
                for to, column in self._remarks if names.is_quantity(self.columns[at].name) else ():
                    if not is_missing(remark := cells[column.index]) and remark != wide[to]:
                        wide[to] = f"{wide[to]}; {remark}".removeprefix("; ")
            yield from samples.values()


def attach_columns(table: Table) -> Table:
    """Move units and comparators, as under `hgb_unit`, a `Unit` after HGB or `plt_op`, into their analyte's cells."""
    owners = {}
    for before, column in zip([None, *table.columns], table.columns, strict=False):
        named = names.WORDS["beside"].fullmatch(column.header[:100])
        if named and (heading := names.read_heading(named[1])):
            owner = next(iter(table.named(heading.name)), None)
        else:
            # A bare "Unit" may also be the ward.
            bare = column.name == "unit" or re.fullmatch(r"(?i)units?\.\d+", column.header)
            owner = before if bare and any(map(names.looks_like_unit, table.filled(column))) else None
        if owner and (names.is_quantity(owner.name) or (named and owner.name == "age_years")):
            owners[column.index] = owner.index, with_bound if named and not named["unit"] else with_own_unit
            column.header, column.name = "", IGNORED

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            if isinstance(cells, list):
                for at, (owner, attach) in owners.items():
                    cells[owner] = attach(cells[owner], cells[at])
            yield line, cells

    return replace(table, rows=rows, origin=None) if owners else table


def join(table: Table, other: Table) -> Table:
    """The table's rows, each with the columns of the other file's row that has its id."""
    ids = ("sample_id", "patient_id", "treatment_id")
    if (key := next((name for name in ids if table.named(name) and other.named(name)), None)) is None:
        raise UnusableInput("--join: the two files share neither a sample id nor a patient id")
    own, theirs, headers = table.named(key)[0], other.named(key)[0], {each.header for each in table.columns}
    added = [column for column in other.columns if column is not theirs and column.header not in headers]
    # Encoded, a row takes a tenth of the memory.
    extra: dict[str, bytes] = {}
    for line, cells in other.rows():
        if isinstance(cells, str):
            other.options.note(f"line {line} is not read: {cells}")
        elif id := _matched(cells[theirs.index]):
            encoded = json.encode([cells[column.index] for column in added])
            if extra.setdefault(id, encoded) != encoded:
                raise UnusableInput(f"line {line} repeats an earlier {key} with other values")
    if unmatched := sum(_matched(cell) not in extra for cell in table.cells([own.index])):
        table.options.note(f"{unmatched:,} rows have no match in the file of --join")

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            if isinstance(cells, list):
                found = extra.get(_matched(cells[own.index]))
                cells += json.decode(found) if found else [""] * len(added)
            yield line, cells

    columns = [replace(column, index=at) for at, column in enumerate(table.columns + added)]
    return replace(table, columns=columns, rows=rows, words=table.words | other.words, origin=None)


def _matched(cell: str) -> str:
    """A spectrum's file may be named with or without its ending."""
    return _FILE_ENDING.sub("", read_id(cell) or "")
