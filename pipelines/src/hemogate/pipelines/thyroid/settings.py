"""The `[thyroid]` settings. docs/thyroid.md gives the source of each default."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from hemogate.pipelines.ages import DAYS_A_YEAR
from hemogate.pipelines.analytes import CHEMISTRY
from hemogate.pipelines.interface import Section

Hormone = Literal["tsh", "ft4", "ft3", "t4", "t3"]
# Under 3 days, under 3 years, pregnant, and everybody else.
Group = Literal["first_days", "infant", "pregnancy", "general"]


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if not 0 < ends[0] < ends[1]:
        raise ValueError("a range is [low, high], with 0 < low < high")
    return ends


Ends = Annotated[tuple[float, float], AfterValidator(_ascending)]


class Ranges(Section):
    """Reference ranges from an age on: TSH in mIU/L, free T4 and T3 in ng/dL, free T3 in pg/mL."""

    from_age_years: float = Field(0, ge=0)
    from_age_days: float = Field(0, ge=0)
    pregnant: bool = False
    tsh: Ends
    ft4: Ends
    ft3: Ends = (2.0, 4.8)
    t3: Ends = (80, 200)

    @field_validator("ft4")
    @classmethod
    def _conventional(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if ends[1] > 8:
            raise ValueError("the range is in ng/dL; divide pmol/L by 12.87")
        return ends

    @field_validator("t3")
    @classmethod
    def _not_molar(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if ends[1] < 10:
            raise ValueError("the range is in ng/dL; multiply nmol/L by 65.1")
        return ends

    @model_validator(mode="after")
    def _one_age(self) -> Self:
        if self.from_age_years and self.from_age_days:
            raise ValueError("give `from_age_years` or `from_age_days`, and not both")
        return self

    @property
    def first_day(self) -> float:
        return self.from_age_days or self.from_age_years * DAYS_A_YEAR


class Limits(Section):
    """A result below `low` or above `high` is critical."""

    low: dict[Hormone, float] = Field(default_factory=dict)
    high: dict[Hormone, float] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for name, limit in (*self.low.items(), *self.high.items()):
            analyte = CHEMISTRY[name]
            if not analyte.lowest <= limit <= analyte.highest:
                raise ValueError(f"{limit:g} is not a possible {analyte.label} in {analyte.unit}")
        for name, limit in self.low.items():
            if limit >= self.high.get(name, limit + 1):
                raise ValueError(f"the low limit of {CHEMISTRY[name].label} must be below its high one")
        return self


_CHILD: dict[str, Any] = {"ft3": (2.0, 6.0), "t3": (105, 245)}
# TSH surges at birth, and changes by the hour for three days. No one range fits those.
_RANGES = [
    Ranges(from_age_days=3, tsh=(0.7, 15.2), ft4=(0.8, 2.8), **_CHILD),
    Ranges(from_age_days=6, tsh=(0.7, 11.0), ft4=(0.8, 2.8), **_CHILD),
    Ranges(from_age_days=30, tsh=(0.7, 11.0), ft4=(0.8, 2.0), **_CHILD),
    Ranges(from_age_days=91, tsh=(0.7, 8.4), ft4=(0.8, 2.0), **_CHILD),
    Ranges(from_age_days=365, tsh=(0.7, 6.0), ft4=(0.8, 1.7), **_CHILD),
    Ranges(from_age_years=6, tsh=(0.6, 4.8), ft4=(0.8, 1.7), **_CHILD),
    Ranges(from_age_years=12, tsh=(0.4, 4.5), ft4=(0.6, 1.6)),
]
_GENERAL = Limits(low={"ft4": 0.3, "t4": 2}, high={"tsh": 100, "ft4": 4, "ft3": 15, "t4": 20, "t3": 500})


def _over(base: Limits, changes: Limits) -> Limits:
    return Limits(low=base.low | changes.low, high=base.high | changes.high)


_CRITICAL: dict[Group, Limits] = {
    "first_days": _over(_GENERAL, Limits(low={"ft4": 0.4, "t4": 3.5}, high={"tsh": 40, "ft4": 6, "t4": 26})),
    "infant": _over(_GENERAL, Limits(low={"ft4": 0.4, "t4": 3.5}, high={"tsh": 20, "t4": 26})),
    "pregnancy": _over(_GENERAL, Limits(high={"tsh": 10, "t4": 26})),
    "general": _GENERAL,
}


class ThyroidSettings(Section):
    ranges: list[Ranges] = Field(_RANGES, min_length=1)
    critical: dict[Group, Limits] = _CRITICAL
    # The held-out R² of log TSH that a model needs before its estimates are published.
    min_r2: float = Field(0.05, gt=0, lt=1)
    refit_after: int = Field(250, ge=1)

    @field_validator("ranges")
    @classmethod
    def _keep_defaults_beside_pregnancy(cls, given: list[Ranges]) -> list[Ranges]:
        return [*_RANGES, *given] if all(band.pregnant for band in given) else given

    @field_validator("critical")
    @classmethod
    def _over_defaults(cls, given: dict[Group, Limits]) -> dict[Group, Limits]:
        return {group: _over(limits, given.get(group, Limits())) for group, limits in _CRITICAL.items()}
