"""The treatment line, and what real infants who were missed are now told."""

import pytest

from hemogate.pipelines.jaundice.advice import advise
from hemogate.pipelines.jaundice.assessment import SkinResult
from hemogate.pipelines.jaundice.columns import skin_fields
from hemogate.pipelines.jaundice.messages import Skin
from hemogate.pipelines.jaundice.settings import JaundiceSettings
from hemogate.pipelines.jaundice.treatment_line import treatment_line
from tests.support import nursery
from tests.support.bench import codes

TERM = JaundiceSettings().treatment_line


@pytest.mark.parametrize(
    ("hours", "weeks", "umol_l"),
    [
        (0, 38, 100), (12, 40, 150), (24, 38, 200), (48, 42, 250), (78, 39, 312), (96, 38, 350), (300, 38, 350),
        (0, 37, 40), (36, 35, 145), (72, 35, 250), (72, 37, 270), (300, 36, 260), (100, 28, 180),
    ],
)  # fmt: skip
def test_the_line_is_that_of_nice(hours, weeks, umol_l):
    assert 17.1 * treatment_line(hours, weeks, TERM) == pytest.approx(umol_l, abs=1)


def test_a_line_in_days_is_refused():
    with pytest.raises(ValueError, match="in hours"):
        JaundiceSettings(treatment_line=[(0, 5.8), (1, 11.7), (4, 20.5)])


def test_a_preterm_line_is_never_above_the_sites_own():
    assert treatment_line(100, 37, [(0, 12)]) == 12


@pytest.mark.parametrize(
    ("upper", "fields", "advice"),
    [
        (15, {"age_hours": 120, "gestation_weeks": 38}, "clinical_judgement"),
        (15, {"age_hours": 120, "gestation_weeks": 36}, "clinical_judgement"),
        (15, {"age_hours": 120, "gestation_weeks": 35.9}, "serum_test"),
        (15, {"age_hours": 120}, "serum_test"),
        (14, {"age_hours": 120}, "clinical_judgement"),
        (13, {"age_hours": 48, "gestation_weeks": 40}, "clinical_judgement"),
        (13, {"age_days": 2, "gestation_weeks": 40}, "serum_test"),
        (3, {"gestation_weeks": 40}, "serum_test"),
    ],
)
def test_the_lowest_line_that_could_apply_is_taken(upper, fields, advice):
    message = Skin(sample_id="N1", undated=True, features={"r_mean": 1}, **fields)
    found = SkinResult("ok", None, 0.05, 12.9, upper - 2, (0, upper))
    assert advise(message, found, JaundiceSettings()).advice == advice


def test_a_files_whole_day_stays_a_day_unless_it_has_the_hours_too():
    assert skin_fields({"Age (days)": 1.0}) == {"age_days": 1, "features": {}}
    assert skin_fields({"age_hours": 30.0, "age_days": 1.0}) == {"age_hours": 30, "features": {}}


@pytest.fixture(scope="module")
def fold(public_data):
    """A model, and the fifth of the infants that it has not seen. One of them has 22.8 mg/dL and little colour."""
    table, infant = nursery.neojaundice(public_data)
    unseen = infant % nursery.FOLDS == 2
    return nursery.fitted(table[~unseen]), nursery.visits_of(table[unseen])


@pytest.fixture(params=["today's", "format 1"])
def site(request, fold):
    return nursery.site_with(fold[0] if request.param == "today's" else nursery.as_in_format_1(fold[0]))


@pytest.fixture(scope="module")
def last_fold(public_data):
    """Its infants include one at 18.3 mg/dL and one at 18.5, both estimated below the threshold."""
    table, infant = nursery.neojaundice(public_data)
    unseen = infant % nursery.FOLDS == 4
    visits = nursery.visits_of(table[unseen])
    return nursery.site_with(nursery.fitted(table[~unseen])), {
        each["patient_id"]: (serum, each) for serum, each in visits
    }


@pytest.mark.parametrize("fact", ["weight_g", "age_days", "gestation_weeks"])
@pytest.mark.parametrize("sent", [None, "unknown", -1])
def test_a_missing_or_unreadable_fact_does_not_cancel_the_referral_at_18_3(last_fold, fact, sent):
    site, infants = last_fold
    serum, message = infants["191"]
    (result,) = nursery.answers(site, [message | {fact: sent}], f"{fact}-{sent}")
    assert (serum, result["advice"], result["decision"]) == (18.3, "serum_test", "review")
    assert "serum_test.incomplete" in codes(result)


def test_a_low_estimate_is_withheld_if_the_level_may_be_at_the_treatment_line(last_fold):
    site, infants = last_fold
    serum, message = infants["842"]
    (result,) = nursery.answers(site, [message | {"grey": [128, 128, 128]}], "camera")
    assert (serum, result["bilirubin_mg_dl"], codes(result)) == (18.5, None, ["serum_test.treatment_line"])


def test_a_high_value_is_not_shown_as_a_low_one(site, fold):
    results = nursery.answers(site, [message for _, message in fold[1]], "camera")
    found = [(serum, result) for (serum, _), result in zip(fold[1], results, strict=True)]
    (pale,) = [result for serum, result in found if serum == 22.8]
    assert (pale["bilirubin_mg_dl"], codes(pale)) == (None, ["serum_test.may_be_high"])
    covered = [result["interval"][1] >= serum for serum, result in found if serum > 17 and result["interval"]]
    assert sum(covered) >= 0.9 * len(covered) > 10
    assert sum(result["advice"] == "clinical_judgement" for _, result in found) > 8


@pytest.mark.parametrize(("blue", "most_readings"), [(1.08, 40), (1.15, 12)])
def test_once_more_blue_is_seen_every_high_infant_is_referred(site, fold, blue, most_readings):
    sent = [nursery.through_camera(message, (1, 1, blue)) for _, message in fold[1]]
    results = nursery.answers(site, sent, "camera")
    first = [result["quality"] for result in results].index("camera_shift")
    later = [result["advice"] for result in results[first:]]
    assert first < most_readings and set(later) == {"serum_test"}
