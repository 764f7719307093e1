"""A fitted calibration: an estimate with its interval, or the reason why a spectrum gets none."""

from collections.abc import Callable
from functools import lru_cache
from math import hypot, sqrt
from typing import Literal, Self

import numpy as np
from msgspec import Struct, convert, structs

from hemogate.pipelines.hct.ensemble import Ensemble, predict
from hemogate.pipelines.hct.familiarity import Familiar, distances
from hemogate.pipelines.hct.grids import Grid, resampler, wavelengths
from hemogate.pipelines.hct.messages import HIGHEST_HCT, LOWEST_HCT
from hemogate.pipelines.interface import Artifact
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Bools, Floats

Quality = Literal["ok", "uncalibrated", "no_blood", "unfamiliar"]

# No detector reads an absorbance beyond this.
MAX_ABSORBANCE = 1e9
# Saline and air show less than this share of the contrast of the palest blood in the calibration.
_BLANK_CONTRAST = 0.3
# Blood can be usual in each respect and new in their combination, as venous blood of a high Hct is. It lies near the
# calibration's spectra, but the members disagree, and their mean errs by more than any fold showed. So a margin is
# at least this many of their SDs, and beyond this SD in points there is no Hct.
MARGIN_IN_MEMBER_SDS, _LARGEST_MEMBER_SD = 3, 1.5

# On real spectra, the error in held-out blocks is this many times that in folds. A calibration's few blocks can
# understate it by chance, and a calibration of format 1 has no blocks.
BLOCKS_OVER_FOLDS = 1.4


class Uncertainty(Struct, frozen=True):
    """What validation showed, in the target's unit."""

    # Half of the 95% interval for a typical spectrum within the calibration, and the members' typical variance.
    margin: float
    disagreement: float
    # The margin that the worst held-out block needed. No interval is narrower, however typical its spectrum looks.
    least_margin: float
    # The calibrated range, and the margin added for each unit beyond it.
    lowest: float
    highest: float
    growth: float
    novelty_limit: float
    least_contrast: float
    # Whether it was clearly better than the mean on held-out references.
    skilful: bool

    def widening(self, disagreement: float, novelty: float) -> float:
        """1 for a typical spectrum. Half of the error is taken to be the same for all spectra."""
        return sqrt(0.5 + 0.25 * disagreement / self.disagreement + 0.25 * novelty)


class Conversion(Struct, frozen=True):
    """From the target's unit to percent."""

    factor: float = 1.0
    # The conversion's own 95% margin, as a share of the result.
    relative_margin: float = 0.0
    derived_from: str | None = None


class Estimate(Struct, gc=False):
    """In the target's unit. `margin` is half of the 95% interval, and `frame_margin` is as in `FrameEstimate`."""

    value: float
    margin: float
    familiar: bool
    frame_margin: float
    member_sd: float


class FrameEstimate(Struct, frozen=True, gc=False):
    """Hct in percent and half of its 95% interval, which mean something only if the quality is ok.

    `frame_margin` leaves out the errors that a line's frames share, so it is the measure of a jump between two.
    """

    quality: Quality
    reason: str | None = None
    hct: float = 0.0
    margin: float = 0.0
    frame_margin: float = 0.0


_FAILED_VALIDATION = FrameEstimate(
    "uncalibrated", "the calibration was not clearly better than the mean on held-out references"
)


