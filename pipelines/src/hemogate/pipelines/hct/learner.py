"""Refitting a spectrometer type's calibration from the frames that have a reference."""

from collections import Counter
from contextlib import suppress
from zlib import crc32

import numpy as np

from hemogate.pipelines.hct.calibration import MAX_ABSORBANCE, Calibration
from hemogate.pipelines.hct.grids import resampler, wavelengths
from hemogate.pipelines.hct.records import LATEST_PAIRS, PAIRS, Pair
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Floats, rmse
from hemogate.pipelines.state import State

MIN_PAIRS, MIN_TREATMENTS = 20, 3
# With this many lines, whole lines are held out; with fewer, treatments.
_LINES_TO_HOLD_OUT = 8
_MIN_UNSEEN = 5
# In points of Hct. A calibration with a larger held-out error is never promoted without a person.
_MAX_ERROR = 2.5


class HctLearner(Learner):
    name = "hct"

    def __init__(self, settings: HctSettings) -> None:
        self.refit_after = settings.refit_after

    def load(self, artifact: Artifact) -> Calibration:
        calibration = Calibration.load(artifact)
        # Loads the compiled kernels now, rather than on a patient's frame.
        calibration.estimate(calibration.familiar.mean)
        return calibration

    def examples(self, state: State, name: str) -> list[Pair]:
        keys = state.get(LATEST_PAIRS, name) or []
        pairs = state.load(PAIRS, keys)
        return [pair for key in keys if (pair := pairs[key]) is not None]

    def refit(self, name: str, examples: list[Pair], active: Artifact | None, seed: int) -> Candidate:
        grid_nm, pairs, spectra = _on_one_grid(examples)
        lines, treatments = [pair.line for pair in pairs], [pair.treatment for pair in pairs]
        if len(pairs) < MIN_PAIRS or len(set(treatments)) < MIN_TREATMENTS:
            raise NotEnoughData(
                f"a calibration needs {MIN_PAIRS} references with a frame, from {MIN_TREATMENTS} treatments; "
                f"there are {len(pairs)}, from {len(set(treatments))}"
            )
        from hemogate.pipelines.hct.training import train

        groups = np.unique(
            lines if len(set(lines)) >= _LINES_TO_HOLD_OUT else treatments, return_inverse=True
        )[1]
        trained = train(grid_nm, spectra, np.array([pair.hct for pair in pairs]), groups, seed)
        validated = [pairs[row] for row in trained.validated]
        hct, predicted = np.array([pair.hct for pair in validated]), trained.held_out["pls_ensemble"]
        scores = {
            "rmse": rmse(predicted, hct),
            "rmse_trivial": rmse(trained.held_out["trivial"], hct),
            "references": len(pairs),
            "set_aside": len(trained.screened),
        }
        better = trained.calibration.uncertainty.skilful and scores["rmse"] <= _MAX_ERROR
        if active is not None:
            seen = set(active.arrays["seen"].tolist()) if "seen" in active.arrays else set()
            unseen = np.array([_mark(pair) not in seen for pair in validated])
            better &= bool(unseen.sum() >= _MIN_UNSEEN)
            if unseen.any():
                rival = _answers(Calibration.load(active), validated, trained.held_out["trivial"])
                scores["rmse_unseen"] = rmse(predicted[unseen], hct[unseen])
                scores["rmse_unseen_active"] = rmse(rival[unseen], hct[unseen])
                better &= scores["rmse_unseen"] < scores["rmse_unseen_active"]
        artifact = trained.calibration.artifact()
        marks = np.array([_mark(pair) for pair in pairs])
        return Candidate(name, Artifact({**artifact.arrays, "seen": marks}, artifact.meta), scores, better)


def _mark(pair: Pair) -> int:
    """Tells one example from another, and says nothing about its patient."""
    return crc32(pair.frame.absorbance.tobytes())


def _answers(calibration: Calibration, pairs: list[Pair], trivial: Floats) -> Floats:
    """Its estimates. Where it gives none, it is scored as the trivial model."""
    readings = [calibration.read(pair.frame.grid, pair.frame.absorbance) for pair in pairs]
    return np.where([each.quality == "ok" for each in readings], [each.hct for each in readings], trivial)


def _on_one_grid(examples: list[Pair]) -> tuple[Floats, list[Pair], Floats]:
    """The grid most used of late, and the readable examples that cover it."""
    if not examples:
        raise NotEnoughData("no reference has a frame yet")
    grid_nm = np.sort(wavelengths(Counter(pair.frame.grid for pair in examples[-100:]).most_common(1)[0][0]))
    resamplers = {}
    for grid in {pair.frame.grid for pair in examples}:
        with suppress(UnusableInput):
            resamplers[grid] = resampler(wavelengths(grid), grid_nm)
    pairs = [
        pair
        for pair in examples
        if pair.frame.grid in resamplers and np.abs(pair.frame.absorbance).max() < MAX_ABSORBANCE
    ]
    return grid_nm, pairs, np.array([resamplers[pair.frame.grid](pair.frame.absorbance) for pair in pairs])
