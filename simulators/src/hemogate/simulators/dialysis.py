"""A simulated dialysis treatment: the patient's true course, and the frames that a line sees of it."""

from math import inf

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats
from hemogate.simulators.blood_optics import Sensor

DURATION_SECONDS = 4 * 3600
_CRASH_SHARE, _BOLUS_SHARE = 0.3, 0.3


def _approach(seconds: Floats, time_constant: float) -> Floats:
    """0 before zero, then rising towards 1."""
    return np.asarray(1 - np.exp(-np.maximum(seconds, 0) / time_constant))


class Dialysis:
    """Times are seconds from the start. With `faults` the line has bubbles, air and a saturated detector."""

    def __init__(self, sensor: Sensor, random: np.random.Generator, faults: bool = False) -> None:
        self._sensor, self._random, self._faults = sensor, random, faults
        (self._oximeter,) = random.spawn(1)
        # As in Decaro et al. 2021, most blood is near Hct 25 and little is above 35.
        self.baseline_hct = float(
            np.clip(random.normal(25, 3) if random.random() < 0.75 else random.normal(35, 4), 17, 43)
        )
        self.blood_arrives = random.uniform(6, 15)
        self._washing_seconds = random.uniform(3, 10)
        # Two compartments: the volume falls until refill from the tissues catches up, then steadily.
        self._early_fall, self._refill_seconds = random.uniform(1, 4), random.uniform(1200, 2400)
        self._steady_fall = random.uniform(2, 10)
        self.rbv_limit = round(100 - self._early_fall - self._steady_fall - random.uniform(3, 5))
        self.hct_limit = round(100 * self.baseline_hct / self.rbv_limit, 1)
        # In a crash refill fails, until staff answer with saline a few points past the limit.
        self.crash_at, self.bolus_at = inf, inf
        self._crash_per_second, self._crash_depth = random.uniform(0.5, 1.5) / 60, 0.0
        if (course := random.random()) < _CRASH_SHARE:
            self.crash_at = random.uniform(1.5, 3.3) * 3600
            to_limit = float(self._planned_rbv(np.array([self.crash_at]))[0]) - self.rbv_limit
            self._crash_depth = to_limit + random.uniform(2, 4)
            self.bolus_at = self.crash_at + self._crash_depth / self._crash_per_second + 120
        elif course < _CRASH_SHARE + _BOLUS_SHARE:
            self.bolus_at = random.uniform(0.5, 3.5) * 3600
        self._bolus_points = random.uniform(2, 4)
        # A fistula gives arterial blood, and a catheter venous blood.
        arterial = random.random() < 0.75
        self._saturation = random.uniform(0.92, 0.97) if arterial else random.uniform(0.6, 0.78)
        self._saturation_swing = 0.015 if arterial else 0.04
        self._chamber, self._cell_scattering = random.normal(1, 0.004), random.normal(1, 0.02)
        self._lamp_drift = random.normal(0, 0.003)
        self._phases = random.uniform(0, 2 * np.pi, 3)
        self._air_at, self._overexposed_at = [
            random.uniform(300, DURATION_SECONDS) if faults else inf for _ in range(2)
        ]

    def rbv(self, seconds: Floats) -> Floats:
        """The patient's true relative blood volume, in percent."""
        crash = np.clip((seconds - self.crash_at) * self._crash_per_second, 0, self._crash_depth)
        since = seconds - self.bolus_at
        bolus = self._bolus_points * _approach(since, 60) * (1 - _approach(since, 2400))
        return self._planned_rbv(seconds) - crash * (1 - _approach(since, 600)) + bolus

    def hct(self, seconds: Floats) -> Floats:
        """The true Hct in the chamber: the patient's, less priming saline and the first pass of a bolus."""
        first_pass = 0.12 * np.exp(-0.5 * ((seconds - self.bolus_at - 30) / 15) ** 2)
        blood = _approach(seconds - self.blood_arrives, self._washing_seconds) * (1 - first_pass)
        return np.asarray(100 * self.baseline_hct / self.rbv(seconds) * blood)

    def so2(self, seconds: Floats) -> Floats:
        """The true oxygen saturation, in percent."""
        breathing = np.sin(2 * np.pi * seconds / 700 + self._phases[0])
        return np.asarray(100 * (self._saturation + self._saturation_swing * breathing))

    def has_air(self, seconds: Floats) -> Bools:
        return np.asarray((seconds < 3) | ((seconds >= self._air_at) & (seconds < self._air_at + 8)))

    def absorbance(self, seconds: Floats) -> Floats:
        """A frame for each time."""
        random = self._random
        flow, pump = np.sin(2 * np.pi * seconds[:, None] / (2900, 1.37) + self._phases[1:]).T
        light = self._sensor.transmittance(
            self.hct(seconds),
            self.so2(seconds) / 100,
            self._chamber,
            self._cell_scattering * (1 + 0.01 * flow + 0.005 * pump),
        )
        if self._faults:
            bubble = (random.random(len(seconds)) < 0.01) * 10 ** random.uniform(-4, -0.3, len(seconds))
            light += bubble[:, None] * (0.8 - light)
        light[self.has_air(seconds)] = 0.8
        frames = self._sensor.read(light, self._lamp_drift * seconds / DURATION_SECONDS, random)
        # Too long an exposure drives the brightest channels to the detector's full scale.
        overexposed = (seconds >= self._overexposed_at) & (seconds < self._overexposed_at + 8)
        frames[overexposed] = np.maximum(
            frames[overexposed], frames[overexposed].min(axis=1, keepdims=True) + 0.15
        )
        return frames.round(4)

    def reference(self, second: float) -> float:
        """The laboratory's Hct for blood drawn then."""
        return round(self._random.normal(float(self.hct(np.array([second]))[0]), 0.3), 1)

    def reference_so2(self, second: float) -> float:
        """A blood gas analyzer's saturation for blood drawn then."""
        return min(round(self._oximeter.normal(float(self.so2(np.array([second]))[0]), 0.7), 1), 100)

    def _planned_rbv(self, seconds: Floats) -> Floats:
        early = self._early_fall * _approach(seconds, self._refill_seconds)
        return np.asarray(100 - early - self._steady_fall * seconds / DURATION_SECONDS)
