"""A camera whose colours shift, with and without a grey card. The infants are simulated."""

import base64
import io

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from hemogate.gateway.store import disputes, erasure
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.jaundice.cameras import INFANTS_TO_CHECK, LATEST_INFANTS, CameraMeter
from hemogate.pipelines.jaundice.table import read_rows
from hemogate.pipelines.state import State
from hemogate.simulators.skin import photograph, skin_colour
from tests.support.bench import Bench, codes
from tests.support.nursery import answers
from tests.support.site import Site, history

BLUER = (1, 1, 1.15)
CARD = [0, 0, 0.18, 0.18]


@pytest.fixture(scope="module")
def site():
    site = Bench()
    site.commit(history("skin"))
    assert site.refit("jaundice")[0] == "promoted"
    return site


def picture(bilirubin, melanin, gains, turned=False):
    """With a grey card in the top left corner."""
    scene = np.array(
        Image.open(io.BytesIO(photograph(skin_colour(melanin, bilirubin), np.random.default_rng(0))))
    )
    scene[:13, :13] = 128
    image, exif, file = (
        Image.fromarray((scene * gains).clip(0, 255).astype(np.uint8)),
        Image.Exif(),
        io.BytesIO(),
    )
    if turned:
        image, exif[ExifTags.Base.Orientation] = image.rotate(90), 6
    image.save(file, "JPEG", quality=95, exif=exif)
    return base64.b64encode(file.getvalue()).decode()


def infants(count, gains, seed=0, **fields):
    random, known = np.random.default_rng(seed), {"age_hours": 120, "gestation_weeks": 40, "simulated": True}
    levels = (12 * random.lognormal(0, 0.3, count)).clip(0, 22)
    return [known | fields | {"image": picture(level, random.random(), gains)} for level in levels]


def one(bilirubin=18, gains=(1, 1, 1), turned=False, **fields):
    return infants(1, gains)[0] | {"image": picture(bilirubin, 0.4, gains, turned)} | fields


def shifted(results):
    return [result["quality"] == "camera_shift" for result in results]


def test_a_shifted_camera_gives_no_numbers_until_it_is_mended_and_others_go_on(site):
    found = answers(
        site, infants(10, (1, 1, 1)) + infants(20, BLUER, 1) + infants(40, (1, 1, 1), 2), "ward-1"
    )
    assert not any(shifted(found[:12])) and all(shifted(found[20:32])) and not any(shifted(found[-10:]))
    assert (found[25]["advice"], found[25]["probability"], found[25]["interval"]) == (
        "serum_test",
        None,
        None,
    )
    assert "more blue" in found[25]["reason"]
    assert shifted(answers(site, infants(15, BLUER), "ward-2"))[-1]
    assert not any(shifted(answers(site, infants(5, (1, 1, 1)), "ward-3")))


def test_one_infant_photographed_again_and_again_is_no_shift(site):
    assert not any(shifted(answers(site, infants(15, BLUER, patient_id="P1"), "again")))


def test_two_unusual_infants_are_no_shift(site):
    assert not any(shifted(answers(site, [*infants(2, (1, 0.8, 0.8)), one()], "unusual")))


def test_a_refit_on_both_old_and_shifted_readings_does_not_silence_the_watch():
    site, random = Bench(), np.random.default_rng(3)
    site.commit(history("skin"))
    site.refit("jaundice")
    levels = (12 * random.lognormal(0, 0.3, 150)).clip(0, 22).round(1).tolist()
    sent = [one(image=picture(level, random.random(), BLUER)) for level in levels]
    assert all(shifted(answers(site, sent[:120], "new"))[20:])
    for number, level in enumerate(levels[:120]):
        site.send(
            "bilirubin-reference", {"sample_id": f"new-{number}", "bilirubin": level, "simulated": True}
        )
    assert site.refit("jaundice")[0] == "disputed"
    # The last reading of the other camera is a little high too, which does not make the dispute the whole site's.
    assert [each.dispute.source for each in disputes.still_open(site.db)] == ["new"]
    Site.decide(site, "jaundice", "right", 0)
    assert site.refit("jaundice")[0] == "promoted"
    later = [
        site.send("skin", each | {"sample_id": f"L{n}", "undated": True}, "new")
        for n, each in enumerate(sent[120:])
    ]
    assert all(shifted(later))


def test_skin_bleached_by_phototherapy_is_no_shift(site):
    assert answers(site, [*infants(15, BLUER, phototherapy=True), one()], "lamp")[-1]["quality"] == "ok"


def test_the_watch_does_not_depend_on_batching(site):
    sent = [each | {"patient_id": f"P{place // 2}"} for place, each in enumerate(infants(24, BLUER))]
    singly = [
        site.send("skin", each | {"sample_id": f"singly-{place}", "undated": True}, "singly")
        for place, each in enumerate(sent)
    ]
    assert shifted(singly) == shifted(answers(site, sent, "together")) and any(shifted(singly))


