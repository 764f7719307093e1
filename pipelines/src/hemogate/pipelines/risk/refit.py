"""The periodic refit: BLS, LSLC and SCE on the selected results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hemogate.pipelines.cbc.groups import Patient
from hemogate.pipelines.cbc.settings import CbcSettings
from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.learning.promotion import Limit, Wording, judge
from hemogate.pipelines.learning.splits import numbered
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.risk import online, solvers
from hemogate.pipelines.risk.positions import END_POINTS, RANGE_POINTS, normalised
from hemogate.pipelines.risk.scales import Scales
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.risk.statistics import SEXES, Counts, Weighed
from hemogate.pipelines.risk.stream import LEARNED, SELECTED, BatchModel, Learned
from hemogate.pipelines.risk.weighting import ANALYTES, basis
from hemogate.pipelines.state import State

MIN_ROWS = 200
# In points. A model that is further from the weights than this is not used.
HIGHEST_RMSE = 5.0
# Outside its reference range, a value's weight equals its position. These points are added to every fit, so
# that it is right at positions where the site has no results.
_ANCHORS = np.outer([-1, 1], np.linspace(RANGE_POINTS, END_POINTS, 6)).ravel()

Solver = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Examples:
    weighed: Weighed
    held_out: Bools
    patients: Ints


def batch_solvers(seed: int) -> dict[str, Solver]:
    return {"bls": solvers.bls, "lslc": solvers.lslc, "sce": partial(solvers.sce, seed=seed)}


def fit_coefficients(solve: Solver, positions: Floats, weights: Floats) -> Floats:
    """A row per analyte. A weight depends on its own value alone, so it is fitted on that value's seven columns."""
    rows = []
    for own, wanted in zip(positions.T, weights.T, strict=True):
        known = ~np.isnan(own)
        columns = basis(normalised(np.r_[own[known], _ANCHORS]).reshape(-1, 1))
        rows.append(solve(columns, np.r_[wanted[known], _ANCHORS].reshape(-1, 1))[:, 0])
    return np.array(rows)


def estimated_weights(coefficients: Floats, positions: Floats) -> Floats:
    columns = basis(normalised(positions).reshape(-1, 1)).reshape(*positions.shape, -1)
    return np.asarray(np.einsum("ijk,jk->ij", columns, coefficients))


def squared_errors(estimated: Floats, weights: Floats) -> Floats:
    """Each count's mean squared error, over the weights that it has."""
    return np.asarray(np.nanmean((estimated - weights) ** 2, axis=1))


def mean_weights(weights: Floats) -> Floats:
    """Each analyte's mean weight, which is the trivial model's prediction."""
    return np.asarray(np.nansum(weights, axis=0) / np.maximum((~np.isnan(weights)).sum(axis=0), 1))


def to_artifact(coefficients: Floats, method: str) -> Artifact:
    return Artifact({"coefficients": coefficients}, {"method": method, "analytes": list(ANALYTES)})


class RiskLearner(Learner):
    name = "risk"

    def __init__(self, settings: RiskSettings, limits: CbcSettings) -> None:
        self._settings, self._limits = settings, limits
        self.refit_after = settings.refit_after

    def load(self, artifact: Artifact) -> BatchModel:
        coefficients = np.ascontiguousarray(artifact.arrays["coefficients"])
        if artifact.meta.get("analytes") != list(ANALYTES):
            return BatchModel(None)
        return BatchModel(coefficients.reshape(online.starting_coefficients().shape))

    def examples(self, state: State, name: str) -> Examples:
        """The selected results, weighed by the site's limits and its healthy means as they are now."""
        rows = [row for _, row in state.scan(SELECTED)]
        if len(rows) < MIN_ROWS:
            raise NotEnoughData(f"{len(rows)} results are selected, and a refit needs {MIN_ROWS}")
        values, scales = np.full((len(rows), len(ANALYTES)), np.nan), Scales(self._limits)
        for padded, row in zip(values, rows, strict=True):
            padded[: len(row.values)] = row.values
        sexes = np.array([SEXES.index(row.sex) for row in rows])
        by_sex = np.array([scales.of(Patient(sex=sex)) for sex in SEXES])
        counts = Counts(values, by_sex, sexes, sexes, np.zeros(len(rows), bool))
        weighed = (state.get(LEARNED, "") or Learned.empty()).statistics.weigh(counts, self._settings)
        patients = numbered(row.patient for row in rows)
        return Examples(weighed, np.array([row.held_out for row in rows]), patients)

    def refit(self, name: str, examples: Examples, active: Artifact | None, seed: int) -> Candidate:
        from joblib import Parallel, delayed

        positions, weights, test = examples.weighed.positions, examples.weighed.weights, examples.held_out
        if min(test.sum(), (~test).sum()) < MIN_ROWS // 10:
            raise NotEnoughData("the selected results come from too few patients to hold some out")

        def losses_of(coefficients: Floats) -> Floats:
            return squared_errors(estimated_weights(coefficients, positions[test]), weights[test])

        # joblib runs these in turn, or in parallel if the gateway has a Dask cluster.
        methods, fit = batch_solvers(seed), delayed(fit_coefficients)
        solutions = Parallel()(fit(solve, positions[~test], weights[~test]) for solve in methods.values())
        fitted = dict(zip(methods, solutions, strict=True))
        losses = {method: losses_of(coefficients) for method, coefficients in fitted.items()}
        chosen = min(losses, key=lambda method: losses[method].mean())
        losses["trivial"] = squared_errors(mean_weights(weights[~test]), weights[test])
        if active is not None and (in_use := self.load(active).coefficients) is not None:
            losses["active"] = losses_of(in_use)
        errors = {f"rmse_{key}": float(np.sqrt(each.mean())) for key, each in losses.items()}
        verdict = judge(
            losses[chosen],
            losses.get("active", losses["trivial"]),
            examples.patients[test],
            Wording("error", "{:.1f} points".format),
            Limit(errors[f"rmse_{chosen}"], HIGHEST_RMSE),
            rival="the active version" if "active" in losses else "always giving the mean",
        )
        scores = {"rmse": errors[f"rmse_{chosen}"], **errors, "held_out": int(test.sum())}
        return Candidate(
            name, to_artifact(fitted[chosen], chosen), scores, verdict.better, reason=verdict.reason
        )
