"""How much of their error the levels of one run have in common, as from a day's temperature or a reagent."""

from collections.abc import Sequence

import numpy as np

from hemogate.pipelines.quality.materials import RecentControl

# Fewer runs of analytes than this say too little. The cap keeps a wandering analyzer from excusing itself.
_LEAST_EVIDENCE = 30
_MOST = 0.25


def level_correlation(recent: Sequence[RecentControl]) -> float:
    """Their correlation in earlier runs of the latest levels, over all analytes. A steady bias adds nothing to it."""
    runs: dict[int, dict[str, dict[str, float]]] = {}
    for each in recent:
        runs.setdefault(each.run, {})[each.material] = each.z
    levels = runs.pop(recent[-1].run)
    if len(levels) < 2:
        return 0.0
    earlier = [[run[key] for key in levels] for run in runs.values() if run.keys() >= levels.keys()]
    of_sums = of_levels = 0.0
    evidence = 0
    for name in sorted({name for run in earlier for name in run[0]}):
        if rows := [[z[name] for z in run] for run in earlier if all(name in z for z in run)]:
            centred = np.array(rows) - np.mean(rows, axis=0)
            of_sums += float(np.square(centred.sum(axis=1)).sum())
            of_levels += float(np.square(centred).sum())
            evidence += len(rows) - 1
    if evidence < _LEAST_EVIDENCE or not of_levels:
        return 0.0
    return min(max((of_sums / of_levels - 1) / (len(levels) - 1), 0.0), _MOST)
