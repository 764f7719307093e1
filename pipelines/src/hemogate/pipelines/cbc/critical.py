"""Critical values: results that someone has to be told at once, whatever any model says."""

from collections.abc import Iterable
from functools import lru_cache
from math import inf
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.checks import Checked
from hemogate.pipelines.cbc.data_files import AnalyteName, ByAnalyte
from hemogate.pipelines.cbc.groups import ADULT_YEARS, AgeBands, Band, Group, Patient, members
from hemogate.pipelines.flags import Flag

_A_WEEK_HOURS = 168


class CriticalRow(Group):
    """The limits that it names take the place of earlier rows', for its group."""

    low: ByAnalyte = Field(default_factory=dict)
    high: ByAnalyte = Field(default_factory=dict)
    # For this long after a call, a value that is no worse needs no other.
    repeat_hours: dict[AnalyteName, Annotated[float, Field(ge=0, le=_A_WEEK_HOURS)]] = Field(
        default_factory=dict
    )

    @field_validator("repeat_hours", mode="before")
    @classmethod
    def _by_analyte(cls, hours: Any) -> Any:
        if not isinstance(hours, dict):
            raise ValueError("give the hours for each analyte, as { plt = 24 }")
        return hours

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.low or self.high or self.repeat_hours):
            raise ValueError("a row needs `low`, `high` or `repeat_hours`")
        return self


class CriticalLimits(NamedTuple):
    """One patient's. A value at a limit is not critical."""

    low: dict[str, float]
    high: dict[str, float]
    repeat_hours: dict[str, float]

    def flags(self, checked: Checked) -> list[Flag]:
        get = checked.trusted.get
        flags = []
        for name, limit in self.low.items():
            if (value := get(name, limit)) < limit:
                flags.append(_flag(name, "low", value, limit))
        for name, limit in self.high.items():
            if (value := get(name, limit)) > limit:
                flags.append(_flag(name, "high", value, limit))
        for name, side in checked.off_scale.items():
            if (passed := (self.low if side == "low" else self.high).get(name)) is not None:
                flags.append(_flag(name, side, None, passed))
        return flags


class CriticalTable:
    def __init__(self, rows: Iterable[CriticalRow]) -> None:
        self._rows = list(rows)
        self._bands = AgeBands(self._rows)
        self._of_band = lru_cache(maxsize=4096)(self._strictest)
        self.of = lru_cache(maxsize=4096)(self._of_patient)

    def _of_patient(self, patient: Patient) -> CriticalLimits:
        return self._of_band(self._bands.key(patient))

    def check(self) -> None:
        """Raises a ValueError for limits that would make every value of some patients critical."""
        limited = {name for row in self._rows for name in (*row.low, *row.high)}
        if idle := {name for row in self._rows for name in row.repeat_hours} - limited:
            raise ValueError(f"`repeat_hours` names {min(idle)}, which has no critical limit")
        for ward in {None, *(ward for row in self._rows for ward in row.ward)}:
            for patient in members((self._bands.starts, None, ward), ()):
                low, high, _ = self._in_order(patient)
                if crossed := [name for name in low if low[name] >= high.get(name, inf)]:
                    name = crossed[0]
                    raise ValueError(
                        f"the low critical limit of {name}, {low[name]:g}, is not below its high one, {high[name]:g}"
                    )

    def _strictest(self, band: Band) -> CriticalLimits:
        """An unknown age gets both the limits for everybody and those for adults."""
        limits = list(map(self._in_order, members(band, (None, ADULT_YEARS))))
        low, high, hours = (
            dict.fromkeys(name for table in tables for name in table) for tables in zip(*limits, strict=True)
        )
        return CriticalLimits(
            {name: max(each.low.get(name, -inf) for each in limits) for name in low},
            {name: min(each.high.get(name, inf) for each in limits) for name in high},
            {name: min(each.repeat_hours.get(name, 0) for each in limits) for name in hours},
        )

    def _in_order(self, patient: Patient) -> CriticalLimits:
        """A row with no `age_below` was written with adults in mind, so it loosens no limit for the young."""
        limits, by_age = CriticalLimits({}, {}, {}), CriticalLimits({}, {}, {})
        for row in (row for row in self._rows if row.includes(patient)):
            if row.age_below:
                by_age.low.update(row.low)
                by_age.high.update(row.high)
            limits.low.update(
                {name: max(limit, by_age.low.get(name, limit)) for name, limit in row.low.items()}
            )
            limits.high.update(
                {name: min(limit, by_age.high.get(name, limit)) for name, limit in row.high.items()}
            )
            limits.repeat_hours.update(row.repeat_hours)
        return limits


def _flag(name: str, side: str, value: float | None, limit: float) -> Flag:
    analyte = ANALYTES[name]
    reading = "is off the scale, and may be" if value is None else f"{value:g} {analyte.unit} is"
    message = f"{analyte.label} {reading} {'below' if side == 'low' else 'above'} {limit:g}"
    return Flag(f"critical.{name}.{side}", message, "review", name, value, limit)
