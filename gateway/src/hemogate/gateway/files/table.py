"""A header and its rows, found among the titles, units rows, totals and blank rows of a grid of cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, pairwise

from hemogate.gateway.files.names import LISTING, read_heading, squash, wavelength_of
from hemogate.gateway.files.numbers import is_missing, is_number
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.units import factor_of, looks_like_unit
from hemogate.pipelines.messages import UnusableInput

# Each call starts again from the top, and gives each line's number and cells.
Grid = Callable[[], Iterator[tuple[int, list[str]]]]
# A row has as many cells as the header. In the place of a bad row's cells stands the cause.
Row = tuple[int, list[str] | str]

MAX_ROWS_ABOVE_HEADER = 60
MIN_WAVELENGTHS = 3
_SUMMARY = re.compile(
    r"\s*((grand |sub)?totals?|sum|summe|gesamt|mean|average|median|```\w*)\s*:?\s*", re.IGNORECASE
)


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: Callable[[], Iterator[Row]]
    # Semicolons suggest decimal commas, so 1.234 is then not taken at its face.
    semicolons: bool = False

    @cached_property
    def first_rows(self) -> list[list[str]]:
        """The rows from which the nature of the columns is judged."""
        count = min(1000, max(20, 100_000 // len(self.header)))
        return [cells for _, cells in islice(self.rows(), count) if isinstance(cells, list)]

    def cells(self, indices: list[int]) -> Iterator[str]:
        """Every cell of these columns, in one more pass over the file."""
        return (cells[index] for _, cells in self.rows() if isinstance(cells, list) for index in indices)

    def first_filled(self, index: int) -> list[str]:
        return [cells[index].strip() for cells in self.first_rows if not is_missing(cells[index])]

    def examples(self, index: int) -> list[str]:
        """Some filled cells of a column, however far down they are."""
        return self.first_filled(index) or self._further_examples[index]

    @cached_property
    def _further_examples(self) -> dict[int, list[str]]:
        """One pass serves all the columns that begin empty."""
        found: dict[int, list[str]] = {at: [] for at in range(len(self.header)) if not self.first_filled(at)}
        wanting = list(found)
        for _, cells in self.rows():
            for at in wanting if isinstance(cells, list) else ():
                if cells[at] and not is_missing(cells[at]):
                    found[at].append(cells[at].strip())
                    if len(found[at]) == 100:
                        wanting = [other for other in wanting if other != at]
            if not wanting:
                break
        return found


def known_names(cells: list[str]) -> int:
    """How many cells are names that hemogate knows, if the row may be a header."""
    filled = [cell for cell in cells if not is_missing(cell)]
    bands = [float(band) for cell in filled if (band := wavelength_of(cell))]
    steps = {after > before for before, after in pairwise(bands)}
    spectral = (
        len(bands)
        if len(bands) >= MIN_WAVELENGTHS and len(steps) == 1 and 2 * len(bands) > len(filled)
        else 0
    )
    names = sum(bool(read_heading(cell)) or squash(cell) in LISTING for cell in filled if not is_number(cell))
    return names + spectral if names + spectral > sum(map(is_number, filled)) else 0


def top_rows(grid: Grid) -> list[tuple[int, list[str]]]:
    return list(
        islice(((line, cells) for line, cells in grid() if "".join(cells).strip()), MAX_ROWS_ABOVE_HEADER)
    )


def find_table(name: str, grid: Grid, options: ReadOptions, semicolons: bool = False) -> Table:
    top = top_rows(grid)
    if not top:
        raise UnusableInput(f"{name} is empty")
    at = _header_position([cells for _, cells in top])
    start, titles = top[at]
    header = [cell.strip() for cell in titles]
    if at + 1 < len(top) and _is_units_row(header, top[at + 1][1]):
        start, units = top[at + 1]
        for index, (title, unit) in enumerate(zip(header, units, strict=False)):
            if unit.strip(" :-") and (read_heading(title) or looks_like_unit(unit)):
                header[index] = f"{title} ({unit.strip(' []').removeprefix('(').removesuffix(')')})"
    for line, cells in top[:at]:
        if 2 * sum(map(is_number, cells)) > len(header):
            options.note(f"{name}, line {line} is above the header, and is not read")
    named = max(index for index, title in enumerate(header) if title) + 1
    widths = Counter(len(cells) for line, cells in top if line > start)
    # Some programs leave out every row's empty last cells. Elsewhere, a cell too few has shifted the others.
    ragged = 2 * sum(count for width, count in widths.items() if width < named) > widths.total() > 1
    widest = max(len(header), *(width for width, _ in widths.most_common(1)), 0)
    narrowest = 2 if ragged else named
    noted: set[int] = set()

    @cache
    def is_category(index: int) -> bool:
        """In a column of words, "total" or "average" is one more of them."""
        own = ("".join(cells[index : index + 1]).strip() for line, cells in top if line > start)
        words = any(cell.isalpha() and not (_SUMMARY.fullmatch(cell) or is_missing(cell)) for cell in own)
        return words and not read_heading("".join(header[index : index + 1]))

    def rows() -> Iterator[Row]:
        for line, cells in grid():
            if line <= start or cells == titles:
                continue
            first = cells[0].strip() or next((cell for cell in cells if cell.strip()), "")
            if not first:
                continue
            if _SUMMARY.fullmatch(first) and not is_category(
                list(map(str.strip, cells)).index(first.strip())
            ):
                if line not in noted and len(noted) < 20 and len(cells) > 1:
                    noted.add(line)
                    options.note(f"{name}, line {line} ({first.strip()}) is a summary, and is not read")
            elif len(cells) == len(header):
                yield line, cells
            elif narrowest <= len(cells) <= widest and not "".join(cells[len(header) :]).strip():
                yield line, (cells + [""] * len(header))[: len(header)]
            elif len(cells) == 1 and '"' in first:
                yield line, "a quotation mark is not closed"
            else:
                yield line, f"the header has {named} cells, and this row has {len(cells)}"

    return Table(name, header, rows, semicolons)


def _header_position(top: list[list[str]]) -> int:
    """The row with the most known names; failing that, the first that is wide and has no number."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in top]
    wide = sorted(filled)[len(filled) * 3 // 4] / 2

    def merit(at: int) -> tuple[bool, int, int, int]:
        cells = top[at]
        worded = 0 if any(map(is_number, cells)) else sum(not is_missing(cell) for cell in cells)
        return filled[at] > wide, known_names(cells), worded, -at

    # A header is above the numbers, so nothing past the first rows of them is a candidate.
    numeric = (
        at
        for at, cells in enumerate(top)
        if filled[at] > wide and 2 * sum(map(is_number, cells)) > filled[at]
    )
    return max(range(next(islice(numeric, 2, None), len(top))), key=merit)


def _is_units_row(header: list[str], cells: list[str]) -> bool:
    # A dash for each column that has no unit, or the rule of a Markdown table.
    if re.fullmatch(r"[|-]*", "|".join(cells).replace("--", "x")) or re.fullmatch(
        r"(\|[ :-]+)+\|", "|".join(cells)
    ):
        return True
    pairs = [(read_heading(title), cell.strip(" ()[]")) for title, cell in zip(header, cells, strict=False)]
    units = [
        looks_like_unit(cell) or bool(heading and factor_of(heading.name, cell))
        for heading, cell in pairs
        if cell.strip("-")
    ]
    valued = any(
        is_number(cell) or re.match(r"(?!1000|10[^\d .,])[\d.,]+ ?[^\d.,]", cell) for _, cell in pairs
    )
    return bool(units) and not valued and 2 * sum(units) >= len(units)
