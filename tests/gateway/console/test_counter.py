"""Counting a manual differential in Chromium, and a referral to a pathologist."""

import random
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from hemogate.gateway.web.passwords import hash_password
from tests.support.console import REVIEW, chromium, words
from tests.support.orders import order, strictly
from tests.support.processes import free_port, wait_until
from tests.support.scanner import scan, strike
from tests.support.wire import Lis, astm, connect, send_astm, send_hl7

# Ten cells a second, with three-key rolls as fast as a scanner.
FAST_FINGERS = (150, 12, 18, 170, 90, 160)


@pytest.fixture(scope="module")
def browser():
    """The headless shell does not reload a failed page when the network is back."""
    with chromium() as running:
        yield running


def counter_of(address):
    return address.replace("/worklist", "/differential")


def total(page):
    return page.get_by_label("Cells counted")


def tally(page):
    """The classes that have cells, as the page shows them."""
    shown = page.locator(".cells button").evaluate_all(
        "all => all.map(tile => [tile.querySelector('.label').textContent, +tile.querySelector('b').textContent])"
    )
    return {label: count for label, count in shown if count}


def count(page, keys, reaches):
    page.keyboard.type(keys)
    expect(total(page)).to_have_value(reaches)


def save(page):
    page.get_by_label("Your name").fill("Ana")
    page.keyboard.press("Control+Enter")


def slide_of(bench, address):
    return wait_until(lambda: [each["slide"] for each in bench.tube(address)["events"] if each["slide"]])[-1]


@pytest.fixture
def address(bench, page):
    """Of a tube whose counter is open."""
    _, address = bench.count(REVIEW | {"wbc": 12})
    page.goto(counter_of(address))
    return address


def test_a_count_goes_by_keyboard_from_the_scan_to_the_lis_and_the_pathologists_answer_follows(
    start_without_broker, browser, tmp_path
):
    ports, password = [free_port() for _ in range(3)], hash_password("correct horse")
    (config := tmp_path / "site.toml").write_text(
        f"[lis]\nurl = 'hl7://127.0.0.1:{ports[0]}'\n[http.users]\nAna = '{password}'\nOkafor = '{password}'\n"
        "[http.roles]\nAna = 'technologist'\nOkafor = 'pathologist'\n"
        "[specimens.differential]\ncomments = ['Phoned <b>as</b> agreed']\nplatelet_factor = 20\nkeys.blast = 'z'\n"
    )
    listen = ("--listen", f"hl7://127.0.0.1:{ports[1]}/lis", "--listen", f"astm://127.0.0.1:{ports[2]}/xn")
    gateway = start_without_broker("--config", config, *listen)

    def signed_in(name):
        page = browser.new_context(base_url=gateway.url).new_page()
        page.goto("/worklist")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill("correct horse")
        page.keyboard.press("Enter")
        expect(page.locator(".bench")).to_be_visible()
        return page

    def at_lis(status):
        message = strictly(
            wait_until(lambda: [each for each in lis.received if each["OBR.F25"] == status])[0]
        )
        return {str(obx[3][0][0]): (str(obx[5]), str(obx[8])) for obx in message.segments("OBX")}, str(
            message
        )

    with Lis(ports[0]) as lis, connect(ports[1]) as orders, connect(ports[2]) as analyzer:
        send_hl7(orders, order("27010400417", born="19700315"))
        send_astm(analyzer, astm("27010400417", "P1", WBC=("12", "10*9/L"), PLT=("80", "10*9/L")))
        page = signed_in("Ana")
        scan(page, "27010400417")
        page.wait_for_url("**find=27010400417")
        page.keyboard.press("d")
        expect(page.locator(".counter .identity")).to_contain_text("Quillfeather, Odalys")
        page.wait_for_load_state()
        count(page, "+" + "n" * 6 + "bb" + "r" * 40 + "l" * 42 + "z" * 150, "200 of 200")
        expect(page.locator("#gives")).to_contain_text("Nothing shows whether xn has left the 20 NRBC")
        page.keyboard.press("w")
        expect(page.get_by_label("No: correct the WBC")).to_be_focused()
        page.keyboard.press(" ")
        expect(page.locator("#gives")).to_contain_text("Blasts on the smear. It will have to be called")
        expect(page.locator("#gives")).to_contain_text("WBC is corrected from 12 to 10 for 20 NRBC")
        expect(page.locator("#gives")).to_contain_text(
            "NEUT# 0.4 10^9/L is below 0.5. It will have to be called"
        )
        for key, box, keys in (
            ("g", "Anisocytosis", "2"),
            ("f", "Mean of platelets", "4"),
            ("s", "Phoned", " "),
        ):
            page.keyboard.press(key)
            expect(page.get_by_label(box)).to_be_focused()
            page.keyboard.press(keys)
            page.keyboard.press("Escape")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".next")).to_contain_text("Call ward ICU about the critical value")
        page.wait_for_load_state()
        assert page.locator("#verify").count() == 0
        for key, box, text, done in (
            ("a", "#acknowledge [name=told]", "Dr Lee", "Critical acknowledged"),
            ("p", "#refer [name=reason]", "New blasts", "Referred to a pathologist"),
            ("v", "#verify [name=comment]", "", "Verified"),
        ):
            page.keyboard.press(key)
            expect(page.locator(box)).to_be_focused()
            page.keyboard.insert_text(text)
            page.keyboard.press("Control+Enter")
            expect(page.locator("main > .notice")).to_contain_text(done)
        rows, final = at_lis("F")
        assert [rows[code] for code in ("6690-2", "751-8", "709-6", "30376-8", "702-1", "49497-1", "11282-1")] == [
            ("10", ""), ("0.4", "LL"), ("75", "A"), ("7.5", "A"), ("2+", "A"), ("80", ""), ("200", ""),
        ]  # fmt: skip
        assert all(note in final for note in ("Phoned <b>as</b> agreed", "to Dr Lee", "review will follow"))

        def as_ana(**form):
            form |= {"signer": "Ana", "revision": page.locator("[name=revision]").first.input_value()}
            return page.request.post(page.url, form=form, headers={"origin": gateway.url}).status

        assert page.locator("#answer").count() == 0 and as_ana(do="answer", interpretation="Mine") == 403
        doctor = signed_in("Okafor")
        doctor.get_by_role("link", name="Pathologist 1", exact=True).click()
        doctor.wait_for_url("**queue=pathologist")
        doctor.locator(".row").click()
        expect(doctor.locator(".reasons")).to_contain_text("Ana asks the pathologist: New blasts")
        doctor.get_by_label("Interpretation").fill("Acute leukemia.\n\nFlow & marrow.")
        doctor.keyboard.press("Control+Enter")
        rows, added = at_lis("C")
        assert rows["14869-2"][0] == "Acute leukemia.~~Flow \\T\\ marrow." and "Okafor" in added
        expect(doctor.locator("#rows")).to_contain_text("Nothing is waiting")
        page.reload()
        entry = page.locator("#withdraw [name=entry]").last.input_value()
        assert as_ana(do="withdraw", entry=entry, reason="Not mine") == 403


