"""How wide live references show that an interval must be. They never make one narrower than its calibration's.

A reference's error is taken against what its line read before it came. The margins follow from the references as
they stand and from the active calibration, so a withdrawn reference leaves no trace.
"""

from math import sqrt
from typing import NamedTuple

from msgspec import Raw, Struct, msgpack

from hemogate.pipelines.hct.offsets import (
    LARGEST_OFFSET,
    OFFSETS,
    Offset,
    consensus,
    current_offset,
    offset_key,
)
from hemogate.pipelines.hct.pairs import LATEST_PAIRS, PAIRS, Pair, saturation_model
from hemogate.pipelines.interface import Loaded, Models
from hemogate.pipelines.learning.disputes import disputes_of
from hemogate.pipelines.state import State, Table

# The site's margin is the wider of two: from many references, which is precise, and from a few, which reacts soon.
_SITE_MANY, _SITE_FEW, _OF_A_LINE = 60, 12, 9
# Errors beyond this many robust SDs are taken for mistyped, unless over a quarter are as large.
_MISTYPED_SDS = 4
# The calibration's own SD counts as this many references in the robust SD, and in the margin.
_PRIOR_FOR_ROBUST_SD, _PRIOR_FOR_MARGIN = 6, 2
_FAR_SDS = 3


class Residual(NamedTuple):
    """Reference less estimate, with no offset."""

    line: str
    points: float


class Margins(Struct):
    """Halves of 95% intervals in points, under one version of a model and one revision of its disputes."""

    under: tuple[int, int]
    site: float = 0.0
    # For a line that has no offset yet.
    uncorrected: float = 0.0
    lines: dict[str, float] = {}
    # Those of the site's latest references, by key of `PAIRS`, so that a frame is read only once. Most batches do
    # not need them, so they stay encoded.
    residuals: Raw = Raw(msgpack.encode({}))


_decode_residuals = msgpack.Decoder(dict[str, Residual | None]).decode

MARGINS = Table("hct.margins", Margins, site_wide=True)


