"""`hemogate fit thyroid`: the paper's six models on a 75/25 split by patient."""

import numpy as np
import pandas as pd

from hemogate.pipelines.interface import Candidate
from hemogate.pipelines.learning.charts import agreement_charts
from hemogate.pipelines.learning.scores import error_bounds
from hemogate.pipelines.learning.splits import held_out
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.regression.tables import patient_groups
from hemogate.pipelines.report import Part, render_report, score_rows
from hemogate.pipelines.study import Study, StudyRequest
from hemogate.pipelines.thyroid.model import TshModel
from hemogate.pipelines.thyroid.table import ChemistryTable, choose_columns
from hemogate.pipelines.thyroid.training import log_of, refit_on_all, train


def study(request: StudyRequest) -> Study:
    table = ChemistryTable(request.table)
    name, inputs = choose_columns(table, request.target, request.features)
    test_rows = None if request.test is None else ChemistryTable(request.test).matrix(inputs)
    rows, values = table.matrix(inputs), table.numbers(name)
    groups = patient_groups(request.table, request.group, np.column_stack([rows, values]))
    # A negative TSH is a code for "missing"; another target may well be on a scale that has negative values.
    usable = ((values >= 0) if name == "tsh" else ~np.isnan(values)) & ~np.isnan(rows).all(axis=1)
    rows, values, groups = rows[usable], values[usable], groups[usable]
    logged = bool((values >= 0).all())
    target, scale = (log_of(values), f"log {name}") if logged else (values, name)
    held = held_out(groups, 0.25, request.seed)

    request.progress("Fitting the six models", 0)
    trained = train(inputs, rows, target, groups, held, request.settings.thyroid.min_r2, request.seed)
    request.progress("Fitting the chosen one to every row", 0.8)
    verified, actual = trained.model, target[held]
    model, predicted = refit_on_all(verified, rows, target, request.seed), verified.predict_log(rows[held])
    errors = actual - predicted
    below, above = model.bounds_at(predicted).T
    coverage = float(np.mean((errors >= below) & (errors <= above)))

    notes = [
        f"Scores are of {scale}, from {', '.join(inputs)}, on {held.sum():,} held-out rows of {len(rows):,}. "
        f"r2_folds, from folds of the other rows, made the choice. The 95% interval held {coverage:.1%} of them."
    ]
    if not model.skilful:
        notes.append(
            "The model does not predict well enough, so a gateway would publish the status and no estimate."
        )
    predictions = None
    if test_rows is not None:
        bands = _bands(model, test_rows, target)
        own_unit = (np.exp(bands) if logged else bands) / table.factor(name)
        predictions = pd.DataFrame(own_unit, columns=["prediction", "low", "high"])
        if lacking := int(np.isnan(test_rows).any(axis=1).sum()):
            notes.append(
                f"{lacking:,} test rows lack an input, so their intervals are at least as wide as the population's."
            )
    obstacles = [] if name == "tsh" else ["a gateway estimates only TSH"]
    obstacles += filter(None, map(table.why_not_deployable, [name, *inputs]))
    candidate = Candidate("thyroid", model.to_artifact(), trained.scores[model.method], model.skilful)

    def report() -> str:
        charts = agreement_charts(actual, predicted, scale)
        parts = [
            Part("Held-out scores", notes, score_rows(trained.scores)),
            Part(f"The chosen model: {model.method}", ["Each point is a held-out row."], figures=charts),
        ]
        return render_report(f"Thyroid: estimating {name}", parts)

    return Study(
        trained.scores,
        model.method,
        model.skilful,
        obstacles[0] if obstacles else candidate,
        report,
        predictions,
        {"target": name, "features": inputs, "coverage": coverage},
        notes,
    )


def _bands(model: TshModel, rows: Floats, target: Floats) -> Floats:
    """The prediction and its interval. A row that lacks an input gets the whole population's spread."""
    population = error_bounds(np.full_like(target, np.median(target)), target)
    centre = model.predict_log(rows)
    bounds = model.bounds_at(centre)
    widest = np.column_stack([bounds[:, 0].clip(max=population[0]), bounds[:, 1].clip(min=population[1])])
    bounds = np.where(np.isnan(rows).any(axis=1, keepdims=True), widest, bounds)
    return np.column_stack([centre, centre[:, None] + bounds])
