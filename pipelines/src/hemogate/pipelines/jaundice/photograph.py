"""From a JPEG or PNG to the colour statistics of the skin in it."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin, PngImagePlugin
from scipy import ndimage

from hemogate.pipelines.jaundice.colour import MEANS, SPREADS, all_channels, ycbcr
from hemogate.pipelines.jaundice.faults import Fault
from hemogate.pipelines.jaundice.grey import GREY
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Bools, Floats

Pixels = NDArray[np.uint8]
# Left, top, right and bottom, as shares of the upright picture's width and height.
Box = tuple[float, float, float, float]

MAX_PIXELS = 25_000_000
MIN_SKIN_SHARE = 0.05
_MIN_SKIN_PIXELS = 100
_MIN_CARD_PIXELS = 16
_CARD_UNEVENNESS = 0.2
_WORKING_SIDE = 160
_DARKEST_LUMA = 25
_CLIPPED = 254
_READERS = {b"\xff\xd8": JpegImagePlugin.JpegImageFile, b"\x89P": PngImagePlugin.PngImageFile}


class UnusablePhotograph(UnusableInput):
    def __init__(self, fault: Fault, reason: str) -> None:
        super().__init__(reason)
        self.fault = fault


def measure(data: bytes, grey_box: Box | None = None) -> dict[str, float]:
    """The mean and standard deviation of each colour channel over the region of interest, and a card's grey."""
    pixels, opaque = _decode(data, upright=grey_box is not None)
    filtered, grey = hybrid_median(pixels), {}
    if grey_box:
        card = _inside(grey_box, opaque.shape)
        # In warm light, a grey card has the hue of skin.
        grey, opaque = _grey_of(filtered[:, card]), opaque & ~card
    rgb = filtered.reshape(3, -1).astype(float)
    luma, blue, red = (ycbcr(rgb) - [[0], [128], [128]]).reshape(pixels.shape)
    region = _region_of_interest(luma, blue, red, skin_mask(luma, blue, red) & opaque)
    # With no skin to judge the exposure by, the whole frame tells whether exposure is why there is none.
    judged = rgb[:, region.ravel()] if region.any() else rgb
    if (np.median(luma[region]) if region.any() else np.quantile(luma, 0.95)) < _DARKEST_LUMA:
        raise UnusablePhotograph("underexposed", "the photograph is too dark to read a colour from")
    if np.mean(judged.max(axis=0) >= _CLIPPED) > (0.2 if region.any() else 0.5) and _bright(region, luma):
        raise UnusablePhotograph("overexposed", "the photograph is so bright that its colours are clipped")
    if region.mean() < MIN_SKIN_SHARE or region.sum() < _MIN_SKIN_PIXELS:
        raise UnusablePhotograph(
            "too_little_skin",
            f"even skin covers {region.mean():.1%} of the frame, and it must cover {MIN_SKIN_SHARE:.0%} "
            f"and {_MIN_SKIN_PIXELS} pixels",
        )
    channels = all_channels(judged)
    statistics = np.concatenate([channels.mean(axis=1), channels.std(axis=1)])
    return dict(zip(MEANS + SPREADS, statistics.round(3).tolist(), strict=True)) | grey


def _inside(box: Box, shape: tuple[int, ...]) -> Bools:
    left, top, right, bottom = box
    down, across = ((np.arange(side) + 0.5) / side for side in shape)
    return np.outer((top <= down) & (down <= bottom), (left <= across) & (across <= right))


def _grey_of(card: Pixels) -> dict[str, float]:
    if card.shape[1] >= _MIN_CARD_PIXELS:
        low, middle, high = np.quantile(card, [0.1, 0.5, 0.9], axis=1)
        if (high - low <= _CARD_UNEVENNESS * middle).all():
            return dict(zip(GREY, middle.tolist(), strict=True))
    raise UnusablePhotograph(
        "unusable_grey", "`grey_box` is too small, or holds more than an evenly lit card"
    )


def _bright(region: Bools, luma: Floats) -> bool:
    """Whether clipping means overexposure.

    A frame of pure blue also has a clipped channel, but its fault is that it shows no skin.
    """
    return bool(region.any() or np.median(luma) > 200)


