"""`hemogate fit risk`: the four learners beside the paper's literal form, the paper's tables, and an outcome's AUC."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hemogate.pipelines.interface import Candidate, NotEnoughData
from hemogate.pipelines.learning.splits import held_out
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Bools, Floats, Ints, rmse
from hemogate.pipelines.regression.tables import patient_groups
from hemogate.pipelines.report import Part, render_report, score_rows
from hemogate.pipelines.risk import online, outcomes, paper_tables, refit, solvers
from hemogate.pipelines.risk.literal import SiteScale
from hemogate.pipelines.risk.positions import CRITICAL_HIGH, CRITICAL_LOW, END_POINTS, normalised
from hemogate.pipelines.risk.scales import Scales
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.risk.statistics import Counts, HealthyStatistics, Weighed
from hemogate.pipelines.risk.tables import CountTable, read_counts
from hemogate.pipelines.risk.weighting import PAPER_ANALYTES, basis, score_of, select
from hemogate.pipelines.smear.table import read_labels
from hemogate.pipelines.study import Study, StudyRequest, require_columns

_NOTE = (
    "RMSE is in points of the weights, on a fifth of the patients held out. The weights are a formula "
    "of the inputs, so this measures fit and not clinical accuracy."
)
_TABLES = {
    "outcome_auc": (
        "Outcome",
        "The AUC of each score's size, with a 95% interval. The risk score is worked out in file order, from "
        "nothing, as a new gateway would. Only XGBoost sees the outcome, in five folds by patient.",
    ),
    "correlation_with_sex_and_age": ("Correlation with sex and age", "Pearson's r. Above 0, men have more."),
    "correlations_by_sex": ("Correlations within each sex", "The paper's Table 1."),
    "correlations_by_age": ("Correlations within each age group", "The paper's Table 2."),
    "elimination_sweep": (
        "Elimination",
        "The paper's Table 3: the counts with every value within so many SDs of its mean, and the critical ones "
        "among them.",
    ),
    "counts_per_interval": (
        "Counts per interval",
        "The paper's Table 4: the counts that are not eliminated, and those that are kept for learning.",
    ),
}

Scores = dict[str, dict[str, float]]


def study(request: StudyRequest) -> Study:
    if request.features:
        raise UnusableInput("risk has its own analytes, so it takes no --features")
    settings, scales = request.settings.risk, Scales(request.settings.cbc)
    table = read_counts(request.table, scales)
    statistics, adults = HealthyStatistics.empty(), table.adults(settings.min_age_years)
    as_streamed = statistics.weigh(table.counts, settings, adults)
    usable = adults & (as_streamed.drivers >= 0)
    counts = table.counts.take(usable)
    patients = patient_groups(request.table, request.group, table.counts.values)[usable]
    if len(patients) < refit.MIN_ROWS or len(np.unique(patients)) < 5:
        raise NotEnoughData(
            f"a fit needs {refit.MIN_ROWS} results of at least 5 adults, and the file has {len(patients)}"
        )

    details: dict[str, Any] = {}
    if request.target:
        request.progress("outcome", 0)
        details["outcome_auc"] = _against_outcome(request, table, as_streamed, usable, patients)
    test = held_out(patients, 0.2, request.seed)
    request.progress("learners", 0.3)
    fitted, candidates = _learn(request, counts, test)
    request.progress("the literal form", 0.6)
    candidates |= _learn_literally(request, counts.values[:, : len(PAPER_ANALYTES)], test)
    details |= paper_tables.correlations(counts.values, counts.sexes, table.age_years[usable])
    details |= _sweep_and_intervals(request, counts, statistics.weigh(counts, settings))

    chosen = min(fitted, key=lambda name: candidates[name]["rmse"])
    skilful = candidates[chosen]["rmse"] < min(candidates["trivial"]["rmse"] / 2, refit.HIGHEST_RMSE)
    parts = [Part("Held-out error", [f"{len(patients):,} results of adults.", _NOTE], score_rows(candidates))]
    parts += [Part(_TABLES[key][0], _TABLES[key][1:], rows) for key, rows in details.items() if rows]
    return Study(
        candidates,
        chosen,
        skilful,
        Candidate("risk", refit.to_artifact(fitted[chosen], chosen), candidates[chosen], skilful),
        lambda: render_report("CBC risk score", parts),
        None if request.test is None else _predictions(request.test, scales, statistics, settings),
        details,
        notes=[_NOTE],
    )


def _learn(request: StudyRequest, counts: Counts, test: Bools) -> tuple[dict[str, Floats], Scores]:
    """As a gateway learns: INN from every count that is not eliminated, and the others from the selected ones."""
    settings, statistics = request.settings.risk, HealthyStatistics.empty()
    streamed = statistics.weigh(counts.take(~test), settings, True)
    train, unseen = (statistics.weigh(counts.take(rows), settings) for rows in (~test, test))
    selected = _selection(request, train.scores, train.deviations)
    fitted = {
        name: refit.fit_coefficients(solve, train.positions[selected], train.weights[selected])
        for name, solve in refit.batch_solvers(request.seed).items()
    }
    fitted["inn"] = online.starting_coefficients()
    online.estimate_then_learn(
        fitted["inn"], normalised(streamed.positions), streamed.weights, streamed.drivers,
        streamed.deviations > settings.elimination_sd, online.preconditioner(1),
    )  # fmt: skip
    estimates = {name: refit.estimated_weights(each, unseen.positions) for name, each in fitted.items()}
    estimates["trivial"] = np.broadcast_to(refit.mean_weights(train.weights[selected]), unseen.weights.shape)
    return fitted, {
        name: _errors(
            float(np.sqrt(refit.squared_errors(each, unseen.weights).mean())),
            each[np.arange(len(each)), unseen.drivers],
            unseen.scores,
        )
        for name, each in estimates.items()
    }


def _learn_literally(request: StudyRequest, values: Floats, test: Bools) -> Scores:
    """The learners' errors in the paper's literal form: five analytes, with each weight fitted on all 35 columns."""
    scale = SiteScale.of(values[~test])
    weights = np.nan_to_num(scale.weights(values))
    train = np.flatnonzero(~test)[
        _selection(request, score_of(weights[~test]), scale.deviations(values[~test]))
    ]
    columns, unseen = basis(scale.normalise(values[train])), basis(scale.normalise(values[test]))
    methods = refit.batch_solvers(request.seed)
    methods["inn"] = partial(solvers.inn, whitening=online.preconditioner(len(PAPER_ANALYTES)))
    estimates = {name: unseen @ solve(columns, weights[train]) for name, solve in methods.items()}
    estimates["trivial"] = np.broadcast_to(weights[train].mean(axis=0), weights[test].shape)
    return {
        f"literal_{name}": _errors(rmse(each, weights[test]), score_of(each), score_of(weights[test]))
        for name, each in estimates.items()
    }


def _selection(request: StudyRequest, scores: Floats, deviations: Floats) -> Ints:
    settings = request.settings.risk
    selected = select(scores, deviations > settings.elimination_sd, settings.per_interval, request.seed)
    if not len(selected):
        raise NotEnoughData("every result was eliminated as ordinary, so none is left to learn from")
    return selected


def _errors(of_weights: float, estimates: Floats, scores: Floats) -> dict[str, float]:
    misses = np.abs(np.clip(estimates, -END_POINTS, END_POINTS) - scores)
    return {"rmse": of_weights, "score_error_95": float(np.quantile(misses, 0.95))}


def _sweep_and_intervals(
    request: StudyRequest, counts: Counts, weighed: Weighed
) -> dict[str, paper_tables.Rows]:
    settings, five = request.settings.risk, counts.values[:, : len(PAPER_ANALYTES)]
    literal, sds = SiteScale.of(five), settings.elimination_sd
    deviations, limits = (
        literal.deviations(five),
        counts.scales[..., [CRITICAL_LOW, CRITICAL_HIGH]][counts.groups],
    )
    critical = np.asarray(((counts.values < limits[..., 0]) | (counts.values > limits[..., 1])).any(axis=1))
    return {
        "elimination_sweep": paper_tables.elimination_sweep(weighed.deviations, deviations, critical, sds),
        "counts_per_interval": paper_tables.counts_per_interval(
            weighed.scores[weighed.deviations > sds],
            score_of(literal.weights(five))[deviations > sds],
            settings.per_interval,
        ),
    }


def _against_outcome(
    request: StudyRequest, table: CountTable, as_streamed: Weighed, usable: Bools, patients: Ints
) -> paper_tables.Rows:
    target, settings = str(request.target), request.settings.risk
    require_columns(request.table, [target])
    labels = read_labels(request.table[target])[usable]
    known = ~np.isnan(labels)
    five = table.counts.values[usable, : len(PAPER_ANALYTES)]
    on_site = SiteScale.of(np.ascontiguousarray(five), settings.log_counts, settings.end_quantile)
    scores = {
        "risk": table.scores(as_streamed, settings.min_age_years)[usable],
        "out_of_range": table.out_of_range[usable].astype(float),
        "centred_on_site": score_of(on_site.weights(np.ascontiguousarray(five))),
        "literal": score_of(SiteScale.of(five).weights(five)),
    }
    inputs = np.column_stack([*table.columns.values(), table.counts.sexes])[usable]
    sizes = {name: np.abs(each[known]) for name, each in scores.items()}
    return outcomes.compare(sizes, inputs[known], labels[known] == 1, patients[known], request.seed)


def _predictions(
    test: pd.DataFrame, scales: Scales, statistics: HealthyStatistics, settings: RiskSettings
) -> pd.DataFrame:
    """Each test row's score. It is exact, so `low` and `high` equal it.

    A row gets no score if its HGB, WBC, PLT or age was unreadable: the masked value could be the worst one,
    and the patient could be a child.
    """
    table = read_counts(test, scales)
    scores = table.scores(statistics.weigh(table.counts, settings), settings.min_age_years)
    for name, rows in test.attrs.get("unread", {}).items():
        if name in ("hgb", "wbc", "plt", "age_years"):
            scores[test.index.isin(np.flatnonzero(np.frombuffer(rows, bool)))] = np.nan
    return pd.DataFrame(dict.fromkeys(("prediction", "low", "high"), scores))
