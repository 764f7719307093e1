"""The age, sex and ward by which a tube's values are judged."""

from datetime import datetime, tzinfo
from math import inf

from hemogate.pipelines.ages import DAYS_A_YEAR, JUST_BORN, ages_differ, possible_age
from hemogate.pipelines.cbc.groups import Patient
from hemogate.pipelines.cbc.wards import UNDER_A_YEAR, AgeWards, with_ward_age
from hemogate.pipelines.specimens.patients import PATIENTS, with_known_particulars
from hemogate.pipelines.specimens.record import Specimen
from hemogate.pipelines.state import State

AGE_IN_DOUBT = "check.age"
_UNREAD = "The age was not understood, so the strictest limits of any age apply"


def patient_of(specimen: Specimen, state: State, wards: AgeWards, age_is_unread: bool = False) -> Patient:
    """What a tube's runs leave out is taken from its patient's record."""
    patient = _as_stated(specimen, state.rack.zone)
    if (patient.age_years is None or patient.sex is None) and specimen.patient_key:
        known = _on_record(specimen, state)
        patient = (known if patient.age_years is None else patient)._replace(sex=patient.sex or known.sex)
    if patient.age_years is not None:
        return patient
    if patient.ward and (patient := with_ward_age(patient, wards)).doubt:
        return patient
    if age_is_unread or any(f.code == AGE_IN_DOUBT for run in specimen.runs for f in run.assessment.flags):
        return patient._replace(age_years=0, oldest_years=inf, doubt=_UNREAD)
    return patient


def _on_record(specimen: Specimen, state: State) -> Patient:
    patient = _as_stated(known := with_known_particulars(state, specimen), state.rack.zone)
    record = state.get(PATIENTS, specimen.patient_key or "")
    if record and record.age_years == 0 and record.birth_date is None:
        return patient._replace(oldest_years=(known.age_years or 0) + UNDER_A_YEAR)
    return patient


def _as_stated(specimen: Specimen, zone: tzinfo | None) -> Patient:
    """A birth date goes first for infants, whose age in whole years is 0."""
    stated, sex, ward, by_birth = specimen.age_years, specimen.sex, specimen.ward, None
    if specimen.birth_date is not None:
        days = (datetime.fromtimestamp(specimen.at, zone).date() - specimen.birth_date).days
        # The sender's day may have begun before the site's.
        by_birth = possible_age((0 if days == -1 else days) / DAYS_A_YEAR)
    if by_birth is None:
        return Patient(stated, sex, ward, UNDER_A_YEAR if stated == 0 else None)
    if stated is not None and ages_differ(stated, by_birth):
        doubt = f"The age, {stated:.2g} years, does not fit the birth date, so the limits of both apply"
        return Patient(min(stated, by_birth), sex, ward, max(stated, by_birth), doubt)
    return Patient(
        stated if stated and stated > JUST_BORN and (stated < 1) == (by_birth < 1) else by_birth, sex, ward
    )
