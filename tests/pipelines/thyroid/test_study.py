import json

import numpy as np
import pandas as pd
import pytest

from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.study import StudyRequest
from hemogate.pipelines.thyroid.model import TshModel
from hemogate.pipelines.thyroid.study import study
from tests.support.processes import hemogate

MODELS = {"mlp", "svr", "hammerstein_wiener", "simple_ensemble", "weighted_ensemble", "neural_ensemble"}


def panels(count=400, seed=0):
    random = np.random.default_rng(seed)
    ft4 = random.lognormal(0, 0.3, count)
    tsh = 1.5 * ft4**-4 * random.lognormal(0, 0.3, count)
    leaks = {"tsh_status": np.where(tsh > 4.5, "high", "normal"), "referred": tsh > 4.5, "ln": np.log(tsh)}
    return pd.DataFrame({"alt": random.lognormal(3, 0.4, count), "ft4": ft4, "tsh": tsh, **leaks})


def test_tsh_is_predicted_in_its_own_unit_with_an_honest_interval():
    test = panels(2000, seed=1)
    found = study(StudyRequest(panels(), test=test[["ft4", "alt"]]))
    assert found.skilful and found.candidates.keys() == MODELS | {"trivial"}
    assert found.details["features"] == ["alt", "ft4"]
    assert np.median(np.abs(np.log(found.predictions.prediction * test.ft4**4 / 1.5))) < 0.06
    assert 0.92 < test.tsh.between(found.predictions.low, found.predictions.high).mean() < 0.98
    served = TshModel.from_artifact(found.model.artifact).estimate(test.iloc[0].to_dict())
    assert served["tsh"] == pytest.approx(found.predictions.prediction[0], rel=0.005)
    assert "weighted_ensemble" in found.report_html()


def test_headers_with_units_and_censored_results_give_the_same_fit():
    clean = panels()[["alt", "ft4", "tsh"]]
    typed = pd.DataFrame(
        {
            "ALT（U/L）": clean.alt,
            "Free T4 (pmol/L)": clean.ft4 / 0.077687,
            "TSH": clean.tsh.astype(object).mask(clean.tsh < 0.2, "<0.2"),
        }
    )
    clean.loc[clean.tsh < 0.2, "tsh"] = 0.1
    one, other = (study(StudyRequest(table, test=clean)) for table in (clean, typed))
    assert other.predictions.to_numpy() == pytest.approx(one.predictions.to_numpy(), rel=1e-3)
    assert "not in ng/dL" in study(StudyRequest(typed.rename(columns={"Free T4 (pmol/L)": "ft4"}))).model


def test_a_test_row_that_lacks_an_input_gets_a_wide_interval():
    test = pd.DataFrame({"alt": [20, 20], "ft4": [1, None]})
    bands = study(StudyRequest(panels(), test=test)).predictions
    assert (bands.high / bands.low).tolist() == [pytest.approx(3.3, rel=0.3), pytest.approx(130, rel=0.5)]


@pytest.mark.parametrize("leak", ["tsh", "TSH", "tsh_status", "referred", "ln"])
def test_the_target_is_never_accepted_as_an_input(leak):
    with pytest.raises(UnusableInput, match="cannot be an input"):
        study(StudyRequest(panels(), features=["ft4", leak]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": "tsh_status"}, "a status follows from TSH"),
        ({"features": ["ft5"]}, "no column ft5"),
        ({"table": panels(30)}, "30 usable results"),
        ({"table": panels().assign(TSH=1)}, "both hold tsh"),
        ({"table": panels().rename(columns={"ft4": "ft4 (mmol/L)"})}, "unknown unit"),
        ({"test": panels().drop(columns="alt")}, "no column alt"),
    ],
)
def test_a_mistake_is_named(change, cause):
    with pytest.raises(UnusableInput, match=cause):
        study(StudyRequest(**{"table": panels()} | change))


@pytest.mark.parametrize("ids", [{}, {"patient_id": np.arange(600) // 10}])
def test_repeats_of_a_patient_give_no_false_skill(ids):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.lognormal(size=(60, 5)), columns=["alt", "ast", "ggt", "alp", "tsh"])
    assert not study(StudyRequest(noise.loc[noise.index.repeat(10)].assign(**ids))).skilful


def test_on_nhanes_the_hormones_have_skill_and_the_liver_tests_have_none(public_data):
    """This is the default split. docs/thyroid.md gives the spread over other splits."""
    file = public_data / "chemistry/nhanes_liver_thyroid.csv.gz"
    hormones, liver = (
        json.loads(hemogate("fit", "thyroid", file, "--features", names, "--json").stdout)
        for names in ("t3,t4,ft3,ft4", "alt,ast,alb,ggt,alp,tbil")
    )
    assert hormones["skilful"] and hormones["candidates"].keys() >= MODELS
    assert (
        hormones["chosen"].endswith("ensemble") and hormones["candidates"][hormones["chosen"]]["r2"] >= 0.17
    )
    assert not liver["skilful"] and max(scores["r2"] for scores in liver["candidates"].values()) < 0.05
