"""`score`'s answers as JSON Lines, CSV or a table. Each writer returns how many it wrote, and holds few at once."""

import csv
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from itertools import islice
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import IO, Any

from msgspec import json

from hemogate.gateway.store import export

_ROWS_AT_ONCE = 500
# Standard output's own buffer holds only a few answers, and under PYTHONUNBUFFERED none.
_BYTES_AT_ONCE = 64 * 1024


def write_lines(lines: Iterable[bytes], out: IO[bytes], end: bytes = b"\n") -> int:
    """If `lines` raises, those before the error are written."""
    pending, count = bytearray(), 0
    try:
        for line in lines:
            pending += line + end
            count += 1
            if len(pending) >= _BYTES_AT_ONCE:
                out.write(pending)
                pending = bytearray()
    finally:
        out.write(pending)
    return count


def write_csv(answers: Iterable[bytes], out: IO[bytes]) -> int:
    """The lines wait in a temporary file, since a later answer may add a column, for which they need a comma."""
    columns, written = export.Columns(), list[str]()
    writer = csv.writer(SimpleNamespace(write=written.append))

    def line_of(cells: Iterable[Any]) -> bytes:
        writer.writerow(cells)
        return written.pop().removesuffix("\r\n").encode()

    with TemporaryFile() as spool:
        for answer in answers:
            row = columns.row(_for_spreadsheet(json.decode(answer)))
            spool.write(json.encode((len(row), line_of(row))) + b"\n")
        if header := columns.header():
            out.write(line_of(header) + b"\r\n")
        spool.seek(0)
        spooled = map(json.Decoder(tuple[int, bytes]).decode, spool)
        return write_lines((line + b"," * (len(header) - width) for width, line in spooled), out, b"\r\n")


def _for_spreadsheet(answer: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for key, value in answer.items():
        if key == "values":
            row |= value
        elif key == "interval":
            row["low"], row["high"] = value or (None, None)
        elif key == "marks":
            row["marks"] = "; ".join(f"{name} {mark}" for name, mark in value.items())
        elif key == "flags":
            row["flags"] = "; ".join(flag["code"] for flag in value)
            row["messages"] = "; ".join(flag["message"] for flag in value)
        else:
            row[key] = value
    return row


def write_table(rows: Iterator[dict[str, str]], out: IO[bytes]) -> int:
    """Columns only ever widen, and the header is printed again when they do. The last column wraps."""
    widths: dict[str, int] = {}
    count, screen = 0, shutil.get_terminal_size((200, 0)).columns
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        before = dict(widths)
        for name, cell in (item for row in chunk for item in row.items() if item[0] != "remarks" and item[1]):
            widths[name] = max(widths.get(name, len(name)), len(cell))
        header = [{name: name for name in (*widths, "remarks")}] if widths != before or not count else []
        for row in header + chunk:
            cells = "".join(row.get(name, "").ljust(width + 2) for name, width in widths.items())
            if len(remarks := row["remarks"]) > (room := max(30, screen - len(cells))):
                remarks = ("\n" + " " * len(cells)).join(textwrap.wrap(remarks, room))
            out.write(f"{cells}{remarks}".rstrip().encode() + b"\n")
        out.flush()
        count += len(chunk)
    return count
