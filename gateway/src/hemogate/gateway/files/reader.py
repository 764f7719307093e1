"""CSV and JSON Lines files, gzipped or not, as deliveries or as a table."""

import csv
import gzip
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from msgspec import DecodeError, json

from hemogate.gateway.intake.entries import Delivery
from hemogate.pipelines.cbc.analytes import ANALYTES

if TYPE_CHECKING:
    import pandas as pd

DEVICE = "file"
_COLUMNS = {
    "age": "age_years",
    "time": "measured_at",
    "subject_id": "patient_id",
    "seqn": "sample_id",
    "id": "sample_id",
}
_KIND_BY_FIELD = {"absorbance": "spectrum", "drawn_at": "hct-reference"}


def _open(path: Path) -> IO[str]:
    if path.suffix == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def read_deliveries(path: Path) -> Iterator[Delivery]:
    with _open(path) as file:
        if ".jsonl" in path.suffixes:
            yield from (_from_line(line) for line in file if line.strip())
            return
        rows = csv.reader(file)
        header = [_COLUMNS.get(name, name) for name in next(rows, [])]
        for row in rows:
            cells = {name: cell for name, cell in zip(header, row, strict=False) if cell}
            yield Delivery("cbc", DEVICE, json.encode(_from_row(cells, rows.line_num)), time.time())


def _from_line(line: str) -> Delivery:
    kind = "cbc"
    with suppress(DecodeError, TypeError):
        document = json.decode(line)
        kind = next((kind for field, kind in _KIND_BY_FIELD.items() if field in document), kind)
    return Delivery(kind, DEVICE, line.encode(), time.time())


def _from_row(cells: dict[str, str], line: int) -> dict[str, Any]:
    def number(cell: str) -> float | str:
        try:
            return float(cell)
        except ValueError:
            return cell

    message: dict[str, Any] = {"sample_id": f"line-{line}", "undated": "measured_at" not in cells}
    message |= {
        name: cells[name] for name in ("sample_id", "patient_id", "measured_at", "sex") if name in cells
    }
    if "age_years" in cells:
        message["age_years"] = number(cells["age_years"])
    return message | {"values": {name: number(cell) for name, cell in cells.items() if name in ANALYTES}}


def read_table(path: Path) -> "pd.DataFrame":
    """The file's columns, under the contract's names where it has them."""
    import pandas as pd

    return pd.read_csv(path).rename(columns=_COLUMNS)


def column_name(typed: str) -> str:
    """The name in `read_table`'s frame of a column that the user named."""
    return _COLUMNS.get(typed, typed)