@pytest.mark.parametrize(
    "card", [{"grey": [128, 128, 147]}, {"grey_box": CARD}, {"grey_box": CARD, "turned": True}]
)
def test_a_grey_card_undoes_the_shift_from_the_first_reading(site, card):
    sent = [one(), one(gains=BLUER), one(gains=BLUER, **card)]
    true, without, corrected = answers(site, sent, "card-" + "-".join(card))
    assert without["bilirubin_mg_dl"] < true["bilirubin_mg_dl"] - 4
    # JPEG moves the small card by a level or two, and each level is worth half a mg/dL.
    assert corrected["bilirubin_mg_dl"] == pytest.approx(true["bilirubin_mg_dl"], abs=1.5)


def test_a_shifted_camera_with_a_grey_card_stays_in_use(site):
    assert not any(shifted(answers(site, infants(20, BLUER, grey_box=CARD), "carded")))


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ({"grey": [255, 255, 255]}, "between 25 and 250"),
        ({"grey": [0, 0, 0]}, "between 25 and 250"),
        ({"grey_box": [0.4, 0.4, 0.6, 0.6]}, "not a grey card"),
        ({"grey_box": [0, 0, 0.5, 0.5]}, "evenly lit"),
        ({"grey_box": [0, 0, 0.001, 0.001]}, "too small"),
    ],
)
def test_an_unusable_grey_reference_gives_no_number(site, card, cause):
    (result,) = answers(site, [one(**card)], f"bad-{len(cause)}")
    assert (result["quality"], result["advice"], result["decision"]) == ("unusable_grey", "retake", "review")
    assert cause in result["reason"]


def alarms(site):
    return {device for _, (device,), raised in CameraMeter().read(State(SqliteStorage(site.db))) if raised}


def unchecked(results):
    return ["serum_test.camera_unchecked" in codes(result) for result in results]


def test_a_shift_raises_an_alarm_and_a_card_ends_it_for_the_readings_that_have_one(site):
    assert shifted(answers(site, infants(15, BLUER), "cured"))[-1] and "cured" in alarms(site)
    carded = one(gains=BLUER, grey_box=CARD, patient_id="carded")
    assert shifted(answers(site, [carded], "cured")) == [False] and "cured" not in alarms(site)
    assert shifted(answers(site, [one(gains=BLUER, patient_id="bare")], "cured")) == [True]


def test_a_card_does_not_end_a_shift_in_the_amount_of_light(site):
    dim = (0.5, 0.5, 0.5)
    assert all(shifted(answers(site, [*infants(15, dim), one(gains=dim, grey_box=CARD)], "dim"))[-2:])


def test_a_new_camera_spares_no_infant_the_test_until_it_is_checked_or_has_a_card(site):
    found = answers(site, infants(INFANTS_TO_CHECK + 2, (1, 1, 1)), "phone")
    assert {result["advice"] for result in found[:INFANTS_TO_CHECK]} == {"serum_test"}
    assert unchecked(found)[-3:] == [True, False, False]
    assert unchecked(answers(site, [one(grey_box=CARD)], "carded phone")) == [False]


def test_a_card_that_showed_a_coloured_light_must_not_be_forgotten(site):
    carded, bare = one(gains=BLUER, grey_box=CARD), one(gains=BLUER)
    found = answers(site, [*infants(INFANTS_TO_CHECK + 1, (1, 1, 1)), carded, bare], "forgetful")
    assert unchecked(found)[-3:] == [False, False, True]


def test_a_cream_sheet_taken_for_the_card_clears_no_infant(site):
    (result,) = answers(site, [one(grey=[200, 190, 165])], "cream")
    assert result["bilirubin_mg_dl"] < 10 and unchecked([result]) == [True]


@pytest.mark.parametrize("erased", ["Last", "Assigned"])
def test_the_latest_infants_colour_is_erased_with_it_and_the_shift_stays(site, erased):
    last = answers(site, [*infants(15, BLUER), one(gains=BLUER, patient_id="Last")], erased)[-1]
    if erased == "Assigned":
        site.act("assign", last, patient_id=erased, reason="Wrong cot")
    assert site.rows(LATEST_INFANTS)[erased].colour
    erasure.erase(site.db, erased, ("skin",), "Ana", 0)
    assert erased not in site.rows(LATEST_INFANTS) and erased in alarms(site)
    lasting = "SELECT key FROM state WHERE space = ? AND touched_at IS NULL"
    assert not site.db.execute(lasting, (LATEST_INFANTS.name,)).fetchall()


def test_a_table_for_a_fit_is_balanced_as_messages_are():
    table = pd.DataFrame(
        [[200, 150, 115, 100, 100, 115, 60], [200, 150, 115, 255, 255, 255, 60]],
        columns=["red", "green", "blue", "Gray_R", "gray_g", "grey_blue", "age_hours"],
    )
    balanced = {"r_mean": 200, "g_mean": 150, "b_mean": 100, "age_hours": 60}
    assert read_rows(table, []) == [balanced, {"age_hours": 60}]
