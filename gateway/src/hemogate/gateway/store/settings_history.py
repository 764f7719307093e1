"""Which settings were in force when, and who validated them. Functions that write run in the caller's transaction."""

import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from msgspec import json

from hemogate.gateway.store import registry
from hemogate.gateway.store.rows import column
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.setting_lists import Difference, Listed, differences


class Entry(NamedTuple):
    """A person's statement that a version was validated, or the withdrawal of one."""

    at: float
    author: str
    note: str
    validated: bool


class Period(NamedTuple):
    """`ended_at` is None for the latest. `entries` are its version's, oldest first."""

    number: int
    version: int
    began_at: float
    ended_at: float | None
    differences: list[Difference]
    entries: list[Entry]

    @property
    def validation(self) -> Entry | None:
        return self.entries[-1] if self.entries and self.entries[-1].validated else None


def begin(
    db: sqlite3.Connection, version: int, settings: Listed, defaults: Callable[[], Listed], now: float
) -> None:
    """A restart with the same settings goes on with their period."""
    number, latest = db.execute("SELECT max(number), version FROM settings_periods").fetchone()
    changes = differences(settings_of(db, number) if number else defaults(), settings)
    if changes or version != latest:
        db.execute(
            "INSERT INTO settings_periods VALUES (NULL, ?, ?, ?, ?)",
            (now, version, json.encode(changes), json.encode(settings)),
        )


def periods(db: sqlite3.Connection) -> list[Period]:
    """Newest first."""
    query = """SELECT number, version, began_at, lead(began_at) OVER (ORDER BY number), differences
               FROM settings_periods ORDER BY number DESC"""
    return [
        Period(
            number, version, began, ended, json.decode(changes, type=list[Difference]), entries(db, version)
        )
        for number, version, began, ended, changes in db.execute(query).fetchall()
    ]


def period_of(db: sqlite3.Connection, version: int | None, at: float) -> Period | None:
    """The one in which a result arrived. Where the result names its version, a wrong clock cannot mislead."""
    own = [each for each in periods(db) if version in (None, each.version)]
    return next(
        (each for each in own if each.began_at <= at), own[-1] if own and version is not None else None
    )


def settings_of(db: sqlite3.Connection, number: int) -> Listed:
    (stored,) = db.execute("SELECT settings FROM settings_periods WHERE number = ?", (number,)).fetchone()
    found: Listed = json.decode(stored)
    return found


def in_force(db: sqlite3.Connection) -> tuple[int, Listed] | None:
    """The version and the settings that a gateway last started with."""
    number, version = db.execute("SELECT max(number), version FROM settings_periods").fetchone()
    return (version, settings_of(db, number)) if number else None


def not_yet_run(db: sqlite3.Connection) -> list[int]:
    """The versions that have entries and no period, the newest first."""
    query = """SELECT version FROM settings_validations WHERE version NOT IN (SELECT version FROM settings_periods)
               GROUP BY version ORDER BY max(seq) DESC"""
    return column(db, query)


def entries(db: sqlite3.Connection, version: int) -> list[Entry]:
    query = "SELECT at, author, note, validated FROM settings_validations WHERE version = ? ORDER BY seq"
    return [Entry(at, author, note, bool(flag)) for at, author, note, flag in db.execute(query, (version,))]


def add_entry(db: sqlite3.Connection, version: int, entry: Entry) -> None:
    """A version may be validated before any gateway has run with it, and again, as by a second person."""
    if not (entry.validated or any(each.validated for each in entries(db, version)[-1:])):
        raise UnusableInput(f"version {version} is not recorded as validated")
    db.execute("INSERT INTO settings_validations VALUES (NULL, ?, ?, ?, ?, ?)", (version, *entry))
    action = "settings-validated" if entry.validated else "settings-validation-withdrawn"
    registry.record(db, entry.at, entry.author, action, f"settings {version}")
