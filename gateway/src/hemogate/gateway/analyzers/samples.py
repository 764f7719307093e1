"""From an order's records to the contract's `cbc` payload."""

from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from itertools import islice
from typing import Any

from msgspec import json

from hemogate.gateway.analyzers.observations import Meaning, meaning_of, read_value
from hemogate.gateway.analyzers.orders import Order
from hemogate.gateway.analyzers.profile import AGE, IGNORED, Condition, Profile, holds
from hemogate.gateway.analyzers.records import MAX_FIELD_LENGTH, Position, Record
from hemogate.gateway.analyzers.times import age_on, read_time, stated_age

SIMULATOR = "hemogate-simulator"
# The start of the id that is made for a sample that has none.
NO_ID = "no-id-"

_MAX_ALARMS = 100
_WITH_CRITICAL_LIMITS = {"wbc", "hgb", "hct", "plt"}
_THREE_PART = {"gran_pct", "gran_abs", "mid_pct", "mid_abs"}


class Sample:
    """What one order, or several for the same tube, say."""

    def __init__(self, order: Order, profile: Profile) -> None:
        self.orders = [order]
        self.values: dict[str, float | str | None] = {}
        # The names of numeric rows that the profile does not know.
        self.unknown: list[str] = []
        self.has_results = False
        self._profile = profile
        self._message = order.message
        self._layout = profile.layout(order.message)
        self._delimiters = order.message.delimiters
        self._context = order.context()
        self._meanings: dict[str, Meaning] = {}
        self._doubtful: set[str] = set()
        self._alarms: list[str] = []
        self._age_years: float | None = None
        self.id = next(self._filled(self._layout.sample_id), "")
        self._read_rows(order)

    def absorb(self, other: "Sample") -> bool:
        """Take in another panel of the same tube. A rerun, which repeats analytes, stays apart."""
        same_tube = (self.id, self.orders[0].patient) == (other.id, other.orders[0].patient)
        if (
            not same_tube
            or self.is_blood != other.is_blood
            or not self.values.keys().isdisjoint(other.values)
        ):
            return False
        if not self.values:
            self._context = other._context
        self.orders += other.orders
        self._read_rows(other.orders[0])
        return True

    @property
    def is_blood(self) -> bool:
        return not self._is(self._layout.other_fluid)

    def payload(self) -> bytes:
        """Nothing in it tells one sending from another, since its content is its identity."""
        layout = self._layout
        measured = self._time(layout.measured_at)
        specimen = "blank" if self._is(layout.blank) else "control" if self._is(layout.control) else "patient"
        fields: dict[str, Any] = {
            "sample_id": self.id,
            "measured_at": measured,
            "undated": measured is None or None,
            "specimen": specimen,
            "values": self.values,
            "units": {name: meaning.unit for name, meaning in self._meanings.items() if meaning.unit} or None,
            "doubtful": sorted(self._doubtful) or None,
            "differential": self._differential(),
            "alarms": self._named_alarms() or None,
            "simulated": SIMULATOR in (self._message.text("H-5.1"), self._message.text("MSH-3.1")) or None,
        }
        if specimen == "patient":
            fields |= self._patient(measured)
        fields = {name: value for name, value in fields.items() if value is not None}
        if not self.id:
            fields["sample_id"] = NO_ID + sha256(json.encode(fields, order="sorted")).hexdigest()[:12]
        return json.encode(fields)

    def _read_rows(self, order: Order) -> None:
        layout, delimiters = self._layout, self._delimiters
        for place in order.rows:
            record = self._message.records[place]
            if record[0] == layout.test.record:
                self.has_results = True
                self._read_result(record)
            elif record[0] == layout.comment.record and holds(
                layout.alarm_comment, {record[0]: record}, delimiters
            ):
                repeats = self._field(record, layout.comment).split(delimiters.repeat)
                self._alarms += (
                    delimiters.plain(text.replace(delimiters.component, " ")) for text in repeats
                )

    def _read_result(self, record: Record) -> None:
        layout, delimiters, row = self._layout, self._delimiters, {record[0]: record}
        test, unit = self._field(record, layout.test), self._field(record, layout.unit)
        meaning = meaning_of(test, unit, delimiters, self._profile)
        if (name := meaning.analyte) == IGNORED:
            return
        value = read_value(self._field(record, layout.value), delimiters)
        if name is None:
            if holds(layout.alarm_row, row, delimiters):
                self._alarms.append(meaning.label)
            elif isinstance(value, float) and not meaning.label.endswith("?"):
                self.unknown.append(meaning.label)
            return
        if name == AGE:
            self._age_years = stated_age(value, meaning.unit)
            return
        if isinstance(value, float) and holds(layout.failed, row, delimiters):
            value = None
        if (earlier := self._meanings.get(name)) is None or earlier.by_code_only > meaning.by_code_only:
            self.values[name], self._meanings[name] = value, meaning
            # The row's time is that of the count only if the row is part of the count.
            self._context.setdefault(record[0], record)
        elif earlier.by_code_only < meaning.by_code_only:
            return
        elif (self.values[name], earlier.unit) != (value, meaning.unit):
            self.values[name] = f"sent as {self.values[name]} and {value}"[:100]
        if isinstance(value, float) and holds(layout.doubtful, row, delimiters):
            self._doubtful.add(name)

    def _patient(self, measured: datetime | None) -> dict[str, Any]:
        layout = self._layout
        age, hours = self._age_years, None
        for position in layout.age:
            number = read_value(self._text(position), self._delimiters)
            stated = stated_age(number, self._text(position._replace(component=position.component + 1)))
            age = stated if age is None else age
        if birth := self._time(layout.birth_date):
            day = measured or read_time(self._message.text("H-14") or self._message.text("MSH-7.1"), None)
            age = by_birth if day and (by_birth := age_on(day, birth)) is not None else age
        collected = self._time(layout.collected_at)
        if measured and collected and collected.tzinfo == measured.tzinfo and collected < measured:
            hours = round((measured - collected).total_seconds() / 3600, 2)
        return {
            "patient_id": next(self._filled(layout.patient_id), None),
            "sex": next((sex[:20] for sex in self._filled(layout.sex)), None),
            "age_years": age,
            "specimen_age_hours": hours,
        }

    def _differential(self) -> str | None:
        if not _THREE_PART.isdisjoint(self.values):
            return "3-part"
        return self._profile.differential or ("5-part" if self._is(self._layout.five_part) else None)

    def _named_alarms(self) -> list[str]:
        named: list[str] = []
        # An absent analyte reads as not ordered, so one that came under an unknown name must not pass unseen.
        if self.unknown and not self.values.keys() >= _WITH_CRITICAL_LIMITS:
            named.append(f"tests unknown to the profile: {', '.join(self.unknown)}")
        named += (
            name
            for sent in islice(dict.fromkeys(self._alarms), 2 * _MAX_ALARMS)
            for name in self._profile.name_alarm(sent)
        )
        named = [text[:200] for text in dict.fromkeys(named) if text]
        return named if len(named) <= _MAX_ALARMS else [*named[: _MAX_ALARMS - 1], "further alarms"]

    def _field(self, record: Record, position: Position) -> str:
        """A whole field as sent, or the component that the profile singles out."""
        if position.component:
            return self._delimiters.text(record, position)
        return record[position.field][:MAX_FIELD_LENGTH] if position.field < len(record) else ""

    def _text(self, position: Position) -> str:
        return self._delimiters.text(self._context.get(position.record, []), position)

    def _filled(self, positions: list[Position]) -> Iterator[str]:
        return filter(None, map(self._text, positions))

    def _time(self, positions: list[Position]) -> datetime | None:
        return next(
            filter(None, (read_time(text, self._profile.timezone) for text in self._filled(positions))), None
        )

    def _is(self, condition: Condition) -> bool:
        return holds(condition, self._context, self._delimiters)
