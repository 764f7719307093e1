"""White balance from a grey card that was photographed in the same light as the skin."""

from collections.abc import Mapping

import numpy as np

from hemogate.pipelines.jaundice.colour import MEANS, RATIOS, SPREADS, all_channels

GREY = ("grey_r", "grey_g", "grey_b")
_DARKEST, _BRIGHTEST = 25, 250
# Skin's red is more than this times its blue, so skin cannot pass for the card.
_STRONGEST_CAST = 1.3


def grey_fault(features: Mapping[str, float]) -> str | None:
    """Why a photograph's grey reference cannot be used. None if it can, or if it has none."""
    grey = [features[name] for name in GREY if name in features]
    if not grey:
        return None
    if len(grey) < len(GREY) or not all(name in features for name in MEANS[:3]):
        return "a grey reference needs the red, green and blue of both the card and the skin"
    if min(grey) < _DARKEST or max(grey) > _BRIGHTEST:
        return f"each channel of the grey reference must lie between {_DARKEST} and {_BRIGHTEST}"
    if max(grey) > _STRONGEST_CAST * min(grey):
        return (
            "the grey reference is too strongly coloured: it is not a grey card, or the light is unsuitable"
        )
    return None


def grey_of(features: Mapping[str, float]) -> list[float]:
    """The red, green and blue of a usable grey reference. Empty if there is none."""
    return [] if grey_fault(features) else [features[name] for name in GREY if name in features]


def balanced(features: Mapping[str, float]) -> dict[str, float]:
    """The features as in a light that shows the card as grey. There are none if its reference is unusable.

    The card's middle channel is kept, so exposure stays as it was. The other colour spaces move with the mean colour.
    """
    if grey_fault(features):
        return {}
    if GREY[0] not in features:
        return dict(features)
    grey, colour = (np.array([features[name] for name in names]) for names in (GREY, MEANS[:3]))
    gains = np.median(grey) / grey
    before, after = all_channels(np.column_stack([colour, colour * gains]).clip(0)).T
    moves = dict(zip(MEANS, (after - before).tolist(), strict=True))
    factors = dict(zip(SPREADS[:3], gains.tolist(), strict=True))
    return {
        name: round(value * factors.get(name, 1) + moves.get(name, 0), 3)
        for name, value in features.items()
        if name not in GREY and name not in RATIOS
    }
