"""The promotion rule for a model that learns from labels, which may be wrong.

Labels that are all too high make a model that is too high look good. So a candidate must win twice: on the
labels as they are, and again with their bias removed and a penalty for moving the published results.
"""

import numpy as np

from hemogate.pipelines.learning.labels import Active, Labels
from hemogate.pipelines.learning.promotion import FEWEST_GROUPS, Gain, Limit, Verdict, judge
from hemogate.pipelines.numerics import Bools, Floats, rmse

# A source's own bias is estimated once it has this many unseen patients or treatments.
_GROUPS_FOR_OWN_BIAS = 3
# The active version's bias is taken to be known from at least this many patients or treatments.
_FEWEST_TRAINING_GROUPS = 10
# The earlier labels' support for a move is reduced by this many standard errors.
_SUPPORT_MARGIN = 1.645
# A move of the mean result by more than this share of the tolerance needs a person's approval. Labels that
# were wrong from the start cannot be detected, so this limits the harm that they can do.
LARGEST_MOVE = 0.25
# A candidate with no significant win is still put to a person if its error is below this share of the active
# version's, on at least this many patients or treatments.
_ERROR_WORTH_ASKING, _GROUPS_WORTH_ASKING = 0.6, 20
_ASK_A_PERSON = "That is for a person to decide."


def try_candidate(
    labels: Labels, held_out: Floats, final: Floats, active: Active, trivial: float, limit: Limit
) -> Verdict:
    """Whether a candidate replaces the active version.

    `held_out` is the candidate's estimate of each label that it was not fitted on, and `final` is what it
    would publish for each. Both are NaN where there is none. Where the active version gives no estimate,
    `trivial` is used in its place.
    """
    name, wording, tolerance = labels.quantity
    gross = 4 * max(active.sd, tolerance)
    answered = ~np.isnan(active.estimates)
    ours, theirs = labels.values - held_out, labels.values - np.where(answered, active.estimates, trivial)
    # A label far from both models' estimates is taken for an entry error, which would swamp their difference.
    mistyped = (np.minimum(abs(ours), abs(theirs)) > gross) & (abs(ours - theirs) < gross / 2)
    rows = active.unseen & ~np.isnan(ours) & ~mistyped
    plain = judge(ours[rows] ** 2, theirs[rows] ** 2, labels.groups[rows], wording, limit)
    if silent := (rows & ~answered).sum():
        note = f"For {silent:,} of the {name} the active version gave no number, which counts as giving the mean."
        plain = plain._replace(reason=f"{plain.reason} {note}", evidence=f"{plain.evidence} {note}")
    facts = plain.evidence
    if (
        not plain.better
        and not limit.violation(wording)
        and _corrects_gross_errors(ours, theirs, labels, rows)
    ):
        return Verdict(
            False,
            f"Far better, but few {wording.groups} make the difference: {facts} {_ASK_A_PERSON}",
            proposed=True,
        )
    if not plain.better or not (both := rows & answered).any():
        return plain

    confirmed, design = active.confirmed_shifts(labels), _bias_terms(labels, active.estimates, both)
    own, other = (
        np.where(both, each - _fitted_bias(each, design, both, gross / 2), each)
        for each in (ours, theirs - confirmed)
    )
    other, scatter = np.hypot(other, confirmed), rmse(own[both], np.zeros(1))
    change = final - active.estimates - confirmed
    move = _fitted_bias(change, design, ~np.isnan(change), tolerance)
    common = _fitted_bias(change, design[:, :2], ~np.isnan(change), tolerance)
    moved, uncertainty = rmse(move[both], np.zeros(1)), _bias_uncertainty(labels, active, scatter)
    penalty = _move_penalty(moved, uncertainty)
    earlier = (labels.at <= active.stamp.until) & answered & ~np.isnan(ours) & ~mistyped
    if (count := len(set(labels.groups[earlier]))) >= FEWEST_GROUPS:
        # The penalty is reduced if the active version's own training labels support a move on all sources.
        size = rmse(common[both], np.zeros(1))
        support = size**2 + 2 * np.mean((ours.clip(-gross / 2, gross / 2) * common)[earlier])
        shortfall = 2 * _SUPPORT_MARGIN * size * scatter / np.sqrt(count) - support
        penalty = max(0, min(penalty, shortfall + _move_penalty(rmse(move[both], common[both]), uncertainty)))
    # A shift within the tolerance raises no dispute, so the earlier labels and the active version may share
    # it. The penalty for the mean move allows for that.
    penalty = max(penalty, _move_penalty(abs(move[both].mean()), tolerance))
    closer = Gain.of_squares(own[rows] ** 2, other[rows] ** 2, labels.groups[rows]).clear_once
    steady = abs(move[both].mean()) <= LARGEST_MOVE * (tolerance + abs(confirmed[both].mean()))
    if closer and steady and np.mean(other[both] ** 2) - scatter**2 > penalty:
        return plain
    if moved <= LARGEST_MOVE * tolerance:
        return Verdict(
            False, f"Not clearly better once any common shift of the {name} is taken out, although {facts}"
        )
    return Verdict(
        False,
        f"Better only if the latest {name} are right, since it would move the results by about "
        f"{wording.amount(moved)}: {facts} {_ASK_A_PERSON}",
        proposed=True,
    )


def _corrects_gross_errors(ours: Floats, theirs: Floats, labels: Labels, rows: Bools) -> bool:
    """Whether the candidate's error is far lower, although the gain is not significant.

    That happens when the active version is far off for a rare kind of patient.
    """
    enough = len(set(labels.groups[rows])) >= _GROUPS_WORTH_ASKING
    return enough and bool(np.linalg.norm(ours[rows]) < _ERROR_WORTH_ASKING * np.linalg.norm(theirs[rows]))


def _bias_uncertainty(labels: Labels, active: Active, scatter: float) -> float:
    """The standard error of the active version's own bias."""
    trained_on = max(len(set(labels.groups[~active.unseen])), _FEWEST_TRAINING_GROUPS)
    return float(scatter / np.sqrt(trained_on))


def _move_penalty(move: float, uncertainty: float) -> float:
    """What a wrong move adds to the mean squared error.

    The active version is assumed to be off already, by `uncertainty` in the same direction.
    """
    return (move + uncertainty) ** 2 - uncertainty**2


def _bias_terms(labels: Labels, estimates: Floats, unseen: Bools) -> Floats:
    """The design matrix of the labels' bias: a constant, a proportional term, and an offset for each source."""
    centred = np.nan_to_num(estimates - np.nanmean(estimates))
    sources = (labels.sources == name for name in np.unique(labels.sources[unseen]))
    own = [rows for rows in sources if len(set(labels.groups[rows & unseen])) >= _GROUPS_FOR_OWN_BIAS]
    return np.column_stack([np.ones(len(centred)), centred, *own])


def _fitted_bias(values: Floats, design: Floats, rows: Bools, reach: float) -> Floats:
    """The part of `values` that `design` explains, by Huber regression on `rows` with the threshold `reach`."""
    from scipy.optimize import least_squares

    terms, observed = design[rows], values[rows]
    start = np.linalg.lstsq(terms, observed, rcond=1e-9)[0]
    fit = least_squares(lambda weights: terms @ weights - observed, start, loss="huber", f_scale=reach)
    return np.asarray(design @ fit.x)
