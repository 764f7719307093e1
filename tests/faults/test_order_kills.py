"""Orders, results and people's decisions through SIGKILL, towards a LIS that misbehaves."""

import random
import signal
import threading
from collections import defaultdict, deque
from itertools import pairwise

import httpx

from tests.faults.gateways import NO_REFITS
from tests.support.orders import adt, order, strictly
from tests.support.processes import Gateway, free_port, hemogate, wait_until
from tests.support.unreliable_lis import UnreliableLis
from tests.support.wire import astm, connect, send_astm, send_hl7

KILLS = 50
# What happens to a tube, and the status and the PLT of the report that the LIS must end with.
STORIES = [
    ("order 250", "F", "250"),
    ("order order 250 250", "F", "250"),
    ("250 order", "C", "250"),
    ("order 80 verify", "F", "80"),
    ("80 order transfer verify", "F", "80"),
    ("order 12 verify correct", "C", "140"),
    ("order 250 correct", "C", "140"),
    ("order 250 cancel", "X", ""),
]
ACTIONS = {
    "verify": ("final", {"told": "Dr Okafor"}),
    "correct": ("corrected", {"values": {"plt": 140}, "reason": "Clumps"}),
    "cancel": ("cancelled", {"reason": "Clotted"}),
}


class Laboratory:
    """Like a LIS, an analyzer or a person, it repeats a step that was not confirmed."""

    def __init__(self, gateway, hl7_port, astm_port):
        self._hl7, self._astm, self._api = (
            hl7_port,
            astm_port,
            httpx.Client(base_url=f"{gateway.url}/api", timeout=60),
        )

    def take(self, step, number):
        sample, patient = f"TUBE-{number}", f"P{number}"
        if step.isdecimal():
            with connect(self._astm) as connection:
                send_astm(connection, astm(sample, patient, PLT=(step, "10*9/L")))
        elif step in ACTIONS:
            (status, fields), (tube,) = (
                ACTIONS[step],
                self._api.get("/specimens", params={"sample_id": sample}).json(),
            )
            if tube["status"] != status:
                body = {"action": step, "author": "Ana", "revision": tube["revision"], **fields}
                self._api.post(f"/specimens/{tube['id']}/actions", json=body).raise_for_status()
        else:
            known = {"patient": patient, "born": "19700315"}
            lines = (
                order(sample, placer=f"PL{number}", **known) if step == "order" else adt("A02", "W5", **known)
            )
            with connect(self._hl7) as connection:
                if (code := str(send_hl7(connection, lines)[1])) != "AA":
                    raise ValueError(code)


def test_fifty_kills_leave_the_lis_with_each_tubes_latest_report_and_never_two_finals(disk_path):
    chance, (lis_port, hl7_port, astm_port) = random.Random(17), (free_port() for _ in range(3))
    env = NO_REFITS | {
        "HEMOGATE_LIS__URL": f"hl7://127.0.0.1:{lis_port}",
        "HEMOGATE_LIS__ACK_TIMEOUT_SECONDS": "0.3",
    }
    listen = ("--listen", f"hl7://127.0.0.1:{hl7_port}/lis", "--listen", f"astm://127.0.0.1:{astm_port}/xn")
    expected, steps, broken_off, killed = {}, deque(), 0, threading.Event()
    with (
        UnreliableLis(lis_port, seed=17, trouble=0.15) as lis,
        Gateway("none", disk_path / "data", *listen, env=env) as gateway,
    ):
        lab = Laboratory(gateway, hl7_port, astm_port)

        def kill():
            killed.set()
            gateway.process.kill()

        for _ in range(KILLS):
            killed.clear()
            while len(steps) < 8:
                number = len(expected) + 1
                story, *expected[number] = chance.choice(STORIES)
                steps += [(step, number) for step in story.split()]
            # Some steps are sure to pass, and the kill falls in or near one of the next.
            for _ in range(chance.randint(2, 5)):
                lab.take(*steps.popleft())
            (timer := threading.Timer(chance.uniform(0, 0.02), kill)).start()
            try:
                while steps:
                    lab.take(*steps[0])
                    steps.popleft()
            except (OSError, AssertionError, httpx.TransportError):
                assert killed.is_set()
                broken_off += 1
            timer.join()
            assert gateway.process.wait(60) == -signal.SIGKILL
            gateway.start()
        while steps:
            lab.take(*steps.popleft())
        wait_until(lambda: gateway.metric("hemogate_outbox_depth") == 0, 300)
        lis.trouble = 0
        hemogate("rejected", "resend", "--data-dir", gateway.data_dir)
        wait_until(lambda: not gateway.query("SELECT 1 FROM lis_refusals"))
        newest = dict(gateway.query("SELECT specimen, max(version) FROM reports GROUP BY 1"))
        # A kill in the middle of an ASTM message leaves its first part on the list.
        refused = gateway.query("SELECT CAST(payload AS TEXT) FROM results WHERE kind = 'rejected'")
        assert [reason for (reason,) in refused if "cut off" not in reason] == []
        assert gateway.stop() == 0

    print(
        len(expected),
        "tubes;",
        sum(newest.values()),
        "reports;",
        broken_off,
        "steps broken off;",
        dict(lis.seen),
    )
    assert (broken_off >= KILLS // 2, len(lis.seen) >= 6, len(newest)) == (True, True, len(expected))
    latest, seen = {message["OBR.F3"]: message for message in lis.filed}, defaultdict(list)
    for number, (status, plt) in expected.items():
        message = latest[f"TUBE-{number}"]
        (value,) = (str(obx[5]) for obx in message.segments("OBX") if str(obx[3]).startswith("777-3"))
        assert (message["OBR.F25"], value, message["ORC.F2"], message["PID.F3"]) == (
            status,
            plt,
            f"PL{number}",
            f"P{number}",
        )
    for message in lis.received:
        seen[message["OBR.F3"]].append(message)
    for messages in seen.values():
        assert len({str(message) for message in messages if message["OBR.F25"] == "F"}) <= 1
        assert all(a <= b for a, b in pairwise("PFCX".index(message["OBR.F25"]) for message in messages))
    for message in {(each["OBR.F25"], len(each)): each for each in lis.received}.values():
        strictly(message)
    assert not any(word in gateway.log.read_text() for word in ("Traceback", "Quillfeather"))
