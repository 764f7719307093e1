"""Filing runs and labels: the matcher finds the tube, and the lifecycle changes it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from math import inf
from typing import Any, NamedTuple

from msgspec import structs

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.messages import Input, Message, Result, Sample, StaleRevision, UnusableInput
from hemogate.pipelines.specimens import lifecycle, panels, patients
from hemogate.pipelines.specimens.identity import REACH_SECONDS, Matcher, fits_order, is_unread, same_patient
from hemogate.pipelines.specimens.names import Name, names_in, unnamed
from hemogate.pipelines.specimens.record import (
    BLOOD_COUNT,
    Assessment,
    Event,
    Order,
    Report,
    Run,
    Slide,
    Specimen,
)
from hemogate.pipelines.specimens.settings import SpecimenSettings
from hemogate.pipelines.state import State

_TRAINING = Flag("sender.training", "This is a training or debugging run, and is never reported", "hold")
_UNASSESSED = Assessment([])


class Placed(NamedTuple):
    """A run that has found its tube, and waits for its assessment."""

    specimen: Specimen
    run: Run
    same_id_tubes: Sequence[Specimen]
    # It says something of the patient that the tube's earlier runs were judged without.
    adds_particulars: bool = False


def specimen_id(item: Input[Message]) -> str:
    """It follows from the first input. The time in front keeps the store's index growing at one end."""
    return f"{int(item.at) & 0xFFFFFFFF:08x}{item.id[:16]}"


def assessment_of(answer: Mapping[str, Any]) -> Assessment:
    """Of a skin reading or a chemistry panel, whose answer's flags all lead to its one decision."""
    decision = answer.get("decision")
    found = answer["flags"] if decision in ("review", "hold") else ()
    flags = [Flag(each["code"], each["message"], answer["decision"], each.get("analyte")) for each in found]
    return Assessment(flags, answer.get("values", {}), replaceable=decision == "hold")


