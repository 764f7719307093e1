"""The dialysis pages: what counts as live, what is drawn, and the forms."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from hemogate.gateway.console import lines
from hemogate.gateway.console.charts import Point, chart
from hemogate.gateway.console.course import course
from hemogate.gateway.console.forms import quantity
from hemogate.gateway.console.references import drawn_at
from hemogate.gateway.store import treatments
from hemogate.pipelines.messages import UnusableInput
from hemogate.simulators.events import Scenario
from hemogate.simulators.spectrum import Session
from tests.support.console import add_calibration, words
from tests.support.dialysis import Line
from tests.support.processes import wait_until
from tests.support.site import START, Site

BERLIN = ZoneInfo("Europe/Berlin")


def treated(frames_at, hct_limit=None):
    """A site with one treatment. Returns it, the treatment and the frames' answers."""
    site, session = Site(), Session(Scenario(START), 0, 0)
    add_calibration(site.db)
    site.engine.models.reload()
    session.course.hct_limit = hct_limit
    results = site.commit(list(session.events(frames_at, drawn_at=()))[:-1])
    return (
        site,
        treatments.present(site.db, None, session.treatment_id),
        [each for each in results if "quality" in each],
    )


def test_a_line_is_live_only_while_its_frames_are_both_recent_and_current():
    _, treatment, _ = treated([600])
    assert lines.judge(treatment, treatment.heard_at + 59, 60).live
    assert not lines.judge(treatment, treatment.heard_at + 61, 60).live
    treatment.heard_at += 900
    backlog = lines.judge(treatment, treatment.heard_at, 60)
    assert not backlog.live and backlog.alarmed


def test_a_chart_holds_published_values_ends_with_the_latest_and_breaks_at_a_gap():
    site, treatment, answers = treated([*range(300, 1500, 5), *range(2400, 3003, 3)])
    drawn = course(treatments.record_of(site.db, treatment), treatment.heard_at).hct.chart
    published = {datetime.fromisoformat(each["measured_at"]).timestamp(): each for each in answers}
    points = [point for point in drawn.points if point.value is not None]
    assert 28 <= len(points) <= 32
    for point in points:
        answer = published[round(point.at)]
        assert point.value == answer["hct"] and point.interval == pytest.approx(answer["interval"], abs=0.011)
    assert points[-1].value == answers[-1]["hct"]
    assert drawn.trace().count("M") == drawn.band().count("M") == 2


def test_an_alarm_is_shaded_and_a_limit_is_drawn_from_when_it_applied():
    line = Line(Site())
    add_calibration(line.site.db)
    line.site.engine.models.reload()
    line.flow(range(0, 301, 5))
    line.act(300, "limits", hct_limit=35)
    line.flow(range(305, 601, 5))
    line.act(600, "limits", hct_limit=25)
    line.flow(range(605, 801, 5))
    line.act(800, "limits", remove=["hct_limit"])
    line.flow(range(805, 901, 5))
    start = START.timestamp()
    drawn = course(line.record(), start + 900)
    assert drawn.hct.limits == [(start + 300, start + 600, 35), (start + 600, start + 800, 25)]
    assert drawn.alarmed == [(start + 610, start + 800, True)]


def test_a_charts_axes_hold_its_intervals_and_limit_and_never_magnify_noise():
    drawn = chart([Point(0, 30.1, [29.2, 31]), Point(60, 30.2)], 0, 600, [37], least_span=4)
    assert drawn.low <= 29.2 and drawn.high >= 37
    assert (drawn.x(300), drawn.y(drawn.low), drawn.y(drawn.high)) == (50, 100, 0)
    flat = chart([Point(0, 30), Point(60, 30.01)], 0, 600, [], least_span=4)
    assert flat.high - flat.low >= 4
    assert chart([Point(0, None)], 0, 600, [37], least_span=4) is None


@pytest.mark.parametrize(
    ("start", "typed", "expected"),
    [
        ("2027-01-02T08:00Z", "10:15", "2027-01-02T09:15:30Z"),
        ("2027-01-02T08:00Z", "9.05", "2027-01-02T08:05:30Z"),
        ("2027-01-02T21:00Z", "23:30", "2027-01-02T22:30:30Z"),  # overnight, before midnight
        ("2027-01-02T21:00Z", "00:30", "2027-01-02T23:30:30Z"),
        ("2027-01-02T08:00Z", "08:15", "outside this treatment"),
        ("2026-10-24T23:00Z", "02:30", "came twice"),  # the clocks go back
        ("2027-01-02T08:00Z", "quarter past", "hours and minutes"),
    ],
)
def test_a_time_of_day_names_one_minute_of_the_treatment(start, typed, expected):
    started = datetime.fromisoformat(start).timestamp()
    if expected.endswith("Z"):
        assert (
            drawn_at(typed, started, started + 14400, BERLIN) == datetime.fromisoformat(expected).timestamp()
        )
    else:
        with pytest.raises(UnusableInput, match=expected):
            drawn_at(typed, started, started + 14400, BERLIN)


