"""Two technologists in Chromium, between an analyzer on ASTM and a LIS."""

import json
import threading
from contextlib import ExitStack
from itertools import count

import pytest
from playwright.sync_api import expect

from hemogate.gateway.web.passwords import hash_password
from tests.support.console import visitor
from tests.support.processes import Gateway, free_port, wait_until
from tests.support.scanner import scan, typed
from tests.support.wire import Lis, astm, connect, send_astm

PASSWORD = "correct horse"
REVIEW, CRITICAL = {"PLT": ("80", "10*9/L")}, {"PLT": ("12", "10*9/L")}


class Laboratory:
    def __init__(self, gateway, analyzer_port, lis, web):
        self.gateway, self.lis, self.web, self._port = gateway, lis, web, analyzer_port
        self._numbers = count(5500001)

    def run(self, id=None, **rows):
        """Send a count over ASTM, and return its sample id."""
        id = id or f"B{next(self._numbers)}"
        with connect(self._port) as connection:
            send_astm(connection, astm(id, f"P-{id}", **rows))
        return id

    def tube(self, id):
        return wait_until(lambda: self.web.get("/api/specimens", params={"sample_id": id}).json())[0]

    def act(self, id, action, **fields):
        tube = self.tube(id)
        body = {"action": action, "revision": tube["revision"]} | fields
        self.web.post(f"/api/specimens/{tube['id']}/actions", json=body).raise_for_status()

    def at_the_lis(self, id, status):
        """The last message of this OBR-25."""
        wanted, received = (id, status), self.lis.received
        return wait_until(
            lambda: [each for each in received[:] if (each["OBR.F3"], each["OBR.F25"]) == wanted]
        )[-1]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    analyzer, lis_port, stored = free_port(), free_port(), hash_password(PASSWORD)
    env = {
        "HEMOGATE_LIS__URL": f"hl7://127.0.0.1:{lis_port}",
        "HEMOGATE_HTTP__USERS": json.dumps(dict.fromkeys(("ana", "ben", "cleo"), stored)),
        "HEMOGATE_REFIT__ENABLED": "false",
        "HEMOGATE_SMEAR__AUDIT_RATE": "0",
    }
    data, listen = tmp_path_factory.mktemp("lab") / "data", f"astm://127.0.0.1:{analyzer}/xn"
    with (
        Lis(lis_port) as lis,
        Gateway("none", data, "--listen", listen, env=env) as gateway,
        visitor(gateway.url) as web,
    ):
        web.post("/login", data={"name": "cleo", "password": PASSWORD}).raise_for_status()
        yield Laboratory(gateway, analyzer, lis, web)


def sign_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("Password").press("Enter")
    expect(page.locator("header form")).to_contain_text(name)
    expect(page.get_by_label("Password")).to_have_count(0)
    page.wait_for_load_state()


@pytest.fixture(scope="module")
def logins(lab):
    """A person's cookies. A password is slow to check, so a login serves until a test ends it."""
    jars = {}

    def cookies(name):
        with visitor(lab.gateway.url, cookies=jars.get(name)) as web:
            if web.head("/signed-in", follow_redirects=False).is_redirect:
                web.cookies.clear()
                web.post("/login", data={"name": name, "password": PASSWORD}).raise_for_status()
            jars[name] = dict(web.cookies)
        return [{"name": key, "value": value, "url": lab.gateway.url} for key, value in jars[name].items()]

    return cookies


@pytest.fixture
def sit(browser, lab, logins):
    """Gives a person a browser of their own, with a tube or the worklist open."""
    faults = []
    with ExitStack() as browsers:

        def sit(name, id=None):
            page = browsers.enter_context(browser.new_context(base_url=lab.gateway.url)).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.context.add_cookies(logins(name))
            page.goto(f"/worklist?item={lab.tube(id)['id']}" if id else "/worklist")
            return page

        yield sit
    assert faults == []


def open_by_scan(page, id):
    scan(page, id)
    expect(page.locator(".item h2").first).to_contain_text(id)


