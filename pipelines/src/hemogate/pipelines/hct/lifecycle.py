"""A treatment's state machine: every change to its patient, limits, end and alarms. No I/O, and no clock.

    waiting ──frame──> monitored ──end──> ended ──blood keeps coming──> ended, in alarm
                        │    ^──────────────┴───────────resume───────────────┘
                        └──> replaced, or abandoned after two hours of silence

1. A treatment that is open is either getting numbers, or will alarm within a bounded time.
2. Whatever is in doubt can raise an alarm, and cannot clear one.
3. An acknowledgement or a pause stops the tone and the escalation. The alarm stays on.
4. Every change is an entry of the log.
"""

from collections.abc import Collection
from math import inf
from typing import Any

from msgspec import structs

from hemogate.pipelines.hct import alarms, clock
from hemogate.pipelines.hct.calibration import FrameEstimate
from hemogate.pipelines.hct.clock import ABANDONED_SECONDS, LAG_SLACK_SECONDS, Step
from hemogate.pipelines.hct.records import Attention, Entry, EntryKind, Limits, Mark, Refill, Treatment
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.messages import StaleRevision, UnusableInput

REFILL_SECONDS = 600
MAX_ENTRIES = 2000
_REFILL_GRACE_SECONDS = 120
# Two clocks that agree may differ by this much. A date that is this far ahead of both clocks is wrong.
_CLOCK_SLACK_SECONDS, _WRONG_DATE_SECONDS = 60, 12 * 3600
# Without a `start`, a treatment's first limits may be dated this long before its first frame.
_EARLY_LIMITS_SECONDS = 900
# An `end` is ignored if blood has flowed for this long since its date.
_FLOW_AFTER_END_SECONDS = 300
# A mark may be from this long before the first frame, as the first blood pressure is.
_EARLY_MARK_SECONDS = 3600


