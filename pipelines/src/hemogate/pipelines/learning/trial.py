"""The rule of promotion for a model that learns from labels, which may be wrong.

Labels that are all too high make a model that is too high look good. So a candidate must win twice: on the
labels as they are, and with their level taken out and a charge for moving its own.
"""

import numpy as np

from hemogate.pipelines.learning.labels import Active, Labels
from hemogate.pipelines.learning.promotion import FEWEST_GROUPS, Gain, Limit, Verdict, judge
from hemogate.pipelines.numerics import Bools, Floats, rmse

# A source with this many unseen patients or treatments has a level of its own.
_GROUPS_FOR_A_LEVEL = 3
# The active version's level counts as known from at least this many.
_FEWEST_BEHIND_A_LEVEL = 10
# What the earlier labels say for a move counts less this many standard errors.
_DOUBT = 1.645
# Only a person moves the mean result by more than this share of the tolerance. Nothing can show that a site's
# labels were all wrong from the first, so this bounds what they can do.
LARGEST_MOVE = 0.25
# Without a clear win, a person is asked about this share of the error on this many patients or treatments.
_ERROR_WORTH_ASKING, _GROUPS_WORTH_ASKING = 0.6, 20
_YOURS = "That is for a person to decide."


def try_candidate(
    labels: Labels, held_out: Floats, final: Floats, active: Active, trivial: float, limit: Limit
) -> Verdict:
    """`held_out` is the candidate's estimate of each label that it was not fitted on, and `final` is what it
    would publish for each. Both are NaN where there is none. A missing estimate of the active version's counts
    as `trivial`.
    """
    name, wording, tolerance = labels.quantity
    gross = 4 * max(active.sd, tolerance)
    answered = ~np.isnan(active.estimates)
    ours, theirs = labels.values - held_out, labels.values - np.where(answered, active.estimates, trivial)
    # A label that both contradict alike is a slip of the hand, and would drown their difference.
    slip = (np.minimum(abs(ours), abs(theirs)) > gross) & (abs(ours - theirs) < gross / 2)
    rows = active.unseen & ~np.isnan(ours) & ~slip
    plain = judge(ours[rows] ** 2, theirs[rows] ** 2, labels.groups[rows], wording, limit)
    if silent := (rows & ~answered).sum():
        note = f"For {silent:,} of the {name} the active version gave no number, which counts as giving the mean."
        plain = plain._replace(reason=f"{plain.reason} {note}")
    facts = plain.reason.partition(": ")[2]
    if not plain.better and not limit.violation(wording) and _mends_gross_errors(ours, theirs, labels, rows):
        return Verdict(
            False,
            f"Far better, but few {wording.groups} make the difference: {facts} {_YOURS}",
            proposed=True,
        )
    if not plain.better or not (both := rows & answered).any():
        return plain

    confirmed, design = active.confirmed_shifts(labels), _levels(labels, active.estimates, both)
    own, other = (
        np.where(both, each - _level_of(each, design, both, gross / 2), each)
        for each in (ours, theirs - confirmed)
    )
    other, scatter = np.hypot(other, confirmed), rmse(own[both], np.zeros(1))
    change = final - active.estimates - confirmed
    move = _level_of(change, design, ~np.isnan(change), tolerance)
    common = _level_of(change, design[:, :2], ~np.isnan(change), tolerance)
    moved, doubt = rmse(move[both], np.zeros(1)), _doubt(labels, active, scatter)
    charge = _charge(moved, doubt)
    earlier = (labels.at <= active.stamp.until) & answered & ~np.isnan(ours) & ~slip
    if (count := len(set(labels.groups[earlier]))) >= FEWEST_GROUPS:
        # The labels that the active version learned from can vouch for a move that is common to all sources.
        size = rmse(common[both], np.zeros(1))
        support = size**2 + 2 * np.mean((ours.clip(-gross / 2, gross / 2) * common)[earlier])
        vouched = 2 * _DOUBT * size * scatter / np.sqrt(count) - support
        charge = max(0, min(charge, vouched + _charge(rmse(move[both], common[both]), doubt)))
    # A shift within the tolerance raises no alarm, so the earlier labels and the active version may both have it.
    charge = max(charge, _charge(abs(move[both].mean()), tolerance))
    closer = Gain.of_squares(own[rows] ** 2, other[rows] ** 2, labels.groups[rows]).clear_once
    steady = abs(move[both].mean()) <= LARGEST_MOVE * (tolerance + abs(confirmed[both].mean()))
    if closer and steady and np.mean(other[both] ** 2) - scatter**2 > charge:
        return plain
    if moved <= LARGEST_MOVE * tolerance:
        return Verdict(
            False, f"Not clearly better once the level of the {name} is taken out, although {facts}"
        )
    return Verdict(
        False,
        f"Better only if the latest {name} are right, since it would move the results by about "
        f"{wording.amount(moved)}: {facts} {_YOURS}",
        proposed=True,
    )


def _mends_gross_errors(ours: Floats, theirs: Floats, labels: Labels, rows: Bools) -> bool:
    """An active version that is far off for a rare kind of patient gives too few cases for a clear win."""
    enough = len(set(labels.groups[rows])) >= _GROUPS_WORTH_ASKING
    return enough and bool(np.linalg.norm(ours[rows]) < _ERROR_WORTH_ASKING * np.linalg.norm(theirs[rows]))


def _doubt(labels: Labels, active: Active, scatter: float) -> float:
    """How far the active version's own level may be off."""
    behind = max(len(set(labels.groups[~active.unseen])), _FEWEST_BEHIND_A_LEVEL)
    return float(scatter / np.sqrt(behind))


def _charge(move: float, doubt: float) -> float:
    """What a wrong move adds to the mean squared error, if the active version is already off in its direction."""
    return (move + doubt) ** 2 - doubt**2


def _levels(labels: Labels, estimates: Floats, unseen: Bools) -> Floats:
    """A column for each way in which labels can be off together: all alike, in proportion, and by source."""
    centred = np.nan_to_num(estimates - np.nanmean(estimates))
    sources = (labels.sources == name for name in np.unique(labels.sources[unseen]))
    own = [rows for rows in sources if len(set(labels.groups[rows & unseen])) >= _GROUPS_FOR_A_LEVEL]
    return np.column_stack([np.ones(len(centred)), centred, *own])


def _level_of(values: Floats, design: Floats, rows: Bools, reach: float) -> Floats:
    """The part of `values` that the columns explain, by Huber's regression, in which no row pulls beyond `reach`."""
    weights, fitted = np.ones(rows.sum()), np.zeros(len(values))
    for _ in range(5):
        root = np.sqrt(weights)
        fitted = design @ np.linalg.lstsq(design[rows] * root[:, None], values[rows] * root, rcond=1e-9)[0]
        weights = reach / np.maximum(abs(values - fitted)[rows], reach)
    return fitted
