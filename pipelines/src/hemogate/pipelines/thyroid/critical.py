"""Extreme thyroid results, which someone has to be told at once. They need no range, status or model."""

from collections.abc import Iterator, Mapping

from hemogate.pipelines.analytes import CHEMISTRY
from hemogate.pipelines.cbc.patient import AGE_IN_DOUBT
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.numbers import Measured
from hemogate.pipelines.thyroid.messages import Panel
from hemogate.pipelines.thyroid.settings import Group, Hormone, Limits

# With TSH below this, an implausibly high hormone result may be real.
_SUPPRESSED_TSH = 0.1
_WHOSE = {
    "first_days": "under 3 days old",
    "infant": "under 3 years old",
    "pregnancy": "pregnant",
    "general": "older",
}


def strictest_limits(groups: Mapping[Group, Limits]) -> tuple[dict[Hormone, float], dict[Hormone, float]]:
    """The low limits and the high ones."""
    lows: dict[Hormone, float] = {}
    highs: dict[Hormone, float] = {}
    for limits in groups.values():
        lows |= {name: max(limit, lows.get(name, limit)) for name, limit in limits.low.items()}
        highs |= {name: min(limit, highs.get(name, limit)) for name, limit in limits.high.items()}
    return lows, highs


def is_suppressed(tsh: Measured | None) -> bool:
    return tsh is not None and (tsh.value < _SUPPRESSED_TSH or tsh == (_SUPPRESSED_TSH, "<"))


def critical_flags(panel: Panel, groups: Mapping[Group, Limits]) -> list[Flag]:
    """The panel's critical flags, by the strictest limits among the groups that the patient may be in."""
    lows, highs = strictest_limits(groups)
    whose = "" if list(groups) == ["general"] else f" ({' or '.join(_WHOSE[each] for each in groups)})"
    return [*_beyond(panel, "low", lows, whose), *_beyond(panel, "high", highs, whose)]


def critical_for_infants(panel: Panel, limits: Mapping[Group, Limits], criticals: list[Flag]) -> list[Flag]:
    """For a patient of unknown age: a review for each result, besides `criticals`, that is critical in an infant."""
    known = {flag.code for flag in criticals}
    lows, highs = strictest_limits({"first_days": limits["first_days"], "infant": limits["infant"]})
    return [
        Flag(
            AGE_IN_DOUBT,
            f"No age is known, and this is critical in an infant: {flag.message}",
            "review",
            flag.analyte,
        )
        for flag in (*_beyond(panel, "low", lows, ""), *_beyond(panel, "high", highs, ""))
        if flag.code not in known
    ]


def _beyond(panel: Panel, side: str, limits: Mapping[Hormone, float], whose: str) -> Iterator[Flag]:
    sign, word = ("<", "below") if side == "low" else (">", "above")

    def exceeds(reading: Measured, limit: float) -> bool:
        """A result off the assay's scale on this side may lie beyond any limit."""
        if reading.bound == sign:
            return True
        return reading.value < limit if side == "low" else reading.value > limit

    suppressed = is_suppressed(panel.readings.get("tsh"))
    for name, limit in limits.items():
        analyte, value = CHEMISTRY[name], None
        if (reading := panel.readings.get(name)) and exceeds(reading, limit):
            verb = "is" if exceeds(Measured(reading.value), limit) or reading.value == limit else "may be"
            text, value = f"{reading.bound}{reading.value:g} {analyte.unit} {verb}", reading.value
        elif any(
            all(
                exceeds(each, limit) for each in (meanings[:1] if suppressed and side == "high" else meanings)
            )
            for meanings in panel.in_doubt.get(name, ())
        ):
            text = "has no usable result, and may be"
        else:
            continue
        message = f"{analyte.label} {text} {word} {limit:g}{whose}"
        yield Flag(f"critical.{name}.{side}", message, "review", name, value, limit)
