"""Dates and times as people and spreadsheets write them. Whether the day comes first is never guessed."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache

from dateutil.parser import parse

from hemogate.pipelines.messages import UnusableInput

_NUMERIC = re.compile(r"(\d{1,4})([./年-]) ?(\d{1,2})(?:\2|月) ?(\d{1,4})(?!\d)[.日]?(?:[\sT,_]+(.+))?")
_CLOCK = re.compile(
    r"(\d{1,2})[:.h](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)?\s?(?:([ap])\.?m\.?)? ?(z|utc|[+-][\d:]+)?"
)
_ORDERS = ("dmy", "mdy", "ymd")


def is_date(cell: str) -> bool:
    numeric = _NUMERIC.fullmatch(cell.strip())
    return bool(_days(*numeric.groups()[:4]) if numeric else read_unordered(cell.strip()))


def read_clock(cell: str) -> time | None:
    """A time of day: 8:05, 08:05:30, 8:05 PM, 0805, or a spreadsheet's fraction of a day."""
    if re.fullmatch(r"0[.,]\d{3,}", text := cell.strip().lower()):
        return _from_serial(text).time()
    if clock := _CLOCK.fullmatch(text):
        hour, minute, second, fraction, half, zone = clock.groups("")
        hour = str(int(hour) % 12 + 12 * (half == "p")) if half and int(hour) <= 12 else hour
        text = f"{hour:0>2}:{minute}:{second:0>2}.{fraction or 0}{'Z' if zone.isalpha() else zone}"
    with suppress(ValueError):
        return time.fromisoformat(text) if clock or re.fullmatch(r"\d{4}(\d\d)?", text) else None
    return None


def _from_serial(days: str) -> datetime:
    return datetime(1899, 12, 30) + timedelta(seconds=round(86400 * float(days.replace(",", "."))))


@lru_cache(maxsize=4096)
def _days(first: str, mark: str, middle: str, last: str, given: str | None = None) -> dict[str, date]:
    """The date under each order of day, month and year that gives a valid one."""
    found = {}
    for order in ["ymd"] if len(first) == 4 else [given] if given else _ORDERS:
        short = len(first if order == "ymd" else last) < 4
        form = " ".join(f"%{part}" for part in (order if short else order.replace("y", "Y")))
        with suppress(ValueError):
            day = datetime.strptime(f"{first} {middle} {last}", form).date()
            found[order] = day.replace(day.year - 100) if short and day.year > date.today().year else day
    if len(found) > 1 and "ymd" in found and found["ymd"].year < 2000:
        del found["ymd"]
    # Where dates are written with points, the day comes first.
    return {"dmy": found["dmy"]} if mark == "." and "dmy" in found else found


def read_unordered(text: str) -> datetime | None:
    """A time whose spelling leaves no doubt about the order."""
    with suppress(ValueError, OverflowError, Warning):
        if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):
            return _from_serial(text)
        if compact := re.fullmatch(r"((?:19|2[0-2])\d{6})(\d{4}(?:\d\d)?(?:[+-]\d{4})?)?", text):
            return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
        if epoch := re.fullmatch(r"1\d{9}(\d{3})?(?:\.\d+)?", text):
            return datetime.fromtimestamp(float(text) / (1000 if epoch[1] else 1), UTC)
        if re.search("[A-Za-z]{3}", text) and len(text) < 60:
            # SAS writes 31JAN2024:08:05:00.
            text = re.sub(r"^(\d\d[A-Za-z]{3}\d{4}):", r"\1 ", text)
            # dateutil fills in missing parts from its default, so two defaults show whether any is missing.
            with warnings.catch_warnings(action="error"):
                one, other = (parse(text, default=datetime(2000 + n, n, n), dayfirst=True) for n in (1, 3))
            return one if one == other else None
    return None


class Dates:
    """Reads the dates of one file. `every` gives all of them, and is called only if one is ambiguous."""

    def __init__(self, every: Callable[[], Iterable[str]], given: str | None) -> None:
        self._every, self._given = every, given

    @cached_property
    def _orders(self) -> set[str]:
        """The orders that fit every date of the file."""
        numeric = filter(None, (_NUMERIC.fullmatch(cell.strip()) for cell in self._every()))
        written = {found.groups()[:4] for found in numeric if len(found[1]) < 4}
        return set(_ORDERS).intersection(*filter(None, (_days(*parts) for parts in written)))

    def read(self, cell: str) -> datetime | None:
        """None for a cell that is not a date. Raises `UnusableInput` for an ambiguous one."""
        if (text := cell.strip())[4:5] == "-":
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        if not (numeric := _NUMERIC.fullmatch(text)):
            return read_unordered(text)
        days = _days(*numeric.groups()[:4], self._given)
        if len(set(days.values())) > 1:
            days = {order: day for order, day in days.items() if order in self._orders} or days
        if len(set(days.values())) > 1:
            choices = " or ".join(f"--dates {order} ({day.day} {day:%B %Y})" for order, day in days.items())
            raise UnusableInput(
                f"the file does not show whether the day or the month is first in {text}; give {choices}"
            )
        clock = read_clock(numeric[5]) if numeric[5] else time()
        return datetime.combine(next(iter(days.values())), clock) if days and clock else None
