"""Each line's offset from its calibration, learned from its latest references."""

from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from hemogate.pipelines.hct.pairs import PAIRS, Pair
from hemogate.pipelines.interface import Loaded
from hemogate.pipelines.learning.disputes import Arrival, Dispute, disputes_of
from hemogate.pipelines.state import State, Table

# More are remembered than averaged, so that earlier ones can take the place of those withdrawn.
_AVERAGED, _REMEMBERED = 9, 18
# An offset needs about this many references.
_SETTLING = 3
# In points of Hct. No line is further off than this.
LARGEST_OFFSET = 10
# A residual's SD is the calibration's, held in this range so that a line 4 points off is always noticed.
_LEAST_SD, _GREATEST_SD = 0.4, 1.0
_AGREEMENT_SDS = 3
# Three SDs of the difference between a mean of two and a mean of nine.
_STEP_SDS = 2.35
# A line that is far off is not equally far off for every patient, so two may also differ by this share of it.
_SHARE_OF_STEP = 0.4
# Two people, or a person and a device, may date one draw this differently.
_SAME_DRAW_SECONDS = 300

# When a frame arrived and when it was measured. The gateway's clock leads, since a line's may jump.
Order = tuple[float, float]


class Offset(Struct):
    """A line's correction under one calibration.

    `residuals` are reference less estimate, by key of `PAIRS` and oldest first. `used` are the keys that
    `points` rests on, and `doubted` those that it never did. `repeats` gives, for a result that was entered
    twice, the key of the other. Format 1 stored only the first three fields.
    """

    version: int | None = None
    residuals: dict[str, float | None] = {}
    points: float = 0.0
    used: list[str] | None = None
    order: dict[str, Order] = {}
    doubted: list[str] = []
    repeats: dict[str, str] = {}
    # The revision of its calibration's disputes that it was worked out under.
    disputes: int = 0
    # By key, the offset that the line had before each of its latest references.
    before: dict[str, float] = {}

    def counted(self, without: str | None = None) -> dict[str, float | None]:
        """One residual for each draw, less the draw of the key `without`."""
        left_out = {*self.repeats, without and self.repeats.get(without, without)}
        return {key: value for key, value in self.residuals.items() if key not in left_out}


class _Draw(NamedTuple):
    pair: Pair
    at: float
    residual: float


class Consensus(NamedTuple):
    points: float
    used: list[str]
    doubted: list[str]
    # The size of the latest step, until it rests on as many references as are averaged.
    step: float


OFFSETS = Table("hct.offsets", Offset, site_wide=True)


def offset_key(model: str, line: str) -> str:
    return f"{model}/{line}"


def consensus(residuals: Mapping[str, float | None], typical_margin: float) -> Consensus:
    """The offset, the keys of the residuals that it rests on, and those of the ones that it never rested on.

    Residuals are taken oldest first. One that agrees with the offset so far is used, and one that does not
    is doubted. Two that agree with each other and not with the offset replace all before them. The mean is
    shrunk towards zero, the more so the nearer it is to noise.
    """
    sd = min(max(typical_margin / 2, _LEAST_SD), _GREATEST_SD)
    tolerance = _AGREEMENT_SDS * sd
    values = {
        key: value for key, value in residuals.items() if value is not None and abs(value) <= LARGEST_OFFSET
    }

    def mean(keys: list[str]) -> float:
        return fmean(values[key] for key in keys) if keys else 0.0

    def is_step(first: str, second: str) -> bool:
        earlier = [key for key in used if key != first]
        step = abs(mean([first, second]) - mean(earlier))
        return step > _STEP_SDS * sd and abs(values[first] - values[second]) <= max(
            tolerance, _SHARE_OF_STEP * step
        )

    used: list[str] = []
    # The latest that was used, and those doubted since.
    recent: list[str] = []
    ever_used: set[str] = set()
    former = None
    for key, value in values.items():
        if first := next((each for each in reversed(recent) if is_step(each, key)), None):
            former = mean([each for each in used if each != first])
            used, recent = [first, key], [key]
        elif abs(value - mean(used)) <= tolerance:
            used, recent = [*used[1 - _AVERAGED :], key], [key]
        else:
            recent.append(key)
        ever_used.update(used)
    centre = mean(used)
    points = centre * len(used) / (len(used) + sd**2 / max(centre**2, sd**2 / 2))
    step = 0.0 if former is None or len(used) == _AVERAGED else abs(points - former)
    return Consensus(points, used, [key for key in values if key not in ever_used], step)


