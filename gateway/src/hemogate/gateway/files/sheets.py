"""A program that copies a workbook's sheets to a folder, as JSON Lines, and prints their names or a fault.

It runs apart and with limited memory, because the library holds every cell from a sheet's first to its last, and
ends its process when it cannot. One stray cell in a far corner asks for gigabytes.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from msgspec import json
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from hemogate.gateway.files.numbers import as_text
from hemogate.gateway.files.padding import displayed, padded_cells

MAX_MB = 1200
_spell = lru_cache(maxsize=20_000, typed=True)(as_text)


def _rows(sheet: CalamineSheet, has_merges: bool, archive: ZipFile | None) -> Iterator[bytes]:
    """Each filled row's number and cells. A cell that is merged down over several rows stands in each."""
    merged_up, cells = defaultdict[int, list[int]](list), list[str]()
    padded, first_column = padded_cells(archive, sheet.name) if archive else {}, (sheet.start or (0, 0))[1]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in range(top + 1, bottom + 1):
            merged_up[row].append(left - first_column)
    rows: Iterable[list[Any]] = sheet.iter_rows(preserve_errors=True) if sheet.height else []
    for row, values in enumerate(rows):
        if values.count("") < len(values):
            # An error such as #DIV/0! stays text, so that it counts as a failed value and not as an absent one.
            cells, above = [_spell(getattr(value, "value", value)) for value in values], cells
            for column, pattern in padded.get(row, ()):
                place = column - first_column
                if (
                    0 <= place < len(cells)
                    and cells[place].isdecimal()
                    and not isinstance(values[place], str)
                ):
                    cells[place] = displayed(int(cells[place]), pattern)
            for column in set(merged_up.get(row, ())).intersection(range(len(above))):
                cells[column] = above[column]
            yield json.encode([row + 1, cells]) + b"\n"


def _check_ods(archive: ZipFile) -> None:
    for name in {"content.xml", "styles.xml"}.intersection(archive.namelist()):
        text = archive.read(name)
        if re.search(rb'rows-spanned="(?!1")', text):
            raise CalamineError("cells are merged over rows; save it as xlsx")
        if re.search(rb'min-integer-digits="(?![01]")', text):
            raise CalamineError("numbers are displayed with leading zeros; save it as xlsx")


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        limit = min(size for size in (MAX_MB << 20, *resource.getrlimit(resource.RLIMIT_AS)) if size > 0)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    folder, wanted, content = Path(sys.argv[1]), sys.argv[2:], sys.stdin.buffer.read()
    # The library does not tell which cells of an ods file are merged.
    merges = b"opendocument" not in content[:100]
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        archive = ZipFile(BytesIO(content)) if content.startswith(b"PK") else None
        if archive and not merges:
            _check_ods(archive)
        for number, name in enumerate(book.sheet_names):
            with (folder / str(number)).open("wb") as copy:
                if name in wanted or not wanted:
                    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
                    copy.writelines(_rows(sheet, merges, archive))
        sys.stdout.buffer.write(json.encode(book.sheet_names))
    except CalamineError as error:
        sys.stdout.buffer.write(json.encode(str(error)))
