"""Reference ranges. A site's outranks the analyzer's, and that outranks the packaged one."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from math import ceil, floor, inf, log10
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, TypeAdapter, model_validator

from hemogate.pipelines.analytes import ANALYTES, count_named, unit_factor
from hemogate.pipelines.cbc.data_files import AnalyteName, check_possible, read_packaged, read_site_file
from hemogate.pipelines.cbc.groups import ADULT_YEARS, AgeBands, Band, Group, Patient, members
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.numbers import read_number
from hemogate.pipelines.specimens.record import Range, Ranges

# As `11.5-17`, `11,5 to 17,0 g/dL`, `(150 - 400)` or `<0.5`.
_WRITTEN = re.compile(
    r"(?i)[(\[]?\s*(?:(?P<low>[\d.,]+)\s*(?:[-–—~～]+|to|bis|à)\s*|(?P<sign>[<>≤≥])=?\s*)"
    r"(?P<last>[\d.,]+)(?![\d.,^*])\s*[)\]]?\s*(?P<unit>.*)"
)
# An analyzer's range for one of these that has no lower limit is only half set.
_MAY_BE_TOO_LOW = {"wbc", "rbc", "hgb", "hct", "mcv", "plt", "neut_abs", "gran_abs"}


class RangeRow(Group):
    """A value at `low` or `high` is within the range."""

    low: float | None = None
    high: float | None = None
    source: str = ""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low is None and self.high is None:
            raise ValueError("a range needs `low`, `high` or both")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError("`low` is above `high`")
        return self


def _possible(table: dict[str, list[RangeRow]]) -> dict[str, list[RangeRow]]:
    for name, rows in table.items():
        for limit in (limit for row in rows for limit in (row.low, row.high) if limit is not None):
            check_possible(name, limit)
    return table


# By analyte. Of the rows that include a patient, the last counts.
RangeTable = Annotated[dict[AnalyteName, list[RangeRow]], AfterValidator(_possible)]
_validate = TypeAdapter(RangeTable).validate_python


@cache
def packaged_ranges() -> RangeTable:
    return _validate(read_packaged("ranges.toml"))


def read_ranges(site_file: Path) -> RangeTable:
    return read_site_file(site_file, _validate)


class ReferenceRanges:
    def __init__(self, site: RangeTable) -> None:
        self._site = site
        self._bands = AgeBands(row for rows in (*packaged_ranges().values(), *site.values()) for row in rows)
        self._for_band = lru_cache(maxsize=4096)(self._look_up)
        self._for_tests = lru_cache(maxsize=4096)(self._choose)

    def of(self, patient: Patient, names: Iterable[str], analyzers: Ranges | None = None) -> Ranges:
        """The ranges of those of `names` that have one. Counts share the result, so it is not to be changed."""
        sent = tuple(analyzers.items()) if analyzers else ()
        return self._for_tests(self._bands.key(patient), tuple(names), sent)

    def _choose(self, band: Band, names: tuple[str, ...], analyzers: tuple[tuple[str, Range], ...]) -> Ranges:
        packaged, site = self._for_band(band)
        is_infant = bool(band[0]) and band[0][0] < 1
        sent = {
            name: each
            for name, each in analyzers
            if not is_infant or _suits_an_infant(each, packaged.get(name))
        }
        ranges = packaged | sent | site
        return {name: ranges[name] for name in names if name in ranges}

    def _look_up(self, band: Band) -> tuple[Ranges, Ranges]:
        """An unknown age gets an adult's range. Where it may be one of several, it is the span of them all."""
        people = members(band, [ADULT_YEARS])
        packaged, site = _ranges_in(packaged_ranges(), people), self._site
        if (people[0].age_years or 0) < 1:
            # A row that names no age was not written with infants in mind.
            site = {
                name: [row for row in rows if row.names_age or name not in packaged]
                for name, rows in site.items()
            }
        return packaged, _ranges_in(site, people)


