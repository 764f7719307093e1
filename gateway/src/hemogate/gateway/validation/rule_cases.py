"""Boundary cases for each rule's conditions, and the rules and limits that can never fire."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from hemogate.gateway.validation.boundaries import (
    QUIET,
    Boundary,
    Case,
    around,
    critical_subjects,
    is_possible,
    limit_title,
    step_at,
)
from hemogate.gateway.validation.expectations import (
    SENT_FOR,
    MadeUpCount,
    MadeUpPatient,
    Population,
    allowed_change,
    critical_limit,
    example_of,
    is_past,
    meets,
    populations,
)
from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.conditions import Condition
from hemogate.pipelines.cbc.rulebook import Rulebook
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.setting_lists import condition_in_words, group_in_words

# A healthy adult's values of the analytes whose history is kept.
_TYPICAL = {
    "wbc": 7.0, "rbc": 4.7, "hgb": 14.0, "hct": 42.0, "mcv": 90.0, "mch": 30.0, "mchc": 33.0, "rdw": 13.0,
    "plt": 250.0, "mpv": 10.0,
}  # fmt: skip
HEALTHY = _TYPICAL | {"neut_pct": 58.0, "lymph_pct": 31.0, "mono_pct": 7.5, "eo_pct": 3.0, "baso_pct": 0.5}
_Points = list[tuple[str, MadeUpCount]]


class NeverFires(NamedTuple):
    """A rule, a condition or a limit that no count sets off, or for which no case could be made."""

    what: str
    why: str
    # Whether that may be a mistake.
    is_doubtful: bool = True


def of_rules(book: Rulebook) -> tuple[list[Boundary], list[NeverFires]]:
    boundaries: list[Boundary] = []
    never_fire = []
    for id, rule in book.rule.items():
        if rule.action == "off":
            never_fire.append(NeverFires(f"Rule {id}", "It is switched off", is_doubtful=False))
            continue
        for when in rule.when:
            title = f"Rule {id}: {condition_in_words(when)}"
            groups = populations([when], when.not_ward)
            if when.alarm and _words_for(book, when.alarm) is None:
                why = "No case could be made from its alarm's pattern. Add one of your own"
                never_fire.append(NeverFires(title, why, is_doubtful=False))
            elif base := next(filter(None, (_firing(book, when, each.members[0]) for each in groups)), None):
                boundaries += (each for group in groups for each in _in_group(book, id, when, base, group))
            else:
                never_fire.append(NeverFires(title, "It can never fire: no possible count meets all of it"))
    return boundaries, never_fire


def limits_that_never_fire(cbc: CbcSettings) -> Iterator[NeverFires]:
    """A site's critical limits that apply to nobody, and limits that no value can pass."""
    for (name, side), rows in critical_subjects(cbc.critical_rows).items():
        people = [group.members[0] for group in populations(rows)]
        in_force = {critical_limit(rows, name, side, who) for who in people}
        extreme = ANALYTES[name].lowest if side == "low" else ANALYTES[name].highest
        for row in rows:
            limit = getattr(row, side)[name]
            title = f"{limit_title('critical', name, side)} {limit:g}, {group_in_words(row) or 'everybody'}"
            if limit in in_force and not is_past(extreme, side, limit):
                yield NeverFires(title, "It can never fire: no possible value is past it")
            elif limit not in in_force and any(row is own for own in cbc.critical):
                yield NeverFires(title, "It never applies: other rows take its place for all of its patients")


def _words_for(book: Rulebook, alarm: str) -> str | None:
    pattern = book.alarms[alarm]
    spelled = (re.sub(r"[\W_]+", "_", each).strip("_") for each in pattern.pattern.split("|"))
    return next((words for words in (alarm.lower(), *spelled) if pattern.search(words)), None)


def _firing(book: Rulebook, when: Condition, who: MadeUpPatient) -> MadeUpCount | None:
    """A count that only just meets the condition. Every limit that it names is among the values tried."""
    others = {name: round(limit - step_at(limit), 6) for name, limit in when.with_below.items()}
    others |= when.with_at_least
    if not all(is_possible(name, value) for name, value in others.items()):
        return None
    hours = None if when.specimen_hours_above is None else when.specimen_hours_above + 0.1
    plain = MadeUpCount(
        who, others, when.alarm and _words_for(book, when.alarm),
        specimen_hours=max(hours or 0, 24) if when.specimen == "old" else hours,
        lacks_differential=when.state == "incomplete_differential",
        hours_since=min(24, book.delta_hours / 2, 12 * book.look_back_days or 24),
    )  # fmt: skip
    plain = replace(plain, analyzer=example_of(when.analyzer[0])) if when.analyzer else plain
    name = when.analyte or ("wbc" if not others else next(iter(others)))
    for value, before in _values_to_try(book, when, name, others.get(name)):
        count = replace(plain, values={**others, name: value})
        if before is not None:
            count = replace(
                count, earlier=MadeUpCount(who, {name: before}, plain.alarm if when.confirmed else None)
            )
        if meets(book, when, count):
            return count
    return None


