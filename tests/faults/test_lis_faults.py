"""The LIS hangs up, rejects, stays silent or changes its mind. No report is lost, and none holds up another tube."""

import json
import time
from contextlib import ExitStack
from itertools import pairwise

import httpx
import pytest

from hemogate.gateway.lis.retries import HOLD_SECONDS, RetrySchedule
from hemogate.gateway.store.refusals import Again, Retry
from tests.faults.gateways import NO_REFITS, Sabotaged, command
from tests.support.processes import Gateway, free_port, wait_until
from tests.support.unreliable_lis import FILE, HANG_UP, ScriptedLis, UnreliableLis
from tests.support.wire import connect, oru, send_hl7

CRITICAL, LOW = {"PLT": ("5", "10*9/L")}, {"PLT": ("80", "10*9/L")}


class Lab:
    """A gateway with no broker, between an analyzer on HL7 and this LIS."""

    def __init__(self, stack, folder, lis, process=Gateway, timeout=30):
        self.lis, self._analyzer = stack.enter_context(lis), free_port()
        env = NO_REFITS | {
            "HEMOGATE_LIS__URL": f"hl7://127.0.0.1:{lis._port}",
            "HEMOGATE_LIS__ACK_TIMEOUT_SECONDS": str(timeout),
            "HEMOGATE_SMEAR__AUDIT_RATE": "0",
        }
        listen = "--listen", f"hl7://127.0.0.1:{self._analyzer}/xn"
        self.gateway = stack.enter_context(process("none", folder, *listen, env=env))

    def run(self, sample, **rows):
        with connect(self._analyzer) as connection:
            assert send_hl7(connection, oru(sample, f"P-{sample}", **rows))[1] == ["AA"]

    def act(self, sample, action, **fields):
        with httpx.Client(base_url=f"{self.gateway.url}/api", timeout=60) as api:
            (tube,) = api.get("/specimens", params={"sample_id": sample}).json()
            body = {"action": action, "author": "Ana", "revision": tube["revision"]} | fields
            done = api.post(f"/specimens/{tube['id']}/actions", json=body)
            assert done.is_success, done.text

    def listed(self):
        return self.gateway.query("SELECT reason FROM lis_refusals ORDER BY report")

    def rejected(self, *arguments):
        return command(self.gateway.data_dir, "rejected", *arguments).stdout


@pytest.fixture
def lab_with(tmp_path):
    with ExitStack() as stack:
        yield lambda reply, **options: Lab(
            stack, tmp_path / "data", ScriptedLis(free_port(), reply), **options
        )


def test_a_message_that_the_lis_hangs_up_on_is_listed_and_a_critical_passes_it(lab_with):
    lab = lab_with(lambda message: [HANG_UP if message["OBR.F3"] == "POISON" else "AA"])
    lab.run("POISON")
    lab.run("CRITICAL", **CRITICAL)
    assert wait_until(lab.lis.filed_samples, 60) == ["CRITICAL"]
    (item,) = json.loads(lab.rejected("list", "--json"))
    assert (item["sample_id"], item["retrying"], "hung up" in item["reason"]) == ("POISON", True, True)
    lab.gateway.kill()
    lab.lis.reply = lambda message: ["AA"]
    lab.gateway.start()
    wait_until(lambda: "POISON" in lab.lis.filed_samples() and not lab.listed())


def test_the_retry_of_a_message_that_gets_no_answer_gives_way_to_a_critical(lab_with):
    first = iter([["AR"]])
    lab = lab_with(
        lambda message: next(first, []) if message["OBR.F3"] == "POISON" else ["AA"],
        timeout=600,
        process=Sabotaged,
    )
    lab.run("POISON")
    wait_until(lambda: lab.lis.statuses("POISON") == "FF")
    lab.run("CRITICAL", **CRITICAL)
    assert wait_until(lab.lis.filed_samples) == ["CRITICAL"]


def test_while_the_lis_is_silent_no_retry_goes_before_a_new_report(lab_with):
    lab = lab_with(lambda message: [], timeout=1.1)
    # In one message, so that all are stored together however slow the machine is.
    with connect(lab._analyzer) as connection:
        send_hl7(connection, [*oru("A"), *oru("B")[1:], *oru("C")[1:], *oru("D")[1:]])
    wait_until(lambda: len(lab.lis.received) >= 4)
    assert [message["OBR.F3"] for message in lab.lis.received[:4]] == list("ABCD")


def test_an_answer_for_another_message_is_named_as_the_cause(lab_with):
    def mistakes_the_id(message):
        message["MSH.F10"] = "1"
        return ["AA"]

    lab = lab_with(mistakes_the_id, timeout=0.5)
    lab.run("A100200")
    wait_until(lambda: "MSA-2" in str(lab.listed()))


