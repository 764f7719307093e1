"""The `[report]` settings."""

import json
from collections.abc import Collection
from datetime import time
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from hemogate.gateway.store.settings import RetentionSettings
from hemogate.pipelines.interface import Section


def _in_order(shifts: dict[str, time]) -> dict[str, time]:
    if zoned := [name for name, start in shifts.items() if start.tzinfo]:
        raise ValueError(f'give the start of {zoned[0]} as a time on the site\'s clock, such as "07:00"')
    if len(set(shifts.values())) < len(shifts):
        raise ValueError("two shifts start at the same time")
    return dict(sorted(shifts.items(), key=lambda shift: shift[1]))


# When each shift starts. It lasts until the next one does.
Shifts = Annotated[dict[str, time], Field(min_length=1, max_length=24), AfterValidator(_in_order)]


class ReportSettings(Section):
    shifts: Shifts = {"day": time(7), "evening": time(15), "night": time(23)}
    # Without them, the dialysis unit has the laboratory's.
    dialysis_shifts: Shifts | None = None
    # The time within which a critical value should be called.
    call_minutes: float = Field(30, gt=0, le=24 * 60)


class ReportingSite(Section):
    """All that a report needs of the settings. A gateway leaves it in its store, for the command line."""

    name: str
    timezone: ZoneInfo | None
    report: ReportSettings
    retention: RetentionSettings

    def over(self, noted: str | None, said: Collection[str]) -> "ReportingSite":
        """These settings, completed from what the gateway `noted`. `said` names the site's fields that were set."""
        if noted is None:
            return self
        own = self.model_dump(mode="json", exclude_unset=True)
        site = json.loads(noted) | {name: own[name] for name in said if name in own}
        for section in ("report", "retention"):
            site[section] |= own[section]
        return ReportingSite.model_validate(site)
