"""What the detectors find, a drift alarm, and the operator's message that clears it."""

from datetime import datetime
from math import copysign
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from hemogate.pipelines.messages import Identifier, Message
from hemogate.pipelines.quality.bias import Bias

Detector = Literal[
    "ewma", "bull", "model_error", "mchc_for_mcv", "mchc_for_mch", "arithmetic", "same_patients"
]
METHODS: dict[Detector, str] = {
    "ewma": "EWMA", "bull": "Bull's XB", "mchc_for_mcv": "allowing for MCV", "mchc_for_mch": "allowing for MCH",
    "arithmetic": "against what the other values give", "same_patients": "against the same patients' last results",
}  # fmt: skip


class Finding(Struct, omit_defaults=True):
    """One detector beyond its limit. The model error belongs to no single analyte."""

    detector: Detector
    analyte: str | None = None
    shift_pct: float | None = None
    limit_pct: float | None = None

    def __str__(self) -> str:
        if self.analyte is None:
            return "the analytes agree with each other less than they did"
        return f"{self.analyte.upper()} {self.shift_pct:+.1f}% ({METHODS[self.detector]}, limit {self.limit_pct:.1f}%)"


class Detection(NamedTuple):
    """The detectors beyond their limits, and the earliest position that they put in doubt."""

    findings: list[Finding]
    since: int

    @property
    def biases(self) -> tuple[Bias, ...]:
        """A control shows a finding if it has moved half as far, or as far as the finding's limit."""
        return tuple(
            Bias(each.analyte, copysign(min(abs(shift) / 2, limit), shift), each.detector == "arithmetic")
            for each in self.findings
            if each.analyte and (shift := each.shift_pct) and (limit := each.limit_pct)
        )

    @property
    def advice(self) -> str:
        """MCHC is calculated, so the fault is in one of the values behind it."""
        for each in self.findings:
            if each.detector in ("mchc_for_mcv", "mchc_for_mch") and each.shift_pct:
                same, opposite = ("high", "low") if each.shift_pct > 0 else ("low", "high")
                return f". HGB may read {same}, or else MCV, HCT or RBC {opposite}"
        return ""


class Alarm(Struct):
    """`samples` runs from the last good state to the alarm. It lacks its start unless `samples_complete`."""

    id: str
    analyzer: str
    raised_at: float
    message: str
    findings: list[Finding]
    samples: list[str]
    samples_complete: bool


class DriftClear(Message, kw_only=True):
    """The analyzer was repaired, or with `new_baseline`, its present level is the right one.

    `alarm_id` keeps a page that was left open from clearing a later alarm.
    """

    kind = "drift-clear"
    operator_only = True

    analyzer: Identifier
    author: Identifier
    at: datetime
    alarm_id: Identifier | None = None
    new_baseline: bool = False
    note: Annotated[str, Meta(max_length=1000)] = ""

    def __post_init__(self) -> None:
        if not self.author.strip():
            raise ValueError("`author` must name a person")

    @property
    def ref(self) -> str:
        return self.analyzer

    @property
    def time(self) -> datetime:
        return self.at
