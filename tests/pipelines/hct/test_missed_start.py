"""A baseline from mid-treatment is told from one that was taken at the start."""

import pytest

from tests.support.console import add_calibration
from tests.support.dialysis import Line
from tests.support.site import Site


def missed(line):
    assert line.treatment().baseline is not None
    return line.treatment().start_missed


@pytest.mark.parametrize(("blood_at", "expected"), [(30, False), (1800, True)])
def test_a_baseline_is_the_starts_only_soon_after_saline(line, blood_at, expected):
    line.flow(range(0, 30, 5), 0)
    line.flow(range(blood_at, blood_at + 120, 5))
    assert missed(line) is expected


def test_a_line_that_is_connected_with_blood_in_it_missed_the_start(line):
    line.tell(0, "start")
    line.flow(range(0, 120, 5))
    assert missed(line)


def test_air_long_after_the_start_is_not_taken_for_priming(line):
    line.tell(0, "start")
    line.flow(range(3600, 3630, 5), 0)
    line.flow(range(3630, 3750, 5))
    assert missed(line)


def test_a_line_that_is_calibrated_in_mid_treatment_missed_the_start():
    line = Line(Site())
    line.flow(range(0, 30, 5), 0)
    line.flow(range(30, 300, 5))
    add_calibration(line.site.db)
    line.site.engine.models.reload()
    line.flow(range(300, 420, 5))
    assert missed(line)


def test_a_freshly_primed_line_after_a_change_of_chair_missed_the_start(line):
    line.flow(range(0, 30, 5), 0)
    line.flow(range(30, 150, 5))
    other = Line(line.site, "bed-2")
    other.flow(range(400, 430, 5), 0)
    other.flow(range(430, 550, 5))
    assert missed(other)
