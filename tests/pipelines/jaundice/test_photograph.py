import colorsys
import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from scipy import ndimage

from hemogate.pipelines.jaundice.colour import hsl, lab, ycbcr
from hemogate.pipelines.jaundice.photograph import UnusablePhotograph, hybrid_median, measure
from hemogate.simulators.skin import photograph

# The ten swatches of the Monk Skin Tone Scale (Ellis Monk and Google).
MONK = "f6ede4 f3e7db f7ead0 eadaba d7bd96 a07e56 825c43 604134 3a312a 292420"
SKIN = (200, 150, 120)


def saved(pixels, format="PNG", mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).convert(mode).save(file, format, **options)
    return file.getvalue()


def scene(skin=SKIN, ground=(90, 130, 190)):
    pixels = np.full((240, 320, 3), ground)
    pixels[60:180, 80:240] = skin
    return pixels


def colour(data):
    features = measure(data)
    return [features[name] for name in ("r_mean", "g_mean", "b_mean")]


def test_the_colour_spaces_match_their_references():
    assert (
        pytest.approx(np.array([[53.24, 80.09, 67.20], [100, 0, 0]]), abs=0.03)
        == lab(np.array([[255.0, 255], [0, 255], [0, 255]])).T
    )
    pixels = np.random.default_rng(0).integers(0, 256, (1, 200, 3), dtype=np.uint8)
    rgb = pixels[0].T.astype(float)
    assert pytest.approx(np.asarray(Image.fromarray(pixels).convert("YCbCr"))[0], abs=1.1) == ycbcr(rgb).T
    hue, saturation, lightness = hsl(rgb)
    expected = np.array([colorsys.rgb_to_hls(*pixel) for pixel in rgb.T / 255])
    assert np.column_stack([hue % 360 / 360, lightness / 100, saturation / 100]) == pytest.approx(expected)


def test_the_hybrid_median_equals_its_definition():
    planes = np.random.default_rng(0).integers(0, 256, (3, 20, 30), dtype=np.uint8)
    shapes = [[[0, 1, 0], [1, 1, 1], [0, 1, 0]]], [[[1, 0, 1], [0, 1, 0], [1, 0, 1]]]
    medians = [ndimage.median_filter(planes, footprint=shape, mode="nearest") for shape in shapes]
    assert np.array_equal(hybrid_median(planes), np.median([planes, *medians], axis=0))


@pytest.mark.parametrize("swatch", MONK.split())
@pytest.mark.parametrize("blue_left", [1, 0.65])
def test_every_skin_tone_is_found_with_and_without_jaundice(swatch, blue_left):
    skin = np.array(list(bytes.fromhex(swatch))) * [1, 1, blue_left]
    assert colour(photograph(skin, np.random.default_rng(0))) == pytest.approx(skin, abs=2)


@pytest.mark.parametrize(
    "ground", [(255, 255, 255), (0, 0, 0), (60, 40, 25), (240, 220, 60), (240, 225, 200), (200, 30, 30)]
)
def test_sheets_hair_and_blankets_stay_out_of_the_region(ground):
    assert colour(saved(scene(ground=ground))) == list(SKIN)


def test_specks_are_filtered_out():
    pixels, random = scene(), np.random.default_rng(0)
    pixels[random.random(pixels.shape[:2]) < 0.05] = 255
    pixels[random.random(pixels.shape[:2]) < 0.05] = 0
    assert colour(saved(pixels)) == list(SKIN)


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("PNG", "RGBA", {}),
        ("JPEG", "RGB", {"progressive": True, "quality": 95}),
        ("JPEG", "CMYK", {"quality": 95}),
    ],
)
def test_the_way_a_picture_was_saved_does_not_matter(format, mode, options):
    assert colour(saved(scene(), format, mode, **options)) == pytest.approx(SKIN, abs=1.5)


def test_an_embedded_colour_profile_is_honoured():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    assert colour(saved(scene()[:, :, ::-1], icc_profile=swapped)) == pytest.approx(SKIN, abs=1)


def test_transparent_pixels_are_not_skin():
    pixels = np.dstack([scene(ground=(205, 155, 110)), np.zeros((240, 320))])
    pixels[60:180, 80:240, 3] = 255
    assert colour(saved(pixels, mode="RGBA")) == list(SKIN)


def claiming_size(side):
    data = bytearray(saved(scene(), "JPEG"))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    return bytes(data)


FAULTY = {
    "too_little_skin": [
        saved(scene((0, 0, 255), (0, 0, 255))),
        saved(scene(), mode="L"),
        saved([[SKIN]]),
        saved(np.random.default_rng(0).integers(0, 256, (200, 200, 3))),
        photograph(SKIN, np.random.default_rng(0), share=0.03),
    ],
    "underexposed": [saved(scene() * 0.1), saved(scene() * 0)],
    "overexposed": [saved(np.minimum(scene() * light, 255)) for light in (1.35, 1.8, 3)],
    "corrupt": [b"", b"\x89PNG", saved(scene())[:300], saved(scene(), "JPEG")[:1200], saved(scene(), "GIF")],
    "too_large": [claiming_size(5001), claiming_size(65_000)],
}


@pytest.mark.parametrize(
    ("fault", "number"), [(fault, n) for fault, files in FAULTY.items() for n in range(len(files))]
)
def test_an_unusable_photograph_gives_its_reason(fault, number):
    with pytest.raises(UnusablePhotograph) as raised:
        measure(FAULTY[fault][number])
    assert raised.value.fault == fault


@settings(max_examples=60)
@given(st.sampled_from(["PNG", "JPEG"]), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_gives_a_reason_or_a_colour(format, place, junk):
    data = saved(scene(), format)
    try:
        assert np.isfinite(list(measure(data[:place] + junk + data[place + len(junk) :]).values())).all()
    except UnusablePhotograph as error:
        assert error.fault in FAULTY
