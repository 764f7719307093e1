"""The review rules, applied to one count.

Conditions are indexed by what can set them off: a value outside an analyte's quiet range (in which no rule can
fire), a failed delta, a missing result, an alarm, an age or a place. A normal count therefore evaluates none of them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from math import inf, nextafter
from typing import NamedTuple

from msgspec import Struct, field

from hemogate.pipelines.ages import DAYS_A_YEAR, time_in_words
from hemogate.pipelines.analytes import ANALYTES, THREE_PART_CELLS, WHITE_CELLS
from hemogate.pipelines.cbc.checks import Checked
from hemogate.pipelines.cbc.conditions import Case, Condition, Count
from hemogate.pipelines.cbc.deltas import Deltas
from hemogate.pipelines.cbc.history import FailedDelta, History, Reasons, Review
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.cbc.rulebook import PANELS, Rule, Rulebook
from hemogate.pipelines.cbc.wrong_patient import WrongPatientCheck
from hemogate.pipelines.flags import Flag, FlagAction
from hemogate.pipelines.specimens.record import Ranges

# The prefix of an analyzer's interpretive message, such as "note: Anemia". It decides nothing.
_REMARK = "note:"
_CLASSES = {f"{cell}_{form}": cell for cell in (*WHITE_CELLS, *THREE_PART_CELLS) for form in ("abs", "pct")}
_FIVE_COUNTS = {f"{cell}_abs" for cell in WHITE_CELLS}
_STATES = {"high": "above_range", "low": "below_range", None: "no_result"}


class Findings(Struct, gc=False):
    flags: list[Flag] = field(default_factory=list)
    # The flags that later samples need to know of, each with the name that it is remembered by.
    reasons: list[tuple[Flag, str]] = field(default_factory=list)
    # Rules that may not apply at all, and lacked what it takes to tell. They hold nothing back.
    unevaluated: list[dict[str, str]] = field(default_factory=list)
    # What the rules that fired ask for, under their keys of the same names.
    withhold: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    further_tests: tuple[str, ...] = ()
    ranges: Ranges = {}

    def settled(self) -> Reasons:
        """The reasons that a review of this sample covers. Waived flags are left out, since nobody sees them."""
        return {reason: flag.value for flag, reason in self.reasons if not flag.waived}


class _Clause(NamedTuple):
    """One condition, and its rule."""

    id: str
    code: str
    when: Condition
    rule: Rule
    action: FlagAction


def _code(rule: str, when: Condition) -> str:
    if when.alarm or not when.analyte:
        return f"rule.{rule}.{when.alarm or when.subject}"
    side = "delta" if when.delta else when.state or ("low" if when.below is not None else "high")
    return f"rule.{rule}.{when.analyte}.{side}"


def _trigger(when: Condition) -> tuple[str, str | None]:
    if when.alarm:
        return "alarm", when.alarm
    if when.state or not when.analyte:
        return when.state or when.subject or "", when.analyte
    return "delta" if when.delta else "value", when.analyte


class Rules:
    def __init__(self, book: Rulebook) -> None:
        self.version = book.version
        self._book = book
        self._deltas = Deltas(book)
        self._wrong_patient = WrongPatientCheck(book.wrong_patient)
        self._window = book.delta_hours * 3600
        self._alarm_names = lru_cache(maxsize=1024)(self._match_alarm)
        # The analyte of each flag that a model may stand in for, by the flag's code.
        self.learnable: dict[str, str] = {}
        clauses = defaultdict(list)
        quiet: dict[str, tuple[float, float]] = {}
        self._needed: set[str] = set()
        for id, rule in book.rule.items():
            if rule.action == "off":
                continue
            for when in rule.when:
                code, trigger = _code(id, when), _trigger(when)
                clauses[trigger].append(_Clause(id, code, when, rule, rule.action))
                if when.analyte and trigger[0] in ("value", "delta"):
                    self._needed.add(when.analyte)
                if when.analyte and trigger[0] == "value":
                    quiet[when.analyte] = _narrowed(quiet.get(when.analyte, (-inf, inf)), when)
                    if rule.learnable and rule.action == "review":
                        self.learnable[code] = when.analyte
        self._clauses = dict(clauses)
        self._quiet = [(name, low, high) for name, (low, high) in quiet.items()]
        self._by_age = self._clauses.get(("age", None), [])
        self._quiet_from_age = max((clause.when.age_below or 0 for clause in self._by_age), default=0)
        self._by_ward = self._clauses.get(("ward", None), [])

    def apply(self, count: Count, checked: Checked, history: History | None) -> Findings:
        """`history` is None for a patient's first count, and for one without a patient or a time."""
        cbc, _, _, specimen_id, at = count
        found, values = Findings(), checked.trusted
        get = values.get
        triggers: list[tuple[str, str | None]] = [
            ("value", name) for name, low, high in self._quiet if not low <= get(name, low) <= high
        ]
        if checked.failed:
            triggers += self._without_result(checked, found)
        if _differential_is_incomplete(cbc, checked):
            triggers.append(("incomplete_differential", None))
        triggers += self._by_circumstance(count, found)
        deltas: dict[str, FailedDelta] = {}
        if history is not None:
            deltas = self._compare(specimen_id, values, at, history, found)
            triggers += (("delta", name) for name in deltas)
        elif cbc.patient_id and cbc.measured_at is None:
            found.unevaluated.append({"rule": "delta", "reason": "no time"})
        if triggers or cbc.alarms:
            look_back = self._book.look_back_days * 86400
            visits = history.visits_before(specimen_id, at, look_back) if history else []
            reviews = history.reviews_before(specimen_id, at, look_back) if history else []
            case = Case(count, values, deltas, visits, reviews)
            for trigger in triggers:
                self._fire(trigger, case, found)
            of_values = len(found.flags)
            for text in dict.fromkeys(cbc.alarms or ()):
                self._answer_alarm(text.strip(), case, found)
            if found.reasons:
                _forget_doubtful_values(cbc, found, found.flags[of_values:])
        return found

    def _by_circumstance(self, count: Count, found: Findings) -> Iterator[tuple[str, None]]:
        age, ward = count.patient.age_years, count.patient.ward
        if age is None:
            found.unevaluated += ({"rule": each.id, "reason": "no age"} for each in self._by_age)
        elif age < self._quiet_from_age:
            yield "age", None
        if self._by_ward and ward:
            yield "ward", None
        elif self._by_ward:
            found.unevaluated += ({"rule": each.id, "reason": "no ward"} for each in self._by_ward)
        if count.cbc.specimen_age_hours:
            yield "specimen_age", None
        if ("analyzer", None) in self._clauses:
            yield "analyzer", None

    def alarms_of(self, cbc: Cbc) -> list[str]:
        """The names that the rules file has for a count's alarms."""
        return [name for text in cbc.alarms for name in self._alarm_names(text.strip())] if cbc.alarms else []

    def _match_alarm(self, text: str) -> tuple[str, ...]:
        words = re.sub(r"[\W_]+", "_", text.lower()).strip("_")
        names = tuple(name for name, pattern in self._book.alarms.items() if pattern.search(words))
        if text.startswith(_REMARK):
            return tuple(name for name in names if name == "blasts")
        return tuple(name for name in names if name != "suspect") or names

    def _without_result(self, checked: Checked, found: Findings) -> Iterator[tuple[str, str]]:
        for name in checked.failed:
            if name in checked.masked:
                yield _STATES[checked.off_scale.get(name)], name
            if name in self._needed:
                found.flags.append(_cannot_evaluate(name))

    def _compare(
        self, specimen_id: str, values: dict[str, float], at: float, history: History, found: Findings
    ) -> dict[str, FailedDelta]:
        if visits := history.visits_before(specimen_id, at, self._window):
            if flag := self._wrong_patient.flag(values, at, visits):
                found.flags.append(flag)
            return self._deltas.failed(values, at, visits)
        if history.forgotten_at is not None and history.forgotten_at >= at - self._window:
            message = "It was not compared with earlier counts, since the patient's are no longer kept that far back"
            found.flags.append(Flag("rule.unevaluated.delta", message, "review"))
        return {}

    def _answer_alarm(self, text: str, case: Case, found: Findings) -> None:
        """Every alarm leaves a flag. It is a mere note only where a rule knows it from an earlier review."""
        if not text:
            return
        names = self._alarm_names(text)
        for name in names:
            before = len(found.flags)
            known = self._fire(("alarm", name), case, found, text)
            if len(found.flags) == before:
                message = f"The analyzer reports: {text}" + (". It was reviewed before" if known else "")
                found.flags.append(Flag(f"alarm.{name}", message, "note" if known else "review"))
        if not names and text.startswith(_REMARK):
            remark = text.removeprefix(_REMARK).strip()
            found.flags.append(Flag("alarm.note", f"The analyzer remarks: {remark}", "note"))
        elif not names:
            found.flags.append(Flag("alarm.unknown", f"The analyzer reports: {text}", "review"))

    def _fire(self, trigger: tuple[str, str | None], case: Case, found: Findings, alarm: str = "") -> bool:
        """Flag each rule that holds, once. Returns whether a rule was skipped because of an earlier review."""
        repeated, done = False, set()
        for clause in self._clauses.get(trigger, ()):
            when, rule = clause.when, clause.rule
            if clause.code in done or not when.holds(case):
                continue
            if when.others and (lacking := [name for name in when.others if name not in case.values]):
                # Another of the rule's conditions may hold without it.
                if (doubt := _cannot_evaluate(lacking[0])) not in found.flags:
                    found.flags.append(doubt)
                continue
            done.add(clause.code)
            # The review of one suspect alarm does not cover a different one.
            reason = f"{clause.code}:{alarm.lower()}" if when.alarm == "suspect" else clause.code
            last = (
                next((each for each in case.reviews if reason in each.reasons), None) if rule.first else None
            )
            again = self._why_again(when, case, last, reason) if last else None
            if last and not again:
                repeated = True
                continue
            further = [
                test for test in rule.further_tests if case.values.keys().isdisjoint(PANELS.get(test, [test]))
            ]
            found.flags.append(flag := _flag(clause, case, alarm, again, further))
            flag.required = bool(again) or (rule.learnable and self._has_worsened_unseen(when, case))
            found.pending += tuple(rule.pending)
            if rule.withhold:
                _withhold(clause, case, flag, found)
            found.further_tests += tuple(further)
            if rule.first or when.alarm:
                found.reasons.append((flag, reason))
        return repeated

    def _why_again(self, when: Condition, case: Case, last: Review, reason: str) -> str | None:
        """Why a value that was reviewed before needs another look, or None."""
        if when.limit is None or not (name := when.analyte):
            return None
        value, low = case.values[name], when.below is not None
        if (reviewed := last.values.get(reason)) is None:
            return "The value that was last reviewed is not known"
        if self._book.is_worse(name, reviewed, value, low=low):
            return f"It was {reviewed:g} when last reviewed"
        for since in case.earlier(name, last.at):
            if self._book.is_worse(name, since, value, low=low):
                return f"It has been {since:g} since it was last reviewed"
        return None

    def _has_worsened_unseen(self, when: Condition, case: Case) -> bool:
        """Whether it is clearly worse than a value that fired the rule, and that nobody reviewed."""
        name, low = when.analyte or "", when.below is not None
        return bool(case.visits) and any(
            when.is_past_limit(earlier) and self._book.is_worse(name, earlier, case.values[name], low=low)
            for earlier in case.earlier(name)
        )


