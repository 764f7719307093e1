"""Opening the store, and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from hemogate.pipelines.messages import UnusableInput

FORMAT = 1
FILE_NAME = "hemogate.db"


def _connect(target: str) -> sqlite3.Connection:
    # A connection may be opened on one thread and then handed to the one that uses it.
    return sqlite3.connect(target, uri=True, isolation_level=None, check_same_thread=False, timeout=30)


def _create_schema(db: sqlite3.Connection) -> None:
    schema = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
    db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {FORMAT}; COMMIT")


def _format_of(db: sqlite3.Connection, folder: Path) -> int:
    try:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise UnusableInput(f"cannot read the store in {folder}: {error}") from None
    if found > FORMAT:
        raise UnusableInput(
            f"the store in {folder} has format {found}, from a newer hemogate; upgrade to open it"
        )
    return found


def _existing(folder: Path) -> Path:
    if not (path := folder / FILE_NAME).is_file():
        raise UnusableInput(f"{folder} holds no hemogate store")
    return path


def open_store(folder: Path, *, create: bool = True) -> sqlite3.Connection:
    """The writing connection. A commit is on disk when it returns."""
    path = folder / FILE_NAME if create else _existing(folder)
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        path.touch(0o600)
    db = _connect(path.resolve().as_uri())
    found = _format_of(db, folder)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000")
    if found == 0:
        _create_schema(db)
    return db


def open_reader(folder: Path) -> sqlite3.Connection:
    """A connection that cannot write. It leaves no file behind in a folder that no gateway is using."""
    path = _existing(folder).resolve()
    in_use = path.with_name(f"{FILE_NAME}-wal").exists()
    db = _connect(path.as_uri() + ("?mode=ro" if in_use else "?immutable=1"))
    _format_of(db, folder)
    return db


def open_scratch() -> sqlite3.Connection:
    """A store that spills to a temporary file, and is gone when it is closed."""
    db = _connect("")
    db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -32000")
    _create_schema(db)
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def is_simulated(db: sqlite3.Connection) -> bool | None:
    """Whether the store learns from simulated data or from real data. None until its first input."""
    row = db.execute("SELECT value FROM meta WHERE key = 'simulated'").fetchone()
    return None if row is None else bool(row[0])


def settle_simulated(db: sqlite3.Connection, simulated: bool) -> bool:
    """Record the store's nature unless it has one, and return the one that holds."""
    if (known := is_simulated(db)) is not None:
        return known
    db.execute("INSERT INTO meta VALUES ('simulated', ?)", (simulated,))
    return simulated
