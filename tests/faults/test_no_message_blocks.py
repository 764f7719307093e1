"""Neither a message that stops the process nor a pile of photographs keeps a critical value from its answer."""

import asyncio
import base64
import signal
from contextlib import closing

import pytest

from hemogate.gateway.intake import bulky
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.intake.queue import Intake
from hemogate.gateway.intake.reader import Reader
from hemogate.gateway.intake.suspects import ENGINE, FILE_NAME, MAX_CRASHES, REASON, Suspects
from tests.faults.gateways import NO_REFITS, Sabotaged, answer, command, listed, stored
from tests.support.client import Client
from tests.support.pictures import phone_photograph
from tests.support.processes import Gateway, free_port, wait_until
from tests.support.site import START, Site, cbc, traffic
from tests.support.wire import connect, oru, send_hl7


def skin(sample_id, image=b"no picture"):
    fields = {"sample_id": sample_id, "measured_at": START.isoformat(), "age_hours": 120}
    return fields | {"image": base64.b64encode(image).decode()}


@pytest.mark.parametrize(
    ("kind", "message", "death"),
    [
        ("cbc", cbc(sample_id="CRASH"), signal.SIGSEGV),
        ("cbc", cbc(sample_id="FREEZE"), signal.SIGALRM),
        ("skin", skin("CRASH"), signal.SIGSEGV),
    ],
    ids=["crash", "hang", "photograph"],
)
def test_a_message_that_stops_the_process_is_set_aside_after_a_few_tries(
    broker, tmp_path, kind, message, death
):
    with (
        Client(broker.port) as client,
        Sabotaged(broker.url, tmp_path / "data", env=NO_REFITS, wait=False) as gateway,
    ):
        wait_until(gateway.ready)
        gateway.stop()
        client.send("cbc", cbc(sample_id="before"))
        client.send(kind, message)
        client.send("cbc", cbc({"plt": 5}, sample_id="after"))
        wait_until(lambda: client.confirmed == 3)
        for deaths in range(10):  # noqa: B007
            gateway.start()
            wait_until(lambda: gateway.process.poll() is not None or client.results("rejected"))
            if gateway.process.poll() is None:
                break
            assert gateway.process.returncode == -death
        assert MAX_CRASHES <= deaths <= MAX_CRASHES + 1
        wait_until(lambda: {each["sample_id"] for each in client.results("flags")} == {"before", "after"})
        # It stays set aside when its sender repeats it, also after a restart.
        gateway.stop()
        gateway.start()
        client.send(kind, message)
        wait_until(lambda: gateway.metric("hemogate_duplicates_total", kind=kind))
        assert ({each["reason"] for each in client.results("rejected")}, stored(gateway)) == ({REASON}, 3)
        gateway.stop()
        # With the fault mended, or if it was blamed for somebody's kills.
        with Gateway(broker.url, folder := gateway.data_dir, env=NO_REFITS):
            (item,) = listed(folder)
            said = command(folder, "rejected", "reprocess", item["id"], status=int(kind == "skin")).stderr
            if kind == "skin":
                assert "sent again" in said
                client.send(kind, message)
                client.wait_for(1, "jaundice")
            else:
                wait_until(lambda: message["sample_id"] in {r["sample_id"] for r in client.results("flags")})
                assert listed(folder) == []


def test_a_message_that_is_done_between_kills_is_never_blamed(tmp_path):
    db, key = Site(tmp_path).db, b"innocent"
    for _ in range(3):
        for _ in range(MAX_CRASHES - 1):
            # Never left, as under a kill.
            Suspects(db)._mark(ENGINE, [key])
        suspects = Suspects(db)
        assert suspects.goes_alone(key) and not suspects.is_set_aside(key)
        with suspects.in_hand(ENGINE, [key]):
            pass
        suspects.save()
    suspects.close()
    assert not (tmp_path / FILE_NAME).exists()


@pytest.mark.parametrize(("sample", "code"), [("CRASH", "AE"), ("UNPARSABLE", "AR")])
def test_an_analyzer_is_told_and_the_message_can_be_reprocessed_once_the_fault_is_mended(
    tmp_path, sample, code
):
    port, folder = free_port(), tmp_path / "data"
    listen = "--listen", f"hl7://127.0.0.1:{port}/xn"
    with Sabotaged("none", folder, *listen, env=NO_REFITS) as gateway:
        for _ in range(MAX_CRASHES):
            with connect(port) as connection, pytest.raises((AssertionError, ConnectionError)):
                send_hl7(connection, oru(sample))
            gateway.process.wait(60)
            gateway.start()
        with connect(port) as connection:
            assert send_hl7(connection, oru(sample))[1] == [code]
        assert gateway.metric("hemogate_pipeline_faults_total") == 1
    with Gateway("none", folder, *listen, env=NO_REFITS) as gateway:
        (item,) = listed(folder)
        command(folder, "rejected", "reprocess", item["id"])
        wait_until(lambda: gateway.query("SELECT sample_id FROM specimens") == [(sample,)])


def test_counts_and_frames_pass_photographs_that_wait_in_memory_and_on_disk(broker, tmp_path):
    port, image, go_on = free_port(), phone_photograph(), tmp_path / "go-on"
    listen, env = ("--listen", f"hl7://127.0.0.1:{port}/xn"), NO_REFITS | {"GO_ON": str(go_on)}
    frame = next(event for event in traffic("spectrum", 5) if event.kind == "spectrum")
    with Client(broker.port) as client, Sabotaged(broker.url, tmp_path / "data", *listen, env=env) as gateway:
        photographs = [skin(f"SLOW-{number}", image) for number in range(12)]
        assert sum(len(each["image"]) for each in photographs) > 40_000_000
        for each in photographs:
            client.send("skin", each)
        assert answer(client, "over MQTT", values={"plt": 5})["critical"]
        client.send(frame.kind, frame.payload, frame.device)
        client.wait_for(1, "hct")
        with connect(port) as connection:
            assert send_hl7(connection, oru("over-HL7", PLT=("5", "10*9/L")))[1] == ["AA"]
        assert client.results("jaundice") == []
        go_on.touch()
        features = [each["features"] for each in client.wait_for(12, "jaundice")]
        assert features[0] and features == features[:1] * 12
    assert not any(
        photographs[0]["image"][5000:5040].encode() in file.read_bytes()
        for file in gateway.data_dir.glob("*.*")
    )


def test_a_photograph_that_cannot_be_read_back_ends_the_intake_unacknowledged(tmp_path, monkeypatch):
    async def run():
        with closing(Intake(engine, Reader(engine.kinds, None))) as intake:
            intake.submit(Delivery("skin", "camera", b"{}", 0), acknowledged.append)
            await asyncio.wait_for(intake.run(), 30)

    engine, acknowledged = Site(tmp_path).engine, []
    monkeypatch.setattr(bulky.PhotographSpool, "park", lambda *_: bulky.Parked(tmp_path.read_bytes, 0))
    with pytest.raises(IsADirectoryError):
        asyncio.run(run())
    assert acknowledged == []
