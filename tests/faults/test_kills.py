"""SIGKILL at any moment."""

import json
import random
import signal
import time
from collections import Counter

from msgspec import msgpack

from hemogate.gateway.cli.stores import act, settings_for
from hemogate.simulators.catalogue import SIMULATORS
from tests.faults.gateways import stored, wait_for_answers
from tests.support.client import Client
from tests.support.processes import Gateway, wait_until
from tests.support.site import Site, history, traffic

KILLS = 50
EAGER_REFITS = {"HEMOGATE_REFIT__MIN_GAP_SECONDS": "0", "HEMOGATE_RISK__REFIT_AFTER": "200"}
# The smear model's refit is too long to wait for, and takes the same path.
EAGER_REFITS["HEMOGATE_SMEAR__REFIT_AFTER"] = "1000000"


def mixed_traffic(chance):
    """Every simulator with its faults, shuffled together, and one input in twenty sent twice."""
    streams = {
        kind: traffic(kind, {"cbc": 8000, "spectrum": 1000}.get(kind, 100), devices=2, faults=True)
        for kind in SIMULATORS
    }
    turns = [kind for kind, events in streams.items() for _ in events]
    chance.shuffle(turns)
    remaining, events = {kind: iter(events) for kind, events in streams.items()}, []
    for kind in turns:
        events.append(next(remaining[kind]))
        if chance.random() < 0.05:
            events.append(chance.choice(events))
    return events


def switch_the_risk_model(gateway, chance):
    """What `hemogate models promote` and `rollback` do, through the running gateway."""
    versions = gateway.query("SELECT version, status FROM models WHERE name = 'risk'")
    idle = [version for version, status in versions if status != "active"]
    kind, version = ("promote", chance.choice(idle)) if idle else ("rollback", versions[0][0])
    try:
        act(settings_for(None, gateway.data_dir), kind, "a test", model="risk", version=version)
    except ValueError as error:
        # A refit was promoted meanwhile.
        if "is not the active one" not in str(error):
            raise


def without_batch_errors(rows):
    """They are those of whichever refit was active."""
    ((value,),) = rows
    learned = msgpack.decode(value)
    del learned["errors"]["batch"]
    return learned


def test_fifty_kills_amid_refits_and_promotions_lose_nothing_and_count_nothing_twice(broker, disk_path):
    chance = random.Random(8)
    past, events = history("cbc"), mixed_traffic(chance)
    share = len(events) // KILLS + 1
    seen, undisturbed, distinct = Counter(), Site(), []
    undisturbed.commit(past)
    for life in range(KILLS):
        undisturbed.commit(events[life * share : (life + 1) * share])
        distinct.append(undisturbed.db.execute("SELECT count(*) FROM inputs").fetchone()[0])
    with (
        Client(broker.port) as client,
        Gateway(broker.url, disk_path / "data", "--simulated", env=EAGER_REFITS, wait=False) as gateway,
    ):

        def versions():
            return gateway.query("SELECT count(*) FROM models")[0][0]

        wait_until(gateway.ready)
        client.send_events(past)
        wait_until(lambda: gateway.query("SELECT 1 FROM models WHERE name = 'risk' AND status = 'active'"))
        for life in range(KILLS):
            batch = events[life * share : (life + 1) * share]
            if life % 5 == 4:
                # During the start.
                client.send_events(batch)
                time.sleep(chance.uniform(0, 0.3))
            else:
                wait_until(gateway.ready)
                if life % 20 == 12:
                    # A refit needs longer than most lives, so let one end.
                    before = versions()
                    wait_until(lambda: versions() > before, 600)  # noqa: B023
                cut, before = chance.randrange(len(batch)), stored(gateway)
                client.send_events(batch[:cut])
                if life % 3 == 0:
                    switch_the_risk_model(gateway, chance)
                if life % 2 == 0 and cut > 20:
                    # Past the first commit, with acknowledgements and results on their way.
                    wait_until(lambda: stored(gateway) > before)  # noqa: B023
                for event in batch[cut:]:
                    client.send(event.kind, event.payload, event.device)
                time.sleep(chance.uniform(0, 0.03))
            gateway.kill()
            assert gateway.process.returncode == -signal.SIGKILL
            seen["in a refit"] += bool(gateway.query("SELECT 1 FROM refits WHERE outcome = 'running'"))
            seen["with inputs waiting"] += stored(gateway) < distinct[life]
            gateway.start()

        inputs = "SELECT id FROM inputs WHERE device != 'cli' ORDER BY id"
        wait_until(gateway.ready)
        wait_until(lambda: gateway.query(inputs) == undisturbed.db.execute(inputs).fetchall())
        results = [json.loads(payload) for (payload,) in gateway.query("SELECT payload FROM results")]
        wait_for_answers(client, results)
        assert gateway.stop() == 0

    print(
        dict(seen),
        len(past + events),
        "inputs;",
        gateway.query("SELECT author, count(*) FROM audit GROUP BY 1"),
    )
    assert min(seen["in a refit"], seen["with inputs waiting"]) >= 5
    assert len({result["id"] for result in results}) == len(results)
    # Which model answered depends on timing. Which inputs were answered, and what was learned, does not.
    answered = """SELECT id FROM inputs JOIN results ON input = inputs.seq
                  AND json_extract(CAST(results.payload AS TEXT), '$.id') = id
                  WHERE inputs.device != 'cli' ORDER BY id"""
    learned = """SELECT space, key, value FROM state
                 WHERE space LIKE 'risk.%' AND space != 'risk.healthy' OR key = 'risk' ORDER BY space, key"""
    runs = "SELECT id, specimen FROM inputs WHERE device != 'cli' ORDER BY id"
    reported = "SELECT specimen, version FROM reports ORDER BY 1, 2"
    for query in (answered, learned, runs, reported):
        assert gateway.query(query) == undisturbed.db.execute(query).fetchall() != []
    healthy = "SELECT value FROM state WHERE space = 'risk.healthy'"
    assert without_batch_errors(gateway.query(healthy)) == without_batch_errors(
        undisturbed.db.execute(healthy)
    )
    assert (
        gateway.query("SELECT name FROM models WHERE status = 'active' GROUP BY name HAVING count(*) > 1")
        == []
    )
    assert gateway.query("PRAGMA integrity_check") == [("ok",)]
    assert "Traceback" not in gateway.log.read_text()
