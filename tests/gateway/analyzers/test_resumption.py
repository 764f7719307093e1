"""An ASTM sender whose line fails, and that goes on in mid-sample."""

import json
import sqlite3
from contextlib import closing

import pytest

from hemogate.gateway.analyzers import resumption
from tests.support.processes import Gateway, Mosquitto, free_port, hemogate, wait_until
from tests.support.site import NORMAL
from tests.support.wire import (
    ACK,
    ENQ,
    EOT,
    answers,
    astm,
    codes,
    connect,
    deliveries,
    edited,
    frames,
    send_astm,
)

LOW = {"HGB": ("4.6", "g/dL"), "HCT": ("13.8", "%"), "RBC": ("1.53", "T/l")}
# H, P and O; WBC, RBC, HGB and HCT; MCV, MCH, MCHC and PLT; L.
WHOLE = astm(**LOW)
OPENING, FIRST, REST = WHOLE[:3], WHOLE[3:7], WHOLE[7:]
RENUMBERED = [f"R|{n}|{row.split('|', 2)[2]}" for n, row in enumerate(REST[:-1], 1)] + REST[-1:]


def sent(*transmissions):
    return b"".join(ENQ + b"".join(frames(lines)) + EOT for lines in transmissions)


@pytest.mark.parametrize(
    "parts",
    [
        [FIRST, REST],
        [WHOLE[3:9], REST],
        [FIRST[:2], FIRST[2:], REST],
        [FIRST, REST, REST],
        [FIRST, FIRST + REST],
    ],
    ids=["resumed", "overlapping", "twice", "sent again", "from the start"],
)
def test_the_parts_make_the_count_that_one_transmission_would(parts):
    found = deliveries(sent(*(OPENING + part for part in parts)))
    assert "cut off" in found[0].problem
    assert {each.payload for each in found if not each.problem} == {deliveries(WHOLE)[0].payload}
    assert deliveries(found[-1].raw)[0].payload == found[-1].payload


def test_parts_whose_numbers_do_not_follow_on_are_joined_and_reviewed():
    normal = astm()
    low, fine = (answers(sent(lines[:7], OPENING + RENUMBERED))[-1] for lines in (WHOLE, normal))
    assert (low["values"]["hgb"], low["critical"]) == (4.6, True)
    assert (fine["values"], fine["decision"]) == (NORMAL, "review")


def test_a_panel_that_was_sent_before_the_break_is_kept():
    second = "O|2|0042||^^^INDICES"
    answer = answers(sent([*OPENING, *FIRST, second], [*OPENING[:2], second, *RENUMBERED]))[-1]
    assert "critical.hgb.low" in codes(answer)


def test_a_number_that_was_cut_short_is_not_used():
    broken = frames([*astm()[:5], "R|3|^^^HGB|1"], size=9000)[0][2:-6]
    body = b"1" + broken + b"\x17"
    first = ENQ + b"\x02" + body + b"%02X\r\n" % (sum(body) % 256) + EOT
    answer = answers(first + sent(OPENING + astm()[5:]))[-1]
    assert (answer["values"], answer["decision"]) == (NORMAL, "release")


@pytest.mark.parametrize("before", [[], [astm("OTHER", **LOW)[:7]]])
def test_a_rest_whose_first_part_is_not_at_hand_is_not_released(before):
    answer = answers(sent(*before, OPENING + REST))[-1]
    assert (answer["decision"], "hgb" in answer["values"]) == ("review", False)
    assert any("did not arrive" in flag["message"] for flag in answer["flags"])


def test_astm_1238_is_joined_or_reviewed_too():
    opening = ["H|^~\\&|||||||||||A.2|202701020800", "P|1", "OBR|1||T55||||202701020755"]
    tests = {"WBC": 6.1, "HGB": 4.6, "MCV": 90, "PLT": 250}
    rows = [f"OBX|{n}|NM|{name}||{value}^^1||||||F" for n, (name, value) in enumerate(tests.items(), 1)]
    first, rest = opening + rows[:2], [*opening, *rows[2:], "L|1"]
    assert deliveries(sent(first, rest))[-1].payload == deliveries([*opening, *rows, "L|1"])[0].payload
    assert answers(sent(rest))[0]["decision"] == "review"


def doubts(answer):
    return [flag["message"] for flag in answer["flags"] if "transmission" in flag["message"]]