def _is_one_result(first: _Draw, second: _Draw) -> bool:
    """Whether these may be one tube's result, typed in full or rounded. A device tells its own draws apart."""
    one, other = first.pair, second.pair
    whole = not (one.hct % 1 and other.hct % 1)
    return (
        one.treatment == other.treatment
        and (one.sender is None or one.sender != other.sender)
        and abs(first.at - second.at) <= _SAME_DRAW_SECONDS
        and abs(one.hct - other.hct) <= (0.5 if whole else 0.05)
        and abs(first.residual - second.residual) <= _AGREEMENT_SDS * _GREATEST_SD
    )


def _repeats(state: State, offset: Offset, before: dict[str, str]) -> dict[str, str]:
    """A wrong tube that is entered twice must not confirm itself."""
    pairs, repeats, draws = state.load(PAIRS, offset.order), dict[str, str](), dict[str, _Draw]()
    for key, (_, at) in offset.order.items():
        pair, residual = pairs[key], offset.residuals[key]
        if pair is None and key in before:
            # Its patient was erased.
            repeats[key] = before[key]
        elif pair is not None and residual is not None:
            draw = _Draw(pair, at, residual)
            if same := next((name for name, each in draws.items() if _is_one_result(each, draw)), None):
                repeats[key] = same
            else:
                draws[key] = draw
    return repeats


def excluding_dispute(state: State, model: str, reference: Arrival) -> Dispute | None:
    """The dispute that keeps a reference out of its line's offset.

    One line that reads differently is what an offset is for, so an open dispute applies only if it is about several.
    """
    for each in disputes_of(state, model).standing:
        if each.excludes(reference) and (each.decision or each.sources > 1):
            return each
    return None


def _residual(state: State, pair: Pair | None, active: Loaded | None) -> float | None:
    if pair is None or active is None or excluding_dispute(state, pair.model, pair.arrival(pair.model)):
        return None
    reading = active.model.read(pair.frame.grid, pair.frame.absorbance)
    return pair.hct - reading.hct if reading.quality == "ok" else None


def _disputes_revision(state: State, key: str) -> int:
    return disputes_of(state, key.partition("/")[0]).revision


def current_offset(state: State, key: str, active: Loaded | None) -> Offset | None:
    """The line's offset, worked out again if the calibration or its disputes have changed."""
    offset = state.get(OFFSETS, key)
    if (
        offset is not None
        and active is not None
        and (offset.version, offset.disputes) != (active.version, _disputes_revision(state, key))
    ):
        pairs = state.load(PAIRS, offset.residuals)
        residuals = {name: _residual(state, pairs[name], active) for name in offset.residuals}
        offset = _store(state, key, residuals, offset.order, active)
    return offset


def add_reference(
    state: State, pair_key: str, pair: Pair, order: Order | None, active: Loaded | None
) -> Offset:
    """Without `order`, a reference keeps its place, and stays out if later ones have taken it."""
    key = offset_key(pair.model, pair.line)
    offset = current_offset(state, key, active) or Offset()
    if order is None and pair_key not in offset.residuals:
        return offset
    residuals = offset.residuals | {pair_key: _residual(state, pair, active)}
    return _store(state, key, residuals, offset.order | ({pair_key: order} if order else {}), active)


def remove_reference(state: State, pair_key: str, pair: Pair, active: Loaded | None) -> None:
    key = offset_key(pair.model, pair.line)
    if offset := current_offset(state, key, active):
        others = {name: value for name, value in offset.residuals.items() if name != pair_key}
        _store(state, key, others, offset.order, active)


def _store(
    state: State, key: str, residuals: dict[str, float | None], order: dict[str, Order], active: Loaded | None
) -> Offset:
    kept = sorted(residuals, key=lambda name: order.get(name, (0, 0)))[-_REMEMBERED:]
    offset = Offset(
        residuals={name: residuals[name] for name in kept},
        order={name: order[name] for name in kept if name in order},
    )
    if active is not None:
        offset.version, offset.disputes = active.version, _disputes_revision(state, key)
        offset.repeats = _repeats(state, offset, (state.get(OFFSETS, key) or offset).repeats)
        offset.points, offset.used, offset.doubted, _ = consensus(
            offset.counted(), active.model.typical_margin
        )
        draws = list(offset.counted().items())
        # What came before the oldest that are remembered is no longer known.
        first = _SETTLING if len(kept) == _REMEMBERED else 0
        for place, (name, _) in enumerate(draws[first:], first):
            offset.before[name] = consensus(dict(draws[:place]), active.model.typical_margin).points
    state.put(OFFSETS, key, offset)
    return offset
