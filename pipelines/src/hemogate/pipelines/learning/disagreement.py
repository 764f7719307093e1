"""Finding the time from which a model's labels stopped agreeing with it, on one source or on all."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from hemogate.pipelines.learning.disputes import Dispute, Disputed
from hemogate.pipelines.learning.labels import Active, Labels
from hemogate.pipelines.learning.promotion import FEWEST_GROUPS, t_score
from hemogate.pipelines.numerics import Bools, Floats, Ints

# In standard errors. Every start is tried on every source at every refit, so the bar is high.
_SHIFT_SCORE = 3.5
# One source may be further off than all together, in tolerances.
_ONE_SOURCE = 1.5
# Of good groups at most this share is beyond the model's 95% margin, and a run of them has at most this chance.
_USUAL_MISSES, _MISSES_CHANCE = 0.25, 1e-5

_Kind = Literal["level", "scatter", "slope"]


class _Run(NamedTuple):
    """`off` marks the rows that look like it, whenever they came."""

    since: float
    off: Bools
    kind: _Kind


def check_labels(labels: Labels, active: Active) -> None:
    """Raise `Disputed` if the latest labels contradict the active version."""
    confirmed = active.confirmed_shifts(labels)
    residuals = labels.values - active.estimates - confirmed
    sd = np.full(len(residuals), active.sd)
    for dispute in active.accepted(labels):
        sd[labels.under(dispute)] = max(active.sd, dispute.scatter)
    rows = active.unseen & ~np.isnan(residuals) & ~_decided(labels)
    moved = ", moved as far as the labels that were last found right," if confirmed[rows].any() else ""
    _raise_for(labels, residuals, sd, rows, f"the active version{moved}")


def check_first_labels(labels: Labels, held_out: Floats) -> None:
    """With no version to ask, the earliest labels are the standard. `held_out` is a fit's estimate of each."""
    residuals = labels.values - held_out
    rows = np.flatnonzero(~np.isnan(residuals))
    rows = rows[labels.at[rows].argsort(kind="stable")]
    starts = np.sort(np.unique(labels.groups[rows], return_index=True)[1])
    # Twice as many each time, so that one such standard ends near wherever the labels changed.
    count = FEWEST_GROUPS
    while count + FEWEST_GROUPS <= len(starts):
        early = residuals[rows[: starts[count]]]
        later = np.isin(np.arange(len(residuals)), rows[starts[count] :]) & ~_decided(labels)
        sd = max(_robust_sd(early), _robust_sd(residuals[later]) / 2)
        # A few labels may lie close together by chance, so their own SD is not enough.
        doubt = _SHIFT_SCORE * max(early.std(), _robust_sd(residuals[later])) / np.sqrt(count)
        _raise_for(
            labels,
            residuals - np.median(early),
            np.full(len(later), 2 * sd),
            later,
            "the earlier ones",
            doubt,
        )
        count *= 2


def _decided(labels: Labels) -> Bools:
    """The rows that cannot be disputed: those that a person has found right, and those with no time."""
    rows: Bools = labels.at == 0
    for dispute in labels.disputes.standing:
        if dispute.decision == "right":
            rows |= labels.under(dispute) & (labels.at <= dispute.decided_at)
    return rows


def _robust_sd(values: Floats) -> float:
    return 1.4826 * float(np.median(np.abs(values - np.median(values)))) if len(values) else 0.0


def _raise_for(
    labels: Labels, residuals: Floats, sd: Floats, rows: Bools, standard: str, doubt: float = 0
) -> None:
    """`doubt` is how far the standard itself may be off."""
    tolerance = labels.quantity.tolerance
    margin = np.maximum(2 * sd, 2 * tolerance) + doubt
    names = np.unique(labels.sources[rows])
    scopes = [(rows & (labels.sources == name), _ONE_SOURCE * tolerance) for name in names if len(names) > 1]
    for scope, allowed in [(rows, tolerance), *scopes]:
        if len(set(labels.groups[scope])) >= FEWEST_GROUPS:
            for run in _runs(labels, residuals, margin, scope, allowed + doubt):
                raise Disputed(
                    _describe(labels, residuals, rows & (labels.at >= run.since), scope, run, standard)
                )