def saved(page, confirmation):
    expect(page.locator(".notice[role=status]")).to_contain_text(confirmation)


def told(page):
    return page.get_by_label("Who was told", exact=True)


def results(message):
    return {str(row[3][0][1]): (str(row[5]), str(row[11])) for row in message.segments("OBX")}


def test_a_count_goes_from_scan_to_final_at_the_lis_by_keyboard_while_other_results_arrive(lab, sit):
    id, page, done, others = lab.run(**CRITICAL), sit("ana"), threading.Event(), []

    def keep_running():
        while not done.wait(0.25) and len(others) < 40:
            others.append(lab.run(**({}, REVIEW, CRITICAL)[len(others) % 3]))

    (analyzer := threading.Thread(target=keep_running)).start()
    try:
        open_by_scan(page, id)
        typed(page, *"aDr Wu, ward 3", "Tab", " ")
        expect(page.locator("#criticals.new")).to_be_visible()
        typed(page, "Control+Enter")
        saved(page, f"Critical acknowledged: {id}")
        wait_until(lambda: len(others) > 5)
        typed(page, "q", "Control+Enter")
        saved(page, f"Smear saved: {id}")
        typed(page, *"vNo clumps seen")
        expect(page.locator("#verify [data-preview]")).to_contain_text("No clumps seen")
        typed(page, "Control+Enter")
        saved(page, f"Verified: {id}")
    finally:
        done.set()
        analyzer.join()
    final = lab.at_the_lis(id, "F")
    assert (final["PID.F3"], final["OBR.F32"], results(final)["PLT"]) == (f"P-{id}", "ana", ("12", "F"))
    for note in ("to Dr Wu, ward 3, who read it back", "Morphology: Giant platelets", "No clumps seen"):
        assert note in str(final)
    assert {event["author"] for each in others for event in lab.tube(each)["events"]} <= {"auto"}


def test_a_normal_smear_is_entered_and_released_in_three_keys_after_the_scan(lab, sit):
    id, page = lab.run(**REVIEW), sit("ana")
    open_by_scan(page, id)
    page.evaluate("window.keys = []; addEventListener('keydown', ({key}) => keys.push(key), true)")
    page.keyboard.press("n")
    page.keyboard.press("Control+Enter")
    saved(page, f"Smear saved and tube released: {id}")
    assert page.evaluate("keys") == ["n", "Control", "Enter"]
    assert lab.at_the_lis(id, "F")["OBR.F32"] == "ana"
    assert [(each["kind"], each["abnormal"]) for each in lab.tube(id)["events"]] == [
        ("smear", False),
        ("verify", None),
    ]
    page.keyboard.press("Control+Enter")
    expect(page.locator(".item h2").first).to_contain_text(id)


def test_a_normal_smear_releases_nothing_that_another_form_would_change(lab, sit):
    page = sit("ana", id := lab.run(**REVIEW))
    page.get_by_text("Change or withhold values").click()
    page.get_by_label("New PLT").fill("140")
    typed(page, "Escape", "n", "Control+Enter")
    saved(page, f"Smear saved: {id}")
    assert lab.tube(id)["status"] == "review"
    expect(page.get_by_label("New PLT")).to_be_visible()
    expect(page.get_by_label("New PLT")).to_have_value("140")


def test_a_tube_is_not_verified_past_a_finding_or_a_count_that_is_not_saved(lab, sit):
    page = sit("ana", id := lab.run(**REVIEW))
    typed(page, "1", "v", "Control+Enter")
    expect(page.locator("#said")).to_contain_text("your smear would be left out")
    typed(page, "Escape", "1", "d")
    page.locator("#differential [data-letter]").first.click()
    page.go_back()
    expect(page.locator(".kept")).to_contain_text("Your differential is not saved")
    typed(page, "v", "Control+Enter")
    expect(page.locator("#said")).to_contain_text("your differential would be left out")
    assert lab.tube(id)["events"] == []
    page.get_by_role("button", name="Discard").click()
    typed(page, "v", "Control+Enter")
    saved(page, "Verified")