def _values_to_try(
    book: Rulebook, when: Condition, name: str, given: float | None
) -> Iterator[tuple[float | str, float | None]]:
    """The count's value, and the patient's earlier one."""
    if when.state in SENT_FOR:
        yield SENT_FOR[when.state], None
        return
    extremes = [float(ANALYTES[name].lowest), float(ANALYTES[name].highest)]
    near = [] if when.limit is None else around(when.limit, name)
    values = [each for each in (*near, given, _TYPICAL.get(name), *extremes) if each is not None]
    if not (when.tests_previous or when.delta or when.confirmed):
        yield from product(values, [None])
        return
    limits = [each for limit in (when.previous_below, when.previous_above) if limit for each in around(limit)]
    for value in values:
        change = 1.5 * allowed_change(book, name, value) if name in book.delta else 0
        fall = around(value + when.fall_above)[-1:] if when.fall_above else []
        earlier = (*limits, *fall, value, value - change, value + change, 3 * value, value / 3, *extremes)
        yield from ((value, round(before, 6)) for before in earlier if is_possible(name, before))


def _in_group(
    book: Rulebook, id: str, when: Condition, base: MadeUpCount, group: Population
) -> Iterator[Boundary]:
    rule, title = book.rule[id], f"Rule {id}: {condition_in_words(when)}"

    def fires(count: MadeUpCount) -> bool:
        return any(meets(book, each, count) for each in rule.when)

    is_included = meets(book, when, _of(base, group.members[0]))
    for points in (is_included and list(_variations(book, when, base))) or [[(_described(base), base)]]:
        counts = [(point, _of(count, who)) for point, count in points for who in group.members]
        cases = [
            Case(point, count, rule.action if fires(count) else QUIET)
            for point, count in counts
            # Whether a first-time rule fires again is not a matter of this limit.
            if not (rule.first and count.earlier and fires(count.earlier))
            # Another condition of the rule has cases of its own.
            if is_included or not fires(count)
        ]
        if cases:
            yield Boundary(
                "rule", id, title, group.label if is_included else f"{group.label}, whom it leaves out", cases
            )


def _of(count: MadeUpCount, who: MadeUpPatient) -> MadeUpCount:
    return replace(count, who=who, earlier=count.earlier and replace(count.earlier, who=who))


def _described(count: MadeUpCount, *names: str) -> str:
    words = [f"alarm {count.alarm}"] * bool(count.alarm) + ["no differential"] * count.lacks_differential
    for name in names or count.values:
        value, before = count.values[name], count.earlier and count.earlier.values.get(name)
        text = f"{ANALYTES[name].label} {value if isinstance(value, str) else format(value, 'g')}"
        words.append(text if before is None else f"{text} after {before:g}")
    return ", ".join(words)


def _variations(book: Rulebook, when: Condition, base: MadeUpCount) -> Iterator[_Points]:
    """For each number that the condition depends on, the count with that one below, at and above its limit."""
    name = when.analyte or ""

    def with_values(name: str, limit: float) -> _Points:
        counts = (replace(base, values={**base.values, name: value}) for value in around(limit, name))
        return [(_described(count, name), count) for count in counts]

    if when.limit is not None:
        yield with_values(name, when.limit)
    for other, limit in (*when.with_at_least.items(), *when.with_below.items()):
        yield with_values(other, limit)
    for hours in [when.specimen_hours_above] + [24] * bool(when.specimen):
        if hours is not None:
            yield [(f"drawn {each:g} h before", replace(base, specimen_hours=each)) for each in around(hours)]
    if when.analyzer:
        devices = [*map(example_of, when.analyzer), MadeUpCount.analyzer]
        yield [(f"on {each}", replace(base, analyzer=each)) for each in devices]
    if not ((earlier := base.earlier) and name and isinstance(value := base.values[name], float)):
        return
    for previous in (when.previous_below, when.previous_above, when.fall_above and value + when.fall_above):
        befores = [] if previous is None else around(previous, name)
        if counts := [replace(base, earlier=replace(earlier, values={name: each})) for each in befores]:
            yield [(_described(count, name), count) for count in counts]
    if when.delta and when.limit is None:
        before = _TYPICAL[name]
        for sign in (1, -1) if when.delta == "failed" else (1,):
            values = around(max(0, before + sign * allowed_change(book, name, before)), name)
            steady = replace(base, earlier=replace(earlier, values={name: before}))
            counts = [replace(steady, values={**base.values, name: each}) for each in values]
            yield [(_described(count, name), count) for count in counts]
    if when.delta == "failed":
        yield [(f"{each:g} h later", replace(base, hours_since=each)) for each in around(book.delta_hours)]
