"""Whom a range, a critical limit or a rule is for: an age, a sex and a ward."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from fnmatch import fnmatchcase
from math import floor, inf
from typing import Annotated, Any, NamedTuple, Self
from unicodedata import normalize

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hemogate.pipelines.ages import DAYS_A_YEAR
from hemogate.pipelines.interface import Section
from hemogate.pipelines.sex import Sex, read_sex

NEWBORN = "28 days"
# It stands in for an age that is not known, where an adult's row has to be found.
ADULT_YEARS = 40.0

_DAYS_IN = {"hour": 1 / 24, "day": 1, "week": 7, "month": DAYS_A_YEAR / 12, "year": DAYS_A_YEAR}
_AGE = re.compile(rf"\s*(\d+(?:\.\d+)?)\s*({'|'.join(_DAYS_IN)})s?\s*")


def in_years(age: Any) -> Any:
    """`28 days` as a limit in years. It is rounded down, since senders round a patient's age."""
    if not isinstance(age, str) or age.replace(".", "", 1).isdecimal():
        return age
    if not (found := _AGE.fullmatch(age.lower())):
        raise ValueError(f"{age!r} is no age; give years, or a text such as '28 days' or '6 months'")
    return floor(float(found[1]) * _DAYS_IN[found[2]] / DAYS_A_YEAR * 1e4 + 1e-6) / 1e4


def _names(names: Any) -> Any:
    """Wards are often numbers."""
    names = [
        str(name) if type(name) is int else name for name in (names if isinstance(names, list) else [names])
    ]
    if any(isinstance(name, str) and not name.strip() for name in names):
        raise ValueError("a name is empty")
    return names


def _wards(names: list[str]) -> list[str]:
    if not names:
        raise ValueError("name a ward, or leave the key out")
    if any("," in name for name in names):
        raise ValueError('write several as ["ONC", "BMT"], and * for a comma within a name')
    return names


Years = Annotated[float, Field(ge=0), BeforeValidator(in_years)]
# One name or several. Letter case does not count, and * stands for any text.
Names = Annotated[list[str], BeforeValidator(_names)]
Wards = Annotated[Names, AfterValidator(_wards)]


class Patient(NamedTuple):
    """What limits depend on. None means unknown. With `oldest_years`, the age is any from `age_years` up to that."""

    age_years: float | None = None
    sex: str | None = None
    ward: str | None = None
    oldest_years: float | None = None
    # Why a person must check the age.
    doubt: str | None = None


# The first age of each band that a patient may be in, or none if the age is not known; the sex; and the ward.
Band = tuple[tuple[float, ...], str | None, str | None]


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(_plain(name), re.sub(r"[?[]", r"[\g<0>]", _plain(each))) for each in patterns)


def _plain(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().split())


class Group(Section):
    """The patients who meet all of the keys that are given. With no key, everybody."""

    age_from: Years | None = None
    age_below: Years | None = None
    sex: Annotated[Sex, BeforeValidator(lambda sent: read_sex(str(sent)) or sent)] | None = None
    ward: Wards = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_members(self) -> Self:
        if self.age_below is not None and self.age_below <= (self.age_from or 0):
            raise ValueError("`age_below` must be more than `age_from`")
        return self

    @property
    def names_age(self) -> bool:
        return self.age_from is not None or self.age_below is not None

    def may_include(self, patient: Patient) -> bool:
        """An unknown age, sex or ward is taken to fit."""
        age, sex, ward, oldest, _ = patient
        return (
            (age is None or ((self.age_from or 0) <= (oldest or age) and age < (self.age_below or inf)))
            and not (sex and self.sex and sex != self.sex)
            and not (ward and self.ward and not is_among(ward, self.ward))
        )

    def includes(self, patient: Patient) -> bool:
        """An unknown age, sex or ward does not fit a key that asks for it."""
        asked = (self.names_age, self.sex, self.ward)
        is_known = all(fact is not None for key, fact in zip(asked, patient, strict=False) if key)
        ages = (patient.age_years, patient.oldest_years or patient.age_years)
        return is_known and all(self.may_include(Patient(age, patient.sex, patient.ward)) for age in ages)


class AgeBands:
    """The age bands that the groups' limits make. Patients in one band share a cached look-up."""

    def __init__(self, groups: Iterable[Group]) -> None:
        ages = {0.0, *(age for each in groups for age in (each.age_from, each.age_below) if age)}
        self.starts = tuple(sorted(ages))

    def key(self, patient: Patient) -> Band:
        age, sex, ward, oldest, _ = patient
        if age is None:
            return (), sex, ward
        first = bisect_right(self.starts, age)
        return self.starts[first - 1 : bisect_right(self.starts, oldest) if oldest else first], sex, ward


def members(band: Band, ages_if_unknown: Iterable[float | None]) -> list[Patient]:
    """One example for each age and sex that a patient in the band may have."""
    ages, sex, ward = band
    return [Patient(age, each, ward) for age in ages or ages_if_unknown for each in ([sex] if sex else "FM")]
