"""The `[cbc]` settings."""

from pydantic import Field, ValidationInfo, field_validator

from hemogate.pipelines.cbc.analytes import ANALYTES
from hemogate.pipelines.interface import Section

Limits = dict[str, float]


class CbcSettings(Section):
    """Critical limits are in the contract's units. A site's entries add to the defaults or replace them."""

    critical_low: Limits = {"hgb": 7, "hct": 20, "plt": 20, "wbc": 2, "neut_abs": 0.5}
    critical_high: Limits = {"hgb": 20, "hct": 60, "plt": 1000, "wbc": 30}
    newborn_critical_high: Limits = {"hgb": 22, "hct": 65, "wbc": 40}
    # Red-cell indices may differ by this share from what the other values imply.
    arithmetic_tolerance: float = Field(0.15, gt=0, lt=1)

    @field_validator("critical_low", "critical_high", "newborn_critical_high")
    @classmethod
    def _over_defaults(cls, limits: Limits, info: ValidationInfo) -> Limits:
        for name, limit in limits.items():
            if name not in ANALYTES:
                raise ValueError(f"{name!r} is not an analyte")
            analyte = ANALYTES[name]
            if not analyte.lowest <= limit <= analyte.highest:
                raise ValueError(f"{limit:g} is not a possible {analyte.label} in {analyte.unit}")
        return {**cls.model_fields[str(info.field_name)].default, **limits}
