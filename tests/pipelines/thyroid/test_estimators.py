import numpy as np
import pytest
from scipy.optimize import least_squares
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from hemogate.pipelines.thyroid.ensemble import Ensemble, NeuralAverage, SimpleAverage, WeightedAverage
from hemogate.pipelines.thyroid.estimators import HammersteinWiener, LevenbergMarquardtMLP
from hemogate.pipelines.thyroid.levenberg import levenberg_marquardt

ROWS, FRESH = np.random.default_rng(0).uniform(-2, 2, (2, 1200, 3))
NOISE = np.random.default_rng(1).normal(size=1200)


def test_the_compressed_problem_has_the_solution_of_the_whole_one():
    time = np.linspace(0, 4, 1200)
    observed = 3 * np.exp(-1.5 * time) + 0.05 * NOISE

    def errors(w):
        return w[0] * np.exp(-w[1] * time) - observed

    def slopes(w):
        return np.exp(-w[1] * time) * [np.ones_like(time), -w[0] * time]

    whole = least_squares(lambda w: np.append(errors(w), 0.5 * w), [1, 0.1], method="lm").x
    found = levenberg_marquardt(errors, slopes, np.array([1, 0.1]), 0.25 * np.eye(2), 100)
    assert found == pytest.approx(whole, abs=1e-4) and found == pytest.approx([3, 1.5], abs=0.05)


def test_the_network_recovers_a_network():
    def teacher(rows):
        return 10 + 3 * np.tanh(rows @ [1, -1, 0] + 0.5) - 2 * np.tanh(rows @ [0, 1, 1.5])

    student = LevenbergMarquardtMLP(4, alpha=1e-5, evaluations=100).fit(ROWS, teacher(ROWS))
    assert student.predict(FRESH) == pytest.approx(teacher(FRESH), abs=0.01)


def test_hammerstein_wiener_recovers_both_blocks():
    def system(rows):
        return np.tanh(1.5 * (rows[:, 0] ** 2 - 2 * np.sin(rows[:, 1]) - 1))

    model = HammersteinWiener(smoothing=0.01, evaluations=60).fit(ROWS, system(ROWS))
    additive = HammersteinWiener(evaluations=1).fit(ROWS, system(ROWS))
    assert model.score(FRESH, system(FRESH)) > 0.995 > 0.9 > additive.score(FRESH, system(FRESH))
    knots, heights = model.predictor_.knots, model.predictor_.heights
    assert np.corrcoef(heights[0], knots[0] ** 2)[0, 1] > 0.99
    assert np.ptp(heights[2]) < 0.03 * np.ptp(heights[0])


def test_the_averages_follow_their_equations():
    target = np.array([1.0, -1, 1, -1])
    # These have an R² of 1, 0.75 and -3.
    predictions = np.column_stack([target, target / 2, -target])
    assert SimpleAverage().fit(predictions, target).predict([[3, 6, 12]]) == pytest.approx([7])
    assert WeightedAverage().fit(predictions, target).predictor_.weights == pytest.approx([4 / 7, 3 / 7, 0])
    assert WeightedAverage().fit(-predictions[:, :2], target).predictor_.weights == pytest.approx([0.5, 0.5])


def test_the_neural_average_undoes_a_distortion_that_no_weights_could():
    target = 100 + 10 * ROWS[:, 0]
    predictions = 100 + 8 * np.sinh(ROWS[:, :1] * [1, 1.1]) + 20
    assert NeuralAverage().fit(predictions, target).score(predictions, target) > 0.99


@pytest.mark.parametrize("combine", ["weighted", "neural"])
def test_an_ensemble_is_not_taken_in_by_a_member_that_memorises_patients(combine):
    rows, target = np.repeat(ROWS, 3, axis=0), np.repeat(ROWS[:, 0] + NOISE, 3)
    ensemble = Ensemble(
        [LinearRegression(), DecisionTreeRegressor(random_state=0), DummyRegressor()], combine
    )
    ensemble.fit(rows, target, groups=np.arange(len(rows)) // 3)
    assert np.std(ensemble.predict(FRESH) - FRESH[:, 0]) < 0.25


@pytest.mark.parametrize(
    "estimator",
    [LevenbergMarquardtMLP(2, evaluations=8), HammersteinWiener(3), Ensemble([LinearRegression()], cv=2)],
)
def test_they_are_scikit_learn_estimators(estimator):
    check_estimator(estimator, on_skip=None)
