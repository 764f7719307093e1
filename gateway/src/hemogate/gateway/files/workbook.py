"""A spreadsheet (xlsx, xls or ods) as a grid of cells."""

import io
from collections.abc import Iterator, Sequence
from datetime import date, time
from functools import partial

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from hemogate.gateway.files.numbers import spell
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.source import Source
from hemogate.gateway.files.table import Grid, known_names, top_rows
from hemogate.pipelines.messages import UnusableInput

# A sheet is held in memory whole.
MAX_BYTES = 100 * 1024 * 1024


def read_workbook(source: Source, options: ReadOptions) -> Grid:
    """The sheet that was asked for, or else the one with the most known column names."""
    with source.open() as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UnusableInput(
            f"{source.name} is over the limit of {MAX_BYTES >> 20} MB for a workbook; save it as CSV"
        )
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet_named = partial(book.get_sheet_by_name, load_merged_cells=False)
        if options.sheet is not None:
            if options.sheet not in book.sheet_names:
                raise UnusableInput(
                    f"{source.name} has no sheet {options.sheet}, only {', '.join(book.sheet_names)}"
                )
            return partial(_rows, sheet_named(options.sheet))
        merits = {name: _merit(sheet_named(name)) for name in book.sheet_names}
        best = max(merits, key=merits.__getitem__)
        if others := [name for name, merit in merits.items() if name != best and merit[1]]:
            options.note(
                f"{source.name}: the sheet {best} is read, and not {', '.join(others)}; --sheet picks another"
            )
        return partial(_rows, sheet_named(best))
    except CalamineError as error:
        raise UnusableInput(f"{source.name} is not a workbook that can be read ({error})") from None


def _merit(sheet: CalamineSheet) -> tuple[int, int]:
    top = [cells for _, cells in top_rows(partial(_rows, sheet))]
    return max(map(known_names, top), default=0), sum(map(len, top))


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[str]]]:
    if sheet.height:
        # An error such as #DIV/0! stays text, so that it counts as a failed value and not as an absent one.
        rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
        for line, values in enumerate(rows, 1):
            yield line, [_text(value) for value in values]


def _text(value: object) -> str:
    if isinstance(value, float):
        return spell(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return str(getattr(value, "value", value))
