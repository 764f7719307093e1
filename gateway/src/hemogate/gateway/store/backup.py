"""Backup and restore. A backup is the store itself at one moment, as a single SQLite file."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hemogate.gateway.store.database import FILE_NAME, connect, existing, format_of, make_folder
from hemogate.gateway.store.locks import sole_use
from hemogate.pipelines.messages import UnusableInput


@contextmanager
def _written_whole(target: Path) -> Iterator[Path]:
    """A private file to fill. It gets the target's name only once it is a sound store, and on disk."""
    descriptor, name = tempfile.mkstemp(".partial", f"{target.name}.", target.parent)
    partial = Path(name).resolve()
    try:
        yield partial
        os.fsync(descriptor)
        partial.replace(target)
    finally:
        os.close(descriptor)
        partial.unlink(missing_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def _verify(copy: Path, original: Path) -> int:
    """Returns how many inputs it holds."""
    with closing(connect(f"{copy.as_uri()}?immutable=1")) as db:
        if not format_of(db, original):
            raise UnusableInput(f"{original} is not a hemogate store")
        try:
            if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) == "ok":
                return int(db.execute("SELECT count(*) FROM inputs").fetchone()[0])
        except sqlite3.DatabaseError as error:
            verdict = error
        raise UnusableInput(f"{original} is damaged: {' '.join(str(verdict).split())}")


def back_up(folder: Path, target: Path) -> int:
    """Copy the store in its own format, while a gateway goes on writing. Returns the number of inputs."""
    source = existing(folder)
    if target.exists():
        raise UnusableInput(f"{target} exists; give the name of a new file")
    if not target.parent.is_dir():
        raise UnusableInput(f"there is no folder {target.parent}")
    with _written_whole(target) as partial:
        try:
            with closing(connect(f"{source.as_uri()}?mode=rw")) as db:
                db.execute("VACUUM INTO ?", (str(partial),))
        except sqlite3.Error as error:
            raise UnusableInput(f"cannot copy {source} to {target}: {error}") from None
        return _verify(partial, source)


def restore(backup: Path, folder: Path) -> int:
    """Make a new data folder from a backup. Returns the number of inputs."""
    if backup.with_name(f"{backup.name}-wal").exists():
        raise UnusableInput(
            f"{backup} has part of its data in a -wal file; back up its folder, and restore that backup"
        )
    with backup.open("rb") as source:
        make_folder(folder)
        with sole_use(folder):
            # A log left from another store would be played into this one.
            if any((folder / f"{FILE_NAME}{ending}").exists() for ending in ("", "-wal")):
                raise UnusableInput(
                    f"{folder} already holds a store; move it away, or restore to a new folder"
                )
            with _written_whole(folder / FILE_NAME) as partial:
                with partial.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                return _verify(partial, backup)
