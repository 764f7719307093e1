"""Which values of each analyte a policy reviews, when the rest of the count is typical."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.checks import Checked
from hemogate.pipelines.cbc.conditions import Count
from hemogate.pipelines.cbc.groups import ADULT_YEARS, Patient
from hemogate.pipelines.cbc.judge import Judge
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.sex import IS_MALE
from hemogate.pipelines.smear.cases import Case, Cases
from hemogate.pipelines.smear.labels import review_codes
from hemogate.pipelines.smear.model import ALARM_PREFIX, SmearModel, Variables
from hemogate.pipelines.smear.proposal import Trial, decisions

_MOST_DECIMALS = 3
_PROBES = 40
# Whether the current policy reviews a value, and whether the proposed one does.
_Outcome = tuple[bool, bool]


class Band(NamedTuple):
    """Both ends belong to it. None is an open end."""

    low: float | None
    high: float | None
    reviewed: bool


class Bands(NamedTuple):
    current: list[Band]
    proposed: list[Band]


def typical_count(trial: Trial) -> dict[str, float]:
    """The median of each variable among the normal, unflagged samples.

    A variable is included if most of those samples have it, or if the model needs it.
    """
    cases = trial.cases
    plain = cases.where(~cases.abnormal & ~cases.by_rules).samples or cases.samples
    typical = {}
    for name in sorted({name for sample in plain for name in sample if not name.startswith(ALARM_PREFIX)}):
        values = sorted(sample[name] for sample in plain if name in sample)
        if len(values) > len(plain) / 2 or name in trial.model.needs:
            typical[name] = values[len(values) // 2]
    return typical


def patient_of(sample: Variables) -> Patient:
    sex = next((sex for sex, code in IS_MALE.items() if code == sample.get("sex")), None)
    return Patient(sample.get("age_years", ADULT_YEARS), sex)


def bands_of(trial: Trial, typical: Variables) -> Iterator[tuple[str, Bands]]:
    """The current and the proposed bands of each analyte that the held-out samples have."""
    meta, models = trial.artifact.meta, filter(None, (trial.model, trial.active_model))
    seen = [each for model in models for each in model.replaces.values()]
    for name in ANALYTES:
        if values := [each[name] for each in trial.cases.samples if name in each]:
            breakpoints = [value for analyte, *ends in seen if analyte == name for value in ends]
            breakpoints += meta["steps"][name][0] if name in meta.get("steps", ()) else []
            yield name, _bands(name, values, breakpoints, _policies(trial, typical, name))


def _policies(trial: Trial, typical: Variables, name: str) -> Callable[[Sequence[float]], list[_Outcome]]:
    def reviewed(model: SmearModel | None, cases: Cases) -> list[bool]:
        return list(decisions(model, cases, trial.judge.rules.learnable) if model else cases.by_rules)

    def outcomes(values: Sequence[float]) -> list[_Outcome]:
        cases = Cases([_first_count(trial.judge, {**typical, name: value}) for value in values])
        return list(zip(reviewed(trial.active_model, cases), reviewed(trial.model, cases), strict=True))

    return outcomes


def _first_count(judge: Judge, sample: Variables) -> Case:
    """The sample as a patient's first count.

    The arithmetic checks are skipped, because changing one value alone would fail them.
    """
    values = {name: value for name, value in sample.items() if name in ANALYTES}
    count = Count(Cbc(sample_id="typical", undated=True, values={}), patient_of(sample), "", "", 0)
    found = judge.run(count, Checked(dict(values), values), None)
    return Case("", None, None, sample, review_codes(found.flags), False)


def _bands(
    name: str,
    values: Sequence[float],
    breakpoints: Sequence[float],
    policies: Callable[[Sequence[float]], list[_Outcome]],
) -> Bands:
    """Try values across the analyte's range at the analyzer's resolution, and bisect to each change of decision."""
    scale, analyte = 10 ** _decimals(values), ANALYTES[name]
    lowest, highest = round(analyte.lowest * scale), round(analyte.highest * scale)
    probes = [*np.geomspace(max(lowest, 1), highest, _PROBES), lowest]
    probes += [value * scale + side for value in breakpoints for side in (-0.6, 0.6)]
    probes += list(np.quantile(values, np.linspace(0, 1, _PROBES)) * scale)
    wanted = sorted({min(max(round(probe), lowest), highest) for probe in probes})
    known: dict[int, _Outcome] = {}
    while wanted:
        known.update(zip(wanted, policies([step / scale for step in wanted]), strict=True))
        wanted = [(a + b) // 2 for a, b in pairwise(sorted(known)) if b - a > 1 and known[a] != known[b]]
    return Bands(*(_runs({step / scale: known[step][side] for step in sorted(known)}) for side in (0, 1)))


def _decimals(values: Sequence[float]) -> int:
    """How many decimals the analyzer reports. A few values may have more, after conversion from another unit."""
    exact = (each for each in range(_MOST_DECIMALS) if np.mean(np.round(values, each) == values) > 0.9)
    return next(exact, _MOST_DECIMALS)


def _runs(reviewed: Mapping[float, bool]) -> list[Band]:
    runs = [(list(run), bool(outcome)) for outcome, run in groupby(reviewed, reviewed.get)]
    return [
        Band(run[0] if place else None, run[-1] if place < len(runs) - 1 else None, outcome)
        for place, (run, outcome) in enumerate(runs)
    ]
