"""The `[refit]` settings. How much new data makes a refit due is set per model, as `refit_after`."""

from pydantic import Field

from hemogate.pipelines.interface import Section


class RefitSettings(Section):
    enabled: bool = True
    # Any new example makes a refit due after this long.
    interval_seconds: float = Field(6 * 3600, gt=0)
    # However fast examples come, one model's refits are this far apart.
    min_gap_seconds: float = Field(20, ge=0)
    timeout_seconds: float = Field(900, gt=0)
