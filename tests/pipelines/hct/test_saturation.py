"""Oxygen saturation: a number with an interval, and none without proven skill. All of it is simulated."""

import shutil

import numpy as np
import pandas as pd
import pytest

from hemogate.gateway.store import registry
from hemogate.pipelines.hct import saturation
from hemogate.pipelines.hct.pairs import Frame
from hemogate.pipelines.hct.study import study
from hemogate.pipelines.hct.targets import conversion_for
from hemogate.pipelines.study import StudyRequest
from hemogate.simulators.blood_optics import CHANNELS, GRID_NM, START_NM, STEP_NM
from hemogate.simulators.events import Scenario
from hemogate.simulators.spectrum import Session
from tests.support.dialysis import Line
from tests.support.references import examples, listed, mend, send
from tests.support.site import START, Site

GRID = (True, (START_NM, STEP_NM, CHANNELS))


@pytest.fixture(scope="module")
def oximeter(calibrated_folder, tmp_path_factory):
    site = Site(shutil.copytree(calibrated_folder, tmp_path_factory.mktemp("so2") / "data"))
    assert site.refit("so2")[0] == "promoted"
    return site


def absorbance(line, so2):
    light = line.sensor.transmittance(np.array([30.0]), np.array([so2 / 100]), 1, np.ones(1))
    return line.sensor.read(light, np.zeros(1), line.random)[0]


def test_other_lines_and_patients_get_their_saturation_within_its_interval(oximeter):
    rows = []
    for number in range(30):
        session, seconds = Session(Scenario(START, 50), number, 0), range(600, 14_000, 1500)
        results = oximeter.commit(list(session.events(seconds, drawn_at=())))
        answers = [each for each in results if "quality" in each]
        truth = session.course.so2(np.array(seconds, float))
        rows += [
            (true, each["so2"], *each["so2_interval"])
            for true, each in zip(truth, answers, strict=True)
            if each["so2"]
        ]
        assert answers[0]["models"] == {"hct": 1, "so2": 1}
    true, so2, low, high = np.array(rows).T
    assert len(true) > 0.95 * 270 and true.min() < 75 and true.max() > 95
    assert np.sqrt(np.mean((so2 - true) ** 2)) < 1
    assert np.mean((low <= true) & (true <= high)) >= 0.95 and np.mean(high - low) < 6 and high.max() <= 100


def test_a_frame_without_an_hct_has_no_saturation(oximeter):
    line = Line(oximeter, "bed-2", "T2")
    assert line.flow(range(30))[-1]["so2"] == pytest.approx(95, abs=1.5)
    assert line.read(30, 0)["so2"] is None
    frozen = line.flow(range(31, 60), absorbance=absorbance(line, 95).tolist())
    assert frozen[2]["so2"] == pytest.approx(95, abs=1.5)
    assert (frozen[-1]["hct"], frozen[-1]["so2"], frozen[-1]["so2_interval"]) == (None, None, None)


def test_a_reference_checks_the_saturation_too(oximeter):
    line = Line(oximeter, "bed-3", "T3")
    line.flow(range(30))
    near, far = (send(line, second, hct=30, so2=so2)[0] for second, so2 in ((10, 95.4), (20, 80)))
    assert (near["so2_within_interval"], far["so2_within_interval"], far["so2_reference"]) == (
        True,
        False,
        80,
    )


def test_without_a_model_there_is_no_saturation(line):
    assert not {"so2", "so2_interval"} & line.read(0).keys()


def taught(so2_of):
    """A site with 24 treatments. `so2_of` gives each one's true saturation and its reference."""
    line = Line(Site())
    for number in range(24):
        line.treatment_id, (true, reference) = f"T{number}", so2_of(line.random)
        line.read(number, absorbance=absorbance(line, true).tolist())
        send(line, number, hct=30, so2=reference)
    return line


def test_references_unrelated_to_the_spectra_give_no_number_even_if_a_person_promotes_the_model():
    line = taught(lambda random: (random.uniform(92, 97), random.uniform(92, 97)))
    assert line.site.refit("so2")[0] == "kept_active"
    line.site.promote("so2", 1)
    model = line.site.engine.models.models.active["so2"].model
    assert saturation.read(model, Frame(GRID, absorbance(line, 95))) is None


def test_a_model_with_skill_and_a_large_error_is_not_promoted():
    line = taught(lambda random: (true := random.uniform(50, 88), min(true + random.normal(0, 4.5), 100)))
    assert line.site.refit("so2")[0] == "kept_active"
    assert registry.artifact(line.site.db, "so2", 1).meta["uncertainty"]["skilful"]


def test_a_model_of_arterial_blood_gives_no_number_for_venous_blood():
    line = taught(lambda random: (true := random.uniform(91, 98), true + random.normal(0, 0.3)))
    assert line.site.refit("so2")[0] == "promoted"
    model = line.site.engine.models.models.active["so2"].model
    assert saturation.read(model, Frame(GRID, absorbance(line, 94))).so2 == pytest.approx(94, abs=0.5)
    assert saturation.read(model, Frame(GRID, absorbance(line, 60))) is None


@pytest.mark.parametrize("unreadable", [0.95, 950, "high"])
def test_an_unreadable_saturation_does_not_cost_the_hct(line, unreadable):
    line.read(0)
    send(line, 0, hct=30, so2=unreadable)
    assert (examples(line), examples(line, "so2"), listed(line)[0].so2_unread) == ([30], [], True)


def test_a_saturation_is_corrected_and_removed_like_an_hct(line):
    line.read(0)
    send(line, 0, hct=30, so2=59)
    mend(line, "correct", listed(line)[0], so2=95)
    mend(line, "correct", listed(line)[0], hct=31)
    assert (examples(line), examples(line, "so2")) == ([31], [95])
    mend(line, "correct", listed(line)[0], so2=None)
    assert (examples(line), examples(line, "so2")) == ([31], [])


def test_a_file_of_saturations_makes_the_saturation_model_in_percent(site):
    line, truth = Line(site), np.linspace(60, 98, 24)
    table = pd.DataFrame(
        [absorbance(line, so2)[::8] for so2 in truth], columns=[f"{nm:g}" for nm in GRID_NM[::8]]
    )
    fitted = study(StudyRequest(table.assign(SaO2=truth / 100), target="SaO2")).model
    site.promote(fitted.name, registry.add(site.db, fitted, 0))
    assert (fitted.name, line.read(0)["so2"]) == ("so2", pytest.approx(95, abs=1))


@pytest.mark.parametrize("column", ["transferrin saturation", "TSAT", "iron_sat"])
def test_transferrin_saturation_is_not_taken_for_oxygen(column):
    assert "is not named as" in conversion_for(column, np.array([45.0]))
