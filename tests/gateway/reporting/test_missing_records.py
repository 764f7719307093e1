"""What is unknown is not zero, and what is left of a period is not taken for all of it."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import pytest

from hemogate.gateway.reporting.page import as_html
from hemogate.gateway.reporting.periods import Period
from hemogate.gateway.reporting.report import make
from hemogate.gateway.settings import Settings
from hemogate.gateway.store import erasure, outbox
from hemogate.gateway.store.database import open_reader, open_store
from hemogate.gateway.store.retention import note_time, sweep
from hemogate.gateway.store.settings import RetentionSettings
from tests.gateway.store import format_1
from tests.support.scripted_month import DAY, Stage, stamp

OF_COUNTS = {"volume", "turnaround", "criticals", "corrections", "smears", "rules"}
OF_DIALYSIS = {"treatments", "alarms", "accuracy"}
OF_ANALYZERS = {"controls", "levels", "stops"}
OCTOBER, JANUARY = date(2026, 10, 1), date(2027, 1, 1)


@pytest.fixture
def db(months, tmp_path):
    """A copy of the autumn month's store."""
    with closing(open_store(tmp_path / "data")) as copy:
        months().db.backup(copy)
        outbox.save_position(copy, "mqtt", 2**40)
        yield copy


@pytest.fixture
def october(db, report_of):
    return lambda first=OCTOBER: report_of(db, first, "Europe/Berlin")


def let_days_pass(db, start, passing, **settings):
    settings = RetentionSettings(**settings)
    for day in range(passing):
        note_time(db, settings, start + day * DAY)
    return sum(sweep(db, settings, ["mqtt"], start + passing * DAY))


def incomplete(report):
    return {key for key, findings in report["topics"].items() if not findings["complete"]}


def test_by_default_last_month_is_whole_until_long_after_its_frames_have_gone(db, months, october):
    before = october()
    assert let_days_pass(db, months().now, 690)
    assert db.execute("SELECT count(*) FROM inputs WHERE kind = 'spectrum'").fetchone() == (0,)
    after = october()
    assert after["complete"]
    assert (after["topics"], after["lists"]) == (before["topics"], before["lists"])
    assert after["topics"]["alarms"]["all"]["time_to_acknowledge"]["count"] > 0


def test_a_thinned_month_has_no_total_rate_or_time_and_still_names_its_uncalled_criticals(
    db, months, october
):
    before = october()
    let_days_pass(db, months().now, 1, days=20)
    after = october()
    assert (after["complete"], incomplete(after)) == (False, OF_COUNTS | OF_DIALYSIS)
    for key in incomplete(after):
        findings = after["topics"][key]
        for values in [
            findings["all"] or {},
            *(each for by in findings["by"].values() for each in by.values()),
        ]:
            assert {
                value for each in values.values() for name, value in each.items() if name != "at_least"
            } <= {None}
    assert (
        0
        < after["topics"]["volume"]["all"]["tubes"]["at_least"]
        < before["topics"]["volume"]["all"]["tubes"]["value"]
    )
    assert after["lists"]["never_called"] == before["lists"]["never_called"]
    assert after["topics"]["controls"] == before["topics"]["controls"]
    assert not incomplete(october(date(2026, 11, 1)))

    page = as_html(make(db, Period.month_of(date(2026, 10, 1), None), Settings().for_report(), 2e9))
    assert "This report is incomplete" in page and "at least" in page
    assert "<img alt" not in page


def test_a_month_of_which_nothing_is_left_is_not_an_idle_one(db, months, october):
    let_days_pass(db, months().now, 100, days=20)
    assert october()["topics"]["treatments"]["all"]["treatments"] == {"value": None, "at_least": 0}
    page = as_html(make(db, Period.month_of(date(2026, 10, 1), None), Settings().for_report(), 2e9))
    assert "<td>Treatments</td><td>unknown</td>" in page


def test_dropping_counts_leaves_dialysis_whole(db, months, october):
    let_days_pass(db, months().now, 1, days_by_kind={"cbc": 20})
    assert incomplete(october()) == OF_COUNTS


