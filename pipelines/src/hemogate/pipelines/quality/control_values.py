"""The values of a control or a background count. Patients' plausibility limits do not apply to them."""

from math import floor, isfinite, log10
from typing import NamedTuple

from hemogate.pipelines.analytes import count_named, unit_factor
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.numbers import read_number

# 12.0 arrives as 12, so a whole number is not taken to be rounded more coarsely than analyzers do.
_COARSEST_STEP = {"rbc": 0.01, "mcv": 1.0, "plt": 1.0, "retic_abs": 1.0}
_USUAL_STEP = 0.1
_MOST_DECIMALS = 6
_LARGEST = 1e9


class ControlValues(NamedTuple):
    """In the analytes' own units. `steps` are what they were rounded to."""

    values: dict[str, float]
    steps: dict[str, float]
    # Analytes that were sent with no number, or in an unknown unit.
    missing: list[str]
    # Those of them that were too high to measure.
    over_range: list[str]


def control_values(cbc: Cbc) -> ControlValues:
    measured = ControlValues({}, {}, [], [])
    units = {count_named(name): unit for name, unit in (cbc.units or {}).items()}
    for label, sent in cbc.values.items():
        if (name := count_named(label)) is None:
            continue
        number = read_number(sent.strip()) if isinstance(sent, str) else sent
        factor = unit_factor(name, unit) if (unit := units.get(name)) else 1.0
        if number is None or factor is None or not isfinite(number) or abs(number) > _LARGEST:
            measured.missing.append(name)
            if isinstance(sent, str) and sent.strip().startswith(("++", ">")):
                measured.over_range.append(name)
            continue
        measured.values[name] = round(number * factor, _MOST_DECIMALS)
        measured.steps[name] = _step(name, number, factor)
    return measured


def _step(name: str, number: float, factor: float) -> float:
    decimals = len(f"{number:.{_MOST_DECIMALS}f}".rstrip("0").partition(".")[2])
    if factor == 1 or number <= 0:
        return min(10.0**-decimals * factor, _COARSEST_STEP.get(name, _USUAL_STEP))
    # In another unit, a result has two digits at least.
    return factor * 10.0 ** min(-decimals, floor(log10(number)) - 1)
