"""Any input file, as deliveries for `score` and `replay` or as a table for `fit`. Its content tells its format."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hemogate.gateway.analyzers.profile import GENERIC
from hemogate.gateway.analyzers.saved import is_saved_traffic, read_saved
from hemogate.gateway.files import delimited, json_lines, pictures, reshaping, xport
from hemogate.gateway.files.context import DEVICE
from hemogate.gateway.files.names import profiles_in, read_heading, squash, wavelength_of
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.row_messages import RowMessages
from hemogate.gateway.files.source import Source, open_source
from hemogate.gateway.files.table import Table, find_table
from hemogate.gateway.files.workbook import read_workbook
from hemogate.gateway.intake.entries import Delivery
from hemogate.pipelines.messages import UnusableInput

if TYPE_CHECKING:
    import pandas as pd

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_XPORT = b"HEADER RECORD*******LIB"
_DEFAULTS = ReadOptions()


def read_deliveries(
    path: Path, options: ReadOptions = _DEFAULTS, profile_dir: Path | None = None
) -> Iterator[Delivery]:
    """The file's messages in order. A bad row is a delivery with a `problem`; a bad file raises `UnusableInput`."""
    if pictures.holds_pictures(path):
        yield from pictures.read_pictures(path)
        return
    profiles = profiles_in(profile_dir)
    profile = profiles.named(options.profile or GENERIC)
    with open_source(path, options.encoding) as source:
        if _is_traffic(source):
            _refuse_table_options(source, options)
            with source.open() as file:
                yield from read_saved(file, profiles, options.profile, DEVICE)
        elif not _is_binary(source) and json_lines.is_json(source) and json_lines.holds_messages(source):
            _refuse_table_options(source, options)
            yield from json_lines.read_messages(source, options.kind)
        else:
            with _open_table(source, options) as table:
                yield from RowMessages(table, options, profile)


def read_table(path: Path, options: ReadOptions = _DEFAULTS, target: str | None = None) -> "pd.DataFrame":
    """The file's columns, under the contract's names and in its units where it has them.

    `target` is the column to predict, as the user typed it. If that is a header with a unit, it is left in that unit.
    """
    from hemogate.gateway.files.frames import to_frame

    if pictures.holds_pictures(path):
        return pictures.picture_table(path)
    with open_source(path, options.encoding) as source:
        if _is_traffic(source):
            frame = to_frame(_traffic_table(source, options), options, target)
        else:
            with _open_table(source, options) as table:
                frame = to_frame(table, options, target)
    pictures.attach_pictures(frame, path.parent)
    return frame


def column_name(typed: str, table: "pd.DataFrame | None" = None) -> str:
    """The name in `read_table`'s frame of a column that the user named, by its header or by any usual name."""
    heading = read_heading(typed)
    if table is None:
        return heading.name if heading else typed
    headers = {name: name for name in table.columns} | table.attrs.get("names", {})
    loosely = {squash(header): name for header, name in reversed(headers.items())}
    by_meaning = (
        name for name in table.columns if heading and (own := read_heading(name)) and own.name == heading.name
    )
    found: str = (
        headers.get(wavelength_of(typed) or typed) or loosely.get(squash(typed)) or next(by_meaning, typed)
    )
    return found


def _is_binary(source: Source) -> bool:
    return source.head.startswith((*_WORKBOOK, _XPORT))


def _is_traffic(source: Source) -> bool:
    return not _is_binary(source) and is_saved_traffic(source.head)


def _refuse_table_options(source: Source, options: ReadOptions) -> None:
    for option, given in (("--unit", options.units), ("--column", options.columns), ("--join", options.join)):
        if given:
            raise UnusableInput(f"{option} is for tables, and {source.name} holds messages")


def _traffic_table(source: Source, options: ReadOptions) -> Table:
    def documents() -> Iterator[json_lines.Numbered]:
        with source.open() as file:
            for number, item in enumerate(read_saved(file, profiles_in(None), options.profile, DEVICE), 1):
                yield number, item.problem or json_lines.decode_object(item.payload.decode())

    return json_lines.as_table(source.name, documents)


@contextmanager
def _open_table(source: Source, options: ReadOptions) -> Iterator[Table]:
    table = reshaping.attach_units(reshaping.widen(_table_in(source, options), options))
    with ExitStack() as stack:
        if options.join is not None:
            other = stack.enter_context(open_source(options.join, options.encoding))
            table = reshaping.join(table, _table_in(other, replace(options, sheet=None)), options)
        yield table


def _table_in(source: Source, options: ReadOptions) -> Table:
    if source.head.startswith(_WORKBOOK):
        return find_table(source.name, read_workbook(source, options), options)
    if source.head.startswith(_XPORT):
        return find_table(source.name, partial(xport.read_rows, source), options)
    if json_lines.is_json(source):
        return json_lines.as_table(source.name, partial(json_lines.documents, source))
    if source.opening.startswith(("%PDF", "<")) or source.opening.count("\ufffd") > max(
        20, len(source.opening) / 5
    ):
        raise UnusableInput(
            f"{source.name} is not CSV, a workbook, JSON Lines, XPT, ASTM or HL7; if it is text, give --encoding"
        )
    separator = delimited.find_separator(source)
    return find_table(source.name, partial(delimited.read_rows, source, separator), options, separator == ";")
