"""A chemistry analyzer: liver and thyroid panels of adults. Every second analyzer reports in SI units."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from hemogate.pipelines.analytes import unit_factor
from hemogate.simulators.events import Event, Scenario, simulated

_EVERY_SECONDS = 30
_HISTORY = 300
_TSH_LIMITS = 0.01, 100
_SI_UNITS = {"alb": "g/l", "tbil": "umol/l", "t3": "nmol/l", "t4": "nmol/l", "ft3": "pmol/l", "ft4": "pmol/l"}
# Each test's median, the slope of its logarithm on thyroid activity, and the SD of its logarithm.
_TESTS = {
    "tsh": (1.5, -1.0, 0.45),
    "ft4": (1.0, 0.2, 0.1),
    "ft3": (3.2, 0.13, 0.1),
    "t4": (7.7, 0.17, 0.16),
    "t3": (114, 0.14, 0.17),
    "alt": (21, 0, 0.45),
    "ast": (24, 0, 0.3),
    "alb": (4.3, 0, 0.08),
    "ggt": (20, 0, 0.6),
    "alp": (70, 0, 0.35),
    "tbil": (0.7, 0, 0.35),
}


def _panel(scenario: Scenario, sample: str, device: int, offset: float, random: np.random.Generator) -> Event:
    activity = float(np.clip(random.normal(0, 2.8 if random.random() < 0.2 else 0.35), -4.5, 6))
    units = _SI_UNITS if device % 2 else {}
    values: dict[str, Any] = {}
    for name, (median, slope, scatter) in _TESTS.items():
        value = median * np.exp(random.normal(slope * activity, scatter))
        factor = unit_factor(name, units.get(name, "")) or 1
        values[name] = float(f"{value / factor:.3g}")
    if not _TSH_LIMITS[0] <= values["tsh"] <= _TSH_LIMITS[1]:
        values["tsh"] = f"<{_TSH_LIMITS[0]}" if values["tsh"] < 1 else f">{_TSH_LIMITS[1]}"
    if scenario.faults and offset >= 0:
        fault = random.integers(30)
        if fault == 0:
            values["ft4"] = "----"
        elif fault == 1:
            del values["tsh"]
        elif fault == 2:
            units = {}
    return simulated(
        "chemistry", f"chemistry-{device + 1}", offset,
        sample_id=f"C{scenario.seed}-{sample}", patient_id=f"CP{scenario.seed}-{sample}",
        measured_at=scenario.time(offset), age_years=int(random.integers(18, 90)), sex="FM"[random.integers(2)],
        values=values, units=units,
    )  # fmt: skip


def traffic(scenario: Scenario) -> Iterator[Event]:
    random = np.random.default_rng(scenario.seed)
    for number in count():
        offset = number * _EVERY_SECONDS / scenario.devices
        yield _panel(scenario, str(number + 1), number % scenario.devices, offset, random)


def history(scenario: Scenario) -> Iterator[Event]:
    random = np.random.default_rng([scenario.seed, 1])
    return (_panel(scenario, f"H{past}", 0, -past * 600, random) for past in range(_HISTORY, 0, -1))
