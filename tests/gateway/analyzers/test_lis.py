"""Results on to the LIS. The `hl7` library parses and acknowledges them."""

import json
from functools import cache

import hl7
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from hemogate.gateway.lis.oru import oru
from hemogate.gateway.lis.settings import LisSettings
from hemogate.pipelines.analytes import ANALYTES
from tests.support.bench import BARCODE, LOW_PLT, Bench, with_hgb
from tests.support.client import Client
from tests.support.processes import free_port, hemogate, wait_until
from tests.support.site import NORMAL, START, cbc
from tests.support.wire import PROFILES, Lis, answers, astm, connect, send_astm


def message_for(report):
    return oru(report, "main", LisSettings())


def first_report(values=NORMAL, **fields):
    bench = Bench()
    return bench.reports(bench.run(values, sample_id="S1", **fields))[0]


@cache
def released_report():
    return first_report()


def rows(message):
    """By LOINC code: the value, the unit, the abnormal flag and the status."""
    return {
        str(obx[3][0][0]): tuple(str(obx[n]).partition("^")[0] for n in (5, 6, 8, 11))
        for obx in message.segments("OBX")
    }


def test_a_released_count_is_final_with_loinc_codes_and_ucum_units():
    message = hl7.parse(message_for(released_report()))
    assert (str(message.segment("MSH")[9]), message["MSH.F11"], message["MSH.F12"]) == (
        "ORU^R01^ORU_R01",
        "P",
        "2.5.1",
    )
    assert (message["PID.F3"], message["OBR.F3"], message["OBR.F25"]) == ("P1", "S1", "F")
    assert hl7.parse_datetime(message["OBR.F7"]) == START
    assert rows(message)["718-7"] == ("14.1", "g/dL", "", "F")
    assert rows(message)["777-3"] == ("250", "10*9/L", "", "F")
    assert {str(obx[6][0][2]) for obx in message.segments("OBX")} == {"UCUM"}


def test_a_critical_count_is_preliminary_and_flagged():
    message = hl7.parse(message_for(first_report(NORMAL | {"plt": 10, "wbc": 40, "mpv": None})))
    assert (message["OBR.F25"], rows(message)["777-3"][2:], rows(message)["6690-2"][2]) == (
        "P",
        ("LL", "P"),
        "HH",
    )
    assert rows(message)["32623-1"] == ("", "fL", "", "X")
    assert any(
        "PLT 10 10^9/L is below 20" in message.unescape(str(nte[3])) for nte in message.segments("NTE")
    )


def test_a_held_count_is_never_final_and_carries_no_number():
    message = hl7.parse(message_for(first_report(NORMAL | {"hgb": 141})))
    assert message["OBR.F25"] == "I"
    assert {(value, status) for value, _, _, status in rows(message).values()} == {("", "I")}


def notes(message):
    return [message.unescape(str(nte[3])) for nte in message.segments("NTE")]


def test_only_a_masked_value_is_pending():
    message = hl7.parse(message_for(first_report(with_hgb(4.5, plt="----"))))
    assert (message["OBR.F25"], rows(message)["718-7"]) == ("P", ("4.5", "g/dL", "LL", "P"))
    assert [code for code, row in rows(message).items() if row[3] != "P"] == ["777-3"]
    assert rows(message)["777-3"] == ("", "10*9/L", "", "I")


