"""A weighted average of linear models, each on its own filtered window of the spectrum."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from hemogate.pipelines.numerics import Floats, Ints, kernel

# Keeps the scatter correction of a flat window finite.
SMALLEST_VARIANCE = 1e-24
# Blood scatters, so no scale is linear in Hct for every sensor. A member reads the spectrum on one of these.
SCALES = ("absorbance", "log absorbance", "transmittance")


class Ensemble(NamedTuple):
    """A row per member, with members of one scale and filter together. Rows are padded with zeros."""

    # The filter's number, width and stride; the window's start and stop; and 1 for scatter correction.
    layout: Ints
    filters: Floats
    coefficients: Floats
    intercepts: Floats
    shares: Floats
    # Its place in `SCALES`.
    scales: Ints


@kernel
def rescale(absorbance: Floats, scale: int) -> Floats:
    """Put absorbance on one of `SCALES`. The clipping keeps any frame finite, and never touches one of blood."""
    if scale == 1:
        return np.log(np.maximum(absorbance, 1e-6))
    if scale == 2:
        return np.asarray(np.exp(-np.log(10) * np.maximum(absorbance, -10.0)))
    return absorbance


@kernel
def predict(
    spectra: Floats,
    layout: Ints,
    filters: Floats,
    coefficients: Floats,
    intercepts: Floats,
    shares: Floats,
    scales: Ints,
) -> Floats:
    """For each spectrum, the members' weighted mean and their variance about it."""
    found, predictions, buffer = (
        np.empty((len(spectra), 2)),
        np.empty(len(layout)),
        np.empty(spectra.shape[1]),
    )
    for row in range(len(spectra)):
        scaled = filtered = buffer
        for member in range(len(layout)):
            number, width, stride, start, stop, corrected = layout[member]
            if member == 0 or scales[member] != scales[member - 1]:
                scaled = rescale(spectra[row], scales[member])
            if member == 0 or number != layout[member - 1, 0]:
                filtered = _filter(scaled, filters[member, :width], stride, buffer)
            predictions[member] = intercepts[member] + _predict_member(
                filtered[start:stop], coefficients[member], corrected
            )
        mean = (shares * predictions).sum()
        found[row] = mean, (shares * (predictions - mean) ** 2).sum()
    return found


@kernel
def _filter(spectrum: Floats, taps: Floats, stride: int, buffer: Floats) -> Floats:
    """The filtered spectrum, written to the start of `buffer`."""
    filtered = buffer[: (len(spectrum) - len(taps)) // stride + 1]
    filtered[:] = 0
    for tap in range(len(taps)):
        weight = taps[tap]
        for channel in range(len(filtered)):
            # An unsigned index needs no test for a negative one, so the loop is vectorized.
            filtered[channel] += weight * spectrum[np.uint64(channel * stride + tap)]
    return filtered


@kernel
def _predict_member(window: Floats, coefficients: Floats, corrected: int) -> float:
    """One member's prediction, less its intercept."""
    centre = total = squares = 0.0
    if corrected:
        for channel in range(len(window)):
            centre += window[channel]
        centre /= len(window)
    for channel in range(len(window)):
        total += coefficients[channel] * (window[channel] - centre)
        squares += (window[channel] - centre) ** 2
    return total / sqrt(squares / len(window) + SMALLEST_VARIANCE) if corrected else total