def margin_for(errors: list[float], sd: float) -> float:
    """Half of a 95% interval for the next error, given earlier ones and the SD that the calibration claims."""
    sizes = sorted([*map(abs, errors), *[sd] * _PRIOR_FOR_ROBUST_SD])
    # Three quarters of normal errors lie within 1.15 SD.
    robust_sd = max(sizes[3 * (len(sizes) - 1) // 4] / 1.15, sd)
    if not (kept := [error for error in errors if abs(error) <= _MISTYPED_SDS * robust_sd]):
        return 0.0
    count = len(kept) + _PRIOR_FOR_MARGIN
    # Close to Student's 97.5% point, whose library is slow to import.
    reach = 1.96 + 2.5 / (count + _PRIOR_FOR_MARGIN)
    return reach * sqrt((sum(error**2 for error in kept) + _PRIOR_FOR_MARGIN * sd**2) / count)


class Widening:
    """For the active version of `name`, which is the Hct model `hct_model` or its saturation model."""

    def __init__(self, state: State, name: str, hct_model: str, active: Loaded) -> None:
        self._state, self._name, self._hct_model, self._active = state, name, hct_model, active
        self._margins: Margins | None = None

    def margin(self, line: str, offset: Offset | None) -> float:
        """The least margin of the line's frames. `offset` is its `current_offset` of Hct."""
        # A `Widening` serves one batch, in which the stored row is changed in place and never replaced.
        margins = self._margins = self._margins or self._stored() or self._renewed(None)
        if offset is None:
            return max(margins.uncorrected, margins.lines.get(line, 0.0))
        if line not in margins.lines:
            margins.lines[line] = self._of_line(line, _decode_residuals(margins.residuals), None)
            self._state.put(MARGINS, self._name, margins)
        corrected = offset.used and self._name == self._hct_model
        return max(margins.site if corrected else margins.uncorrected, margins.lines[line])

    def margin_without(self, line: str, key: str) -> float:
        """The same, had the line not had this reference."""
        residuals = _decode_residuals((self._stored() or self._renewed(None)).residuals)
        offset = self._offset(line)
        site, uncorrected = self._of_site({name: each for name, each in residuals.items() if name != key})
        corrected = offset is not None and bool(set(offset.used or ()) - {key})
        return max(site if corrected else uncorrected, self._of_line(line, residuals, key))

    def renew(self, line: str, key: str) -> None:
        """One of the line's references has come, changed or gone."""
        margins = self._renewed(key)
        margins.lines[line] = self._of_line(line, _decode_residuals(margins.residuals), None)

    def _under(self) -> tuple[int, int]:
        return self._active.version, disputes_of(self._state, self._name).revision

    def _stored(self) -> Margins | None:
        margins = self._state.get(MARGINS, self._name)
        return margins if margins and margins.under == self._under() else None

    def _renewed(self, changed: str | None) -> Margins:
        margins = self._stored() or Margins(self._under())
        known = {key: each for key, each in _decode_residuals(margins.residuals).items() if key != changed}
        residuals = self._residuals((self._state.get(LATEST_PAIRS, self._name) or [])[-_SITE_MANY:], known)
        margins.residuals = Raw(msgpack.encode(residuals))
        margins.site, margins.uncorrected = self._of_site(residuals)
        self._state.put(MARGINS, self._name, margins)
        return margins

    def _offset(self, line: str) -> Offset | None:
        """Saturation has no offset, but the Hct's tells which references are the line's."""
        key = offset_key(self._hct_model, line)
        if self._name == self._hct_model:
            return current_offset(self._state, key, self._active)
        offset = self._state.get(OFFSETS, key)
        return offset and Offset(residuals=offset.residuals, repeats=offset.repeats)

    def _residuals(self, keys: list[str], known: dict[str, Residual | None]) -> dict[str, Residual | None]:
        pairs = self._state.load(PAIRS, [key for key in keys if key not in known])
        return {key: known[key] if key in known else self._residual(pairs[key]) for key in keys}

    def _residual(self, pair: Pair | None) -> Residual | None:
        """References in an open dispute count, since it may be the estimates that are wrong."""
        if pair is None or (reference := pair.targets().get(self._name)) is None:
            return None
        disputes = disputes_of(self._state, self._name).standing
        if any(each.decision and each.excludes(pair.arrival(self._name)) for each in disputes):
            return None
        calibration = self._active.model
        spectrum = calibration.on_its_grid(pair.frame.grid, pair.frame.absorbance)
        if isinstance(spectrum, str):
            return None
        if not (estimate := calibration.estimate(spectrum)).familiar:
            return None
        return Residual(pair.line, reference - calibration.conversion.factor * estimate.value)

    @property
    def _sd(self) -> float:
        return float(self._active.model.typical_margin) / 2

    def _of_site(self, residuals: dict[str, Residual | None]) -> tuple[float, float]:
        """For lines with an offset, and for those without."""
        lines = dict.fromkeys(each.line for each in residuals.values() if each)
        self._state.load(OFFSETS, [offset_key(self._hct_model, line) for line in lines])
        offsets = {line: self._offset(line) or Offset() for line in lines}
        errors, plain = [], []
        for key, each in residuals.items():
            if each is not None and key not in (offset := offsets[each.line]).repeats:
                plain.append(each.points)
                if key in offset.before or not offset.used:
                    errors.append(each.points - offset.before.get(key, 0.0))
        site, uncorrected = (
            max(margin_for(some, self._sd), margin_for(some[-_SITE_FEW:], self._sd))
            for some in (errors, plain)
        )
        return site, max(site, uncorrected)

    def _of_line(self, line: str, known: dict[str, Residual | None], without: str | None) -> float:
        """The margin that one line's references call for.

        If the latest reference is far from the line's estimate, either may be right, so the interval covers both.
        It also covers a step in the offset, which wrong references can cause as well as a real change.
        """
        offset = self._offset(line) or Offset()
        residuals = self._residuals(list(offset.counted(without))[-_OF_A_LINE:], known)
        points = {key: each.points for key, each in residuals.items() if each}
        margin = margin_for([value - offset.before.get(key, 0.0) for key, value in points.items()], self._sd)
        if self._name == self._hct_model and (step := consensus(offset.counted(without), 2 * self._sd).step):
            margin = max(margin, step + 2 * self._sd)
        now = offset.before.get(without or "", offset.points)
        gap = abs(next(reversed(points.values()), now) - now)
        return max(margin, gap + self._sd) if _FAR_SDS * self._sd < gap <= LARGEST_OFFSET else margin


def renew_margins(state: State, models: Models, pair: Pair, key: str) -> None:
    """Call it once the line's offset has followed a change of this pair."""
    for name in (pair.model, saturation_model(pair.model)):
        if active := models.active.get(name):
            Widening(state, name, pair.model, active).renew(pair.line, key)
        elif state.get(MARGINS, name) is not None:
            # The version that it was worked out under may become active again.
            state.put(MARGINS, name, None)