def test_a_new_notice_moves_no_form_under_the_pointer(lab, sit):
    page = sit("ana", id := lab.run(**REVIEW))
    (blasts := page.get_by_label("Blasts")).hover()
    before = blasts.bounding_box()["y"]
    lab.act(id, "refer", reason="Blasts?")
    expect(page.locator("#changed")).to_contain_text("This tube has changed")
    assert blasts.bounding_box()["y"] == pytest.approx(before, abs=2)


@pytest.mark.parametrize("why", ["critical", "held", "rerun", "smear stands", "abnormal"])
def test_a_smear_does_not_release_a_tube_that_needs_a_decision(lab, why):
    id = lab.run(**{"critical": CRITICAL, "held": {"PLT": ("----", "10*9/L")}}.get(why, REVIEW))
    if why == "rerun":
        lab.run(id, PLT=("82", "10*9/L"))
        wait_until(lambda: len(lab.tube(id)["runs"]) == 2)
    if why == "smear stands":
        lab.act(id, "smear", abnormal=True, findings=["blasts"])
    tube, seen = lab.tube(id), {"finding": "blasts"} if why == "abnormal" else {"normal": "1"}
    form = {"do": "smear", "release": "1", "revision": tube["revision"], "signer": "cleo"} | seen
    assert "needs a look" in lab.web.post(f"/worklist?item={tube['id']}", data=form).text
    assert lab.tube(id)["revision"] == tube["revision"]


def test_of_two_people_on_one_tube_each_sees_the_other_and_the_second_is_refused(lab, sit):
    id = lab.run(**REVIEW)
    ana, ben = sit("ana", id), sit("ben", id)
    expect(ana.locator("#present")).to_have_text("ben also has this tube open.")
    expect(ben.locator("#present")).to_have_text("ana also has this tube open.")
    typed(ana, "1", "Control+Enter")
    saved(ana, "Smear saved")
    typed(ben, "n", "Control+Enter")
    expect(ben.locator("main > .refused")).to_contain_text("smear by ana")
    expect(ben.locator("#smear .stands")).to_contain_text("Now: Blasts, by ana")
    expect(ben.locator("#smear [name=normal]")).to_be_checked()
    typed(ben, "Control+Enter")
    ben.wait_for_event("response", lambda response: "seen=" in response.url)
    tube = lab.tube(id)
    assert [event["findings"] for event in tube["events"]] == [["blasts"]] and tube["status"] == "review"
    ben.get_by_role("button", name="Discard").click()
    expect(ben.get_by_label("Blasts")).to_be_checked()
    open_by_scan(ben, lab.run(**REVIEW))
    expect(ana.locator("#present")).to_have_text("")


def ticks(page):
    return page.locator("#smear :checked").evaluate_all("boxes => boxes.map(box => box.value)")


@pytest.mark.parametrize("leaves", [True, False], ids=["a draft", "an open form"])
@pytest.mark.parametrize(("key", "then"), [("0", ["blasts", "platelet_clumps"]), ("n", ["1"])])
def test_ticks_from_before_a_colleagues_smear_do_not_take_its_findings_away_unseen(
    lab, sit, leaves, key, then
):
    page = sit("ana", id := lab.run(**REVIEW))
    typed(page, key, "Escape")
    lab.act(id, "smear", abnormal=True, findings=["blasts"])
    if leaves:
        for _ in range(2):
            page.reload()
            expect(page.locator(".kept")).to_contain_text("The record has changed since")
            assert ticks(page) == then
        page.keyboard.press("Control+Enter")
        expect(page.locator("#said")).to_contain_text("Nothing was saved")
        page.locator("#smear [name=other]").focus()
    page.keyboard.press("Control+Enter")
    expect(page.locator("main > .refused", has_text="smear by cleo")).to_be_visible()
    assert ticks(page) == then and len(lab.tube(id)["events"]) == 1
    page.get_by_role("button", name="Replace the smear").click()
    saved(page, "Smear saved")


