"""A data folder is real unless it is declared simulated."""

import pytest

from hemogate.gateway.commands.changes import Register
from hemogate.gateway.commands.dispatch import carry_out
from hemogate.gateway.settings import load_settings
from hemogate.gateway.store import registry
from hemogate.pipelines.interface import Artifact, Candidate
from tests.faults.gateways import NO_REFITS, answer
from tests.support.client import Client
from tests.support.processes import Gateway, free_port, wait_until
from tests.support.wire import Lis


def test_a_simulated_first_message_does_not_keep_a_real_critical_from_the_lis(broker, start_gateway):
    with Lis(port := free_port()) as lis, Client(broker.port) as client:
        gateway = start_gateway(env=NO_REFITS | {"HEMOGATE_LIS__URL": f"hl7://127.0.0.1:{port}"})
        assert answer(client, "trial", simulated=True)["isolated"]
        assert answer(client, "real", values={"plt": 5})["critical"]
        assert wait_until(lis.samples) == ["real"]
    gateway.stop()
    with Gateway(broker.url, gateway.data_dir, "--simulated", wait=False) as trial:
        assert trial.process.wait(120) == 1
    assert "is a real data folder" in trial.log.read_text()


def test_a_folder_that_was_declared_simulated_stays_so(broker, tmp_path):
    with Gateway(broker.url, tmp_path / "data", "--simulated", env=NO_REFITS):
        pass
    with Gateway(broker.url, tmp_path / "data", env=NO_REFITS) as gateway, Client(broker.port) as client:
        assert answer(client, "real")["isolated"]
        assert "isolated" not in answer(client, "trial", simulated=True)
    assert "This data folder is simulated" in gateway.log.read_text()


def test_a_simulated_model_does_not_make_a_new_folder_simulated(tmp_path):
    change = Register(registry.pack(Candidate("risk", Artifact({}, {}), {}, False)), simulated=True)
    with pytest.raises(ValueError, match="--simulated"):
        carry_out(change, load_settings(store={"data_dir": tmp_path}), create=True)
    assert carry_out(change, load_settings(store={"data_dir": tmp_path, "simulated": True}), create=True) == 1
