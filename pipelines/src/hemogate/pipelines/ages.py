"""The age of a patient, and of a specimen."""

from datetime import date, datetime, time

DAYS_A_YEAR = 365.25
# Greater ages come from placeholders such as 19000101.
_OLDEST_YEARS = 120
# Programs write a day of 1900 or 1970 for a collection time that is not set.
_UNSET_YEAR = 1970
# An age of 0 years may be any day of the first year. An age of 0 days or hours is stored as this instead.
JUST_BORN = 0.0001
# Whole years are rounded either way, and some countries count the year of birth.
SLACK_YEARS = 2


def age_on(day: date, birth: date) -> float | None:
    """In years: whole ones from the second birthday, and by the day before it."""
    years = day.year - birth.year - ((day.month, day.day) < (birth.month, birth.day))
    by_days = (day.toordinal() - birth.toordinal()) / DAYS_A_YEAR
    return possible_age(years if years >= 2 else max(years, by_days))


def possible_age(years: float) -> float | None:
    return round(float(years), 4) if 0 <= years <= _OLDEST_YEARS else None


def ages_differ(stated: float, finer: float) -> bool:
    """Whether they cannot be one patient's, where that matters: adults of any age have much the same limits.

    Where a finer age is known, a stated 0 is taken for an empty field.
    """
    return stated > JUST_BORN and abs(stated - finer) > SLACK_YEARS and min(stated, finer) < 18


def time_in_words(hours: float) -> str:
    """A time between two results."""
    if (minutes := round(60 * hours)) < 90:
        return f"{minutes} min" if minutes else "under a minute"
    return f"{hours:.0f} h" if hours < 96 else f"{hours / 24:.0f} days"


def specimen_age(collected: datetime | None, measured: datetime | None) -> float | None:
    """In hours. A collection with no time of day counts from the end of its day, so that no fresh specimen is old."""
    if not (collected and measured) or (collected.tzinfo is None) != (measured.tzinfo is None):
        return None
    if collected.year <= _UNSET_YEAR:
        return None
    hours = (measured - collected).total_seconds() / 3600 - 24 * (collected.time() == time())
    return round(hours, 2) if hours > 0 else None