def _forget_doubtful_values(cbc: Cbc, found: Findings, of_alarms: list[Flag]) -> None:
    """The review of a value that may be false does not cover later results."""
    # A remark, and an alarm that was reviewed before, cast no new doubt.
    if any(flag.rule or flag.action != "note" for flag in of_alarms):
        doubted = set(ANALYTES)
    else:
        doubted = {*found.withhold, *(cbc.doubtful or ())}
    found.reasons = [
        (flag, reason) for flag, reason in found.reasons if flag in of_alarms or flag.analyte not in doubted
    ]


def _narrowed(quiet: tuple[float, float], when: Condition) -> tuple[float, float]:
    low, high = quiet
    if when.below is not None:
        return max(low, when.below), high
    if when.at_least is not None:
        return low, min(high, nextafter(when.at_least, -inf))
    return low, min(high, inf if when.above is None else when.above)


def _differential_is_incomplete(cbc: Cbc, checked: Checked) -> bool:
    trusted = checked.trusted
    if trusted.keys() >= _FIVE_COUNTS:
        return False
    counted = {cell for name, cell in _CLASSES.items() if name in trusted}
    failed = {_CLASSES[name] for name in checked.failed if name in _CLASSES} - counted
    if failed or cbc.differential == "3-part":
        return bool(failed) or "lymph" not in counted
    # One or two classes can be an order of their own, such as an absolute neutrophil count.
    five_part = cbc.differential == "5-part" or (len(counted) > 2 and not counted.isdisjoint(("eo", "baso")))
    return five_part and not counted.issuperset(WHITE_CELLS)


