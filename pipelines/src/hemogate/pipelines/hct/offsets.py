"""Each line's offset from its calibration, learned from its latest references."""

from collections.abc import Iterable

from hemogate.pipelines.hct.calibration import Calibration
from hemogate.pipelines.hct.records import OFFSETS, PAIRS, Offset, Pair
from hemogate.pipelines.interface import Loaded
from hemogate.pipelines.state import State

_REMEMBERED = 9
# In points of Hct: no line is this far off, and no reference is more precise than this.
_LARGEST_OFFSET, _LEAST_SD = 10, 0.3
_AGREEMENT_SDS = 3


def offset_key(model: str, line: str) -> str:
    return f"{model}/{line}"


def consensus(residuals: Iterable[float | None], calibration: Calibration) -> tuple[float, list[float]]:
    """The offset, and the residuals that it rests on.

    The calibration has a vote, for zero, and wins a tie. So a residual far from zero counts only once
    another agrees with it. The mean of those that agree is shrunk, the more so the nearer it is to noise.
    """
    possible = [value for value in residuals if value is not None and abs(value) <= _LARGEST_OFFSET]
    votes = sorted([0.0, *possible])
    centre = min(votes[(len(votes) - 1) // 2], votes[len(votes) // 2], key=abs)
    sd = max(calibration.typical_margin / 2, _LEAST_SD)
    agreeing = [value for value in possible if abs(value - centre) <= _AGREEMENT_SDS * sd]
    return sum(agreeing) / (len(agreeing) + sd**2 / max(centre**2, sd**2 / 2)), agreeing


def _residual(pair: Pair | None, active: Loaded | None) -> float | None:
    if pair is None or active is None:
        return None
    reading = active.model.read(pair.frame.grid, pair.frame.absorbance)
    return pair.hct - reading.hct if reading.quality == "ok" else None


def current_offset(state: State, key: str, active: Loaded | None) -> Offset | None:
    """The line's offset, worked out again if the calibration has changed."""
    offset = state.get(OFFSETS, key)
    if offset is not None and active is not None and offset.version != active.version:
        pairs = state.load(PAIRS, offset.residuals)
        offset = _store(
            state, key, {name: _residual(pairs[name], active) for name in offset.residuals}, active
        )
    return offset


def add_reference(state: State, pair_key: str, pair: Pair, active: Loaded | None) -> Offset:
    key = offset_key(pair.model, pair.line)
    residuals = (current_offset(state, key, active) or Offset()).residuals | {
        pair_key: _residual(pair, active)
    }
    return _store(state, key, dict(list(residuals.items())[-_REMEMBERED:]), active)


def _store(state: State, key: str, residuals: dict[str, float | None], active: Loaded | None) -> Offset:
    offset = Offset(None, residuals)
    if active is not None:
        offset = Offset(active.version, residuals, consensus(residuals.values(), active.model)[0])
    state.put(OFFSETS, key, offset)
    return offset
