"""Opening the store, and its transactions."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from hemogate.gateway.store.locks import InUse, sole_use
from hemogate.gateway.store.migrations import latest_format, upgrade
from hemogate.gateway.store.progress import Progress, shown
from hemogate.gateway.store.settings import Site
from hemogate.pipelines.messages import UnusableInput

FILE_NAME = "hemogate.db"
_DEFAULT_SITE = Site()

_WRITER = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
    PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 3000; PRAGMA journal_size_limit = 67108864
"""


class _Connection(sqlite3.Connection):
    # Released on closing.
    held: ExitStack

    def close(self) -> None:
        super().close()
        self.held.close()


def connect(target: str) -> _Connection:
    # A connection may be opened on one thread and then handed to the one that uses it.
    db = _Connection(target, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
    db.held = ExitStack()
    return db


def format_of(db: sqlite3.Connection, place: Path) -> int:
    try:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise UnusableInput(f"cannot read the store in {place}: {error}") from None
    if found > latest_format():
        raise UnusableInput(
            f"the store in {place} has format {found}, from a newer hemogate; upgrade to open it"
        )
    return found


def existing(folder: Path) -> Path:
    if not (path := folder / FILE_NAME).is_file():
        raise UnusableInput(f"{folder} holds no hemogate store")
    return path.resolve()


def file_of(db: sqlite3.Connection) -> Path:
    return Path(db.execute("PRAGMA database_list").fetchone()[2])


def make_folder(folder: Path) -> None:
    """A folder that has other uses keeps its permissions. The store's files are private anyway."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()) and folder.stat().st_uid == os.geteuid():
        folder.chmod(0o700)


def open_store(
    folder: Path,
    site: Site = _DEFAULT_SITE,
    *,
    create: bool = True,
    exclusive: bool = False,
    briefly: bool = False,
    alive: Callable[[], None] = lambda: None,
) -> sqlite3.Connection:
    """The writing connection. A commit is on disk when it returns.

    A gateway opens it `exclusive`. A command also sets `briefly`, so that a starting gateway waits for it.
    An older store is upgraded, and `alive` is called every few seconds meanwhile.
    """
    path = folder / FILE_NAME if create else existing(folder)
    if not path.exists():
        make_folder(folder)
        path.touch(0o600)
    with ExitStack() as on_failure:
        try:
            db = connect(path.resolve().as_uri())
            on_failure.callback(db.close)
            if exclusive:
                db.held.enter_context(_held(db, folder, briefly, alive))
            found = format_of(db, folder)
            db.executescript(_WRITER)
            if found < latest_format():
                opening = f"Upgrading the store in {folder} from format {found} to {latest_format()}"
                with (
                    # An older gateway must not find its tables changed under it.
                    nullcontext() if exclusive else sole_use(folder),
                    shown(opening, alive) if found else nullcontext(Progress()) as progress,
                ):
                    upgrade(db, site, progress)
                    # The log has grown larger than the old store.
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise UnusableInput(f"cannot open the store in {folder}: {error}") from None
        on_failure.pop_all()
    if exclusive:
        # The intake retries by itself, and says meanwhile that it is not ready.
        db.execute("PRAGMA busy_timeout = 2000")
        # An erasure's working copy stays in the data folder. The setting holds for the whole process.
        db.execute("PRAGMA temp_store_directory = '{}'".format(str(path.resolve().parent).replace("'", "''")))
    return db


@contextmanager
def _held(db: sqlite3.Connection, folder: Path, briefly: bool, alive: Callable[[], None]) -> Iterator[None]:
    try:
        with sole_use(folder, briefly=briefly, alive=alive):
            yield
    except InUse as error:
        # The gateway of an older release takes no commands, so there is no use in waiting for it.
        if 0 < format_of(db, folder) < latest_format():
            raise UnusableInput(str(error)) from None
        raise


def open_reader(folder: Path, site: Site = _DEFAULT_SITE) -> sqlite3.Connection:
    """A connection that changes nothing in the folder. Of an older format it reads an upgraded copy."""
    path = existing(folder)
    if path.with_name(f"{FILE_NAME}-wal").exists():
        mode = "mode=ro"
    else:
        # Only a connection that may write removes the log's files again. It also stays correct, as an
        # immutable one would not, if a gateway starts meanwhile.
        mode = "mode=rw" if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK) else "immutable=1"
    try:
        db = connect(f"{path.as_uri()}?{mode}")
    except sqlite3.Error as error:
        raise UnusableInput(f"cannot open the store in {folder}: {error}") from None
    if (found := format_of(db, folder)) < latest_format():
        opening = f"The store in {folder} has format {found}. It stays so, and a temporary copy is upgraded"
        with closing(db) as original, shown(opening) as progress:
            progress.begin("copying")
            original.backup(db := connect(""))
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000")
            upgrade(db, site, progress)
    db.execute("PRAGMA query_only = ON")
    return db


def open_scratch() -> sqlite3.Connection:
    """A store that spills to a temporary file, and is gone when it is closed."""
    db = connect("")
    db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -32000")
    upgrade(db, _DEFAULT_SITE, Progress())
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextmanager
def savepoint(db: sqlite3.Connection) -> Iterator[None]:
    """Inside a transaction: if the block raises, what it wrote is undone."""
    db.execute("SAVEPOINT step")
    try:
        yield
    except Exception:
        db.execute("ROLLBACK TO step")
        raise
    finally:
        db.execute("RELEASE step")


def is_simulated(db: sqlite3.Connection) -> bool | None:
    """Whether the store learns from simulated data or from real data. None until it is declared, or has an input."""
    row = db.execute("SELECT value FROM meta WHERE key = 'simulated'").fetchone()
    return None if row is None else bool(row[0])


def settle_simulated(db: sqlite3.Connection, simulated: bool) -> bool:
    """Record whether the store is simulated, unless that is already recorded. Returns the recorded value."""
    if (known := is_simulated(db)) is not None:
        return known
    db.execute("INSERT INTO meta VALUES ('simulated', ?)", (simulated,))
    return simulated


def declare_simulated(db: sqlite3.Connection) -> None:
    if not settle_simulated(db, True):
        raise UnusableInput(
            f"{file_of(db).parent} is a real data folder, and cannot become simulated; give a trial a new folder"
        )


def is_scratch(db: sqlite3.Connection) -> bool:
    return not file_of(db).name
