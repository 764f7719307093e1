"""Colour spaces, and the names of the colour features."""

from collections.abc import Mapping
from math import atan2, degrees, log

import numpy as np

from hemogate.pipelines.numerics import Floats

CHANNELS = ("r", "g", "b", "y", "cb", "cr", "lab_l", "lab_a", "lab_b", "h", "s", "l")
MEANS = tuple(f"{channel}_mean" for channel in CHANNELS)
SPREADS = tuple(f"{channel}_std" for channel in CHANNELS)
# These change little with the brightness of the light.
RATIOS = ("log_g_b", "log_r_g", "lab_hue")
FEATURES = MEANS + RATIOS + SPREADS

_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_TO_XYZ /= _TO_XYZ.sum(axis=1, keepdims=True)
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])


def ycbcr(rgb: Floats) -> Floats:
    """JPEG's full-range YCbCr. Colours are columns, with channels from 0 to 255."""
    return np.asarray(_TO_YCBCR @ rgb + [[0], [128], [128]])


def lab(rgb: Floats) -> Floats:
    """CIE L*a*b* of sRGB colours, under D65."""
    share = rgb / 255
    xyz = _TO_XYZ @ np.where(share > 0.04045, ((share + 0.055) / 1.055) ** 2.4, share / 12.92)
    compressed = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * 841 / 108 + 4 / 29)
    return np.asarray(_TO_LAB @ compressed - [[16], [0], [0]])


def hsl(rgb: Floats) -> Floats:
    """Hue in degrees from -60 to 300, so that pink lies beside red; saturation and lightness in percent."""
    red, green, blue = rgb
    most, least = rgb.max(axis=0), rgb.min(axis=0)
    span = np.maximum(most - least, 1e-9)
    sixths = np.where(
        most == red, green - blue, np.where(most == green, blue - red + 2 * span, red - green + 4 * span)
    )
    saturation = (most - least) / np.maximum(255 - np.abs(most + least - 255), 1e-9)
    return np.array([60 * sixths / span, 100 * saturation, (most + least) / 5.1])


def all_channels(rgb: Floats) -> Floats:
    return np.vstack([rgb, ycbcr(rgb), lab(rgb), hsl(rgb)])


def completed(features: Mapping[str, float | None]) -> dict[str, float]:
    """The features that have a value, with any missing ones that can be calculated from the mean colour."""
    known = {name: value for name, value in features.items() if value is not None}
    red, green, blue = colour = [known.get(name, -1) for name in MEANS[:3]]
    if min(colour) < 0:
        return known
    if not all(name in known for name in MEANS):
        known = dict(zip(MEANS, all_channels(np.array(colour)[:, None])[:, 0].tolist(), strict=True)) | known
    hue = degrees(atan2(known["lab_b_mean"], known["lab_a_mean"]))
    ratios = log((green + 1) / (blue + 1)), log((red + 1) / (green + 1)), hue
    return dict(zip(RATIOS, ratios, strict=True)) | known
