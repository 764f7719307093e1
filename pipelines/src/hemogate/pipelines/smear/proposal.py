"""From labelled samples to a proposal: a model, its operating point, and its trial on held-out samples."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from hemogate.pipelines.analytes import ANALYTES, Analyte
from hemogate.pipelines.cbc.judge import Judge
from hemogate.pipelines.interface import Artifact, Candidate, NotEnoughData
from hemogate.pipelines.learning import promotion
from hemogate.pipelines.learning.promotion import Gain, Limit, Verdict, Wording
from hemogate.pipelines.numerics import Bools, Floats
from hemogate.pipelines.smear import rates
from hemogate.pipelines.smear.cases import Cases
from hemogate.pipelines.smear.labels import MODEL_NAME
from hemogate.pipelines.smear.lasso import CutoffLasso
from hemogate.pipelines.smear.model import ALARM_PREFIX, SmearModel, load_model
from hemogate.pipelines.smear.settings import SmearSettings

# A model is used on a kind of sample only if it was trained on this many of them. The kinds are samples with
# a given rule's flag, children's samples, and samples that lack a given value.
_FEWEST_OF_A_KIND = 20
# A rule is waived only as far from normal as this many training samples reached, so that an outlier cannot
# set the range.
_FEWEST_AT_EXTREME = 10
_ADULT_FROM_YEARS = 18.0
_FEWEST_OF_A_CLASS = 5
# Whatever the ceiling allows, a sample that is more likely abnormal than not is reviewed.
_HIGHEST_THRESHOLD = 0.5
# A larger loss of sensitivity counts against a proposal even if it could be chance.
_SENSITIVITY_SLACK = 0.05
_REVIEWED = Wording("review rate", "{:.1%}".format)
_MISSED = _REVIEWED._replace(measure="false-negative rate")
_HIGHEST_MISSED = _REVIEWED._replace(measure="false-negative rate, at its upper 95% limit,")
_WRONG = _REVIEWED._replace(measure="share of needless reviews and misses")


@dataclass(frozen=True)
class Scorer:
    """A fitted model without a threshold.

    `log_odds` are those of its training rows, out of sample for a model that would overfit them.
    """

    artifact: Artifact
    variables: Sequence[str]
    log_odds: Floats
    lasso: CutoffLasso | None = None


def require_both_classes(train: Cases, test: Cases) -> None:
    for part, cases in (("to learn from", train), ("to hold out", test)):
        abnormal = int(cases.abnormal.sum())
        if min(abnormal, len(cases.rows) - abnormal) < _FEWEST_OF_A_CLASS:
            raise NotEnoughData(
                f"the split by patient leaves {abnormal} abnormal and {len(cases.rows) - abnormal} normal "
                f"samples {part}, and at least {_FEWEST_OF_A_CLASS} of each are needed"
            )


def fit_cutoffs(train: Cases, variables: Sequence[str], seed: int) -> Scorer:
    table = pd.DataFrame(train.matrix(variables), columns=list(variables))
    lasso = CutoffLasso(random_state=seed).fit(table, train.abnormal, train.groups)
    model = lasso.models_[lasso.chosen_]
    steps = {variables[j]: astuple(step) for j, step in model.steps.items()}
    cutoffs = [asdict(cutoff) for cutoff in lasso.cutoffs_]
    meta = {"method": lasso.chosen_, "cutoffs": cutoffs, "intercept": model.intercept, "steps": steps}
    return Scorer(Artifact({}, meta), list(steps), lasso.training_log_odds_, lasso)


def decisions(model: SmearModel, cases: Cases, learnable: Container[str]) -> Bools:
    """Which samples a gateway would review with this model promoted."""
    pairs = zip(model.probabilities(cases.samples), cases.rows, strict=True)
    return np.array(
        [model.decide(p, case.codes, case.variables, learnable).review for p, case in pairs], bool
    )


def policy_scores(
    model: SmearModel, cases: Cases, learnable: Container[str], log_odds: Floats | None = None
) -> Floats:
    """Each sample's probability, but 2 if it is reviewed at any threshold and -1 if it is released at any."""
    always, ever = (decisions(replace(model, threshold=limit), cases, learnable) for limit in (inf, -inf))
    probabilities = expit(model.log_odds(cases.samples) if log_odds is None else log_odds)
    return np.where(always, 2, np.where(ever, probabilities, -1))


def with_operating_point(
    scorer: Scorer, train: Cases, trial_size: float, learnable: Mapping[str, str], settings: SmearSettings
) -> Artifact:
    """Add the model's scope, and the highest threshold that misses no more than is allowed."""
    meta = {**scorer.artifact.meta, **_scope(scorer.variables, train, learnable), "threshold": 1.0}
    scores = policy_scores(
        load_model(Artifact(scorer.artifact.arrays, meta)), train, learnable, scorer.log_odds
    )
    ceiling, missable = settings.false_negative_ceiling, train.weights * train.abnormal / train.weights.sum()
    # The trial's upper 95% limit must be within the ceiling, so the target is lower by a margin for sampling
    # error.
    shares = np.linspace(0, ceiling, 201).tolist()
    allowed = max(
        (share for share in shares if rates.limits(share, trial_size / 3).high <= ceiling), default=0
    )
    if settings.keep_sensitivity and train.by_rules.any():
        # Aim at one standard error fewer misses than the rules, since a model does better on its training samples.
        by_rules = missable[~train.by_rules]
        allowed = min(allowed, by_rules.sum() - np.sqrt(np.sum(by_rules**2)))
    order = np.argsort(scores)
    too_many = (np.cumsum(missable[order]) > allowed + 1e-12) & (scores[order] >= 0) & train.abnormal[order]
    # Just below that sample's probability, so that its ties are reviewed however the sum is rounded.
    threshold = float(scores[order][too_many].min(initial=_HIGHEST_THRESHOLD)) * (1 - 1e-9)
    return Artifact(scorer.artifact.arrays, meta | {"threshold": threshold, "ceiling": ceiling})


