"""A dialysis line: visible absorbance frames of blood whose hematocrit rises with ultrafiltration."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from hemogate.simulators.events import Event, Scenario, simulated

START_NM, STEP_NM, CHANNELS = 450.0, 1.05, 287
_GRID_NM = START_NM + STEP_NM * np.arange(CHANNELS)
_TREATMENT_SECONDS = 4 * 3600
_REFERENCE_EVERY_SECONDS = 1800


def _band(centre_nm: float, width_nm: float) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    return np.asarray(np.exp(-0.5 * ((_GRID_NM - centre_nm) / width_nm) ** 2))


_OXY = 2 * _band(430, 35) + _band(542, 14) + _band(577, 10) + 0.02
_DEOXY = 2 * _band(435, 30) + _band(556, 24) + 0.1


def _frame(
    scenario: Scenario, line: int, treatment: str, offset: float, hct: float, random: np.random.Generator
) -> Iterator[Event]:
    share, saturation = hct / 100, random.uniform(0.9, 0.98)
    absorbance = 3 * share * (saturation * _OXY + (1 - saturation) * _DEOXY) + 4 * share * (1 - share) ** 2
    yield simulated(
        "spectrum", f"line-{line + 1}", offset,
        treatment_id=treatment, measured_at=scenario.time(offset),
        start_nm=START_NM, step_nm=STEP_NM,
        absorbance=random.normal(absorbance, 0.004).round(4).tolist(),
    )  # fmt: skip
    if offset % _REFERENCE_EVERY_SECONDS == 0:
        yield simulated(
            "hct-reference", f"line-{line + 1}", offset,
            treatment_id=treatment, drawn_at=scenario.time(offset),
            hct=round(random.normal(hct, 0.3), 1),
        )  # fmt: skip


def traffic(scenario: Scenario) -> Iterator[Event]:
    random = np.random.default_rng(scenario.seed)
    for session in count():
        baselines = random.normal(32, 3, scenario.devices)
        for second in range(_TREATMENT_SECONDS):
            for line, baseline in enumerate(baselines):
                hct = baseline / (1 - 0.1 * second / _TREATMENT_SECONDS)
                treatment = f"T{scenario.seed}-{session}-{line + 1}"
                yield from _frame(
                    scenario, line, treatment, session * _TREATMENT_SECONDS + second, hct, random
                )


def history(scenario: Scenario) -> Iterator[Event]:
    random = np.random.default_rng([scenario.seed, 1])
    for past in range(60, 0, -1):
        offset = -past * _TREATMENT_SECONDS
        yield from _frame(scenario, 0, f"H{scenario.seed}-{past}", offset, random.uniform(22, 46), random)
