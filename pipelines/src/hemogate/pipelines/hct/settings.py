"""The `[hct]` settings."""

from pydantic import Field

from hemogate.pipelines.interface import Section


class HctSettings(Section):
    # A reference is paired with the nearest frame within this time.
    pairing_seconds: float = Field(60, gt=0)
    refit_after: int = Field(20, ge=1)
