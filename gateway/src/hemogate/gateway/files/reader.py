"""Any input file, as deliveries for `score` and `replay` or as a table for `fit`. The content shows the format."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import json

from hemogate.gateway.analyzers.saved import is_saved_traffic, read_saved
from hemogate.gateway.files import json_lines, pictures, reshaping, spectra
from hemogate.gateway.files.binary import read_workbook, read_xport
from hemogate.gateway.files.delimited import Delimited
from hemogate.gateway.files.json_lines import Message, Numbered
from hemogate.gateway.files.names import profiles_in, read_heading, squash, wavelength_of
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.row_messages import RowMessages
from hemogate.gateway.files.source import Source
from hemogate.gateway.files.survey import name_by_cells
from hemogate.gateway.files.table import Table, find_table, top_rows
from hemogate.gateway.intake.entries import Delivery
from hemogate.pipelines.messages import UnusableInput

if TYPE_CHECKING:
    import pandas as pd

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_XPORT = b"HEADER RECORD*******LIB"
_DEVICE = "file"
_DEFAULTS = ReadOptions()
# Each call gives the file's messages or records again.
Documents = Callable[[], Iterator[Numbered]]


def read_deliveries(
    path: Path | str, options: ReadOptions = _DEFAULTS, profile_dir: Path | None = None
) -> Iterator[Delivery]:
    """The file's messages in order. A bad row is a delivery with a `problem`; a bad file raises `UnusableInput`."""
    with _reading(path := Path(path), replace(options, profile_dir=profile_dir)) as (options, stack):
        if (content := _open(path, options, stack)) is None:
            yield from _deliveries(pictures.read_pictures(path))
        elif isinstance(content, Table) or (callable(content) and not json_lines.holds_messages(content())):
            yield from _deliveries(RowMessages(_row_per_sample(content, options)))
        elif given := next((name for name in ("units", "columns", "join") if getattr(options, name)), None):
            raise UnusableInput(f"--{given.removesuffix('s')} is for tables, and this holds messages")
        elif isinstance(content, Source):
            yield from _traffic(content, options)
        else:
            yield from _deliveries(json_lines.read_messages(content(), options.kind))


def read_table(
    path: Path | str, options: ReadOptions = _DEFAULTS, target: str | None = None
) -> "pd.DataFrame":
    """The file's columns, under their standard names and in standard units where they have them.

    `target` is the column to predict, as the user typed it. If that is a header with a unit, it is left in that unit.
    """
    import pandas as pd

    from hemogate.gateway.files.frames import Frame

    with _reading(path := Path(path), options) as (options, stack):
        if (content := _open(path, options, stack)) is None:
            return pd.DataFrame(pictures.picture_rows(path))
        return Frame(_row_per_sample(content, options)).read(target, path.parent)


def column_name(typed: str, table: "pd.DataFrame") -> str:
    """The name in `read_table`'s frame of a column that the user named, by its header or by any usual name."""
    headers: dict[str, str] = {name: name for name in table.columns} | table.attrs.get("names", {})
    loosely = {squash(header): name for header, name in reversed(headers.items())}
    meanings = {heading.name: name for name in reversed(table.columns) if (heading := read_heading(name))}
    by_meaning = meanings.get(heading.name, typed) if (heading := read_heading(typed)) else typed
    return headers.get(wavelength_of(typed) or typed) or loosely.get(squash(typed), by_meaning)


def _deliveries(messages: Iterable[Message]) -> Iterator[Delivery]:
    for number, (kind, device, fields, line) in enumerate(messages, 1):
        problem = fields if isinstance(fields, str) else None
        payload = f"row {number}: {problem}".encode() if problem else json.encode(fields)
        yield Delivery(kind, device or _DEVICE, payload, time.time(), problem=problem, line=line)


@contextmanager
def _reading(path: Path, options: ReadOptions) -> Iterator[tuple[ReadOptions, ExitStack]]:
    """In this context, each note and error names the file, and no note is repeated. The stack holds temporary files."""
    name = "the input" if str(path) == "-" else path.name
    try:
        with ExitStack() as stack:
            yield replace(options, note=cache(lambda text: options.note(f"{name}: {text}"))), stack
    except UnusableInput as error:
        raise UnusableInput(f"{name}: {error}") from None


def _open(path: Path, options: ReadOptions, stack: ExitStack) -> Table | Documents | Source | None:
    """A `Source` is saved ASTM or HL7, and None stands for pictures."""
    if path.is_dir() or pictures.is_picture(path):
        return partial(iter, found) if (found := spectra.read_folder(path, options, stack)) else None
    if (source := Source(path, options.encoding, stack)).head.startswith(_WORKBOOK):
        grid = read_workbook(source, options, stack.enter_context(TemporaryDirectory()))
    elif source.head.startswith(_XPORT):
        grid = partial(read_xport, source)
    elif is_saved_traffic(source.head):
        return source
    elif json_lines.is_json(source):
        return partial(json_lines.documents, source)
    elif (text := source.opening).startswith(("%PDF", "<")) or text.count("\ufffd") > max(20, len(text) / 5):
        raise UnusableInput("it is not CSV, a workbook, JSON, XPT, ASTM or HL7; for text, give --encoding")
    else:
        grid = Delimited(source)
    if spectra.is_spectrum((top := top_rows(grid)).values()):
        return partial(iter, [(None, spectra.read_spectrum(path.name, grid, options))])
    return find_table(grid, top, options)


def _row_per_sample(content: Table | Documents | Source, options: ReadOptions) -> Table:
    """A row per sample, with the columns of `--join`."""
    if isinstance(content, Source):
        sent = (item.problem or json.decode(item.payload) for item in _traffic(content, options))
        content = partial(enumerate, list(sent), 1)
    name_by_cells(table := content if isinstance(content, Table) else json_lines.as_table(content, options))
    table = reshaping.attach_columns(reshaping.widen(table))
    if (path := options.join) is None:
        return table
    with _reading(path, replace(options, sheet=None, join=None)) as (options, stack):
        if (other := _open(path, options, stack)) is None:
            raise UnusableInput("--join takes a table")
        return reshaping.join(table, _row_per_sample(other, options))


def _traffic(source: Source, options: ReadOptions) -> Iterator[Delivery]:
    with source.open() as file:
        yield from read_saved(file, profiles_in(options.profile_dir), options.profile, _DEVICE)
