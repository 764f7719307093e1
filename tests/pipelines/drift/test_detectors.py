import numpy as np
import pytest
from pydantic import ValidationError

from hemogate.pipelines.drift.baseline import fit_baseline
from hemogate.pipelines.drift.detectors import Detectors
from hemogate.pipelines.drift.settings import ANALYTES, DriftSettings
from tests.benchmarks.study_drift import BIASES, biased, bull, compare, first_trip, nhanes
from tests.support.drifting import blood

DEFAULTS = DriftSettings()


@pytest.fixture(scope="module")
def rows():
    """Simulated women of 50."""
    return np.array([[*map(blood(number, {}).get, ANALYTES), 50, 0] for number in range(6000)], float)


@pytest.fixture(scope="module")
def cycles(public_data):
    return nhanes(public_data)


def found(trip):
    return {(finding.detector, finding.analyte) for finding in trip.findings}


def test_xb_is_the_textbook_formula(rows):
    detectors, stream = Detectors.starting_at(0), biased(rows[1000:1400], BIASES["MCV +3%"], 100)
    detectors.update(stream, np.arange(400), fit_baseline(rows[:1000]), DEFAULTS)
    expected = bull(stream[None], np.median(rows[:1000, :3], axis=0)[None])[0, -1]
    assert np.abs(detectors.bull_shifts) == pytest.approx(expected)
    assert detectors.bull_shifts[0] == pytest.approx(0.03, abs=0.01)


def test_xb_raises_an_alarm_of_its_own(rows):
    only_bull = DriftSettings(limits_pct=dict.fromkeys(ANALYTES, 100), model_error_threshold=1e9)
    trip = first_trip(fit_baseline(rows[:1000]), biased(rows[1000:], BIASES["HGB +5%"], 200), only_bull)
    assert ("bull", "mchc") in found(trip) and trip.row in (219, 239) and 100 <= trip.since <= 200


def test_imprecision_that_moves_no_mean_is_found_by_the_model_error(rows):
    noise = np.random.default_rng(0).lognormal(0, 0.04, 4800)
    stream = biased(rows[1000:], dict.fromkeys(("hgb", "mch", "mchc"), noise), 200)
    trip = first_trip(fit_baseline(rows[:1000]), stream, DEFAULTS)
    assert found(trip) == {("model_error", None)} and 200 < trip.row < 300 and trip.since <= 200


def test_a_slow_drift_is_not_absorbed(rows):
    trip = first_trip(
        fit_baseline(rows[:1000]), biased(rows[1000:], {"plt": np.linspace(1, 1.3, 5000)}, 0), DEFAULTS
    )
    assert found(trip) == {("ewma", "plt")} and trip.row < 2500


def test_very_ill_patients_and_missing_values_raise_no_alarm(rows):
    stream = rows[1000:].copy()
    stream[::50, :10] *= [0.6, 0.5, 0.85, 0.3, 0.6, 0.4, 2, 80, 0.01, 1.5]
    stream[1::7, ANALYTES.index("plt")] = np.nan
    stream[2::9, ANALYTES.index("wbc")] = 0
    assert first_trip(fit_baseline(rows[:1000]), stream, DEFAULTS) is None


def test_a_run_of_men_is_no_drift(rows):
    men = biased(rows, dict.fromkeys(("hgb", "hct", "rbc"), 1.13), 0)
    mixed = np.where(np.arange(1000)[:, None] % 2, men[:1000], rows[:1000])
    assert first_trip(fit_baseline(mixed), men[1000:], DEFAULTS) is not None
    men[:, -1], mixed[1::2, -1] = 1, 1
    assert first_trip(fit_baseline(mixed), men[1000:], DEFAULTS) is None


def test_wards_that_take_turns_widen_the_limits(rows):
    anemic_ward = np.where(np.arange(6000) // 100 % 2, 0.85, 1)
    stream = biased(rows, dict.fromkeys(("hgb", "hct", "rbc"), anemic_ward), 0)
    assert first_trip(fit_baseline(stream[:1000]), stream[1000:], DEFAULTS) is None
    shuffled = np.random.default_rng(0).permutation(stream[:1000])
    assert first_trip(fit_baseline(shuffled), stream[1000:], DEFAULTS) is not None


def test_a_baseline_of_one_repeated_result_still_works(rows):
    same = np.tile(rows[0], (400, 1))
    assert first_trip(fit_baseline(same), same, DEFAULTS) is None
    assert found(first_trip(fit_baseline(same), biased(same, {"plt": 1.2}, 100), DEFAULTS)) == {
        ("ewma", "plt")
    }


@pytest.mark.parametrize("limits", [{"HGB": 5}, {"hgb": 0.05}])
def test_a_mistyped_limit_is_refused(limits):
    with pytest.raises(ValidationError, match=r"not watched|a percentage"):
        DriftSettings(limits_pct=limits)


def test_the_real_rdw_change_of_2013_is_found_and_nothing_before_it(cycles):
    before, after = cycles["2011-2012"], cycles["2013-2014"]
    trip = first_trip(fit_baseline(before[:1000]), np.vstack([before[1000:], after]), DEFAULTS)
    assert found(trip) == {("ewma", "rdw")} and 0 <= trip.row - len(before[1000:]) < 100


def test_half_as_many_patients_are_affected_as_with_plain_bull(cycles):
    table, _, listed = compare(
        [rows for cycle, rows in cycles.items() if cycle >= "2011"], DEFAULTS, trials=15
    )
    ours, plain = table["hemogate"], table["Bull, one limit"]
    assert ours["results per false alarm"] > 50_000 and listed > 0.95
    for bias in BIASES:
        assert ours[bias] <= min(plain[bias] / 2, 150)