def _scope(variables: Sequence[str], train: Cases, learnable: Mapping[str, str]) -> dict[str, Any]:
    gaps = np.isnan(train.matrix([*variables, "age_years"])).sum(axis=0)
    needs = {
        name for name, count in zip([*variables, "age_years"], gaps, strict=True) if count < _FEWEST_OF_A_KIND
    }
    ages = sorted(sample["age_years"] for sample in train.samples if "age_years" in sample)
    seen: dict[str, list[float]] = {}
    for case in train.rows:
        for code in case.codes:
            if learnable.get(code) in case.variables:
                seen.setdefault(code, []).append(case.variables[learnable[code]])
    return {
        "needs": sorted(name for name in needs if not name.startswith(ALARM_PREFIX)),
        "youngest_years": min([_ADULT_FROM_YEARS, *ages[_FEWEST_OF_A_KIND - 1 : _FEWEST_OF_A_KIND]]),
        "replaces": {
            code: (learnable[code], *_waivable(code, ANALYTES[learnable[code]], sorted(values)))
            for code, values in sorted(seen.items())
            if len(values) >= _FEWEST_OF_A_KIND
        },
    }


def _waivable(code: str, analyte: Analyte, ordered: Sequence[float]) -> tuple[float, float]:
    """The range of values in which the flag may be waived.

    It starts at the rule's own limit, so that a milder value is never reviewed while a worse one is waived.
    """
    return (
        analyte.lowest if code.endswith(".high") else ordered[_FEWEST_AT_EXTREME - 1],
        analyte.highest if code.endswith(".low") else ordered[-_FEWEST_AT_EXTREME],
    )


@dataclass(frozen=True)
class Trial:
    """A model compared, on held-out samples, with the current policy: `active_model`, or else the rules."""

    artifact: Artifact
    cases: Cases
    settings: SmearSettings
    judge: Judge
    active_model: SmearModel | None = None

    @cached_property
    def model(self) -> SmearModel:
        return load_model(self.artifact)

    @cached_property
    def proposed(self) -> Bools:
        return decisions(self.model, self.cases, self.judge.rules.learnable)

    @cached_property
    def current(self) -> Bools:
        if self.active_model is None:
            return self.cases.by_rules
        return decisions(self.active_model, self.cases, self.judge.rules.learnable)

    @cached_property
    def auc(self) -> rates.Estimate:
        return rates.auc(np.array(self.model.log_odds(self.cases.samples)), self.cases)

    @cached_property
    def scores(self) -> dict[str, float]:
        ours, theirs = (rates.policy_rates(each, self.cases) for each in (self.proposed, self.current))
        scores = {name: estimate.value for name, estimate in ours.items()} | {"auc": self.auc.value}
        for name, estimate in ours.items():
            scores |= {f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        scores |= {f"current_{name}": estimate.value for name, estimate in theirs.items()}
        return scores | {"held_out": len(self.cases.rows)}

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the model is recommended.

        It must meet the false-negative ceiling. It must also clearly save reviews, or clearly make fewer
        errors with no more reviews.
        """
        cases, scores, ceiling = self.cases, self.scores, self.settings.false_negative_ceiling
        if self.auc.low <= 0.5:
            return Verdict(False, "It does not tell abnormal from normal smears clearly better than chance.")
        limit = Limit(scores["false_negative_rate_high"], ceiling, _HIGHEST_MISSED)
        compare = partial(
            promotion.judge, groups=cases.groups, limit=limit, rival="the current policy", weights=cases.weights,
            squared=False,
        )  # fmt: skip
        ours, theirs = ((cases.abnormal & ~each).astype(float) for each in (self.proposed, self.current))
        if limit.value > ceiling or scores["current_false_negative_rate"] > ceiling:
            return compare(ours, theirs, wording=_MISSED)
        lost = scores["current_sensitivity"] - scores["sensitivity"]
        if self.settings.keep_sensitivity and (
            lost > _SENSITIVITY_SLACK or Gain.of(theirs, ours, cases.groups, cases.weights).clear_once
        ):
            return Verdict(False, "It finds fewer abnormal smears than the current policy.")
        by_reviews = compare(self.proposed.astype(float), self.current.astype(float), wording=_REVIEWED)
        if by_reviews.better or scores["review_rate"] > scores["current_review_rate"]:
            return by_reviews
        ours, theirs = ((cases.abnormal != each).astype(float) for each in (self.proposed, self.current))
        return compare(ours, theirs, wording=_WRONG)

    def candidate(self, report_html: str | None = None) -> Candidate:
        verdict = self.verdict
        return Candidate(MODEL_NAME, self.artifact, self.scores, verdict.better, report_html, verdict.reason)