def test_dropping_another_test_leaves_only_the_criticals_incomplete(report_of):
    stage = Stage()
    stage.now = datetime(2026, 10, 9, tzinfo=UTC).timestamp()
    stage.enter("chemistry", {"sample_id": "S1", "measured_at": stamp(stage.now), "values": {"tsh": 2}})
    outbox.save_position(stage.db, "mqtt", 2**40)
    assert let_days_pass(stage.db, stage.now, 30, days_by_kind={"chemistry": 20})
    assert incomplete(report_of(stage.db, OCTOBER)) == {"criticals"}


def test_an_erasure_is_told(db, months, october):
    before, tube = (
        october(),
        next(each for each in months().tubes if 0 < each.at - months().calendar.since < 9 * DAY),
    )
    erasure.erase(db, f"P-{tube.sample_id}", ["cbc"], "Ana", months().now)
    (new,) = set(october()["cautions"]) - set(before["cautions"])
    assert new.startswith("1 patient erased")


def test_a_month_before_the_first_message_says_so(october):
    assert any("message arrived on 2026-09" in each for each in october(date(2026, 8, 1))["cautions"])
    assert not any("oldest message" in each for each in october()["cautions"])


@pytest.mark.parametrize("month", [date(2026, 8, 1), date(2026, 9, 1), OCTOBER])
def test_late_messages_do_not_move_the_day_on_which_the_store_began(report_of, month):
    stage = Stage()
    stage.now = datetime(2026, 10, 9, 12, tzinfo=UTC).timestamp()
    for days_late in (8, 20):
        stage.count(f"LATE-{days_late}", at=stage.now - days_late * DAY)
    assert any(
        "oldest message arrived on 2026-10-09" in each for each in report_of(stage.db, month)["cautions"]
    )


@pytest.fixture(scope="module")
def old_store(tmp_path_factory):
    return format_1.unpack(tmp_path_factory.mktemp("format-1") / "data")


def test_a_store_of_format_1_gives_what_it_kept_and_no_zero_for_the_rest(old_store, report_of):
    with closing(open_reader(old_store)) as db:
        report = report_of(db, JANUARY)
    runs = """SELECT count(*) FROM inputs WHERE kind = 'cbc' AND outcome = 'accepted'
              AND coalesce(json_extract(CAST(payload AS TEXT), '$.specimen'), 'patient') = 'patient'"""
    uncalled = "SELECT count(*) FROM worklist WHERE critical AND acknowledged_by IS NULL"
    topics = {key: findings["all"] for key, findings in report["topics"].items()}
    assert [(topics["volume"]["tubes"]["value"] + topics["volume"]["reruns"]["value"],)] == format_1.query(
        old_store, runs
    )
    assert [(len(report["lists"]["never_called"]),)] == format_1.query(old_store, uncalled)
    assert topics["turnaround"]["final_to_lis"]["median"] is None
    assert incomplete(report) == OF_ANALYZERS
    assert topics["controls"]["controls"]["value"] is None
    assert topics["alarms"]["alarms"]["value"] == 1
    assert topics["alarms"]["acknowledged"] == {"percent": None, "count": 0, "of": 0}


def test_a_month_after_the_upgrade_is_whole(old_store, report_of):
    with closing(open_reader(old_store)) as db:
        assert report_of(db, date(2027, 2, 1))["complete"]


@pytest.mark.parametrize(("days_later", "lacking"), [(10, OF_DIALYSIS), (800, OF_DIALYSIS | OF_COUNTS)])
def test_what_format_1_may_have_swept_is_incomplete(old_store, report_of, tmp_path, days_later, lacking):
    folder = shutil.copytree(old_store, tmp_path / "data")
    with closing(sqlite3.connect(folder / "hemogate.db")) as db, db:
        db.execute(
            "REPLACE INTO meta SELECT 'swept_at', max(received_at) + ? FROM inputs", (days_later * DAY,)
        )
        db.execute("INSERT INTO forgotten VALUES (1)")
    with closing(open_reader(folder)) as db:
        assert incomplete(report_of(db, JANUARY)) == lacking | OF_ANALYZERS
