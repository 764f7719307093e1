"""The weighted L1 logistic path on steps.

It minimises  Σ wᵢ·logloss(yᵢ, b₀ + Σ βₛ·1[codeᵢ ≥ s]) + λ·Σ factorₛ·|βₛ|  with Σ wᵢ = 1 and b₀ unpenalised.

A pass over the rows costs one addition per variable, however many cutoffs there are: the linear predictor is a
table look-up, and the gradient of all of a variable's steps is a histogram and a cumulative sum. Proximal Newton
steps with a line search work on a small set of steps. Its Hessian is kept from one penalty to the next, grows
a row at a time, and is renewed only when convergence slows. Optimality is always checked on every step.
"""

from math import exp, log

import numpy as np

from hemogate.pipelines.numerics import Floats, Ints, kernel
from hemogate.pipelines.smear.grid import Codes

_MOST_ITERATIONS = 500


@kernel
def _tail_sums(values: Floats, starts: Ints) -> None:
    """Turn sums per interval into sums per step, in place."""
    for j in range(len(starts) - 1):
        for s in range(starts[j + 1] - 2, starts[j] - 1, -1):
            values[s] += values[s + 1]


@kernel
def _evaluate(
    codes: Codes, starts: Ints, y: Floats, w: Floats, beta: Floats, gradient: Floats, curvature: Floats
) -> float:
    """The loss, with its gradient and each row's curvature. Slot 0 is 1 on every row, and is the intercept."""
    table = beta.copy()
    used = []
    for j in range(len(starts) - 1):
        moves = j == 0
        for s in range(starts[j] + 1, starts[j + 1]):
            moves |= beta[s] != 0
            table[s] += table[s - 1]
        if moves:
            used.append(j)
    columns = np.array(used).astype(np.uint32)
    gradient[:] = 0
    loss = 0.0
    for i in range(len(y)):
        row, eta = codes[i], 0.0
        for j in columns:
            eta += table[row[j]]
        small = exp(-abs(eta))
        large = 1 / (1 + small)
        loss += w[i] * (max(eta, 0.0) - y[i] * eta - log(large))
        curvature[i] = w[i] * max(small * large * large, 1e-6)
        residual = w[i] * ((large if eta > 0 else small * large) - y[i])
        for j in range(len(row)):
            gradient[row[j]] += residual
    _tail_sums(gradient, starts)
    return loss


@kernel
def step_sums(codes: Codes, starts: Ints, values: Floats, j: int, first: int, last: int) -> Floats:
    """Per step, the summed `values` of the rows whose code for variable j is within `first..last`."""
    sums = np.zeros(starts[-1])
    for i in range(len(values)):
        if first <= codes[i, j] <= last:
            for code in codes[i]:
                sums[code] += values[i]
    _tail_sums(sums, starts)
    return sums


@kernel
def _hessian_row(
    codes: Codes, starts: Ints, curvature: Floats, totals: Floats, slot: int, members: Ints
) -> Floats:
    """A step's Hessian entries with `members`, the intercept being eliminated. It visits the smaller side."""
    j = int(np.searchsorted(starts, slot, side="right")) - 1
    if totals[slot] < totals[0] / 2:
        joint = step_sums(codes, starts, curvature, j, slot, starts[-1])[members]
    else:
        joint = totals[members] - step_sums(codes, starts, curvature, j, 0, slot - 1)[members]
    row: Floats = joint - totals[members] * (totals[slot] / totals[0])
    return row


@kernel
def _leap(hessian: Floats, slope: Floats, beta: Floats, penalty: Floats) -> None:
    """Solve for the non-zero coefficients at once, stopping at zero any that would change sign."""
    free = np.flatnonzero(beta)
    block = np.empty((len(free), len(free)))
    for a in range(len(free)):
        for b in range(len(free)):
            block[a, b] = hessian[free[a], free[b]]
        block[a, a] += 1e-8 * abs(block[a, a]) + 1e-14
    start = beta[free]
    pull = slope[free] + np.sign(start) * penalty[free]
    step = np.linalg.solve(block, -pull)
    for _ in range(20):
        change = np.where((start + step) * start > 0, step, -start)
        if change @ (pull + block @ change / 2) < 0:
            beta[free] = start + change
            for a in range(len(free)):
                row = hessian[free[a]]
                for b in range(len(slope)):
                    slope[b] += change[a] * row[b]
            return
        step /= 2