class Calibration:
    def __init__(
        self,
        grid_nm: Floats,
        ensemble: Ensemble,
        familiar: Familiar,
        uncertainty: Uncertainty,
        conversion: Conversion | None = None,
    ) -> None:
        self.grid_nm, self.ensemble, self.familiar = grid_nm, ensemble, familiar
        self.uncertainty, self.conversion = uncertainty, conversion or Conversion()

    @classmethod
    def load(cls, artifact: Artifact) -> Self:
        # Format 1 read absorbance alone.
        arrays = {"scales": np.zeros(len(artifact.arrays["shares"]), np.int64), **artifact.arrays}
        known = artifact.meta["uncertainty"]
        return cls(
            arrays["grid_nm"],
            Ensemble(*(arrays[name] for name in Ensemble._fields)),
            Familiar(*(arrays[name] for name in Familiar._fields)),
            convert({"least_margin": BLOCKS_OVER_FOLDS * known["margin"], **known}, Uncertainty),
            convert(artifact.meta["conversion"], Conversion),
        )

    def artifact(self) -> Artifact:
        return Artifact(
            {"grid_nm": self.grid_nm, **self.ensemble._asdict(), **self.familiar._asdict()},
            {"uncertainty": structs.asdict(self.uncertainty), "conversion": structs.asdict(self.conversion)},
        )

    @property
    def typical_margin(self) -> float:
        """Within the calibration, in points of Hct."""
        return self.conversion.factor * self.uncertainty.margin

    def estimates(self, spectra: Floats) -> list[Estimate]:
        """One for each row, which depends on no other row."""
        spectra, known, found = np.ascontiguousarray(spectra), self.uncertainty, []
        predictions, novelties = predict(spectra, *self.ensemble), distances(spectra, *self.familiar)
        for (value, disagreement), (along, across) in zip(
            predictions.tolist(), novelties.tolist(), strict=True
        ):
            novelty, member_sd = (along + across) / 2, sqrt(disagreement)
            beyond = known.growth * max(known.lowest - value, value - known.highest, 0)
            own = known.margin * known.widening(disagreement, novelty)
            margin = max(hypot(max(own, known.least_margin), beyond), MARGIN_IN_MEMBER_SDS * member_sd)
            found.append(
                Estimate(value, margin, novelty <= known.novelty_limit, hypot(own, beyond), member_sd)
            )
        return found

    def estimate(self, spectrum: Floats) -> Estimate:
        return self.estimates(spectrum[None])[0]

    def estimate_rows(self, spectra: Floats) -> tuple[Floats, Floats, Bools]:
        """The values, the margins, and whether each spectrum is familiar."""
        rows = [(each.value, each.margin, each.familiar) for each in self.estimates(spectra)]
        value, margin, familiar = np.array(rows).reshape(-1, 3).T
        return value, margin, familiar > 0

    def on_its_grid(self, grid: Grid, absorbance: Floats) -> Floats | str:
        """A frame, or rows of them, at the calibration's wavelengths; or why they cannot be put there."""
        resample = _resampler(self, grid)
        return resample if isinstance(resample, str) else resample(absorbance)

    def read_rows(self, grid: Grid, absorbances: Floats) -> list[FrameEstimate]:
        """What a gateway may publish about each of these frames."""
        if not self.uncertainty.skilful:
            return [_FAILED_VALIDATION] * len(absorbances)
        if isinstance(spectra := self.on_its_grid(grid, absorbances), str):
            return [FrameEstimate("unfamiliar", spectra)] * len(absorbances)
        return [self._as_hct(each, spectra, row) for row, each in enumerate(self.estimates(spectra))]

    def read(self, grid: Grid, absorbance: Floats) -> FrameEstimate:
        return self.read_rows(grid, absorbance[None])[0]

    def hct_of(self, spectrum: Floats) -> FrameEstimate:
        """The same for a spectrum at the calibration's wavelengths, even if the calibration failed validation."""
        return self._as_hct(self.estimate(spectrum), spectrum[None], 0)

    def _as_hct(self, estimate: Estimate, spectra: Floats, row: int) -> FrameEstimate:
        if not estimate.familiar:
            return self._why_unfamiliar(spectra[row])
        factor = self.conversion.factor
        hct = factor * estimate.value
        if not LOWEST_HCT <= hct <= HIGHEST_HCT:
            return FrameEstimate(
                "no_blood" if hct < LOWEST_HCT else "unfamiliar", "no possible Hct fits the spectrum"
            )
        if factor * estimate.member_sd > _LARGEST_MEMBER_SD:
            return FrameEstimate("unfamiliar", "the calibration is unsure of this blood: draw a reference")
        converting = self.conversion.relative_margin * hct
        margin = hypot(factor * estimate.margin, converting)
        return FrameEstimate("ok", None, hct, margin, hypot(factor * estimate.frame_margin, converting))

    def _why_unfamiliar(self, spectrum: Floats) -> FrameEstimate:
        if not np.abs(spectrum).max() < MAX_ABSORBANCE:
            return FrameEstimate("unfamiliar", "some channels could not be read")
        blood = self.familiar.mean
        pale = contrast(spectrum, blood) < _BLANK_CONTRAST * self.uncertainty.least_contrast
        if pale and spectrum.mean() < blood.mean():
            return FrameEstimate("no_blood", "the spectrum lacks the pattern of blood: saline or air")
        if pale:
            return FrameEstimate("unfamiliar", "too little light reaches the detector")
        # A detector at the end of its range gives the same reading in channel after channel.
        if max((spectrum == spectrum.min()).sum(), (spectrum == spectrum.max()).sum()) >= 10:
            return FrameEstimate("unfamiliar", "the detector is saturated")
        return FrameEstimate(
            "unfamiliar", "the spectrum is unlike the calibration's: a bubble, a fault or other blood"
        )


def contrast(spectrum: Floats, blood: Floats) -> float:
    """How strongly a spectrum shows the pattern of `blood`: 1 for `blood` itself, 0 for a flat one."""
    pattern = blood - blood.mean()
    return float((spectrum * pattern).sum() / ((pattern * pattern).sum() + 1e-30))


@lru_cache(maxsize=256)
def _resampler(calibration: Calibration, grid: Grid) -> Callable[[Floats], Floats] | str:
    try:
        return resampler(wavelengths(grid), calibration.grid_nm)
    except UnusableInput as error:
        return str(error)
