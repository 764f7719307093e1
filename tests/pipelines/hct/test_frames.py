"""Which frames get a number, and which a reason."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from hemogate.simulators.blood_optics import GRID_NM
from tests.support.dialysis import Line
from tests.support.site import Site


def width(answer):
    return answer["interval"][1] - answer["interval"][0]


@pytest.mark.parametrize("hct", [20, 30, 42])
def test_the_interval_holds_the_truth(line, hct):
    answer = line.read(0, hct)
    assert answer["interval"][0] < hct < answer["interval"][1] and width(answer) < 3
    assert (answer["quality"], answer["models"]) == ("ok", {"hct": 1})


def test_the_interval_widens_beyond_the_calibration(line):
    assert width(line.read(0, 53)) > 1.5 * width(line.read(1, 28))


@pytest.mark.parametrize(
    ("spoil", "quality", "reason"),
    [
        (lambda line: line.absorbance(0), "no_blood", "saline or air"),
        (lambda line: line.absorbance(30, bubble=1), "no_blood", "saline or air"),
        (lambda line: line.absorbance(30, bubble=0.01), "unfamiliar", "bubble"),
        (lambda line: np.maximum(line.absorbance(30), 1), "unfamiliar", "saturated"),
        (lambda line: np.full(287, 4.0), "unfamiliar", "too little light"),
        (
            lambda line: line.absorbance(30) + 0.2 * np.exp(-(((GRID_NM - 665) / 20) ** 2)),
            "unfamiliar",
            "unlike",
        ),
        (lambda line: np.array([None, *line.absorbance(30)[1:].tolist()]), "unfamiliar", "could not be read"),
        (lambda line: np.full(287, 1e308), "unfamiliar", "could not be read"),
    ],
    ids=["saline", "air", "bubble", "saturated", "dark", "dye", "null", "overflow"],
)
def test_what_is_not_familiar_blood_gets_no_number(line, spoil, quality, reason):
    line.flow(range(90))
    answer = line.read(90, absorbance=spoil(line).tolist())
    assert answer["quality"] == quality and reason in answer["reason"]
    assert answer["hct"] is answer["interval"] is answer["rbv"] is None


def test_no_bubble_of_any_size_moves_the_number(line):
    line.flow(range(90))
    for number, bubble in enumerate(np.logspace(-5, 0, 40)):
        *_, before = line.flow(range(90 + 6 * number, 95 + 6 * number))
        answer = line.read(95 + 6 * number, bubble=bubble)
        assert answer["hct"] is None or abs(answer["hct"] - before["hct"]) < 0.3


@pytest.mark.parametrize("grid_nm", [GRID_NM[::-1], np.arange(440, 760, 0.7), np.geomspace(449, 751, 250)])
def test_any_grid_that_covers_the_calibration_works(line, grid_nm):
    own = line.absorbance(33)
    expected = line.read(0, absorbance=own.tolist(), treatment_id="own")["hct"]
    absorbance = CubicSpline(GRID_NM, own)(grid_nm.clip(GRID_NM[0], GRID_NM[-1])).tolist()
    answer = line.read(1, wavelengths_nm=grid_nm.tolist(), absorbance=absorbance)
    assert answer["hct"] == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(
    ("grid", "reason"),
    [
        ({"start_nm": 500}, "spans 500-800.3 nm, and the calibration needs 450-750.3"),
        ({"step_nm": 5}, "coarse"),
    ],
)
def test_a_grid_that_does_not_cover_it_is_refused_with_that_reason(line, grid, reason):
    answer = line.read(0, **grid)
    assert answer["hct"] is None and reason in answer["reason"]


def test_a_calibration_serves_only_its_own_type_of_spectrometer(line):
    answer = line.read(0, spectrometer="other-9")
    assert (answer["quality"], answer["hct"], answer["models"]) == ("uncalibrated", None, {"hct": None})


def test_nothing_is_published_without_a_calibration():
    answer = Line(Site()).read(0)
    assert (answer["quality"], answer["hct"]) == ("uncalibrated", None)


def test_undated_frames_are_read_each_on_its_own(line):
    answers = [line.read(0, hct, measured_at=None, undated=True) for hct in (30, 30.5, 40)]
    assert [answer["hct"] for answer in answers] == pytest.approx([30, 30.5, 40], abs=0.8)
    assert "`measured_at` is required" in line.read(0, measured_at=None)["reason"]


def test_frames_of_several_grids_and_types_read_the_same_together_as_alone(line):
    fine_nm = np.arange(449, 752, 0.7)
    forms = [
        lambda own: {"absorbance": own.tolist()},
        lambda own: {
            "absorbance": CubicSpline(GRID_NM, own)(fine_nm).tolist(),
            "start_nm": 449,
            "step_nm": 0.7,
        },
        lambda own: {"absorbance": [None, *own[1:].tolist()]},
        lambda own: {"absorbance": own[:200].tolist()},
        lambda own: {"absorbance": own.tolist(), "spectrometer": "other-9"},
    ]
    fields = [
        form(line.absorbance(hct)) | {"treatment_id": f"T{hct}"} for hct in (22, 30, 38) for form in forms
    ]
    frames = [line.frame(0, measured_at=None, undated=True, **each) for each in fields]
    alone = [line.site.commit([frame._replace(device="bed-2")])[0] | {"id": None} for frame in frames]
    assert [answer | {"id": None} for answer in line.site.commit(frames)] == alone
    assert [answer["hct"] for answer in alone if answer["hct"]] == pytest.approx(
        [22, 22, 30, 30, 38, 38], abs=1
    )
