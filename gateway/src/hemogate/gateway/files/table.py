"""A header and its rows, found among the titles, units rows, totals and blank rows of a grid of cells."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, islice
from operator import attrgetter
from statistics import mode
from typing import Any

from hemogate.gateway.analyzers.profile import IGNORED
from hemogate.gateway.files.columns import Column, name_columns
from hemogate.gateway.files.delimited import Delimited
from hemogate.gateway.files.names import factor_of, known_names, looks_like_unit, read_heading
from hemogate.gateway.files.numbers import is_missing, is_number
from hemogate.gateway.files.options import ReadOptions
from hemogate.pipelines.messages import UnusableInput

# Each call starts again from the top, and gives each line's number and cells.
Grid = Callable[[], Iterator[tuple[int, list[str]]]]
# A row has as many cells as the header. A bad row has the cause in place of its cells.
Row = tuple[int, list[str] | str]

MAX_ROWS_ABOVE_HEADER = 60
MAX_COLUMNS = 20_000
SUMMARY = r"(?i:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|median|moyenne|合计|```\w*)"
_SUMMARY = re.compile(rf"{SUMMARY}\s*:?")


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    # Each call starts again. If the table has an `origin`, the call may pass the lines to read.
    rows: Callable[..., Iterator[Row]]
    options: ReadOptions
    # The cells of the first rows and the tests of a listing, any of which an option may name.
    words: frozenset[str] = frozenset()
    # Semicolons suggest decimal commas, so 1.234 may then mean 1234.
    semicolons: bool = False
    # Where `rows` are a text file's own lines: the file, and the last line of its header.
    origin: tuple[Delimited, int] | None = None

    def named(self, *names: str) -> list[Column]:
        """The columns that have one of these names, the best first."""
        return sorted((column for column in self.columns if column.name in names), key=attrgetter("rank"))

    @cached_property
    def first(self) -> list[tuple[str, ...]]:
        """Each column's cells in the first rows, which show what kind of data it holds."""
        count = min(1000, max(20, 100_000 // len(self.columns)))
        rows = [cells for _, cells in islice(self.rows(), count) if isinstance(cells, list)]
        return list(zip(*rows, strict=True)) or [()] * len(self.columns)

    def cells(self, indices: list[int]) -> Iterator[str]:
        """Every cell of these columns, in one more pass over the file."""
        return (cells[index] for _, cells in self.rows() if isinstance(cells, list) for index in indices)

    def filled(self, column: Column, limit: int | None = None) -> list[str]:
        """A column's cells in the first rows, without the empty ones."""
        cells = filterfalse(is_missing, filter(None, self.first[column.index]))
        return list(map(str.strip, islice(cells, limit)))

    def examples(self, column: Column, limit: int | None = 1) -> list[str]:
        """Some filled cells of a column, however far down they are."""
        further = (cell.strip() for cell in self.cells([column.index]) if not is_missing(cell))
        return self.filled(column, limit) or list(islice(further, limit or 100))

    def note_unread(self, read: set[int], advice: str = "") -> None:
        """Name each column that is not read and was not left out on purpose."""
        unread = (each for each in self.columns if each.index not in read and each.name != IGNORED)
        names = [each.header or f"#{each.index + 1}" for each in unread if each.header or self.filled(each)]
        if names:
            advice += " The header is not UTF-8; try --encoding cp1252." * ("\ufffd" in "".join(names))
            self.options.note(f"these columns are not read: {', '.join(names)}.{advice}")


def mostly(holds: Callable[[Any], object], cells: list[Any]) -> bool:
    return 2 * sum(map(bool, map(holds, cells))) >= len(cells) > 0


def top_rows(grid: Grid) -> dict[int, list[str]]:
    """The first rows that are not empty, by their lines."""
    top = dict(islice((row for row in grid() if any(map(str.strip, row[1]))), MAX_ROWS_ABOVE_HEADER))
    if any(len(cells) > MAX_COLUMNS for cells in top.values()):
        raise UnusableInput(f"there are more columns than the limit of {MAX_COLUMNS:,}")
    return top


def find_table(grid: Grid, top: dict[int, list[str]], options: ReadOptions) -> Table:
    if not top:
        raise UnusableInput("the file is empty")
    lines, at = list(top), _header_position(list(top.values()))
    start, (titles, *body) = lines[at], list(top.values())[at:]
    header = [cell.strip() for cell in titles]
    if body and (units := _units_in(body[0], header)):
        start = lines[at + 1]
        header = [f"{title} ({unit})" if unit else title for title, unit in zip(header, units, strict=True)]
    for line in lines[:at]:
        if 2 * sum(map(is_number, top[line])) > len(header):
            options.note(f"line {line} is above the header, and is not read")
    named, widths = max(index for index, title in enumerate(header) if title) + 1, list(map(len, body))
    # Some programs leave out every row's empty last cells. In other files, a short row has shifted cells.
    narrowest = 2 if 2 * sum(width < named for width in widths) > len(widths) > 1 else named
    widest = max(len(header), mode(widths or [0]))
    # In a first column of words, "total" or "average" is a category and not a summary row.
    words = (cells[0] for cells in body if cells[0].isalpha() and not is_missing(cells[0]))
    categories = not all(map(_SUMMARY.fullmatch, words)) and not read_heading(header[0])

    def rows(part: Iterator[tuple[int, list[str]]] | None = None) -> Iterator[Row]:
        for line, cells in part or grid():
            first = cells[0].strip() or next(filter(None, map(str.strip, cells)), "")
            if line <= start or cells == titles or not first:
                continue
            if _SUMMARY.fullmatch(first) and not categories:
                options.note(f'a row that begins with "{first}" is a summary, and is not read')
            elif len(cells) == len(header):
                yield line, cells
            elif narrowest <= len(cells) <= widest and not "".join(cells[len(header) :]).strip():
                yield line, (cells + [""] * len(header))[: len(header)]
            elif len(cells) == 1 and '"' in first:
                yield line, "a quotation mark is not closed"
            else:
                yield line, f"the header has {named} cells, and this row has {len(cells)}"

    seen = frozenset(cell for cells in (titles, *(cells[:50] for cells in top.values())) for cell in cells)
    origin = (grid, start) if isinstance(grid, Delimited) and grid.separator != " " else None
    semicolons = isinstance(grid, Delimited) and grid.separator == ";"
    return Table(name_columns(header, options), rows, options, seen, semicolons, origin)


def _header_position(top: list[list[str]]) -> int:
    """The row with the most known names; failing that, the first that is wide and has no number."""
    filled = [sum(map(bool, map(str.strip, cells))) for cells in top]
    wide = sorted(filled)[len(filled) * 3 // 4] / 2

    def likeness(at: int) -> tuple[bool, int, int, int]:
        cells = top[at]
        worded = 0 if any(map(is_number, cells)) else sum(not is_missing(cell) for cell in cells)
        return filled[at] > wide, known_names(cells), worded, -at

    # A header is above the numbers, so nothing past the first rows of them is a candidate.
    numeric = (at for at, cells in enumerate(top) if 2 * sum(map(is_number, cells)) > filled[at] > wide)
    return max(range(next(islice(numeric, 2, None), len(top))), key=likeness)


def _units_in(cells: list[str], header: list[str]) -> list[str] | None:
    """Each column's unit, if the row is one of units, of dashes for none, or the rule of a Markdown table."""
    if re.fullmatch(r"-?(\|-?)*|(\|[ :-]+)+\|", "|".join(cells)):
        return [""] * len(header)
    units, votes = [], []
    for title, cell in zip(header, cells + [""] * len(header), strict=False):
        # A header cell that is merged with the one below it comes twice.
        unit = "" if cell.strip() == title else re.sub(r"^\((.*)\)$", r"\1", cell.strip(" []-"))
        if is_number(unit) or re.match(r"(?!1000|10[^\d .,])[\d.,]+ ?[^\d.,]", unit):
            return None
        heading = read_heading(title)
        votes += [looks_like_unit(unit) or (heading and factor_of(heading.name, unit))] if unit else []
        units.append(unit if heading or looks_like_unit(unit) else "")
    return units if mostly(bool, votes) else None