def test_a_critical_that_is_rejected_for_seven_seconds_is_offered_again_by_itself(lab_with):
    lab = lab_with(lambda message: ["AR"])
    lab.run("CRITICAL", **CRITICAL)
    wait_until(lab.listed)
    time.sleep(7)
    lab.lis.reply = lambda message: ["AA"]
    assert wait_until(lab.lis.filed_samples) == ["CRITICAL"]
    wait_until(lambda: not lab.listed())


def test_a_tubes_later_report_waits_for_the_one_that_was_set_aside(lab_with):
    lab = lab_with(lambda message: ["AR" if message["OBR.F25"] == "P" else "AA"])
    lab.run("A100200", **LOW)
    lab.act("A100200", "verify")
    lab.run("OTHER")
    assert wait_until(lab.lis.filed_samples) == ["OTHER"]
    lab.lis.reply = lambda message: ["AA"]
    wait_until(lambda: not lab.listed())
    assert [(each["OBR.F3"], each["OBR.F25"]) for each in lab.lis.filed[1:]] == [
        ("A100200", "P"),
        ("A100200", "F"),
    ]


def test_a_later_report_goes_in_the_end_and_the_earlier_one_never_follows_it(lab_with):
    # This gateway holds a tube for two seconds. The LIS may have filed any message that it hangs up on.
    lab = lab_with(lambda message: [HANG_UP], process=Sabotaged)
    lab.run("A100200", **LOW)
    lab.act("A100200", "verify")
    wait_until(lambda: "F" in lab.lis.statuses("A100200"))
    lab.gateway.kill()
    lab.lis.reply = lambda message: ["AA"]
    lab.gateway.start()
    wait_until(lambda: lab.lis.filed and not lab.listed())
    assert lab.lis.statuses("A100200").lstrip("P").strip("F") == ""


@pytest.mark.parametrize("failure", ["AR", HANG_UP])
def test_a_final_and_its_correction_both_come_through_an_outage(lab_with, failure):
    def recovers_at_the_final(message):
        if message["OBR.F25"] == "F":
            lab.lis.reply = lambda message: ["AA"]
        return ["AA" if message["OBR.F25"] == "F" else failure]

    lab = lab_with(lambda message: [failure], process=Sabotaged)
    lab.run("A100200")
    wait_until(lab.listed)
    lab.act("A100200", "correct", values={"plt": 140}, reason="Clumps")
    # Well past the two seconds for which this gateway holds a tube.
    offers = lab.lis.statuses("A100200").count("F") + 3
    wait_until(lambda: lab.lis.statuses("A100200").count("F") >= offers)
    lab.lis.reply = recovers_at_the_final
    wait_until(lambda: not lab.listed())
    assert [each["OBR.F25"] for each in lab.lis.filed] == ["F", "C"]


def test_a_correction_passes_a_final_that_a_working_lis_hangs_up_on(lab_with):
    lab = lab_with(
        lambda message: [HANG_UP if (message["OBR.F3"], message["OBR.F25"]) == ("A100200", "F") else "AA"],
        process=Sabotaged,
    )
    lab.run("A100200")
    lab.act("A100200", "correct", values={"plt": 140}, reason="Clumps")
    lab.run("OTHER")
    wait_until(lambda: lab.lis.filed_samples() == ["OTHER", "A100200"] and not lab.listed())
    assert lab.lis.statuses("A100200").lstrip("F") == "C"


def test_a_final_never_follows_a_correction_that_was_filed_and_then_rejected_as_a_repeat(lab_with):
    corrections = iter([[FILE, HANG_UP], ["AR"]])
    lab = lab_with(
        lambda message: ["AR"] if message["OBR.F25"] == "F" else next(corrections, ["AA"]), process=Sabotaged
    )
    lab.run("A100200")
    lab.act("A100200", "correct", values={"plt": 140}, reason="Clumps")
    wait_until(lambda: lab.lis.filed and not lab.listed())
    assert lab.lis.statuses("A100200").lstrip("F") == "CCC"


def test_a_correction_marks_what_changed_in_one_that_the_lis_did_not_take(lab_with):
    answers = iter(["AA", "AE", "AA", "AA"])
    lab = lab_with(lambda message: [next(answers)])
    lab.run("A100200")
    for values in ({"wbc": 7.0}, {"plt": 140}, {"plt": 150}):
        lab.act("A100200", "correct", values=values, reason="Recounted")
    wait_until(lambda: len(lab.lis.filed) == 3)
    changed = [
        {str(row[3][0][1]) for row in each.segments("OBX") if str(row[11]) == "C"} for each in lab.lis.filed
    ]
    assert changed == [set(), {"PLT", "WBC"}, {"PLT"}]


