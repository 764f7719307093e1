"""The one rule of promotion: within an absolute limit, and clearly better on data that neither model saw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf, log, sqrt
from typing import Any, NamedTuple

import numpy as np

from hemogate.pipelines.interface import Artifact, Candidate
from hemogate.pipelines.learning.scores import mean_and_variance
from hemogate.pipelines.numerics import Floats, Ints

# The chance that a candidate which is no better ever wins, however often the growing data is tested again.
FALSE_WIN = 0.05
FEWEST_GROUPS = 5
# A smaller cut in the error is not worth a change in the published numbers.
LEAST_GAIN = 0.02


class Verdict(NamedTuple):
    """Whether a candidate is promoted. `reason` is a sentence for the laboratory.

    `proposed` means that it may be better, and that a person must decide. `evidence` is the part of `reason`
    that gives the figures of a comparison.
    """

    better: bool
    reason: str
    proposed: bool = False
    evidence: str = ""

    def on(self, name: str, artifact: Artifact, scores: Mapping[str, Any]) -> Candidate:
        return Candidate(name, artifact, scores, self.better, reason=self.reason, proposed=self.proposed)


@dataclass(frozen=True)
class Gain:
    """By how much a candidate's mean loss is below its rival's on the same rows."""

    value: float
    standard_error: float
    groups: int

    @classmethod
    def of(cls, ours: Floats, theirs: Floats, groups: Ints, weights: Floats | None = None) -> "Gain":
        """From each row's loss under each model. Rows of one patient or treatment share one of `groups`."""
        count = len(np.unique(groups if weights is None else groups[weights > 0]))
        if count < 2:
            return cls(0.0, inf, count)
        value, variance = mean_and_variance(np.subtract(theirs, ours, dtype=float), groups, weights)
        return cls(value, sqrt(variance * count / (count - 1)), count)

    @classmethod
    def of_squares(cls, ours: Floats, theirs: Floats, groups: Ints, weights: Floats | None = None) -> "Gain":
        """From squared errors, the gain in absolute error. Each row's gain is capped at twice the typical error.

        Measured in squares, one outlying patient would outweigh all the others, and no gain would be significant.
        """
        most = float(np.sqrt(np.minimum(ours, theirs).mean())) * 2 if len(ours) else 0
        return cls.of(
            np.zeros(len(ours)), (np.sqrt(theirs) - np.sqrt(ours)).clip(-most, most), groups, weights
        )

    @property
    def clear(self) -> bool:
        """Whether the gain is significant, allowing for the test being repeated at every refit."""
        return self.groups >= FEWEST_GROUPS and self._exceeds(_boundary(self.groups))

    @property
    def clear_once(self) -> bool:
        """Whether the gain is significant in a single one-sided test at 5%, as used against the trivial model."""
        return self.groups > 1 and self._exceeds(1.645)

    def _exceeds(self, normal_score: float) -> bool:
        return bool(self.value > t_score(normal_score, self.groups) * self.standard_error)


def t_score(normal_score: float, groups: int | Ints) -> Floats:
    """Student's t with the same tail probability as `normal_score`, for this many groups."""
    from scipy.special import ndtr, stdtrit

    return np.asarray(stdtrit(groups - 1, ndtr(normal_score)))


def _boundary(groups: int) -> float:
    """Robbins's normal-mixture boundary in standard errors, which holds at every size of the data at once."""
    information = groups / FEWEST_GROUPS
    return sqrt((1 + 1 / information) * log((1 + information) / (2 * FALSE_WIN) ** 2))


class Wording(NamedTuple):
    """How a model's verdicts name what is measured, write an amount of it, and name its groups."""

    measure: str
    amount: Callable[[float], str]
    groups: str = "patients"


class Limit(NamedTuple):
    """An absolute limit. `wording` is needed where it is on another measure than the comparison."""

    value: float
    highest: float = inf
    wording: Wording | None = None
    lowest: float = -inf

    def violation(self, wording: Wording) -> Verdict | None:
        if self.lowest <= self.value <= self.highest:
            return None
        measure, amount, _ = self.wording or wording
        side, end = ("below", self.lowest) if self.value < self.lowest else ("above", self.highest)
        return Verdict(False, f"Its {measure} is {amount(self.value)}, {side} the limit of {amount(end)}.")


def judge_first(skilful: bool, error: float, trivial_error: float, wording: Wording, limit: Limit) -> Verdict:
    """Judge a candidate when no active version gives numbers.

    It must meet the limit and be `skilful`, which means that it clearly beats always giving the mean.
    """
    facts = (
        f"on {wording.groups} that it had not seen, its {wording.measure} was {wording.amount(error)} "
        f"against {wording.amount(trivial_error)}"
    )
    opening = "Clearly better" if skilful else "Not clearly better"
    return limit.violation(wording) or Verdict(skilful, f"{opening} than always giving the mean: {facts}.")


def judge(
    ours: Floats,
    theirs: Floats,
    groups: Ints,
    wording: Wording,
    limit: Limit,
    *,
    rival: str = "the active version",
    weights: Floats | None = None,
    squared: bool = True,
) -> Verdict:
    """Whether a candidate replaces its rival, from each one's loss on rows that neither was fitted on.

    Losses are squared errors, and the verdict gives their root mean. Without `squared` it gives their mean.
    """
    if violation := limit.violation(wording):
        return violation
    gain = (Gain.of_squares if squared else Gain.of)(ours, theirs, groups, weights)
    if gain.groups < FEWEST_GROUPS:
        return Verdict(
            False,
            f"A comparison with {rival} needs {FEWEST_GROUPS} {wording.groups} that neither has seen, "
            f"and has {gain.groups}.",
        )
    own, other = (
        float(np.average(each, weights=weights)) ** (0.5 if squared else 1) for each in (ours, theirs)
    )
    facts = (
        f"on {gain.groups:,} {wording.groups} that neither had seen, its {wording.measure} was "
        f"{wording.amount(own)} against {wording.amount(other)}"
    )

    def verdict(better: bool, conclusion: str, caveat: str = "") -> Verdict:
        evidence = f"{facts}{caveat}."
        return Verdict(better, f"{conclusion}: {evidence}", evidence=evidence)

    if not own < other:
        return verdict(False, f"No better than {rival}")
    if own > (1 - LEAST_GAIN) * other:
        return verdict(False, f"Too little better than {rival} to be worth a change")
    if not gain.clear:
        return verdict(False, f"Not clearly better than {rival}", ", which could be chance")
    return verdict(True, f"Clearly better than {rival}")
