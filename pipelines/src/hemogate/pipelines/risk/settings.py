"""The `[risk]` settings."""

from pydantic import Field

from hemogate.pipelines.interface import Section


class RiskSettings(Section):
    """The paper's literal preprocessing is `log_counts = false` with `end_quantile = 0`."""

    # The running statistics weigh about this many of the latest results.
    memory: int = Field(50_000, ge=100)
    warm_up: int = Field(200, ge=10)
    log_counts: bool = True
    end_quantile: float = Field(0.001, ge=0, le=0.1)
    elimination_sd: float = Field(1.0, ge=0)
    per_interval: int = Field(300, ge=10, le=10_000)
    min_age_years: float = 18
    refit_after: int = Field(1000, ge=1)
