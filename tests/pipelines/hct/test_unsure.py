"""Venous blood of a high Hct, which lies near a calibration's spectra and is read far too low."""

import numpy as np
import pandas as pd
import pytest

from hemogate.pipelines.hct import paper
from hemogate.pipelines.hct.calibration import Calibration
from hemogate.pipelines.hct.study import study
from hemogate.pipelines.hct.training import train
from hemogate.pipelines.study import StudyRequest
from hemogate.simulators.blood_optics import GRID_NM
from tests.support.spectra import VENOUS_HCT, references, venous


@pytest.fixture(scope="module")
def coarse():
    """Every 16th channel tells Hct from saturation least well."""
    spectra, hct, lines = references(1, 21)
    return train(GRID_NM[::16], spectra[:, ::16], hct, lines, lines=lines).calibration


def test_blood_on_which_the_members_part_ways_gets_no_number(coarse):
    spectra = venous()[:, ::16].copy()
    value, _, familiar = coarse.estimate_rows(spectra)
    assert np.abs(value - VENOUS_HCT)[familiar].max() > 10
    readings = [coarse.hct_of(row) for row in spectra]
    errors = [
        abs(each.hct - hct) for each, hct in zip(readings, VENOUS_HCT, strict=True) if each.quality == "ok"
    ]
    assert len(errors) >= 10 and max(errors) < 3
    assert "the calibration is unsure of this blood: draw a reference" in {each.reason for each in readings}


def test_the_interval_grows_with_the_members_spread_until_then(coarse):
    readings = [coarse.hct_of(row) for row in venous()[:, ::16].copy()]
    for each, hct in zip(readings, VENOUS_HCT, strict=True):
        assert each.quality != "ok" or abs(each.hct - hct) <= each.margin


def test_a_files_predictions_are_those_that_a_gateway_would_publish(monkeypatch):
    monkeypatch.setattr(paper, "cross_validate", lambda *arguments: {})
    (spectra, hct, lines), columns = references(1, 21), GRID_NM[::16].astype(str)
    table = pd.DataFrame(spectra[:, ::16], columns=columns).assign(hct=hct, line=lines)
    test = pd.DataFrame(venous()[:, ::16], columns=columns)
    fitted = study(StudyRequest(table, target="hct", group="line", test=test))
    served = Calibration.load(fitted.model.artifact)
    readings = [served.hct_of(row) for row in venous()[:, ::16].copy()]
    assert list(fitted.predictions["familiar"]) == [each.quality == "ok" for each in readings]
    given = fitted.predictions.query("familiar")
    assert list(given["high"] - given["prediction"]) == pytest.approx(
        [each.margin for each in readings if each.quality == "ok"]
    )


def test_one_such_treatment_puts_no_floor_under_the_intervals_of_all_others():
    spectra, hct, lines = references(6, 8)
    trained = train(GRID_NM, spectra, hct, lines, lines=lines)
    assert trained.calibration.uncertainty.least_margin < 3
    others, truth, _ = references(9, 60)
    value, margin, _ = trained.calibration.estimate_rows(others)
    assert np.mean(np.abs(value - truth) <= margin) > 0.95
