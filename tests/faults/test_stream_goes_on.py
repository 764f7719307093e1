"""One part fails. The stream goes on, in the same process, and the failure shows."""

import socket
import tempfile
from contextlib import suppress

import psutil
import pytest

from tests.faults.gateways import NO_REFITS, Sabotaged, answer
from tests.support.client import Client
from tests.support.processes import hemogate, wait_until
from tests.support.site import Site, cbc

YEAR = 365.25 * 86_400


@pytest.fixture
def trained(tmp_path):
    site = Site(tmp_path / "data", history_of="cbc")
    site.refit("risk")
    # Only the risk model is ever due.
    site.db.execute("DELETE FROM state WHERE space = 'examples' AND key != 'risk'")
    return site


def test_a_refit_that_is_killed_or_hangs_is_counted_and_tried_again(trained, broker, start_gateway):
    trained.db.close()
    env = {"HEMOGATE_REFIT__TIMEOUT_SECONDS": "3", "HEMOGATE_REFIT__RETRY_SECONDS": "0.1"}
    gateway, broken = start_gateway(env=env), []

    def break_a_refit(how):
        for process in psutil.Process(gateway.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if process not in broken and "refits.job" in " ".join(process.cmdline()):
                    how(process)
                    broken.append(process)
                    return True
        return False

    with Client(broker.port) as client:
        for how, detail in (
            (psutil.Process.kill, "status -9"),
            (psutil.Process.suspend, "no result within 3 s"),
        ):
            wait_until(lambda: break_a_refit(how))  # noqa: B023
            assert answer(client, detail, simulated=True)["models"]["risk"] >= 1
            wait_until(lambda: not broken[-1].is_running() and detail in gateway.log.read_text())  # noqa: B023
    wait_until(lambda: gateway.metric("hemogate_refits_total", model="risk", outcome="failed") >= 2)
    assert gateway.ready()


@pytest.mark.parametrize("damage", ["arrays = substr(arrays, 1, 500)", "meta = CAST(x'ff00' AS TEXT)"])
def test_a_damaged_model_gives_no_number_and_cannot_be_promoted(trained, tmp_path, damage):
    trained.db.execute(f"UPDATE models SET {damage}")
    site = Site(tmp_path / "data")
    assert site.send("cbc", cbc(simulated=True))["risk"]["predicted"]["batch"] is None
    assert site.engine.models.damaged == [("risk", 1)]
    with pytest.raises(ValueError, match="damaged"):
        site.promote("risk", 1)


def test_a_damaged_model_shows_and_is_replaced_by_a_refit_out_of_turn(trained, broker, start_gateway):
    trained.db.execute("UPDATE models SET arrays = zeroblob(length(arrays))")
    trained.db.execute("INSERT INTO refits VALUES ('risk', 1e9, 0, 'promoted', '')")
    trained.db.close()
    gateway = start_gateway(env=NO_REFITS)
    with Client(broker.port) as client:
        result = answer(client, "A", simulated=True, values={"hgb": 4.6})
        assert (result["critical"], result["models"]["risk"]) == (True, None)
        assert gateway.metric("hemogate_model_damaged", model="risk") == 1
        assert (
            "damaged" in hemogate("models", "show", "risk", "--data-dir", gateway.data_dir, status=1).stderr
        )
        gateway.stop()
        gateway = start_gateway()
        wait_until(lambda: gateway.metric("hemogate_refits_total", model="risk", outcome="promoted"))
        assert answer(client, "B", simulated=True)["models"]["risk"] == 2
        assert gateway.metric("hemogate_model_damaged", model="risk") == 0


def test_wrong_clocks_and_a_raising_pipeline_cost_one_message_and_a_stuck_one_fails_health(broker, tmp_path):
    with (
        tempfile.TemporaryDirectory() as short,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        Client(broker.port) as client,
    ):
        systemd.bind(f"{short}/notify")
        systemd.settimeout(60)
        with Sabotaged(broker.url, tmp_path / "data", env={"NOTIFY_SOCKET": f"{short}/notify"}) as gateway:
            assert systemd.recv(100) == b"WATCHDOG=1"
            for year in ("0002", "1970", "2001", "2099", "9998"):
                fields = {
                    "measured_at": f"{year}-06-01T08:00:00Z",
                    "patient_id": "P1",
                    "values": {"hgb": 4.6},
                }
                assert answer(client, year, f"xn-{year}", **fields)["critical"]
                offset = gateway.metric("hemogate_device_clock_offset_seconds", device=f"xn-{year}")
                assert abs(offset) > 5 * YEAR

            for sample_id in ("before", "RAISE", "after"):
                client.send("cbc", cbc(sample_id=sample_id, patient_id="Jane-Doe"))
            assert "ZeroDivisionError" in client.wait_for(1, "rejected")[0]["reason"]
            assert [result["sample_id"] for result in client.wait_for(7, "flags")[5:]] == ["before", "after"]
            assert gateway.metric("hemogate_pipeline_faults_total", kind="cbc") == 1
            assert "ZeroDivisionError" in (log := gateway.log.read_text()) and "Jane-Doe" not in log
            wait_until(lambda: gateway.get("/healthz")[0] == 200)

            client.send("cbc", cbc(sample_id="HANG"))
            wait_until(lambda: "stuck" in gateway.get("/healthz")[1])
            assert (gateway.get("/healthz")[0], gateway.get("/readyz")[0]) == (503, 503)
            systemd.setblocking(False)
            with suppress(BlockingIOError):
                while systemd.recv(100):
                    pass
            # The watchdog is no longer fed, so systemd would restart it.
            systemd.settimeout(1.5)
            with pytest.raises(TimeoutError):
                systemd.recv(100)
