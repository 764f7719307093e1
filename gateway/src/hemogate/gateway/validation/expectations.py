"""What the settings promise for a made-up count, read from their data as the manual words it.

Nothing here calls the judge, and nothing here decides a result. It exists so that a boundary case can fail.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from math import inf
from typing import Literal, NamedTuple
from unicodedata import normalize

from hemogate.pipelines.cbc.conditions import Condition
from hemogate.pipelines.cbc.critical import CriticalRow
from hemogate.pipelines.cbc.groups import Group
from hemogate.pipelines.cbc.ranges import RangeTable, packaged_ranges
from hemogate.pipelines.cbc.rulebook import Rulebook
from hemogate.pipelines.setting_lists import age_in_words

Side = Literal["low", "high"]
SIDES: tuple[Side, ...] = ("low", "high")
# What an analyzer sends in each state.
SENT_FOR = {"above_range": "++++", "below_range": "<0.1", "no_result": "----"}
_ADULT_YEARS, _OLD_YEARS = 40.0, 90.0
# Under an hour.
_MOMENT_YEARS = 0.0001
_OTHER_WARD = "elsewhere"


class MadeUpPatient(NamedTuple):
    age_years: float = _ADULT_YEARS
    sex: str = "F"
    ward: str | None = None


class Population(NamedTuple):
    """A group of patients who have the same limits. `members` are its youngest and its oldest."""

    label: str
    members: tuple[MadeUpPatient, ...]


@dataclass(frozen=True)
class MadeUpCount:
    """A made-up count, and the same patient's count `hours_since` before it."""

    who: MadeUpPatient
    values: Mapping[str, float | str] = field(default_factory=dict)
    alarm: str | None = None
    analyzer: str = "any analyzer"
    specimen_hours: float | None = None
    lacks_differential: bool = False
    earlier: "MadeUpCount | None" = None
    hours_since: float = 0


def example_of(pattern: str) -> str:
    return pattern.replace("*", "").strip() or "any"


def populations(rows: Sequence[Group], other_wards: Iterable[str] = ()) -> list[Population]:
    """Each age band, sex and ward that the rows tell apart."""
    edges = sorted({age for row in rows for age in (row.age_from, row.age_below) if age})
    bands: list[tuple[str, tuple[float, ...]]] = [] if edges else [("", (_ADULT_YEARS,))]
    for first, end in pairwise([0.0, *edges, inf] if edges else []):
        words = [f"from {age_in_words(first)}"] * (first > 0) + [f"under {age_in_words(end)}"] * (end < inf)
        last = max(first, _OLD_YEARS) if end == inf else round(end - _MOMENT_YEARS, 6)
        bands.append((", ".join(words), (first or _MOMENT_YEARS, max(last, _MOMENT_YEARS))))
    sexes = [("F", "F"), ("M", "M")] if any(row.sex for row in rows) else [("", "F")]
    named = dict.fromkeys([*(ward for row in rows for ward in row.ward), *other_wards])
    wards: list[tuple[str, str | None]] = [(f"ward {ward}", example_of(ward)) for ward in named]
    wards.append(("other wards", _OTHER_WARD) if named else ("", None))
    return [
        Population(
            ", ".join(filter(None, (band, sexed, placed))) or "everybody",
            tuple(MadeUpPatient(age, sex, ward) for age in ages),
        )
        for (placed, ward), (band, ages), (sexed, sex) in product(wards, bands, sexes)
    ]


def _is_named(name: str | None, patterns: Iterable[str]) -> bool:
    def plain(text: str) -> str:
        return " ".join(normalize("NFKC", text).casefold().split())

    return name is not None and any(
        re.fullmatch(".*".join(map(re.escape, plain(each).split("*"))), plain(name)) for each in patterns
    )


def is_for(row: Group, who: MadeUpPatient) -> bool:
    return (
        (row.age_from or 0) <= who.age_years < (row.age_below or inf)
        and row.sex in (None, who.sex)
        and (not row.ward or _is_named(who.ward, row.ward))
    )


