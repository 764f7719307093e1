"""A blood count's path: checks, drift, critical values, rules, the smear model, its tube and the risk score."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from hemogate.pipelines.cbc.assessment import asked_by_rules, assess, sender_flags
from hemogate.pipelines.cbc.checks import Checked, check, contradictions, is_discordant
from hemogate.pipelines.cbc.completing import as_on_record, completed
from hemogate.pipelines.cbc.conditions import Count
from hemogate.pipelines.cbc.groups import Patient
from hemogate.pipelines.cbc.hindsight import Hindsight
from hemogate.pipelines.cbc.history import HISTORY, Reasons
from hemogate.pipelines.cbc.judge import Judge
from hemogate.pipelines.cbc.measures import CbcMeter
from hemogate.pipelines.cbc.messages import AGE_FIELDS, Cbc
from hemogate.pipelines.cbc.patient import patient_of
from hemogate.pipelines.cbc.remembering import remember
from hemogate.pipelines.cbc.rules import Findings
from hemogate.pipelines.cbc.version import LIMITS_IN_FORCE, limits_version
from hemogate.pipelines.drift import watch as drift
from hemogate.pipelines.drift.measures import DriftMeter
from hemogate.pipelines.flags import Flag, strictest
from hemogate.pipelines.interface import Models
from hemogate.pipelines.messages import Input, Result
from hemogate.pipelines.quality import controls
from hemogate.pipelines.quality.gate import Gate, stretches
from hemogate.pipelines.quality.measures import QualityMeter
from hemogate.pipelines.risk import stream as risk
from hemogate.pipelines.risk.refit import RiskLearner
from hemogate.pipelines.settings import PipelineSettings
from hemogate.pipelines.smear import stream as smear
from hemogate.pipelines.smear.labels import MODEL_NAME, keep_example
from hemogate.pipelines.smear.messages import Smear
from hemogate.pipelines.smear.model import variables_of
from hemogate.pipelines.smear.refit import SmearLearner
from hemogate.pipelines.specimens import rejudging, release, smear_calls
from hemogate.pipelines.specimens.decisions import SpecimenPipeline
from hemogate.pipelines.specimens.differential import findings_named
from hemogate.pipelines.specimens.record import Assessment, Report, Run, Specimen, Values
from hemogate.pipelines.specimens.register import Placed, Register, report_results
from hemogate.pipelines.specimens.work import RELEASE_OFF
from hemogate.pipelines.state import State


class CbcPipeline(SpecimenPipeline):
    specimen_kind = Cbc.kind
    messages = (Cbc, Smear, drift.DriftClear)
    tables = (HISTORY, LIMITS_IN_FORCE, *smear.TABLES, *risk.TABLES, *drift.TABLES)

    def __init__(
        self, settings: PipelineSettings, *, automatic_release: bool = True, judge: Judge | None = None
    ) -> None:
        # `validate` sets it before each batch.
        self.hindsight: Hindsight | None = None
        self._automatic_release = automatic_release
        self._settings, self._specimens = settings.cbc, settings.specimens
        self._quality = settings.quality
        self._audit_rate = settings.smear.audit_rate
        self._judge, self._limits_version = judge or Judge(settings.cbc), limits_version(settings)
        self._rules = self._judge.rules
        self._drift = drift.DriftWatch(settings.drift)
        self._risk = risk.RiskStream(settings.risk, settings.cbc)
        self.meters = (CbcMeter(), QualityMeter(), DriftMeter(settings.drift))
        self.learners = (RiskLearner(settings.risk, settings.cbc), SmearLearner(settings.smear, settings.cbc))

    def warm_up(self) -> None:
        import_module("river.drift")
        import_module("river.metrics")
        self._drift.warm_up()
        self._risk.warm_up()

    def process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        for stretch in stretches(batch):
            for part in completed(stretch, state, Register(Cbc.kind, state, self._specimens)):
                yield from self._process(part, state, models)

    def tick(self, now: float, state: State) -> Iterator[Result]:
        if state.get(LIMITS_IN_FORCE, "") != self._limits_version:
            self._take_new_limits(now, state)
        return iter(Gate(state, self._quality).tick(now) + self._drift.tick(state))

    def _take_new_limits(self, now: float, state: State) -> None:
        for tube in state.rack.queued():
            is_ours = tube.kind == Cbc.kind and not (tube.training or tube.isolated)
            if is_ours and rejudging.under_new_limits(tube, partial(self.limits, tube, state), now):
                state.rack.put(tube)
            if is_ours and tube.on_smear:
                self._judge_smear(tube, state, now)
        state.put(LIMITS_IN_FORCE, "", self._limits_version)

    def _process(self, batch: Sequence[Input[Any]], state: State, models: Models) -> Iterator[Result]:
        tolerance = self._settings.arithmetic_tolerance
        counts = {item.id: item.message for item in batch if isinstance(item.message, Cbc)}
        checks = {id: check(cbc, tolerance, self._settings.site_tests) for id, cbc in counts.items()}
        trusted = {
            id: checked.trusted if _is_sound(counts[id], checked) else {}
            for id, checked in checks.items()
            if counts[id].specimen == "patient"
        }
        discordant = {
            id: checks[id].trusted
            for id, values in trusted.items()
            if not values and _is_measured(counts[id]) and is_discordant(checks[id])
        }
        known = self.hindsight
        stops = known.stops if known else None
        if known and stops is not None:
            watched = drift.Watched(suspect=set(known.suspect))
        else:
            watched = self._drift.watch(batch, trusted, discordant, state)

        state.load(HISTORY, [cbc.patient_id for cbc in counts.values() if cbc.patient_id])
        register = Register(Cbc.kind, state, self._specimens)
        register.expect(batch)
        gate = Gate(state, self._quality)
        reviewer = smear.Reviewer(state, models, self._rules.learnable, self._audit_rate)
        reviewer.score(
            (id, variables_of(counts[id], values, self._rules.alarms_of(counts[id])))
            for id, values in trusted.items()
        )
        risk_model, smear_model = models.active.get(RiskLearner.name), models.active.get(MODEL_NAME)
        versions = {"risk": risk_model and risk_model.version, "rules": self._rules.version}
        versions["limits"] = self._limits_version
        if smear_model:
            versions[MODEL_NAME] = smear_model.version

        results, scored, rows = [], [], []
        for item in batch:
            if (cbc := counts.get(item.id)) is not None:
                checked = checks[item.id]
                answer = _unjudged(item.id, cbc, checked, versions)
                results.append(Result("flags", item.device, answer, item))
                if cbc.specimen == "patient":
                    if suspect := item.id in watched.suspect:
                        answer["suspect"] = True
                    if stops is None:
                        stop = gate.admit(item, watched.shifts.get(item.id), results)
                    else:
                        stop = stops.get(item.id, [])
                    training = cbc.processing != "production"
                    placed = register.place(
                        item,
                        cbc.birth_date,
                        cbc.sex,
                        cbc.age_years,
                        training,
                        ward=cbc.ward,
                        collected_at=cbc.collected_at,
                    )
                    if placed.adds_particulars:
                        self._judge_earlier_runs(placed.specimen, state, item.received_at)
                    patient = self._patient(placed.specimen, state, cbc)
                    found, reasons = self._flag(
                        item, placed, patient, checked, suspect, stop, answer, reviewer, state
                    )
                    usable = not found.flags or strictest(found.flags) != "hold"
                    assessment = assess(cbc, checked, found, self._rules.alarms_of(cbc))
                    if not self._automatic_release:
                        assessment.flags = [*assessment.flags, RELEASE_OFF]
                    if changes := self._file_run(register, placed, assessment):
                        results += report_results(changes, item)
                    self._answer(placed, answer, reasons, state)
                    watched.file_under(item, placed.specimen.patient_key, state)
                    if usable and not known and self._risk.applies_to(patient):
                        scored.append(answer)
                        learn = not (suspect or cbc.doubtful or training)
                        patient_id = placed.specimen.patient_key or cbc.patient_id
                        rows.append(
                            risk.Row(item.id, patient_id, patient, checked.trusted, assessment, learn)
                        )
                elif stops is None:
                    results += controls.judge(item, answer, state, self._quality)
            elif isinstance(label := item.message, Smear):
                if specimen := register.add_label(item, label.event(item), label.revision):
                    self.follow(specimen, state)
                state.count_examples(MODEL_NAME)
            if item.id in watched.results:
                results += watched.results[item.id]

        scores = self._risk.score(rows, state, risk_model.model if risk_model else None)
        for answer, score in zip(scored, scores, strict=True):
            answer["risk"] = score
        return iter(results)

    def _flag(
        self,
        item: Input[Cbc],
        placed: Placed,
        patient: Patient,
        checked: Checked,
        drifting: bool,
        stop: list[Flag],
        answer: dict[str, Any],
        reviewer: smear.Reviewer,
        state: State,
    ) -> tuple[Findings, Reasons]:
        """A patient's count's own flags, and the reasons for review that its patient's history keeps."""
        cbc, specimen = item.message, placed.specimen
        history = (
            state.get(HISTORY, specimen.patient_key) if specimen.patient_key and cbc.measured_at else None
        )
        count = Count(cbc, patient, item.device, specimen.id, item.at)
        # A range can change a decision only through a later run of the same tube.
        known = self.hindsight
        ranges = not known or known.marks or item.id not in known.last_of_tube
        found = self._judge.run(count, checked, history, ranges=ranges)
        flags = found.flags
        if found.unevaluated:
            answer["unevaluated"] = found.unevaluated
        usable = cbc.status != "cancelled" and not specimen.identity and strictest(flags) != "hold"
        if usable:
            # The model learned from steady analyzers, so it may waive no rule while this one drifts or is stopped.
            unsteady = drifting or bool(stop and strictest(stop) == "hold")
            reviewer.advise(item.id, flags, answer, may_waive=not unsteady)
            counted = any(run.decision != "hold" for run in specimen.runs)
            if not (unsteady or cbc.doubtful or counted) and (
                audit := reviewer.audit(item, strictest(flags) == "review")
            ):
                flags.append(audit)
        if stop:
            flags += stop
            usable = usable and strictest(stop) != "hold"
        if cbc.status != "final" or cbc.unread_fields:
            flags += sender_flags(cbc)
        return found, found.settled() if usable and found.reasons else {}

    def _file_run(self, register: Register, placed: Placed, assessment: Assessment) -> list[Report]:
        tube, run = placed.specimen, placed.run
        if not (self.hindsight and run.id in self.hindsight.last_of_tube and _is_untouched(placed)):
            return register.add_run(placed, assessment)
        run.assessment = assessment
        release.decide(tube, run, (), self._specimens)
        tube.runs.append(run)
        if placed.same_id_tubes:
            register.rack.remove(tube)
        return []

    def _judge_earlier_runs(self, tube: Specimen, state: State, now: float) -> None:
        reassess, limits = partial(self.reassess, tube, state=state), partial(self.limits, tube, state)
        rejudging.after_rerun(tube, reassess, limits, now)

    def _patient(self, specimen: Specimen, state: State, cbc: Cbc | None = None) -> Patient:
        unread = bool(cbc and cbc.unread_fields and any(name in AGE_FIELDS for name in cbc.unread_fields))
        return patient_of(specimen, state, self._settings.age_wards, unread)

    def _answer(self, placed: Placed, answer: dict[str, Any], reasons: Reasons, state: State) -> None:
        """Complete the answer with what the tube has decided, and learn from the tube."""
        specimen, run = placed.specimen, placed.run
        answer["specimen_id"], answer["decision"] = specimen.id, run.decision
        answer["marks"] = run.assessment.marks
        if flags := run.assessment.flags:
            answer["flags"], answer["critical"] = flags, bool(run.criticals)
            answer |= asked_by_rules(run.assessment, answer["values"])
        if not (self.hindsight and run.id in self.hindsight.last_of_patient):
            self._learn(specimen, state, reasons, None)
        for other in placed.same_id_tubes:
            if other.identity and other is not specimen:
                self.follow(other, state)

    def follow(self, specimen: Specimen, state: State, former_patient: str | None = None) -> None:
        self._learn(specimen, state, {}, former_patient)

    def _learn(self, specimen: Specimen, state: State, reasons: Reasons, former_patient: str | None) -> None:
        report = specimen.report
        has_text = report and (report.slide or report.morphology or report.comment or report.answer)
        if specimen.ever_labelled or specimen.on_smear or specimen.reopened or has_text:
            self._judge_smear(specimen, state, specimen.touched_at)
        if specimen.patient_key or former_patient:
            remember(specimen, state, reasons, former_patient)
        if not (specimen.isolated or self.hindsight) and specimen.ever_labelled:
            keep_example(specimen, state, self._rules, self._settings.arithmetic_tolerance)

    def _judge_smear(self, tube: Specimen, state: State, now: float) -> None:
        limits, findings = partial(self.limits, tube, state), partial(self.critical_findings, tube, state)
        if smear_calls.judge(tube, limits, findings, self._specimens, now):
            state.rack.put(tube)

    def critical_findings(self, specimen: Specimen, state: State, findings: list[str]) -> list[Flag]:
        named = findings_named(findings) if findings else ()
        if not (wanted := [name for name in self._specimens.differential.call_findings if name in named]):
            return []
        is_known = specimen.patient_key is not None and not specimen.identity
        history = state.get(HISTORY, specimen.patient_key or "") if is_known else None
        seconds = self._settings.rules.look_back_days * 86400
        calls = history.calls_before(specimen.id, specimen.at, seconds) if history else []
        return smear_calls.finding_flags(wanted, {code for call in calls for code in call.values})

    def reassess(self, specimen: Specimen, run: Run, state: State) -> Assessment | None:
        if (cbc := state.message_of(Cbc, run)) is None:
            return None
        cbc = as_on_record(cbc, specimen, run.at, state.rack.zone)
        checked = check(cbc, self._settings.arithmetic_tolerance, self._settings.site_tests)
        history = (
            state.get(HISTORY, specimen.patient_key) if specimen.patient_key and run.measured_at else None
        )
        count = Count(cbc, self._patient(specimen, state, cbc), run.device, specimen.id, run.at)
        return assess(cbc, checked, self._judge.run(count, checked, history), self._rules.alarms_of(cbc))

    def limits(self, specimen: Specimen, state: State, values: Values) -> Assessment:
        return self._judge.entered(specimen.id, self._patient(specimen, state), values)

    def contradictions(self, values: Values) -> list[Flag]:
        return contradictions(values, self._settings.arithmetic_tolerance)


