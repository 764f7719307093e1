"""Passing many rows, or many values, to one statement."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from msgspec import json

# Few enough that the connection keeps a prepared statement for every size.
ROWS_PER_QUERY = 32
# Stands for a parameter that `as_list` made.
LISTED = "(SELECT value FROM json_each(?))"


def as_list(values: Iterable[int | str]) -> str:
    return json.encode(list(values)).decode()


def insert(db: sqlite3.Connection, target: str, rows: Sequence[tuple[object, ...]], ending: str = "") -> None:
    """Many rows to a statement, which costs about a third less than one to each."""
    if not rows:
        return
    # OR FAIL spares SQLite a journal per statement. The caller's transaction is rolled back anyway.
    statement, row = f"INSERT OR FAIL INTO {target} VALUES ", f"({','.join('?' * len(rows[0]))})"
    whole = len(rows) - len(rows) % ROWS_PER_QUERY
    if whole:
        groups = (rows[start : start + ROWS_PER_QUERY] for start in range(0, whole, ROWS_PER_QUERY))
        many = statement + ",".join([row] * ROWS_PER_QUERY) + ending
        db.executemany(many, (list(chain(*group)) for group in groups))
    db.executemany(statement + row + ending, rows[whole:])


def column(db: sqlite3.Connection, query: str, *parameters: object) -> list[Any]:
    return [value for (value,) in db.execute(query, parameters)]
