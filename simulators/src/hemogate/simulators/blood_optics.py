"""What a visible spectrometer reads through a chamber of flowing blood."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hemogate.pipelines.numerics import Floats

START_NM, STEP_NM, CHANNELS = 450.0, 1.05, 287
GRID_NM = START_NM + STEP_NM * np.arange(CHANNELS)
_TILT = np.linspace(-1, 1, CHANNELS)

# Absorption of whole blood at Hct 45 as Gaussian bands (height per mm, centre nm, width nm). They are
# fitted to Bosschaart et al. 2014 (doi:10.1007/s10103-013-1446-7), with a residual SD of 5%.
_OXY = ((141.5, 380, 37.6), (20.9, 542.3, 12.4), (23.3, 575.6, 10.4), (10.2, 493.4, 49.8), (0.52, 950, 159))
_DEOXY = ((400, 420.6, 13), (23.3, 558.6, 25.8), (7.76, 482.3, 58.8), (1.47, 652, 37.1), (2.39, 923, 113))
_REDUCED_SCATTERING_PER_MM = 1.55  # at 615 nm and Hct 45, from the same source
_CHAMBER_MM = 2.0
# In shares of the lamp's light: what reaches the detector past the blood, and the detector's dark noise.
_STRAY_LIGHT, _DARK_NOISE = 3e-4, 1e-5


def _absorption(bands: tuple[tuple[float, float, float], ...], grid_nm: Floats) -> Floats:
    height, centre, width = np.array(bands).T[:, :, None]
    return np.asarray((height * np.exp(-0.5 * ((grid_nm - centre) / width) ** 2)).sum(axis=0))


@dataclass(frozen=True)
class Sensor:
    """One line's spectrometer and chamber holder, with the ways in which it differs from the others."""

    oxy_per_mm: Floats
    deoxy_per_mm: Floats
    path_mm: float
    stray_light: float
    lamp: Floats

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        true_grid_nm = GRID_NM + random.normal(0, 0.05)
        return cls(
            _absorption(_OXY, true_grid_nm),
            _absorption(_DEOXY, true_grid_nm),
            _CHAMBER_MM * random.normal(1, 0.007),
            _STRAY_LIGHT * random.lognormal(0, 0.1),
            random.normal(0, 0.004) + random.normal(0, 0.002) * _TILT,
        )

    def transmittance(self, hct: Floats, saturation: Floats, path: float, scattering: Floats) -> Floats:
        """Kubelka-Munk transmittance, a row per moment. `path` and `scattering` are relative to nominal."""
        share, oxygenated = np.maximum(hct, 1e-6)[:, None] / 100, saturation[:, None]
        absorption = share / 0.45 * (oxygenated * self.oxy_per_mm + (1 - oxygenated) * self.deoxy_per_mm)
        packing = share * (1 - share) ** 2 / (0.45 * 0.55**2)
        s = 0.75 * _REDUCED_SCATTERING_PER_MM * packing * scattering[:, None] * (GRID_NM / 615) ** -1.0
        a = 1 + 2 * absorption / s
        b = np.sqrt(a * a - 1)
        decay = np.exp(-b * s * self.path_mm * path)
        return np.asarray(2 * b * decay / (a + b - (a - b) * decay**2))

    def read(self, transmittance: Floats, drift: Floats, random: np.random.Generator) -> Floats:
        """Absorbances, with the lamp's `drift` and the detector's floor and noise."""
        light = (transmittance + self.stray_light) * 10 ** -(self.lamp + drift[:, None] * (1 + 0.3 * _TILT))
        noisy = random.normal(light, np.hypot(0.002 * light, _DARK_NOISE))
        return np.asarray(-np.log10(np.maximum(noisy, _DARK_NOISE)).round(4))
