"""Refitting a spectrometer type's calibrations from the frames that have a reference."""

from abc import abstractmethod
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import structs

from hemogate.pipelines.hct import saturation
from hemogate.pipelines.hct.calibration import MAX_ABSORBANCE, Calibration
from hemogate.pipelines.hct.grids import resampler, wavelengths
from hemogate.pipelines.hct.pairs import (
    MIN_PAIRS,
    MIN_TREATMENTS,
    RETRACTIONS,
    Frame,
    Pair,
    Retractions,
    latest_pairs,
    shortfall,
)
from hemogate.pipelines.hct.settings import HctSettings
from hemogate.pipelines.interface import Artifact, Candidate, Learner, NotEnoughData
from hemogate.pipelines.learning.disagreement import check_first_labels, check_labels
from hemogate.pipelines.learning.disputes import Disputed, Disputes, disputes_of
from hemogate.pipelines.learning.labels import Active, Labels, Quantity, Stamp
from hemogate.pipelines.learning.promotion import Limit, Verdict, Wording, judge_first
from hemogate.pipelines.learning.splits import numbered
from hemogate.pipelines.learning.succession import try_successor
from hemogate.pipelines.learning.trial import try_candidate
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Floats, rmse
from hemogate.pipelines.state import State

# With this many lines, whole lines are held out; with fewer, treatments.
_LINES_TO_HOLD_OUT = 8
# A refit on at least this share of a calibration's references counts as the same calibration.
_NEARLY_ALL = 0.9
_POINTS = Wording("error", "{:.2f} points".format, "treatments")


class Examples(NamedTuple):
    """`pairs` leaves out those that a dispute excludes. `doubted` has the checksums of the doubtful ones."""

    pairs: list[Pair]
    retractions: Retractions
    disputes: Disputes = Disputes()
    doubted: frozenset[int] = frozenset()