@kernel
def _descend(hessian: Floats, slope: Floats, beta: Floats, penalty: Floats, tolerance: float) -> None:
    """Coordinate descent on the penalised quadratic model. It updates `beta` and its `slope` in place."""
    size = len(beta)
    for sweep in range(1, 1000):
        # Single coordinates crawl along neighbouring steps, which are nearly the same column.
        if sweep % (5 + size // 20) == 0 and np.any(beta):
            _leap(hessian, slope, beta, penalty)
        worst = 0.0
        for a in range(size):
            own = hessian[a, a] + 1e-14
            free = beta[a] * own - slope[a]
            change = np.sign(free) * max(abs(free) - penalty[a], 0.0) / own - beta[a]
            if change != 0:
                beta[a] += change
                row = hessian[a]
                for b in range(size):
                    slope[b] += change * row[b]
                worst = max(worst, abs(change) * own / penalty[a])
        if worst < tolerance:
            break


@kernel
def _survey(
    starts: Ints, beta: Floats, gradient: Floats, penalty: Floats, inside: Ints
) -> tuple[float, list[int]]:
    """The worst breach of optimality, relative to the penalty, and the steps to add to the working set.

    Neighbouring steps are nearly the same column, so only the peaks among those in breach are added.
    """
    worst, entering = 0.0, []
    for j in range(len(starts) - 1):
        peak, height = -1, 0.0
        for s in range(starts[j] + 1, starts[j + 1]):
            if beta[s] != 0:
                breach = abs(gradient[s] / penalty[s] + np.sign(beta[s]))
            else:
                breach = abs(gradient[s]) / penalty[s] - 1
            worst = max(worst, breach)
            outside = breach > 0 and not inside[s]
            if outside and breach > height:
                peak, height = s, breach
            if peak >= 0 and (not outside or s == starts[j + 1] - 1):
                entering.append(peak)
                peak, height = -1, 0.0
    return worst, entering


@kernel
def lasso_path(
    codes: Codes, starts: Ints, y: Floats, w: Floats, factors: Floats, penalties: Floats, tolerance: float
) -> Floats:
    """A row of coefficients per penalty, by slot, with the intercept in slot 0. Both classes must be present.

    It stops at each penalty once no optimality condition is off by more than `tolerance` times that penalty.
    """
    slots = starts[-1]
    path, beta, gradient = np.zeros((len(penalties), slots)), np.zeros(slots), np.zeros(slots)
    curvature, frozen, totals = np.zeros(len(y)), np.zeros(len(y)), np.zeros(slots)
    members, inside, hessian = np.zeros(slots, np.int64), np.zeros(slots, np.int64), np.zeros((64, 64))
    positive = np.sum(w * y)
    beta[0] = log(positive / (1 - positive))
    loss = _evaluate(codes, starts, y, w, beta, gradient, curvature)
    size, renew = 0, True
    for k in range(len(penalties)):
        penalty, before = penalties[k] * factors, np.inf
        if k >= 2:
            # Between changes of its active set the path is nearly straight.
            ahead = (penalties[k] - penalties[k - 1]) / (penalties[k - 1] - penalties[k - 2] - 1e-300)
            guess = beta + min(ahead, 1.0) * (beta - path[k - 2])
            guess[1:] *= guess[1:] * beta[1:] > 0
            beta = guess
            loss = _evaluate(codes, starts, y, w, beta, gradient, curvature)
        for _ in range(_MOST_ITERATIONS):
            worst, entering = _survey(starts, beta, gradient, penalty, inside)
            worst = max(worst, abs(gradient[0]) / penalties[k])
            if worst <= tolerance:
                break
            if renew or (worst > 0.5 * before and not entering):
                frozen[:] = curvature
                totals = step_sums(codes, starts, frozen, 0, 0, slots)
                entering += [s for s in members[:size] if beta[s] != 0]
                size, renew = 0, False
                inside[:] = 0
            before = worst
            for slot in entering:
                if size == len(hessian):
                    hessian, smaller = np.zeros((2 * size, 2 * size)), hessian
                    hessian[:size, :size] = smaller
                members[size], inside[slot] = slot, 1
                size += 1
                row = _hessian_row(codes, starts, frozen, totals, slot, members[:size])
                hessian[size - 1, :size] = row
                hessian[:size, size - 1] = row

            working = members[:size]
            means, moved = totals[working] / totals[0], beta[working]
            _descend(
                hessian, gradient[working] - means * gradient[0], moved, penalty[working], tolerance / 10
            )
            step = np.zeros(slots)
            step[working] = moved - beta[working]
            step[0] = -gradient[0] / totals[0] - np.sum(means * step[working])
            objective = loss + np.sum(penalty[working] * np.abs(beta[working]))
            for _ in range(30):
                loss = _evaluate(codes, starts, y, w, beta + step, gradient, curvature)
                if loss + np.sum(penalty[working] * np.abs((beta + step)[working])) <= objective + 1e-13:
                    break
                step, renew = step / 2, True
            beta = beta + step
        path[k] = beta
    return path


def largest_penalty(codes: Codes, starts: Ints, y: Floats, w: Floats, factors: Floats) -> float:
    """The penalty above which every step's coefficient is zero."""
    beta, gradient = np.zeros(starts[-1]), np.zeros(starts[-1])
    beta[0] = log(np.sum(w * y) / np.sum(w * (1 - y)))
    _evaluate(codes, starts, y, w, beta, gradient, np.zeros(len(y)))
    return float(np.max(np.abs(gradient) / factors))