class Lifecycle:
    """Applies one event, which the gateway received at `now`. `entries` is what that adds to the log.

    `at` is the event's date by its sender's clock. A person's action at the gateway has none, and is never late.
    """

    def __init__(
        self,
        treatment: Treatment,
        settings: HctSettings,
        now: float,
        author: str | None = None,
        at: float | None = None,
    ) -> None:
        self.treatment, self._settings, self.now, self._author, self._at = (
            treatment,
            settings,
            now,
            author,
            at,
        )
        self.entries: list[Entry] = []
        # Those of them that raise or clear an alarm, by revision.
        self.alarm_changes: dict[int, Entry] = {}
        self._logged_alarms = treatment.alarms

    # Orders: start, limits, end and resume.

    def is_late(self, event: str) -> bool:
        """Whether the event is dated before the treatment's start, or before a newer order."""
        treatment, at = self.treatment, self._at
        if at is None:
            return False
        announced = treatment.announced_at is not None
        # Limits may overtake the start that they follow.
        first_start = event == "start" and not announced and not treatment.finished
        if treatment.ordered_at is not None and at < treatment.ordered_at and not first_start:
            return True
        if event == "start" and treatment.replaced_at is not None and at < treatment.replaced_at:
            return True
        if event == "end" and self._blood_went_on_after(at):
            return True
        if treatment.announced_at is not None:
            start = min(treatment.announced_at, treatment.started_at)
        elif first_start:
            start = treatment.started_at - ABANDONED_SECONDS
        else:
            first_limits = event == "limits" and treatment.limits_by is None
            start = treatment.started_at - first_limits * _EARLY_LIMITS_SECONDS
        # If the line's clock is ahead, an order that was written just now only seems late.
        return at < start and not (self._in_real_time() and abs(at - self.now) <= _CLOCK_SLACK_SECONDS)

    def record_late(self, event: str) -> None:
        if self.treatment.revision < MAX_ENTRIES:
            self._log("late", text=event)

    def start(self, patient_id: str | None, limits: Limits) -> None:
        treatment = self.treatment
        if treatment.announced_at is None or not treatment.open:
            treatment.announced_at = self.now if self._at is None else self._at
            treatment.open, treatment.expected_at = True, self.now
            self._order("start")
        if patient_id:
            self.assign(patient_id)
        if not self.is_late("limits"):
            self.set_limits(limits)

    def assign(self, patient_id: str) -> None:
        if patient_id != (before := self.treatment.patient_id):
            self.treatment.patient_id = patient_id
            self._log("assign", text=before and "corrected")
            self.treatment.ordered_revision = self.treatment.revision

    def set_limits(self, limits: Limits) -> None:
        treatment, before = self.treatment, self.treatment.limits
        if limits == before:
            # Repeated limits still count as the latest order, so that older ones that arrive later are ignored.
            self._date_order()
            return
        treatment.limits, treatment.limits_by = limits, self._author
        self._order("limits", limits=limits)
        if limits.hct is None:
            alarms.switch(treatment, "hct_limit", False)
            self._log_alarms()

    def end(self) -> None:
        treatment = self.treatment
        if treatment.ended_at is not None and self._at is not None:
            # A device's repeated `end` must not restart the wait for `blood_after_end`.
            self._date_order()
            return
        if treatment.ended_at is None:
            treatment.ended_at, treatment.ended_level = self._time(), treatment.level
        treatment.drained = False
        alarms.begin_ended(treatment)
        self._order("end")
        self._close()

    def resume(self) -> None:
        treatment = self.treatment
        if treatment.ended_at is None:
            raise UnusableInput("this treatment has not been ended")
        if self.now - treatment.heard_at > ABANDONED_SECONDS:
            raise UnusableInput("its line has sent nothing for over two hours; start a new treatment")
        treatment.ended_at = treatment.replaced_at = None
        treatment.open, treatment.expected_at, treatment.claim = True, self.now, (treatment.watched, 0, 0)
        self._order("resume")
        alarms.switch(treatment, "blood_after_end", False)
        self._log_alarms()

    def require_revision(self, revision: int) -> None:
        if revision < self.treatment.ordered_revision:
            raise StaleRevision("this treatment's patient, limits or end changed meanwhile; look at it again")

    # Its place on the line.

    def open(self) -> None:
        if not self.treatment.open:
            self.treatment.open, self.treatment.replaced_at = True, None
            self._log("opened")

    def close(self, why: EntryKind, at: float) -> None:
        if self.treatment.ended_at is None:
            self.treatment.replaced_at = at
        self.treatment.claim = (self.treatment.watched, self.treatment.frames, 0)
        self._log(why)
        self._close()

    def stop_waiting(self) -> None:
        alarms.switch(self.treatment, "line_silent", False)
        self._log_alarms()

    def begin(self, at: float, simulated: bool) -> Step:
        """Its first frame."""
        self.treatment.simulated = simulated
        return clock.begin(self.treatment, at, self.now)

    def carry_over(self, moved: Treatment) -> None:
        """The patient has come from another line, under the same id."""
        self._author = moved.limits_by
        self.treatment.start_missed |= moved.had_blood
        if moved.patient_id:
            self.treatment.patient_id = moved.patient_id
        self.set_limits(moved.limits)
        self.treatment.ordered_at, self._author = moved.ordered_at, None

    def reinstate(self, alarms_before: list[str]) -> None:
        """Undo a replacement that was a mistake."""
        self.treatment.replaced_at = None
        self.treatment.alarms = alarms_before
        self.treatment.poor_seconds = self._settings.poor_signal_seconds * ("poor_signal" in alarms_before)
        self._show_alarms()

    def hand_over(self) -> None:
        self._close()

    def continue_from(self, waiting: Treatment, log: list[Entry]) -> None:
        """Take over the patient, limits and log of a treatment that a person started for this line."""
        treatment, own, given = self.treatment, self.treatment.limits, waiting.limits
        waited = treatment.clock.first_heard_at - waiting.heard_at
        self.entries += [
            structs.replace(
                entry,
                second=round(entry.second - waited, 1),
                about=entry.about and entry.about + treatment.revision,
            )
            for entry in log
        ]
        treatment.revision += len(log)
        treatment.announced_at = waiting.announced_at
        if waiting.patient_id:
            treatment.patient_id = waiting.patient_id
        if treatment.limits_by is None:
            treatment.limits, treatment.limits_by = given, waiting.limits_by
        elif waiting.limits_by is not None:
            hct = min(filter(None, (own.hct, given.hct)), default=None)
            self._author = f"{waiting.limits_by} and {treatment.limits_by}"
            self.set_limits(Limits(hct, max(own.rbv, given.rbv), min(own.rbv_fall, given.rbv_fall)))
        treatment.ordered_revision = treatment.revision

    # Frames.

    def follow(self, step: Step, reading: FrameEstimate, level: float | None, trusted: bool) -> None:
        """A frame in order, whose numbers the treatment now holds. `level` is its estimate, if it shows blood."""
        treatment = self.treatment
        silence_seconds = self._settings.silence_seconds
        treatment.behind = clock.is_behind(treatment, silence_seconds)
        if step.ends_outage:
            treatment.missed_seconds = min(treatment.missed_seconds + step.waited, silence_seconds)
        elif treatment.missed_seconds:
            treatment.missed_seconds = max(treatment.missed_seconds - step.seconds / 2, 0.0)
        if treatment.alarms:
            alarms.switch(treatment, "line_silent", False)
        if treatment.ended_at is not None:
            treatment.drained |= reading.quality == "no_blood" or step.seconds > silence_seconds
            alarms.check_ended(treatment, step.seconds, level)
        else:
            if treatment.hct is not None:
                alarms.check_limits(
                    treatment, treatment.hct, treatment.rbv, reading.margin, step, trusted=trusted
                )
            alarms.check_signal(treatment, step, self._settings)
            if treatment.refill:
                self._follow_refill(treatment.refill)
        if treatment.alarms is not self._logged_alarms:
            self._show_alarms()

    def follow_doubtful(self, step: Step, hct: float, rbv: float | None, margin: float) -> None:
        """A frame that is late, unless the clock has been set back."""
        treatment = self.treatment
        if treatment.open and treatment.ended_at is None:
            alarms.check_limits(treatment, hct, rbv, margin, step, trusted=False)
            self._log_alarms(step.seconds)

    # Time.

    def turn_back(self, seconds: float) -> None:
        """The gateway's clock was set back. That must lengthen neither a pause nor the wait for a nurse."""
        self.treatment.paused_until -= seconds
        for attention in self.treatment.attention.values():
            attention.raised_at -= seconds
            attention.paused_until -= seconds

    def watch(self, listening_since: float, is_queued: bool) -> float:
        """Alarm silence and escalate. Returns when to run this next."""
        treatment, now, due = self.treatment, self.now, inf
        silence_seconds = self._settings.silence_seconds
        # A time far ahead is from before the gateway's clock was set back.
        heard = (
            each for each in (treatment.heard_at, treatment.expected_at) if each <= now + silence_seconds
        )
        quiet_since = max((listening_since, *heard))
        if quiet_since == treatment.heard_at and treatment.ended_at is None:
            silence_seconds = clock.allowed_silence(treatment, silence_seconds)
        if "line_silent" in treatment.alarms:
            if now - quiet_since >= ABANDONED_SECONDS:
                self.close("abandoned", treatment.last_at)
                # Limits that were set ahead of time still apply to its first frame.
                treatment.replaced_at = treatment.replaced_at if treatment.frames else None
        # A queued frame may prove to be a repeat or unreadable, so it delays the alarm only for a while.
        elif now - quiet_since < silence_seconds + is_queued * LAG_SLACK_SECONDS:
            due = quiet_since + silence_seconds
            if now - treatment.heard_at >= silence_seconds:
                treatment.hct = treatment.rbv = treatment.so2 = None
            elif treatment.frames:
                due = min(due, treatment.heard_at + silence_seconds)
        elif treatment.ended_at is not None:
            # `blood_seconds` stays at its limit, so blood that comes back alarms at once.
            self._close()
        else:
            alarms.switch(treatment, "line_silent", True)
            self._log_alarms()
        for alarm, attention in treatment.attention.items():
            if attention.acknowledged_by is None and not attention.escalated:
                escalates_at = (
                    max(attention.raised_at, attention.paused_until) + self._settings.escalate_seconds
                )
                if now >= escalates_at:
                    attention.escalated = True
                    self._log("escalated", alarm=alarm)
                else:
                    due = min(due, escalates_at)
        return due

    # What a nurse does.

    def acknowledge(self, revision: int, text: str | None) -> None:
        """It covers the alarms that its author saw, and no later one."""
        for alarm, attention in self._seen(revision):
            attention.acknowledged_by, attention.escalated = self._author, False
            self._log("acknowledged", alarm=alarm)
        if text:
            self.mark("note", text=text)

    def pause(self, revision: int, minutes: float, text: str | None) -> None:
        """It covers the alarms that its author saw, and technical ones to come. A new patient alarm sounds."""
        if minutes > (most := self._settings.max_pause_minutes):
            raise UnusableInput(f"a pause lasts at most {most:g} minutes")
        if not self.treatment.open:
            raise UnusableInput("this treatment is over")
        until = self.treatment.paused_until = self.now + 60 * minutes
        for _, attention in self._seen(revision):
            attention.paused_until, attention.escalated = until, False
        self._log("paused", values=(minutes,))
        if text:
            self.mark("note", text=text)

    def mark(
        self, kind: Mark, values: tuple[float, ...] = (), text: str | None = None, minutes_ago: float = 0
    ) -> None:
        treatment = self.treatment
        if treatment.revision >= MAX_ENTRIES:
            raise UnusableInput(f"a treatment's log takes at most {MAX_ENTRIES:,} entries")
        if kind == "refill":
            self._begin_refill()
            return
        if 60 * minutes_ago > self._second() + _EARLY_MARK_SECONDS:
            raise UnusableInput("that is over an hour before this treatment began")
        self._log(kind, -60 * minutes_ago, values=values, text=text)
        interrupts = kind == "bolus" or (kind == "ultrafiltration" and values[0] > 0)
        if treatment.refill and interrupts:
            self._end_refill(text=f"interrupted by {'a bolus' if kind == 'bolus' else 'ultrafiltration'}")

    def withdraw(self, revision: int, log: list[Entry], marks: Collection[str]) -> None:
        if not 0 < revision <= len(log) or log[revision - 1].kind not in marks:
            raise UnusableInput("only a mark or a note can be withdrawn")
        if any(entry.kind == "withdrawn" and entry.about == revision for entry in log):
            raise UnusableInput("that entry has been withdrawn already")
        if self.treatment.refill and self.treatment.refill.revision == revision:
            self.treatment.refill = None
        self._log("withdrawn", about=revision)

    def _seen(self, revision: int) -> list[tuple[str, Attention]]:
        return [
            (alarm, attention)
            for alarm, attention in self.treatment.attention.items()
            if attention.revision <= revision and attention.acknowledged_by is None
        ]

    def _begin_refill(self) -> None:
        treatment = self.treatment
        if treatment.refill:
            raise UnusableInput("a refill check is running")
        # A bubble in the latest frame must not prevent a check, so the filtered level of a moment ago will do.
        fresh = max(treatment.watched - treatment.level_watched, self.now - treatment.heard_at) <= 30
        if treatment.phase != "running" or treatment.level is None or not treatment.open or not fresh:
            raise UnusableInput("a refill check needs a current Hct and a baseline")
        self._log("refill")
        treatment.refill = Refill(treatment.elapsed, treatment.level, treatment.version, treatment.revision)

    def _follow_refill(self, refill: Refill) -> None:
        treatment = self.treatment
        overdue = treatment.elapsed - refill.elapsed - REFILL_SECONDS
        if treatment.version != refill.version:
            self._end_refill(text="the calibration changed")
        elif overdue > _REFILL_GRACE_SECONDS:
            self._end_refill(text="the line had no Hct after ten minutes")
        elif overdue >= 0 and treatment.hct is not None and treatment.level and treatment.steady_frames:
            # Without the line's offset, which a reference may have moved meanwhile.
            self._end_refill(values=(round(treatment.level - refill.level, 2),))

    def _end_refill(self, **outcome: Any) -> None:
        assert self.treatment.refill is not None
        self._log("refill_result", about=self.treatment.refill.revision, **outcome)
        self.treatment.refill = None

    def _close(self) -> None:
        treatment = self.treatment
        if treatment.refill:
            self._end_refill(text="the treatment ended")
        treatment.open, treatment.alarms, treatment.changing = False, [], {}
        treatment.poor_seconds = treatment.paused_until = 0.0
        self._log_alarms()

    def _show_alarms(self) -> None:
        """A treatment in alarm gets a card, even before it has taken over its line."""
        treatment = self.treatment
        if treatment.ended_at is not None:
            treatment.open = bool(treatment.alarms)
        elif treatment.alarms:
            self.open()
        self._log_alarms()

    def _log_alarms(self, seconds_later: float = 0.0) -> None:
        treatment, before = self.treatment, self._logged_alarms
        self._logged_alarms = treatment.alarms
        for alarm in alarms.ALARMS:
            if alarm in before and alarm not in treatment.alarms:
                self._log("cleared", seconds_later, alarm=alarm)
                treatment.attention.pop(alarm, None)
            elif alarm in treatment.alarms and alarm not in before:
                self._log("raised", seconds_later, alarm=alarm)
                paused_until = treatment.paused_until if alarm in ("poor_signal", "line_silent") else 0.0
                treatment.attention[alarm] = Attention(treatment.revision, self.now, None, paused_until)

    def _order(self, kind: EntryKind, **fields: Any) -> None:
        self._log(kind, **fields)
        self.treatment.ordered_revision = self.treatment.revision
        self._date_order()

    def _date_order(self) -> None:
        """An order from the future must not make all later ones late."""
        treatment, at = self.treatment, self._at
        by_the_line = treatment.started_at + self._second()
        if at is None and not treatment.frames:
            # It is not known yet what the line's clock will say.
            return
        slack = _CLOCK_SLACK_SECONDS if self._in_real_time() else _WRONG_DATE_SECONDS
        if at is None or at > max(self.now, by_the_line) + slack:
            at = min(self.now, by_the_line)
        treatment.ordered_at = max(at, treatment.ordered_at or at)

    def _blood_went_on_after(self, at: float) -> bool:
        treatment = self.treatment
        since = min(treatment.last_at, treatment.heard_at) - at
        in_blood = treatment.hct is not None and not treatment.finished
        return in_blood and since > _FLOW_AFTER_END_SECONDS and self._in_real_time()

    def _in_real_time(self) -> bool:
        return self.treatment.elapsed >= 2 * _CLOCK_SLACK_SECONDS and not clock.is_replayed(self.treatment)

    def _second(self) -> float:
        return self.treatment.elapsed + max(self.now - self.treatment.heard_at, 0.0)

    def _time(self) -> float:
        """What a frame causes is dated by its treatment's time, and the rest by its sender or the gateway."""
        if self._at is not None:
            return self._at
        by_a_frame = self._author is None and self.now == self.treatment.heard_at and self.treatment.frames
        return self.treatment.reached_at if by_a_frame else self.now

    def _log(self, kind: EntryKind, seconds_later: float = 0.0, **fields: Any) -> None:
        automatic = kind in ("raised", "cleared", "refill_result", "opened", "replaced")
        at, second = self._time(), self._second()
        if kind in ("raised", "cleared") and seconds_later:
            at, second = self.treatment.reached_at, self.treatment.elapsed
        author = None if automatic else self._author
        self.entries.append(
            Entry(kind, at + seconds_later, round(second + seconds_later, 1), author, **fields)
        )
        self.treatment.revision += 1
        if kind in ("raised", "cleared"):
            self.alarm_changes[self.treatment.revision] = self.entries[-1]
