"""A rule's condition: its keys in the rules file, and whether it holds for a count."""

from functools import cached_property
from math import inf
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from hemogate.pipelines.cbc.data_files import AnalyteName, ByAnalyte, check_possible
from hemogate.pipelines.cbc.groups import Group, Names, Patient, Wards, is_among
from hemogate.pipelines.cbc.history import TRACKED, FailedDelta, Review, Visit
from hemogate.pipelines.cbc.messages import Cbc

_FRESH_HOURS = 24


class Count(NamedTuple):
    """A run, with what is known of its tube."""

    cbc: Cbc
    patient: Patient
    analyzer: str
    specimen_id: str
    at: float


class Case(NamedTuple):
    """All that a condition can test. `visits` and `reviews` are within the look-back time, the latest first."""

    run: Count
    values: dict[str, float]
    deltas: dict[str, FailedDelta]
    visits: list[Visit]
    reviews: list[Review]

    def earlier(self, name: str, since: float = -inf) -> list[float]:
        """The patient's earlier results for an analyte, the latest first."""
        if name not in TRACKED:
            return []
        place = TRACKED.index(name)
        return [
            value for each in self.visits if each.at >= since and (value := each.values[place]) is not None
        ]


class Condition(Group):
    """It holds when everything that it names holds. An unknown age, sex or ward meets any."""

    analyte: AnalyteName | None = None
    below: float | None = None
    above: float | None = None
    at_least: float | None = None
    with_at_least: ByAnalyte = Field(default_factory=dict)
    with_below: ByAnalyte = Field(default_factory=dict)
    # Of the analyte's latest earlier result. A patient who has none meets neither.
    previous_below: float | None = None
    previous_above: float | None = None
    # From the highest of its earlier results.
    fall_above: float | None = Field(None, gt=0)
    delta: Literal["failed", "up", "not_up"] | None = None
    state: Literal["above_range", "below_range", "no_result", "incomplete_differential"] | None = None
    alarm: str | None = None
    # The alarm was reviewed before, and no smear since has come back normal.
    confirmed: bool | None = None
    not_ward: Wards = Field(default_factory=list)
    analyzer: Names = Field(default_factory=list)
    # Under 24 hours old, or not. An unknown age counts as fresh.
    specimen: Literal["fresh", "old"] | None = None
    specimen_hours_above: float | None = Field(None, ge=0)

    @cached_property
    def limit(self) -> float | None:
        return next((limit for limit in (self.below, self.above, self.at_least) if limit is not None), None)

    @cached_property
    def others(self) -> tuple[str, ...]:
        """The other analytes that it tests."""
        return *self.with_at_least, *self.with_below

    @cached_property
    def tests_previous(self) -> bool:
        return (self.previous_below, self.previous_above, self.fall_above) != (None, None, None)

    @property
    def is_plain_limit(self) -> bool:
        return self.limit is not None and not (self.alarm or self.delta or self.tests_previous)

    @cached_property
    def subject(self) -> str | None:
        """What a condition with no analyte and no alarm is about."""
        asked = {
            "incomplete_differential": self.state,
            "specimen_age": self.specimen_hours_above is not None,
            "age": self.age_below is not None,
            "ward": self.ward,
            "analyzer": self.analyzer,
        }
        return next((name for name, key in asked.items() if key), None)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.below, self.above, self.at_least).count(None) < 2:
            raise ValueError("a condition takes only one of `below`, `above` and `at_least`")
        tests_value = (
            self.limit is not None or self.delta or self.state not in (None, "incomplete_differential")
        )
        if bool(tests_value) != bool(self.analyte):
            raise ValueError("`analyte` goes together with a limit, `delta` or `state`")
        if not (self.analyte or self.alarm or self.subject):
            raise ValueError(
                "a condition needs `analyte`, `alarm`, `state`, `age_below`, `specimen_hours_above`, "
                "`ward` or `analyzer`"
            )
        if self.confirmed is not None and not self.alarm:
            raise ValueError("`confirmed` needs `alarm`")
        if self.delta == "not_up" and not self.alarm:
            raise ValueError("`not_up` needs `alarm`")
        if self.tests_previous and self.analyte not in TRACKED:
            raise ValueError(f"a previous value needs `analyte` to be one of {', '.join(TRACKED)}")
        for limit in (self.limit, self.previous_below, self.previous_above):
            if self.analyte and limit is not None:
                check_possible(self.analyte, limit)
        return self

    def is_past_limit(self, value: float) -> bool:
        return not (
            (self.below is not None and value >= self.below)
            or (self.above is not None and value <= self.above)
            or (self.at_least is not None and value < self.at_least)
        )

    def holds(self, case: Case) -> bool:
        """Another analyte that the count lacks is taken to meet its limit."""
        name, values = self.analyte or "", case.values
        if self.limit is not None and not (name in values and self.is_past_limit(values[name])):
            return False
        if self.tests_previous and not self._follows(case.earlier(name), values.get(name, inf)):
            return False
        if not self._is_for(case.run):
            return False
        if self.delta:
            delta = case.deltas.get(name)
            up = delta is not None and delta.limit > delta.earlier
            if not {"failed": delta is not None, "up": up, "not_up": not up}[self.delta]:
                return False
        if self.confirmed is not None and self.confirmed != _is_confirmed(self.alarm, case.reviews):
            return False
        if not self.others:
            return True
        return all(values.get(other, inf) >= limit for other, limit in self.with_at_least.items()) and all(
            values.get(other, -inf) < limit for other, limit in self.with_below.items()
        )

    def is_surely_for(self, patient: Patient) -> bool:
        return self.includes(patient) and not (self.not_ward and patient.ward is None)

    def _is_for(self, count: Count) -> bool:
        hours = count.cbc.specimen_age_hours or 0
        return (
            self.may_include(count.patient)
            and not (self.not_ward and count.patient.ward and is_among(count.patient.ward, self.not_ward))
            and (not self.analyzer or is_among(count.analyzer, self.analyzer))
            and (not self.specimen or (self.specimen == "old") == (hours >= _FRESH_HOURS))
            and (self.specimen_hours_above is None or hours > self.specimen_hours_above)
        )

    def _follows(self, earlier: list[float], value: float) -> bool:
        return bool(earlier) and (
            (self.previous_below is None or earlier[0] < self.previous_below)
            and (self.previous_above is None or earlier[0] > self.previous_above)
            and (self.fall_above is None or max(earlier) - value > self.fall_above + 1e-9)
        )


def _is_confirmed(alarm: str | None, reviews: list[Review]) -> bool:
    """A review whose finding was never sent counts as confirming, which errs towards another review."""
    for review in reviews:
        if any(reason.endswith(f".{alarm}") for reason in review.reasons):
            return review.abnormal is not False
    return False