def _is_untouched(placed: Placed) -> bool:
    """Whether nothing but an order came before this run, under its sample id."""
    tube, _, same_id_tubes, _ = placed
    return not same_id_tubes or (
        len(same_id_tubes) == 1
        and same_id_tubes[0] is tube
        and tube.status == "ordered"
        and not tube.ever_labelled
    )


def _is_sound(cbc: Cbc, checked: Checked) -> bool:
    """Whether its numbers are a patient's, as measured."""
    return _is_measured(cbc) and (not checked.flags or strictest(checked.flags) != "hold")


def _is_measured(cbc: Cbc) -> bool:
    return cbc.processing == "production" and cbc.status != "cancelled"


def _unjudged(id: str, cbc: Cbc, checked: Checked, versions: dict[str, Any]) -> dict[str, Any]:
    answer: dict[str, Any] = {
        "id": id,
        "specimen_id": None,
        "sample_id": cbc.sample_id,
        "patient_id": cbc.patient_id,
        "measured_at": cbc.measured_at,
        "specimen": cbc.specimen,
        "decision": "none",
        "critical": False,
        "flags": [],
        "values": checked.values,
        "marks": {},
        "risk": risk.NOT_APPLICABLE,
        "smear": None,
        "models": versions,
    }
    if checked.extras:
        answer["extras"] = checked.extras
    return answer
