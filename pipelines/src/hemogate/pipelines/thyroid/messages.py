"""The `chemistry` payload, and its results in conventional units."""

import re
from datetime import date
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta

from hemogate.pipelines.ages import DAYS_A_YEAR
from hemogate.pipelines.analytes import CHEMISTRY, chemistry_named, unit_factor
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.headers import name_and_unit
from hemogate.pipelines.messages import Sample
from hemogate.pipelines.numbers import Measured, is_ambiguous, read_result
from hemogate.pipelines.sex import IS_MALE, read_sex
from hemogate.pipelines.thyroid.settings import Hormone

Text = Annotated[str, Meta(max_length=200)]
AGE_FIELDS = ("age_hours", "age_days", "birth_date", "age_years")
UNKNOWN_TEST = "check.unknown_test"
_MOST_UNKNOWN = 10
_LIKE_A_HORMONE = re.compile(r"tsh|thyrotrop|thyroid_stimulating_h|thyroxin|triiodo|(^|_)[ftl]?t_?[34](?!\d)")
_ABOUT_A_HORMONE = re.compile(
    r"(^|_|r)(ab|ak)(_|$)|anti|recept|uptake|t[34]_?u(_|$)|index|reverse|ratio|binding|globulin"
    r"|flag|unit|range|status|comment|date|time"
)
_OFF_THE_SCALE = re.compile(r"\+\+|>|hh?$|hi(gh)?\b|over\b|above\b", re.IGNORECASE)
_LIKE_A_RESULT = re.compile(r"\d|^<|^(ll?|lo|low|under|below)\b", re.IGNORECASE)
_LEADING_RESULT = re.compile(r"([<>≤≥]?=?\s*\d+(?:[.,]\d+)?)\s*(\+?)")


def is_female(sex: str | None) -> float | None:
    """Sex as the TSH model's input. Stored examples and models have 1 for female."""
    return None if (known := read_sex(sex)) is None else 1 - IS_MALE[known]


class Panel(NamedTuple):
    """One sample's results. A test that failed or is doubtful has None, and `doubts` has a flag for each doubt."""

    readings: dict[str, Measured | None]
    doubts: list[Flag]
    # For each result that could not be used, every value that it could mean. The first is the value as sent.
    in_doubt: dict[str, list[list[Measured]]]
    # The tests that were sent with no unit.
    unlabelled: set[str]

    def hold(self, code: str, name: str, text: str) -> None:
        """Take a result out of use, and flag it."""
        self.readings[name] = None
        self.doubts.append(Flag(f"{code}.{name}", f"{CHEMISTRY[name].label} {text}", "hold", name))


