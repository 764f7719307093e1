"""Each patient's scale, from the site's reference ranges and critical limits."""

from hemogate.pipelines.ages import DAYS_A_YEAR
from hemogate.pipelines.cbc.critical import CriticalLimits, CriticalTable
from hemogate.pipelines.cbc.groups import ADULT_YEARS, Patient
from hemogate.pipelines.cbc.ranges import ReferenceRanges
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.cbc.wards import with_ward_age
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.risk.positions import scale_of
from hemogate.pipelines.risk.weighting import ANALYTES
from hemogate.pipelines.sex import read_sex
from hemogate.pipelines.specimens.record import Ranges

_CACHE_SIZE = 4096
_UNITS_PER_YEAR = (1, DAYS_A_YEAR, 24 * DAYS_A_YEAR)


class Scales:
    def __init__(self, settings: CbcSettings) -> None:
        self._settings = settings
        self.ranges, self.critical = ReferenceRanges(settings.ranges), CriticalTable(settings.critical_rows)
        self._packaged = ReferenceRanges({}).of(Patient(), ANALYTES)
        self._known: dict[tuple[int, int], tuple[Floats, Ranges, CriticalLimits]] = {}

    def __reduce__(self) -> tuple[type, tuple[CbcSettings]]:
        """A copy starts with an empty cache, because the cache is keyed by object ids."""
        return Scales, (self._settings,)

    def patient(self, sex: object, ward: object, *ages: float | None) -> Patient:
        """`ages` are in the order of `AGE_FIELDS`.

        As in a gateway, the finest age given is used, and a patient with no age has the ages of their ward.
        """
        ward = None if ward is None else str(ward)
        in_years = [age / units for age, units in zip(ages, _UNITS_PER_YEAR, strict=True) if age is not None]
        age = in_years[-1] if in_years else None
        patient = Patient(age, read_sex(str(sex)), ward)
        return with_ward_age(patient, self._settings.age_wards) if age is None else patient

    def of(self, patient: Patient, reported: Ranges | None = None) -> Floats:
        """The patient's scale.

        `reported` are the ranges that the count was marked by, which may be the analyzer's.
        """
        ranges, critical = reported or self.ranges.of(patient, ANALYTES), self.critical.of(patient)
        # Patients of one group share both objects. The cache keeps them alive, so that their ids are not reused.
        if (known := self._known.get(key := (id(ranges), id(critical)))) is None:
            if len(self._known) >= _CACHE_SIZE:
                self._known.clear()
            own = self.ranges.of(patient, ANALYTES)
            scale = scale_of(own | ranges, self._younger(patient, own, ranges), self._packaged, critical)
            known = self._known[key] = scale, ranges, critical
        return known[0]

    def _younger(self, patient: Patient, own: Ranges, reported: Ranges) -> Ranges:
        """The patient's ranges at an age of at most 40, without those for which the analyzer sent its own."""
        age = min(patient.age_years or ADULT_YEARS, ADULT_YEARS)
        ranges = self.ranges.of(patient._replace(age_years=age, oldest_years=None), ANALYTES)
        return {name: each for name, each in ranges.items() if reported.get(name) in (None, own.get(name))}
