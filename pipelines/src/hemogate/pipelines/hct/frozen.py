"""Telling a sensor that repeats its spectra from a quiet one whose noise is rounded away."""

from zlib import crc32

import numpy as np
from msgspec import structs

from hemogate.pipelines.hct.records import Repeats, Treatment
from hemogate.pipelines.numerics import Floats

_LEAST_REPEATS = 3
# Absorbance with steps this large is coarsely rounded.
_COARSE_STEP = 5e-4
# How long one spectrum may last. With coarse rounding that depends on whether the sensor has been repeating.
_FINE_SECONDS, _NOISY_SECONDS, _QUIET_SECONDS = 10, 20, 150
# A sensor's longest harmless repeat extends that time, up to these limits.
_MOST_NOISY_SECONDS, _MOST_QUIET_SECONDS = 50, 300
# It is quiet if this share of its recent frames were repeats. Each frame keeps this much of the earlier share.
_QUIET_SHARE, _SHARE_DECAY = 0.3, 0.97
# Eight bytes for each spectrum that is remembered.
_RECENT_BYTES = 8 * 16


def is_frozen(treatment: Treatment, absorbance: Floats) -> bool:
    """Whether the sensor has frozen. Call it with each frame of blood, since it updates `treatment.repeats`."""
    repeats, checksum = treatment.repeats, crc32(absorbance.data)
    if (
        (before := repeats.before)
        and before.checksum == checksum
        and not repeats.frames
        and _is_finely_rounded(absorbance)
    ):
        repeats = treatment.repeats = structs.replace(before, recent=repeats.recent)
    seconds = treatment.watched - repeats.changed
    if checksum != repeats.checksum and not _is_recent_spectrum(repeats, absorbance):
        repeats.before = structs.replace(repeats, before=None, recent=b"")
        if repeats.frames and not repeats.frozen:
            repeats.longest_seconds = max(repeats.longest_seconds, seconds)
            repeats.share = 1 - (1 - repeats.share) * _SHARE_DECAY**repeats.frames
        repeats.share *= _SHARE_DECAY
        repeats.checksum, repeats.changed = checksum, treatment.watched
        repeats.frames, repeats.frozen = 0, False
        return False
    repeats.frames += 1
    if not repeats.frozen and repeats.frames >= _LEAST_REPEATS and seconds >= _FINE_SECONDS:
        repeats.frozen = seconds >= _allowed_repeat_seconds(treatment, absorbance)
    return repeats.frozen


def _is_recent_spectrum(repeats: Repeats, absorbance: Floats) -> bool:
    """Whether it is a recent spectrum again, but for one channel at most. If not, it is remembered."""
    even, odd = crc32(absorbance[::2].tobytes()).to_bytes(4), crc32(absorbance[1::2].tobytes()).to_bytes(4)
    for checksum, first in ((even, 0), (odd, 1)):
        if checksum in repeats.recent and _is_finely_rounded(absorbance[first::2]):
            return True
    repeats.recent = (repeats.recent + even + odd)[-_RECENT_BYTES:]
    return False


def _is_finely_rounded(absorbance: Floats) -> bool:
    values = np.unique(absorbance[np.isfinite(absorbance)])
    return bool(np.diff(values).min(initial=np.inf) < _COARSE_STEP)


def _allowed_repeat_seconds(treatment: Treatment, absorbance: Floats) -> float:
    repeats = treatment.repeats
    fine = _is_finely_rounded(absorbance)
    if fine or repeats.share < _QUIET_SHARE:
        return min(
            max(_FINE_SECONDS if fine else _NOISY_SECONDS, 2 * repeats.longest_seconds), _MOST_NOISY_SECONDS
        )
    return min(max(_QUIET_SECONDS, 4 * repeats.longest_seconds), _MOST_QUIET_SECONDS)
