"""Checks each count against both sets of limits, so that a linked group is run twice only if they disagree."""

from collections.abc import Container
from copy import copy

from msgspec import structs

from hemogate.gateway.settings import Settings
from hemogate.pipelines.cbc.checks import Checked
from hemogate.pipelines.cbc.conditions import Count
from hemogate.pipelines.cbc.groups import Patient
from hemogate.pipelines.cbc.history import History
from hemogate.pipelines.cbc.judge import Judge
from hemogate.pipelines.cbc.rules import Findings
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.settings import PipelineSettings
from hemogate.pipelines.specimens.record import Assessment, Values


def differ_only_in_judging(one: Settings, other: Settings) -> bool:
    """Whether the two can give a count different outcomes only if their judges somewhere answer differently."""
    sections = PipelineSettings.model_fields.keys() - {"cbc", "hct", "risk"}
    return (
        one.site.timezone == other.site.timezone
        and one.cbc.rules.look_back_days == other.cbc.rules.look_back_days
        and all(getattr(one, name) == getattr(other, name) for name in sections)
        and all(
            getattr(one.cbc, name) == getattr(other.cbc, name)
            for name in CbcSettings.model_fields.keys() - Judge.SETTINGS
        )
    )


class ComparingJudge(Judge):
    """It answers by its own settings, and notes in `differing` the tubes that the other settings treat differently."""

    def __init__(self, own: CbcSettings, other: CbcSettings) -> None:
        super().__init__(own)
        self._other, self._has_same_rules = Judge(other), own.rules == other.rules
        self.differing: set[str] = set()
        # The sample ids that are run under both settings anyway.
        self.not_compared: Container[str] = ()

    def run(
        self, count: Count, checked: Checked, history: History | None, *, ranges: bool = True
    ) -> Findings:
        if count.cbc.sample_id in self.not_compared:
            return super().run(count, checked, history, ranges=ranges)
        found = self.rules.apply(count, checked, history)
        if self._has_same_rules:
            other = structs.replace(found, flags=list(map(copy, found.flags)))
        else:
            other = self._other.rules.apply(count, checked, history)
            # The list of rules that could not be evaluated changes no decision.
            other.unevaluated = found.unevaluated
            if found.flags and not self._would_ask_a_model_alike(count, found):
                self.differing.add(count.specimen_id)
        found = self.conclude(found, count, checked, history, ranges)
        if self._other.conclude(other, count, checked, history, ranges) != found:
            self.differing.add(count.specimen_id)
        return found

    def _would_ask_a_model_alike(self, count: Count, found: Findings) -> bool:
        own, other = self.rules, self._other.rules
        return own.alarms_of(count.cbc) == other.alarms_of(count.cbc) and all(
            (flag.code in own.learnable) == (flag.code in other.learnable) for flag in found.flags
        )

    def entered(self, specimen_id: str, patient: Patient, values: Values) -> Assessment:
        found = super().entered(specimen_id, patient, values)
        if self._other.entered(specimen_id, patient, values) != found:
            self.differing.add(specimen_id)
        return found
