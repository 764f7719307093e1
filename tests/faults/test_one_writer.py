"""Commands that change the store go through a running gateway, or keep one out meanwhile."""

import json
import shutil
import socket
import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from hemogate.gateway.commands import channel, dispatch
from hemogate.gateway.commands.changes import Act, Erase, Register
from hemogate.gateway.settings import load_settings
from hemogate.gateway.store import registry
from hemogate.gateway.store.database import open_store
from hemogate.pipelines.interface import Artifact, Candidate
from hemogate.pipelines.messages import UnusableInput
from tests.faults.gateways import NO_REFITS, answer, command
from tests.support.client import Client
from tests.support.processes import Gateway, hemogate, wait_until
from tests.support.site import START, Site

SUSPEND = Act("suspend", {"analyzer": "*", "reason": "Service", "author": "Ana", "decided_at": START})


@pytest.fixture
def settings(tmp_path):
    return load_settings(store={"data_dir": tmp_path / "data"})


def test_a_promotion_is_the_same_action_with_a_gateway_and_without(broker, start_gateway, tmp_path):
    with closing((site := Site(folder := tmp_path / "data", history_of="cbc")).db):
        site.refit("risk")
    assert "no active version now" in command(folder, "models", "rollback", "risk").stderr
    with (
        Client(broker.port, "hemogate/main/out/action/cli") as actions,
        Client(broker.port, "+/+/+/flags/a") as client,
    ):
        start_gateway(env=NO_REFITS)
        assert answer(client, "A", "a", simulated=True)["models"]["risk"] is None
        hemogate("models", "promote", "risk", "--by", "Ana", "--data-dir", folder)
        assert answer(client, "B", "a", simulated=True)["models"]["risk"] == 1
        assert [each["action"] for each in actions.wait_for(2)] == ["rollback", "promote"]
    with pytest.raises(UnusableInput, match="already active"):
        command(folder, "models", "promote", "risk")


def test_beside_a_gateway_a_command_opens_nothing_for_writing(broker, start_gateway, settings, monkeypatch):
    gateway = start_gateway(env=NO_REFITS)
    with Client(broker.port) as client:
        answer(client, "A100200", patient_id="Jane-Doe")
    monkeypatch.delattr(dispatch, "_run_here")
    model = registry.pack(Candidate("risk", Artifact({}, {}), {}, False))
    assert dispatch.carry_out(Register(model, False), settings) == 1
    with closing(sqlite3.connect(gateway.data_dir / "hemogate.db", check_same_thread=False)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM inputs").fetchall()
        (ends := threading.Timer(5, backup.rollback)).start()
        assert dispatch.carry_out(Erase("Jane-Doe", None, "Ana"), settings)["inputs"] == 1
        assert not backup.in_transaction
        ends.join()
    assert not any(b"Jane-Doe" in file.read_bytes() for file in gateway.data_dir.glob("*.*"))


def test_a_gateway_waits_for_a_command_and_a_command_for_another(settings, monkeypatch):
    folder = settings.store.data_dir
    monkeypatch.setattr(dispatch, "PATIENCE_SECONDS", 0.3)
    other = open_store(folder, exclusive=True, briefly=True)
    with Gateway("none", folder, env=NO_REFITS, wait=False) as gateway:
        wait_until(lambda: "Waiting for a command" in gateway.log.read_text())
        with pytest.raises(UnusableInput, match="nothing was changed"):
            dispatch.carry_out(SUSPEND, settings)
        other.close()
        wait_until(gateway.ready)
        wait_until(lambda: (folder / channel.FILE_NAME).exists())
        dispatch.carry_out(SUSPEND, settings)
        assert gateway.query("SELECT kind, device FROM inputs") == [("suspend", "cli")]


def test_only_who_can_read_the_folder_is_served_and_only_its_gateway_is_told(settings):
    with Gateway("none", folder := settings.store.data_dir, env=NO_REFITS):
        wait_until(lambda: channel.call(folder)).close()
        file = folder / channel.FILE_NAME
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        # A copy of the folder must not lead a command to the original's gateway.
        (copy := folder.with_name("copy")).mkdir()
        shutil.copy(file, copy)
        assert channel.call(copy) is None
        port = json.loads(file.read_text())["port"]
        with socket.create_connection(("127.0.0.1", port), 30) as connection:
            connection.sendall(bytes(32))
            assert connection.recv(100) == b""

    def echo():
        with other.accept()[0] as connection:
            connection.sendall(connection.recv(32))

    # The killed gateway's file is still there, and another program has its port.
    with socket.create_server(("127.0.0.1", port)) as other:
        threading.Thread(target=echo, daemon=True).start()
        assert channel.call(folder) is None
    dispatch.carry_out(SUSPEND, settings)
