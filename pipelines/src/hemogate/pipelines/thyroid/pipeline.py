"""A status and the critical values of every panel, an estimate of TSH, and examples for the next model."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from msgspec import structs, to_builtins

from hemogate.pipelines.cbc.wards import AgeWards
from hemogate.pipelines.flags import Flag, strictest
from hemogate.pipelines.interface import Loaded, Models
from hemogate.pipelines.learning.splits import group_of
from hemogate.pipelines.measures import FieldMeter
from hemogate.pipelines.messages import Input, Result
from hemogate.pipelines.specimens.decisions import SpecimenPipeline
from hemogate.pipelines.specimens.patients import STAYS, with_known_particulars
from hemogate.pipelines.specimens.record import Assessment, Specimen
from hemogate.pipelines.specimens.register import Register
from hemogate.pipelines.specimens.settings import SpecimenSettings
from hemogate.pipelines.state import EXAMPLES, State
from hemogate.pipelines.thyroid.critical import critical_flags, critical_for_infants
from hemogate.pipelines.thyroid.messages import UNKNOWN_TEST, Chemistry, Panel
from hemogate.pipelines.thyroid.model import no_estimate
from hemogate.pipelines.thyroid.patient import Patient
from hemogate.pipelines.thyroid.refit import MAX_EXAMPLES, PANELS, Example, ThyroidLearner
from hemogate.pipelines.thyroid.settings import ThyroidSettings
from hemogate.pipelines.thyroid.status import (
    Level,
    Status,
    StatusName,
    levels_of,
    status_of,
    unless_reassuring,
)
from hemogate.pipelines.thyroid.unlabelled import hold_ambiguous
from hemogate.pipelines.versions import version_of

_MODEL = ThyroidLearner.name


class ThyroidPipeline(SpecimenPipeline):
    specimen_kind = Chemistry.kind
    messages = (Chemistry,)
    tables = (PANELS,)
    meters = (FieldMeter("chemistry", "thyroid", status=get_args(StatusName)),)

    def __init__(self, settings: ThyroidSettings, specimens: SpecimenSettings, wards: AgeWards) -> None:
        self._settings, self._specimens, self._wards = settings, specimens, wards
        self._limits_version = version_of([settings.model_dump(mode="json"), wards])
        self.learners = (ThyroidLearner(settings),)

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        active = models.active.get(_MODEL)
        register = Register(Chemistry.kind, state, self._specimens)
        register.expect(batch)
        for item in batch:
            message, panel = item.message, item.message.panel()
            placed = register.place(item, message.birth_date) if message.specimen == "patient" else None
            message = _with_known_age(message, placed.specimen, state) if placed else message
            patient, flags = Patient.of(message, self._wards), panel.doubts
            estimate = no_estimate("not_applicable")
            criticals, age_checks = self._criticals(panel, patient) if placed else ([], [])
            status, levels = self._status(message, patient, panel)
            values = {name: reading and reading.value for name, reading in panel.readings.items()}
            if placed:
                flags = [*criticals, *age_checks, *flags, *_unread(message)]
                if criticals:
                    status = unless_reassuring(status, "a result is critical")
                elif age_checks:
                    status = unless_reassuring(status, "the age is not known")
                elif any(flag.code == UNKNOWN_TEST for flag in flags):
                    status = unless_reassuring(status, "an unknown test could change that")
                if patient.is_modelled and not panel.doubts:
                    estimate = _estimate_and_learn(item, message, placed.specimen, panel, state, active)
                is_technical = bool(panel.doubts) and not (criticals or age_checks)
                register.add_run(placed, Assessment(flags, values, replaceable=is_technical))
            body = {
                "id": item.id,
                "specimen_id": placed.specimen.id if placed else None,
                "sample_id": message.sample_id,
                "patient_id": message.patient_id,
                "measured_at": message.measured_at,
                "specimen": message.specimen,
                **status._asdict(),
                "levels": levels,
                "values": values,
                "bounds": {name: each.bound for name, each in panel.readings.items() if each and each.bound},
                "critical": bool(criticals),
                "flags": to_builtins(flags),
                "estimate": estimate,
                "models": {_MODEL: active and active.version, "limits": self._limits_version},
            }
            if placed and (decision := strictest(flags)) != "release":
                body["decision"] = decision
            yield Result("thyroid", item.device, body, item)

    def _criticals(self, panel: Panel, patient: Patient) -> tuple[list[Flag], list[Flag]]:
        """The critical flags, and the reviews for an unknown age. It first holds results whose unit is in doubt."""
        groups = {each: self._settings.critical[each] for each in patient.groups()}
        criticals = hold_ambiguous(panel, patient.ranges(self._settings.ranges), groups)
        criticals += critical_flags(panel, groups)
        if not patient.is_age_assumed:
            return criticals, []
        return criticals, critical_for_infants(panel, self._settings.critical, criticals)

    def _status(
        self, message: Chemistry, patient: Patient, panel: Panel
    ) -> tuple[Status, dict[str, Level | None]]:
        if message.specimen != "patient":
            return Status("undetermined", f"A {message.specimen} has no thyroid status"), {}
        if (ranges := patient.ranges(self._settings.ranges)) is None:
            whom = "this age" if patient.pregnant is False else "pregnancy"
            return Status("undetermined", f"No reference ranges are set for {whom}"), {}
        levels = levels_of(panel.readings, ranges)
        return status_of(levels), levels


def _with_known_age(message: Chemistry, tube: Specimen, state: State) -> Chemistry:
    """A panel that has no age, or only 0 years, takes it and a missing ward from its patient's record."""
    if message.age_years or message.days_old() is not None or not tube.patient_key:
        return message
    known = with_known_particulars(state, tube)
    years = known.age_years if message.age_years is None else message.age_years
    # A fraction of a year that was counted on from an age of 0 years is no more exact than that age.
    years = 0 if years is not None and years < 1 else years
    stay = state.get(STAYS, tube.patient_key)
    ward = message.ward or (stay.ward if stay else None)
    return structs.replace(message, birth_date=known.birth_date, age_years=years, ward=ward)


def _unread(message: Chemistry) -> list[Flag]:
    return [
        Flag(f"unread.{name}", f"`{name}` could not be read, and was left out", "note")
        for name in message.unread_fields or ()
    ]


def _estimate_and_learn(
    item: Input[Any], message: Chemistry, tube: Specimen, panel: Panel, state: State, active: Loaded | None
) -> dict[str, Any]:
    tests = {name: reading.likely for name, reading in panel.readings.items() if reading}
    tsh = tests.pop("tsh", None)
    known = tests | message.facts()
    # A panel that contradicts its patient's record is filed under no patient. It is not kept as an example,
    # because erasing the patient would miss it.
    if tests and tsh is not None and (tube.patient_key or tube.isolated or not tube.patient_id):
        slot = (state.get(EXAMPLES, _MODEL) or 0) % MAX_EXAMPLES
        example = Example(known, tsh, group_of(message), item.received_at, item.device)
        state.put(PANELS, f"{slot:05}", example, subject=tube.patient_key)
        state.count_examples(_MODEL)
    return dict(active.model.estimate(known)) if active else no_estimate("no_model")