@pytest.mark.parametrize(
    ("old", "new"),
    [("BENCH", "OTHER"), ("P7", "P8"), ("19700315", "19881111"), ("|F", "|M"), ("075500", "091000")],
    ids=["sender", "patient", "birth date", "sex", "time"],
)
@pytest.mark.parametrize("rest", [REST, RENUMBERED, astm()[3:]], ids=["rest", "renumbered", "whole"])
def test_a_count_of_another_run_is_neither_joined_nor_released(old, new, rest):
    answer = answers(sent(edited(OPENING + FIRST, old, new), OPENING + rest))[-1]
    assert (answer["decision"], answer["critical"]) == ("review", False)
    assert "was cut off" in doubts(answer)[0]


def test_another_analyzers_count_leaves_the_part_for_its_own_rest():
    other = astm(sender="OTHER")
    theirs, own = (each for each in answers(sent(WHOLE[:7], other, OPENING + REST)) if "decision" in each)
    assert (theirs["values"]["hgb"], theirs["decision"], own["values"]["hgb"]) == (14.1, "review", 4.6)


def test_a_part_is_not_joined_once_its_tube_was_sent_anew():
    found = deliveries(sent(WHOLE[:7], astm(), astm(), OPENING + RENUMBERED))
    assert found[1].payload == found[2].payload
    assert all(b"was cut off" in each.payload and b"4.6" not in each.payload for each in found[1:])


def test_a_part_that_was_completed_casts_no_doubt_on_a_rerun():
    assert deliveries(sent(WHOLE[:7], OPENING + REST, astm()))[-1].payload == deliveries(astm())[0].payload


def test_counts_with_no_id_are_not_one_sample():
    part, rest = astm("", **LOW)[:7], astm("", "P8")[:3] + RENUMBERED
    _, whole, partial = deliveries(sent(part, astm("", "P8"), rest))
    assert (b"was cut off" in whole.payload, b"was cut off" in partial.payload) == (False, True)


def test_the_rest_may_leave_out_the_rack():
    first = edited(WHOLE[:7], "|0042||", "|0042|1^5|")
    assert answers(sent(first, OPENING + RENUMBERED))[-1]["values"]["hgb"] == 4.6


@pytest.mark.parametrize(
    "parts",
    [
        [astm()[:-1], [*OPENING, "C|1|I|Blasts?|I", "L|1|N"]],
        [astm()[:-1], [*OPENING, "C|1|I|Blasts?|I", *astm("NEXT")[1:]]],
        [[*OPENING, "C|1|I|Blasts?|I"], astm()],
    ],
    ids=["after the rows", "before the next sample", "before the rows"],
)
def test_a_part_may_be_only_a_comment(parts):
    (answer,) = (
        each for each in answers(sent(*parts)) if each.get("sample_id") == "0042" and "flags" in each
    )
    assert (answer["values"], answer["decision"]) == (NORMAL, "review")
    assert any("blasts" in flag["message"].lower() for flag in answer["flags"])


def test_an_order_alone_completes_no_part():
    assert "no results" in deliveries(sent(astm()[:7], [*OPENING, "L|1|N"]))[-1].problem


def test_other_samples_that_break_off_do_not_push_a_part_out():
    others = (astm(f"T{n}")[:5] for n in range(200))
    assert b'"hgb":4.6' in deliveries(sent(WHOLE[:7], *others, OPENING + RENUMBERED))[-1].payload


def test_a_part_for_which_there_is_no_room_still_stops_a_release(monkeypatch):
    monkeypatch.setattr(resumption, "_MAX_BYTES", 100)
    assert doubts(answers(sent(WHOLE[:7], OPENING + RENUMBERED))[-1])


def test_a_restart_changes_no_outcome(tmp_path):
    port, parts = free_port(), {name: astm(name, name, **LOW) for name in ("OPEN", "ANEW", "DONE")}
    with Gateway("none", tmp_path, "--listen", f"astm://127.0.0.1:{port}/xn") as gateway:
        with connect(port) as connection:
            for lines in (*(part[:7] for part in parts.values()), *(astm(f"T{n}")[:5] for n in range(20))):
                send_astm(connection, lines)
            send_astm(connection, astm("ANEW", "ANEW"))
            send_astm(connection, parts["DONE"][:3] + RENUMBERED)
        gateway.stop()
        gateway.start()
        with connect(port) as connection:
            for part in parts.values():
                send_astm(connection, part[:3] + RENUMBERED)
        stored = gateway.query("SELECT payload FROM inputs WHERE outcome = 'accepted' ORDER BY seq")
    counts = [
        (count["sample_id"], count["values"].get("hgb")) for (row,) in stored if (count := json.loads(row))
    ]
    assert counts == [("ANEW", 14.1), ("DONE", 4.6), ("OPEN", 4.6), ("ANEW", None)]


