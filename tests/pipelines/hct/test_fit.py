"""The search, the paper's models and `hemogate fit hct`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression

from hemogate.pipelines.hct.blocks import ends_of, folds_of
from hemogate.pipelines.hct.calibration import Calibration, Conversion
from hemogate.pipelines.hct.estimators import SpectralRegressor
from hemogate.pipelines.hct.paper import balance
from hemogate.pipelines.hct.pls import pls_line, pls_terms
from hemogate.pipelines.hct.search import search
from hemogate.pipelines.hct.study import study
from hemogate.pipelines.hct.tables import examples_of
from hemogate.pipelines.hct.targets import conversion_for
from hemogate.pipelines.hct.training import train
from hemogate.pipelines.interface import Artifact
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import rmse
from hemogate.pipelines.study import StudyRequest
from tests.support.dialysis import real_spectra
from tests.support.processes import hemogate
from tests.support.site import START, Site

GRID_NM = np.arange(900, 948, 2)


def mixtures(rows, seed=0):
    """Spectra of three overlapping bands on a wandering baseline, and the first band's amount."""
    random = np.random.default_rng(seed)
    amounts = random.uniform(20, 45, (rows, 3))
    bands = np.exp(-(((GRID_NM - np.array([[915], [922], [935]])) / 8) ** 2))
    noise = random.normal(0, 0.002, (rows, len(GRID_NM))) + random.normal(0, 0.1, (rows, 1))
    return amounts @ bands / 30 + noise, amounts[:, 0] + random.normal(0, 0.2, rows)


def table(rows, seed=0):
    spectra, hct = mixtures(rows, seed)
    return pd.DataFrame(spectra, columns=GRID_NM.astype(str)).assign(hct=hct)


def test_pls_on_many_subsets_equals_scikit_learns_on_each():
    spectra, hct = mixtures(40)
    subsets = np.random.default_rng(0).random((3, 40)) < 0.7
    paths = pls_terms(spectra, hct, subsets, 8).cumsum(axis=1)
    for number, rows in enumerate(subsets):
        for components in (1, 4, 8):
            peer = PLSRegression(components, scale=False).fit(spectra[rows], hct[rows])
            assert paths[number, components - 1] == pytest.approx(peer.predict(spectra))
            coefficients, intercept = pls_line(spectra[rows], hct[rows], components)
            assert spectra @ coefficients + intercept == pytest.approx(peer.predict(spectra))


