"""Finding the treatment that a `treatment` message or a person's action means, and handing it the event."""

from typing import Any
from urllib.parse import urlencode

from hemogate.pipelines.hct import actions
from hemogate.pipelines.hct.actions import MARK_VALUES, SetLimits, StartTreatment, TreatmentAction
from hemogate.pipelines.hct.clock import ABANDONED_SECONDS
from hemogate.pipelines.hct.lifecycle import Lifecycle
from hemogate.pipelines.hct.lines import Lines, OnIdentified
from hemogate.pipelines.hct.messages import TreatmentEvent
from hemogate.pipelines.hct.pairs import digest
from hemogate.pipelines.hct.records import Limits, Treatment, find
from hemogate.pipelines.hct.register import Register, default_limits
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.messages import Input, Result, UnusableInput
from hemogate.pipelines.state import State


class Orders:
    def __init__(
        self,
        settings: HctSettings,
        state: State,
        register: Register,
        lines: Lines,
        on_identified: OnIdentified,
    ) -> None:
        self._settings, self._state, self._register = settings, state, register
        self._lines, self._on_identified = lines, on_identified

    def on_event(self, item: Input[TreatmentEvent]) -> list[Result]:
        message, results = item.message, []
        author = (message.author or "").strip() or item.device

        def life_of(treatment: Treatment) -> Lifecycle:
            return Lifecycle(treatment, self._settings, item.received_at, author, item.at)

        found = self._addressed(item)
        lives = [life_of(each) for each in found]
        if lives and all(life.is_late(message.event) for life in lives):
            for life in lives:
                life.record_late(message.event)
                self._register.save(life, item)
            return []
        if not found or all(_is_superseded(each, item) for each in found):
            for each in found:
                results += self._lines.retire(each, item)
            line = message.line or next((each.line for each in found if each.line == item.device), None)
            guess = found[0].line if found else item.device
            lives = [life_of(self._register.new(item, line or guess, message.treatment_id, line is not None))]
        for life in lives:
            patient_id = life.treatment.patient_id
            self._apply(life, message)
            results += self._finish(life, item, patient_id)
        return results

    def on_start(self, item: Input[StartTreatment]) -> list[Result]:
        message, register, results = item.message, self._register, []
        treatment_id = (message.treatment_id or "").strip()
        present = [each for each in register.on_line(message.line) if each.ended_at is None]
        waiting = (register.latest(message.line, each) for each in {"", treatment_id})
        present += [each for each in waiting if each and each.open and not each.frames]
        # A line that is already sending only lacks its patient, unless the blood that it saw was an earlier one's.
        if (
            any(
                each.patient_id
                or each.rinsed
                or "line_silent" in each.alarms
                or treatment_id not in ("", each.treatment_id)
                for each in present
            )
            or len(present) > 1
        ):
            raise UnusableInput(f"{message.line} has a treatment in progress; end that one first")
        if not present and (earlier := register.latest(message.line, treatment_id)):
            results = self._lines.retire(earlier, item)
        treatment = present[0] if present else register.new(item, message.line, treatment_id)
        life = Lifecycle(treatment, self._settings, item.received_at, message.author)
        life.start(message.subject, self._limits(treatment, message))
        return self._finish(life, item, None) + results

    def on_action(self, item: Input[TreatmentAction]) -> list[Result]:
        message = item.message
        if (treatment := find(self._state, message.record)) is None:
            raise UnusableInput("there is no such treatment")
        if treatment.record != message.record or message.revision > treatment.revision:
            raise UnusableInput("that is not the treatment's present record; look at it again")
        life, patient_id = (
            Lifecycle(treatment, self._settings, item.received_at, message.author),
            treatment.patient_id,
        )
        match message:
            case actions.AcknowledgeAlarms():
                life.acknowledge(message.revision, message.text)
            case actions.PauseAlarms():
                life.pause(message.revision, message.minutes, message.text)
            case actions.AddMark():
                life.mark(message.mark, message.values, message.text, message.minutes_ago)
            case actions.WithdrawMark():
                life.withdraw(message.entry, self._register.log(treatment).entries, MARK_VALUES)
            case actions.SetLimits():
                _refuse_if_over(treatment)
                life.require_revision(message.revision)
                life.set_limits(self._limits(treatment, message))
            case actions.AssignPatient():
                life.require_revision(message.revision)
                life.assign(str(message.subject))
            case actions.EndTreatment():
                life.require_revision(message.revision)
                life.end()
            case actions.ResumeTreatment():
                life.require_revision(message.revision)
                self._resume(life)
        return self._finish(life, item, patient_id)

    def _addressed(self, item: Input[TreatmentEvent]) -> list[Treatment]:
        """The treatments that a message is about.

        One id is on two lines when a patient has changed chairs, and also when two sensors use the same id.
        """
        message = item.message
        found = self._register.under_id(message.treatment_id)
        if message.line:
            return [each for each in found if each.line == message.line or not each.line_known]
        running = [each for each in found if not each.finished]
        own = next((each for each in found if each.line == item.device and each.line_known), None)
        if own and not own.finished:
            return [
                each
                for each in running
                if each is own or (own.patient_id and each.patient_id == own.patient_id)
            ]
        if own:
            return [each for each in running if not each.line_known] or [own]
        same_patient = [each for each in running if message.subject and each.patient_id == message.subject]
        return same_patient or running or sorted(found, key=lambda each: each.heard_at)[-1:]

    def _apply(self, life: Lifecycle, message: TreatmentEvent) -> None:
        treatment = life.treatment
        if life.is_late(message.event):
            life.record_late(message.event)
            return
        if _is_other_patient(treatment, message):
            raise UnusableInput("this treatment belongs to another patient; a new one begins with `start`")
        limits = self._limits(treatment, message)
        if message.event == "start":
            life.start(message.subject, limits)
            return
        if message.subject:
            life.assign(message.subject)
        if message.event == "end":
            life.end()
            return
        if message.event == "resume":
            self._resume(life)
        _refuse_if_over(treatment)
        life.set_limits(limits)

    def _resume(self, life: Lifecycle) -> None:
        treatment, register = life.treatment, self._register
        latest = register.latest(treatment.line if treatment.line_known else "", treatment.treatment_id)
        others = [*register.on_line(treatment.line), register.latest(treatment.line, "")]
        if latest is not treatment or any(each and each.open and each is not treatment for each in others):
            raise UnusableInput(
                f"{treatment.line} has gone on to another treatment, at {_line_page(treatment)}"
            )
        life.resume()

    def _limits(self, treatment: Treatment, message: TreatmentEvent | StartTreatment | SetLimits) -> Limits:
        """A limit on blood volume that is removed goes back to the unit's, so that those alarms are never off."""
        removed, own, usual = getattr(message, "remove", ()), treatment.limits, default_limits(self._settings)
        return Limits(
            message.hct_limit or (usual if "hct_limit" in removed else own).hct,
            message.rbv_limit or (usual if "rbv_limit" in removed else own).rbv,
            message.rbv_fall_limit or (usual if "rbv_fall_limit" in removed else own).rbv_fall,
        )

    def _finish(self, life: Lifecycle, item: Input[Any], patient_before: str | None) -> list[Result]:
        """Save it. A person's action, and anyone's change of limits, is published and goes in the audit trail."""
        treatment, message = life.treatment, item.message
        changed_limits = [entry for entry in life.entries if entry.kind == "limits"]
        results = self._register.save(life, item, whole=True)
        if treatment.patient_id != patient_before:
            self._on_identified(treatment)
        if not isinstance(message, TreatmentEvent):
            body = message.published(item.id)
        elif changed_limits:
            body = {
                "id": digest(item.id, treatment.record),
                "action": SetLimits.kind,
                "decided_at": message.at,
            }
            body |= {"author": changed_limits[0].author, "via": item.device}
        else:
            return results
        body |= {"record": treatment.record, "treatment_id": treatment.treatment_id, "line": treatment.line}
        body["audit"] = f"{treatment.record} on {treatment.line}"
        if changed_limits:
            limits = treatment.limits
            body |= {"hct_limit": limits.hct, "rbv_limit": limits.rbv, "rbv_fall_limit": limits.rbv_fall}
            body["audit"] += f": {limits}"
        return [Result("action", item.device, body, item), *results]


def _is_superseded(treatment: Treatment, item: Input[TreatmentEvent]) -> bool:
    """Whether the message is about a new treatment under this one's id."""
    message = item.message
    if message.event == "start" and (treatment.finished or _is_other_patient(treatment, message)):
        return True
    pause = min(item.at - treatment.last_at, item.received_at - treatment.heard_at)
    has_run = treatment.frames > 0 or treatment.finished
    return message.event in ("start", "limits") and has_run and pause > ABANDONED_SECONDS


def _is_other_patient(treatment: Treatment, message: TreatmentEvent) -> bool:
    return len({treatment.patient_id, message.subject} - {None}) > 1


def _line_page(treatment: Treatment) -> str:
    return f"/treatment?{urlencode({'line': treatment.line})}"


def _refuse_if_over(treatment: Treatment) -> None:
    if treatment.finished:
        raise UnusableInput(
            f"this treatment is over, so its limits cannot change; its line's present one is at {_line_page(treatment)}"
        )