@pytest.mark.parametrize("dated", [True, False], ids=["dated", "undated"])
def test_a_critical_value_in_a_part_that_is_never_joined_is_raised_once(tmp_path, dated):
    port, parts = free_port(), {name: astm(name, name, **LOW) for name in ("DONE", "ANEW", "ALONE")}
    if not dated:
        parts = {name: edited(lines, "20270102075500", "") for name, lines in parts.items()}

    def restart(seconds_later):
        gateway.stop()
        with closing(sqlite3.connect(next(gateway.data_dir.glob("*.db")))) as db, db:
            db.execute("UPDATE inputs SET received_at = received_at - ?", (seconds_later,))
        gateway.start()

    def criticals():
        rows = gateway.query("SELECT payload FROM results WHERE kind = 'flags' ORDER BY seq")
        return [answer for (row,) in rows if (answer := json.loads(row))["critical"]]

    with Gateway("none", tmp_path, "--listen", f"astm://127.0.0.1:{port}/xn") as gateway:
        with connect(port) as connection:
            for lines in (*(part[:7] for part in parts.values()), astm("ANEW", "ANEW")):
                send_astm(connection, lines)
            send_astm(connection, parts["DONE"][:3] + REST)
        assert [each["sample_id"] for each in criticals()] == ["DONE"]
        restart(resumption.WAIT_SECONDS)
        wait_until(lambda: len(criticals()) >= 3, what="the parts' own counts")
        for answer in criticals()[1:]:
            assert (answer["values"]["hgb"], answer["decision"]) == (4.6, "review")
            assert any(resumption.REST_MISSING in flag["message"] for flag in answer["flags"])
        restart(7200)
        with connect(port) as connection:
            send_astm(connection, parts["ALONE"][:3] + REST)
        found = [(each["sample_id"], each["values"].get("plt")) for each in criticals()]
    assert found == [("DONE", 250), ("ANEW", None), ("ALONE", None), ("ALONE", 250)]


@pytest.mark.parametrize("state", ["listed", "under way", "killed"])
def test_erasure_covers_a_first_part(tmp_path, state):
    port, lines = free_port(), astm("T1", "ERASED7", **LOW)
    erase = ["data", "erase", "ERASED7", "--data-dir", tmp_path / "data", "--by", "Ana"]
    with Gateway("none", tmp_path / "data", "--listen", f"astm://127.0.0.1:{port}/xn") as gateway:
        with connect(port) as connection:
            for data in (ENQ, *frames(lines[:7]), *[EOT + ENQ] * (state == "listed")):
                connection.sendall(data)
                assert connection.recv(1) == ACK
            if state == "killed":
                gateway.kill()
            assert json.loads(hemogate(*erase, status=1).stdout)["inputs"] == 1
            hemogate(*erase, "--yes")
            files = (path for path in gateway.data_dir.rglob("*") if path.is_file())
            assert [path.name for path in files if b"ERASED7" in path.read_bytes()] == []
        if state == "killed":
            gateway.start()
        with connect(port) as connection:
            send_astm(connection, lines[:3] + REST)
        ((raw,),) = gateway.query("SELECT raw FROM inputs")
    assert b"PLT" in raw and b"HGB" not in raw


def test_the_first_part_outlives_the_gateway(tmp_path):
    """One sample breaks off before a kill, and the kill breaks off another."""
    port, parts = free_port(), {sample: astm(sample, **LOW) for sample in ("BEFORE", "DURING")}
    listen = ("--listen", f"astm://127.0.0.1:{port}/xn")
    with Mosquitto(tmp_path / "broker") as broker, Gateway(broker.url, tmp_path / "data", *listen) as gateway:
        with connect(port) as connection:
            send_astm(connection, parts["BEFORE"][:7])
            for data in (ENQ, *frames([*parts["DURING"][:6], "C|1|I||G", parts["DURING"][6]])):
                connection.sendall(data)
                assert connection.recv(1) == ACK
            gateway.kill()
        gateway.start()
        with connect(port) as connection:
            send_astm(connection, parts["BEFORE"][:3] + RENUMBERED)
            send_astm(connection, parts["DURING"][:3] + REST)
        results = gateway.query(
            "SELECT kind, payload FROM results WHERE kind IN ('flags', 'rejected') ORDER BY seq"
        )
        assert [kind for kind, _ in results] == ["rejected", "rejected", "flags", "flags"]
        for _, payload in results[2:]:
            answer = json.loads(payload)
            assert (answer["values"]["hgb"], answer["values"]["plt"], answer["critical"]) == (4.6, 250, True)
        wait_until(lambda: not any((gateway.data_dir / "unfinished").iterdir()), what="the spool's removal")