def test_a_folds_own_references_have_no_say_in_its_predictions():
    spectra, hct = mixtures(36)
    folds, ends = folds_of(hct, np.arange(36) // 2), ends_of(hct, np.arange(36) // 2)
    honest, spoiled = (search(spectra, y, folds, ends, lambda done: None) for y in (hct, hct + 50 * folds[0]))
    for method, predicted in honest.held_out.items():
        assert spoiled.held_out[method][folds[0]] == pytest.approx(predicted[folds[0]])
        assert spoiled.held_out[method][folds[1]] != pytest.approx(predicted[folds[1]])


def test_repeated_scans_do_not_pass_for_skill():
    random = np.random.default_rng(0)
    spectra = random.normal(size=(20, 24)).repeat(4, axis=0) + random.normal(0, 0.01, (80, 24))
    hct = random.uniform(20, 45, 20).repeat(4)
    assert not SpectralRegressor().fit(spectra, hct).calibration_.uncertainty.skilful
    assert SpectralRegressor().fit(spectra, hct, groups=np.arange(80)).calibration_.uncertainty.skilful


@pytest.mark.parametrize(("rows", "channels"), [(12, 24), (60, 24), (60, 4), (1500, 12)])
def test_few_or_many_rows_and_channels_give_an_honest_interval(rows, channels):
    (spectra, hct), (others, truth) = mixtures(rows), mixtures(300, seed=1)
    step = 24 // channels
    model = clone(SpectralRegressor()).fit(spectra[:, ::step], hct)
    low, high = model.predict_interval(others[:, ::step]).T
    assert rmse(model.predict(others[:, ::step]), truth) < (
        0.6 if rows < 20 else 0.3
    )  # the references alone give 0.2
    assert np.mean((low <= truth) & (truth <= high)) > 0.9 and np.mean(high - low) < 2.5
    assert model.is_familiar(others[:, ::step]).mean() > 0.98
    assert np.min(high - low) / 2 > 1.39 * model.calibration_.uncertainty.margin


def test_a_mistyped_reference_and_a_frame_of_saline_do_not_spoil_a_calibration():
    (spectra, hct), (others, truth) = mixtures(60), mixtures(300, seed=1)
    hct[7], spectra[20] = hct[7] + 20, 0.02
    model = SpectralRegressor().fit(spectra, hct)
    assert set(range(60)) - set(model.validated_) == {7, 20}
    assert rmse(model.predict(others), truth) < 0.3


def drifting(days, seed):
    """An error that grows with the days. The spectra show the day only up to 80, so folds learn most of it."""
    spectra, hct = mixtures(len(days), seed)
    return spectra + np.minimum(days, 80)[:, None] * 0.002 * np.cos(GRID_NM / 2), hct + 0.06 * days


def test_a_drift_that_folds_miss_sets_the_least_margin():
    by_folds, by_blocks = [], []
    for seed in (0, 2, 4):
        spectra, hct = drifting(np.arange(100), seed)
        later, truth = drifting(np.linspace(85, 100, 300), seed + 1)
        trained = train(GRID_NM.astype(float), spectra, hct, np.arange(100))
        value, margin, _ = trained.calibration.estimate_rows(later)
        by_folds.append(np.abs(value - truth) <= 1.4 * trained.calibration.uncertainty.margin)
        by_blocks.append(np.abs(value - truth) <= margin)
    assert np.mean(by_folds) < 0.9 and np.mean(by_blocks) > 0.95


def test_a_file_is_validated_by_its_times_and_lines_whatever_its_order():
    spectra, hct = drifting(np.arange(100), 0)
    times = pd.date_range("2027-01-01", periods=100, tz="UTC")
    dated = pd.DataFrame(spectra, columns=GRID_NM.astype(str)).assign(
        hct=hct, measured_at=times, line=["a", "b"] * 50
    )
    examples = examples_of(StudyRequest(dated.sample(frac=1, random_state=0)))
    assert (examples.target == hct).all() and (examples.lines == np.arange(100) % 2).all()


def test_a_line_that_reads_differently_sets_the_least_margin():
    (spectra, hct), lines = mixtures(90), np.arange(90) % 3
    spectra += 0.01 * (lines == 2)[:, None] * np.cos(GRID_NM / 2)
    trained = train(GRID_NM.astype(float), spectra, hct + 2 * (lines == 2), np.arange(90), lines=lines)
    assert trained.calibration.uncertainty.margin < 1 and trained.calibration.uncertainty.least_margin > 2


def test_a_calibration_of_format_1_gives_its_numbers_with_a_floor_under_its_interval():
    spectra, hct = mixtures(40)
    # Below -1, only absorbance is searched, as in format 1.
    calibration = SpectralRegressor().fit(spectra - 5, hct).calibration_
    stored = calibration.artifact()
    old = Artifact({name: array for name, array in stored.arrays.items() if name != "scales"}, stored.meta)
    del old.meta["uncertainty"]["least_margin"]
    value, margin, _ = Calibration.load(old).estimate_rows(spectra - 5)
    assert (value == calibration.estimate_rows(spectra - 5)[0]).all()
    assert margin.min() == pytest.approx(1.4 * calibration.uncertainty.margin)


def test_smote_interpolates_the_target_with_the_spectrum():
    spectra = np.random.default_rng(0).normal(size=(60, 5))
    target = spectra @ np.arange(5)
    minority = target > np.quantile(target, 0.8)
    sets = balance(spectra, target, minority, 0)
    assert len(sets[""][1]) == 60 and len(sets["_smote_enn"][1]) < len(sets["_smote"][1]) == 96
    for rows, values in sets.values():
        assert values == pytest.approx(rows @ np.arange(5))


@pytest.mark.parametrize(
    ("column", "median", "factor"),
    [
        ("hct", 33, 1),
        ("Hematocrit (L/L)", 0.33, 100),
        ("hb_g_dl", 9, 3),
        ("HGB", 130, 0.3),
        ("Hb (mmol/L)", 8, 4.833),
        ("hb", 8, None),
        ("hct", 13, None),
        ("glucose", 33, None),
    ],
)
def test_only_a_target_of_known_meaning_becomes_hct(column, median, factor):
    conversion = conversion_for(column, np.array([median]))
    assert (conversion.factor if isinstance(conversion, Conversion) else None) == pytest.approx(factor)


def test_column_order_and_missing_cells_change_only_what_they_must():
    clean = table(20)
    messy = clean[clean.columns[::-1]].astype(object).assign(**{"950": None})
    messy.loc[3, "910"], messy.loc[5, "hct"] = "----", None
    expected, found = (examples_of(StudyRequest(each)) for each in (clean.drop([3, 5]), messy))
    assert (found.grid_nm == GRID_NM).all() and (found.spectra == expected.spectra).all()
    assert "2 rows" in found.notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"table": table(5)}, "needs 10 spectra"),
        ({"table": table(20).rename(columns={"hct": "y"})}, "--target"),
        ({"table": table(20)[["hct"]]}, "named by their wavelength"),
        ({"table": table(20).assign(spectrometer=["a", "b"] * 10)}, "one type"),
        ({"table": table(20), "group": "bed"}, "no column bed"),
        ({"table": table(20), "test": table(3).iloc[:, 5:]}, "calibration needs 900-946 nm"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(UnusableInput, match=cause):
        study(StudyRequest(**options))


def test_a_model_fitted_on_hemoglobin_serves_plain_frames_as_hct(tmp_path):
    train, test = table(30), table(4, seed=1)
    train.assign(hb_g_dl=train.pop("hct") / 3).to_csv(tmp_path / "train.csv", index=False)
    truth = test.pop("hct")
    test.to_csv(tmp_path / "test.csv", index=False)
    done = hemogate(
        "fit", "hct", tmp_path / "train.csv", "--json", "--data-dir", tmp_path / "data",
        "--test", tmp_path / "test.csv", "--predictions", tmp_path / "out.csv", "--report", tmp_path / "out.html",
    )  # fmt: skip
    printed = json.loads(done.stdout)
    assert printed["skilful"] and printed["chosen"] == "pls_ensemble"
    for model in ("ridge", "elastic_net", "random_forest", "ann"):
        for balancing in ("", "_smote", "_smote_enn"):
            scores = printed["candidates"][model + balancing]
            assert scores["r2"] > 0.3 and scores.keys() >= {"mse", "r2_minority", "mse_minority"}
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == pytest.approx(truth / 3, abs=0.3)
    assert (tmp_path / "out.html").read_text().count("data:image/svg") == 2

    site = Site(tmp_path / "data")
    site.promote("hct", 1)
    frame = {"treatment_id": "T1", "measured_at": START.isoformat(), "start_nm": 900, "step_nm": 2}
    answer = site.send("spectrum", frame | {"absorbance": test.iloc[0].tolist()})
    assert (answer["hct"], answer["derived_from"]) == (pytest.approx(truth[0], abs=0.9), "hemoglobin")
    assert answer["interval"][1] - answer["hct"] > 0.07 * answer["hct"]


def test_real_spectra_including_anemia_below_the_training_range(public_data):
    train, test = real_spectra(public_data)
    channels, truth = train.columns[4:], test["hb_g_dl"].to_numpy()
    model = SpectralRegressor().fit(train[channels], train["hb_g_dl"])
    low, high = model.predict_interval(test[channels]).T
    covered = (low <= truth) & (truth <= high)
    assert rmse(model.predict(test[channels]), truth) <= 0.33
    assert 0.93 <= covered.mean() <= 0.98 and np.mean(high - low) < 2.5
    assert pd.Series(covered).groupby(pd.cut(truth, 3)).mean().min() >= 0.88


def test_spectra_in_another_unit_are_predicted_with_a_warning():
    spectra, hct = mixtures(60)
    model = SpectralRegressor().fit(spectra, hct)
    with pytest.warns(UserWarning, match="60 of 60 spectra are unlike those of the fit"):
        model.predict(100 * spectra)
