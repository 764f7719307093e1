"""The store's formats. `schema.sql` is format 1, and each script here makes the next one.

A new store runs them all, so it cannot differ from an upgraded one. A released script never changes.
"""

import sqlite3
from importlib.resources import files

SCRIPTS: tuple[str, ...] = ()


def latest_format() -> int:
    return 1 + len(SCRIPTS)


def upgrade(db: sqlite3.Connection, found: int) -> None:
    """Bring a store of format `found` (0 if empty) to the latest, in one transaction."""
    schema = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
    steps = "\n;".join((schema, *SCRIPTS)[found:])
    with db:
        db.executescript(f"BEGIN IMMEDIATE; {steps}\n; PRAGMA user_version = {latest_format()}")