class Register:
    """One batch's work on the tubes of one kind. A label may come `lead_seconds` before its run."""

    def __init__(self, kind: str, state: State, settings: SpecimenSettings, lead_seconds: float = 0) -> None:
        self._kind, self._state, self._settings, self._lead = kind, state, settings, lead_seconds
        self.rack = state.rack
        self.matcher = Matcher(settings.counter_pattern, self.rack.zone)
        # Isolated inputs have no state that could say so.
        self.has_lis = self.rack.isolated or bool(state.get(patients.FROM_LIS, ""))

    def expect(self, batch: Sequence[Input[Any]]) -> None:
        """Read ahead for a whole batch."""
        self.rack.expect({item.message.ref.strip() for item in batch})
        named = [subject for item in batch if (subject := item.message.subject)]
        self._state.load(patients.PATIENTS, named)
        if self.has_lis:
            self._state.load(patients.MERGES, named)
            self._state.load(patients.STAYS, named)

    def under_sample_id(self, tube: Specimen) -> list[Specimen]:
        """The other records that the matcher must see for a tube."""
        if self.rack.is_unused(tube.sample_id) or is_unread(tube.sample_id):
            return []
        found = self.rack.under_sample_id(
            tube.sample_id, (tube.at, tube.touched_at), self.matcher.reach(tube.sample_id)
        )
        return [other for other in found if other.id != tube.id] if found else found

    def place(
        self,
        item: Input[Sample],
        birth_date: date | None = None,
        sex: str | None = None,
        age_years: float | None = None,
        training: bool = False,
        *,
        hold: bool = True,
        ward: str | None = None,
        collected_at: datetime | None = None,
    ) -> Placed:
        """Find or open a run's tube, and with `hold` hold it if its identity is in doubt."""
        sample, now = item.message, item.received_at
        new, run = self._opened_by(item, birth_date, sex, age_years)
        new.training, new.ward = training, ward
        same_id_tubes = self.under_sample_id(new)
        match = self.matcher.match_run(new, run, same_id_tubes)
        specimen, holds = match.specimen or new, [match.hold] if match.hold else []
        if training:
            holds = [_TRAINING]
        elif new.patient_id and not new.isolated:
            # An age with no date of measurement cannot be compared with the patient's record.
            dated = new if sample.measured_at else structs.replace(new, age_years=None)
            if isinstance(known := patients.recognise(self._state, dated), Flag):
                holds.append(known)
            else:
                new.patient_key = known
        adds_particulars = False
        if specimen is not new and not specimen.runs:
            lifecycle.take_first_run(specimen, new, in_doubt=match.hold is not None)
        elif specimen is not new:
            run.by_counter = self.matcher.is_counter(new.sample_id) and not same_patient(new, specimen)
            judged_as = specimen.person
            lifecycle.take_patient(specimen, person := new.person)
            run.person, adds_particulars = person, specimen.person != judged_as and not holds
        if collected_at is not None and specimen.collected_at is None:
            specimen.collected_at = collected_at.replace(
                tzinfo=collected_at.tzinfo or self.rack.zone
            ).timestamp()
        if holds and hold and specimen.reported:
            for flag in holds:
                lifecycle.hold_identity(specimen, flag)
            # Either tube may be the mislabelled one. One that is already final keeps its report.
            for other in match.conflicting:
                if match.hold and other.queue is not None and not other.identity:
                    lifecycle.hold_identity(other, match.hold)
                    lifecycle.settle(other, now)
                    self.rack.put(other)
        return Placed(specimen, run, same_id_tubes, adds_particulars)

    def _opened_by(
        self, item: Input[Sample], birth_date: date | None, sex: str | None, age_years: float | None
    ) -> tuple[Specimen, Run]:
        """The tube that a run would open, and the run."""
        sample, now = item.message, item.received_at
        at = item.at if sample.measured_at else now
        new = Specimen(
            specimen_id(item), self._kind, sample.sample_id.strip(), at, now, sample.simulated, sample.patient_id,
            sample.patient_authority, None, birth_date, sex, age_years, self.rack.isolated,
        )  # fmt: skip
        if self.has_lis:
            self._follow_merges(new)
        return new, Run(item.id, item.device, sample.sample_id, at, now, sample.measured_at, _UNASSESSED)

    def _follow_merges(self, new: Specimen) -> None:
        if new.patient_id:
            ids = patients.current_ids(self._state, new.patient_id, new.patient_authority)
            new.patient_id, new.patient_authority = ids

    def order_of(
        self, item: Input[Sample], birth_date: date | None, sex: str | None, age_years: float | None
    ) -> Order | None:
        """The order of the tube that a run will join, if nothing puts that in doubt. It changes nothing."""
        new, run = self._opened_by(item, birth_date, sex, age_years)
        tube, hold, _ = self.matcher.match_run(new, run, self.under_sample_id(new))
        if tube is None or hold or tube.identity or not fits_order(new, tube.order):
            return None
        return tube.order

    def asked_for(self, sample_id: str, device: str, now: float, simulated: bool) -> Specimen | None:
        """The tube that a run would join, if it were made now and named no patient."""
        new = Specimen("", BLOOD_COUNT, sample_id, now, now, simulated)
        run = Run("", device, sample_id, now, now, datetime.fromtimestamp(now, UTC), _UNASSESSED)
        tube, hold, _ = self.matcher.match_run(new, run, self.under_sample_id(new))
        return None if hold else tube

    def add_run(self, placed: Placed, assessment: Assessment) -> list[Report]:
        """Returns the reports that change what the tube had reported before this run."""
        specimen, run, same_id_tubes, _ = placed
        run.assessment, is_first = assessment, not specimen.runs
        labels = (
            self._collect_early_labels(specimen, [*specimen.runs, run], same_id_tubes)
            if same_id_tubes
            else ()
        )
        sent = lifecycle.add_run(specimen, run, run.received_at, self._settings, labels)
        self.keep(specimen, run.id, sent)
        return [] if is_first else sent

    def add_label(self, item: Input[Message], label: Event, revision: int | None = None) -> Specimen | None:
        """Returns the label's tube, or None while it waits for one. `revision` is the one that its author saw."""
        message, now = item.message, item.received_at
        at = now if label.read_at is None else label.read_at
        new = Specimen(
            specimen_id(item), self._kind, message.ref.strip(), at, now, message.simulated, message.subject,
            isolated=self.rack.isolated,
        )  # fmt: skip
        if self.has_lis:
            self._follow_merges(new)
        label.patient_id = new.patient_id
        by_time = label.read_at is not None and not label.result_id
        same_id_tubes = self.rack.under_sample_id(new.sample_id, (at, now), REACH_SECONDS if by_time else inf)
        specimen = self.matcher.match_label(new, label, same_id_tubes, self._lead)
        if revision is not None:
            if specimen is None:
                raise StaleRevision("this result is no longer under that sample id")
            check_revision(specimen, revision)
        lifecycle.add_label(specimen or new, label, now, saw_all=revision is not None)
        self.keep(specimen or new, item.id)
        return specimen

    def take_waiting_labels(self, specimen: Specimen, same_id_tubes: Sequence[Specimen], now: float) -> None:
        for label in self._collect_early_labels(specimen, specimen.runs, same_id_tubes):
            lifecycle.add_label(specimen, label, now)

    def _collect_early_labels(
        self, specimen: Specimen, runs: list[Run], same_id_tubes: Sequence[Specimen]
    ) -> list[Event]:
        """The labels that came first, and that fit the tube with these runs better than any other."""
        others = [other for other in same_id_tubes if other is not specimen]
        waiting = [other for other in others if other.status == "waiting"]
        tube = structs.replace(specimen, runs=runs)
        collected: list[Event] = []
        for early in sorted(waiting, key=lambda other: other.touched_at):
            (label,) = early.events
            with suppress(UnusableInput):
                has_room = len(specimen.events) + len(collected) < lifecycle.MAX_EVENTS
                if has_room and self.matcher.match_label(early, label, [tube, *others], self._lead) is tube:
                    collected.append(label)
                    self.rack.move_inputs(early, specimen)
                    self.rack.remove(early)
        return collected

    def keep(self, specimen: Specimen, input_id: str, sent: Sequence[Report] = ()) -> None:
        self.rack.put(specimen)
        self.rack.links[input_id] = specimen.id
        self.rack.reports += sent


