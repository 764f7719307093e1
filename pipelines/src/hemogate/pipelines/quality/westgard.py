"""Westgard's rules, and the choice among them. Values are z-scores: distances from the target mean, in SDs."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import floor, sqrt
from typing import NamedTuple

# The longest series that a rule may look at.
MAX_SPAN = 12

_LIMIT = r"-(?P<limit>\d+(?:\.\d+)?)s"
_COUNTING = re.compile(rf"(?P<count>\d+)(?:of(?P<span>\d+))?(?:{_LIMIT}|x)")
_WITHIN_RUN = re.compile(rf"(?P<kind>R|mean){_LIMIT}")

# Each row has the lowest sigma that it is for, the rules for entered targets, and the rules for learned ones.
# A count has some twenty analytes, so the limits are wider than for a single test. Learned targets get wider
# limits still, since 20 runs leave them uncertain.
_BY_SIGMA = (
    (6, "1-4s", "1-5s"),
    (4, "1-4s 2of3-3s R-6s mean-4s", "1-5s 2of3-3.5s R-7s mean-4.5s"),
    (0, "1-4s 2of3-3s R-6s mean-3.5s", "1-4.5s 2of3-3.5s R-7s mean-4s"),
)


class Series(NamedTuple):
    """One analyte's values, each list ending in the newest: of its level, of all levels, and of this run's levels."""

    level: Sequence[float]
    across: Sequence[float]
    run: Sequence[float]
    # The correlation between the errors of one run's levels.
    shared: float = 0.0


class Rule(NamedTuple):
    name: str
    kind: str
    limit: float
    needed: int = 1
    span: int = 1

    def is_broken(self, series: Series) -> bool:
        newest = series.run[-1]
        side = 1 if newest > 0 else -1
        if self.kind == "mean":
            levels = len(series.run)
            sd_of_sum = sqrt(levels * (1 + (levels - 1) * series.shared))
            return levels > 1 and abs(sum(series.run)) > self.limit * sd_of_sum
        if self.kind == "R":
            return abs(newest) > self.limit / 2 and any(-side * z > self.limit / 2 for z in series.run)
        return abs(newest) > self.limit and any(
            sum(side * z > self.limit for z in values[-self.span :]) >= self.needed
            for values in (series.level, series.across)
        )


@lru_cache(maxsize=512)
def read_rule(name: str) -> Rule:
    if found := _WITHIN_RUN.fullmatch(name):
        return Rule(name, found["kind"], float(found["limit"]))
    if found := _COUNTING.fullmatch(name):
        count, limit = int(found["count"]), float(found["limit"] or 0)
        span = int(found["span"] or count)
        if 1 <= count <= span <= MAX_SPAN and (limit or count > 1):
            return Rule(name, "count", limit, count, span)
    raise ValueError(
        f"{name!r} is not a rule such as 1-3s, 2-2s, 2of3-2s, R-4s, 10x or mean-3s, over at most {MAX_SPAN} values"
    )


def choose_rules(sigma: float, run_sigma: float, learned: bool) -> list[str]:
    """`sigma` is this level's allowable error over its SD, and `run_sigma` the lowest among the run's levels."""

    def row(of: float) -> list[str]:
        return next(names[learned] for least, *names in _BY_SIGMA if of >= least).split()

    single = row(sigma)[0]
    # However precise the analyzer, one value within half of the allowable error harms nobody.
    if (half := floor(sigma / 2)) > read_rule(single).limit:
        single = f"1-{half}s"
    return [single, *row(run_sigma)[1:]]