def test_undo_a_held_key_a_slip_and_a_cell_too_many(bench, page, address):
    count(page, "nnlmr", "4 of 100")
    for _ in range(2):
        page.keyboard.press("Backspace")
    for _ in range(5):
        page.keyboard.down("e")
    page.keyboard.up("e")
    # F leads to a box only once the count is complete.
    count(page, "fN", "5 of 100")
    assert tally(page) == {"Segmented neutrophils": 3, "Lymphocytes": 1, "Eosinophils": 1}
    page.get_by_role("button", name="Start again").click()
    expect(total(page)).to_have_value("0 of 100")
    page.keyboard.press("Backspace")
    save(page)
    expect(page.locator("main > .notice")).to_contain_text("5 cells are counted, and the count is set to 100")
    count(page, "l" * 95 + "xxr", "100 of 100")
    expect(page.locator("#heard")).to_contain_text("nucleated red cells key was not counted")
    page.keyboard.press("Control+Enter")
    assert slide_of(bench, address)["counted"] == {"neut": 3, "lymph": 96, "eo": 1}


def test_half_a_count_survives_a_refresh_a_lost_network_and_a_change_to_its_tube(bench, page, address):
    count(page, "n" * 40 + "l" * 10, "50 of 100")
    page.get_by_label("Rouleaux").select_option("3")
    page.reload()
    expect(total(page)).to_have_value("50 of 100")
    page.context.set_offline(True)
    page.keyboard.press("Backspace")
    count(page, "m" * 51, "100 of 100")
    save(page)
    expect(page.locator("#said")).to_contain_text("Your count is kept")
    with pytest.raises(Exception, match="ERR_INTERNET_DISCONNECTED"):
        page.reload()
    bench.post(address, "refer", author="Ben", reason="Odd cells")
    page.context.set_offline(False)
    expect(total(page)).to_have_value("100 of 100")
    bench.post(address, "add-tests", author="Ben", test="nrbc")
    save(page)
    expect(page.locator("main > .notice")).to_contain_text("by Ben")
    expect(total(page)).to_have_value("100 of 100")
    page.keyboard.press("Control+Enter")
    slide = slide_of(bench, address)
    assert (slide["counted"], slide["grades"]) == ({"neut": 40, "lymph": 9, "mono": 51}, {"rouleaux": 3})
    expect(page.locator("#counted")).to_contain_text("Rouleaux 3+")
    assert page.locator(".kept").count() == 0


