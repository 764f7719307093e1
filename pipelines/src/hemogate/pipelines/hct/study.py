"""`hemogate fit hct`: the searched PLS ensemble beside the paper's twelve models, on the same folds."""

from typing import Any

import numpy as np
import pandas as pd

from hemogate.pipelines.hct import paper
from hemogate.pipelines.hct.calibration import Conversion
from hemogate.pipelines.hct.columns import names_saturation
from hemogate.pipelines.hct.ensemble import SCALES
from hemogate.pipelines.hct.pairs import saturation_model
from hemogate.pipelines.hct.tables import Examples, examples_of, model_of, spectra_on
from hemogate.pipelines.hct.targets import conversion_for
from hemogate.pipelines.hct.training import Trained, train
from hemogate.pipelines.interface import Candidate
from hemogate.pipelines.learning.charts import agreement_charts
from hemogate.pipelines.learning.scores import r_squared
from hemogate.pipelines.numerics import Bools, Floats, rmse
from hemogate.pipelines.report import Part, render_report, score_rows
from hemogate.pipelines.study import Study, StudyRequest

CHOSEN = "pls_ensemble"
_MINORITY_ABOVE_HCT = 35
_BLOCKS = (
    "Each block was predicted by a model that left it out, and each third of the range by the folds. A condition "
    "is one of the largest variations among the spectra that the references do not explain. Every 95% interval "
    "has at least the largest margin in this table."
)


def study(request: StudyRequest) -> Study:
    name, examples = model_of(request.table), examples_of(request)
    test = None if request.test is None else spectra_on(examples.grid_nm, request.test)
    conversion = conversion_for(examples.target_name, examples.target)
    trained = train(
        examples.grid_nm,
        examples.spectra,
        examples.target,
        examples.groups,
        request.seed,
        lambda done: request.progress("Searching filters and windows", done / 2),
        examples.lines,
    )
    target = examples.target[trained.validated]
    threshold = _minority_threshold(target, None if names_saturation(examples.target_name) else conversion)
    held_out = paper.cross_validate(
        examples.spectra[trained.validated],
        target,
        target > threshold,
        trained.folds,
        request.seed,
        lambda done: request.progress("The paper's models", (1 + done) / 2),
    )
    candidates = {
        method: _scores(predicted, target, target > threshold)
        for method, predicted in (held_out | trained.held_out).items()
    }
    calibration, members = trained.calibration, _members(trained)
    blocks = [each._asdict() for each in trained.blocks]
    skilful = calibration.uncertainty.skilful
    notes = [*examples.notes, *_notes(examples, trained, threshold, conversion)]
    if (best := min(candidates, key=lambda method: candidates[method]["mse"] or 0)) != CHOSEN:
        notes.append(f"{best} scored best here. {CHOSEN} is the model that is fitted and served.")

    model: Candidate | str
    if isinstance(conversion, str):
        model = conversion
    else:
        calibration.conversion = conversion
        name = saturation_model(name) if names_saturation(examples.target_name) else name
        model = Candidate(name, calibration.artifact(), candidates[CHOSEN], skilful)

    predictions = None
    if test is not None:
        value, margin, familiar = calibration.estimate_rows(test)
        if not isinstance(conversion, str) and not names_saturation(examples.target_name):
            familiar = np.array([calibration.hct_of(row.copy()).quality == "ok" for row in test], bool)
        columns = {"prediction": value, "low": value - margin, "high": value + margin, "familiar": familiar}
        predictions = pd.DataFrame(columns)
        if not familiar.all():
            notes.append(
                f"{(~familiar).sum():,} test spectra are unfamiliar; a gateway would give them no number."
            )

    def report() -> str:
        figures = agreement_charts(target, trained.held_out[CHOSEN], examples.target_name)
        parts = [
            Part("Agreement with the references", notes, figures=figures),
            Part("Held-out scores", rows=score_rows(candidates)),
            Part("What the interval rests on", [_BLOCKS], blocks),
            Part("Members of the ensemble", rows=members),
        ]
        return render_report(f"Calibration of {examples.target_name} from spectra", parts)

    details = {"blocks": blocks, "members": members}
    return Study(candidates, CHOSEN, skilful, model, report, predictions, details, notes)


def _minority_threshold(target: Floats, conversion: Conversion | str | None) -> float:
    """The paper's Hct of 35 if the rows above it are a minority, and otherwise the top fifth."""
    if isinstance(conversion, Conversion):
        threshold = _MINORITY_ABOVE_HCT / conversion.factor
        if 3 <= (target > threshold).sum() < len(target) / 2:
            return threshold
    return float(np.quantile(target, 0.8))


def _scores(predicted: Floats, target: Floats, minority: Bools) -> dict[str, float | None]:
    scores: dict[str, float | None] = {"rmse": rmse(predicted, target)}
    for suffix, rows in (("", np.ones_like(minority)), ("_minority", minority)):
        mse = float(np.mean((predicted - target)[rows] ** 2)) if rows.any() else None
        varies = mse is not None and np.ptp(target[rows]) > 0
        scores |= {
            "r2" + suffix: r_squared(predicted[rows], target[rows]) if varies else None,
            "mse" + suffix: mse,
        }
    return scores


def _members(trained: Trained) -> list[dict[str, Any]]:
    grid_nm = trained.calibration.grid_nm
    return [
        {
            "from_nm": float(grid_nm[start * filter.stride]),
            "to_nm": float(grid_nm[(stop - 1) * filter.stride + filter.width - 1]),
            "scale": SCALES[filter.scale],
            "derivative": filter.derivative,
            "filter_channels": filter.width,
            "snv": snv,
            "components": components,
            "share": share,
        }
        for (filter, start, stop, snv), components, share in sorted(trained.members, key=lambda m: -m.share)
    ]


def _notes(examples: Examples, trained: Trained, threshold: float, conversion: Conversion | str) -> list[str]:
    notes = [
        f"Scores are in the unit of `{examples.target_name}`, from nested cross-validation on "
        f"{len(trained.validated):,} of {len(examples.target):,} spectra. The minority range is above {threshold:.4g}."
    ]
    if len(screened := np.sort(examples.rows[trained.screened])):
        listed = ", ".join(map(str, screened[:20])) + (" and more" if len(screened) > 20 else "")
        notes.append(f"Set aside as gross errors, and absent from the scores: data rows {listed}.")
    if isinstance(conversion, str):
        notes.append(f"This model cannot be served: {conversion}.")
    elif conversion.derived_from:
        notes.append(
            f"A gateway would publish Hct = {conversion.factor:.3g} × `{examples.target_name}`, marked as derived "
            f"and with the interval widened by {conversion.relative_margin:.0%} for the unknown MCHC."
        )
    return notes
