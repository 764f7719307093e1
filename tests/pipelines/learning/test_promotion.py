import numpy as np
import pytest

from hemogate.pipelines.learning.promotion import FALSE_WIN, Gain, Limit, Wording, judge
from hemogate.pipelines.learning.splits import held_out, numbered

POINTS = Wording("error", "{:.1f} points".format)
WITHIN = Limit(1, 2.5)


def losses(sd, count=200, seed=0):
    return np.random.default_rng(seed).normal(0, sd, count) ** 2


def test_a_clearly_better_candidate_wins_and_says_why():
    verdict = judge(np.full(30, 1.0), np.linspace(3, 5, 30), np.arange(30), POINTS, WITHIN)
    assert verdict[:2] == (
        True,
        "Clearly better than the active version: on 30 patients that neither had seen, "
        "its error was 1.0 points against 2.0 points.",
    )


@pytest.mark.parametrize("error", [2.6, np.nan])
def test_no_gain_makes_up_for_the_absolute_limit(error):
    verdict = judge(losses(1), losses(9), np.arange(200), POINTS, Limit(error, 2.5))
    assert not verdict.better and "above the limit of 2.5 points" in verdict.reason


def test_a_certain_but_tiny_gain_is_no_win():
    verdict = judge(losses(1), losses(1.01), np.arange(200), POINTS, WITHIN)
    assert not verdict.better and verdict.reason.startswith("Too little better")


def test_many_rows_of_few_patients_count_as_few():
    ours, theirs = np.repeat(losses(1, 6), 50), np.repeat(losses(1.5, 6, seed=1), 50)
    assert judge(ours, theirs, np.arange(300), POINTS, WITHIN).better
    assert "could be chance" in judge(ours, theirs, np.arange(300) // 50, POINTS, WITHIN).reason
    assert "needs 5 patients" in judge(ours, theirs, np.arange(300) // 100, POINTS, WITHIN).reason


def test_an_equal_candidate_seldom_wins_however_often_it_is_tried():
    ever = once = 0
    for seed in range(100):
        ours, theirs = losses(1, 500, seed), losses(1, 500, seed + 1000)
        gains = [Gain.of(ours[:n], theirs[:n], np.arange(n)) for n in range(5, 500, 10)]
        ever += any(gain.clear for gain in gains)
        once += any(gain.clear_once for gain in gains)
    assert ever <= 100 * FALSE_WIN < once / 3


def test_a_patient_stays_on_one_side_of_a_split():
    groups = numbered([*"abcdefgh" * 5, None, None])
    held = held_out(groups, 0.3, seed=1)
    assert len(set(groups)) == 10 and len(set(groups[held])) == 3
    assert not set(groups[held]) & set(groups[~held])
