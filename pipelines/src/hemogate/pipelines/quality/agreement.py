"""How two analyzers agree, on the control lots and the tubes that both have run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Literal, NamedTuple

from hemogate.pipelines.quality.materials import MAIN_COUNTS, RUNS_FOR_TARGETS, ControlRun
from hemogate.pipelines.quality.settings import QualitySettings
from hemogate.pipelines.specimens.record import Specimen

COMPARED = (*MAIN_COUNTS, "mcv")

Source = Literal["controls", "tubes"]
# One material or tube: each analyzer's values.
_Shared = Mapping[str, Mapping[str, float | None]]


class Difference(NamedTuple):
    """The second analyzer's bias against the first. `beyond` of the `pairs` differ by over the allowable error."""

    percent: float
    pairs: int
    beyond: int


class Agreement(NamedTuple):
    first: str
    second: str
    source: Source
    differences: dict[str, Difference]


def on_controls(runs: Mapping[str, Sequence[ControlRun]], settings: QualitySettings) -> list[Agreement]:
    """Agreement on control lots.

    `runs` are each analyzer's, oldest first. Each material gives one pair: the two analyzers' means of its
    latest accepted runs.
    """
    by_material: dict[str, dict[str, list[ControlRun]]] = {}
    for analyzer, own in runs.items():
        for run in own:
            if run.material and run.status != "fail" and not run.excluded:
                by_material.setdefault(run.name, {}).setdefault(analyzer, []).append(run)
    shared = (
        {analyzer: _means(own[-RUNS_FOR_TARGETS:]) for analyzer, own in each.items()}
        for each in by_material.values()
    )
    return list(_compare(shared, "controls", settings))


def on_tubes(tubes: Iterable[Specimen], settings: QualitySettings) -> list[Agreement]:
    """Agreement on patients' tubes.

    Each tube gives one pair: its last run on each analyzer. Held runs are left out, and so are runs that were
    matched to the tube only by the analyzer's counter.
    """
    shared = (
        {
            run.device: run.assessment.values
            for run in tube.runs
            if run.decision != "hold" and not run.by_counter
        }
        for tube in tubes
    )
    return list(_compare(shared, "tubes", settings))


def _means(runs: Sequence[ControlRun]) -> dict[str, float]:
    columns = {name: [run.values[name] for run in runs if name in run.values] for name in COMPARED}
    return {name: fmean(values) for name, values in columns.items() if values}


def _compare(shared: Iterable[_Shared], source: Source, settings: QualitySettings) -> Iterator[Agreement]:
    pairs: dict[tuple[str, str], dict[str, list[tuple[float, float]]]] = {}
    for each in shared:
        for first, second in combinations(sorted(each), 2):
            for name in COMPARED:
                if (one := each[first].get(name)) and (other := each[second].get(name)) is not None:
                    pairs.setdefault((first, second), {}).setdefault(name, []).append((one, other))
    for (first, second), columns in sorted(pairs.items()):
        differences = {
            name: Difference(
                100 * (fmean(other for _, other in both) / fmean(one for one, _ in both) - 1),
                len(both),
                sum(not settings.allows(name, one, other) for one, other in both),
            )
            for name, both in columns.items()
        }
        yield Agreement(first, second, source, differences)
