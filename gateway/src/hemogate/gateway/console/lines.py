"""The dialysis lines in treatment: whether their last reading is current, and how urgent each is."""

import sqlite3
from dataclasses import dataclass
from typing import Literal

from hemogate.gateway.console.formats import natural_order
from hemogate.gateway.store import treatments
from hemogate.pipelines.hct.alarms import PATIENT_ALARMS
from hemogate.pipelines.hct.clock import LAG_SLACK_SECONDS, age_seconds
from hemogate.pipelines.hct.records import Treatment

# An alarm about the patient, or about the monitoring.
Urgency = Literal["patient", "technical"]


def _urgency(alarms: list[str]) -> Urgency | None:
    return "patient" if set(alarms) & set(PATIENT_ALARMS) else "technical" if alarms else None


@dataclass(frozen=True)
class Line:
    treatment: Treatment
    # No frame has arrived lately.
    silent: bool
    # By how many seconds those that arrive are old, or 0.
    behind: float
    # The alarms that nobody has acknowledged, and those of them that are not paused.
    unanswered: list[str]
    sounding: list[str]

    @property
    def name(self) -> str:
        return self.treatment.line

    @property
    def live(self) -> bool:
        return self.treatment.open and self.treatment.frames > 0 and not (self.silent or self.behind)

    @property
    def urgency(self) -> Urgency | None:
        unmonitored = self.treatment.open and (self.silent or self.behind)
        return _urgency(self.treatment.alarms) or ("technical" if unmonitored else None)

    @property
    def alarmed(self) -> bool:
        return self.urgency is not None

    @property
    def tone(self) -> Urgency | None:
        return _urgency(self.sounding)

    @property
    def escalated(self) -> bool:
        return any(each.escalated for each in self.treatment.attention.values())

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """Sorts the most urgent first."""
        return self.urgency != "patient", not self.alarmed, not self.unanswered


def judge(treatment: Treatment, now: float, silence_seconds: float) -> Line:
    """A frame from a backlog is not current just because it has arrived."""
    heard_at = treatment.heard_at if treatment.frames else treatment.expected_at
    late = age_seconds(treatment) if treatment.frames else 0
    waiting = {name: each for name, each in treatment.attention.items() if each.acknowledged_by is None}
    return Line(
        treatment,
        silent=abs(now - heard_at) > silence_seconds or "line_silent" in treatment.alarms,
        behind=late if late > silence_seconds + LAG_SLACK_SECONDS else 0,
        unanswered=list(waiting),
        sounding=[name for name, each in waiting.items() if each.paused_until <= now],
    )


def in_treatment(db: sqlite3.Connection, now: float, silence_seconds: float) -> list[Line]:
    """The most urgent first, and otherwise by name."""
    lines = [judge(treatment, now, silence_seconds) for treatment in treatments.in_progress(db)]
    return sorted(lines, key=lambda line: (line.rank, natural_order(line.name)))
