"""Separated text as rows of cells. A stray quote spoils its own line and no other."""

import csv
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

from hemogate.gateway.files.numbers import is_number
from hemogate.gateway.files.source import Source

# A comma is last, since the other three leave it free to be a decimal mark.
_SEPARATORS = "\t;|,"
_MAX_LINES_IN_A_CELL = 100


def find_separator(source: Source) -> str:
    """The separator that cuts the most lines into the same number of cells."""
    head = [line for _, line in islice(source.lines(), 200) if line.strip()]
    if "," not in head[0] and all(map(is_number, head[1:])):
        # A single column, which may have decimal commas.
        return "\t" if len(head) > 1 else max(_SEPARATORS, key=head[0].count)

    def agreeing_lines(separator: str) -> int:
        widths = Counter(len(_split(line, separator)) for line in head)
        usual = max(widths, key=lambda width: (width - 1) * widths[width])
        return widths[usual] if usual > 1 else 0

    best = max(_SEPARATORS, key=agreeing_lines)
    return best if agreeing_lines(best) else ","


def read_rows(source: Source, separator: str) -> Iterator[tuple[int, list[str]]]:
    """A line whose quote is never closed comes as a single cell."""
    lines = source.lines()
    ahead: deque[tuple[int, str]] = deque()
    while numbered := ahead.popleft() if ahead else next(lines, None):
        number, line = numbered
        if '"' not in line:
            yield number, line.split(separator)
        elif line.count('"') % 2 == 0 or _is_whole([line], separator):
            yield number, _split(line, separator)
        else:
            ahead.extend(islice(lines, _MAX_LINES_IN_A_CELL - len(ahead)))
            record = _continue(line, [text for _, text in ahead], separator)
            for _ in record[1:]:
                ahead.popleft()
            yield number, _split("\n".join(record), separator) if record else [line]


def _continue(line: str, following: list[str], separator: str) -> list[str]:
    """The lines of a record that has a line break within a cell; none if the quote is a stray one."""
    record, quotes = [line], 1
    for text in following:
        record.append(text)
        quotes += text.count('"')
        if quotes % 2 == 0:
            # A cell's text that is cut up as finely as the line before it is a row that would be swallowed.
            swallows = any(
                part.partition('"')[0].count(separator) >= max(3, line.count(separator))
                for part in record[1:]
            )
            return record if _is_whole(record, separator) and not swallows else []
    return []


def _split(text: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [text]


def _is_whole(lines: list[str], separator: str) -> bool:
    try:
        next(csv.reader(["\n".join(lines)], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True
