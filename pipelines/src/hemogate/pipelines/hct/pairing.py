"""Finding the frame that was measured when a reference's blood was drawn."""

from typing import Any, NamedTuple, get_args

from hemogate.pipelines.hct.messages import Spectrum
from hemogate.pipelines.hct.reference_records import Unpaired
from hemogate.pipelines.messages import Input, UnusableInput
from hemogate.pipelines.state import Moment, State

# An unfamiliar frame may be a bubble, so it counts as this much further away than a good one.
_UNFAMILIAR_SECONDS = 10
_MAX_MOMENTS = 2000
# A clock is stuck if frames with one timestamp arrive for longer than this, or are more than this many. A clock
# that shows only minutes stays within both.
_STUCK_SECONDS, _STUCK_FRAMES = 120, 600


class Match(NamedTuple):
    frame: Input[Spectrum]
    distance: float


def match(frame: Input[Spectrum], answer: dict[str, Any], drawn_at: float) -> Match | Unpaired:
    if answer.get("frozen"):
        return "frozen"
    if answer["quality"] == "no_blood":
        return "no_blood"
    return Match(frame, abs(frame.at - drawn_at) + _UNFAMILIAR_SECONDS * (answer["quality"] == "unfamiliar"))


def more_specific(first: Unpaired, second: Unpaired) -> Unpaired:
    return max(first, second, key=get_args(Unpaired).index)


def _is_stuck(moment: Moment) -> bool:
    return moment.last_arrival - moment.first_arrival > _STUCK_SECONDS or moment.inputs > _STUCK_FRAMES


def moments_near(
    state: State, treatment_id: str, line: str | None, drawn_at: float, window: float
) -> list[Moment]:
    moments = state.moments(Spectrum, treatment_id, drawn_at, window, _MAX_MOMENTS)
    return [moment for moment in moments if line in (None, moment.device)]


def nearest(state: State, treatment_id: str, moments: list[Moment], drawn_at: float) -> Match | Unpaired:
    """Only the first frame under each time counts. They are read one at a time, while a better one is possible."""
    best: dict[str, Match] = {}
    why: Unpaired = "no_frame"
    for moment in moments:
        known = best.get(moment.device)
        if known and known.distance <= abs(moment.at - drawn_at):
            continue
        found: Match | Unpaired = "stuck_clock"
        if not _is_stuck(moment):
            earlier = state.first_of(Spectrum, treatment_id, moment)
            found = match(earlier.input, earlier.answer, drawn_at) if earlier else "no_frame"
        if isinstance(found, str):
            why = more_specific(why, found)
        elif known is None or found.distance < known.distance:
            best[moment.device] = found
    if len(best) > 1:
        raise UnusableInput("several lines use this treatment id; send the reference under its line's name")
    return next(iter(best.values()), why)
