"""The correlation between the errors of one run's levels, which share the day's temperature and reagents."""

from collections.abc import Sequence

import numpy as np

from hemogate.pipelines.quality.materials import RecentControl

# With fewer degrees of freedom than `_FEWEST_DEGREES`, the correlation is taken as 0. It is capped, so that
# an unstable analyzer cannot widen its own limits.
_FEWEST_DEGREES = 30
_HIGHEST = 0.25


def level_correlation(recent: Sequence[RecentControl]) -> float:
    """The correlation of the latest run's levels in earlier runs, pooled over all analytes.

    A constant bias does not raise it.
    """
    runs: dict[int, dict[str, dict[str, float]]] = {}
    for each in recent:
        runs.setdefault(each.run, {})[each.material] = each.z
    levels = runs.pop(recent[-1].run)
    if len(levels) < 2:
        return 0.0
    earlier = [[run[key] for key in levels] for run in runs.values() if run.keys() >= levels.keys()]
    of_sums = of_levels = 0.0
    degrees = 0
    for name in sorted({name for run in earlier for name in run[0]}):
        if rows := [[z[name] for z in run] for run in earlier if all(name in z for z in run)]:
            centred = np.array(rows) - np.mean(rows, axis=0)
            of_sums += float(np.square(centred.sum(axis=1)).sum())
            of_levels += float(np.square(centred).sum())
            degrees += len(rows) - 1
    if degrees < _FEWEST_DEGREES or not of_levels:
        return 0.0
    return min(max((of_sums / of_levels - 1) / (len(levels) - 1), 0.0), _HIGHEST)
