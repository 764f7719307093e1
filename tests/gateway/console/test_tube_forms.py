"""A tube's page and forms on a running gateway, over HTTP."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from hemogate.gateway.store import traffic
from hemogate.gateway.store.database import open_reader
from hemogate.gateway.store.rejections import rejected_inputs
from tests.support.client import Client
from tests.support.console import CRITICAL, HELD, REVIEW, answer_to_count, visitor, words
from tests.support.processes import free_port, wait_until
from tests.support.site import NORMAL, cbc
from tests.support.wire import Lis


def forms(bench, page):
    return re.findall(r'<form id="(\w+)"', bench.web.get(page).text)


@pytest.mark.parametrize(
    ("do", "fields", "cause"),
    [
        ("smear", {}, "choose Normal, or a finding"),
        ("smear", {"normal": "1", "other": "target cells"}, "a normal smear has no findings"),
        ("smear", {"normal": "1", "author": " "}, "give your name"),
        ("resolve", {"note": ""}, "say what was done"),
        ("acknowledge", {}, "say who was told"),
        ("acknowledge", {"told": "Ward 3"}, "no critical value"),
        ("verify", {"value.plt": "90"}, "give a reason for changing"),
        ("verify", {"value.plt": "9o", "reason": "r"}, "PLT must be a number"),
        ("verify", {"value.plt": "1,000", "reason": "r"}, "PLT must be a number"),
        ("verify", {"value.plt": "90", "withhold": "plt", "reason": "r"}, "either change PLT or withhold it"),
        ("verify", {"value.plt": "9", "reason": "r"}, "nobody has been told"),
        ("correct", {"reason": "r"}, "no final report to correct"),
        ("assign", {"sample_id": "ERR000000001"}, "give the tube's own sample id"),
        ("withdraw", {"reason": "r"}, "choose the entry"),
        ("promote", {}, "cannot be done"),
    ],
)
def test_a_refused_form_names_the_cause_in_the_pages_words_and_changes_nothing(bench, do, fields, cause):
    _, page = bench.count(REVIEW)
    response = bench.post(page, do, **fields)
    assert response.status_code == 422
    assert cause in words(response) and "`" not in words(response)
    assert bench.tube(page)["revision"] == 1


def test_a_refused_form_is_no_rejected_message(broker, start_gateway):
    gateway = start_gateway()
    with Client(broker.port) as client, visitor(gateway.url) as web:
        id = answer_to_count(client, cbc(REVIEW), "xn-1")["specimen_id"]
        form = {"revision": 1, "do": "acknowledge", "told": "Ward 3", "author": "Ana"}
        assert "no critical value" in web.post(f"/worklist?item={id}", data=form).text
        client.send("cbc", {"values": "none"}, "xn-1")
        wait_until(lambda: len(client.results("rejected")) == 2)
        assert re.search(r"Rejected messages \d+ 1 ", words(web.get("/")))
    wait_until(lambda: gateway.metric("hemogate_rejected_total", kind="cbc"))
    assert gateway.metric("hemogate_rejected_total") == 1
    with closing(open_reader(gateway.data_dir)) as db:
        assert [each.device for each in rejected_inputs(db)] == ["xn-1"]
        stored = traffic.tallies(db, traffic.last_result(db), 0, float("inf"), 10)
        assert sum(each.results for each in stored if each.kind == "rejected") == 1


@pytest.mark.parametrize(
    "do", ["acknowledge", "smear", "verify", "correct", "resolve", "assign", "withdraw", "cancel"]
)
def test_every_form_is_refused_once_someone_else_has_acted(bench, do):
    _, page = bench.count(REVIEW)
    bench.post(page, "verify", author="Ben")
    typed = dict.fromkeys(("told", "other", "reason", "note"), "as typed")
    response = bench.post(page, do, revision=1, **typed)
    assert response.status_code == 409
    assert "verified by Ben" in words(response) and 'value="as typed"' in response.text
    assert bench.tube(page)["revision"] == 2


def test_each_state_offers_the_forms_that_finish_it(bench):
    _, page = bench.count(CRITICAL)
    assert forms(bench, page) == ["acknowledge", "smear", "resolve", "refer", "assign", "cancel"]
    bench.post(page, "acknowledge", told="Ward 3")
    assert forms(bench, page)[:2] == ["smear", "verify"]
    bench.post(page, "smear", normal="1")
    assert forms(bench, page) == ["verify", "smear", "refer", "assign", "withdraw", "cancel"]
    assert bench.tube(page)["sample_id"] in words(bench.web.get("/worklist?queue=verify"))
    bench.post(page, "verify")
    assert forms(bench, page) == ["smear", "correct", "refer", "assign", "withdraw", "cancel"]
    bench.post(page, "cancel", reason="Clotted")
    assert forms(bench, page) == ["withdraw"]


def test_a_resolved_hold_is_published_with_its_author_and_waits_to_be_verified(bench):
    result, page = bench.count(HELD)
    shown = words(bench.post(page, "resolve", author="Zoë", note="unit set to g/L"))
    assert f"Resolved: {result['sample_id']}" in shown and "Resolved by Zoë" in shown
    published = bench.published("action", result_id=result["id"])
    assert [published[name] for name in ("action", "author", "note")] == ["resolve", "Zoë", "unit set to g/L"]
    assert bench.tube(page)["queue"] == "verify"


def test_runs_stand_beside_their_report_and_an_earlier_tube_shows_its_corrected_values(bench):
    before = (datetime.now(UTC) - timedelta(days=3)).isoformat()
    _, earlier = bench.count(NORMAL | {"plt": 171}, patient_id="P-runs", measured_at=before)
    fields = {"value.plt": "160,5", "withhold": "mcv", "reason": "Clumps"}
    assert "Report corrected" in words(bench.post(earlier, "correct", **fields))
    first, page = bench.count(REVIEW, patient_id="P-runs")
    second, _ = bench.count(REVIEW | {"plt": 45}, "xn-2", patient_id="P-runs", sample_id=first["sample_id"])
    assert "name the run to report" in words(bench.post(page, "verify"))
    bench.post(page, "verify", run=second["id"])
    shown = words(bench.web.get(page))
    assert (
        "Run 1 Run 2 Reported Range −3 days" in shown and "PLT 10^9/L 80 L 45 L 45 L 154–396 160.5 " in shown
    )
    assert re.search(r"MCV fL \S+ \S+ \S+ 75.2–97.5 withheld", shown)


def test_assigning_the_id_of_another_tube_leads_to_that_tube(bench):
    known, page = bench.count(REVIEW)
    _, unread = bench.count(REVIEW, sample_id="ERR000000002")
    assert "already has a tube" in words(bench.post(unread, "assign", sample_id=known["sample_id"]))
    assert "Run 2" in words(bench.post(unread, "assign", sample_id=known["sample_id"], merge="1"))
    assert len(bench.tube(page)["runs"]) == 2
    assert "Merged into" in words(bench.web.get(unread)) and forms(bench, unread) == []


def test_the_page_and_the_api_say_which_reports_the_lis_took(broker, start_gateway):
    port = free_port()
    with (
        Lis(port, lambda message: "AE" if message["OBR.F3"] == "B200200" else "AA"),
        Client(broker.port) as client,
    ):
        gateway = start_gateway(env={"HEMOGATE_LIS__URL": f"hl7://127.0.0.1:{port}"})
        taken, refused = (answer_to_count(client, cbc(sample_id=id), "xn-1") for id in ("B100100", "B200200"))
        with visitor(gateway.url) as web:
            for result, field, shown in ((taken, "delivered_at", "took"), (refused, "refusal", "refused")):
                id = result["specimen_id"]
                wait_until(
                    lambda id=id, field=field: web.get(f"/api/specimens/{id}").json()["reports"][0][field]
                )
                assert re.findall(r"The LIS (\w+) it", web.get(f"/worklist?item={id}").text) == [shown]