def test_the_row_of_a_final_tube_with_a_critical_rerun_has_the_value_to_call(lab):
    lab.act(id := lab.run(**REVIEW), "verify")
    lab.run(id, **CRITICAL)
    wait_until(lambda: lab.tube(id)["queue"] == "critical")
    row = lab.web.get("/worklist", params={"find": id, "closed": 1}).text.partition('<a class="row')[2]
    assert "PLT 12 LL" in row and "PLT 80" not in row


def test_a_correction_starts_from_the_smear_that_stands_and_marks_it_replaced(lab, sit):
    id = lab.run(**REVIEW)
    lab.act(id, "smear", abnormal=True, findings=["blasts", "Auer rods"])
    lab.run(id, PLT=("82", "10*9/L"))
    wait_until(lambda: len(lab.tube(id)["runs"]) == 2)
    page = sit("ana", id)
    typed(page, "0", "Control+Enter")
    saved(page, "Smear saved")
    old, new = (page.locator("#record li", has_text=f"Smear abnormal by {name}") for name in ("cleo", "ana"))
    expect(old).to_contain_text("Replaced")
    expect(new).not_to_contain_text("Replaced")
    tube = lab.tube(id)
    assert tube["events"][-1]["runs"] == [run["id"] for run in tube["runs"]]
    lab.act(id, "verify", run=tube["runs"][0]["id"], told="Dr Lee")
    assert "Morphology: Blasts; Platelet clumps; Auer rods" in str(lab.at_the_lis(id, "F"))


def test_who_was_told_outlives_a_save_a_lost_network_and_a_login_and_is_nobody_elses(lab, sit):
    id, other = lab.run(**CRITICAL), lab.run(**CRITICAL)
    page = sit("ana", id)
    told(page).fill("Dr Wu")
    typed(page, "Escape", "1", "Control+Enter")
    saved(page, "Smear saved")
    expect(told(page)).to_have_value("Dr Wu")
    expect(page.locator(".kept")).to_have_count(1)

    page.context.set_offline(True)
    told(page).press("Control+Enter")
    expect(page.locator("#said")).to_contain_text("may not be saved")
    expect(told(page)).to_have_value("Dr Wu")
    page.context.set_offline(False)
    open_by_scan(page, other)
    expect(told(page)).to_have_value("")
    open_by_scan(page, id)

    page.context.clear_cookies()
    page.evaluate("document.getElementById('acknowledge').requestSubmit()")
    page.wait_for_url("**/login?*")
    sign_in(page, "ben")
    expect(page.locator(".item h2").first).to_contain_text(id)
    expect(told(page)).to_have_value("")
    assert "Dr Wu" not in page.content()
    page.context.clear_cookies()
    page.reload()
    sign_in(page, "ana")
    expect(told(page)).to_have_value("Dr Wu")
    told(page).press("Control+Enter")
    saved(page, "Critical acknowledged")
    assert (lab.tube(id)["events"][-1]["told"], lab.tube(other)["events"]) == ("Dr Wu", [])
    assert page.evaluate("JSON.stringify(sessionStorage)").count("Dr Wu") == 0


def test_text_for_a_form_that_is_gone_is_still_shown_until_its_user_signs_out(lab, sit):
    page = sit("ana", id := lab.run(**CRITICAL))
    told(page).fill("Dr Wu")
    lab.act(id, "acknowledge", told="Nurse Ito")
    page.get_by_role("link", name="Show it as it is now").click()
    expect(page.locator(".kept")).to_contain_text("Who was told: Dr Wu")
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/login*")
    assert page.evaluate("JSON.stringify(sessionStorage)").count("Dr Wu") == 0


def test_text_on_another_page_outlives_a_reload_and_goes_once_it_is_saved(lab, sit):
    lab.tube(lab.run())
    page = sit("ana")
    page.goto("/analyzer?name=xn")
    reason = page.locator("form[method=post] [name=reason]")
    reason.fill("Probe blocked")
    page.reload()
    expect(reason).to_have_value("Probe blocked")
    for button, then in (("Suspend", "Release suspended"), ("Resume", "Release resumed")):
        reason.fill("Probe blocked")
        page.get_by_role("button", name=button).click()
        saved(page, then)
        expect(reason).to_have_value("")


