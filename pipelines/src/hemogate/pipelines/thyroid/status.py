"""Thyroid status from TSH, free T4 and T3. Low and high describe the gland, so a low status has a high TSH."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from hemogate.pipelines.numbers import Measured
from hemogate.pipelines.thyroid.settings import Ranges

Level = Literal["low", "normal", "high"]
StatusName = Literal["low", "normal", "high", "subclinical", "discordant", "undetermined"]


class Status(NamedTuple):
    status: StatusName
    message: str
    direction: Literal["low", "high"] | None = None


_PATTERNS: dict[tuple[Level, Level], Status] = {
    ("normal", "normal"): Status("normal", "TSH and free T4 are in range"),
    ("high", "low"): Status("low", "TSH is high and free T4 is low, as in hypothyroidism", "low"),
    ("low", "high"): Status("high", "TSH is low and free T4 is high, as in hyperthyroidism", "high"),
    ("high", "normal"): Status("subclinical", "TSH is high and free T4 is in range", "low"),
    ("low", "normal"): Status("subclinical", "TSH is low and free T4 is in range", "high"),
}


def level_of(reading: Measured | None, ends: tuple[float, float]) -> Level | None:
    """None without a result, and for one such as `<1` that could lie on either side of a limit."""
    if reading is None:
        return None
    if reading.bound == "<":
        return "low" if reading.value <= ends[0] else None
    if reading.bound == ">":
        return "high" if reading.value >= ends[1] else None
    return "low" if reading.value < ends[0] else "high" if reading.value > ends[1] else "normal"


def levels_of(readings: Mapping[str, Measured | None], ranges: Ranges) -> dict[str, Level | None]:
    """The level of each test that has a range and was ordered."""
    limits = {"tsh": ranges.tsh, "ft4": ranges.ft4, "ft3": ranges.ft3, "t3": ranges.t3}
    return {name: level_of(readings[name], ends) for name, ends in limits.items() if name in readings}


def status_of(levels: Mapping[str, Level | None]) -> Status:
    tsh, ft4 = levels.get("tsh"), levels.get("ft4")
    if tsh is None:
        return Status("undetermined", "There is no TSH result that can be placed in its range")
    # Total T3 follows the binding proteins too, so it counts only where there is no free T3.
    t3 = "ft3" if levels.get("ft3") or "t3" not in levels else "t3"
    if tsh == "low" and ft4 != "high" and t3 in levels:
        label = "free T3" if t3 == "ft3" else "T3"
        if levels[t3] == "high":
            return Status("high", f"TSH is low and {label} is high, as in hyperthyroidism", "high")
        if levels[t3] is None and ft4 == "normal":
            return Status("undetermined", f"TSH is low, and the status needs the {label} result")
    if tsh == "normal" and levels.get(t3) == "high":
        return Status("discordant", "TSH is in range and T3 is high, which do not agree")
    if ft4 is not None:
        disagreeing = f"TSH is {tsh} and free T4 is {ft4}, which do not agree"
        return _PATTERNS.get((tsh, ft4)) or Status("discordant", disagreeing)
    if tsh == "normal" and "ft4" not in levels:
        return Status("normal", "TSH is in range; free T4 was not measured")
    return Status("undetermined", f"TSH is {tsh}, and the status needs a free T4 result")


def unless_reassuring(status: Status, against: str) -> Status:
    """Replace `normal` and `subclinical`, which would suggest that nothing is urgent, with `undetermined`.

    `against` gives the reason.
    """
    if status.status not in ("normal", "subclinical"):
        return status
    return Status("undetermined", f"{status.message}, but {against}", status.direction)
