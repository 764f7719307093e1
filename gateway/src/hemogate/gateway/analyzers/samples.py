"""From an order's records to a `cbc` payload."""

from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from itertools import islice
from typing import Any

from msgspec import json

from hemogate.gateway.analyzers.control_lots import material_of
from hemogate.gateway.analyzers.identity import patient_id, sample_ids
from hemogate.gateway.analyzers.orders import Order
from hemogate.gateway.analyzers.profile import Condition, Profile, holds
from hemogate.gateway.analyzers.records import Position
from hemogate.gateway.analyzers.rows import Rows
from hemogate.gateway.analyzers.times import least_age, read_time, stated_age
from hemogate.pipelines.ages import age_on, ages_differ, specimen_age
from hemogate.pipelines.numbers import read_number

SIMULATOR = "hemogate-simulator"
# The start of the id that is made for a sample that has none.
NO_ID = "no-id-"

_THREE_PART = {"gran_pct", "gran_abs", "mid_pct", "mid_abs"}
_PROCESSING = {"T": "training", "D": "debugging"}


class Sample:
    """What one order, or several for the same tube, say."""

    def __init__(self, order: Order, profile: Profile) -> None:
        self.orders = [order]
        self.rows = Rows(order, profile)
        self._profile = profile
        self._message = message = order.message
        self._layout = profile.layout(message)
        self._delimiters = message.delimiters
        self._context = order.context()
        # A row's time is that of the count only if the row is part of the count.
        self._context |= {row[0]: row for row in islice(self.rows.records.values(), 1)}
        self._ids = sample_ids(self._layout, self._context, self._delimiters)
        self._sent_at = read_time(message.text("H-14") or message.text("MSH-7.1"), profile.timezone)
        # An offset in the header holds for each time that has none.
        self._zone = self._sent_at.tzinfo if self._sent_at else profile.timezone
        self.is_cancelled = self._is(self._layout.cancelled) or (
            bool(self.rows.records) and all(self._of_each_count(self._layout.withdrawn))
        )

    @property
    def id(self) -> str:
        return next(filter(None, self._ids), "")

    @property
    def measured_at(self) -> datetime | None:
        return self._time(self._layout.measured_at)

    @property
    def is_blood(self) -> bool:
        return not (self._is(self._layout.other_fluid) or self._profile.words.other_fluid.search(self._named))

    @property
    def is_patients_count(self) -> bool:
        has_values = bool(self.rows.values) and not self.is_cancelled
        return has_values and self.is_blood and self._specimen() == "patient"

    def merge(self, other: "Sample") -> bool:
        """Add another panel of the same tube, and say whether it was one. A rerun, which repeats analytes, is not."""
        # In an ORU, the specimen's barcode may follow only one of its orders.
        same_id = self.id == other.id or any(
            a.id and a.id in b._ids for a, b in ((self, other), (other, self))
        )
        # An order with neither an id nor a count may hold the alarms of the one before it.
        if (
            not (same_id or (self.rows.values and not (other.id or other.rows.values)))
            or self.orders[0].patient != other.orders[0].patient
            or self.is_blood != other.is_blood
            or not self.rows.values.keys().isdisjoint(other.rows.values)
        ):
            return False
        if not self.rows.values:
            self._context = other._context
        self._ids = [own or its for own, its in zip(self._ids, other._ids, strict=True)]
        self.orders += other.orders
        cancelled = [name for each in (self, other) if each.is_cancelled for name in each.rows.values]
        self.rows.read(other.orders[0])
        # A cancelled panel leaves the others standing, and its own counts without a result.
        self.rows.values |= dict.fromkeys(cancelled, "cancelled")
        self.is_cancelled &= other.is_cancelled
        return True

    def payload(self) -> bytes:
        """It holds no time of sending and no message id, so that a repeated transmission is seen as a duplicate."""
        rows, message = self.rows, self._message
        measured, specimen, unknown = self.measured_at, self._specimen(), rows.unknown()
        units = {name: test.unit for name, test in rows.tests.items()}
        units |= {name: unit for name, (_, unit) in unknown.items()}
        simulated = SIMULATOR in (message.text("H-5.1"), message.text("MSH-3.1"))
        processing = _PROCESSING.get((message.text("H-12") or message.text("MSH-11.1")).upper())
        fields: dict[str, Any] = {
            "sample_id": self.id,
            "measured_at": measured,
            "undated": measured is None or None,
            "specimen": specimen,
            "values": rows.values | {name: value for name, (value, _) in unknown.items()},
            "units": {name: unit for name, unit in units.items() if unit} or None,
            "ranges": rows.ranges() or None,
            "extras": {name: {"value": value, "unit": unit} for name, (value, unit) in rows.extras.items()}
            or None,
            "doubtful": sorted(rows.doubtful, key=lambda name: (name not in rows.values, name))[:100] or None,
            "differential": self._differential(),
            "alarms": rows.named_alarms(self._specimen_doubts() if specimen == "patient" else ()) or None,
            "status": self._status(),
            # The simulator says training so that no other host takes its counts for real ones.
            "processing": None if simulated else processing,
            "simulated": simulated or None,
        }
        if specimen == "patient":
            fields |= self._patient(measured)
        elif specimen == "control":
            fields["control"] = material_of(self.orders[0], self.id, self._profile)
        fields = {name: value for name, value in fields.items() if value is not None}
        if not self.id:
            fields["sample_id"] = NO_ID + sha256(json.encode(fields, order="sorted")).hexdigest()[:12]
        return json.encode(fields)

    @property
    def _named(self) -> str:
        """The specimen in the sender's own words."""
        return " ".join([self.rows.specimen, *self._filled(self._layout.specimen_type)])

    def _specimen_doubts(self) -> Iterator[str]:
        layout = self._layout
        kind = " ".join(self._filled(layout.specimen_type)).replace(self._delimiters.component, " ").strip()
        # A bare number is a site's own code, which says nothing.
        if any(map(str.isalpha, kind)) and not self._profile.words.blood.search(kind.replace("_", " ")):
            yield f"specimen type {kind[:40]} is not known to be blood"
        if self._is(layout.unfit):
            reasons = " ".join(self._filled([place for table in layout.unfit for place in table]))
            yield f"the specimen is marked as unfit ({reasons})"

    def _specimen(self) -> str:
        words = self._profile.words
        if self._is(self._layout.blank) or words.blank.search(self.rows.specimen):
            return "blank"
        return (
            "control"
            if self._is(self._layout.control) or words.control.search(self.rows.specimen)
            else "patient"
        )

    def _status(self) -> str | None:
        """None for a final result. A preliminary one stays preliminary, even if it corrects an earlier result."""
        layout = self._layout
        if self.is_cancelled:
            return "cancelled"
        if any(self._of_each_count(layout.preliminary)):
            return "preliminary"
        return "corrected" if any(self._of_each_count(layout.corrected + layout.withdrawn)) else None

    def _of_each_count(self, condition: Condition) -> Iterator[bool]:
        """Whether the condition holds for each analyte's row, read with that row's order."""
        for (order, _), row in self.rows.marked.items():
            yield holds(condition, self.orders[order].context() | {row[0]: row}, self._delimiters)

    def _patient(self, measured: datetime | None) -> dict[str, Any]:
        layout = self._layout
        age = self.rows.age_years
        for position in layout.age:
            unit = self._text(position._replace(component=position.component + 1))
            age = stated_age(read_number(self._text(position)), unit) if age is None else age
        birth, day = self._time(layout.birth_date), measured or self._sent_at
        if birth and day:
            if (by_birth := age_on(day, birth)) is None:
                birth = None
            elif age is None or not ages_differ(age, by_birth):
                age = by_birth
        elif day and age is None:
            age = least_age(next(self._filled(layout.birth_date), ""), day)
        patient = patient_id(layout, self._context, self._delimiters)
        return {
            "patient_id": patient and patient.id,
            "patient_authority": (patient and patient.issuer) or None,
            # 1 January 1900 is a placeholder.
            "birth_date": birth.date() if birth and birth.year > 1900 else None,
            "sex": next((sex[:20] for sex in self._filled(layout.sex)), None),
            "age_years": age,
            "ward": next((ward[:200] for ward in self._filled(layout.ward)), None),
            "collected_at": (collected := self._time(layout.collected_at)),
            "specimen_age_hours": specimen_age(collected, measured),
        }

    def _differential(self) -> str | None:
        if not _THREE_PART.isdisjoint(self.rows.values):
            return "3-part"
        return self._profile.differential or ("5-part" if self._is(self._layout.five_part) else None)

    def _text(self, position: Position) -> str:
        return self._delimiters.text(self._context.get(position.record, []), position)

    def _filled(self, positions: list[Position]) -> Iterator[str]:
        return filter(None, map(self._text, positions))

    def _time(self, positions: list[Position]) -> datetime | None:
        return next(filter(None, (read_time(text, self._zone) for text in self._filled(positions))), None)

    def _is(self, condition: Condition) -> bool:
        return holds(condition, self._context, self._delimiters)
