"""`hemogate fit jaundice`: the spring search and XGBoost beside their alternatives, in folds by infant."""

import numpy as np
import pandas as pd

from hemogate.pipelines.interface import Candidate
from hemogate.pipelines.jaundice.columns import column_of, yes_or_no
from hemogate.pipelines.jaundice.comparators import standard_methods
from hemogate.pipelines.jaundice.model import SkinModel
from hemogate.pipelines.jaundice.table import (
    Target,
    choose_inputs,
    read_rows,
    read_target,
    visits,
    with_image_features,
)
from hemogate.pipelines.jaundice.training import FOLDS, Labelled, Trained, train
from hemogate.pipelines.learning.charts import agreement_charts, roc_chart
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.regression.inputs import empty_columns, matrix_of
from hemogate.pipelines.regression.tables import patient_groups
from hemogate.pipelines.report import Part, render_report, score_rows
from hemogate.pipelines.study import Study, StudyRequest

_CAUTION = (
    "The model holds for the camera, light and infants that it was fitted to. It never clears an infant."
)


def study(request: StudyRequest) -> Study:
    request.progress("Reading the photographs", 0)
    table, notes = with_image_features(request.table)
    table, target = _labelled_rows(table, request.target, notes)
    rows = read_rows(table, [column_of(header).name for header in request.features or ()])
    features, facts = choose_inputs(table, rows, target, request.features)
    readings, belongs = visits(table, rows, features, target.values)
    first = np.unique(belongs, return_index=True)[1][-len(readings) :]
    repeating = (name for name in ("patient_id", "sample_id") if name in table and not table[name].is_unique)
    group = request.group or next(repeating, None)
    groups = patient_groups(table if group else table[[]], group, matrix_of([*features, *facts], rows))
    threshold = None if target.factor is None else request.settings.jaundice.threshold_mg_dl
    labelled = Labelled(readings, target.values[first], groups[first], threshold)

    request.progress("Cross-validating", 0.2)
    trained = train(
        labelled, features, facts, request.seed, standard_methods(threshold is not None, request.seed)
    )
    model = trained.model
    errors = "" if threshold is None else f" Errors are in mg/dL, and AUC is for bilirubin above {threshold}."
    notes += [
        f"{target.header} of {len(readings):,} readings ({(belongs >= 0).sum():,} photographs), "
        f"in {FOLDS} folds by {group or 'row'}, with features selected inside each fold.{errors}",
        _CAUTION,
    ]
    if "age_years" in table and "age_hours" not in facts:
        notes.append(
            "The age was not used, since its unit is unclear. Call its column age_hours or age_days."
        )
    predictions = None if request.test is None else _predict(model, request.test, features, target, notes)
    return Study(
        trained.scores,
        model.method,
        model.skilful,
        Candidate("jaundice", model.to_artifact(), trained.scores[model.method], model.skilful),
        lambda: _report(trained, labelled, notes),
        predictions,
        {"target": target.header, "features": [*features, *facts], "selected": trained.selected},
        notes,
    )


def _labelled_rows(table: pd.DataFrame, header: str | None, notes: list[str]) -> tuple[pd.DataFrame, Target]:
    target = read_target(table, header)
    marks = table.reindex(columns=["duplicate_of", "phototherapy"])
    unwanted = {
        "have no label": np.isnan(target.values),
        "are marked as duplicates": marks["duplicate_of"].notna().to_numpy(),
        "were under phototherapy": np.array(
            [bool(yes_or_no(cell)) for cell in marks["phototherapy"]], dtype=bool
        ),
    }
    notes += [f"Left out {rows.sum():,} rows that {why}." for why, rows in unwanted.items() if rows.any()]
    kept = ~np.any(list(unwanted.values()), axis=0)
    if not kept.any():
        raise UnusableInput(f"no row has a label in {target.header} that can be used")
    return table[kept], target._replace(values=target.values[kept])


def _predict(
    model: SkinModel, test: pd.DataFrame, features: list[str], target: Target, notes: list[str]
) -> pd.DataFrame:
    """Each row gets its visit's prediction, in the target's own unit. A row with no colour gets none."""
    table, unusable = with_image_features(test)
    readings, belongs = visits(table, read_rows(table, features), features)
    rows = model.rows(readings)
    if absent := empty_columns(model.inputs, rows):
        raise UnusableInput(f"the test file has no {', '.join(name for name in absent if ':' not in name)}")
    notes += [f"Test file: {note}" for note in unusable]
    if partial := int(np.isnan(rows).any(axis=1).sum()):
        notes.append(f"{partial:,} test readings lack an input, for which the training median stood in.")
    found = model.predict(readings)
    if target.factor is None:
        columns = {"prediction": found.probability}
    else:
        levels = {"prediction": found.estimate, "low": found.low, "high": found.high}
        columns = {name: level / target.factor for name, level in levels.items()} | {
            "probability": found.probability
        }
    return pd.DataFrame(columns).reindex(belongs).reset_index(drop=True)


def _report(trained: Trained, labelled: Labelled, notes: list[str]) -> str:
    figures = [roc_chart(labelled.positive, trained.out_of_fold)]
    if labelled.threshold_mg_dl is not None:
        figures += agreement_charts(labelled.target, trained.out_of_fold, "bilirubin, mg/dL")
    kept = (
        f"On all the readings, the search kept {len(trained.selected)} of {len(trained.model.inputs)} inputs:"
    )
    parts = [
        Part("Held-out scores", notes, score_rows(trained.scores)),
        Part(
            f"The chosen model: {trained.model.method}", ["Every prediction is out of fold."], figures=figures
        ),
        Part("The spring search", [kept, ", ".join(trained.selected)]),
    ]
    return render_report("Newborn jaundice", parts)
