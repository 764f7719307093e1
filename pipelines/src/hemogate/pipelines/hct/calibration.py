"""A ridge calibration from frames paired with reference hematocrits."""

from zlib import crc32

import numpy as np
from msgspec import Struct

from hemogate.pipelines.hct.messages import Spectrum
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.numerics import Floats, rmse
from hemogate.pipelines.state import State, Table

Pair = tuple[str, Spectrum, float]


class Reference(Struct):
    treatment_id: str
    at: float
    hct: float


REFERENCES = Table("hct.references", Reference)


class Calibration:
    def __init__(self, artifact: Artifact) -> None:
        self._arrays, self._meta = artifact.arrays, artifact.meta
        self.margin: float = artifact.meta["margin"]

    def estimate(self, frame: Spectrum) -> float | None:
        """None for a frame on another grid, or twice as far from the mean as any calibration frame."""
        if not np.array_equal(frame.grid_nm(), self._arrays["grid_nm"]):
            return None
        centred: Floats = np.array(frame.absorbance) - self._arrays["mean"]
        if not np.linalg.norm(centred) <= 2 * self._meta["radius"]:
            return None
        return float(centred @ self._arrays["coefficients"] + self._meta["intercept"])


class HctLearner(Learner):
    name = "hct"

    def __init__(self, settings: HctSettings) -> None:
        self._window = settings.pairing_seconds
        self.refit_after = settings.refit_after

    def load(self, artifact: Artifact) -> Calibration:
        return Calibration(artifact)

    def examples(self, state: State, name: str) -> list[Pair]:
        pairs = []
        for _, label in state.scan(REFERENCES):
            frames = state.recall(
                Spectrum, label.treatment_id, label.at - self._window, label.at + self._window
            )
            if frames:
                nearest = frames[int(np.argmin([abs(frame.input.at - label.at) for frame in frames]))]
                pairs.append((label.treatment_id, nearest.input.message, label.hct))
        return pairs

    def refit(self, name: str, examples: list[Pair], active: Artifact | None, seed: int) -> Candidate:
        from sklearn.linear_model import RidgeCV

        pairs = [pair for pair in examples if np.array_equal(pair[1].grid_nm(), examples[0][1].grid_nm())]
        test = np.array([crc32(treatment.encode()) % 4 == 0 for treatment, _, _ in pairs], dtype=bool)
        if test.sum() < 5 or (~test).sum() < 15:
            raise NotEnoughData(
                f"{len(pairs)} references have a frame; a calibration needs 15, and 5 to test on"
            )
        spectra, hct = (
            np.array([frame.absorbance for _, frame, _ in pairs]),
            np.array([pair[2] for pair in pairs]),
        )
        mean = spectra[~test].mean(axis=0)
        ridge = RidgeCV(np.logspace(-4, 3, 15)).fit(spectra[~test] - mean, hct[~test])
        scores = {
            "rmse": rmse(ridge.predict(spectra[test] - mean), hct[test]),
            "rmse_trivial": rmse(hct[~test].mean(), hct[test]),
        }
        if active is not None:
            estimates = [
                self.load(active).estimate(pair[1]) for pair, held in zip(pairs, test, strict=True) if held
            ]
            scores["rmse_active"] = rmse(np.array([value or 0.0 for value in estimates]), hct[test])
        meta = {
            "intercept": float(ridge.intercept_),
            "margin": 2 * scores["rmse"],
            "radius": float(np.linalg.norm(spectra[~test] - mean, axis=1).max()),
        }
        artifact = Artifact(
            {"grid_nm": pairs[0][1].grid_nm(), "mean": mean, "coefficients": ridge.coef_}, meta
        )
        return Candidate(
            name, artifact, scores, scores["rmse"] < scores.get("rmse_active", scores["rmse_trivial"] / 2)
        )
