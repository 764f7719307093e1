"""`hemogate fit cutoffs`, and the comparison that `fit boosted` shares with it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.smear import rates
from hemogate.pipelines.smear.cases import Cases
from hemogate.pipelines.smear.model import load_scorer
from hemogate.pipelines.smear.proposal import (
    Scorer,
    Trial,
    fit_cutoffs,
    require_both_classes,
    with_operating_point,
)
from hemogate.pipelines.smear.table import LabelledTable, is_available_live, variables_in
from hemogate.pipelines.study import Study, StudyRequest

Method = Callable[[Cases, Sequence[str], int], Scorer]

_NOTE = (
    "review_rate, sensitivity and false_negative_rate are of the whole policy: the model at its operating point, "
    "with the rules that it may not replace. The other scores are of the model alone."
)


def study(request: StudyRequest) -> Study:
    return compare(request, {"cutoffs": fit_cutoffs})


def compare(request: StudyRequest, methods: Mapping[str, Method]) -> Study:
    """Try each method on held-out patients. The first one's model is the proposal, exactly as it was tried."""
    table, settings = LabelledTable(request), request.settings.smear
    everything, chosen = table.cases, next(iter(methods))
    train, test = everything.split_by_time() if table.dated else everything.split_by_patient(request.seed)
    if by_time := table.dated and len(train.rows) >= len(test.rows) > 0:
        split = "the latest samples, whose patients it had not seen"
    else:
        train, test = everything.split_by_patient(request.seed)
        split = "other patients" + (" (too many of them return for a split by time)" if table.dated else "")
    require_both_classes(train, test)

    scorers, trials, size = {}, {}, rates.effective_size(test.weights)
    for done, (name, fit) in enumerate(methods.items()):
        request.progress(name, done / (len(methods) + 1))
        scorers[name] = fit(train, table.variables, request.seed)
        artifact = with_operating_point(scorers[name], train, size, table.judge.rules.learnable, settings)
        trials[name] = Trial(artifact, test, settings, table.judge)
    candidates = {name: _model_scores(trial) for name, trial in trials.items()} | _baselines(train, test)
    trial, scorer = trials[chosen], scorers[chosen]
    method = (
        f"The proposed model learned from {len(train.rows):,} samples. It was tried, unchanged, on {len(test.rows):,} "
        f"of {split}."
    )

    def report(named: bool) -> str:
        from hemogate.pipelines.smear.report import smear_report

        return smear_report(trial, scorer.lasso, method, candidates=candidates, named=named)

    notes, predictions = [*table.notes, method, _NOTE], None
    details = {"threshold": trial.model.threshold, "predictor": trial.artifact.meta["method"]}
    details["held_out_by"] = "time and patient" if by_time else "patient"
    if scorer.lasso is not None or request.test is not None:
        request.progress(chosen, len(methods) / (len(methods) + 1))
        whole = methods[chosen](everything, table.variables, request.seed).artifact
        notes.append(f"Printed cutoffs and --test use a second fit, on all {len(everything.rows):,} samples.")
        if "cutoffs" in whole.meta:
            details["cutoffs"] = whole.meta["cutoffs"]
        if request.test is not None:
            log_odds = load_scorer(whole)(variables_in(request.test, table.variables))
            predictions = pd.DataFrame({"prediction": expit(np.array(log_odds, float))})
    if not trial.verdict.better:
        notes.append(f"Not recommended for promotion. {trial.verdict.reason}")
    model = _why_not_deployable(table, scorer, request) or trial.candidate()
    return Study(
        candidates, chosen, trial.auc.low > 0.5, model, lambda: report(True), predictions, details, notes,
        stored_report_html=lambda: report(False),
    )  # fmt: skip


def _brier(probabilities: Floats | float, test: Cases) -> float:
    return float(np.average((probabilities - test.abnormal.astype(float)) ** 2, weights=test.weights))


def _model_scores(trial: Trial) -> dict[str, float | None]:
    test = trial.cases
    log_odds = np.array(trial.model.log_odds(test.samples))
    scores: dict[str, float | None] = {"auc": trial.auc.value, "brier": _brier(expit(log_odds), test)}
    scores |= {name: trial.scores[name] for name in ("review_rate", "sensitivity", "false_negative_rate")}
    if test.by_rules.any():
        scores["review_at_rules_sensitivity"] = rates.review_rate_at(
            trial.scores["current_sensitivity"], log_odds, test
        )
    return scores


def _baselines(train: Cases, test: Cases) -> dict[str, dict[str, float | None]]:
    prevalence = float(np.average(train.abnormal, weights=train.weights))
    baselines: dict[str, dict[str, float | None]] = {}
    if test.by_rules.any():
        baselines["rules"] = {"auc": rates.auc(test.by_rules.astype(float), test).value}
        baselines["rules"] |= {
            name: each.value for name, each in rates.policy_rates(test.by_rules, test).items()
        }
    return baselines | {"trivial": {"auc": 0.5, "brier": _brier(prevalence, test)}}


def _why_not_deployable(table: LabelledTable, scorer: Scorer, request: StudyRequest) -> str | None:
    alarms = list(request.settings.cbc.rules.alarms)
    if unknown := [name for name in scorer.variables if not is_available_live(name, alarms)]:
        return f"a live blood count has no {', '.join(unknown)}; leave that out with --features"
    if table.held > len(request.table) / 2:
        return "most rows would be held as impossible or inconsistent; check the columns' units"
    if "sex" in scorer.variables and pd.api.types.is_numeric_dtype(request.table["sex"]):
        return "sex is given as numbers, whose meaning is unknown; write F and M"
    return None