def test_a_percentage_is_read_as_people_type_it():
    for typed in ("34.5", "34,5", " 34.5 % ", "034.50", "３４．５"):
        assert quantity({"hct": typed}, "hct", "Hct", 5, 75) == 34.5
    for typed in ("0.345", "345", "nan", "3e1", "34 5", "-34", "1,034.5"):
        with pytest.raises(UnusableInput, match="from 5 to 75"):
            quantity({"hct": typed}, "hct", "Hct", 5, 75)


def test_frames_from_a_backlog_show_no_number(bench):
    latest, address = bench.treatment(line=1, ends_seconds_ago=600)
    assert latest["hct"] is not None
    for page in (bench.web.get(address), bench.web.get("/dialysis")):
        assert "Frames arrive 10 min late" in words(page)
    assert 'class="numbers' not in bench.web.get(address).text


def test_a_nurse_sets_a_limit_ends_the_treatment_and_enters_its_reference_afterwards(bench):
    latest, _ = bench.treatment(line=2)
    (record,) = bench.web.get("/api/treatments", params={"treatment_id": latest["treatment_id"]}).json()
    address = f"/treatment?record={record['id']}"

    def post(do, **fields):
        revision = bench.web.get(f"/api/treatments/{record['id']}").json()["revision"]
        return words(
            bench.web.post(address, data={"do": do, "author": "Noor", "revision": revision} | fields)
        )

    assert "Limits: Hct 61.5%, blood volume" in post("limits", hct_limit="61,5")
    assert "changed meanwhile" in post("end", revision=record["revision"])
    assert "Not saved: the systolic pressure must be above" in post(
        "pressure", pressure_0="60", pressure_1="90"
    )
    assert "<b>cramps</b> by Noor" in post("note", text="<b>cramps</b>")
    assert "with no separator" in post("ultrafiltration", ultrafiltration_0="1.200")
    assert "before this treatment began" in post("bolus", bolus_0="200", minutes_ago="300")
    assert "Gave saline by Noor" in post("pause", minutes="2", text="Gave saline")
    assert "Treatment over" in post("end")
    assert "Not saved: this treatment is over" in post("limits", hct_limit="40")
    assert "line-3 Free" in words(bench.web.get("/dialysis"))

    drawn = (datetime.fromtimestamp(time.time(), UTC) - timedelta(minutes=3)).astimezone(BERLIN)
    for hct in ("31", "32", "31"):
        assert f"{drawn:%H:%M} {hct}% from Noor" in post("reference", hct=hct, drawn=f"{drawn:%H:%M}")
    wait_until(lambda: bench.client.results("hct-check"))
    trail = bench.gateway.query("SELECT author, target FROM audit WHERE action = 'treatment-limits'")
    assert any(author == "Noor" and f"{record['id']} on line-3: Hct 61.5%" in what for author, what in trail)


def test_a_patient_on_two_lines_is_pointed_out_on_both(bench):
    for line in ("east", "west"):
        form = {"line": line, "patient_id": "P-twice", "author": "Noor"}
        page = words(bench.web.post("/treatment/start", data=form))
    assert "This patient is also in treatment on east" in page
    assert words(bench.web.get("/dialysis")).count("Twice: P-twice") == 2


def test_a_baseline_from_mid_treatment_is_named_on_the_card_the_page_and_the_record(bench):
    latest, address = bench.treatment(line=11)
    (record,) = bench.web.get("/api/treatments", params={"treatment_id": latest["treatment_id"]}).json()
    assert (record["start_missed"], record["baseline_at"]) == (True, latest["baseline_at"])
    since = f"{datetime.fromisoformat(latest['baseline_at']).astimezone(BERLIN):%H:%M}"
    station = words(bench.web.get("/dialysis"))
    assert f"Vol. since {since}" in station and "Start missed" in station
    for page in (address, f"/treatment/print?record={record['id']}"):
        text = words(bench.web.get(page))
        assert f"Start missed. Blood volume counts from {since}." in text
        assert f"Lowest volume since {since}" in text
    assert "Start missed" in words(bench.web.get("/treatments"))


def test_the_page_of_a_patient_with_no_missed_start_has_no_caution(bench):
    bench.web.post("/treatment/start", data={"line": "north", "patient_id": "P-on-time", "author": "Noor"})
    page = words(bench.web.get("/treatments/patient", params={"id": "P-on-time"}).raise_for_status())
    assert "north" in page and "Start missed" not in page


def test_a_treatment_that_is_watched_from_its_priming_has_not_missed_the_start():
    _, treatment, _ = treated(range(0, 600, 5))
    assert (treatment.phase, treatment.start_missed) == ("running", False)
