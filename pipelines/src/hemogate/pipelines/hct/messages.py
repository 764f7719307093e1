"""The `spectrum` and `hct-reference` payloads."""

from datetime import datetime
from typing import Annotated

import numpy as np
from msgspec import Meta

from hemogate.pipelines.messages import Identifier, Message
from hemogate.pipelines.numerics import Floats

Channels = Annotated[list[float], Meta(min_length=2, max_length=8192)]


class Spectrum(Message, kw_only=True):
    kind = "spectrum"

    treatment_id: Identifier
    measured_at: datetime
    absorbance: Channels
    start_nm: float | None = None
    step_nm: Annotated[float, Meta(gt=0)] | None = None
    wavelengths_nm: Channels | None = None

    def __post_init__(self) -> None:
        if self.wavelengths_nm is None and (self.start_nm is None or self.step_nm is None):
            raise ValueError("give `start_nm` and `step_nm`, or `wavelengths_nm`")
        if self.wavelengths_nm is not None and len(self.wavelengths_nm) != len(self.absorbance):
            raise ValueError("`wavelengths_nm` and `absorbance` differ in length")

    @property
    def ref(self) -> str:
        return self.treatment_id

    @property
    def time(self) -> datetime:
        return self.measured_at

    def grid_nm(self) -> Floats:
        if self.wavelengths_nm is not None:
            return np.array(self.wavelengths_nm)
        assert self.start_nm is not None and self.step_nm is not None
        return self.start_nm + self.step_nm * np.arange(len(self.absorbance), dtype=float)


class HctReference(Message, kw_only=True):
    kind = "hct-reference"

    treatment_id: Identifier
    drawn_at: datetime
    hct: Annotated[float, Meta(ge=5, le=75)]

    @property
    def ref(self) -> str:
        return self.treatment_id

    @property
    def time(self) -> datetime:
        return self.drawn_at
