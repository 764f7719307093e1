"""The report from the command line and in the console, and the overview after a restart."""

import csv
import io
import json
import re
import socket
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from hemogate.gateway.store.database import open_store
from tests.support.bench import CRITICAL_PLT
from tests.support.console import chromium, visitor, words
from tests.support.processes import Gateway, free_port, hemogate, wait_until
from tests.support.scripted_month import FORMULA, TAG, Stage
from tests.support.wire import block, oru

SITE = {
    "HEMOGATE_SITE__TIMEZONE": "Europe/Berlin",
    "HEMOGATE_REPORT__SHIFTS": '{"=early": "06:00", "late": "18:00"}',
    "HEMOGATE_REFIT__ENABLED": "false",
    "HEMOGATE_RETENTION__ENABLED": "false",
    "HEMOGATE_QUALITY__CONTROL_HOURS": "0",
}
SHIFTS = {"shifts": {"=early": "06:00", "late": "18:00"}}


@pytest.fixture(scope="module")
def gateway(months, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "data"
    with closing(open_store(folder)) as copy:
        months().db.backup(copy)
    with Gateway("none", folder, env=SITE) as running:
        yield running


@pytest.fixture(scope="module")
def expected(months, report_of):
    return report_of(months().db, months().calendar.first, "Europe/Berlin", report=SHIFTS)


def test_the_command_takes_the_zone_and_shifts_that_the_gateway_runs_with(gateway, expected, tmp_path):
    page = tmp_path / "october.html"
    done = hemogate(
        "report", "--data-dir", gateway.data_dir, "--month", "2026-10", "--json", "--report", page, fresh=True
    )
    assert json.loads(done.stdout)["topics"] == expected["topics"]
    assert f"Never called: {len(expected['lists']['never_called'])} tubes" in done.stderr
    assert "Quality report, October 2026" in page.read_text()
    assert page.stat().st_mode & 0o077 == 0


def test_settings_that_are_given_outrank_the_gateways(gateway):
    period = "--from", "2026-10-05", "--to", "2026-10-06"
    done = hemogate(
        "report", "--data-dir", gateway.data_dir, *period, "--json", env={"HEMOGATE_SITE__TIMEZONE": "UTC"}
    )
    report = json.loads(done.stdout)
    assert (report["timezone"], list(report["shifts"])) == ("UTC", ["=early", "late"])
    assert list(report["topics"]["volume"]["by"]["day"]) == ["2026-10-05", "2026-10-06"]


def test_the_csv_has_every_figure_and_no_formula(gateway, expected):
    with visitor(gateway.url) as web:
        text = web.get("/report/file?month=2026-10&format=csv").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    for cell in (cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "-", "@"))):
        assert float(cell) <= 0
    assert {f"'{FORMULA}", TAG} <= {row["listed.sample_id"] for row in rows} & {row["group"] for row in rows}
    found = {(row["topic"], row["by"], row["group"].removeprefix("'"), row["figure"]): row for row in rows}
    for topic, findings in expected["topics"].items():
        for by, groups in ({"all": {"": findings["all"] or {}}} | findings["by"]).items():
            for group, values in groups.items():
                for figure, value in values.items():
                    row = found[topic, by, group, figure]
                    assert {name: float(row[name]) if row[name] else None for name in value} == value


def test_the_page_shows_the_summary_of_the_whole_report_in_which_names_stay_text(gateway):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{gateway.url}/report?kept=1")
        page.get_by_label("From").fill("2026-10-02")
        page.get_by_label("To", exact=True).fill("2026-10-30")
        page.get_by_role("button", name="Show these days").click()
        expect(page.get_by_text("The report is being made")).to_be_visible()
        expect(page.get_by_text("that was never called")).to_be_visible(timeout=300_000)
        figures = page.locator(".headlines tr").all_inner_texts()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="The whole report").click()
        report = opened.value
        expect(report.get_by_role("heading", name="never called")).to_be_visible()
        summary = report.locator("section", has=report.get_by_role("heading", name="Summary"))
        printed = summary.locator("tr:has(td) > td:not(:first-child)").all_text_contents()
        assert len(figures) > 20
        assert " ".join(figures).split() == re.sub("[()]", "", " ".join(printed)).split()
        for name in (TAG, FORMULA, f"Ward: {TAG}", "Analyzer: @SUM(1)", "Line: <b>2", "=1+1 <i>clumps</i>"):
            expect(report.get_by_role("cell", name=name, exact=True).first).to_be_visible()
        assert report.locator("img:not([src^='data:']), td *").count() == 0
        assert report.locator("img").count() == 6


def test_the_page_says_what_the_store_lacks_and_names_no_patient(gateway):
    with visitor(gateway.url) as web:
        report = web.get("/report/file?from=2026-09-01&to=2026-10-03&format=json", timeout=300).json()
        text = words(web.get("/report?from=2026-09-01&to=2026-10-03&kept=1")).partition("As of")[2]
    assert "oldest message arrived on" in text
    assert all(caution in text for caution in report["cautions"])
    named = [each["sample_id"] for key in ("never_called", "corrections") for each in report["lists"][key]]
    assert named and not any(sample_id in text for sample_id in named)


def test_a_wrong_period_is_refused_in_the_console(gateway):
    with visitor(gateway.url) as web:
        answer = web.get("/report", params={"month": "<b>June"})
    assert answer.status_code == 422
    assert "'<b>June' is not a month" in words(answer)


def test_a_kept_report_logs_its_viewer_and_forgets_an_erased_patient(gateway, expected):
    def named():
        report = web.get("/report/file?month=2026-10&format=json&kept=1", timeout=300).json()
        return {each["sample_id"] for each in report["lists"]["never_called"]}

    with visitor(gateway.url) as web:
        assert TAG in named()
        wait_until(
            lambda: gateway.query("SELECT 1 FROM viewings WHERE patient_id = ?", f"P-{TAG}"),
            what="the log of viewings",
        )
        hemogate("data", "erase", f"P-{TAG}", "--yes", "--data-dir", gateway.data_dir)
        assert TAG not in (left := named()) and FORMULA in left


def test_the_overview_keeps_its_hour_through_a_restart(tmp_path, start_without_broker):
    stage = Stage(tmp_path / "data")
    for number, minutes_ago in enumerate([70, 40, 30]):
        stage.now = time.time() - 60 * minutes_ago
        stage.count(f"2701000000{number}")
    stage.count("27010000003", CRITICAL_PLT)
    stage.count("27010000004", simulated=True)
    stage.db.close()
    port = free_port()
    gateway = start_without_broker("--listen", f"hl7://127.0.0.1:{port}/bc-1", env=SITE)
    with socket.create_connection(("127.0.0.1", port), 60) as analyzer, visitor(gateway.url) as web:
        analyzer.sendall(block(oru("27010000005")))
        assert b"MSA|AA" in analyzer.recv(4096)
        text = wait_until(lambda: "on 4 patients' counts" in (text := words(web.get("/"))) and text, 30)
    assert "Released 75.0% For review 25.0% Held 0.0% Critical 25.0%" in text
    assert "1 simulated results" in text
