"""One count against all of its patient's limits: critical values, earlier calls, ranges and rules."""

from collections.abc import Iterator
from math import inf

from hemogate.pipelines.ages import time_in_words
from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.checks import Checked, with_derived
from hemogate.pipelines.cbc.conditions import Count
from hemogate.pipelines.cbc.critical import CriticalLimits, CriticalTable
from hemogate.pipelines.cbc.groups import Patient
from hemogate.pipelines.cbc.history import Called, History, Visit
from hemogate.pipelines.cbc.patient import AGE_IN_DOUBT
from hemogate.pipelines.cbc.ranges import ReferenceRanges, analyzers_ranges
from hemogate.pipelines.cbc.rules import Findings, Rules
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.specimens.record import Assessment, Values


class Judge:
    # All that it reads of the settings. Of these, the pipeline itself reads only `rules.look_back_days`.
    SETTINGS = frozenset({
        "critical_low", "critical_high", "newborn_critical_low", "newborn_critical_high", "critical", "ranges", "rules",
    })  # fmt: skip

    def __init__(self, settings: CbcSettings) -> None:
        self._book = settings.rules
        self._critical = CriticalTable(settings.critical_rows)
        self._ranges = ReferenceRanges(settings.ranges)
        self.rules = Rules(settings.rules)

    def run(
        self, count: Count, checked: Checked, history: History | None, *, ranges: bool = True
    ) -> Findings:
        """The flags are the critical values, then the checks' and then the rules'."""
        return self.conclude(self.rules.apply(count, checked, history), count, checked, history, ranges)

    def conclude(
        self, found: Findings, count: Count, checked: Checked, history: History | None, ranges: bool
    ) -> Findings:
        """Add the rest to what the rules have `found`."""
        limits = self._critical.of(count.patient)
        criticals = limits.flags(checked)
        for flag in found.flags:
            if flag.code in self.rules.learnable and self._is_near_critical(flag, limits):
                flag.required = True
        if criticals and history:
            found.flags += list(self._earlier_calls(criticals, found.flags, limits, count, history))
        if count.patient.doubt:
            found.flags.insert(0, Flag(AGE_IN_DOUBT, count.patient.doubt, "review"))
        found.flags = criticals + checked.flags + found.flags
        if ranges:
            found.ranges = self._ranges.of(count.patient, checked.values, analyzers_ranges(count.cbc))
        return found

    def entered(self, specimen_id: str, patient: Patient, values: Values) -> Assessment:
        """The critical values among those that a person reports for a tube, and their ranges."""
        criticals = self._critical.of(patient).flags(with_derived(values))
        return Assessment(criticals, values, ranges=self._ranges.of(patient, values))

    def _is_near_critical(self, flag: Flag, limits: CriticalLimits) -> bool:
        name, value = flag.analyte or "", flag.value or 0
        near, low, high = self._book.near_critical_of(name), limits.low.get(name), limits.high.get(name)
        return (low is not None and value < low + near.around(low)) or (
            high is not None and value > high - near.around(high)
        )

    def _earlier_calls(
        self,
        criticals: list[Flag],
        others: list[Flag],
        limits: CriticalLimits,
        count: Count,
        history: History,
    ) -> Iterator[Flag]:
        """A note on the latest call about each. With `repeat_hours`, that call may cover this value too."""
        calls = history.calls_before(count.specimen_id, count.at, self._book.look_back_days * 86400)
        for flag in criticals:
            if (call := next((each for each in calls if flag.code in each.values), None)) is None:
                continue
            name, told, hours = flag.analyte or "", call.values[flag.code], (count.at - call.at) / 3600
            flag.called_before = (
                hours < limits.repeat_hours.get(name, 0)
                # On another ward, other people look after the patient.
                and (call.ward or "").casefold() == (count.patient.ward or "").casefold()
                # After a failed delta check, the patient has changed or the blood is another person's.
                and not any(each.is_of_history for each in others)
                and self._is_unchanged(flag, call, history.visits_before(count.specimen_id, count.at, inf))
            )
            message = (
                f"{ANALYTES[name].label} {'off the scale' if told is None else format(told, 'g')} in a tube "
                f"{time_in_words(hours)} earlier was called by {call.by} to {call.told or 'an unnamed person'}"
            )
            if flag.called_before:
                message += f". By the site's policy, {ANALYTES[name].label} needs no new call"
            yield Flag(flag.code.replace("critical.", "called."), message, "note", name, told)

    def _is_unchanged(self, flag: Flag, call: Called, visits: list[Visit]) -> bool:
        """Whether the value that was called still stands, has been critical ever since, and has got no worse."""
        name, known = flag.analyte or "", [call.values[flag.code]]
        since = [visit for visit in visits if visit.at >= call.at]
        if not any(visit.specimen_id == call.specimen_id and name in visit.critical for visit in since):
            return False
        for visit in since:
            values = visit.named()
            # The history keeps no values of some analytes. For those, any tube may have shown a recovery.
            if name not in visit.critical and values.get(name, 0) is not None:
                return False
            known += filter(None, [values.get(name)])
        low = flag.code.endswith(".low")
        return flag.value is not None and not any(
            value is None or self._book.is_worse(name, value, flag.value, low=low) for value in known
        )
