"""A laboratory that has only analyzers and a LIS."""

import pytest
from typer.testing import CliRunner

from hemogate.gateway.cli.app import app
from hemogate.pipelines.messages import UnusableInput
from tests.faults.gateways import NO_REFITS, answer
from tests.support.client import Client
from tests.support.processes import Gateway, free_port, wait_until
from tests.support.wire import Lis, connect, oru, send_hl7


def test_it_is_ready_reports_to_the_lis_and_owes_a_later_broker_nothing(broker, tmp_path):
    analyzer, lis_port, folder = free_port(), free_port(), tmp_path / "data"
    env = NO_REFITS | {"HEMOGATE_LIS__URL": f"hl7://127.0.0.1:{lis_port}"}
    with (
        Lis(lis_port) as lis,
        Gateway("none", folder, "--listen", f"hl7://127.0.0.1:{analyzer}/xn", env=env) as gateway,
        connect(analyzer) as connection,
    ):
        send_hl7(connection, oru("A100200"))
        assert wait_until(lis.samples) == ["A100200"]
        metrics = gateway.get("/metrics")[1]
        assert 'destination="mqtt"' not in metrics and "\nhemogate_broker_connected " not in metrics
        assert (gateway.get("/")[0], gateway.stop()) == (200, 0)
    with Client(broker.port) as client, Gateway(broker.url, folder, env=NO_REFITS) as gateway:
        assert [answer(client, "later")] == client.results("flags")
        assert gateway.metric("hemogate_broker_sessions_lost_total") == 0


def test_the_settings_check_and_there_is_nowhere_to_publish():
    assert CliRunner().invoke(app, ["check-config"], env={"HEMOGATE_BROKER__URL": "none"}).exit_code == 0
    with pytest.raises(UnusableInput, match="nowhere to publish"):
        CliRunner().invoke(app, ["simulate", "cbc", "--broker", "none"], catch_exceptions=False)
