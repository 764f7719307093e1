"""The `[thyroid]` settings."""

from pydantic import Field, field_validator

from hemogate.pipelines.interface import Section


class Ranges(Section):
    """Reference ranges from an age on: TSH in mIU/L, free T4 in ng/dL."""

    from_age_years: float = Field(0, ge=0)
    tsh: tuple[float, float]
    ft4: tuple[float, float]

    @field_validator("tsh", "ft4")
    @classmethod
    def _ascending(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if not 0 < ends[0] < ends[1]:
            raise ValueError("a range is [low, high], with 0 < low < high")
        return ends

    @field_validator("ft4")
    @classmethod
    def _conventional(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if ends[1] > 8:
            raise ValueError("the range is in ng/dL; divide pmol/L by 12.87")
        return ends


class ThyroidSettings(Section):
    ranges: list[Ranges] = Field([Ranges(from_age_years=12, tsh=(0.4, 4.5), ft4=(0.6, 1.6))], min_length=1)
    # The held-out R² of log TSH that a model needs before its estimates are published.
    min_r2: float = Field(0.05, gt=0, lt=1)
    refit_after: int = Field(250, ge=1)

    def ranges_at(self, age_years: float | None) -> Ranges | None:
        """An unknown age counts as adult. A child younger than every entry has no ranges."""
        age = 40 if age_years is None else age_years
        fitting = [each for each in self.ranges if each.from_age_years <= age]
        return max(fitting, key=lambda each: each.from_age_years, default=None)
