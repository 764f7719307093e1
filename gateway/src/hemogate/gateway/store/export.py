"""Results, reports, labels and the audit trail, as JSON lines or as a table."""

import csv
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from math import inf
from typing import Any, TextIO

from msgspec import json, structs

from hemogate.gateway.store.references import entered_between
from hemogate.gateway.store.reports import decode
from hemogate.gateway.store.rows import as_list
from hemogate.gateway.store.viewings import between
from hemogate.pipelines.catalogue import LABEL_KINDS
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens.actions import Differential
from hemogate.pipelines.specimens.register import report_body

Record = dict[str, Any]
# Other systems' text decides some columns, and a spreadsheet has no more than this.
MAX_COLUMNS = 16_384


@dataclass(frozen=True)
class Selection:
    """Times are the gateway's, in Unix seconds: `since` is included and `until` is not."""

    since: float = -inf
    until: float = inf
    kind: str | None = None


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _with_envelope(kind: str, device: str, stored_at: float, payload: bytes) -> Record:
    envelope = {"kind": kind, "device": device, "stored_at": _time(stored_at)}
    body: Record = json.decode(payload)
    # A rejection has a `kind` of its own.
    return envelope | {f"input_{key}" if key in envelope else key: value for key, value in body.items()}


def results(db: sqlite3.Connection, selection: Selection) -> Iterator[Record]:
    query = """SELECT kind, device, made_at, payload FROM results
               WHERE made_at >= :since AND made_at < :until AND kind = coalesce(:kind, kind) ORDER BY seq"""
    return (_with_envelope(*row) for row in db.execute(query, asdict(selection)))


def reports(db: sqlite3.Connection, selection: Selection) -> Iterator[Record]:
    """Every version, with when the LIS took it or why it did not. A report's kind is its status."""
    query = """SELECT payload, delivered_at, reason FROM reports LEFT JOIN lis_refusals ON report = seq
               WHERE made_at >= :since AND made_at < :until ORDER BY seq"""
    for payload, delivered_at, refusal in db.execute(query, asdict(selection)):
        if selection.kind in (None, (report := decode(payload)).status):
            calls = [structs.asdict(call) | {"at": _time(call.at)} for call in report.calls]
            extras = report.extras or {}
            yield report_body(report) | {
                "patient_authority": report.patient_authority,
                "device": report.device,
                "extras": {name: {"value": value, "unit": unit} for name, (value, unit) in extras.items()},
                "calls": calls,
                "message_id": report.id,
                "reported_at": _time(report.made_at),
                "delivered_at": None if delivered_at is None else _time(delivered_at),
                "refusal": refusal,
            }


def labels(db: sqlite3.Connection, selection: Selection) -> Iterator[Record]:
    query = """SELECT kind, device, received_at, payload FROM inputs
               WHERE kind IN (SELECT value FROM json_each(:labels)) AND outcome = 'accepted'
               AND received_at >= :since AND received_at < :until AND kind = coalesce(:kind, kind) ORDER BY seq"""
    return (
        _with_envelope(*row)
        for row in db.execute(
            query, asdict(selection) | {"labels": as_list([*LABEL_KINDS, Differential.kind])}
        )
    )


def references(db: sqlite3.Connection, selection: Selection) -> Iterator[Record]:
    """Dialysis references as they stand, after corrections. A reference's kind is its state."""
    for each in entered_between(db, selection.since, selection.until):
        if selection.kind in (None, each.state):
            names = (
                "id",
                "treatment_id",
                "line",
                "patient_id",
                "hct",
                "so2",
                "state",
                "explanation",
                "estimate",
            )
            entries = [
                structs.asdict(entry) | {"at": _time(entry.at), "drawn_at": _time(entry.drawn_at)}
                for entry in each.entries
            ]
            yield {name: getattr(each, name) for name in names} | {
                "drawn_at": _time(each.at),
                "entries": entries,
            }


def audit(db: sqlite3.Connection, selection: Selection) -> Iterator[Record]:
    query = """SELECT at, author, action, target FROM audit
               WHERE at >= :since AND at < :until AND action = coalesce(:kind, action) ORDER BY seq"""
    for at, author, action, target in db.execute(query, asdict(selection)):
        yield {"at": _time(at), "author": author, "action": action, "target": target}


def viewings(db: sqlite3.Connection, selection: Selection) -> Iterator[Record]:
    """A viewing's kind is `opened` or `listed`."""
    for each in between(db, selection.since, selection.until):
        if selection.kind in (None, each.how):
            yield each._asdict() | {"at": _time(each.at)}


def write_json_lines(records: Callable[[], Iterator[Record]], out: TextIO) -> int:
    count = 0
    for count, record in enumerate(records(), 1):  # noqa: B007
        out.write(json.encode(record).decode() + "\n")
    return count


def write_csv(records: Callable[[], Iterator[Record]], out: TextIO) -> int:
    """`records` is read twice, first for the columns, so it must come from one snapshot."""
    columns = Columns()
    if count := sum(1 for _ in map(columns.row, records())):
        writer = csv.writer(out)
        writer.writerow(columns.header())
        writer.writerows(map(columns.row, records()))
    return count


class Columns:
    """A table's columns, in the order in which records first have them. A nested field is named `outer.inner`."""

    def __init__(self) -> None:
        self._empty_row: dict[str, Any] = {}

    def header(self) -> list[str]:
        return list(map(as_text, self._empty_row))

    def row(self, record: Mapping[str, Any]) -> Collection[Any]:
        """A cell for each column so far. The record's new fields become the last columns."""
        _fill(cells := self._empty_row.copy(), record, "")
        if len(cells) > MAX_COLUMNS:
            raise UnusableInput(
                f"these records have over {MAX_COLUMNS:,} different fields; export them as JSON"
            )
        if len(cells) > len(self._empty_row):
            self._empty_row = dict.fromkeys(cells)
        return cells.values()


def _fill(cells: dict[str, Any], record: Mapping[str, Any], prefix: str) -> None:
    for key, value in record.items():
        if type(value) is float:
            cells[prefix + key] = value
        elif isinstance(value, str):
            cells[prefix + key] = as_text(value)
        elif isinstance(value, dict):
            _fill(cells, value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = json.encode(value).decode() if isinstance(value, (list, bool)) else value


def as_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text
