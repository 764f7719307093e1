"""What to expect of a patient from a given ward, and how unlike the usual ones the latest patients are.

Values are 100 times the natural logarithm, so that a difference reads as a percentage.
"""

import numpy as np
from msgspec import Struct

from hemogate.pipelines.drift.settings import ANALYTES
from hemogate.pipelines.numerics import Floats, kernel

MCV, MCH, MCHC, HGB, RBC, HCT, RDW, WBC, PLT, MPV = range(len(ANALYTES))
AGE, MALE = len(ANALYTES), len(ANALYTES) + 1
# Rows of a ward's levels, and of the whole site's.
MEAN, COUNT = range(2)
# A ward has those rows twice: as learned so far, and as last accepted. Its last row has two columns in use.
_ACCEPTED, _NOTES = 2, 4
_LEARNED_SINCE, _IS_STALE = range(2)

# An extreme value moves a mean no more than one at this distance does.
_CLIP = np.array([20.0, 25, 10, 50, 50, 50, 35, 120, 120, 30])
# A ward starts at the site's level, which weighs as much as this many of its own patients.
_SITE_WEIGHT = 3
_WARD_PATIENTS = 200
_MOST_WARDS = 200

# PLT and WBC tell healthy people apart, but can change quickly in one very ill patient.
_ALIKE_BY = np.array([MCV, RDW, RBC, MPV, AGE, MALE, PLT, WBC])
_ALIKE_WITHIN = np.array([3.5, 7, 22, 10, 1, 0.5, 30, 35])
_RECENT_COUNTS = 16


class Wards(Struct, array_like=True):
    """Each ward's levels. The first stands for all counts that name no ward, and for wards beyond the limit."""

    places: dict[str, int]
    levels: Floats

    @classmethod
    def none(cls) -> "Wards":
        return cls({"": 0}, np.zeros((1, _NOTES + 1, len(ANALYTES))))

    def place(self, ward: str | None, age_band: int) -> int:
        """A ward's older specimens have levels of their own."""
        name = (ward.strip().casefold() if ward else "") + "\n" * age_band
        if name not in self.places:
            if len(self.places) > _MOST_WARDS:
                return 0
            self.places[name] = len(self.places)
            self.levels = np.concatenate([self.levels, Wards.none().levels])
            self.levels[-1, _NOTES, _IS_STALE] = age_band > 0
        return self.places[name]


def no_recent_counts() -> Floats:
    """Rounded values of the latest counts, the newest first."""
    return np.full((_RECENT_COUNTS, len(_ALIKE_BY)), np.nan)


@kernel
def is_another_patient(logs: Floats, recent_counts: Floats, usual: Floats) -> bool:
    """False for what seems to be one patient, sampled often. Not every sender names its patients.

    Counts are compared with and without PLT and WBC. Strangers can look alike too, so `usual` learns this site's
    mean number of lookalikes of each kind.
    """
    alike = np.zeros(2)
    for i in range(len(recent_counts) - 1, -1, -1):
        near = far = 0
        for k in range(len(_ALIKE_BY)):
            if k == len(_ALIKE_BY) - 2:
                alike[0] += near >= 2 and not far
            distance = abs(logs[_ALIKE_BY[k]] - recent_counts[i, k])
            near += distance <= _ALIKE_WITHIN[k]
            far += distance > _ALIKE_WITHIN[k]
            recent_counts[i, k] = recent_counts[i - 1, k] if i else np.rint(logs[_ALIKE_BY[k]])
        alike[1] += near >= 4 and not far
    new, usual[2] = True, min(usual[2] + 1, 2000)
    for kind in range(2):
        new &= alike[kind] < 1.5 + 3 * usual[kind]
        usual[kind] += (min(alike[kind], 2 + 2 * usual[kind]) - usual[kind]) / usual[2]
    return bool(new)


@kernel
def ward_effect(site: Floats, ward: Floats, j: int) -> float:
    """How far a ward's patients lie from the site's in analyte `j`."""
    if site[COUNT, j] == 0:
        return 0.0
    return float((ward[MEAN, j] - site[MEAN, j]) * ward[COUNT, j] / (ward[COUNT, j] + _SITE_WEIGHT))


@kernel
def allow_for_ward(row: Floats, site: Floats, ward: Floats) -> None:
    """Remove the ward's effect from a row of values that are not logarithms.

    The indices stay as they are, for Bull's XB.
    """
    for j in range(HGB, AGE):
        row[j] *= np.exp(-ward_effect(site, ward, j) / 100)


@kernel
def trusted_levels(ward: Floats, trusted_at: int) -> Floats:
    """The ward's accepted levels. Those still being learned could include the bias that is looked for.

    Old specimens use the unaccepted levels, since otherwise their swollen red cells would stop the analyzer.
    """
    if ward[_NOTES, _LEARNED_SINCE] != trusted_at and _is_learning(ward):
        # The analyzer may have been repaired since.
        ward[:_ACCEPTED] = ward[_ACCEPTED:_NOTES]
        ward[_NOTES, _LEARNED_SINCE] = trusted_at
    return ward[:_ACCEPTED] if ward[_NOTES, _IS_STALE] else ward[_ACCEPTED:_NOTES]


@kernel
def learn_levels(logs: Floats, site: Floats, ward: Floats, gathering: bool, in_control: bool) -> bool:
    """Learn while the baseline is gathered, and later from a ward's first patients. True if the ward changed.

    Those are accepted together, at a time when the analyzer is `in_control`.
    """
    learning = gathering or _is_learning(ward)
    for j in range(len(_CLIP)):
        if learning and logs[j] == logs[j]:
            if gathering:
                _add(site, j, logs[j])
            _add(ward, j, logs[j])
    if gathering or (learning and in_control and ward[COUNT].max() >= _WARD_PATIENTS):
        ward[_ACCEPTED:_NOTES] = ward[:_ACCEPTED]
    return bool(learning)


@kernel
def _is_learning(ward: Floats) -> bool:
    return bool(ward[_ACCEPTED + COUNT].max() < _WARD_PATIENTS)


@kernel
def _add(levels: Floats, j: int, value: float) -> None:
    levels[COUNT, j] += 1
    step = value - levels[MEAN, j]
    if levels[COUNT, j] > 10:
        step = min(max(step, -_CLIP[j]), _CLIP[j])
    levels[MEAN, j] += step / levels[COUNT, j]