def test_a_call_needs_who_was_told_and_its_amendment_reaches_the_lis(lab, sit):
    page = sit("ana", id := lab.run(**CRITICAL))
    typed(page, "a", " ", "Control+Enter")
    expect(page.locator("main > .refused")).to_contain_text("say who was told")
    lab.act(id, "acknowledge", told="Dr Wo", read_back=True)
    lab.act(id, "verify")
    open_by_scan(page, id)
    page.get_by_text("Amend the call").click()
    expect(name := page.get_by_label("Who took the call")).to_have_value("Dr Wo")
    name.fill("Dr Wu")
    name.press("Control+Enter")
    saved(page, "Call amended")
    expect(page.locator("#record")).to_contain_text("It had: told Dr Wo")
    assert "called by cleo" in (sent := str(lab.at_the_lis(id, "C"))) and "to Dr Wu, who read it back" in sent


@pytest.mark.parametrize(
    ("path", "width"), [("/worklist?queue=review", 1280), ("/worklist", 380), ("/quality", 1280)]
)
def test_a_new_critical_flashes_in_view_and_sounds_until_it_is_seen(lab, sit, path, width):
    for _ in range(6):
        lab.run(**REVIEW)
    page = sit("ana")
    page.set_viewport_size({"width": width, "height": 260})
    page.add_init_script("""window.notes = 0;
      const start = OscillatorNode.prototype.start;
      OscillatorNode.prototype.start = function (at) { notes++; start.call(this, at); };""")
    page.goto(path)
    page.keyboard.press("End")
    page.wait_for_function("() => scrollY > 0")
    banner = page.locator("#criticals")
    expect(banner).not_to_have_class("new")
    id = lab.run(**CRITICAL)
    expect(banner.get_by_role("link", name=f"{id}: PLT 12")).to_be_in_viewport(ratio=1)
    expect(banner.get_by_text("New!")).to_be_visible()
    page.wait_for_function("() => notes > 0")
    page.reload()
    banner.get_by_role("button", name="Seen").click()
    expect(banner.get_by_text("New!")).to_be_hidden()
    expect(banner).to_contain_text(id)


def test_a_call_that_falls_due_on_a_tube_too_old_for_the_banner_flashes_too(lab, sit):
    lab.act(id := lab.run(**CRITICAL), "acknowledge", told="Dr Wo")
    for _ in range(3):
        lab.tube(lab.run(**CRITICAL))
    page = sit("ana")
    expect(banner := page.locator("#criticals")).not_to_have_class("new")
    lab.act(id, "withdraw", entry=lab.tube(id)["events"][-1]["id"], reason="The wrong ward")
    expect(banner.get_by_text("New!")).to_be_visible()
    assert id not in banner.inner_text()
    banner.get_by_role("button", name="Seen").click()
    expect(banner.get_by_text("New!")).to_be_hidden()


def test_keys_straight_after_a_save_wait_for_the_same_tube(lab, sit):
    page, saves = sit("ana", id := lab.run(**REVIEW)), []
    page.route(
        lambda url: "/worklist?" in url and "seen=" not in url, lambda route: saves.append(route), times=1
    )
    typed(page, "3", "Control+Enter", *"vNo clumps")
    saves[0].continue_()
    saved(page, f"Smear saved: {id}")
    expect(page.get_by_label("Comment for the report").first).to_have_value("No clumps")


def _timeless(message):
    """Without what follows from the moment of saving: MSH-7 and OBR-22."""
    segments = [line.split("|") for line in message.replace("\r", "\n").strip().split("\n")]
    return [
        [each for at, each in enumerate(fields) if (fields[0], at) not in (("MSH", 6), ("OBR", 22))]
        for fields in segments
    ]