def check_revision(specimen: Specimen, revision: int) -> None:
    if revision != specimen.revision:
        raise StaleRevision(lifecycle.changes_since(specimen, revision))


def report_results(sent: Sequence[Report], cause: Input[Message], names: Sequence[Name] = ()) -> list[Result]:
    """The `report` payloads, for other systems to follow. They lack their own patient's name, and `names`."""
    return [
        Result("report", each.device, unnamed(report_body(each), [*names, *names_in(each.order)]), cause)
        for each in sent
    ]


def slide_body(report: Report) -> dict[str, Any]:
    """What a report says of the microscope. One that takes its results back says nothing."""
    if report.retracts:
        report = structs.replace(
            report, differential={}, slide=None, absolute_counts={}, uncorrected_wbc=None, answer=None
        )
    slide, answer = report.slide or Slide(), report.answer
    return {
        **{
            name: getattr(report, name)
            for name in ("differential", "absolute_counts", "uncorrected_wbc", "referred")
        },
        **{name: getattr(slide, name) for name in ("cells", "grades", "platelet_estimate", "comments")},
        "pathologist": answer and answer.by,
        "interpretation": answer and answer.interpretation,
    }


def report_body(report: Report) -> dict[str, Any]:
    same = (
        "specimen_id", "sample_id", "patient_id", "version", "status", "verified_by", "run", "values", "pending",
        "changed", "added", "ranges", "marks", "reason", "morphology", "comment", "contradictions", "retracted",
    )  # fmt: skip
    body = {"id": f"{report.specimen_id}-{report.version}"} | {name: getattr(report, name) for name in same}
    body |= slide_body(report)
    if report.order:
        body["orders"] = sorted({number for number, _ in panels.answered(report.order, report.values)} - {""})
    body["reported_at"] = datetime.fromtimestamp(report.made_at, UTC)
    return body | {name: True for name in ("simulated", "isolated") if getattr(report, name)}
