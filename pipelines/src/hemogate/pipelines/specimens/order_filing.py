"""Filing the LIS's orders under tubes, and its updates and merges under patients."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time
from typing import Any

from msgspec import structs

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Input, Result, UnusableInput
from hemogate.pipelines.quality import lookback
from hemogate.pipelines.specimens import lifecycle, ordering, panels, patients
from hemogate.pipelines.specimens.decisions import SpecimenPipeline
from hemogate.pipelines.specimens.identity import (
    BARCODE_SECONDS,
    COUNTER_SECONDS,
    fits_order,
    is_unread,
    same_ids,
)
from hemogate.pipelines.specimens.order_messages import FromLis, OrderMessage, PatientMessage
from hemogate.pipelines.specimens.record import BLOOD_COUNT, Event, Order, Panel, Report, Specimen
from hemogate.pipelines.specimens.register import Register, report_results, specimen_id
from hemogate.pipelines.specimens.settings import OrderSettings, SpecimenSettings
from hemogate.pipelines.state import State, Table

# The sample ids under each placer number, since a change or a cancellation may name only that.
NUMBERS = Table("orders.numbers", list[str])
_TUBES_PER_NUMBER = 10


class Orders(Pipeline):
    """These messages get no result of their own, though one may cause a report to be sent."""

    messages = (OrderMessage, PatientMessage)
    tables = (NUMBERS, patients.FROM_LIS, patients.STAYS, patients.MERGES)
    learners = ()

    def __init__(
        self, settings: OrderSettings, specimens: SpecimenSettings, pipelines: Sequence[SpecimenPipeline]
    ) -> None:
        self._settings, self._specimens = settings, specimens
        self._pipelines = {each.specimen_kind: each for each in pipelines}

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        patients.note_lis(state)
        register = Register(BLOOD_COUNT, state, self._specimens)
        register.expect(batch)
        for item in batch:
            filing = _Filing(item, state, register, self._pipelines)
            if isinstance(message := item.message, OrderMessage):
                sent = filing.order(message, self._settings)
            else:
                sent = [] if state.rack.isolated else filing.patient(message)
            state.rack.reports += sent
            yield from report_results(sent, item)


class _Filing:
    """The work on one message."""

    def __init__(
        self,
        item: Input[FromLis],
        state: State,
        register: Register,
        pipelines: Mapping[str, SpecimenPipeline],
    ) -> None:
        self._item, self._state, self._register, self._pipelines = item, state, register, pipelines
        message, self._now = item.message, item.received_at
        # A time in the future would make every later message look old.
        self._sent_at = min(item.at or self._now, self._now)
        self._sent = Order(
            [], self._now, message.patient_id, message.patient_authority, message.patient_id_form,
            message.patient_name, message.birth_date, message.sex, message.ward, sent_at=self._sent_at,
        )  # fmt: skip
        if not (isinstance(message, PatientMessage) and message.former):
            self._sent = patients.under_current_ids(state, self._sent)

    def _entry(self) -> Event:
        item = self._item
        return Event(item.id, "order" if item.message.kind == "order" else "patient", item.device, self._now)

    def _tube(self, sample_id: str, order: Order) -> Specimen:
        """The record that an order would open."""
        tube = Specimen(
            specimen_id(self._item), BLOOD_COUNT, sample_id, self._now, self._now, self._item.message.simulated,
            isolated=self._state.rack.isolated, order=order,
        )  # fmt: skip
        tube.person = patients.person_of(order, self._now, self._state.rack.zone)
        return tube

    def _keep(self, tube: Specimen, former_patient: str | None = None) -> None:
        self._state.rack.put(tube)
        if tube.runs:
            self._pipelines[tube.kind].follow(tube, self._state, former_patient)

    def _recheck(self, tube: Specimen) -> ordering.Recheck:
        pipeline = self._pipelines[tube.kind]
        return ordering.Recheck(
            lambda run: pipeline.reassess(tube, run, self._state),
            lambda values: pipeline.limits(tube, self._state, values),
            tube.signed_report is not None and lookback.is_in_doubt(tube, self._state),
        )

    def _seconds(self, moment: datetime | None) -> float | None:
        zone = self._state.rack.zone
        return None if moment is None else moment.replace(tzinfo=moment.tzinfo or zone).timestamp()

    def order(self, message: OrderMessage, settings: OrderSettings) -> list[Report]:
        asked = (Panel(each.placer, each.filler, each.code) for each in message.requests)
        own = [panel for each in asked if (panel := panels.read_panel(each, settings.panels))]
        if self._register.matcher.is_counter(message.sample_id.strip()):
            # Another bench may use the same daily numbers, and its patients would be put on our tubes.
            own = [panel for panel in own if not (panel.unknown and panel.code)]
        if not own:
            return []
        sent = structs.replace(
            self._sent, panels=own, urgent=message.urgent, collected_at=self._seconds(message.collected_at)
        )
        if not message.collected_at and (self._seconds(message.start_at) or 0) > self._now:
            sent.in_advance = True
        named, changes = message.sample_id.strip(), message.action == "change"
        earlier = [id for panel in own if panel.number for id in self._state.get(NUMBERS, panel.number) or ()]
        earlier = list(dict.fromkeys(earlier))
        if message.action == "cancel":
            barcode = [] if message.by_number else [named]
            if not (self._cancel(sent, barcode) or self._cancel(sent, earlier or [named])):
                raise UnusableInput("there is no such order to cancel")
            return []
        if is_unread(named):
            raise UnusableInput("the order's sample id is a placeholder for a barcode that was not read")
        for sample_id in earlier[::-1] if message.by_number else ():
            new = self._tube(sample_id, sent)
            if tube := self._register.matcher.match_number(
                new, self._register.under_sample_id(new), changes=changes
            ):
                return self._take(message, tube, sent, settings)
        if earlier and not message.by_number and (left := self._tube_to_move_from(message, sent, earlier)):
            return self._move(message, left, sent, settings)
        return self._take(message, self._tube_for(message, sent), sent, settings)

    def _tube_for(self, message: OrderMessage, sent: Order) -> Specimen:
        new = self._tube(message.sample_id.strip(), sent)
        changes, same_id_tubes = message.action == "change", self._register.under_sample_id(new)
        known = self._register.matcher.match_order(new, same_id_tubes, changes) if same_id_tubes else None
        return known or structs.replace(new, order=None)

    def _tube_to_move_from(self, message: OrderMessage, sent: Order, earlier: list[str]) -> Specimen | None:
        """The unrun tube that holds this order under its order number, or under a barcode that this message changes."""
        probes, matcher = (self._tube(id, sent) for id in earlier), self._register.matcher
        matches = (
            matcher.match_number(new, self._register.under_sample_id(new), changes=False) for new in probes
        )
        found = [tube for tube in matches if tube and _panels_meant(tube, sent)]
        # One order may be for several tubes.
        if len(found) != 1 or found[0].runs or found[0].report:
            return None
        numbers = {number for panel in sent.panels for number in (*panel.placer[:1], *panel.filler[:1])}
        moves = found[0].sample_id in numbers or message.action == "change"
        return found[0] if moves and found[0].sample_id != message.sample_id.strip() else None

    def _move(
        self, message: OrderMessage, left: Specimen, sent: Order, settings: OrderSettings
    ) -> list[Report]:
        assert left.order is not None
        moved = _panels_meant(left, sent)
        sent = ordering.revised(structs.replace(left.order, panels=moved), sent, message.action)
        tube = self._tube_for(message, sent := structs.replace(sent, received_at=self._now, in_advance=None))
        if moved == left.order.panels:
            ordering.adopt(tube, left)
            self._state.rack.move_inputs(left, tube)
            self._state.rack.remove(left)
        else:
            ordering.move_panels(left, moved, tube.sample_id, self._entry())
            self._keep(left)
        return self._take(message, tube, sent, settings)

    def _take(
        self, message: OrderMessage, tube: Specimen, sent: Order, settings: OrderSettings
    ) -> list[Report]:
        state, former = self._state, tube.patient_key
        state.rack.links[self._item.id] = tube.id
        order = ordering.revised(tube.order, sent, message.action)
        if order == tube.order:
            return []
        patient = self._tube(tube.sample_id, order)
        if patient.patient_id and not patient.isolated:
            if not isinstance(known := patients.recognise(state, patient), Flag):
                patient.patient_key = known
            elif tube.runs and fits_order(tube, order):
                lifecycle.hold_identity(tube, known)
        person = patients.person_of(order, tube.at, state.rack.zone)
        person.patient_key = patient.patient_key
        # A day with no time says little, and an add-on's time runs from its own arrival.
        times = (each for each in (message.collected_at, message.start_at) if each and each.time() != time())
        start = self._now if tube.runs else self._seconds(next(times, None)) or self._now
        due_at = start + settings.seconds_allowed(order.urgent)
        reports = ordering.take(tube, order, person, self._entry(), due_at, self._recheck(tube))
        self._keep(tube, former)
        for number in {panel.number for panel in sent.panels} - {""}:
            ids = list(dict.fromkeys([*(state.get(NUMBERS, number) or ()), tube.sample_id]))
            subject = person.patient_key or person.patient_id
            state.put(NUMBERS, number, ids[-_TUBES_PER_NUMBER:], subject=subject, touched_at=self._now)
        return reports

    def _cancel(self, sent: Order, sample_ids: list[str]) -> bool:
        """Returns whether any of the tubes has the order."""
        probes, matcher = (self._tube(id, sent) for id in sample_ids), self._register.matcher
        matches = (matcher.match_cancellation(new, self._register.under_sample_id(new)) for new in probes)
        found, tubes = False, [(tube, tube.order) for tube in matches if tube and tube.order]
        for tube, order in tubes:
            # If an order number has been reused, its latest order is meant.
            if any(
                other.received_at - order.received_at >= (COUNTER_SECONDS if same_ids(other, order) else 0)
                for _, other in tubes
            ):
                continue
            chosen: list[Panel] = []
            for asked in sent.panels:
                numbered = [each for each in order.panels if asked.number in ("", each.number)]
                exact = [each for each in numbered if each.key[1] == asked.key[1]]
                alike = [each for each in numbered if not asked.code or {*each.tests} & {*asked.tests}]
                chosen += exact or alike
            if chosen:
                ordering.cancel(tube, chosen, self._entry(), self._sent_at)
                self._state.rack.links[self._item.id], found = tube.id, True
                self._keep(tube)
        return found

    def patient(self, message: PatientMessage) -> list[Report]:
        state, sent = self._state, self._sent
        patient = self._tube("", sent)
        is_retired = (sent.patient_id, sent.patient_authority) != (
            message.patient_id,
            message.patient_authority,
        )
        if former := message.former:
            retired, key = patients.merge(state, patient, former.patient_id, former.patient_authority)
            if patient.patient_id != sent.patient_id:
                sent.patient_id_form = None
            sent.patient_id, sent.patient_authority = patient.patient_id, patient.patient_authority
            for tube in state.rack.of_patient(former.patient_id):
                if tube.patient_key == retired != key:
                    ordering.merge_patient(tube, sent, key, self._entry())
                    self._keep(tube, retired)
        elif is_retired and isinstance(patients.recognise(state, patient), Flag):
            raise UnusableInput(
                "this id was merged into a patient with another birth date or sex; correct them under their own id"
            )
        stay = patients.Stay(sent.birth_date, sent.sex, sent.ward, self._sent_at)
        if not patients.register(state, patient, stay, message.corrects, message.discharged):
            return []
        assert patient.patient_id is not None
        key, reports = patients.key_for(state, patient.patient_id, patient.patient_authority), []
        for tube in state.rack.of_patient(patient.patient_id):
            is_live = tube.status == "ordered" or tube.queue or self._now - tube.at <= BARCODE_SECONDS
            is_own = key == patients.key_for(state, patient.patient_id, tube.patient_authority)
            if is_live and is_own and tube.reported and not tube.isolated and tube.status != "cancelled":
                reports += self._update(tube, key, message)
        return reports

    def _update(self, tube: Specimen, key: str, message: PatientMessage) -> list[Report]:
        sent, order, person, corrects = self._sent, tube.order, tube.person, message.corrects
        if order and same_ids(order, tube):
            # An update may have waited in a queue while the order overtook it.
            is_news = sent.sent_at >= order.sent_at
            names = (
                *(("patient_name", "ward") if is_news else ()),
                *(("birth_date", "sex") if corrects else ()),
            )
            order = structs.replace(order, **{name: new for name in names if (new := getattr(sent, name))})
            if message.discharged and is_news and not tube.runs:
                # The ward's critical limits may be wider, and its staff no longer look after the patient.
                order.ward = None
        if corrects:
            given = patients.person_of(sent, tube.at, self._state.rack.zone)
            person.birth_date, person.sex = given.birth_date or person.birth_date, given.sex or person.sex
            person.age_years = person.age_years if given.age_years is None else given.age_years
            person.patient_key = key
        reports = ordering.update_patient(tube, order, person, self._entry(), self._recheck(tube))
        self._keep(tube)
        return reports


def _panels_meant(tube: Specimen, sent: Order) -> list[Panel]:
    """A message with no OBR is about every panel under its number."""
    return [
        panel
        for panel in (tube.order.panels if tube.order else ())
        if any(
            panel.key == each.key or (not each.code and panel.number == each.number) for each in sent.panels
        )
    ]