def test_each_form_shows_the_message_that_the_lis_then_gets(lab, sit):
    page = sit("ana", id := lab.run(**REVIEW))
    lab.at_the_lis(id, "P")

    def send(action, opener, fields, words, confirmation):
        if opener:
            page.locator("summary", has_text=opener).first.click()
        form, before = page.locator(f"#{action}"), len(lab.lis.received)
        for label, value in fields.items():
            box = form.get_by_label(label).first
            box.check() if value is True else box.fill(value)
        preview = form.locator("[data-preview]:not([aria-busy])")
        for each in words:
            expect(preview).to_contain_text(each)
        shown = [_timeless(each) for each in preview.locator("pre").all_text_contents()]
        assert shown and len(lab.lis.received) == before
        form.get_by_role("button").click()
        saved(page, confirmation)
        wait_until(lambda: len(lab.lis.received) == before + len(shown))
        assert [_timeless(str(each)) for each in lab.lis.received[before:]] == shown

    comment = "<b>Seen</b> by A|B"
    send(
        "verify",
        None,
        {"Comment": comment},
        [f"will get a final report for {id}", "PLT 80 L", comment],
        "Verified",
    )
    changed = {"New PLT": "95", "Reason": "Clumps"}
    send(
        "correct",
        "Correct the report",
        changed,
        ["PLT 95 10^9/L L, corrected", "Reason: Clumps"],
        "corrected",
    )
    withdrawn = {"Corrected by ana": True, "Reason": "Another tube"}
    send("withdraw", "Withdraw an entry", withdrawn, ["takes back every value", "Another tube"], "withdrawn")
    send("verify", None, {}, ["a corrected report", "PLT 80"], "Verified")
    send(
        "assign",
        "Assign ids",
        {"Patient id": "P-right"},
        [f"a cancellation for {id}, patient P-{id}"],
        "assigned",
    )
    send("verify", None, {}, [f"a final report for {id}, patient P-right"], "Verified")
    send("cancel", "Cancel the tube", {"Reason": "Clotted"}, ["a cancellation", "Clotted"], "cancelled")


def test_a_preview_shows_no_report_until_one_of_two_runs_is_chosen(lab):
    id = lab.run(**REVIEW)
    lab.run(id, **REVIEW, WBC=(6.2, "10*3/uL"))
    tube = wait_until(lambda: len((found := lab.tube(id))["runs"]) == 2 and found)
    address, form = f"/worklist/preview?item={tube['id']}", {"do": "verify", "revision": tube["revision"]}
    assert lab.web.post(address, data=form).text.strip() == "<p>Choose the run to report.</p>"
    assert "a final report" in lab.web.post(address, data=form | {"run": tube["runs"][0]["id"]}).text


def test_a_preview_says_why_a_form_would_be_refused_and_stores_nothing(lab):
    tube = lab.tube(lab.run(**REVIEW))
    form = {"do": "verify", "revision": tube["revision"], "value.plt": "9"}
    rows = lab.gateway.query("SELECT count(*) FROM inputs")
    assert "nobody has been told" in lab.web.post(f"/worklist/preview?item={tube['id']}", data=form).text
    assert (
        "a final report"
        in lab.web.post(f"/worklist/preview?item={tube['id']}", data=form | {"told": "X"}).text
    )
    assert lab.gateway.query("SELECT count(*) FROM inputs") == rows
    assert lab.tube(tube["sample_id"])["events"] == []


def test_values_that_contradict_each_other_go_out_only_if_that_is_ticked(lab, sit):
    page = sit("ana", id := lab.run(**REVIEW))
    page.get_by_text("Change or withhold values").click()
    page.get_by_label("New HGB").fill("9")
    page.locator("#verify").get_by_label("Reason").fill("Lipemia")
    typed(page, "Control+Enter")
    page.get_by_label("Report it although").check()
    assert lab.tube(id)["status"] == "review"
    typed(page, "Control+Enter")
    saved(page, "Verified")


def test_a_page_past_the_last_shows_the_last(lab):
    lab.tube(lab.run(**REVIEW))
    shown = lab.web.get("/worklist?page=9").text
    assert '<a class="row' in shown and "Page 9" not in shown