def test_each_later_report_has_a_status_for_each_analyte_and_names_its_verifier():
    bench = Bench()
    count = bench.run(
        NORMAL | {"plt": 12, "mpv": 9},
        patient_authority="NORTH",
        extras={"pdw": {"value": 11.5, "unit": "fL"}},
    )
    bench.act("differential", count, differential={"neut": 60, "lymph": 35, "blast": 5})
    bench.act("acknowledge", count, told="Dr Okafor", read_back=True)
    bench.act("verify", count, morphology=["giant_platelets"], comment="Referred")
    bench.act("correct", count, author="Ben", values={"plt": 14, "mpv": None}, reason="Recounted")
    bench.act("withdraw", count, entry=bench.tube(count).events[-1].id, reason="The wrong tube")
    bench.act("cancel", count, reason="Clotted")
    messages = [hl7.parse(message_for(report)) for report in bench.reports(count)]
    _, final, corrected, withdrawn, cancelled = messages
    assert [message["OBR.F25"] for message in messages] == list("PFCCX")
    assert len({message["MSH.F10"] for message in messages}) == 5
    assert (final["OBR.F32"], str(final.segment("PID")[3]), final["OBR.F3"]) == ("Ana", "P1^^^NORTH", BARCODE)
    assert [rows(final)[code] for code in ("777-3", "709-6", "751-8", "pdw")] == [
        ("12", "10*9/L", "LL", "F"), ("5", "%", "A", "F"), ("3.66", "10*9/L", "", "F"), ("11.5", "fL", "", "F"),
    ]  # fmt: skip
    assert notes(final) == [
        "Verified by Ana", "Critical value called by Ana at 2027-01-02 08:00 UTC to Dr Okafor, who read it back",
        "Morphology: Giant platelets", "Referred",
    ]  # fmt: skip
    changed = {code: (row[0], row[3]) for code, row in rows(corrected).items() if row[3] != "F"}
    assert (changed, notes(corrected)[:2]) == (
        {"777-3": ("14", "C"), "32623-1": ("", "W")},
        ["Verified by Ben", "Reason: Recounted"],
    )
    assert [{(row[0], row[3]) for row in rows(each).values()} for each in (withdrawn, cancelled)] == [
        {("", "W")},
        {("", "X")},
    ]


@given(st.text("ab|^~\\&\r\n\x0b\x1cµ日.F", min_size=1))
def test_text_stays_text(text):
    odd = {"sample_id": f"S{text}.", "flags": [f"alarm: {text}."], "patient_authority": text}
    data = message_for(structs.replace(released_report(), **odd, extras={text: (text, text)}))
    message = hl7.parse(data)
    assert (message["OBR.F3"], message["NTE.F3"], len(message)) == (f"S{text}.", f"alarm: {text}.", 15)
    assert not {0x0B, 0x1C} & set(data)


def test_every_analyte_has_a_loinc_code_that_is_read_back_as_itself():
    assert {
        name: PROFILES.named("generic").tests[each.loinc.replace("-", "")] for name, each in ANALYTES.items()
    } == {name: [name] for name in ANALYTES}
    assert answers(message_for(released_report()))[0]["values"] == NORMAL


@pytest.fixture
def port():
    return free_port()


def to_lis(port, **more):
    return {"HEMOGATE_LIS__URL": f"hl7://127.0.0.1:{port}"} | more


def test_only_real_patients_go_and_they_wait_out_an_outage_and_a_kill(broker, start_gateway, port):
    with Client(broker.port) as client:
        earlier = start_gateway()
        client.send("cbc", cbc(sample_id="before there was a LIS"))
        client.wait_for(1, "flags")
        earlier.stop()
        gateway = start_gateway(env=to_lis(port))
        for fields in ({"specimen": "control"}, {"specimen": "blank"}, {"simulated": True}, {"values": 3}):
            client.send("cbc", cbc(sample_id="never", **fields))
        for n in range(250):
            client.send("cbc", cbc(sample_id=f"S{n}"))
        client.wait_for(254, "flags")
    gateway.kill()
    gateway.start()
    hang_ups = iter([None])
    with Lis(port, lambda message: next(hang_ups, "AA") if message["OBR.F3"] == "S5" else "AA") as lis:
        wait_until(lambda: len(lis.received) == 251)
        assert lis.samples() == [f"S{n}" for n in [*range(6), *range(5, 250)]]
        assert str(lis.received[5]) == str(lis.received[6])
        newest = gateway.query("SELECT max(seq) FROM reports")
        wait_until(lambda: gateway.query("SELECT position FROM outboxes WHERE destination = 'lis'") == newest)


def test_a_real_count_in_a_simulated_store_is_listed_and_not_skipped(broker, start_gateway, port):
    gateway = start_gateway("--simulated", env=to_lis(port))
    with Client(broker.port) as client:
        client.send("cbc", cbc(simulated=True))
        client.send("cbc", cbc(sample_id="real"))
        ((reason,),) = wait_until(lambda: gateway.query("SELECT reason FROM lis_refusals"))
    assert "simulated data folder" in reason


