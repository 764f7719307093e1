"""The rows below an order: its counts, extra tests and alarms. No row is left out unless a profile says so."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from hemogate.gateway.analyzers.observations import (
    ANALYTE,
    SECOND_CHANNEL,
    MappedTest,
    map_test,
    read_range,
    read_value,
)
from hemogate.gateway.analyzers.orders import Order
from hemogate.gateway.analyzers.profile import AGE, IGNORED, PASSED_ON, SPECIMEN, Profile, holds
from hemogate.gateway.analyzers.records import MAX_FIELD_LENGTH, Position, Record
from hemogate.gateway.analyzers.times import stated_age
from hemogate.pipelines.analytes import count_named

Value = float | str | None

_RECORD_TYPES = {
    "astm": re.compile("[A-Z]"),
    "hl7": re.compile("[A-Z][A-Z0-9]{2}"),
}
# A mark of doubt in the component after a number.
_DOUBT = re.compile(r" *([*?]|[RW]\b)")
# A plot's data, in which any word may occur by chance.
_ENCODED = re.compile(r"\S{20,}")
_MAX_ALARMS = 100
# Of unknown tests, and of extras.
_MAX_OTHERS = 200


class _ResultStatus(NamedTuple):
    failed: bool
    doubtful: bool


class Rows:
    """The rows of one order, or of several for one tube."""

    def __init__(self, order: Order, profile: Profile) -> None:
        self.values: dict[str, Value] = {}
        self.tests: dict[str, MappedTest] = {}
        # The row of each analyte.
        self.records: dict[str, Record] = {}
        # One analyte's row for each order and each combination of status and flag fields. Most rows share one.
        self.marked: dict[tuple[int, tuple[str, ...]], Record] = {}
        self.extras: dict[str, tuple[Value, str]] = {}
        self.doubtful: set[str] = set()
        self.alarms: list[str] = []
        self.age_years: float | None = None
        # What a row says of the kind of specimen.
        self.specimen = ""
        self.has_results = False
        self._others: list[tuple[MappedTest, Value]] = []
        self._statuses: dict[tuple[str, ...], _ResultStatus] = {}
        self._orders_read = 0
        self._profile = profile
        self._layout = profile.layout(order.message)
        self._delimiters = order.message.delimiters
        self.read(order)

    def read(self, order: Order) -> None:
        result = self._layout.test.record
        for record in map(order.message.records.__getitem__, order.rows):
            if record[0] == result:
                self.has_results = True
                self._read_result(record)
            elif record[0] == self._layout.comment.record:
                self._read_comment(record)
            elif record[0] in ("M", "S"):
                self._read_makers_record(record)
            elif len(record) > 2 and not _RECORD_TYPES[order.message.protocol].fullmatch(record[0]):
                # It may be the second half of a result whose line was broken.
                self.alarms.append("a line of the message is no record, and was not read")
        self._orders_read += 1

    def unknown(self) -> dict[str, tuple[Value, str]]:
        """The value and unit of each test that the profile does not know, for the checks to judge."""
        found: dict[str, tuple[Value, str]] = {}
        for mapped, value in self._others:
            if mapped.role != SECOND_CHANNEL or mapped.name not in self.values:
                # Under an analyte's name, it would be taken for that analyte.
                name = f"{mapped.label} (unread)" if count_named(mapped.label) else mapped.label
                self._put(found, name, (value, mapped.unit))
        return found

    def ranges(self) -> dict[str, str]:
        """The analyzer's own reference range of each analyte that has one, as it is written."""
        return {
            name: text
            for place in reversed(self._layout.range)
            for name, record in self.records.items()
            if (field := self._field(record, place)) and (text := read_range(field[:200], self._delimiters))
        }

    def named_alarms(self, of_the_specimen: Iterable[str]) -> list[str]:
        sent = islice(dict.fromkeys([*of_the_specimen, *self.alarms]), 2 * _MAX_ALARMS)
        names = dict.fromkeys(name for text in sent for name in self._profile.name_alarm(text))
        named = [text[:200] for text in names if text]
        return named if len(named) <= _MAX_ALARMS else [*named[: _MAX_ALARMS - 1], "further alarms"]

    def _read_comment(self, record: Record) -> None:
        layout, delimiters = self._layout, self._delimiters
        is_alarm = holds(layout.alarm_comment, {record[0]: record}, delimiters)
        for repeat in self._field(record, layout.comment).split(delimiters.repeat):
            text = delimiters.plain(repeat.replace(delimiters.component, " "))
            if is_alarm or self._profile.words.finding.search(text.replace("_", " ")):
                self.alarms.append(text)

    def _read_makers_record(self, record: Record) -> None:
        """ASTM leaves the content of M and S records to the maker, so one of an unknown kind may be an alarm."""
        delimiters, words = self._delimiters, self._profile.words
        numbered = "".join(record[1:2]).strip().isdecimal()
        fields = (field[:200].replace(delimiters.component, " ") for field in record[1 + numbered :])
        if not (texts := list(filter(None, map(delimiters.plain, fields)))):
            return
        kind, *said = texts
        is_alarm = words.alarm.search(kind) or words.finding.search(kind)
        is_lowered = is_alarm and said and all(map(words.lowered.fullmatch, said))
        names_a_finding = words.finding.search(_ENCODED.sub("", " ".join(texts)))
        if not (is_lowered or (words.housekeeping.fullmatch(kind) and not names_a_finding)):
            self.alarms.append(f"{record[0]} record: {' '.join(texts)}")

    def _read_result(self, record: Record) -> None:
        layout, delimiters = self._layout, self._delimiters
        test, unit = self._field(record, layout.test), self._field(record, layout.unit)
        mapped = map_test(test, unit, delimiters, self._profile)
        if mapped.role == IGNORED:
            return
        value = read_value(field := self._field(record, layout.value), delimiters)
        if mapped.role == AGE:
            self.age_years = stated_age(value, mapped.unit)
        elif mapped.role == SPECIMEN:
            self.specimen = f"{self.specimen} {value}"[:200]
        elif mapped.role not in (ANALYTE, PASSED_ON):
            self._read_unknown(record, mapped, value)
        else:
            marks = tuple([record[field] for field in layout.mark_fields if field < len(record)])
            if (status := self._statuses.get(marks)) is None:
                row = {record[0]: record}
                status = self._statuses[marks] = _ResultStatus(
                    holds(layout.failed, row, delimiters), holds(layout.doubtful, row, delimiters)
                )
            if isinstance(value, float) and status.failed:
                value = None
            if mapped.role == PASSED_ON:
                self._put(self.extras, mapped.name, (value, mapped.unit))
            elif not self._take_count(record, mapped, value):
                return
            else:
                self.marked[self._orders_read, marks] = record
            beside = field.partition(delimiters.component)[2]
            if isinstance(value, float) and (status.doubtful or (beside and _DOUBT.match(beside))):
                self.doubtful.add(mapped.name)

    def _take_count(self, record: Record, mapped: MappedTest, value: Value) -> bool:
        """Of two rows for one analyte, the one that is known only by its code is treated as an unknown test."""
        name = mapped.name
        if (earlier := self.tests.get(name)) is None or earlier.by_code_only > mapped.by_code_only:
            if earlier is not None:
                self._others.append((earlier, self.values[name]))
            self.values[name], self.tests[name], self.records[name] = value, mapped, record
        elif earlier.by_code_only < mapped.by_code_only:
            self._others.append((mapped, value))
            return False
        elif (self.values[name], earlier.unit) != (value, mapped.unit):
            self.values[name] = f"sent as {self.values[name]} and {value}"[:100]
            self.alarms.append(f"two values under the name {mapped.label}")
        return True

    def _read_unknown(self, record: Record, mapped: MappedTest, value: Value) -> None:
        """A row that the profile does not know may be a picture, an alarm (raised or not) or a test."""
        layout, delimiters, words = self._layout, self._delimiters, self._profile.words
        row, label = {record[0]: record}, mapped.label.replace("_", " ")
        if holds(layout.picture, row, delimiters) and not words.alarm.search(label):
            return
        field = self._field(record, layout.value)
        text = delimiters.plain(field.replace(delimiters.component, " ").replace(delimiters.repeat, ", "))
        first = delimiters.plain(field.partition(delimiters.component)[0])
        is_words = isinstance(value, str) and not words.raised.fullmatch(first)
        if holds(layout.alarm_row, row, delimiters) or (
            value is None and holds(layout.doubtful, row, delimiters)
        ):
            self.alarms.append(f"{label}: {text}" if is_words else label)
            return
        if not mapped.unit:
            names_a_finding = label.endswith("?") or words.finding.search(label)
            is_alarm = names_a_finding or words.alarm.search(label)
            if value is None and not holds(layout.failed, row, delimiters):
                return
            if is_alarm and words.lowered.fullmatch(first):
                return
            if words.raised.fullmatch(first) and (is_alarm or isinstance(value, str)):
                self.alarms.append(label)
                return
            if (
                label.endswith("?")
                and first.isdecimal()
                and (words.finding.search(label) or self._has_units())
            ):
                # The score behind an alarm that is not raised. Where counts have no units, it could be one of them.
                return
            if is_words and (is_alarm or text.endswith("?") or words.finding.search(text.replace("_", " "))):
                self.alarms.append(f"{label}: {text}")
                return
        self._others.append((mapped, None if holds(layout.failed, row, delimiters) else value))

    def _has_units(self) -> bool:
        return any(mapped.unit for mapped in self.tests.values())

    def _put(self, tests: dict[str, tuple[Value, str]], name: str, result: tuple[Value, str]) -> None:
        if len(tests) >= _MAX_OTHERS:
            self.alarms.append(f"over {_MAX_OTHERS} tests beside the count")
        elif tests.setdefault(name, result) != result:
            tests[f"{name} ({len(tests)})"] = result

    def _field(self, record: Record, position: Position) -> str:
        """A whole field as sent, or the component that the profile singles out."""
        if position.component:
            return self._delimiters.text(record, position)
        return record[position.field][:MAX_FIELD_LENGTH] if position.field < len(record) else ""
