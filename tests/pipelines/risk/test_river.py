"""The river estimators, under river's own checks and in its pipelines."""

import doctest
import json
import pickle

import numpy as np
import pytest
from river import checks, compose, evaluate, linear_model, metrics, preprocessing, utils

from hemogate.pipelines.risk import online, river_estimators
from hemogate.pipelines.risk.river_estimators import INN, Normaliser, SelfWeighting
from hemogate.pipelines.risk.weighting import ANALYTES
from hemogate.pipelines.settings import PipelineSettings
from tests.support.risk import laboratory, random_counts, risks

MODELS = [SelfWeighting(), Normaliser(), INN(), preprocessing.MinMaxScaler() | INN()]


def flat(count):
    return json.loads(json.dumps({**count, **count["fields"], "fields": None}))


@pytest.fixture(scope="module")
def streamed():
    """Counts that a gateway scored, each with its `risk`."""
    counts = random_counts(np.random.default_rng(2), 500)
    pairs = zip(counts, risks(laboratory(risk={"warm_up": 10}), counts), strict=True)
    return [(flat(count), answer["risk"]) for count, answer in pairs if answer["risk"]["state"] == "ready"]


@pytest.mark.filterwarnings("ignore:.*is clipped to")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_rivers_own_checks(model):
    checks.check_estimator(model)


@pytest.mark.parametrize("model", [SelfWeighting(), Normaliser()], ids=str)
def test_rivers_checks_on_blood_counts(model, streamed):
    """Its own data sets have no analyte, so they leave these two nothing to do."""
    dataset = [(count, 0.0) for count, _ in streamed[:120]]
    wrapped = [check.func for check in checks.yield_checks(model) if hasattr(check, "func")]
    assert len(wrapped) > 10
    for check in wrapped:
        check(model.clone(), dataset)


def test_the_examples_in_the_docstrings():
    assert doctest.testmod(river_estimators) == (0, 5)


def test_they_give_a_gateways_weights_and_online_estimates_even_across_a_pickle(streamed):
    weighting = SelfWeighting(PipelineSettings(risk={"warm_up": 10}))
    learners = {name: Normaliser() | compose.Select(name) | INN() for name in ANALYTES}
    for (name, learner), start in zip(learners.items(), online.starting_coefficients(), strict=True):
        learner["INN"].weights[name] = start
    gaps = []
    for number, (count, risk) in enumerate(streamed):
        if number == 200:
            weighting, learners = pickle.loads(pickle.dumps((weighting, learners)))
        assert (weighting.transform_one(count), weighting.score_one(count)) == (
            risk["weights"],
            risk["score"],
        )
        weighting.learn_one(count)
        if risk["driver"] == "plt":
            gaps.append(
                abs(np.clip(learners["plt"].predict_one(count), -100, 100) - risk["predicted"]["online"])
            )
        if "plt" in count and not risk["eliminated"]:
            learners["plt"].learn_one(count, risk["weights"]["plt"])
    # The gateway learns from the weights before they are rounded and held below the driver's.
    assert len(gaps) > 30 and np.median(gaps) < 0.3


def test_a_pipeline_learns_a_curve_that_a_line_cannot(streamed):
    dataset = [(count, abs(risk["weights"]["hgb"])) for count, risk in streamed if "hgb" in count] * 3
    curve, line = (
        evaluate.progressive_val_score(
            dataset,
            Normaliser() | compose.Select("hgb") | model,
            utils.Rolling(metrics.RMSE, window_size=300),
        ).get()
        for model in (INN(), linear_model.LinearRegression())
    )
    assert curve < line / 2


def test_the_weights_feed_rivers_classifiers(streamed):
    dataset = [(count, count["plt"] < 150) for count, _ in streamed if "plt" in count] * 2
    model = SelfWeighting() | preprocessing.StandardScaler() | linear_model.LogisticRegression()
    assert evaluate.progressive_val_score(dataset, model, metrics.ROCAUC()).get() > 0.9


def test_what_is_no_number_teaches_nothing():
    model = INN()
    model.learn_one({"a": float("nan"), "b": None, "c": "text"}, 5.0)
    assert model.weights == {} and model.predict_one({"a": float("inf")}) == 0
    with pytest.raises(ValueError, match="target"):
        model.learn_one({"a": 0.5}, float("nan"))
    assert SelfWeighting().transform_one({"HB": 7, "plt": float("nan"), "mchc": 330, "sex": "f"}) == {
        "hgb": -70
    }


def test_inn_says_when_it_clips_a_feature():
    with pytest.warns(UserWarning, match="'hgb' is clipped to 0..1"):
        INN().learn_one({"hgb": 13.2}, 1.0)
