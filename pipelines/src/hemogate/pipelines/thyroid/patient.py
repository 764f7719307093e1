"""What a panel says of its patient, and the ranges and the group of critical limits that follow."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple, Self

from hemogate.pipelines.ages import DAYS_A_YEAR
from hemogate.pipelines.cbc import groups
from hemogate.pipelines.cbc.wards import AgeWards, with_ward_age
from hemogate.pipelines.thyroid.messages import AGE_FIELDS, Chemistry
from hemogate.pipelines.thyroid.settings import Group, Ranges

_ADULT_DAYS = 40 * DAYS_A_YEAR
_SURGE_DAYS, _INFANT_DAYS, _CHILD_DAYS = 3, 3 * 365, 12 * DAYS_A_YEAR


class Patient(NamedTuple):
    """`youngest` and `oldest` bound the age, in days. `pregnant` is None if it was sent but could not be read."""

    youngest: float
    oldest: float
    pregnant: bool | None
    # Nothing is known of the age, and an adult's is assumed.
    is_age_assumed: bool = False

    @classmethod
    def of(cls, message: Chemistry, wards: AgeWards) -> Self:
        """A patient with no age has the ages of their ward, or else is assumed to be an adult.

        An age of 0 years may be any day of the first year, and an unreadable age may be any age.
        """
        unread = message.unread_fields or ()
        pregnant = None if "pregnant" in unread else bool(message.pregnant)
        if (days := message.days_old()) is not None:
            return cls(days, days, pregnant)
        if message.age_years == 0:
            return cls(0, 364, pregnant)
        if message.age_years is not None:
            # A file's age in days comes as years, to six decimals.
            days = round(message.age_years * DAYS_A_YEAR, 2)
            return cls(days, days, pregnant)
        if any(name in unread for name in AGE_FIELDS):
            return cls(0, inf, pregnant)
        oldest_years = with_ward_age(groups.Patient(ward=message.ward), wards).oldest_years
        if oldest_years is not None:
            return cls(0, 364 if oldest_years < 1 else inf, pregnant)
        return cls(_ADULT_DAYS, _ADULT_DAYS, pregnant, is_age_assumed=True)

    @property
    def is_modelled(self) -> bool:
        """Whether the TSH model applies.

        TSH relates to the other hormones differently in children and in pregnancy.
        """
        return self.youngest >= _CHILD_DAYS and self.pregnant is False

    def ranges(self, bands: Sequence[Ranges]) -> Ranges | None:
        """The patient's reference ranges. None unless one band fits every age that the patient may have."""
        fitting = [band for band in bands if band.pregnant is self.pregnant and band.first_day <= self.oldest]
        band = max(fitting, key=lambda band: band.first_day, default=None)
        return band if band and band.first_day <= self.youngest else None

    def groups(self) -> list[Group]:
        """Every group that the patient may be in."""
        if self.pregnant:
            return ["pregnancy"]
        possible: dict[Group, bool] = {
            "first_days": self.youngest < _SURGE_DAYS,
            "infant": self.youngest < _INFANT_DAYS and self.oldest >= _SURGE_DAYS,
            "general": self.oldest >= _INFANT_DAYS,
            "pregnancy": self.pregnant is None and self.oldest >= _CHILD_DAYS,
        }
        return [group for group, fits in possible.items() if fits]