def _cannot_evaluate(name: str) -> Flag:
    message = f"There is no usable {ANALYTES[name].label}, so the checks that need it were not made"
    return Flag(f"rule.unevaluated.{name}", message, "review", name)


def _flag(clause: _Clause, case: Case, alarm: str, again: str | None, further: list[str]) -> Flag:
    when, patient, value, limit = clause.when, case.run.patient, None, clause.when.limit
    facts = [f"The analyzer reports: {alarm}"] if alarm else []
    if when.analyte:
        analyte, value = ANALYTES[when.analyte], case.values.get(when.analyte)
        if when.state:
            facts.append(f"{analyte.label}: {when.state.replace('_', ' ')}")
        if limit is not None:
            side = "below" if when.below is not None else "above" if when.above is not None else "at least"
            facts.append(f"{analyte.label} {value:g} {analyte.unit} is {side} {limit:g}")
        if when.fall_above is not None:
            facts.append(f"It has fallen from {max(case.earlier(when.analyte)):g}")
        elif when.tests_previous:
            facts.append(f"The previous result was {case.earlier(when.analyte)[0]:g}")
        if when.delta in ("failed", "up"):
            earlier, hours, limit = case.deltas[when.analyte]
            facts.append(
                f"{analyte.label} went from {earlier:g} to {value:g} {analyte.unit} in {time_in_words(hours)}"
            )
    elif when.state:
        facts.append("The differential is incomplete")
    elif not alarm and when.subject == "specimen_age":
        value, limit = case.run.cbc.specimen_age_hours, when.specimen_hours_above
        facts.append(f"The specimen was drawn {value:g} h before this run, and the limit is {limit:g} h")
    elif not alarm and when.subject == "age":
        value, limit = None if patient.oldest_years else patient.age_years, when.age_below
        verb = "may be" if (patient.oldest_years or 0) >= (limit or 0) else "is"
        facts.append(f"The patient {verb} under {(limit or 0) * DAYS_A_YEAR:.0f} days old")
    if when.ward:
        facts.append(f"The ward is {patient.ward or 'not known'}")
    if when.analyzer:
        facts.append(f"The analyzer is {case.run.analyzer}")
    facts += filter(
        None, [again, clause.rule.advice, f"Further tests: {', '.join(further)}" if further else ""]
    )
    return Flag(clause.code, ". ".join(facts), clause.action, when.analyte, value, limit, clause.id)


def _withhold(clause: _Clause, case: Case, flag: Flag, found: Findings) -> None:
    """Where the rule may not be for this patient, a person decides."""
    names = [name for name in clause.rule.withhold if name in case.values]
    labels = ", ".join(ANALYTES[name].label for name in names)
    if clause.when.is_surely_for(case.run.patient):
        found.withhold += tuple(clause.rule.withhold)
        flag.message += f". Withheld unless critical: {labels}" if names else ""
    elif names:
        found.pending += tuple(names)
        flag.action = "review" if flag.action == "note" else flag.action
        flag.message += f". If the rule is for this patient, withhold: {labels}"
