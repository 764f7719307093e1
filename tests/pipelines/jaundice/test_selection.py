import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from hemogate.pipelines.jaundice.selection import RandomSearchSelector, SpringSearchSelector, _ridge_error
from hemogate.pipelines.jaundice.spring import displacement, random_search, spring_search
from tests.support.planted import planted_features


def test_the_displacement_follows_the_equations():
    # Costs 1, 2 and 4 are fitnesses 1, 1/2 and 1/4, so the last object hangs on springs of 3/4 and 1/8.
    positions = np.array([[1, 0, 1], [0, 0, 1], [0, 1, 1]], dtype=bool)
    moved = displacement(positions, np.array([1.0, 2.0, 4.0]))
    assert moved == pytest.approx(np.array([[0, 0, 0], [1, 0, 0], [6 / 7, -1, 0]]))


@pytest.mark.parametrize("search", [spring_search, random_search])
@pytest.mark.parametrize(("width", "scored"), [(1, 1), (3, 7), (20, 95)])
def test_a_search_spends_its_budget_on_different_subsets_and_returns_the_best(search, width, scored):
    costs, random = {}, np.random.default_rng(0)

    def cost(subset):
        assert tuple(subset) not in costs and subset.any()
        return costs.setdefault(tuple(subset), random.random())

    best = search(cost, width, 95, random)
    assert (len(costs), costs[tuple(best)]) == (scored, min(costs.values()))


def test_the_spring_search_finds_planted_features_more_often_than_random_search():
    found = {SpringSearchSelector: 0, RandomSearchSelector: 0}
    for seed in range(12):
        rows, target, planted = planted_features(seed)
        for selector in found:
            kept = selector(penalty=0.02, random_state=seed).fit(rows, target).get_support()
            found[selector] += np.array_equal(kept, planted)
    assert found[SpringSearchSelector] >= 8 and found[RandomSearchSelector] <= 1


def test_the_gram_shortcut_equals_cross_validated_ridge():
    rows, target, planted = planted_features(0)
    folds = list(KFold(3).split(rows))
    predicted = cross_val_predict(
        make_pipeline(StandardScaler(), Ridge()), rows[:, planted], target, cv=folds
    )
    assert _ridge_error(rows, target, folds)(planted) == pytest.approx(np.mean((predicted - target) ** 2))


def test_a_classifier_as_the_judge_finds_an_interaction_despite_missing_values():
    rows = np.random.default_rng(0).normal(size=(400, 5))
    target = np.where((rows[:, 1] > 0.3) == (rows[:, 3] > 0.3), "yes", "no")
    rows[::9, 0] = np.nan
    selector = SpringSearchSelector(DecisionTreeClassifier(max_depth=4, random_state=0), budget=31)
    assert list(selector.fit(rows, target, groups=np.arange(400) // 2).get_support(indices=True)) == [1, 3]


def test_it_is_a_scikit_learn_estimator():
    check_estimator(SpringSearchSelector(budget=12), on_skip=None)