def _decode(data: bytes, upright: bool) -> tuple[Pixels, Bools]:
    """The picture at working size in sRGB, a plane per channel, and where it is opaque."""
    if data[:2] not in _READERS:
        raise UnusablePhotograph("corrupt", "the file is neither a JPEG nor a PNG")
    try:
        image = _READERS[data[:2]](io.BytesIO(data))
        if image.width * image.height > MAX_PIXELS:
            raise UnusablePhotograph(
                "too_large",
                f"the photograph has {image.width} × {image.height} pixels, and the limit is {MAX_PIXELS:,}",
            )
        shrink = min(1, _WORKING_SIDE / max(image.size))
        size = max(1, round(image.width * shrink)), max(1, round(image.height * shrink))
        image.draft(None, size)
        # Averaging would smear specks and the background into the skin before the filter could remove them.
        small = image.resize(size, Image.Resampling.NEAREST).convert("RGBA")
        if upright:
            small = ImageOps.exif_transpose(small)
        colours = small.convert("RGB")
        # Phones save in wider gamuts, whose numbers would read as paler skin.
        if (profile := image.info.get("icc_profile")) and profile[16:20] == b"RGB ":
            ImageCms.profileToProfile(
                colours, io.BytesIO(profile), ImageCms.createProfile("sRGB"), inPlace=True
            )
    except UnusablePhotograph:
        raise
    except Exception as error:
        raise UnusablePhotograph("corrupt", "the image file is damaged or cut short") from error
    return np.asarray(colours).transpose(2, 0, 1), np.asarray(small)[:, :, 3] == 255


def _median3(a: Pixels, b: Pixels, c: Pixels) -> Pixels:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def hybrid_median(planes: Pixels) -> Pixels:
    """Each pixel becomes the median of itself and the medians of its + and × neighbourhoods. Corners survive.

    `scipy.ndimage.median_filter` gives the same pixels, and takes 40 times as long.
    """
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), mode="edge")
    height, width = planes.shape[1:]

    def median5(*offsets: tuple[int, int]) -> Pixels:
        a, b, c, d = (padded[:, down : down + height, across : across + width] for down, across in offsets)
        lower = np.maximum(np.minimum(a, b), np.minimum(c, d))
        return _median3(planes, lower, np.minimum(np.maximum(a, b), np.maximum(c, d)))

    return _median3(planes, median5((0, 1), (2, 1), (1, 0), (1, 2)), median5((0, 0), (0, 2), (2, 0), (2, 2)))


def skin_mask(luma: Floats, blue: Floats, red: Floats) -> Bools:
    """Hues from pink to deep yellow in the Cb-Cr plane, given as differences from grey.

    The usual fixed box of Cb and Cr drops dark skin, whose chroma is small, and jaundiced skin, whose Cb is low.
    A wedge of hue, with chroma taken relative to luma, keeps both.
    """
    hue, chroma = np.degrees(np.arctan2(-blue, red)), np.sqrt(blue**2 + red**2)
    mask: Bools = (hue > 5) & (hue < 76) & (chroma > 0.025 * luma + 1) & (chroma < 0.75 * luma)
    return mask


def _region_of_interest(luma: Floats, blue: Floats, red: Floats, skin: Bools) -> Bools:
    """The most central patch of one skin colour, without its rim. Hair, a blanket or a colour card stay out."""
    down, across = (np.exp(-8 * np.linspace(-1, 1, side) ** 2) for side in skin.shape)
    centrality = np.outer(down, across)
    if not skin.any():
        return skin
    shade = np.stack([np.log(luma + 1) / 5, blue / (luma + 1), red / (luma + 1)])
    typical = np.quantile(shade[:, skin], 0.5, axis=1, weights=centrality[skin], method="inverted_cdf")
    alike = skin & (((shade - typical[:, None, None]) ** 2).sum(axis=0) < 0.1**2)
    patches, count = ndimage.label(ndimage.binary_erosion(alike, border_value=1))
    if not count:
        return np.zeros_like(skin)
    return np.asarray(patches == 1 + np.bincount(patches.ravel(), centrality.ravel())[1:].argmax())
