import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

from hemogate.pipelines.regression.svr import ReducedSVR


def test_with_every_row_a_centre_it_reaches_the_optimum_of_its_objective():
    random = np.random.default_rng(0)
    rows, target = random.normal(size=(25, 2)), random.normal(size=25)
    target = (target - target.mean()) / target.std()
    kernel = rbf_kernel(rows, gamma=4 / 2)

    def objective(weights):
        excess = np.maximum(np.abs(kernel @ weights[1:] + weights[0] - target) - 0.3, 0)
        return weights[1:] @ kernel @ weights[1:] / 2 + 3 * excess @ excess

    best = minimize(objective, np.zeros(26), tol=1e-10).x
    fitted = ReducedSVR(C=3, epsilon=0.3, gamma=4).fit(rows, target)
    assert fitted.predict(rows) == pytest.approx(kernel @ best[1:] + best[0], abs=1e-3)


def test_it_recovers_a_known_surface_as_well_as_libsvm():
    random = np.random.default_rng(0)
    rows, fresh = random.uniform(-2, 2, (2, 1500, 2))

    def surface(points):
        return 50 + np.sinc(points[:, 0]) * points[:, 1]

    target = random.normal(surface(rows), 0.1)
    ours, theirs = (
        # C weighs a squared loss in one and an absolute loss in the other, so each gets its better value.
        min(np.std(model.set_params(C=C).fit(rows, target).predict(fresh) - surface(fresh)) for C in (1, 10))
        for model in (ReducedSVR(gamma=2), SVR(gamma=1, epsilon=0.05))
    )
    assert ours < 0.03 and ours < 1.1 * theirs


def test_it_is_a_scikit_learn_estimator():
    check_estimator(ReducedSVR(), on_skip=None)
