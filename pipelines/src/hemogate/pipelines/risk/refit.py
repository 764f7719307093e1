"""The periodic refit: BLS, LSLC and SCE on the selected results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.numerics import Bools, Floats, rmse
from hemogate.pipelines.risk import solvers
from hemogate.pipelines.risk.settings import RiskSettings
from hemogate.pipelines.risk.stream import LEARNED, SELECTED, BatchModel, learned_key
from hemogate.pipelines.risk.weighting import Scale, basis, transform
from hemogate.pipelines.state import State

MIN_ROWS = 200


@dataclass(frozen=True)
class Examples:
    values: Floats
    held_out: Bools
    scale: Scale


def to_artifact(model: BatchModel, method: str) -> Artifact:
    arrays = {"scale": model.scale.as_array(), "coefficients": model.coefficients}
    return Artifact(arrays, {"method": method, "log_counts": model.log_counts})


class RiskLearner(Learner):
    name = "risk"

    def __init__(self, settings: RiskSettings) -> None:
        self._settings = settings
        self.refit_after = settings.refit_after

    def load(self, artifact: Artifact) -> BatchModel:
        coefficients = np.ascontiguousarray(artifact.arrays["coefficients"])
        return BatchModel(Scale(*artifact.arrays["scale"]), coefficients, artifact.meta["log_counts"])

    def examples(self, state: State, name: str) -> Examples:
        rows = [row for _, row in state.scan(SELECTED)]
        learned = state.get(LEARNED, learned_key(self._settings))
        if learned is None or len(rows) < MIN_ROWS:
            raise NotEnoughData(f"{len(rows)} results are selected, and a refit needs {MIN_ROWS}")
        values, held_out = np.array([row.values for row in rows]), np.array([row.held_out for row in rows])
        return Examples(values, held_out, learned.statistics.scale(self._settings))

    def refit(self, name: str, examples: Examples, active: Artifact | None, seed: int) -> Candidate:
        from joblib import Parallel, delayed

        scale, test, log_counts = examples.scale, examples.held_out, self._settings.log_counts
        if min(test.sum(), (~test).sum()) < MIN_ROWS // 10:
            raise NotEnoughData("the selected results come from too few patients to hold some out")
        scaled = transform(examples.values, log_counts)
        columns, targets = basis(scale.normalise(scaled))[~test], np.nan_to_num(scale.weights(scaled))

        def held_out_error(model: BatchModel) -> float:
            return rmse(model.weights(examples.values[test]), targets[test])

        # Sequential here, and fanned out where the gateway has a cluster.
        methods: dict[str, Callable[..., Floats]] = {
            "bls": solvers.bls,
            "lslc": solvers.lslc,
            "sce": partial(solvers.sce, seed=seed),
        }
        solutions = Parallel()(delayed(solve)(columns, targets[~test]) for solve in methods.values())
        fitted = dict(zip(methods, solutions, strict=True))
        models = {
            key: BatchModel(scale, np.ascontiguousarray(found), log_counts) for key, found in fitted.items()
        }
        errors = {method: held_out_error(model) for method, model in models.items()}
        chosen = min(errors, key=errors.__getitem__)
        errors["trivial"] = rmse(targets[~test].mean(axis=0), targets[test])
        if active is not None:
            errors["active"] = held_out_error(self.load(active))
        scores = {"rmse": errors[chosen], **{f"rmse_{key}": error for key, error in errors.items()}}
        better = errors[chosen] < errors.get("active", errors["trivial"])
        return Candidate(
            name, to_artifact(models[chosen], chosen), scores | {"held_out": int(test.sum())}, better
        )
