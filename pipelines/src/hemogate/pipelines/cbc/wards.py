"""What a ward's name says of the age of a patient who has no other."""

from functools import lru_cache
from math import inf
from typing import NamedTuple

from hemogate.pipelines.ages import JUST_BORN
from hemogate.pipelines.cbc.groups import Patient, is_among

UNDER_A_YEAR = 1 - JUST_BORN
NEWBORN_WARDS = ["NICU*", "SCBU*", "NNU*", "*neonat*", "*nursery*", "*newborn*"]
# There is no "*paed*" or "*ped*", which would match "orthopaedic".
MIXED_AGE_WARDS = [
    "*postnat*", "*post-nat*", "*post nat*", "*perinat*", "*partum*", "*matern*", "*obstet*", "*labour*", "labor",
    "labor *", "L&D*", "*delivery*", "*birth*", "*baby*", "*babies*", "*infant*", "*child*", "*paediat*", "*pediat*",
    "paed*", "* paed*", "*-paed*", "*paeds*", "ped", "ped *", "*peds*", "*PICU*",
]  # fmt: skip


class AgeWards(NamedTuple):
    """Patterns of the wards for newborns, and of those that hold infants among older patients."""

    newborn: tuple[str, ...]
    mixed: tuple[str, ...]


@lru_cache(maxsize=1024)
def with_ward_age(patient: Patient, wards: AgeWards) -> Patient:
    """A patient of unknown age, with the ages that their ward makes possible. A ward in both lists is mixed."""
    if patient.ward and is_among(patient.ward, wards.mixed):
        doubt = "No age is known, and this ward may hold newborns, so the strictest limits of any age apply"
        return patient._replace(age_years=0, oldest_years=inf, doubt=doubt)
    if patient.ward and is_among(patient.ward, wards.newborn):
        return patient._replace(age_years=0, oldest_years=UNDER_A_YEAR)
    return patient