class Chemistry(Sample, kw_only=True):
    """An absent test was not ordered; null or text that is no number means that it failed."""

    kind = "chemistry"
    dispensable = (*Sample.dispensable, *AGE_FIELDS, "sex", "pregnant", "ward")

    values: Annotated[dict[Text, float | Text | None], Meta(max_length=500)]
    units: dict[Text, Text | None] | None = None
    age_years: Annotated[float, Meta(ge=0, le=150)] | None = None
    age_days: Annotated[float, Meta(ge=0, le=150 * 365)] | None = None
    age_hours: Annotated[float, Meta(ge=0, le=150 * 365 * 24)] | None = None
    birth_date: date | None = None
    sex: Text | None = None
    pregnant: bool | Literal[0, 1] | None = None
    ward: Text | None = None
    specimen: Literal["patient", "control", "blank"] = "patient"

    def panel(self) -> Panel:
        panel, unknown = Panel({}, [], {}, set()), []
        units = {
            test.name: unit for key, unit in (self.units or {}).items() if (test := chemistry_named(key))
        }
        for key, sent in self.values.items():
            if (test := chemistry_named(key)) is None:
                if sent is not None and _could_be_a_hormone(key):
                    unknown.append(key)
                continue
            name, unit = test.name, (units.get(test.name) or "").strip() or test.unit
            if not unit:
                panel.unlabelled.add(name)
            if (reading := read_result(sent)) is not None:
                reading = _converted(name, reading, unit, panel)
            elif isinstance(sent, str) and is_ambiguous(sent):
                panel.hold("ambiguous", name, f"{sent.strip()} may be a decimal or a number of thousands")
            elif isinstance(sent, str) and name in get_args(Hormone):
                _note_text(panel, name, sent.strip(), unit)
            if (first := panel.readings.setdefault(name, reading)) != reading:
                panel.in_doubt.setdefault(name, []).extend([each] for each in (first, reading) if each)
                panel.hold("conflict", name, "was sent twice, with different results")
        for key in unknown[:_MOST_UNKNOWN]:
            text = f"The unknown test {key} ({self.values[key]}) could be a thyroid hormone"
            panel.doubts.append(Flag(UNKNOWN_TEST, text, "hold"))
        return panel

    def days_old(self) -> float | None:
        """The age in days, from `age_hours`, `age_days` or `birth_date`, in that order."""
        if self.age_hours is not None:
            return self.age_hours / 24
        if self.age_days is None and self.birth_date and self.measured_at:
            days = (self.measured_at.date() - self.birth_date).days
            # The sample's zone may put its date a day before the birth's.
            return max(days, 0) if days >= -1 else None
        return self.age_days

    def facts(self) -> dict[str, float]:
        years = self.age_years
        if years is None and (days := self.days_old()) is not None:
            years = days / DAYS_A_YEAR
        found = {"age_years": years, "sex": is_female(self.sex)}
        return {name: value for name, value in found.items() if value is not None}


def _could_be_a_hormone(key: str) -> bool:
    word = name_and_unit(key)[0]
    return bool(_LIKE_A_HORMONE.search(word)) and not _ABOUT_A_HORMONE.search(word)


def _note_text(panel: Panel, name: str, text: str, unit: str) -> None:
    """A mask is a failed test. Text such as `150 H` or `HIGH` is a result, which a person must read."""
    if (leading := _LEADING_RESULT.match(text)) and (reading := read_result(leading[1])):
        stated = unit_factor(name, text[leading.end() :]) or unit_factor(name, unit or CHEMISTRY[name].unit)
        reading = Measured(reading.value * (stated or 1), ">" if leading[2] else reading.bound)
        panel.in_doubt.setdefault(name, []).append([reading])
    elif _OFF_THE_SCALE.match(text):
        panel.in_doubt.setdefault(name, []).append([Measured(0, ">")])
    elif not _LIKE_A_RESULT.search(text):
        return
    if not text.startswith("++"):
        panel.hold("unreadable", name, f"was sent as {text!r}, which is not a plain number")


def _converted(name: str, reading: Measured, unit: str, panel: Panel) -> Measured | None:
    analyte = CHEMISTRY[name]
    factor = unit_factor(name, unit) if unit else 1
    if factor is None:
        panel.hold("unit", name, f"has the unknown unit {unit!r}")
        _note_possible_values(panel, name, reading, 1)
        return None
    value = float(f"{reading.value * factor:.5g}")
    # A result with a stated other unit is unlikely to be a mix-up of units, so its plausible range is wider.
    slack = 1 if factor == 1 else 3
    if not analyte.lowest / slack <= value <= analyte.highest * slack:
        panel.hold("implausible", name, f"{value:g} is not plausible in {analyte.unit}; check its unit")
        _note_possible_values(panel, name, reading, factor)
        return None
    return Measured(value, reading.bound)


def _note_possible_values(panel: Panel, name: str, reading: Measured, stated: float) -> None:
    if reading.value >= 0:
        factors = (stated, *CHEMISTRY[name].factors.values())
        meanings = [Measured(reading.value * factor, reading.bound) for factor in factors]
        panel.in_doubt.setdefault(name, []).append(meanings)
