"""Whether a control shows the same shift as patients' results. It may do so and still pass."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from msgspec import Struct

from hemogate.pipelines.analytes import ANALYTES

# Each index as a product of other values, with their powers.
_FORMULAS = {
    "mchc": {"hgb": 1, "hct": -1},
    "mch": {"hgb": 1, "rbc": -1},
    "mcv": {"hct": 1, "rbc": -1},
    "hct": {"mcv": 1, "rbc": 1},
}


class Bias(Struct, frozen=True, array_like=True):
    """A control shows the shift if this analyte is `percent` from its target, or further in that direction."""

    analyte: str
    percent: float
    # The shift is relative to the value calculated from the other analytes, and not to the target.
    by_arithmetic: bool = False


def shown_by(
    biases: Sequence[Bias], values: Mapping[str, float], targets: Mapping[str, float]
) -> Iterator[str]:
    """A sentence for each of the `biases` that these values show."""
    ratios = {
        name: values[name] / target for name, target in targets.items() if min(target, values[name]) > 0
    }
    for bias in biases:
        sent, derived = ratios.get(bias.analyte), _derived(bias.analyte, ratios)
        ratio = (sent and derived and sent / derived) if bias.by_arithmetic else sent or derived
        if ratio and (percent := 100 * (ratio - 1)) / bias.percent >= 1:
            yield f"{ANALYTES[bias.analyte].label} reads {abs(percent):.1f}% {'high' if percent > 0 else 'low'}"


def _derived(name: str, ratios: Mapping[str, float]) -> float | None:
    formula = _FORMULAS.get(name)
    if formula and formula.keys() <= ratios.keys():
        return prod(ratios[part] ** power for part, power in formula.items())
    return None
