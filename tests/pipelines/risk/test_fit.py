"""`hemogate fit risk`, and `SelfWeighting` on tables."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from hemogate.gateway.files.reader import read_table
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.risk import river_estimators
from hemogate.pipelines.risk.estimators import SelfWeighting
from hemogate.pipelines.risk.outcomes import compare
from hemogate.pipelines.risk.study import study
from hemogate.pipelines.settings import PipelineSettings
from hemogate.pipelines.study import StudyRequest
from tests.support.processes import hemogate
from tests.support.risk import laboratory, random_counts, risks, site_limits


@pytest.fixture(scope="module")
def counts():
    return random_counts(np.random.default_rng(4), 900)


@pytest.fixture(scope="module")
def table(counts):
    return pd.DataFrame([count | count["fields"] for count in counts]).drop(columns="fields")


def test_the_auc_and_the_predictions_are_those_of_a_gateway_under_the_sites_limits(counts, table):
    limits = site_limits(np.random.default_rng(0))
    answers = risks(site := laboratory(cbc=limits), counts)
    kept = np.array([answer["risk"]["state"] == "ready" for answer in answers])
    sizes = np.array([abs(answer["risk"]["score"] or 0) for answer in answers])
    table = table.assign(died=np.random.default_rng(0).random(len(table)) < sizes / 100)[kept]
    found = study(StudyRequest(table, PipelineSettings(cbc=limits), "died", test=table))
    areas = {row["score"]: row["auc"] for row in found.details["outcome_auc"]}
    assert areas["risk"] == pytest.approx(roc_auc_score(table.died, sizes[kept]), abs=1e-9)
    assert min(areas["out_of_range"], areas["xgboost"]) > 0.6
    again = risks(
        site, [count | {"fields": count["fields"] | {"processing": "training"}} for count in counts]
    )
    assert found.predictions.prediction.tolist() == [each["risk"]["score"] for each in np.array(again)[kept]]


def test_the_command_gives_the_papers_tables(table, tmp_path):
    table = table.assign(hgb=table.hgb + (table.sex == "M"), outcome=np.where(table.plt < 150, "yes", "no"))
    table.to_csv(path := tmp_path / "counts.csv", index=False)
    done = hemogate(
        "fit", "risk", path, "--target", "outcome", "--json", "--report", tmp_path / "report.html"
    )
    found = json.loads(done.stdout)
    women = table[table.sex == "F"].query("hgb <= 30 and plt <= 6000")
    row = next(row for row in found["correlations_by_sex"] if (row["sex"], row["analyte"]) == ("F", "hgb"))
    assert row["plt"] == pytest.approx(women.hgb.corr(women.plt), abs=0.011)
    assert next(row for row in found["correlation_with_sex_and_age"] if row["analyte"] == "hgb")["male"] > 0.1
    assert {row["age"] for row in found["correlations_by_age"]} == {"to 37", "from 65"}
    sweep = {row["elimination_sd"]: row for row in found["elimination_sweep"]}
    assert sweep[1]["eliminated"] + sum(row["existing"] for row in found["counts_per_interval"]) == len(table)
    assert sweep[0.5]["eliminated"] < sweep[1]["eliminated"] < sweep[2]["eliminated"]
    assert sweep[3]["critical"] == 0 < sweep[3]["literal_critical"]
    assert {"bls", "lslc", "sce", "inn", "literal_bls", "literal_inn"} < found["candidates"].keys()
    assert "Counts per interval" in (tmp_path / "report.html").read_text()


def test_xgboost_is_judged_on_patients_that_it_never_saw():
    """Each patient has ten copies of one row, and an outcome that nothing foretells."""
    random, patients = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    inputs, positive = random.normal(size=(200, 8))[patients], (random.random(200) < 0.4)[patients]
    noise, boosted = compare({"noise": inputs[:, 0]}, inputs, positive, patients, 0)
    assert boosted["auc"] < 0.62
    # Hanley and McNeil's standard error for 80 and 120 patients is 0.042.
    assert noise["high"] - noise["auc"] == pytest.approx(1.96 * 0.042, rel=0.1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.assign(died=0), "5 adults with the outcome"),
        (lambda table: table.assign(died=table.plt), "died must hold 1 or 0"),
        (lambda table: table.assign(died=1, hgb=table.hgb * 10), "most hgb values are not possible"),
        (lambda table: table[["sex"]], "no column of a blood count"),
        (lambda table: table.assign(age_years=5), "the file has 0"),
        (lambda table: table[:0], "the file has 0"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(table, change, cause):
    with pytest.raises(UnusableInput, match=cause):
        study(StudyRequest(change(table), target="died"))


@pytest.mark.filterwarnings("ignore:a count gets no score")
@pytest.mark.parametrize("weighting", [SelfWeighting(), SelfWeighting(False, 0)], ids=["health", "literal"])
def test_self_weighting_reads_a_dataframe_by_its_names(table, weighting):
    five = table[["hct", "hgb", "wbc", "plt", "mpv"]]
    swapped = five[["plt", "wbc", "mpv", "hct", "hgb"]].rename(columns={"hgb": "Hb", "plt": "PLT"})
    expected = clone(weighting).fit(five.to_numpy())
    for fitted in (expected, clone(weighting).fit(swapped)):
        assert fitted.analytes_ == list(five)
        assert np.array_equal(fitted.weights(swapped), expected.weights(five.to_numpy()), equal_nan=True)
        assert np.array_equal(fitted.transform(swapped), expected.transform(five.to_numpy()))
        assert np.array_equal(fitted.select(swapped), expected.select(five.to_numpy()))
    with pytest.raises(ValueError, match="no column plt"):
        expected.weights(five.rename(columns={"plt": "other"}))
    with pytest.raises(ValueError, match="an array must have"):
        expected.weights(five.to_numpy()[:, :4])


def test_a_newborn_known_only_by_days_or_ward_is_not_scored_as_an_adult(tmp_path):
    (path := tmp_path / "counts.csv").write_text("Hb,age_days,Location\n19,2,\n19,,NICU 2\n19,,ICU\n")
    table = read_table(path)
    assert np.isnan(SelfWeighting().fit(table).score_samples(table)).tolist() == [True, True, False]
    counts = ({"hgb": 19} | each for each in ({"age_days": 2}, {"ward": "NICU 2"}, {"ward": "ICU"}))
    assert [river_estimators.SelfWeighting().score_one(each) is None for each in counts] == [
        True,
        True,
        False,
    ]


def test_a_child_gets_no_weights_and_is_not_selected_for_learning():
    counts = [{"hgb": 9, "plt": 250, "age_years": age} for age in (4, 17.9, 18, None)]
    weighting = SelfWeighting().fit(table := pd.DataFrame(counts))
    streamed = pd.DataFrame([river_estimators.SelfWeighting().transform_one(each) for each in counts])
    assert streamed.hgb.isna().tolist() == [True, True, False, False]
    assert weighting.weights(table) == pytest.approx(streamed.to_numpy(), abs=0.05, nan_ok=True)
    assert sorted(weighting.select(table)) == [2, 3]


def test_the_score_on_vienna_and_the_learners_error(public_data):
    path = public_data / "cbc/vienna_bacteremia.csv.gz"
    found = json.loads(hemogate("fit", "risk", path, "--target", "bacteremia", "--json", fresh=True).stdout)
    areas = {row["score"]: row["auc"] for row in found["outcome_auc"]}
    assert areas["xgboost"] > areas["risk"] > max(0.63, areas["out_of_range"], areas["literal"])
    assert max(found["candidates"][name]["rmse"] for name in ("bls", "lslc", "sce", "inn")) < 2


def test_a_test_row_is_not_called_healthy_for_want_of_its_worst_value(table, tmp_path):
    rows = ["50,135,7,<5", "50,135,>440,250", "50,<20,7,250", "50,135,++++,250", "NB,190,22,250", "50,135,7,"]
    (path := tmp_path / "test.csv").write_text("\n".join(["age,Hb (g/L),wbc,plt", *rows]))
    *scores, without_platelets = study(StudyRequest(table, test=read_table(path))).predictions["prediction"]
    np.testing.assert_equal(scores, [-100, 100, -100, np.nan, np.nan])
    assert abs(without_platelets) < 35