def critical_limit(rows: Sequence[CriticalRow], name: str, side: Side, who: MadeUpPatient) -> float | None:
    """The last row counts, but only one with `age_below` loosens what such a row has set."""
    limit = of_the_young = None
    for row in rows:
        if (own := getattr(row, side).get(name)) is None or not is_for(row, who):
            continue
        if row.age_below:
            of_the_young = own
        limit = own if of_the_young is None else (max if side == "low" else min)(own, of_the_young)
    return limit


def range_limit(site: RangeTable, name: str, side: Side, who: MadeUpPatient) -> float | None:
    """The last row counts. A site's row that names no age leaves an infant's packaged range alone."""
    packaged = packaged_ranges().get(name, [])
    spares_infant = packaged and who.age_years < 1
    own = [row for row in site.get(name, ()) if row.names_age or not spares_infant]
    return next((getattr(row, side) for row in reversed([*packaged, *own]) if is_for(row, who)), None)


def is_past(value: float, side: Side, limit: float | None) -> bool:
    """A value at a limit is within it."""
    return limit is not None and (value < limit if side == "low" else value > limit)


def allowed_change(book: Rulebook, name: str, earlier: float) -> float:
    return max(book.delta[name].floor, book.delta[name].percent * earlier / 100)


def meets(book: Rulebook, when: Condition, count: MadeUpCount) -> bool:
    name, hours = when.analyte or "", count.specimen_hours or 0
    numbers = {key: value for key, value in count.values.items() if isinstance(value, float | int)}
    value, before = numbers.get(name), count.earlier.values.get(name) if count.earlier else None
    is_recalled = count.hours_since <= 24 * book.look_back_days
    previous = before if is_recalled and isinstance(before, float | int) else None
    change = 0.0
    if name in book.delta and value is not None and isinstance(before, float | int):
        is_failed = round(abs(value - before) - allowed_change(book, name, before), 6) > 0
        change = value - before if is_failed and count.hours_since <= book.delta_hours else 0
    is_confirmed = is_recalled and count.earlier is not None and _is_alarm_reviewed(book, when, count.earlier)
    return all(
        (
            is_for(when, count.who),
            not _is_named(count.who.ward, when.not_ward),
            not when.analyzer or _is_named(count.analyzer, when.analyzer),
            when.specimen in (None, "old" if hours >= 24 else "fresh"),
            when.specimen_hours_above is None or hours > when.specimen_hours_above,
            when.below is None or (value is not None and value < when.below),
            when.above is None or (value is not None and value > when.above),
            when.at_least is None or (value is not None and value >= when.at_least),
            all(numbers.get(other, -inf) >= limit for other, limit in when.with_at_least.items()),
            all(numbers.get(other, inf) < limit for other, limit in when.with_below.items()),
            when.previous_below is None or (previous is not None and previous < when.previous_below),
            when.previous_above is None or (previous is not None and previous > when.previous_above),
            when.fall_above is None
            or (previous is not None and value is not None and round(previous - value, 6) > when.fall_above),
            {None: True, "failed": change != 0, "up": change > 0, "not_up": change <= 0}[when.delta],
            when.state not in SENT_FOR or count.values.get(name) == SENT_FOR[when.state],
            when.state != "incomplete_differential" or count.lacks_differential,
            not when.alarm or bool(count.alarm and book.alarms[when.alarm].search(count.alarm)),
            when.confirmed in (None, is_confirmed),
        )
    )


def _is_alarm_reviewed(book: Rulebook, when: Condition, earlier: MadeUpCount) -> bool:
    return any(
        other.alarm and other.alarm == when.alarm and rule.action != "off" and meets(book, other, earlier)
        for rule in (book.rule.values() if when.confirmed is not None else ())
        for other in rule.when
    )