def _suits_an_infant(sent: Range, infants: Range | None) -> bool:
    """Many analyzers send an adult's range for every age. An infant's must include the packaged range's middle."""
    low, high = infants or (None, None)
    return low is None or high is None or (sent[0] or 0) <= (low + high) / 2 <= (sent[1] or inf)


def _ranges_in(table: RangeTable, people: list[Patient]) -> Ranges:
    ranges = {}
    for name, rows in table.items():
        found = [next((row for row in reversed(rows) if row.includes(each)), None) for each in people]
        if all(found):
            ranges[name] = _span(list(filter(None, found)))
    return ranges


def _span(rows: list[RangeRow]) -> Range:
    lows, highs = [row.low for row in rows], [row.high for row in rows]
    return (
        None if None in lows else min(low or 0.0 for low in lows),
        None if None in highs else max(high or 0.0 for high in highs),
    )


def analyzers_ranges(cbc: Cbc) -> Ranges | None:
    """Those that came with a count and can be believed, in each analyte's own unit."""
    if not cbc.ranges:
        return None
    units: Mapping[str | None, str | None] = {
        count_named(key): unit for key, unit in (cbc.units or {}).items()
    }
    ranges = {}
    for key, sent in cbc.ranges.items():
        if sent and (name := count_named(key)):
            limits = sent if isinstance(sent, str) else (sent[0], sent[1])
            if read := _read_range(name, limits, units.get(name) or "", cbc.specimen == "patient"):
                ranges[name] = read
    return ranges


@lru_cache(maxsize=4096)
def _read_range(name: str, sent: str | Range, unit: str, of_patient: bool) -> Range | None:
    """None for what analyzers send where no range was set, such as `0-0` and `0-999.9`, and for a wrong unit."""
    if isinstance(sent, str):
        if not (found := _WRITTEN.fullmatch(sent.strip())):
            return None
        first, last = read_number(found["low"] or "0"), read_number(found["last"])
        if first is None or last is None:
            return None
        sent = (first, last) if found["low"] else (None, last) if found["sign"] in "<≤" else (last, None)
        unit = found["unit"] or unit
    if sent == (None, None) or not (factor := unit_factor(name, unit) if unit else 1):
        return None
    low, high = _converted(sent[0], factor, floor), _converted(sent[1], factor, ceil)
    if of_patient and not low and name in _MAY_BE_TOO_LOW:
        return None
    analyte = ANALYTES[name]
    # A control's range is that of its material, which may be far from a healthy person's.
    least, most = _believable(name) if of_patient else (0, analyte.highest)
    is_possible = all(analyte.lowest <= limit <= most for limit in (low, high) if limit is not None)
    return (low, high) if is_possible and max(low or 0, least) < (inf if high is None else high) else None


def _converted(limit: float | None, factor: float, outwards: Callable[[float], int]) -> float | None:
    """A factor such as 1.611 adds digits that the range never had. A value at the limit must stay within it."""
    if limit is None:
        return None
    return round(limit * factor, 6) if log10(factor).is_integer() else outwards(10 * limit * factor) / 10


def check_not_always_passed(name: str, low: float | None, high: float | None) -> None:
    """Raises a ValueError for a limit that every healthy person is beyond, which is most often in another unit."""
    least, most = _believable(name)
    for limit, side in ((low, "below"), (high, "above")):
        if limit is not None and (limit > most if side == "below" else limit < least):
            analyte = ANALYTES[name]
            raise ValueError(f"every healthy person's {analyte.label} is {side} {limit:g} {analyte.unit}")


def _believable(name: str) -> tuple[float, float]:
    """An upper limit lies above the lowest value of any group, and not far above the highest."""
    rows, highest = packaged_ranges().get(name, ()), ANALYTES[name].highest
    least = min((row.low or 0 for row in rows), default=0)
    most = max((row.high or highest for row in rows), default=highest)
    return least, min(highest, 1.5 * most + 1)
