"""One result row: which test it is, in what unit, with what value."""

import re
from functools import lru_cache
from typing import NamedTuple

from hemogate.gateway.analyzers.profile import AGE, IGNORED, PASSED_ON, SPECIMEN, Profile
from hemogate.gateway.analyzers.records import Delimiters
from hemogate.pipelines.analytes import ANALYTES, OTHER_FLUID_LOINC, unit_factor
from hemogate.pipelines.cbc.extras import analytes_in, code_key, usual_extra
from hemogate.pipelines.numbers import read_number

# The roles of a row, beside those that a profile's `[tests]` can name.
ANALYTE, SECOND_CHANNEL, UNKNOWN = "analyte", "second channel", "unknown"

_MAX_CACHED = 5000
_NUMERIC_CODE = re.compile(r"[\d-]*")
_CODE_SYSTEM = re.compile(r"LN|L|LOINC|99\w+")
_FOR_REFERENCE = re.compile("ref|norm", re.IGNORECASE)
_COMPARATORS = ("", "=", "<", ">", "<=", ">=")


class MappedTest(NamedTuple):
    """`label` is the analyzer's name for the test, and `name` hemogate's name for its analyte or extra."""

    role: str
    label: str
    name: str = ""
    unit: str = ""
    # Known by its code alone, under a name that may be that of another test.
    by_code_only: bool = False


def map_test(test: str, unit: str, delimiters: Delimiters, profile: Profile) -> MappedTest:
    """`test` and `unit` are whole fields, as sent."""
    key = delimiters, test[:200], unit[:200]
    mapped: MappedTest | None = profile.mapped_tests.get(key)
    if mapped is None:
        if len(profile.mapped_tests) >= _MAX_CACHED:
            profile.mapped_tests.clear()
        mapped = profile.mapped_tests[key] = _map_anew(*key, profile)
    return mapped


def _map_anew(delimiters: Delimiters, test: str, unit: str, profile: Profile) -> MappedTest:
    parts = [plain for part in test.split(delimiters.component) if (plain := delimiters.plain(part))]
    parts[1:] = [part for part in parts[1:] if not _CODE_SYSTEM.fullmatch(part)]
    names = [part for part in parts if not _NUMERIC_CODE.fullmatch(part)]
    label = next(iter(names + parts), "unnamed")[:100]
    # A name goes before a code, since analyzers send wrong LOINC codes.
    codes = names[:2] + parts
    known = [found for code in codes if (found := profile.tests.get(code_key(code)))]
    plain_unit = _unit(None, unit, delimiters, profile)
    if [IGNORED] in known:
        return MappedTest(IGNORED, label)
    fluids = (part for part in parts if part in OTHER_FLUID_LOINC or profile.words.other_fluid.search(part))
    is_count = known and known[0][0] in ANALYTES
    if is_count and (fluid := next((part for part in fluids if code_key(part) not in profile.tests), None)):
        label = f"{label} (another fluid: {fluid})"[:100]
        return MappedTest(UNKNOWN, label, label, plain_unit)
    if code_key(label) not in profile.tests:
        if analyte := profile.channels.get(code_key(label)):
            return MappedTest(SECOND_CHANNEL, label, analyte, plain_unit)
        if extra := next(filter(None, (usual_extra(code, plain_unit) for code in codes)), None):
            return MappedTest(PASSED_ON, label, extra, plain_unit)
    if not known:
        return MappedTest(profile.role_by_pattern(label) or UNKNOWN, label, label, plain_unit)
    if known[0] in ([AGE], [SPECIMEN], [PASSED_ON]):
        return MappedTest(known[0][0], label, label, plain_unit)
    candidates = [name for name in known[0] if name in ANALYTES]
    candidates = [name for name in candidates if all(name in other for other in known)] or candidates
    units = {name: _unit(name, unit, delimiters, profile) for name in candidates}
    if len(units) > 1:
        units = {name: own for name, own in units.items() if own and unit_factor(name, own) is not None}
    if len(units) != 1:
        return MappedTest(UNKNOWN, label, label, plain_unit)
    ((analyte, own),) = units.items()
    return MappedTest(ANALYTE, label, analyte, own, code_key(label) not in profile.tests)


def _unit(analyte: str | None, field: str, delimiters: Delimiters, profile: Profile) -> str:
    """The unit in a field that may be blank, a unit set's number, a coded entry, or an unescaped `10^9/L`."""
    for garbled, meant in profile.unit_repairs.items():
        field = field.replace(garbled, meant)
    parts = [delimiters.plain(part) for part in field.split(delimiters.component)]
    whole = "^".join(parts).strip("^")
    if (unit_set := profile.unit_sets.get(whole)) is not None:
        return unit_set.get(analyte or "", "")
    for unit in filter(None, (whole, "^".join(parts[:2]), *parts[:2])):
        if unit_factor(analyte, unit) is not None if analyte else analytes_in(unit):
            return unit
    return whole if parts[0].endswith("10") else parts[0] or whole


@lru_cache(maxsize=_MAX_CACHED)
def read_value(field: str, delimiters: Delimiters) -> float | str | None:
    """A number, or the mask that stands in its place. HL7's `>^440` is `>440`."""
    first, _, rest = field.partition(delimiters.component)
    text = delimiters.plain(first)
    if text in _COMPARATORS:
        text = text.strip("=") + delimiters.plain(rest.rstrip(delimiters.component))
    return text[:40] or None if len(text) >= 40 or (number := read_number(text)) is None else number


@lru_cache(maxsize=_MAX_CACHED)
def read_range(field: str, delimiters: Delimiters) -> str:
    """Of several ranges, each with its kind in the next component, the one that is for reference."""
    for repeat in field.split(delimiters.repeat):
        first, second, *_ = (*map(delimiters.plain, repeat.split(delimiters.component)), "")
        if read_number(first) is not None and read_number(second) is not None:
            return f"{first}-{second}"
        if first and (not second or _FOR_REFERENCE.search(second)):
            return first
    return ""