class SpectralLearner(Learner):
    # In percentage points. A calibration with a larger held-out error is never promoted without a person.
    max_error: ClassVar[float]
    quantity: ClassVar[Quantity]

    def __init__(self, settings: HctSettings) -> None:
        self.refit_after = settings.refit_after

    @abstractmethod
    def published(self, calibration: Calibration, frame: Frame) -> float | None:
        """The number that a gateway would give for a frame."""

    def load(self, artifact: Artifact) -> Calibration:
        calibration = Calibration.load(artifact)
        # Loads the compiled kernels now, rather than on a patient's frame.
        calibration.estimate(calibration.familiar.mean)
        return calibration

    def examples(self, state: State, name: str) -> Examples:
        disputes = disputes_of(state, name)
        latest = latest_pairs(state, name)
        pairs = [pair for pair in latest if disputes.is_usable(pair.arrival(name))]
        doubted = frozenset(pair.checksum for pair in latest if disputes.is_in_doubt(pair.arrival(name)))
        return Examples(pairs, state.get(RETRACTIONS, name) or Retractions(), disputes, doubted)

    def refit(self, name: str, examples: Examples, active: Artifact | None, seed: int) -> Candidate:
        # A correction that is itself disputed does not count as a retraction.
        if active is not None and (retracted := _changed(name, examples, active) - examples.doubted):
            successor = self._replace_retracted(name, examples, active, retracted, seed)
            return replace(
                successor,
                scores={**successor.scores, "retracted_from_active": len(retracted)},
                reason=f"References that the active version had learned from were taken back. {successor.reason}",
            )
        examples.disputes.stop_if_open()
        pairs = _on_one_grid(examples.pairs)[1]
        if any(shortfall(pairs)):
            raise NotEnoughData(
                f"a calibration needs {MIN_PAIRS} references with a frame, from {MIN_TREATMENTS} treatments; "
                f"there are {len(pairs)}, from {len({pair.treatment for pair in pairs})}"
            )
        return self._fit(name, examples, active, seed)

    def _replace_retracted(
        self, name: str, examples: Examples, active: Artifact, retracted: set[int], seed: int
    ) -> Candidate:
        """The replacement of a calibration that was fitted on references since corrected or withdrawn.

        A fit on the rest of its references is promoted without a trial. A fit with new or corrected values needs
        one, since a correction may be wrong. If neither is valid, the replacement publishes no values.
        """
        corrected = retracted.intersection(pair.checksum for pair in examples.pairs)
        if corrected and examples.disputes.open is None:
            pairs = _on_one_grid(examples.pairs)[1]
            if incumbent := self._active(name, examples, active, pairs):
                check_labels(self._labels(name, examples, pairs), incumbent)
        kept = _seen(active) - _changed(name, examples, active)
        own = [pair for pair in examples.pairs if pair.checksum in kept]
        # Each version inherits this number. Otherwise a series of small corrections could remove most references.
        expected_pairs = active.meta.get("owed", len(_seen(active))) - len(retracted - corrected)
        if len(own) >= _NEARLY_ALL * expected_pairs:
            with suppress(NotEnoughData):
                if (
                    candidate := self._fit(name, examples._replace(pairs=own), None, seed, expected_pairs)
                ).better:
                    return candidate
        examples.disputes.stop_if_open()
        if (lost := _seen(active) & examples.doubted) and len(examples.pairs) < _NEARLY_ALL * expected_pairs:
            raise NotEnoughData(
                f"{len(lost)} references that the active version learned from now have values that were found "
                "wrong; send the right ones again, or add new references"
            )
        try:
            if (
                candidate := self._fit(name, examples, active, seed, succeeds=True)
            ).better or candidate.proposed:
                return candidate
        except Disputed:
            raise
        except NotEnoughData:
            pass
        withdrawn = Calibration.load(active)
        withdrawn.uncertainty = structs.replace(withdrawn.uncertainty, skilful=False)
        verdict = Verdict(
            True, "The other references give no valid calibration, so this version gives no numbers."
        )
        return verdict.on(name, withdrawn.artifact(), {"references": len(examples.pairs)})

    def _fit(
        self,
        name: str,
        examples: Examples,
        incumbent: Artifact | None,
        seed: int,
        expected_pairs: int = 0,
        succeeds: bool = False,
    ) -> Candidate:
        from hemogate.pipelines.hct.training import train

        grid_nm, pairs, spectra = _on_one_grid(examples.pairs)
        labels, lines = self._labels(name, examples, pairs), numbered(pair.line for pair in pairs)
        targets, treatments = labels.values, labels.groups
        if active := incumbent and self._active(name, examples, incumbent, pairs):
            check_labels(labels, active)
        groups = lines if len(set(lines)) >= _LINES_TO_HOLD_OUT else treatments
        trained = train(grid_nm, spectra, targets, groups, seed, lines=lines)
        calibration, truth = trained.calibration, targets[trained.validated]
        error, trivial_error = (rmse(trained.held_out[each], truth) for each in ("pls_ensemble", "trivial"))
        scores = {
            "rmse": error,
            "rmse_trivial": trivial_error,
            "references": len(pairs),
            "set_aside": len(trained.screened),
        }
        limit, skilful = Limit(error, self.max_error), calibration.uncertainty.skilful
        verdict = judge_first(skilful, error, trivial_error, self.quantity.wording, limit)
        final = self._estimates(calibration, pairs)
        # The rows that were set aside may be right, so the candidate is scored on them too.
        held_out = np.full(len(pairs), np.nan)
        held_out[trained.screened] = np.nan_to_num(final[trained.screened], nan=targets.mean())
        held_out[trained.validated] = trained.held_out["pls_ensemble"]
        if not active:
            check_first_labels(labels, held_out)
        elif verdict.better and succeeds:
            verdict = try_successor(labels, held_out, final, active)
        elif verdict.better:
            verdict = try_candidate(labels, held_out, final, active, targets.mean(), limit)
        fitted = calibration.artifact()
        checksums = {
            "seen": np.array([pair.checksum for pair in pairs]),
            "seen_values": np.array([pair.value_checksum(name) for pair in pairs]),
        }
        meta = {"retractions": examples.retractions.count, "owed": max(expected_pairs, len(pairs))}
        return verdict.on(
            name, labels.stamp(Artifact({**fitted.arrays, **checksums}, {**fitted.meta, **meta})), scores
        )

    def _labels(self, name: str, examples: Examples, pairs: list[Pair]) -> Labels:
        targets = np.array([pair.targets()[name] for pair in pairs])
        treatments, arrivals = (
            numbered(pair.treatment for pair in pairs),
            [pair.arrival(name) for pair in pairs],
        )
        return Labels.of(self.quantity, targets, treatments, arrivals, examples.disputes)

    def _active(self, name: str, examples: Examples, artifact: Artifact, pairs: list[Pair]) -> Active | None:
        """None if it gives no numbers at all."""
        calibration, seen = Calibration.load(artifact), _seen(artifact) - _changed(name, examples, artifact)
        if not calibration.uncertainty.skilful:
            return None
        unseen = np.array([pair.checksum not in seen for pair in pairs])
        sd = calibration.typical_margin / 2
        return Active(self._estimates(calibration, pairs), sd, unseen, Stamp.of(artifact))

    def _estimates(self, calibration: Calibration, pairs: list[Pair]) -> Floats:
        return np.array([self.published(calibration, pair.frame) for pair in pairs], dtype=float)


class HctLearner(SpectralLearner):
    name = "hct"
    max_error = 2.5
    quantity = Quantity("Hct references", _POINTS, tolerance=1.0)

    def published(self, calibration: Calibration, frame: Frame) -> float | None:
        reading = calibration.read(frame.grid, frame.absorbance)
        return reading.hct if reading.quality == "ok" else None


class SaturationLearner(SpectralLearner):
    name = "so2"
    max_error = 3.0
    quantity = Quantity("saturation references", _POINTS, tolerance=1.5)

    def published(self, calibration: Calibration, frame: Frame) -> float | None:
        reading = saturation.read(calibration, frame)
        return None if reading is None else reading.so2


def learners(settings: HctSettings) -> tuple[Learner, ...]:
    return HctLearner(settings), SaturationLearner(settings)


def _seen(calibration: Artifact | None) -> set[int]:
    """The checksums of the examples that it was fitted on."""
    return set(calibration.arrays["seen"].tolist()) if calibration and "seen" in calibration.arrays else set()


def _changed(name: str, examples: Examples, calibration: Artifact) -> set[int]:
    """The checksums of its examples that are gone, or no longer have the value that it learned."""
    checksums = _seen(calibration).intersection(
        examples.retractions.since(calibration.meta.get("retractions", 0))
    )
    # Format 1 did not keep them.
    values = calibration.arrays.get("seen_values", ())
    return checksums - {
        pair.checksum
        for pair in examples.pairs
        if pair.checksum in checksums and pair.value_checksum(name) in values
    }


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
