"""People's actions on tubes, and what a pipeline with tubes does to follow them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from msgspec import structs

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.interface import Models, Pipeline
from hemogate.pipelines.messages import Action, Input, Result, UnusableInput, read_patient_id
from hemogate.pipelines.quality.verification import check_analyzer
from hemogate.pipelines.specimens import (
    actions,
    assignment,
    calls,
    lifecycle,
    microscopy,
    ordering,
    patients,
    slide_steps,
)
from hemogate.pipelines.specimens.identity import (
    MAX_RUNS,
    TOO_MANY_RUNS,
    TWO_PATIENTS,
    as_ordered,
    fits_order,
    is_unread,
    same_patient,
)
from hemogate.pipelines.specimens.names import names_in, unnamed
from hemogate.pipelines.specimens.record import Assessment, Event, Order, Report, Run, Specimen, Values
from hemogate.pipelines.specimens.register import Register, check_revision, report_results, specimen_id
from hemogate.pipelines.specimens.settings import OrderSettings, SpecimenSettings
from hemogate.pipelines.state import State

_OTHERS_ORDER = (
    "this sample id was ordered for another patient; "
    "give that `patient_id`, or a `reason` for leaving the order open"
)


class SpecimenPipeline(Pipeline):
    """A pipeline whose measurements are runs of a tube."""

    specimen_kind: ClassVar[str]

    def follow(self, specimen: Specimen, state: State, former_patient: str | None = None) -> None:
        """Bring what follows from a tube in line with its record: its smear's calls, history and examples."""

    def limits(self, specimen: Specimen, state: State, values: Values) -> Assessment:
        """The critical values among those that a person is about to report, and their ranges."""
        return Assessment([])

    def critical_findings(self, specimen: Specimen, state: State, findings: list[str]) -> list[Flag]:
        """Those of a smear's findings that are called."""
        return []

    def contradictions(self, values: Values) -> list[Flag]:
        """The sums and ratios that do not work out, among the values that a person is about to report."""
        return []

    def reassess(self, specimen: Specimen, run: Run, state: State) -> Assessment | None:
        """A run's assessment for the patient as the tube now has them. None where that changes nothing."""
        return None


