"""Which treatment a frame belongs to, and which treatment has the line.

Every treatment that gets frames is judged. One replaces another only after it has had the line to itself for a
while, so a stray frame costs a live treatment nothing.
"""

from collections.abc import Callable

from hemogate.pipelines.hct import clock
from hemogate.pipelines.hct.clock import ABANDONED_SECONDS, Step
from hemogate.pipelines.hct.lifecycle import Lifecycle
from hemogate.pipelines.hct.messages import Spectrum
from hemogate.pipelines.hct.records import EARLIER, TREATMENTS, Treatment, keep, open_treatments
from hemogate.pipelines.hct.register import Register
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.messages import Input, Message, Result
from hemogate.pipelines.state import State

# A treatment takes over its line after being the only sender for this many seconds and frames.
_CLAIM_SECONDS, _CLAIM_FRAMES = 15, 5
# A treatment that has run this long does not come from stray frames.
_ESTABLISHED_SECONDS = 60
# The shortest time between two patients in one chair.
_CHANGEOVER_SECONDS = 300

# Called with a treatment that has begun, or has a new patient.
OnIdentified = Callable[[Treatment], None]


class Lines:
    def __init__(
        self, settings: HctSettings, state: State, register: Register, on_identified: OnIdentified
    ) -> None:
        self._settings, self._state, self._register, self._on_identified = (
            settings,
            state,
            register,
            on_identified,
        )

    def place(self, item: Input[Spectrum]) -> tuple[Lifecycle, Step, list[Result]]:
        """The frame's treatment, moved on to it, and the alarms that this cleared elsewhere."""
        treatment = self._register.latest(item.device, item.message.treatment_id)
        if treatment is None or not treatment.frames:
            return self._begin(item, treatment)
        life, results = Lifecycle(treatment, self._settings, item.received_at), list[Result]()
        if treatment.displaced and (earlier := self._displaced_by_mistake(treatment, item)):
            life, results = self._restore(earlier, life, item)
            treatment = life.treatment
        if treatment.replaced_at is not None and self._is_late_after_replacement(treatment.replaced_at, item):
            return life, Step("late"), results
        if treatment.ended_at is not None and self._is_next_patient(treatment, item):
            step = Step("new_treatment")
        else:
            step = clock.advance(treatment, item.at, item.received_at)
        if step.kind != "new_treatment":
            return life, step, results
        displaced = treatment.record, treatment.alarms
        results += self.retire(treatment, item)
        life, step, cleared = self._begin(item, None)
        life.treatment.displaced = displaced
        return life, step, results + cleared

    def claim(self, life: Lifecycle, item: Input[Spectrum]) -> list[Result]:
        """Give the treatment its line once no other is sending there. Called after each frame that is in order."""
        treatment, register = life.treatment, self._register
        assert treatment.claim is not None
        others = [each for each in register.on_line(treatment.line) if each.record != treatment.record]
        if (heard := sum(each.frames for each in others)) != treatment.claim[2]:
            treatment.claim = treatment.watched, treatment.frames - 1, heard
        since, frames, _ = treatment.claim
        won = treatment.watched - since >= _CLAIM_SECONDS and treatment.frames - frames >= _CLAIM_FRAMES
        lasting = treatment.watched >= _CLAIM_SECONDS and treatment.frames >= _CLAIM_FRAMES
        results = []
        if won and all(_has_stopped(each, item.received_at) for each in others):
            for each in others:
                if not _may_still_be_connected(each, treatment):
                    results += self.close(each, item)
            others, treatment.claim, treatment.displaced = [], None, None
            results += self._adopt(life, item)
        if not others or (lasting and treatment.replaced_at is None):
            life.open()
        for each in others if treatment.open else ():
            if each.claim is None:
                each.claim = each.watched, each.frames, 0
                keep(self._state, TREATMENTS, each, each)
        return results

    def close(self, treatment: Treatment, item: Input[Message]) -> list[Result]:
        life = Lifecycle(treatment, self._settings, item.received_at)
        if treatment.open or not treatment.finished:
            life.close("replaced", item.at)
        return self._register.save(life, item)

    def retire(self, treatment: Treatment, item: Input[Message]) -> list[Result]:
        """Close a treatment whose id now names another one. Its record stays."""
        results = self.close(treatment, item)
        self._register.retire(treatment)
        return results

    def watch(
        self, now: float, listening_since: float, set_back_seconds: float
    ) -> tuple[list[Result], float]:
        """Run every open treatment's timers. Also returns when to run them next."""
        treatments, results = open_treatments(self._state), []
        self._register.recount(len(treatments))
        # A timer that starts after this check cannot be due before then.
        due = now + self._settings.shortest_timer_seconds
        for treatment in treatments:
            life, hct = Lifecycle(treatment, self._settings, now), treatment.hct
            if set_back_seconds:
                life.turn_back(set_back_seconds)
            is_queued = (Spectrum.kind, treatment.line) in self._state.queued
            due = min(due, life.watch(listening_since, is_queued))
            if life.entries or set_back_seconds or treatment.hct != hct:
                results += self._register.save(life, None)
        return results, due

    def _begin(
        self, item: Input[Spectrum], waiting: Treatment | None
    ) -> tuple[Lifecycle, Step, list[Result]]:
        register, treatment_id, results = self._register, item.message.treatment_id, []
        waiting = waiting or register.latest("", treatment_id)
        if waiting and waiting.ended_at is not None and item.at > waiting.ended_at:
            results, waiting = self.retire(waiting, item), None
        treatment = waiting or register.new(item, item.device, treatment_id)
        life = Lifecycle(treatment, self._settings, item.received_at)
        if waiting:
            life.stop_waiting()
            results += register.save(life, item)
            register.move_to_first_frame(treatment, item.device, item.received_at)
        step = life.begin(item.at, item.message.simulated)
        if not waiting and (moved := self._moved_from(item)):
            life.carry_over(moved)
        register.save(life, item, whole=True)
        self._on_identified(treatment)
        return life, step, results

    def _moved_from(self, item: Input[Spectrum]) -> Treatment | None:
        """The same treatment on another line. One that is still sending there is another patient's."""
        for each in self._register.under_id(item.message.treatment_id):
            pause = max(item.at - each.last_at, item.received_at - each.heard_at)
            stopped = each.frames < _CLAIM_FRAMES or pause >= max(_CLAIM_SECONDS, 3 * each.clock.cadence)
            if not each.finished and stopped and pause <= ABANDONED_SECONDS:
                return each
        return None

    def _adopt(self, life: Lifecycle, item: Input[Spectrum]) -> list[Result]:
        """Join it with the treatment that a person started on its line without an id."""
        treatment, register = life.treatment, self._register
        waiting = register.latest(treatment.line, "")
        if waiting is None or not waiting.open or treatment.clock.first_heard_at < waiting.heard_at:
            return []
        if len({treatment.patient_id, waiting.patient_id} - {None}) > 1:
            return []
        over = Lifecycle(waiting, self._settings, item.received_at)
        over.hand_over()
        results = register.save(over, item, whole=True)
        life.continue_from(waiting, register.log(waiting).entries)
        register.discard(waiting, treatment)
        self._on_identified(treatment)
        return results

    def _is_next_patient(self, ended: Treatment, item: Input[Spectrum]) -> bool:
        """For a sensor with a fixed id: a person has started a treatment, and the line has had a break."""
        waiting = self._register.latest(item.device, "")
        had_break = ended.drained or item.received_at - ended.heard_at > self._settings.silence_seconds
        return waiting is not None and waiting.open and had_break

    def _is_late_after_replacement(self, replaced_at: float, item: Input[Spectrum]) -> bool:
        return item.at < replaced_at and any(
            each.elapsed >= _ESTABLISHED_SECONDS and 0 <= item.received_at - each.heard_at < _CLAIM_SECONDS
            for each in self._register.on_line(item.device)
        )

    def _displaced_by_mistake(self, treatment: Treatment, item: Input[Spectrum]) -> Treatment | None:
        """The treatment that a frame with a wrong date replaced, if this frame continues it."""
        if treatment.displaced is None or item.at > treatment.started_at - ABANDONED_SECONDS / 2:
            return None
        earlier = self._state.get(EARLIER, treatment.displaced[0])
        return earlier if earlier and 0 < item.at - earlier.last_at <= _ESTABLISHED_SECONDS else None

    def _restore(
        self, earlier: Treatment, stray: Lifecycle, item: Input[Spectrum]
    ) -> tuple[Lifecycle, list[Result]]:
        assert stray.treatment.displaced is not None
        results = self.close(stray.treatment, item)
        self._register.discard(stray.treatment)
        self._register.restore(earlier)
        life = Lifecycle(earlier, self._settings, item.received_at)
        life.reinstate(stray.treatment.displaced[1])
        return life, results + self._register.save(life, item, whole=True)


def _has_stopped(treatment: Treatment, now: float) -> bool:
    """A treatment that sends in real time has stopped only after a silence by the gateway's clock."""
    if treatment.frames < _CLAIM_FRAMES or clock.is_replayed(treatment):
        return True
    return abs(now - (treatment.clock.late_run or treatment).heard_at) >= _CLAIM_SECONDS


def _may_still_be_connected(treatment: Treatment, successor: Treatment) -> bool:
    """Whether its patient may still be in the chair, as when a sensor restarts under a new id.

    The successor has neither their limits nor their baseline. So it stays open, and its silence calls a nurse.
    """
    expected = treatment.had_blood or treatment.patient_id or treatment.limits_by
    return (
        bool(expected)
        and not (treatment.finished or treatment.rinsed or clock.is_replayed(treatment))
        and (treatment.frames >= _CLAIM_FRAMES or treatment.announced_at is not None)
        and successor.announced_at is None
        and successor.clock.first_heard_at - treatment.heard_at < _CHANGEOVER_SECONDS
    )