def test_a_refusal_is_listed_blocks_nothing_and_can_be_resent_or_dismissed(broker, start_gateway, port):
    replies = {"unordered": ["AE"], "busy": ["AR"], "hopeless": ["AE"]}
    with (
        Lis(port, lambda message: (replies.get(message["OBR.F3"]) or ["AA"]).pop()) as lis,
        Client(broker.port) as client,
    ):
        gateway = start_gateway(env=to_lis(port, HEMOGATE_LIS__SEND_SIMULATED="true"))

        def rejected(*arguments):
            return hemogate("rejected", *arguments, "--data-dir", gateway.data_dir).stdout

        for sample in ("unordered", "busy", "hopeless", "fine"):
            client.send("cbc", cbc(sample_id=sample, simulated=True))
        wait_until(lambda: "fine" in lis.samples() and len(gateway.query("SELECT 1 FROM lis_refusals")) == 2)
        assert {message["MSH.F11"] for message in lis.received} == {"T"}
        unordered, hopeless = json.loads(rejected("list", "--json"))
        assert (unordered["by"], unordered["sample_id"], unordered["reason"]) == (
            "lis",
            "unordered",
            "AE: no such order",
        )
        rejected("dismiss", hopeless["id"])
        rejected("resend")
        wait_until(lambda: not gateway.query("SELECT 1 FROM lis_refusals"))
        assert sorted(lis.samples()) == ["busy", "busy", "fine", "hopeless", "unordered", "unordered"]
        assert gateway.query("SELECT target FROM audit WHERE action = 'dismiss-lis-refusal'") == [
            (hopeless["id"],)
        ]


def act(gateway, sample, action, **fields):
    (tube,) = httpx.get(f"{gateway.url}/api/specimens", params={"sample_id": sample}).json()
    body = {"action": action, "author": "Ana", "revision": tube["revision"]} | fields
    httpx.post(f"{gateway.url}/api/specimens/{tube['id']}/actions", json=body).raise_for_status()


def test_a_count_is_reviewed_verified_and_corrected_with_a_kill_between_each_step(
    broker, start_gateway, port
):
    analyzer = free_port()

    def seen():
        """A report may come twice after a kill, with the same bytes."""
        messages = {str(message): message for message in lis.received[:]}.values()
        return [
            (message["OBR.F25"], *rows(message)["777-3"][::3], rows(message)["718-7"][0])
            for message in messages
        ]

    with Lis(port) as lis, Client(broker.port) as client:
        gateway = start_gateway("--listen", f"astm://127.0.0.1:{analyzer}/xn", env=to_lis(port))
        with connect(analyzer) as connection:
            send_astm(connection, astm(BARCODE, PLT=("80", "10*9/L")))
        for action, fields in (
            ("verify", {}),
            ("correct", {"values": {"plt": 140}, "reason": "Clumps"}),
            (None, {}),
        ):
            gateway.kill()
            gateway.start()
            if action:
                act(gateway, BARCODE, action, **fields)
        wait_until(lambda: gateway.query("SELECT count(delivered_at) FROM reports") == [(3,)])
        assert seen() == [("P", "80", "P", "14.1"), ("F", "80", "F", "14.1"), ("C", "140", "C", "14.1")]
        assert lis.received[-1]["OBR.F25"] == "C"
        wait_until(lambda: {each["version"] for each in client.results("report")} == {2, 3})
    assert {each["status"]: each["values"]["plt"] for each in client.results("report")} == {
        "final": 80,
        "corrected": 140,
    }


def test_a_refused_preliminary_is_never_resent_over_its_final(broker, start_gateway, port):
    with (
        Lis(port, lambda message: "AE" if message["OBR.F25"] == "P" else "AA") as lis,
        Client(broker.port) as client,
    ):
        gateway = start_gateway(env=to_lis(port))
        client.send("cbc", cbc(LOW_PLT))
        wait_until(lambda: gateway.query("SELECT 1 FROM lis_refusals"))
        act(gateway, "S1", "verify")
        wait_until(lambda: gateway.query("SELECT 1 FROM reports WHERE delivered_at NOTNULL"))
        assert (
            hemogate("rejected", "resend", "--data-dir", gateway.data_dir).stderr == "0 queued for the LIS.\n"
        )
        assert [message["OBR.F25"] for message in lis.received] == ["P", "F"]
