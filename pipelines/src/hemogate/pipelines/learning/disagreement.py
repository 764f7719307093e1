"""Finds when a model's labels stopped agreeing with it, on one source or on all."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from hemogate.pipelines.learning.disputes import Dispute, Disputed
from hemogate.pipelines.learning.labels import Active, Labels
from hemogate.pipelines.learning.promotion import FEWEST_GROUPS, t_score
from hemogate.pipelines.numerics import Bools, Floats, Ints

# The size of a significant shift, in standard errors. It is high because every refit tests every possible
# start on every source.
_SHIFT_SCORE = 3.5
# A single source may be off by this many tolerances. All sources together may be off by one.
_ONE_SOURCE = 1.5
# With correct labels, at most `_USUAL_MISSES` of the patients or treatments lie outside the model's 95%
# margin. More count as scatter once their probability is below `_MISSES_CHANCE`.
_USUAL_MISSES, _MISSES_CHANCE = 0.25, 1e-5

_Kind = Literal["level", "scatter", "slope"]


class _Disagreement(NamedTuple):
    """A period of disagreement that lasts to the present.

    `off` marks every row that is off in the same way, including those from before `since`.
    """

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
    rows = active.unseen & ~np.isnan(residuals) & ~_undisputable(labels)
    moved = ", moved as far as the labels that were last found right," if confirmed[rows].any() else ""
    _raise_on_disagreement(labels, residuals, sd, rows, f"the active version{moved}")


def check_first_labels(labels: Labels, held_out: Floats) -> None:
    """With no active version, raise `Disputed` if the later labels contradict the earliest ones.

    `held_out` is a fit's held-out estimate of each label.
    """
    residuals = labels.values - held_out
    rows = np.flatnonzero(~np.isnan(residuals))
    rows = rows[labels.at[rows].argsort(kind="stable")]
    starts = np.sort(np.unique(labels.groups[rows], return_index=True)[1])
    # The set of early labels doubles on each pass, so that one of the sets ends near any change.
    count = FEWEST_GROUPS
    while count + FEWEST_GROUPS <= len(starts):
        early = residuals[rows[: starts[count]]]
        later = np.isin(np.arange(len(residuals)), rows[starts[count] :]) & ~_undisputable(labels)
        sd = max(_robust_sd(early), _robust_sd(residuals[later]) / 2)
        # A few labels may lie close together by chance, so the later labels' SD is a floor under theirs.
        uncertainty = _SHIFT_SCORE * max(early.std(), _robust_sd(residuals[later])) / np.sqrt(count)
        _raise_on_disagreement(
            labels,
            residuals - np.median(early),
            np.full(len(later), 2 * sd),
            later,
            "the earlier ones",
            uncertainty,
        )
        count *= 2


def _undisputable(labels: Labels) -> Bools:
    """The rows that cannot be disputed: those that a person has found right, and those with no time."""
    rows: Bools = labels.at == 0
    for dispute in labels.disputes.standing:
        if dispute.decision == "right":
            rows |= labels.under(dispute) & (labels.at <= dispute.decided_at)
    return rows


def _robust_sd(values: Floats) -> float:
    return 1.4826 * float(np.median(np.abs(values - np.median(values)))) if len(values) else 0.0


def _raise_on_disagreement(
    labels: Labels, residuals: Floats, sd: Floats, rows: Bools, standard: str, uncertainty: float = 0
) -> None:
    """Raise `Disputed` for the first disagreement found.

    `standard` names what the labels are compared with, and `uncertainty` is how far that may itself be off.
    """
    tolerance = labels.quantity.tolerance
    margin = np.maximum(2 * sd, 2 * tolerance) + uncertainty
    names = np.unique(labels.sources[rows])
    scopes = [(rows & (labels.sources == name), _ONE_SOURCE * tolerance) for name in names if len(names) > 1]
    for scope, allowed in [(rows, tolerance), *scopes]:
        if len(set(labels.groups[scope])) >= FEWEST_GROUPS:
            for found in _disagreements(labels, residuals, margin, scope, allowed + uncertainty):
                raise Disputed(
                    _describe(labels, residuals, rows & (labels.at >= found.since), scope, found, standard)
                )


def _disagreements(
    labels: Labels, residuals: Floats, margin: Floats, scope: Bools, tolerance: float
) -> Iterator[_Disagreement]:
    """Tests the rows in `scope` for a shift in level, for excess scatter, and for a wrong slope.

    Each patient or treatment counts once, and residuals are clipped at twice the margin, so a few outliers
    cannot raise a dispute.
    """
    from scipy.special import bdtrc

    rows = np.flatnonzero(scope)
    rows = rows[labels.at[rows].argsort(kind="stable")[::-1]]
    _, latest, group = np.unique(labels.groups[rows], return_index=True, return_inverse=True)

    def newest_first(values: Floats) -> Floats:
        return (np.bincount(group, values[rows]) / np.bincount(group))[latest.argsort()]

    def shifted(values: Floats, kind: _Kind) -> Iterator[_Disagreement]:
        if shift := _shift(newest_first(values.clip(-2 * margin, 2 * margin)), tolerance, kind == "level"):
            steps = (np.sign(shift) * values).clip(-abs(shift), 2 * abs(shift)) - abs(shift) / 2
            yield _Disagreement(_start(labels, rows, steps), steps > 0, kind)

    yield from shifted(residuals, "level")
    off = np.abs(residuals) > margin
    misses = (newest_first(off.astype(float)) > 0.5).cumsum()
    if (bdtrc(misses - 1, np.arange(1, len(latest) + 1), _USUAL_MISSES) < _MISSES_CHANCE).any():
        yield _Disagreement(_start(labels, rows, off.astype(float) - 2 * _USUAL_MISSES), off, "scatter")
    estimates = labels.values - residuals
    if spread := estimates[rows].std():
        yield from shifted(residuals * ((estimates - estimates[rows].mean()) / spread).clip(-2, 2), "slope")


def _shift(newest_first: Floats, tolerance: float, check_median: bool) -> float | None:
    """The mean of the latest values, if it is beyond the tolerance and significant.

    Every number of latest values is tried, and the one with the most evidence is taken. With `check_median`,
    their median must also reach three quarters of the tolerance.
    """
    sizes = np.arange(1, len(newest_first) + 1)
    means = newest_first.cumsum() / sizes
    errors = np.sqrt(((newest_first**2).cumsum() / sizes - means**2).clip(0) / (sizes - 1).clip(1))
    beyond = np.abs(means) - t_score(_SHIFT_SCORE, sizes.clip(2)) * errors > tolerance / 2
    beyond &= (np.abs(means) > tolerance) & (sizes >= FEWEST_GROUPS)
    last = int(np.argmax(beyond * means**2 * sizes))
    if not beyond[last] or (check_median and abs(np.median(newest_first[: last + 1])) < 0.75 * tolerance):
        return None
    return float(means[last])


def _start(labels: Labels, newest_first: Ints, evidence: Floats) -> float:
    """When the disagreement began: the time from which the summed evidence up to the present is greatest."""
    return float(labels.at[newest_first[evidence[newest_first].cumsum().argmax()]])


def _describe(
    labels: Labels, residuals: Floats, rows: Bools, scope: Bools, disagreement: _Disagreement, standard: str
) -> Dispute:
    names, which = np.unique(labels.sources[rows], return_inverse=True)
    off = disagreement.off[rows]
    worst = which == np.bincount(which, off & scope[rows]).argmax()
    # The worst source alone is blamed unless the others are off too. If the disagreement was found on all
    # sources together, the worst must also hold most of the rows that are off.
    holds_most = not scope[rows].all() or off[worst].sum() > off[~worst].sum()
    others_off = off[~worst].sum() > 1 and off[~worst].mean() >= off[worst].mean() / 3
    alone = worst.all() or (holds_most and not others_off)
    has_others = len(set(labels.sources[labels.at > 0])) > 1
    source = str(names[which[worst][0]]) if alone and has_others else None
    rows = rows if source is None else rows & (labels.sources == source)
    found, (_, amount, groups) = residuals[rows], labels.quantity.wording
    shift, size = float(np.median(found)), float(np.sqrt(np.mean(found**2)))
    how = {
        "level": f"are typically {amount(abs(shift))} {'higher' if shift > 0 else 'lower'} than",
        "scatter": f"scatter by {amount(size)}, far more than usual, around",
        "slope": "do not rise and fall in step with",
    }[disagreement.kind]
    finding = (
        f"{rows.sum():,} {labels.quantity.labels}{f' from {source}' if source else ''}, of "
        f"{len(set(labels.groups[rows])):,} {groups}, {how} what {standard} would give."
    )
    return Dispute(
        since=disagreement.since,
        source=source,
        finding=finding,
        sources=1 if alone else len(names),
        shift=shift,
        scatter=float(found.std()),
    )
