"""Times and ages as analyzers write them."""

import re
from datetime import date, datetime, tzinfo

from hemogate.pipelines.ages import DAYS_A_YEAR, JUST_BORN, possible_age

# Some senders leave out the point before the milliseconds.
_COMPACT = re.compile(r"(\d{8})(\d{6}(?:\.\d+|\d{3})?|\d{4}|\d\d)?(Z|[+-]\d\d(?::?\d\d)?)?")
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-?(0[1-9]|1[0-2]))?")
_PER_YEAR = {
    "y yr yrs year years a jahre an ans anos 岁": 1,
    "m mo mos month months monate mois meses 月 个月": 12,
    "w wk wks week weeks wochen semaines 周": DAYS_A_YEAR / 7,
    "d day days tage jours dias 天": DAYS_A_YEAR,
    "h hr hrs hour hours 小时": DAYS_A_YEAR * 24,
}
YEARS_IN = {unit: 1 / count for units, count in _PER_YEAR.items() for unit in units.split()}


def read_time(text: str, zone: tzinfo | None) -> datetime | None:
    """YYYYMMDD[HH[MM[SS]]][+ZZZZ] or ISO 8601. None for anything else."""
    if found := _COMPACT.fullmatch(text):
        text = f"{found[1]}T{found[2] or '00'}{found[3] or ''}"
    elif text[:9].isdecimal():
        # `fromisoformat` would take the ninth digit for the T.
        return None
    try:
        read = datetime.fromisoformat(text)
    except ValueError:
        return None
    return None if not 1900 <= read.year < 3000 else read if read.tzinfo else read.replace(tzinfo=zone)


def stated_age(number: object, unit: str) -> float | None:
    years = YEARS_IN.get(unit.lower()) or YEARS_IN.get(unit[:1].lower())
    # Analyzers send 0 years where no age was typed in, which does not mean a newborn.
    if not isinstance(number, float) or years is None or (number == 0 and years > YEARS_IN["week"]):
        return None
    return JUST_BORN if (age := possible_age(number * years)) == 0 else age


def least_age(born: str, day: date) -> float | None:
    """In whole years, from a birth date that has only a year, or a year and a month."""
    if not (found := _YEAR_OR_MONTH.fullmatch(born)):
        return None
    year, month = int(found[1]), int(found[2] or 0)
    if (year, month) > (day.year, day.month) or year <= 1900:
        return None
    # The birthday may be the last day of that month or year.
    return possible_age(max(day.year - year - (day.month <= (month or 12)), 0))
