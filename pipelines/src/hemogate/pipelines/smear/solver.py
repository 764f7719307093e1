"""The weighted L1 logistic path on steps.

It minimises  Σ wᵢ·logloss(yᵢ, b₀ + Σ βₛ·1[codeᵢ ≥ s]) + λ·Σ factorₛ·|βₛ|  with Σ wᵢ = 1 and b₀ unpenalised.

A pass over the rows costs one addition per variable, however many cutoffs there are: the linear predictor is a
table look-up, and the gradient of all of a variable's steps is a histogram and a cumulative sum. Proximal Newton
steps with a line search work on a small set of steps. Its Hessian is kept from one penalty to the next, grows
a row at a time, and is renewed only when convergence slows. Optimality is always checked on every step.
"""

from math import log

import numpy as np
from scipy.linalg.lapack import dposv

from hemogate.pipelines.numerics import Floats, Ints
from hemogate.pipelines.smear import kernels
from hemogate.pipelines.smear.grid import Codes

_MOST_ITERATIONS = 500
_MOST_HALVINGS = 30


class _Quadratic:
    """The loss near one point, on a working set of steps. The intercept is eliminated from its Hessian."""

    def __init__(self, codes: Codes, starts: Ints, curvature: Floats) -> None:
        self._codes, self._starts = codes, starts
        self._hessian, self._joint = np.zeros((128, 128)), np.empty((130, starts[-1]))
        self.renew(curvature)

    def renew(self, curvature: Floats) -> None:
        """Start again at another point, with an empty working set."""
        self._curvature = curvature.copy()
        self._totals = kernels.step_sums(self._codes, self._starts, curvature, 0, 0, self._starts[-1])
        self._joint[0], self._joint[1] = 0, self._totals
        self.members, self.inside = np.zeros(0, np.int64), np.zeros(len(self._totals), bool)

    def admit(self, slots: Ints) -> None:
        known = len(self.members)
        self.members = np.concatenate([self.members, slots])
        self.inside[slots] = True
        if len(self.members) > len(self._hessian):
            self._hessian, joint = np.pad(self._hessian, (0, len(self.members))), self._joint
            self._joint = np.empty((len(self._hessian) + 2, joint.shape[1]))
            self._joint[: known + 2] = joint[: known + 2]
        kernels.extend_hessian(
            self._codes, self._starts, self._curvature, self.members, known, self._joint, self._hessian
        )

    def newton_step(self, beta: Floats, gradient: Floats, penalty: Floats, tolerance: float) -> Floats:
        """The change of every coefficient that minimises the penalised quadratic."""
        members, total = self.members, self._totals[0]
        means, moved, penalty = self._totals[members] / total, beta[members], penalty[members]
        slope = gradient[members] - means * gradient[0]
        for _ in range(_MOST_ITERATIONS):
            if kernels.coordinate_descent(self._hessian, slope, moved, penalty, tolerance, 20):
                break
            self._solve_active_set(slope, moved, penalty)
        step = np.zeros(len(beta))
        step[members] = moved - beta[members]
        step[0] = -gradient[0] / total - means @ step[members]
        return step

    def _solve_active_set(self, slope: Floats, beta: Floats, penalty: Floats) -> None:
        """Solve for the non-zero coefficients at once, stopping at zero any that would change sign.

        Coordinate descent is slow on neighbouring steps, which are nearly the same column.
        """
        free = np.flatnonzero(beta)
        if not len(free):
            return
        rows, start = self._hessian[free, : len(beta)], beta[free]
        block, pull = rows.take(free, axis=1), slope[free] + np.sign(start) * penalty[free]
        block.flat[:: len(free) + 1] *= 1 + 1e-8
        step = dposv(block, -pull)[1]
        for _ in range(_MOST_HALVINGS):
            change = np.where((start + step) * start > 0, step, -start)
            if change @ (pull + block @ change / 2) < 0:
                beta[free] += change
                slope += change @ rows
                return
            step /= 2


def _intercept_only(starts: Ints, y: Floats, w: Floats) -> Floats:
    beta = np.zeros(starts[-1])
    beta[0] = log((w @ y) / (w @ (1 - y)))
    return beta


def lasso_path(
    codes: Codes, starts: Ints, y: Floats, w: Floats, factors: Floats, penalties: Floats, tolerance: float
) -> Floats:
    """A row of coefficients per penalty, by slot, with the intercept in slot 0. Both classes must be present.

    It stops at each penalty once no optimality condition is off by more than `tolerance` times that penalty.
    """
    path, beta = np.zeros((len(penalties), starts[-1])), _intercept_only(starts, y, w)
    gradient, curvature, entering = np.zeros(len(beta)), np.zeros(len(y)), np.zeros(len(beta), bool)
    loss = kernels.evaluate(codes, starts, y, w, beta, gradient, curvature)
    quadratic = _Quadratic(codes, starts, curvature)
    for k, size in enumerate(penalties):
        penalty, before, stale = size * factors, np.inf, False
        penalty[0] = 0
        if k >= 2 and penalties[k - 2] > penalties[k - 1] > size:
            # Between changes of its active set the path is nearly straight.
            ahead = min((penalties[k - 1] - size) / (penalties[k - 2] - penalties[k - 1]), 1)
            guess = beta + ahead * (beta - path[k - 2])
            guess[1:] *= guess[1:] * beta[1:] > 0
            beta, loss = guess, kernels.evaluate(codes, starts, y, w, guess, gradient, curvature)
        for _ in range(_MOST_ITERATIONS):
            worst = kernels.check_optimality(starts, beta, gradient, penalty, quadratic.inside, entering)
            if (worst := max(worst, abs(gradient[0]) / size)) <= tolerance:
                break
            if stale or (worst > before / 2 and not entering.any()):
                quadratic.renew(curvature)
                entering[1:] |= beta[1:] != 0
            if len(slots := entering.nonzero()[0]):
                quadratic.admit(slots)
            step = quadratic.newton_step(beta, gradient, penalty, max(tolerance, min(worst, 1) / 3) / 10)
            objective, before, stale = loss + penalty @ np.abs(beta), worst, False
            for _ in range(_MOST_HALVINGS):
                loss = kernels.evaluate(codes, starts, y, w, trial := beta + step, gradient, curvature)
                if loss + penalty @ np.abs(trial) <= objective + 1e-13:
                    break
                step, stale = step / 2, True
            beta = trial
        path[k] = beta
    return path


def largest_penalty(codes: Codes, starts: Ints, y: Floats, w: Floats, factors: Floats) -> float:
    """The penalty above which every step's coefficient is zero."""
    gradient = np.zeros(starts[-1])
    kernels.evaluate(codes, starts, y, w, _intercept_only(starts, y, w), gradient, np.zeros(len(y)))
    return float(np.max(np.abs(gradient) / factors))
