"""The `[refit]` settings. How much new data makes a refit due is set per model, as `refit_after`."""

from importlib.util import find_spec

from pydantic import Field, field_validator

from hemogate.pipelines.interface import Section


class RefitSettings(Section):
    enabled: bool = True
    # Any new example makes a refit due after this long.
    interval_seconds: float = Field(6 * 3600, gt=0)
    # However fast examples come, one model's refits are this far apart.
    min_gap_seconds: float = Field(20, ge=0)
    timeout_seconds: float = Field(900, gt=0)
    # A failed refit is tried again after this long.
    retry_seconds: float = Field(600, gt=0)
    # For example tls://dask.example.org:8786. The training examples are sent there.
    dask_scheduler: str | None = Field(None, pattern=r"^(tcp|tls)://\S+:\d+$")

    @field_validator("dask_scheduler")
    @classmethod
    def _dask_is_installed(cls, address: str | None) -> str | None:
        if address and not find_spec("distributed"):
            raise ValueError("install hemogate with its `dask` extra")
        return address