class SpecimenDecisions(Pipeline):
    """Answers each action with an `action` result, and each change to a report with a `report`."""

    messages = actions.ACTIONS
    tables = (patients.PATIENTS,)
    learners = ()

    def __init__(
        self, settings: SpecimenSettings, orders: OrderSettings, pipelines: Sequence[SpecimenPipeline]
    ) -> None:
        self._settings, self._orders = settings, orders
        self._pipelines: Mapping[str, SpecimenPipeline] = {each.specimen_kind: each for each in pipelines}

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        for item in batch:
            action: actions.SpecimenAction = item.message
            specimen = state.rack.get(action.specimen_id)
            if specimen is None or specimen.status == "waiting":
                raise UnusableInput("this tube is not in the store")
            check_revision(specimen, action.revision)
            register, former = Register(specimen.kind, state, self._settings), specimen.patient_key
            result_id = specimen.runs[-1].id if specimen.runs else None
            earlier = names_in(specimen.order, specimen.report.order if specimen.report else None)
            sent = self._apply(item, specimen, register, state)
            register.keep(specimen, item.id, sent)
            self._pipelines[specimen.kind].follow(specimen, state, former)
            about = {
                "result_id": result_id,
                "sample_id": specimen.sample_id,
                "patient_id": specimen.patient_id,
            }
            if isinstance(action, actions.Acknowledge):
                about["note"] = action.told
            names = earlier + names_in(specimen.order, *self._orders_under(action, register, specimen))
            yield Result("action", item.device, unnamed(action.published(item.id) | about, names), item)
            yield from report_results(sent, item, names)

    def _orders_under(self, action: Action, register: Register, tube: Specimen) -> list[Order | None]:
        """The orders under an assigned sample id. Their patients' names may be in the person's reason."""
        if not isinstance(action, actions.Assign):
            return []
        named = structs.replace(tube, sample_id=(action.sample_id or tube.sample_id).strip())
        return [other.order for other in register.under_sample_id(named)]

    def _apply(self, item: Input[Any], specimen: Specimen, register: Register, state: State) -> list[Report]:
        action = item.message
        entry = Event(item.id, action.kind, action.author.strip(), item.received_at, via=action.via)
        entry.reason = getattr(action, "reason", getattr(action, "note", "")).strip() or None
        if specimen.identity and specimen.order:
            # A merge passes over a tube whose identity is in doubt.
            specimen.order = patients.under_current_ids(state, specimen.order)
        match action:
            case actions.AmendCall():
                entry.entry, entry.told, entry.read_back = action.entry, action.told.strip(), action.read_back
                return calls.amend(specimen, entry)
            case actions.Acknowledge():
                entry.told, entry.read_back = action.told.strip(), action.read_back
                return lifecycle.acknowledge(specimen, entry)
            case actions.Verify():
                return self._sign(action, entry, specimen, state)
            case actions.Differential():
                if (slide := action.slide()) is None or not microscopy.has_results(slide):
                    raise UnusableInput("nothing has been counted, graded or estimated")
                entry.slide = slide
                return slide_steps.count(specimen, entry, self._settings)
            case actions.Refer():
                return slide_steps.refer(specimen, entry)
            case actions.AnswerReferral():
                entry.interpretation = action.interpretation.strip()
                return slide_steps.answer(specimen, entry)
            case actions.Assign():
                return self._assign(item, entry, specimen, register, state)
            case actions.Withdraw():
                entry.entry = action.entry
                return self._withdraw(entry, specimen, register)
            case actions.Reopen():
                return lifecycle.reopen(specimen, entry)
            case actions.Cancel():
                # If this tube never answered the order, the order may be for another tube that is yet to come.
                last = specimen.report
                is_answered = last and last.order and fits_order(specimen, specimen.order)
                if specimen.identity and specimen.order and not is_answered:
                    self._detach_order(item, specimen, state)
                return lifecycle.cancel(specimen, entry)
            case actions.AddTests():
                entry.tests, urgent = action.tests, specimen.order and specimen.order.urgent
                return ordering.add_tests(
                    specimen, entry, entry.at + self._orders.seconds_allowed(bool(urgent))
                )
        return lifecycle.resolve(specimen, entry)

    def _sign(self, action: actions.Verify, entry: Event, specimen: Specimen, state: State) -> list[Report]:
        call = None
        if told := action.told.strip():
            call = Event(f"{entry.id}-call", "acknowledge", entry.author, entry.at, via=entry.via)
            call.told, call.read_back = told, action.read_back
        entry.run, entry.values, entry.comment = (
            action.run or None,
            action.values,
            action.comment.strip() or None,
        )
        entry.morphology = [text.strip() for text in action.morphology if text.strip()]
        entry.slide = action.slide()
        pipeline = self._pipelines[specimen.kind]
        checks = lifecycle.Checks(
            partial(pipeline.limits, specimen, state), partial(check_analyzer, state, entry.reason),
            pipeline.contradictions, action.refuse_contradictions,
            partial(pipeline.critical_findings, specimen, state),
        )  # fmt: skip
        return lifecycle.sign(specimen, entry, call, checks, self._settings)

    def _withdraw(self, entry: Event, specimen: Specimen, register: Register) -> list[Report]:
        """While a tube was cancelled, another may have taken its sample id."""
        if specimen.status == "cancelled" and specimen.runs and specimen.reported:
            match = register.matcher.match_run(specimen, specimen.runs[0], register.under_sample_id(specimen))
            if match.hold is TWO_PATIENTS or (match.specimen and match.specimen.status != "cancelled"):
                lifecycle.hold_identity(specimen, TWO_PATIENTS)
        return lifecycle.withdraw(specimen, entry)

    def _assign(
        self, item: Input[actions.Assign], entry: Event, specimen: Specimen, register: Register, state: State
    ) -> list[Report]:
        action, rack, pipeline = item.message, register.rack, self._pipelines[specimen.kind]
        if specimen.order and not specimen.runs:
            raise UnusableInput("this tube has not been run; only the LIS can change its ids")
        if not specimen.runs:
            raise UnusableInput("this tube has been merged into another; assign its `run` there")
        sent: list[Report] = []
        if action.run and (run := specimen.run(action.run)) is None:
            raise UnusableInput(f"this tube has no run {action.run!r}")
        if action.run and run and len(specimen.runs) > 1:
            source = specimen
            specimen, sent = assignment.split(source, entry, run, specimen_id(item), self._settings)
            for id in (run.id, *(event.id for event in specimen.events)):
                rack.move_inputs(source, specimen, id)
            rack.put(specimen)
        ids = self._assigned_ids(action, specimen, state)
        others = register.under_sample_id(ids)
        if self._gives_up_order(action, specimen, ids):
            self._detach_order(item, specimen, state)
            ids.order = None
        if ids.order or entry.reason:
            # Its own order stands, or a person has given a reason against another patient's.
            others = [each for each in others if each.runs or not each.order or self._may_adopt(ids, each)]
        match = register.matcher.match_run(ids, specimen.runs[0], others)
        if (ordered := match.specimen) and ordered.status == "ordered":
            if same_patient(ids, ordered) is False:
                raise UnusableInput(_OTHERS_ORDER)
            ids.order = ordered.order
            ordering.adopt(specimen, ordered)
            rack.move_inputs(ordered, specimen)
            rack.remove(ordered)
            match = match._replace(specimen=None)
        if ids.order:
            self._take_ordered_patient(ids, ids.order, state)
        if match.hold is TWO_PATIENTS and not register.matcher.is_counter(ids.sample_id):
            raise UnusableInput("another patient's tube has this sample id; assign or cancel that one first")
        if match.hold is TOO_MANY_RUNS:
            raise UnusableInput(f"the tube with this id already has its limit of {MAX_RUNS} runs")
        if (into := match.specimen) is None or into.status == "cancelled":
            sent += assignment.assign(specimen, entry, ids, partial(pipeline.limits, ids, state))
            rack.put(specimen)
            register.take_waiting_labels(specimen, others, entry.at)
            pipeline.follow(specimen, state)
            return sent
        if not action.merge:
            whose = f"patient {into.patient_id}" if into.patient_id else "no patient"
            raise UnusableInput(
                f"sample {into.sample_id} already has a tube ({whose}); if this is a rerun of it, say `merge`"
            )
        if specimen.order:
            raise UnusableInput(
                "this tube has an order of its own, so it cannot be merged; cancel one of the two"
            )
        if into.patient_id is None:
            lifecycle.take_patient(into, ids.person)
        sent += assignment.merge(specimen, entry, into, partial(pipeline.limits, into, state), self._settings)
        rack.move_inputs(specimen, into)
        if specimen.id != action.specimen_id:
            rack.remove(specimen)
        rack.put(into)
        pipeline.follow(into, state)
        return sent

    def _gives_up_order(self, action: actions.Assign, specimen: Specimen, ids: Specimen) -> bool:
        if (order := specimen.order) is None:
            return False
        if ids.sample_id != specimen.sample_id:
            if action.patient_id is None and specimen.patient_id and fits_order(specimen, order):
                raise UnusableInput(
                    "this tube's patient may have come from the order for its old id; give `patient_id`"
                )
            return True
        if same_patient(ids, as_ordered(ids, order)) is not False:
            return False
        if not action.reason.strip():
            raise UnusableInput(_OTHERS_ORDER)
        return True

    def _may_adopt(self, ids: Specimen, ordered: Specimen) -> bool:
        return ids.order is None and same_patient(ids, ordered) is not False

    def _detach_order(self, item: Input[Any], specimen: Specimen, state: State) -> None:
        assert specimen.order is not None
        person = patients.person_of(specimen.order, specimen.order.received_at, state.rack.zone)
        if person.patient_id and not specimen.isolated:
            person.patient_key = patients.key_for(state, person.patient_id, person.patient_authority)
        ordered = ordering.detach_order(specimen, specimen_id(item), person, item.received_at)
        for event in ordered.events:
            state.rack.move_inputs(specimen, ordered, event.id)
        state.rack.put(ordered)

    def _take_ordered_patient(self, ids: Specimen, order: Order, state: State) -> None:
        """A person has found that the tube is the order's, so the LIS's particulars stand."""
        lifecycle.take_patient(
            known := structs.replace(ids, runs=[]), patients.person_of(order, ids.at, state.rack.zone)
        )
        ids.person = known.person
        if ids.patient_id and not ids.isolated:
            key = patients.recognise(
                state, ids, confirmed=any(f.code == patients.OTHER_PERSON for f in ids.identity)
            )
            ids.patient_key = key if isinstance(key, str) else None

    def _assigned_ids(self, action: actions.Assign, specimen: Specimen, state: State) -> Specimen:
        ids = structs.replace(specimen, sample_id=(action.sample_id or specimen.sample_id).strip())
        if is_unread(ids.sample_id):
            raise UnusableInput(
                f"{ids.sample_id!r} stands for an id that was not read; give the tube's own `sample_id`"
            )
        if action.patient_id is not None and read_patient_id(action.patient_id) != specimen.patient_id:
            ids.patient_id, ids.patient_authority = read_patient_id(action.patient_id), None
        if action.patient_authority is not None and ids.patient_id:
            ids.patient_authority = action.patient_authority.strip() or None
        ids.patient_key = None
        if ids.patient_id and not ids.isolated:
            ids.patient_id, ids.patient_authority = patients.current_ids(
                state, ids.patient_id, ids.patient_authority
            )
            ids.patient_key = patients.find_key(state, ids.patient_id, ids.patient_authority)
        if ids.patient_id != specimen.patient_id or specimen.patient_key not in (None, ids.patient_key):
            # What came with the run may describe the patient whom it was filed under.
            known = patients.with_known_particulars(state, ids)
            known.ward = None if specimen.patient_id else ids.ward
            return known if specimen.patient_id or known.age_years is not None else ids
        if ids.patient_key and any(flag.code == patients.OTHER_PERSON for flag in specimen.identity):
            patients.recognise(state, ids, confirmed=True)
        return ids
