"""The times from which retention has dropped records, so that a report can say that its period is incomplete."""

import sqlite3
from collections.abc import Iterable

from hemogate.gateway.store.rows import LISTED, as_list, column
from hemogate.pipelines.hct.records import LISTINGS, LOGS
from hemogate.pipelines.hct.reference_records import REFERENCES
from hemogate.pipelines.specimens.identity import DAY

DIALYSIS = "dialysis"


def note_tubes(db: sqlite3.Connection, ids: list[str]) -> None:
    """Call it in the transaction that drops them."""
    _note(db, db.execute(f"SELECT kind, at FROM specimens WHERE id IN {LISTED}", (as_list(ids),)).fetchall())


def note_state(db: sqlite3.Connection, rows: list[int]) -> None:
    """Call it in the transaction that drops these rows of `state`."""
    times = []
    query = f"SELECT space, key, value FROM state WHERE rowid IN {LISTED} AND +space IN (?, ?, ?)"
    for space, key, value in db.execute(query, (as_list(rows), LISTINGS.name, LOGS.name, REFERENCES.name)):
        if space == REFERENCES.name:
            times.append(REFERENCES.decode(value).at)
        elif space == LISTINGS.name:
            times.append(float(key.partition("/")[0]))
        elif (log := LOGS.decode(value)).listed_as:
            started_at = float(log.listed_as.partition("/")[0])
            times += [started_at, *(started_at + entry.second for entry in log.entries if entry.alarm)]
    _note(db, ((DIALYSIS, at) for at in times))


def _note(db: sqlite3.Connection, dropped: Iterable[tuple[str, float]]) -> None:
    db.executemany(
        """INSERT INTO thinned VALUES (?1, ?2, ?3, ?3) ON CONFLICT (kind, day)
           DO UPDATE SET earliest = min(earliest, ?3), latest = max(latest, ?3)""",
        [(kind, int(at // DAY), at) for kind, at in dropped],
    )


def kinds_between(db: sqlite3.Connection, since: float, until: float) -> set[str]:
    return set(
        column(db, "SELECT DISTINCT kind FROM thinned WHERE latest >= ? AND earliest < ?", since, until)
    )
