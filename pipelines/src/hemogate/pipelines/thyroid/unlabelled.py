"""Hormone results that came with no unit, and would mean something else in the molar one.

A free T4 of 5 is critically high in ng/dL and low in pmol/L. Only the TSH can tell which is meant.
"""

from collections.abc import Mapping
from math import inf

from hemogate.pipelines.analytes import CHEMISTRY
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.numbers import Measured
from hemogate.pipelines.thyroid.critical import is_suppressed, strictest_limits
from hemogate.pipelines.thyroid.messages import Panel
from hemogate.pipelines.thyroid.settings import Group, Hormone, Limits, Ranges
from hemogate.pipelines.thyroid.status import level_of

# Free T3 is left out: its two units differ by a factor of only 1.5, and never give opposite results.
_MOLAR_UNITS: dict[Hormone, str] = {"ft4": "pmol/L", "t4": "nmol/L", "t3": "nmol/L"}
# In mIU/L. A TSH above this supports a critically low hormone result.
_CLEARLY_HIGH_TSH = 10


def hold_ambiguous(panel: Panel, ranges: Ranges | None, groups: Mapping[Group, Limits]) -> list[Flag]:
    """Hold each result whose unit is in doubt. Returns a critical flag for each of them that may be critical."""
    lows, highs = strictest_limits(groups)
    tsh, criticals = panel.readings.get("tsh"), []
    tsh_level = level_of(tsh, ranges.tsh) if ranges else None
    supported = {
        "high": is_suppressed(tsh),
        "low": tsh is not None and tsh.bound != "<" and tsh.value > _CLEARLY_HIGH_TSH,
    }
    for name, unit in _MOLAR_UNITS.items():
        if name not in panel.unlabelled or (sent := panel.readings.get(name)) is None:
            continue
        analyte = CHEMISTRY[name]
        molar = Measured(sent.value * analyte.factors[unit.lower()], sent.bound)
        if not analyte.lowest <= molar.value <= analyte.highest:
            continue
        limits = lows.get(name, -inf), highs.get(name, inf)
        sent_side, molar_side = _critical_side(sent, limits), _critical_side(molar, limits)
        if sent_side:
            is_critical = is_ambiguous = sent_side != molar_side and not supported[sent_side]
        else:
            ends = getattr(ranges, name, None)
            levels = {level_of(sent, ends), level_of(molar, ends)} if ends else set()
            # A normal TSH fits neither reading, and is usual under treatment. The status is then discordant.
            fitting = ("normal", "low" if molar.value < sent.value else "high")
            is_ambiguous = levels == {"low", "high"} and tsh_level not in fitting
            is_critical = is_ambiguous and molar_side is not None and supported[molar_side]
        number = f"{sent.bound}{sent.value:g}"
        if is_ambiguous:
            panel.hold("unit", name, f"{number} came with no unit, and may be in {analyte.unit} or {unit}")
        if is_critical:
            text = f"{analyte.label} {number} may be critical, depending on its unit. Check the unit at once"
            criticals.append(Flag(f"critical.{name}.unit", text, "review", name))
    return criticals


def _critical_side(reading: Measured, limits: tuple[float, float]) -> str | None:
    """A result off the assay's scale may lie beyond any limit on that side."""
    low, high = limits
    if not low <= reading.value <= high:
        return "low" if reading.value < low else "high"
    if reading.bound == "<" and low > -inf:
        return "low"
    return "high" if reading.bound == ">" and high < inf else None
