"""Wavelength grids, and moving spectra from one to another."""

from collections.abc import Callable

import numpy as np

from hemogate.pipelines.hct.messages import Spectrum
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Floats

_MAX_COARSENING = 3
# Wavelengths that agree this closely, in steps, are the same ones written with fewer digits.
_SAME_WITHIN_STEPS = 0.01

# Whether it is even; then its start, step and length, or else every wavelength.
Grid = tuple[bool, tuple[float, ...]]


def grid_of(frame: Spectrum) -> Grid:
    """A hashable form of a frame's grid, for `wavelengths`."""
    if frame.wavelengths_nm is not None:
        return False, frame.wavelengths_nm
    return True, (frame.start_nm or 0, frame.step_nm or 0, float(len(frame.absorbance)))


def wavelengths(grid: Grid) -> Floats:
    even, numbers = grid
    return numbers[0] + numbers[1] * np.arange(numbers[2], dtype=float) if even else np.array(numbers)


def resampler(source_nm: Floats, target_nm: Floats) -> Callable[[Floats], Floats]:
    """Cubic interpolation along the last axis, onto an ascending grid. It never extrapolates."""
    slack = _SAME_WITHIN_STEPS * np.diff(target_nm).min()
    if len(source_nm) == len(target_nm) and np.abs(source_nm - target_nm).max() <= slack:
        return lambda spectra: spectra
    order = np.argsort(source_nm)
    known = source_nm[order]
    if known[0] > target_nm[0] + slack or known[-1] < target_nm[-1] - slack:
        raise UnusableInput(
            f"the wavelength grid spans {known[0]:g}-{known[-1]:g} nm, "
            f"and the calibration needs {target_nm[0]:g}-{target_nm[-1]:g} nm"
        )
    above = np.searchsorted(known, target_nm).clip(1, len(known) - 1)
    between = np.minimum(abs(known[above] - target_nm), abs(known[above - 1] - target_nm)) > slack
    coarse = between & (known[above] - known[above - 1] > _MAX_COARSENING * np.gradient(target_nm))
    if coarse.any():
        raise UnusableInput(
            f"near {target_nm[coarse][0]:g} nm, the wavelength grid is over {_MAX_COARSENING} times "
            "as coarse as the calibration's"
        )
    points = min(4, len(known))
    neighbours = (above - 2).clip(0, len(known) - points)[:, None] + np.arange(points)
    nodes, weights = known[neighbours], np.ones(neighbours.shape)
    for own, other in np.argwhere(~np.eye(points, dtype=bool)):
        weights[:, own] *= (target_nm - nodes[:, other]) / (nodes[:, own] - nodes[:, other])
    columns = order[neighbours]
    return lambda spectra: np.einsum("...ij,ij->...i", spectra.take(columns, axis=-1), weights)
