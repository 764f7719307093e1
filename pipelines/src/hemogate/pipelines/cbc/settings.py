"""The `[cbc]` settings."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_serializer, field_validator, model_validator
from pydantic_settings import NoDecode

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.critical import CriticalRow, CriticalTable
from hemogate.pipelines.cbc.data_files import ByAnalyte
from hemogate.pipelines.cbc.extras import CodeList, SiteTests
from hemogate.pipelines.cbc.groups import NEWBORN, Names, in_years
from hemogate.pipelines.cbc.ranges import RangeTable, check_not_always_passed, read_ranges
from hemogate.pipelines.cbc.rulebook import Rulebook, read_rulebook
from hemogate.pipelines.cbc.wards import MIXED_AGE_WARDS, NEWBORN_WARDS, AgeWards
from hemogate.pipelines.interface import Section

_NEWBORN_LOW = {"hgb": 10.0, "hct": 30.0, "plt": 50.0}


class CbcSettings(Section):
    """Critical limits are in each analyte's own unit. A site's entries add to the defaults or replace them."""

    critical_low: ByAnalyte = {"hgb": 7, "hct": 20, "plt": 20, "wbc": 2, "neut_abs": 0.5, "gran_abs": 0.5}
    critical_high: ByAnalyte = {"hgb": 20, "hct": 60, "plt": 1000, "wbc": 30}
    newborn_critical_low: ByAnalyte = Field({}, validate_default=True)
    newborn_critical_high: ByAnalyte = {"hgb": 22, "hct": 65, "wbc": 40}
    # On these wards, a patient of unknown age may be a newborn.
    newborn_wards: Names = NEWBORN_WARDS
    # On these, such a patient may be of any age, and their count is reviewed.
    mixed_age_wards: Names = MIXED_AGE_WARDS
    # Limits for some ages, sexes or wards. They outrank those above, and a later row an earlier one.
    critical: list[CriticalRow] = []
    # A site's reference ranges, or the path of a file of them.
    ranges: Annotated[RangeTable, NoDecode] = {}
    # Red-cell indices may differ by this share from what the other values imply.
    arithmetic_tolerance: float = Field(0.15, gt=0, lt=1)
    # Tests that are no analyte of a count, and need no review. In a name, * stands for any text.
    passed_on: list[str] = []
    ignored: list[str] = []
    # Given as the path of a site's changes to the packaged rules, and read once, with the settings.
    rules: Annotated[Rulebook, NoDecode] = Field(default_factory=read_rulebook)

    @cached_property
    def site_tests(self) -> SiteTests:
        return SiteTests(CodeList(self.passed_on), CodeList(self.ignored))

    @cached_property
    def age_wards(self) -> AgeWards:
        return AgeWards(tuple(self.newborn_wards), tuple(self.mixed_age_wards))

    @property
    def critical_rows(self) -> list[CriticalRow]:
        """Every critical limit, in the order in which they take each other's place."""
        newborns = CriticalRow(
            age_below=in_years(NEWBORN), low=self.newborn_critical_low, high=self.newborn_critical_high
        )
        return [CriticalRow(low=self.critical_low, high=self.critical_high), newborns, *self.critical]

    @field_validator("ranges", mode="before")
    @classmethod
    def _ranges_from_file(cls, ranges: Any) -> Any:
        return read_ranges(Path(ranges)) if isinstance(ranges, str | Path) else ranges

    @field_validator("rules", mode="before")
    @classmethod
    def _from_file(cls, rules: Any) -> Any:
        return read_rulebook(Path(rules)) if isinstance(rules, str | Path) else rules

    @field_serializer("rules")
    def _by_version(self, rules: Rulebook) -> str:
        return f"version {rules.version}"

    @field_validator("critical_low", "critical_high", "newborn_critical_high")
    @classmethod
    def _over_defaults(cls, limits: ByAnalyte, info: ValidationInfo) -> ByAnalyte:
        return {**cls.model_fields[str(info.field_name)].default, **limits}

    @field_validator("newborn_critical_low")
    @classmethod
    def _over_newborn_defaults(cls, limits: ByAnalyte, info: ValidationInfo) -> ByAnalyte:
        """A default never makes a newborn's limit laxer than the site's limit for everybody."""
        general = info.data.get("critical_low", {})
        return {name: max(limit, general.get(name, 0)) for name, limit in _NEWBORN_LOW.items()} | limits

    @field_validator("critical", mode="before")
    @classmethod
    def _are_rows(cls, rows: Any) -> Any:
        if isinstance(rows, dict):
            raise ValueError("head each row [[cbc.critical]], with two brackets")
        return rows

    @model_validator(mode="after")
    def _passes_the_healthy(self) -> Self:
        CriticalTable(rows := self.critical_rows).check()
        for row in rows:
            for name in (*row.low, *row.high):
                check_not_always_passed(name, row.low.get(name), row.high.get(name))
        for name, ranges in self.ranges.items():
            for each in ranges:
                check_not_always_passed(name, each.low, each.high)
        return self

    @model_validator(mode="after")
    def _hides_no_critical_value(self) -> Self:
        for name in (name for row in self.critical_rows for name in (*row.low, *row.high)):
            analyte = ANALYTES[name]
            for key, codes in self.site_tests._asdict().items():
                if any(each in codes for each in (name, analyte.label, *analyte.aliases.split())):
                    raise ValueError(f"{key} covers {analyte.label}, which has a critical limit")
        return self


# The analytes that have a critical limit at every site.
WITH_CRITICAL_LIMIT = frozenset(
    name for side in ("critical_low", "critical_high") for name in CbcSettings.model_fields[side].default
)
