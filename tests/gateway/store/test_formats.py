"""Opening a store: the lock, migrations, and the cost of a restart."""

import sqlite3
import stat
import sys
from contextlib import closing

import psutil
import pytest

from hemogate.gateway.store import migrations
from hemogate.gateway.store.database import open_reader, open_store
from hemogate.pipelines.messages import UnusableInput
from tests.faults.gateways import NO_REFITS
from tests.support.processes import Gateway, hemogate
from tests.support.site import Site, cbc, traffic

LATER = (
    "ALTER TABLE audit ADD COLUMN place TEXT; -- a comment",
    "CREATE TABLE notes AS SELECT ref FROM inputs;",
)


@pytest.fixture
def folder(tmp_path):
    site = Site(tmp_path / "data")
    site.send("cbc", cbc())
    site.db.close()
    return tmp_path / "data"


def release(monkeypatch, *scripts):
    steps = [lambda db, *_, script=script: migrations.run_script(db, script) for script in scripts]
    monkeypatch.setattr(migrations, "STEPS", (*migrations.STEPS, *steps))


def layout(db):
    return db.execute("PRAGMA user_version").fetchall(), sorted(
        db.execute("SELECT name, sql FROM sqlite_schema")
    )


def test_an_upgraded_store_keeps_its_data_and_equals_a_new_one(folder, tmp_path, monkeypatch):
    release(monkeypatch, *LATER)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    with closing(open_reader(folder)) as db:
        assert db.execute("SELECT ref FROM notes").fetchall() == [("S1",)]
    assert before == {file.name: file.read_bytes() for file in folder.iterdir()}
    upgraded = Site(folder)
    assert layout(upgraded.db) == layout(open_store(tmp_path / "new"))
    assert upgraded.db.execute("SELECT ref FROM notes").fetchall() == [("S1",)]
    assert upgraded.send("cbc", cbc()) is None


def test_a_migration_that_fails_leaves_the_store_as_it_was(folder, monkeypatch):
    with closing(open_reader(folder)) as db:
        before = layout(db)
    with monkeypatch.context() as patch, pytest.raises(UnusableInput, match="no such table"):
        release(patch, *LATER, "DROP TABLE absent")
        open_store(folder)
    assert layout(open_store(folder, exclusive=True)) == before


def test_a_running_gateway_keeps_out_another_and_any_migration(folder, broker, monkeypatch):
    with closing(open_store(folder, exclusive=True)):
        second = hemogate(
            "run", "--data-dir", folder, "--broker", broker.url, "--http", "127.0.0.1:0", status=1
        )
        assert "in use by another gateway" in second.stderr
        open_store(folder).close()
        release(monkeypatch, *LATER)
        with pytest.raises(UnusableInput, match="in use"):
            open_store(folder)
    open_store(folder, exclusive=True).close()


@pytest.mark.parametrize("opener", [open_store, open_reader])
def test_a_store_from_a_newer_release_is_refused_untouched(folder, opener):
    with closing(sqlite3.connect(file := folder / "hemogate.db")) as db:
        db.execute("PRAGMA user_version = 999")
    before = file.read_bytes()
    with pytest.raises(UnusableInput, match="format 999, from a newer hemogate"):
        opener(folder)
    assert file.read_bytes() == before


@pytest.mark.parametrize("exclusive", [False, True])
def test_a_commit_is_on_disk_when_it_returns(folder, exclusive):
    # A kill cannot show this, since the kernel keeps what was written. 2 is FULL: NORMAL does not sync a commit.
    with closing(open_store(folder, exclusive=exclusive)) as db:
        settings = [
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("journal_mode", "synchronous", "fullfsync")
        ]
    assert settings == ["wal", 2, 1]


def test_a_folder_with_other_uses_keeps_its_permissions(folder):
    folder.parent.chmod(0o755)
    with closing(open_store(folder.parent)):
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.parent.iterdir()}
    assert stat.S_IMODE(folder.parent.stat().st_mode) == 0o755
    assert modes == {"data": 0o700} | {f"hemogate.db{ending}": 0o600 for ending in ("", "-wal", "-shm")}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the bytes that a process reads")
def test_a_restart_reads_no_more_for_a_longer_history(broker, tmp_path):
    events, read, size = traffic("cbc", 20_000), [], []
    with Gateway(broker.url, tmp_path / "data", env=NO_REFITS) as gateway:
        for some in (events[:2000], events[2000:]):
            gateway.kill()
            with closing((site := Site(gateway.data_dir)).db):
                site.commit(some)
                site.db.execute("REPLACE INTO outboxes SELECT 'mqtt', max(seq) FROM results")
            gateway.start()
            read.append(psutil.Process(gateway.process.pid).io_counters().read_chars)
            size.append((gateway.data_dir / "hemogate.db").stat().st_size)
    assert read[1] - read[0] < 0.01 * (size[1] - size[0])
