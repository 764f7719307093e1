"""`hemogate run` as a process, on a real Mosquitto."""

import json
import stat
from collections import Counter

import pytest

from hemogate.simulators.catalogue import SIMULATORS
from tests.support.client import Client
from tests.support.processes import hemogate, wait_until
from tests.support.site import Site, cbc, history, traffic

NO_REFITS = {"HEMOGATE_REFIT__ENABLED": "false"}


def status(broker):
    with Client(broker.port, "hemogate/main/status") as client:
        return client.wait_for(1)[0]["status"]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_inputs_are_answered_and_counted_and_wait_for_an_absent_gateway(broker, start_gateway, protocol):
    gateway = start_gateway(env={"HEMOGATE_BROKER__PROTOCOL": protocol}, fresh=protocol == "5")
    with Client(broker.port) as client:
        for payload in (cbc(), cbc(), b"{", cbc({"hgb": 5}, sample_id="S2")):
            client.send("cbc", payload, "xn-1", retain=True)
        assert [result["critical"] for result in client.wait_for(2, "flags")] == [False, True]
        client.wait_for(1, "rejected")
        assert {topic for topic, _, _ in client.received} == {
            f"hemogate/main/out/{k}/xn-1" for k in ("flags", "rejected")
        }
        names = ("inputs", "results", "duplicates", "rejected")
        assert [gateway.metric(f"hemogate_{name}_total", kind="cbc") for name in names] == [4, 2, 1, 1]
        assert (status(broker), gateway.get("/healthz")[0]) == ("online", 200)
        assert (gateway.stop(), status(broker)) == (0, "offline")
        client.send("cbc", cbc(sample_id="S3"))
        gateway.start()
        assert [result["sample_id"] for result in client.wait_for(3, "flags")] == ["S1", "S2", "S3"]
    assert stat.S_IMODE(gateway.data_dir.stat().st_mode) == 0o700
    gateway.kill()
    wait_until(lambda: status(broker) == "offline")


def test_three_kills_lose_nothing_and_count_nothing_twice(broker, start_gateway):
    events = traffic("cbc", 12_000, faults=True)
    for kind in SIMULATORS.keys() - {"cbc"}:
        for place, event in enumerate(traffic(kind, 100, devices=2)):
            events.insert(place * 100, event)
    undisturbed = Site()
    # Dialysis alarms go by the gateway's own clock, so they differ from run to run.
    expected = {result["id"]: result for result in undisturbed.commit(events) if "alarm" not in result}
    gateway = start_gateway("--simulated", env=NO_REFITS)
    gateway.stop()
    with Client(broker.port) as client:
        client.send_events(events)
        for _ in range(3):
            stored = gateway.query("SELECT count(*) FROM inputs")
            gateway.start()
            wait_until(lambda: gateway.query("SELECT count(*) FROM inputs") > stored)  # noqa: B023
            gateway.kill()
        assert gateway.query("SELECT count(*) FROM inputs") < [(len(events),)]
        client.send_events(events[:2000])
        gateway.start()
        wait_until(lambda: expected.keys() <= {result["id"] for result in client.results()})
        assert gateway.stop() == 0
        assert all(
            expected[result["id"]] == result for result in client.results() if result["id"] in expected
        )
    assert gateway.query("SELECT count(*) FROM inputs") == [(len(events),)]
    learned = gateway.query(
        "SELECT space, key, value FROM state WHERE space LIKE 'risk.%' ORDER BY space, key"
    )
    assert learned == [row for row in undisturbed.state() if row[0].startswith("risk.")]


def test_a_refit_is_promoted_and_the_command_line_can_roll_it_back(broker, start_gateway):
    gateway = start_gateway("--simulated")
    with Client(broker.port) as client:

        def version_used(sample_id):
            client.send("cbc", cbc(sample_id=sample_id, simulated=True))
            found = wait_until(lambda: [r for r in client.results("flags") if r["sample_id"] == sample_id])
            return found[0]["models"]["risk"]

        client.send_events(history("cbc"))
        wait_until(lambda: gateway.metric("hemogate_refits_total", model="risk", outcome="promoted"))
        assert version_used("A") == 1
        hemogate("models", "rollback", "risk", "--data-dir", gateway.data_dir)
        assert version_used("B") is None
        hemogate("models", "promote", "risk", 1, "--data-dir", gateway.data_dir)
        assert version_used("C") == 1
    listed = json.loads(hemogate("models", "list", "--json", "--data-dir", gateway.data_dir).stdout)
    assert ("risk", 1, "active") in [(row["name"], row["version"], row["status"]) for row in listed]


def test_a_failed_refit_is_visible_and_the_active_model_keeps_serving(broker, start_gateway, tmp_path):
    site = Site(tmp_path / "data", history_of="cbc")
    site.refit("risk")
    site.db.close()
    gateway = start_gateway(env={"HEMOGATE_REFIT__TIMEOUT_SECONDS": "0.05"})
    wait_until(lambda: gateway.metric("hemogate_refits_total", model="risk", outcome="failed"))
    with Client(broker.port) as client:
        client.send("cbc", cbc(sample_id="after", simulated=True))
        found = wait_until(lambda: [r for r in client.results("flags") if r["sample_id"] == "after"])
    assert found[0]["models"]["risk"] == 1


def test_all_of_nhanes_is_answered_once(broker, start_gateway, public_data):
    gateway = start_gateway()
    with Client(broker.port, "hemogate/main/out/flags/#") as client:
        hemogate(
            "replay", public_data / "cbc/nhanes_cbc.csv.gz", "--broker", broker.url, "--rate", 0, fresh=True
        )
        wait_until(lambda: len(client.received) >= 87_195, 600)
        assert [gateway.metric(f"hemogate_{name}_total", kind="cbc") for name in ("inputs", "results")] == [
            87_195
        ] * 2
        answers = Counter(result["sample_id"] for result in client.results())
    assert (len(answers), set(answers.values())) == (87_195, {1})
    assert gateway.metric("hemogate_refits_total", model="risk", outcome="promoted") >= 1