def notes_of(message):
    return [str(segment[3]) for segment in message if str(segment[0]) == "NTE"]


def test_a_correction_without_its_final_holds_the_whole_result_and_says_what_was_missed(lab_with):
    lab = lab_with(lambda message: ["AE" if message["OBR.F25"] == "F" else "AA"])
    lab.run("A100200", **LOW)
    lab.act("A100200", "verify", values={"plt": 140}, reason="Clumps")
    lab.act("A100200", "correct", comment="Seen again", reason="Comment added")
    wait_until(lambda: len(lab.lis.filed) == 2)
    assert lab.lis.statuses("A100200") == "PFC"
    _, final, correction = lab.lis.received
    results = [[(str(row[3]), str(row[5])) for row in each.segments("OBX")] for each in (final, correction)]
    assert results[0] == results[1] and ("777-3^PLT^LN", "140") in results[1]
    assert not any("replace" in note for note in notes_of(final))
    _, notice, *reasons, _ = notes_of(correction)
    assert "did not acknowledge" in notice
    assert reasons == [
        "Reason in a replaced report: Clumps",
        "Reason, since the replaced report: Comment added",
    ]


def test_a_finding_that_a_refused_correction_took_back_is_taken_back_by_the_next(lab_with):
    answers = iter(["AA", "AA", "AE", "AA", "AA"])
    lab = lab_with(lambda message: [next(answers)])
    lab.run("A100200", **LOW)
    lab.act("A100200", "verify", comment="Giant platelets")
    lab.act("A100200", "correct", comment="Normal platelets", reason="Wrong slide")
    for plt in (140, 150):
        lab.act("A100200", "correct", values={"plt": plt}, reason="Recounted")
    wait_until(lambda: len(lab.lis.filed) == 4)
    taken_back = [[note for note in notes_of(each) if "taken back" in note] for each in lab.lis.filed]
    assert taken_back == [[], [], ["Reported before, and now taken back: Giant platelets"], []]


@pytest.mark.parametrize("steps", [["CA", "AE"], ["CA", 0.5, "AE"]], ids=["at once", "later"])
def test_an_error_after_a_commit_is_a_refusal(lab_with, steps):
    lab = lab_with(lambda message: steps if message["OBR.F3"] == "UNKNOWN-1" else ["CA", "AA"])
    for sample in ("BEFORE", "UNKNOWN-1", "AFTER"):
        lab.run(sample)
    assert wait_until(lab.listed) == [("AE: no reason given",)]
    delivered = "SELECT delivered_at NOTNULL FROM reports ORDER BY seq"
    wait_until(lambda: lab.gateway.query(delivered) == [(1,), (0,), (1,)])
    assert (lab.lis.statuses("UNKNOWN-1"), len(lab.listed())) == ("F", 1)


def test_an_unreliable_lis_ends_with_each_tubes_reports_in_order(tmp_path):
    with ExitStack() as stack:
        lab = Lab(stack, tmp_path / "data", UnreliableLis(free_port(), seed=3, trouble=0.4), timeout=0.3)
        samples = [f"TUBE-{number}" for number in range(15)]
        for sample in samples:
            lab.run(sample, **LOW)
            lab.act(sample, "verify")
            lab.act(sample, "correct", values={"plt": 140}, reason="Clumps")
        wait_until(lambda: lab.gateway.metric("hemogate_outbox_depth") == 0)
        lab.lis.trouble = 0
        wait_until(lambda: lab.rejected("resend") == "" and not lab.listed())
    assert len(lab.lis.seen) >= 5
    assert {each["OBR.F3"]: each["OBR.F25"] for each in lab.lis.filed} == dict.fromkeys(samples, "C")
    for sample in samples:
        assert all("PFC".index(a) <= "PFC".index(b) for a, b in pairwise(lab.lis.statuses(sample)))


def test_the_pause_between_offers_grows_to_a_minute():
    schedule, retry, offers = RetrySchedule(), Retry(1, "tube", Again.BY_ITSELF, "AR"), []
    for now in range(1000):
        if schedule.due([retry], now):
            schedule.failed(1, now)
            offers.append(now)
        assert schedule.holds_its_tube(1, now) == (now < HOLD_SECONDS)
    pauses = [later - earlier for earlier, later in pairwise(offers)]
    assert (pauses == sorted(pauses), pauses[0], pauses[-1]) == (True, 1, 60)
    assert schedule.due([retry._replace(again=Again.NOW)], offers[-1]) == ["tube"]