@pytest.mark.parametrize("scanner", [{}, {"gaps": (90,)}, {"suffix": ["Tab"]}, {"suffix": []}], ids=str)
def test_a_scan_counts_no_cell_and_the_count_stays_with_its_own_tube(bench, page, address, scanner):
    other, _ = bench.count(REVIEW, sample_id=f"NLX-{random.randrange(10**6, 10**7)}M")
    strike(page, "nnlnm", (200,))
    expect(total(page)).to_have_value("5 of 100")
    page.wait_for_timeout(700)
    scan(page, other["sample_id"], **scanner)
    expect(page.locator("article h2")).to_contain_text(other["sample_id"])
    page.goto(f"/differential?item={other['specimen_id']}")
    expect(total(page)).to_have_value("0 of 100")
    page.goto(address)
    expect(page.locator(".kept")).to_contain_text("Your differential is not saved")
    page.goto(counter_of(address))
    expect(total(page)).to_have_value("5 of 100")
    assert tally(page) == {"Segmented neutrophils": 3, "Lymphocytes": 1, "Monocytes": 1}


@pytest.mark.parametrize("ending", [[], ["Tab"], ["Enter"]], ids=str)
def test_fast_counting_is_never_taken_for_a_scan(page, address, ending):
    keys = random.Random(0).choices("nlm", k=24)
    strike(page, [*keys, *ending], FAST_FINGERS)
    page.wait_for_timeout(900)
    expect(total(page)).to_have_value("24 of 100")
    assert list(tally(page).values()) == [keys.count(key) for key in "nlm"]


def test_a_count_is_taken_on_to_200_cells_and_an_analyzer_that_counts_nrbc_is_not_corrected_again(
    bench, page
):
    _, address = bench.count(REVIEW | {"wbc": 12, "nrbc_pct": 18}, measured_at=datetime.now(UTC).isoformat())
    entered = {
        "differential": {"neut": 70, "lymph": 30},
        "nrbc": 20,
        "platelet_estimate": 100,
        "comments": ["Own"],
    }
    body = {"action": "differential", "author": "Ben", "revision": 1} | entered
    assert bench.web.post(f"/api/specimens/{bench.tube(address)['id']}/actions", json=body).status_code == 200
    page.goto(counter_of(address))
    expect(page.locator(".outcome")).to_contain_text("This replaces the differential by Ben")
    count(page, "+" + "n" * 100, "200 of 200")
    expect(page.locator("#gives")).to_contain_text(
        "WBC 12 is not corrected for NRBC: the analyzer counted NRBC itself"
    )
    save(page)
    expect(page.locator("#record li", has_text="by Ben")).to_contain_text("Replaced")
    bench.post(address, "verify")
    report = bench.tube(address)["reports"][-1]
    assert [report[name] for name in ("cells", "platelet_estimate", "comments")] == [200, 100, ["Own"]]
    assert [report["values"][name] for name in ("wbc", "neut_abs", "nrbc_pct")] == [12, 10.2, 10]
    assert bench.published("report", specimen_id=bench.tube(address)["id"])["differential"] == {
        "neut": 85,
        "lymph": 15,
    }


def test_the_verify_form_asks_about_the_wbc_of_another_analyzers_rerun(bench):
    first, address = bench.count(REVIEW | {"wbc": 12, "nrbc_pct": 18})
    form = {"revision": 1, "author": "Ana", "cells": 100, "tally": "a" * 100 + "n" * 20}
    assert "Has the analyzer" not in words(bench.web.post(counter_of(address), data=form))
    rerun, _ = bench.count(REVIEW | {"wbc": 14.4}, "old-1", sample_id=first["sample_id"])
    refused = words(bench.post(address, "verify", run=rerun["id"]))
    assert "choose whether it has" in refused and "No: correct the WBC" in refused
    bench.post(address, "verify", run=rerun["id"], wbc_already_corrected="no")
    assert bench.tube(address)["reports"][-1]["values"]["wbc"] == 12


def test_a_value_that_contradicts_the_others_is_sent_only_on_purpose_and_is_marked(bench, page):
    _, address = bench.count(REVIEW)
    page.goto(address)
    form = page.locator("#verify")
    form.get_by_text("Change or withhold values").click()
    form.get_by_label("New HGB").fill("11.9")
    form.get_by_label("Reason").fill("Lipemia")
    form.get_by_label("Your name").fill("Ana")
    page.keyboard.press("Control+Enter")
    expect(page.locator("main > .notice")).to_contain_text("MCH is 30, but HGB / RBC gives 25.3")
    assert bench.tube(address)["status"] == "review"
    form.get_by_label("contradict").check()
    page.keyboard.press("Control+Enter")
    expect(page.locator(".reasons")).to_contain_text("Reported in spite of this: MCH is 30")
    assert "HGB g/dL 14.1 11.9 A" in words(bench.web.get(address))


@pytest.mark.parametrize(
    "path", ["/differential?item=", "/differential?item=gone", "/message?item=gone&version=1"]
)
def test_an_address_without_its_tube_still_gives_a_page(bench, path):
    assert bench.web.get(path).status_code == 200
