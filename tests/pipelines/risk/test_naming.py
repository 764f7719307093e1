"""Both kinds of estimator read a count as a notebook's user names it, or say why they cannot."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from hemogate.pipelines.risk import estimators, river_estimators

REST = {"wbc": 7, "plt": 250, "sex": "F"}


def by_scikit_learn(count):
    frame = pd.DataFrame([count])
    score = estimators.SelfWeighting().fit(frame).score_samples(frame)[0]
    return None if np.isnan(score) else score


either = pytest.mark.parametrize("score", [by_scikit_learn, river_estimators.SelfWeighting().score_one])


@either
@pytest.mark.parametrize("name", ["Hb (g/L)", "HGB(g/dL)", "hgb_g_dl", "birth_date", "DOB", "Age (months)"])
def test_a_name_that_would_be_passed_over_is_refused(score, name):
    with pytest.raises(ValueError, match="is not read"):
        score({name: 4.6, **REST})


@either
@pytest.mark.parametrize("hgb", [4.6, "4.6", "4,6", "<4.6", Decimal("4.6")])
def test_a_number_from_a_database_or_a_text_counts(score, hgb):
    others = {"Hb (g/L)": 46, "plt_clumps": 0, "birth_date": "1980-01-01", "age": 46, "gender": "M"}
    assert score({"Hb": hgb, **REST, **others}) == -100


@either
@pytest.mark.parametrize("age", [{"age": 5}, {"Age": 5}, {"age_years": "5"}, {"age": 60, "age_years": 5}])
def test_a_child_gets_no_score(score, age):
    assert score({"hgb": 11, **REST, **age}) is None


def test_a_missing_analyte_does_not_take_its_share_of_the_intercept():
    weighting, learner = (
        river_estimators.SelfWeighting(),
        river_estimators.Normaliser() | river_estimators.INN(),
    )
    for hgb, wbc, plt in np.random.default_rng(0).lognormal(np.log([11, 7, 250]), 0.25, (3000, 3)).tolist():
        count = {"hgb": hgb, "wbc": wbc, "plt": plt, "sex": "F"}
        learner.learn_one(count, weighting.transform_one(count)["hgb"])
    alone = {"hgb": 9, "sex": "F"}
    assert learner.predict_one(alone) == pytest.approx(weighting.score_one(alone), abs=3)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"hgb": 62}, "hgb is not possible in g/dL"),
        ({"hgb": "62"}, "hgb is not possible in g/dL"),
        ({"age": "18 months"}, "age_years is not a number"),
        ({"age": -3}, "age_years is not a number"),
    ],
)
def test_a_count_with_a_wrong_value_is_not_scored_on_the_rest(wrong, cause):
    right = {"hgb": 7, "age": 40, **REST}
    frame = pd.DataFrame([right, right | wrong, right]).convert_dtypes()
    with pytest.warns(UserWarning, match=cause):
        weighting = estimators.SelfWeighting().fit(frame)
        np.testing.assert_equal(weighting.score_samples(frame), [-70, np.nan, -70])
        assert np.isnan(weighting.weights(frame)).all(axis=1).tolist() == [False, True, False]
        assert sorted(weighting.select(frame)) == [0, 2]
    with pytest.warns(UserWarning, match=cause):
        assert river_estimators.SelfWeighting().score_one(right | wrong) is None
        assert river_estimators.Normaliser().transform_one(right | wrong) == {}


@either
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("age", [None, np.nan, pd.NA, "", ">89"])
def test_an_age_that_is_missing_or_capped_is_an_adults(score, age):
    assert score({"hgb": 7, "age": age, **REST}) == -70


@either
def test_a_sex_coded_as_a_number_is_unknown_and_says_so(score):
    with pytest.warns(UserWarning, match="give F or M"):
        assert score({"hgb": 12.5, "sex": 1}) == score({"hgb": 12.5}) != score({"hgb": 12.5, "sex": "M"})


@pytest.mark.parametrize("order", ["wbc hgb plt hct mpv", "hct hgb plt wbc mpv", "mpv hgb wbc plt hct"])
def test_columns_that_lost_their_names_in_a_pipeline_are_not_read_in_the_wrong_order(order):
    frame = pd.DataFrame([{"hct": 40, "hgb": 13.5, "wbc": 9, "plt": 250, "mpv": 10}] * 3)
    pipeline, moved = make_pipeline(SimpleImputer(), estimators.SelfWeighting()), frame[order.split()]
    right = pipeline.fit(frame).score_samples(frame)
    with pytest.raises(ValueError, match=r"in that order.*set_output"):
        pipeline.fit(moved)
    assert (pipeline.set_output(transform="pandas").fit(moved).score_samples(moved) == right).all()


def test_a_column_that_the_fit_had_is_asked_for():
    frame = pd.DataFrame([{"hgb": 7, "mcv": 90, **REST}])
    weighting = estimators.SelfWeighting().fit(frame)
    with pytest.raises(ValueError, match="no column mcv, which `fit` had; fill a column with NaN"):
        weighting.score_samples(frame.drop(columns="mcv"))
    assert weighting.score_samples(frame.assign(mcv=np.nan)) == [-70]
