"""The dialysis lines in treatment, and whether what they last said still holds."""

import sqlite3
from dataclasses import dataclass

from hemogate.gateway.console.formats import natural_order
from hemogate.gateway.store.storage import SqliteStorage
from hemogate.pipelines.hct.records import PLANS, TREATMENTS, Treatment, open_treatments, treatment_key
from hemogate.pipelines.state import State

# A frame may have been measured this much earlier than its arrival allows, since clocks differ. One that
# is older comes from a backlog, and arriving just now does not make it current.
CLOCK_SLACK_SECONDS = 60


@dataclass(frozen=True)
class Line:
    treatment: Treatment
    # No frame has arrived lately, or those that arrive are old.
    silent: bool
    behind: bool

    @property
    def name(self) -> str:
        return self.treatment.line

    @property
    def live(self) -> bool:
        return self.treatment.open and not (self.silent or self.behind)

    @property
    def alarmed(self) -> bool:
        return self.treatment.open and (bool(self.treatment.alarms) or not self.live)


def judge(treatment: Treatment, now: float, silence_seconds: float) -> Line:
    return Line(
        treatment,
        silent=abs(now - treatment.heard_at) > silence_seconds or "line_silent" in treatment.alarms,
        behind=now - treatment.last_at > silence_seconds + CLOCK_SLACK_SECONDS,
    )


def in_treatment(db: sqlite3.Connection, now: float, silence_seconds: float) -> list[Line]:
    treatments = sorted(open_treatments(State(SqliteStorage(db))), key=lambda each: natural_order(each.line))
    return [judge(treatment, now, silence_seconds) for treatment in treatments]


def find(db: sqlite3.Connection, treatment_id: str, line: str) -> Treatment | None:
    """Open or not. With no line named, it is the treatment's latest."""
    state = State(SqliteStorage(db))
    if not line and (plan := state.get(PLANS, treatment_id)) and plan.lines:
        line = plan.lines[-1]
    return state.get(TREATMENTS, treatment_key(line, treatment_id))
