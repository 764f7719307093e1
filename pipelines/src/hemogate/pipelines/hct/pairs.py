"""The examples that calibrations learn from: frames, each with its reference."""

from hashlib import sha256
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct

from hemogate.pipelines.hct.grids import Grid, grid_of
from hemogate.pipelines.hct.messages import Spectrum
from hemogate.pipelines.learning.disputes import Arrival
from hemogate.pipelines.state import State, Table

_PAIRS_TO_LEARN_FROM = 600
_RETRACTIONS_KEPT = 2000
# What a first calibration needs.
MIN_PAIRS, MIN_TREATMENTS = 20, 3
_FIRST_FIT_WITHIN = 5 * MIN_PAIRS


class Frame(Struct):
    grid: Grid
    absorbance: np.ndarray[Any, Any]


class Pair(Struct):
    """`model` names the Hct calibration, and `treatment` is a digest. Values are in percent."""

    model: str
    line: str
    treatment: str
    frame: Frame
    hct: float
    so2: float | None = None
    # The device that first sent its reference. Null for a person's.
    sender: str | None = None
    # `at` and `corrects` of each value's `Arrival`. Format 1 has neither.
    hct_times: tuple[float, float] = (0.0, 0.0)
    so2_times: tuple[float, float] = (0.0, 0.0)

    def arrival(self, model: str) -> Arrival:
        at, corrects = self.hct_times if model == self.model else self.so2_times
        return Arrival(at, self.line, corrects)

    @property
    def checksum(self) -> int:
        """Identifies the frame without naming its patient."""
        return crc32(self.frame.absorbance.tobytes())

    def value_checksum(self, model: str) -> int:
        """Identifies the frame together with this model's reference value."""
        return int(digest(self.frame.absorbance.tobytes(), float(self.targets()[model]))[:15], 16)

    def targets(self) -> dict[str, float]:
        """By model, the reference value of this pair."""
        return {self.model: self.hct} | ({} if self.so2 is None else {saturation_model(self.model): self.so2})


class Retractions(Struct):
    """How many of a model's examples were corrected or withdrawn, and the checksums of the latest."""

    count: int = 0
    marks: list[int] = []

    def since(self, count: int) -> list[int]:
        return self.marks[count - self.count :] if count < self.count else []


class Shortfall(NamedTuple):
    references: int
    treatments: int


PAIRS = Table("hct.pairs", Pair)
# By model, the keys of the pairs that a refit learns from, oldest first.
LATEST_PAIRS = Table("hct.latest_pairs", list[str])
RETRACTIONS = Table("hct.retractions", Retractions)


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]


def frame_of(message: Spectrum) -> Frame:
    return Frame(grid_of(message), np.array(message.absorbance, dtype=float))


def saturation_model(hct_model: str) -> str:
    """The name of the saturation model for the same type of spectrometer."""
    return "so2" + hct_model.removeprefix("hct")


def latest_pairs(state: State, model: str) -> list[Pair]:
    keys = state.get(LATEST_PAIRS, model) or []
    pairs = state.load(PAIRS, keys)
    return [pair for key in keys if (pair := pairs[key]) is not None]


def shortfall(pairs: list[Pair]) -> Shortfall:
    """What a first calibration still needs."""
    treatments = max(MIN_TREATMENTS - len({pair.treatment for pair in pairs}), 0)
    return Shortfall(max(MIN_PAIRS - len(pairs), treatments), treatments)


def put_pair(state: State, key: str, pair: Pair | None, patient_id: str | None) -> None:
    """Add, replace or remove an example. Taking back a value makes its model's refit due."""
    old = state.get(PAIRS, key)
    before, after = (each.targets() if each else {} for each in (old, pair))
    state.put(PAIRS, key, pair, subject=patient_id)
    for model in before | after:
        if old and model in before and before[model] != after.get(model):
            known = state.get(RETRACTIONS, model) or Retractions()
            marks = [*known.marks[1 - _RETRACTIONS_KEPT :], old.checksum]
            state.put(RETRACTIONS, model, Retractions(known.count + 1, marks))
            state.refit_soon(model)
        if model not in after:
            state.put(
                LATEST_PAIRS, model, [each for each in state.get(LATEST_PAIRS, model) or [] if each != key]
            )
        elif model not in before:
            latest = state.get(LATEST_PAIRS, model) or []
            state.put(LATEST_PAIRS, model, [*latest[1 - _PAIRS_TO_LEARN_FROM :], key])
            # The reference that completes what a first calibration needs must not wait for the next refit.
            if len(latest) < _FIRST_FIT_WITHIN and _completes(state, model):
                state.refit_soon(model)
            else:
                state.count_examples(model)


def _completes(state: State, model: str) -> bool:
    pairs = latest_pairs(state, model)
    return any(shortfall(pairs[:-1])) and not any(shortfall(pairs))
