"""Dates and times as people and spreadsheets write them. Whether the day comes first is never guessed."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache

from hemogate.pipelines.messages import UnusableInput

_NUMERIC = re.compile(r"(\d{1,4})([./年-]) ?(\d{1,2})(?:\2|月) ?(\d{1,4})(?!\d)[.日]?(?:[\sT,_]+(.+))?")
_CLOCK = re.compile(
    r"(\d{1,2})[:.h](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)? ?(z|utc|[+-][\d:]+)?"
)
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
_EPOCH = re.compile(r"1\d{9}(\d{3})?(?:\.\d+)?")
_COMPACT = re.compile(r"((?:19|2[0-2])\d{6})(\d{4}(?:\d\d)?(?:[+-]\d{4})?)?")
_DAY_ZERO = datetime(1899, 12, 30)
_ORDERS = ("dmy", "mdy", "ymd")


def is_date(cell: str) -> bool:
    text = cell.strip()
    if numeric := _NUMERIC.fullmatch(text):
        return bool(_readings(*numeric.groups()[:4]))
    return _unordered(text) is not None


def read_clock(cell: str) -> time | None:
    """A time of day: 8:05, 08:05:30, 8:05 PM, 0805, or a spreadsheet's fraction of a day."""
    text = cell.strip().lower().replace("\u202f", " ")
    if re.fullmatch(r"0[.,]\d{3,}", text):
        return (_DAY_ZERO + timedelta(seconds=round(86400 * float(text.replace(",", "."))))).time()
    if clock := _CLOCK.fullmatch(text):
        hour, minute, second, fraction, half, zone = clock.groups()
        if half and int(hour) <= 12:
            hour = int(hour) % 12 + 12 * (half == "p")
        zone = "Z" if zone in ("z", "utc") else zone or ""
        text = f"{int(hour):02}:{minute}:{second or '00'}.{fraction or 0}{zone}"
    elif not re.fullmatch(r"\d{4}(\d\d)?", text):
        return None
    with suppress(ValueError):
        return time.fromisoformat(text)
    return None


def _date_in(order: str, first: str, middle: str, last: str) -> date | None:
    parts = dict(zip(order, (first, middle, last), strict=True))
    if len(parts["y"]) not in (2, 4) or len(parts["d"]) > 2 or len(parts["m"]) > 2:
        return None
    year = int(parts["y"])
    if year < 100:
        year += 2000 if 2000 + year <= date.today().year else 1900
    with suppress(ValueError):
        return date(year, int(parts["m"]), int(parts["d"]))
    return None


@lru_cache(maxsize=4096)
def _readings(first: str, mark: str, middle: str, last: str) -> dict[str, date]:
    """The date in each order in which it is one."""
    found = {order: day for order in _ORDERS if (day := _date_in(order, first, middle, last))}
    if len(found) > 1 and "ymd" in found and found["ymd"].year < 2000:
        del found["ymd"]
    # Where dates are written with points, the day comes first.
    return {"dmy": found["dmy"]} if mark == "." and "dmy" in found else found


def _unordered(text: str) -> datetime | None:
    """A time whose spelling leaves no doubt about the order."""
    with suppress(ValueError, OverflowError):
        if _SERIAL.fullmatch(text):
            days = float(text.replace(",", "."))
            return _DAY_ZERO + timedelta(seconds=round(86400 * days)) if days < 150_000 else None
        if compact := _COMPACT.fullmatch(text):
            return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
        if epoch := _EPOCH.fullmatch(text):
            return datetime.fromtimestamp(float(text) / (1000 if epoch[1] else 1), UTC)
        if re.search("[A-Za-z]{3}", text) and len(text) < 60:
            return _with_month_name(text)
    return None


def _with_month_name(text: str) -> datetime | None:
    from dateutil.parser import parse

    # SAS writes 31JAN2024:08:05:00.
    text = re.sub(r"^(\d\d[A-Za-z]{3}\d{4}):", r"\1 ", text)
    with warnings.catch_warnings(action="error"), suppress(Warning):
        # The library fills in what is absent, which two different defaults expose.
        one: datetime = parse(text, default=datetime(2001, 1, 1), dayfirst=True)
        if one == parse(text, default=datetime(2002, 3, 3), dayfirst=True):
            return one
    return None


class Dates:
    """Reads the dates of one file. `every` gives all of them, and is called only if one has two readings."""

    def __init__(self, every: Callable[[], Iterable[str]], given: str | None) -> None:
        self._every, self._given = every, given

    @cached_property
    def _orders(self) -> set[str]:
        """The orders that fit every date of the file."""
        orders = set(_ORDERS)
        for cell in self._every():
            numeric = _NUMERIC.fullmatch(cell.strip())
            if numeric and len(numeric[1]) < 4 and (found := _readings(*numeric.groups()[:4])):
                orders &= found.keys()
        return orders

    def read(self, cell: str) -> datetime | None:
        """None for a cell that is no date. Raises `UnusableInput` for one that has two readings."""
        text = cell.strip()
        if text[4:5] == "-":
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        if not (numeric := _NUMERIC.fullmatch(text)):
            return _unordered(text)
        first, mark, middle, last, rest = numeric.groups()
        if len(first) == 4 or self._given:
            day = _date_in(self._given if self._given and len(first) < 4 else "ymd", first, middle, last)
        else:
            day = self._choose(_readings(first, mark, middle, last), text)
        clock = read_clock(rest) if rest else time()
        return None if day is None or clock is None else datetime.combine(day, clock)

    def _choose(self, found: dict[str, date], text: str) -> date | None:
        if len(set(found.values())) > 1:
            found = {order: day for order, day in found.items() if order in self._orders} or found
        if len(set(found.values())) > 1:
            choices = " or ".join(f"--dates {order} ({day.day} {day:%B %Y})" for order, day in found.items())
            raise UnusableInput(
                f"the file does not show whether the day or the month is first in {text}; give {choices}"
            )
        return next(iter(found.values()), None)