def _runs(
    labels: Labels, residuals: Floats, margin: Floats, scope: Bools, tolerance: float
) -> Iterator[_Run]:
    """Each patient or treatment counts once, and for little more than the margin, so a few odd ones are no run."""
    from scipy.special import bdtrc

    rows = np.flatnonzero(scope)
    rows = rows[labels.at[rows].argsort(kind="stable")[::-1]]
    _, latest, group = np.unique(labels.groups[rows], return_index=True, return_inverse=True)

    def newest_first(values: Floats) -> Floats:
        return (np.bincount(group, values[rows]) / np.bincount(group))[latest.argsort()]

    def shifted(values: Floats, kind: _Kind) -> Iterator[_Run]:
        if shift := _shift(newest_first(values.clip(-2 * margin, 2 * margin)), tolerance, kind == "level"):
            steps = (np.sign(shift) * values).clip(-abs(shift), 2 * abs(shift)) - abs(shift) / 2
            yield _Run(_start(labels, rows, steps), steps > 0, kind)

    yield from shifted(residuals, "level")
    off = np.abs(residuals) > margin
    misses = (newest_first(off.astype(float)) > 0.5).cumsum()
    if (bdtrc(misses - 1, np.arange(1, len(latest) + 1), _USUAL_MISSES) < _MISSES_CHANCE).any():
        yield _Run(_start(labels, rows, off.astype(float) - 2 * _USUAL_MISSES), off, "scatter")
    estimates = labels.values - residuals
    if spread := estimates[rows].std():
        yield from shifted(residuals * ((estimates - estimates[rows].mean()) / spread).clip(-2, 2), "slope")


def _shift(newest_first: Floats, tolerance: float, typical: bool) -> float | None:
    """The mean of the most telling run up to the present, if that is beyond the tolerance and beyond chance.

    With `typical`, its median must be nearly as far.
    """
    sizes = np.arange(1, len(newest_first) + 1)
    means = newest_first.cumsum() / sizes
    errors = np.sqrt(((newest_first**2).cumsum() / sizes - means**2).clip(0) / (sizes - 1).clip(1))
    beyond = np.abs(means) - t_score(_SHIFT_SCORE, sizes.clip(2)) * errors > tolerance / 2
    beyond &= (np.abs(means) > tolerance) & (sizes >= FEWEST_GROUPS)
    last = int(np.argmax(beyond * means**2 * sizes))
    if not beyond[last] or (typical and abs(np.median(newest_first[: last + 1])) < 0.75 * tolerance):
        return None
    return float(means[last])


def _start(labels: Labels, newest_first: Ints, evidence: Floats) -> float:
    """When the run began that has the most evidence, of those that last to the present."""
    return float(labels.at[newest_first[evidence[newest_first].cumsum().argmax()]])


def _describe(
    labels: Labels, residuals: Floats, rows: Bools, scope: Bools, run: _Run, standard: str
) -> Dispute:
    names, which = np.unique(labels.sources[rows], return_inverse=True)
    off = run.off[rows]
    worst = which == np.bincount(which, off & scope[rows]).argmax()
    # Found on one source, it is that one's unless the others lean too. Found on all, that one must hold most of it.
    holds_it = not scope[rows].all() or off[worst].sum() > off[~worst].sum()
    others_lean = off[~worst].sum() > 1 and off[~worst].mean() >= off[worst].mean() / 3
    alone = worst.all() or (holds_it and not others_lean)
    has_others = len(set(labels.sources[labels.at > 0])) > 1
    source = str(names[which[worst][0]]) if alone and has_others else None
    rows = rows if source is None else rows & (labels.sources == source)
    found, (_, amount, groups) = residuals[rows], labels.quantity.wording
    shift, size = float(np.median(found)), float(np.sqrt(np.mean(found**2)))
    how = {
        "level": f"are typically {amount(abs(shift))} {'higher' if shift > 0 else 'lower'} than",
        "scatter": f"scatter by {amount(size)}, far more than usual, around",
        "slope": "do not rise and fall in step with",
    }[run.kind]
    finding = (
        f"{rows.sum():,} {labels.quantity.labels}{f' from {source}' if source else ''}, of "
        f"{len(set(labels.groups[rows])):,} {groups}, {how} what {standard} would give."
    )
    return Dispute(
        since=run.since,
        source=source,
        finding=finding,
        sources=1 if alone else len(names),
        shift=shift,
        scatter=float(found.std()),
    )
