"""The promotion rule for replacing a version that was trained on labels which were later withdrawn."""

import numpy as np

from hemogate.pipelines.learning.labels import Active, Labels
from hemogate.pipelines.learning.promotion import Verdict
from hemogate.pipelines.learning.trial import LARGEST_MOVE
from hemogate.pipelines.numerics import Floats, rmse


def try_successor(labels: Labels, held_out: Floats, final: Floats, active: Active) -> Verdict:
    """The candidate need only be no worse than the active version.

    Its new labels may be wrong too, so a person must approve it if it moves the results. `held_out` and
    `final` are as for `try_candidate`.
    """
    name, wording, tolerance = labels.quantity
    rows = active.unseen & ~np.isnan(held_out + final + active.estimates)
    if not rows.any():
        return Verdict(False, "It cannot be compared with the active version, so a person must decide.", True)
    confirmed = active.confirmed_shifts(labels)[rows]
    own, other = (rmse(each[rows], labels.values[rows]) for each in (held_out, active.estimates))
    # The RMS change is limited as well as the mean, because labels can also be wrong in proportion, or on one
    # source only.
    change = (final - active.estimates)[rows] - confirmed
    allowed = LARGEST_MOVE * (tolerance + abs(confirmed.mean()))
    facts = (
        f"on {rows.sum():,} {name} that are new to the active version, its {wording.measure} was "
        f"{wording.amount(own)} against {wording.amount(other)}, and it moves the results by about "
        f"{wording.amount(rmse(change, np.zeros(1)))}"
    )
    if own <= other and abs(change.mean()) <= allowed and rmse(change, np.zeros(1)) <= active.sd + allowed:
        return Verdict(True, f"No worse: {facts}.")
    return Verdict(
        False, f"A person must decide whether it replaces the active version: {facts}.", proposed=True
    )
