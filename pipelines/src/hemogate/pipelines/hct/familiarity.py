"""How far a spectrum lies from those of a calibration."""

from typing import NamedTuple

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats, kernel

_MAX_COMPONENTS = 15


class Familiar(NamedTuple):
    """Principal components of the spectra, after each channel is divided by its noise."""

    mean: Floats
    noise: Floats
    axes: Floats
    variances: Floats
    # The two `distances` of a typical spectrum that was left out of the fit.
    typical: Floats


@kernel
def distances(
    spectra: Floats, mean: Floats, noise: Floats, axes: Floats, variances: Floats, typical: Floats
) -> Floats:
    """For each spectrum, Hotelling's T² along the components and the squared residual Q, as multiples of `typical`."""
    found, deviations = np.empty((len(spectra), 2)), np.empty(len(mean))
    for row in range(len(spectra)):
        for channel in range(len(mean)):
            deviations[channel] = (spectra[row, channel] - mean[channel]) / noise[channel]
        total = along = explained = 0.0
        for channel in range(len(mean)):
            total += deviations[channel] * deviations[channel]
        for axis in range(len(variances)):
            score = 0.0
            for channel in range(len(mean)):
                score += deviations[channel] * axes[channel, axis]
            along += score * score / variances[axis]
            explained += score * score
        found[row] = along / typical[0], max(total - explained, 0.0) / typical[1]
    return found


def principal_axes(centred: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest sums of squares, and their axes as rows. The smaller Gram matrix is quicker than an SVD."""
    wide = len(centred) < centred.shape[1]
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    squares, axes = np.maximum(squares[::-1][:count], 0), vectors.T[::-1][:count]
    if wide:
        axes = np.linalg.qr((axes @ centred).T).Q.T
    return squares, axes


def _components(spectra: Floats) -> Familiar:
    count = max(1, min(_MAX_COMPONENTS, len(spectra) // 5, spectra.shape[1] // 3))
    mean = spectra.mean(axis=0)
    centred = spectra - mean
    axes = principal_axes(centred, count)[1]
    # A noisy channel can become a component of its own and look quiet, so its neighbours count too.
    left = np.pad((centred - centred @ axes.T @ axes).var(axis=0), 2, mode="edge")
    noise = np.sqrt(np.convolve(left, np.full(5, 0.2), "valid") + 1e-6 * centred.var() + 1e-18)
    squares, axes = principal_axes(centred / noise, count)
    variances = squares / len(spectra) + 1
    return Familiar(mean, noise, np.ascontiguousarray(axes.T), variances, np.ones(2))


def learn_familiar(spectra: Floats, folds: Bools) -> tuple[Familiar, Floats]:
    """The model of all spectra, and each one's novelty under a model that left its fold out."""
    held_out = np.empty((len(spectra), 2))
    for fold in folds:
        others = _components(spectra[~fold])
        held_out[fold] = distances(spectra[fold], *others)
    typical = np.maximum(np.quantile(held_out, 0.75, axis=0), 1)
    return _components(spectra)._replace(typical=typical), (held_out / typical).mean(axis=1)
