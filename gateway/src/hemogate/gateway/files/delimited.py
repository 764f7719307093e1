"""Separated text as rows of cells. An unclosed quote makes only its own line unreadable."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile, tee

from hemogate.gateway.files.numbers import is_number
from hemogate.gateway.files.source import Source

MAX_LINE_CHARACTERS = 500_000
_MAX_LINES_IN_A_CELL = 100
# A comma is last, since the other three leave it free to be a decimal mark.
_SEPARATORS = "\t;|,"


class Delimited:
    """Each call gives the number and cells of each line, or of a `part`. A line with an open quote is a single cell."""

    def __init__(self, source: Source) -> None:
        self.source = source
        head = [line for _, line in islice(source.lines(MAX_LINE_CHARACTERS), 200) if line.strip()] or [""]
        middle = head[len(head) // 2]
        if len(head) > 1 and "," not in head[0] and all(map(is_number, head[1:])):
            # A single column, which may have decimal commas.
            self.separator = "\t"
        elif "\t" not in middle and len(words := middle.split()) > 1 and all(map(is_number, words)):
            self.separator = " "
        else:
            self.separator = max(_SEPARATORS, key=lambda separator: _agreeing_lines(head, separator))

    def __call__(self, part: Iterable[tuple[int, str]] | None = None) -> Iterator[tuple[int, list[str]]]:
        (lines,), separator = tee(part or self.source.lines(MAX_LINE_CHARACTERS), 1), self.separator
        for number, line in lines:
            cells, further = _split(line, separator, tee(lines)[1] if line.count('"') % 2 else ())
            yield number, cells
            for _ in range(further):
                next(lines)


def _split(line: str, separator: str, following: Iterable[tuple[int, str]] = ()) -> tuple[list[str], int]:
    """A row's cells, and how many further lines it takes. A cell never runs into a line that looks like a row."""
    if '"' not in line:
        return line.split(separator.strip(" ") or None) or [""], 0
    row_like = max(3, line.count(separator))
    texts = (text for _, text in islice(following, _MAX_LINES_IN_A_CELL))
    rest = takewhile(lambda text: text.partition('"')[0].count(separator) < row_like, texts)
    ended = (f"{text}\n" for text in chain([line], rest))
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=bool(following))
    try:
        return next(reader), reader.line_num - 1
    except csv.Error:
        return [line], 0


def _agreeing_lines(lines: list[str], separator: str) -> int:
    """How many lines it cuts into the same number of cells."""
    cut = (line for line in lines if separator in line)
    widths = Counter(
        len(_split(row, separator)[0]) - 1 if '"' in row else row.count(separator) for row in cut
    )
    usual = max(widths, key=lambda width: width * widths[width], default=0)
    return widths[usual] if usual else 0
