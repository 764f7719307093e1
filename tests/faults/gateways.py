"""Gateways to break, and what the fault tests ask of them."""

import json
from pathlib import Path

from typer.testing import CliRunner

from hemogate.gateway.cli.app import app
from tests.support.client import Client
from tests.support.processes import Gateway, wait_until
from tests.support.site import cbc

ROOT = Path(__file__).parents[2]
NO_REFITS = {"HEMOGATE_REFIT__ENABLED": "false"}


class Sabotaged(Gateway):
    def _new_process(self, log):
        return super()._new_process(log, prepare="tests.faults.sabotage:sabotage")


class WithShiftedClock(Gateway):
    def _new_process(self, log):
        return super()._new_process(log, prepare="tests.faults.sabotage:shift_clock")


def command(folder, *arguments, status=0):
    """What a command prints. It runs in this process, which saves the seconds of its imports."""
    done = CliRunner().invoke(app, [*arguments, "--data-dir", str(folder)], catch_exceptions=False)
    assert done.exit_code == status, done.stderr
    return done


def listed(folder):
    return json.loads(command(folder, "rejected", "list", "--json").stdout)


def status(broker):
    with Client(broker.port, "hemogate/main/status") as client:
        return client.wait_for(1)[0]["status"]


def answer(client, sample_id, device="dev", **fields):
    client.send("cbc", cbc(sample_id=sample_id, **fields), device)
    return wait_until(lambda: [r for r in client.results("flags") if r["sample_id"] == sample_id])[0]


def wait_for_answers(client, expected):
    """Every expected result arrives, and any that comes twice has the same content."""
    by_id = {result["id"]: result for result in expected}
    wait_until(
        lambda: len(client.received) >= len(by_id) and by_id.keys() <= {r["id"] for r in client.results()}
    )
    assert all(by_id.get(result["id"], result) == result for result in client.results())


def stored(gateway):
    return gateway.query("SELECT count(*) FROM inputs")[0][0]


def unsent(gateway):
    return gateway.metric("hemogate_outbox_depth", destination="mqtt")
