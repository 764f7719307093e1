import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from hemogate.pipelines.smear import stability
from hemogate.pipelines.smear.grid import Steps, cutoffs_at, grid_levels
from hemogate.pipelines.smear.lasso import CutoffLasso
from hemogate.pipelines.smear.solver import largest_penalty, lasso_path
from tests.support import cutoffs


def quick(**options):
    return CutoffLasso(n_halves=20, n_penalties=8, **options)


def step_problem(seed, rows, noise):
    """With ties, a duplicated column and a binary one. Returns the steps, and the same as plain columns."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3)).round(1)
    x = np.column_stack([x, x[:, 0], random.random(rows) < 0.2])
    y = (2 * (x[:, 0] > 0.5) + x[:, 1] + x[:, 4] + noise * random.logistic(size=rows) > 2).astype(float)
    steps = Steps.of(x, [cutoffs_at(column, grid_levels(rows, 12, 3, True), 3) for column in x.T])
    slots = np.flatnonzero(np.isfinite(steps.cutoffs))
    return steps, slots, (x[:, steps.variables[slots]] > steps.cutoffs[slots]).astype(float), y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_solver_reaches_scikit_learns_objective():
    steps, slots, columns, y = step_problem(0, 300, 1)
    w, ones, penalties = (
        stability.balanced_weights(y),
        np.ones(len(steps.cutoffs)),
        np.array([0.05, 0.02, 0.005]),
    )
    path = lasso_path(steps.codes, steps.starts, y, w, ones, penalties, stability.TOLERANCE)

    def objective(intercept, beta, penalty):
        eta = intercept + columns @ beta
        return w @ (np.logaddexp(0, eta) - y * eta) + penalty * np.abs(beta).sum()

    for beta, penalty in zip(path, penalties, strict=True):
        peer = LogisticRegression(
            l1_ratio=1, C=1 / penalty, solver="liblinear", tol=1e-7, max_iter=1000, random_state=0
        )
        # liblinear penalises its intercept, unless that is a very large column.
        peer.set_params(intercept_scaling=1000).fit(columns - columns.mean(axis=0), y, sample_weight=w)
        expected = objective(
            peer.intercept_[0] - columns.mean(axis=0) @ peer.coef_[0], peer.coef_[0], penalty
        )
        assert objective(beta[0], beta[slots], penalty) == pytest.approx(expected, rel=1e-5)


@settings(max_examples=30)
@given(seed=st.integers(0, 10**6), rows=st.integers(60, 400), noise=st.sampled_from([0, 0.2, 1, 5]))
def test_every_point_of_a_path_is_optimal(seed, rows, noise):
    steps, slots, columns, y = step_problem(seed, rows, noise)
    w, factors = (
        stability.balanced_weights(y),
        np.random.default_rng(seed).uniform(0.2, 1, len(steps.cutoffs)),
    )
    penalties = largest_penalty(steps.codes, steps.starts, y, w, factors) * np.geomspace(1, 0.002, 8)
    path = lasso_path(steps.codes, steps.starts, y, w, factors, penalties, 1e-3)
    assert not path[0, 1:].any() and path[1, 1:].any()
    for beta, penalty in zip(path, penalties, strict=True):
        residual = w * (y - expit(beta[0] + columns @ beta[slots]))
        pull, active = residual @ columns / (penalty * factors[slots]), beta[slots] != 0
        assert abs(residual.sum()) < 1.1e-3 * penalty and np.abs(pull).max() < 1.0011
        np.testing.assert_allclose(pull[active], np.sign(beta[slots][active]), atol=1.1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_estimator():
    check_estimator(CutoffLasso(n_cutoffs=20, n_halves=6, n_penalties=4))


def counts(rows=6000, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"plt": random.lognormal(5.4, 0.4, rows).round(), "rdw": random.normal(14, 2, rows).round(1)}
    )
    table = table.assign(
        alarm=random.random(rows) < 0.03, noise=random.normal(size=rows), constant=1.0, empty=np.nan
    )
    risk = np.log(8) * ((table.plt < 110) * 1 + (table.rdw > 17) + table.alarm)
    return table, random.random(rows) < expit(risk - 3), expit(risk - 3)


def test_it_reports_planted_cutoffs_in_their_own_units():
    table, abnormal, truth = counts()
    lasso = quick().fit(table, abnormal)
    found = {cutoff.variable: cutoff for cutoff in lasso.cutoffs_}
    assert {name: each.direction for name, each in found.items()} == {
        "plt": "below",
        "rdw": "above",
        "alarm": "above",
    }
    assert [found[name].value for name in ("plt", "rdw", "alarm")] == pytest.approx(
        [109.5, 17.05, 0.5], rel=0.02
    )
    assert found["plt"].interval[0] < 109.5 < found["plt"].interval[1]
    assert found["alarm"].samples_beyond == table.alarm.sum()
    assert found["plt"].samples_near == ((table.plt - found["plt"].value).abs() <= 12.2).sum()
    for cutoff in found.values():
        assert cutoff.stability > 0.9 and cutoff.odds_ratio_interval[0] < 8 < cutoff.odds_ratio_interval[1]
    assert lasso.chosen_ == "cutoffs"
    assert np.abs(lasso.predict_proba(table)[:, 1] - truth).mean() < 0.01


def test_noise_gives_no_cutoff():
    table, abnormal, _ = counts()
    lasso = quick().fit(table, np.random.default_rng(1).permutation(abnormal))
    assert lasso.cutoffs_ == []
    np.testing.assert_allclose(lasso.predict_proba(table)[:, 1], abnormal.mean(), rtol=1e-3)


def test_separable_data_gives_one_finite_cutoff():
    table, _, _ = counts(1000)
    lasso = quick().fit(table, np.where(table.plt < 150, "smear", "none"))
    assert [(each.variable, each.direction, each.value) for each in lasso.cutoffs_] == [
        ("plt", "below", 149.5)
    ]
    assert np.isfinite(lasso.cutoffs_[0].odds_ratio)
    assert ((lasso.predict(table) == "smear") == (table.plt < 150)).all()


def test_a_telling_gap_is_not_mistaken_for_a_cutoff():
    table, abnormal, _ = counts()
    table.loc[np.random.default_rng(2).random(len(table)) < np.where(abnormal, 0.4, 0.1), "noise"] = np.nan
    table.loc[::10, "plt"] = np.nan
    lasso = quick().fit(table, abnormal)
    assert {cutoff.variable for cutoff in lasso.cutoffs_} == {"plt", "rdw", "alarm"}
    assert (
        np.mean(
            lasso.decision_function(table.assign(noise=np.nan))
            - lasso.decision_function(table.assign(noise=0))
        )
        > 1
    )


def test_a_smooth_risk_is_predicted_by_many_small_steps():
    random = np.random.default_rng(0)
    x = random.normal(size=(8000, 8))
    y = random.random(8000) < expit(0.4 * x.sum(axis=1) - 2.5)
    lasso = quick().fit(x[:4000], y[:4000])
    areas = {name: roc_auc_score(y[4000:], model.log_odds(x[4000:])) for name, model in lasso.models_.items()}
    assert lasso.chosen_ == "graded" and areas["graded"] > areas["cutoffs"] + 0.01
    assert lasso.predict_proba(x[4000:])[:, 1].mean() == pytest.approx(y[4000:].mean(), abs=0.015)


def test_a_patients_samples_stay_in_one_half():
    groups = np.repeat(np.arange(50), 4)
    halves = list(stability.half_samples((groups % 10 == 0) * 1.0, groups, 4, np.random.RandomState(0)))
    assert all(set(np.bincount(groups[rows])) == {0, 4} for rows in halves)
    assert sorted([*halves[0], *halves[1]]) == list(range(200)) and list(halves[0]) != list(halves[2])


def test_correlated_tail_cutoffs_are_found_on_real_counts(public_data):
    table = cutoffs.complete_rows(public_data)[cutoffs.VARIABLES]
    outcomes = []
    for seed in range(500, 503):
        abnormal, truth = cutoffs.planted(table, cutoffs.SCENARIOS["D"], seed)
        found = quick().fit(table, abnormal).cutoffs_
        outcomes.append(cutoffs.recovery(table, truth, [(each.variable, each.value) for each in found]))
    found, false = np.mean(outcomes, axis=0)
    assert found >= 0.8 and false < 0.5


def low_platelets():
    random = np.random.default_rng(0)
    counts = pd.DataFrame({"plt": random.integers(20, 400, 600)})
    return counts, random.random(600) < np.where(counts.plt < 100, 0.8, 0.03)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "words", [("abnormal", "normal"), ("Yes", "no"), ("+", "-"), ("blasts", "normal"), ("yes", "no")]
)
def test_labels_in_words_give_the_cutoffs_of_the_abnormal_smears(words):
    counts, abnormal = low_platelets()
    plain, worded = quick().fit(counts, abnormal), quick().fit(counts, np.where(abnormal, *words))
    assert worded.cutoffs_ == plain.cutoffs_ and worded.cutoffs_[0].direction == "below"
    assert (worded.predict(counts) == np.where(plain.predict(counts), *words)).all()
    column = worded.classes_.tolist().index(words[0])
    assert worded.predict_proba(counts)[:, column] == pytest.approx(plain.predict_proba(counts)[:, 1])


def test_it_says_which_of_two_unknown_words_it_takes_as_abnormal():
    counts, abnormal = low_platelets()
    with pytest.warns(UserWarning, match="'sterile' is taken as abnormal"):
        assert quick().fit(counts, np.where(abnormal, "growth", "sterile")).abnormal_class_ == "sterile"
