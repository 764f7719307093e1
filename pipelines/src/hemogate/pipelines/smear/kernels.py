"""The step solver's loops over rows and slots. They are plain loops, which compile in a few seconds."""

from math import exp, log

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats, Ints, kernel
from hemogate.pipelines.smear.grid import Codes


@kernel
def _tail_sums(values: Floats, starts: Ints) -> None:
    """Turn sums per interval into sums per step, in place."""
    for j in range(len(starts) - 1):
        total = 0.0
        for s in range(starts[j + 1] - 1, starts[j] - 1, -1):
            total += values[s]
            values[s] = total


@kernel
def evaluate(
    codes: Codes, starts: Ints, y: Floats, w: Floats, beta: Floats, gradient: Floats, curvature: Floats
) -> float:
    """The loss, with its gradient and each row's curvature. Slot 0 is 1 on every row, and is the intercept."""
    table, used, count = np.zeros(len(beta)), np.zeros(len(starts), np.uint32), 0
    for j in range(len(starts) - 1):
        level, factor, matters = 0.0, 1.0, False
        for s in range(starts[j], starts[j + 1]):
            if beta[s] != 0:
                level += beta[s]
                factor, matters = exp(level), True
            table[s], gradient[s] = factor, 0
        if matters:
            used[count], count = j, count + 1
    # Odds are multiplied, and so are the likelihoods of a run of equally weighted rows: few logarithms are left.
    loss, likelihood, weight = 0.0, 1.0, w[0]
    for i in range(len(y)):
        odds = 1.0
        for k in range(count):
            odds *= table[codes[i, used[k]]]
        odds = 1e-100 if odds < 1e-100 else odds if odds < 1e100 else 1e100
        normal = 1 / (1 + odds)
        abnormal = odds * normal
        if w[i] != weight or likelihood < 1e-200:
            loss, likelihood, weight = loss - weight * log(likelihood), 1.0, w[i]
        likelihood *= abnormal if y[i] else normal
        curvature[i] = weight * (abnormal * normal + 1e-6)
        residual = weight * (abnormal - y[i])
        for j in range(codes.shape[1]):
            gradient[codes[i, j]] += residual
    _tail_sums(gradient, starts)
    return float(loss - weight * log(likelihood))


@kernel
def step_sums(codes: Codes, starts: Ints, values: Floats, variable: int, first: int, last: int) -> Floats:
    """Per step, the sum of `values` over the rows whose code for `variable` is within `first..last`."""
    sums = np.zeros(starts[-1])
    for i in range(len(values)):
        if first <= codes[i, variable] <= last:
            value = values[i]
            for j in range(codes.shape[1]):
                sums[codes[i, j]] += value
    _tail_sums(sums, starts)
    return sums


@kernel
def extend_hessian(
    codes: Codes, starts: Ints, curvature: Floats, members: Ints, known: int, joint: Floats, hessian: Floats
) -> None:
    """Fill in the members from `known` on.

    Row a + 2 of `joint` is the curvature that member a shares with each step. Rows 0 and 1 are those of a step
    that is never 1 and of one that always is. A new row is its nearest neighbour's, plus the rows between them.
    """
    totals = joint[1]
    for a in range(known, len(members)):
        slot, variable = members[a], 0
        while starts[variable + 1] <= slot:
            variable += 1
        source, other, distance = 0, starts[variable + 1], totals[slot]
        for b in range(-1, a):
            near = members[b] if b >= 0 else starts[variable]
            if (
                starts[variable] <= near < starts[variable + 1]
                and abs(totals[near] - totals[slot]) < distance
            ):
                source, other, distance = b + 2, near, abs(totals[near] - totals[slot])
        first, last, sign = (slot, other - 1, 1.0) if slot < other else (other, slot - 1, -1.0)
        between = step_sums(codes, starts, curvature, variable, first, last)
        for s in range(len(totals)):
            joint[a + 2, s] = joint[source, s] + sign * between[s]
        for b in range(a + 1):
            centred = joint[a + 2, members[b]] - totals[members[b]] * totals[slot] / totals[0]
            hessian[a, b] = hessian[b, a] = centred


@kernel
def coordinate_descent(
    hessian: Floats, slope: Floats, beta: Floats, penalty: Floats, tolerance: float, sweeps: int
) -> bool:
    """Coordinate descent on a penalised quadratic, in place. Returns whether it has converged."""
    for _ in range(sweeps):
        converged = True
        for a in range(len(beta)):
            own = hessian[a, a] + 1e-14
            free = beta[a] * own - slope[a]
            shrunk = (
                free - penalty[a] if free > penalty[a] else free + penalty[a] if free < -penalty[a] else 0.0
            )
            change = shrunk / own - beta[a]
            if change != 0:
                beta[a] += change
                for b in range(len(beta)):
                    slope[b] += change * hessian[a, b]
                if abs(change) * own > tolerance * penalty[a]:
                    converged = False
        if converged:
            return True
    return False


@kernel
def check_optimality(
    starts: Ints, beta: Floats, gradient: Floats, penalty: Floats, inside: Bools, entering: Bools
) -> float:
    """The largest violation of the optimality (KKT) conditions, relative to the penalty.

    It also marks in `entering` the steps to add to the working set. Neighbouring steps are nearly the same
    column, so only the worst of each stretch of violating steps is added.
    """
    worst = 0.0
    for j in range(len(starts) - 1):
        peak, height = 0, 0.0
        for s in range(starts[j] + 1, starts[j + 1]):
            pull, entering[s] = gradient[s] / penalty[s], False
            violation = abs(pull) - 1 if beta[s] == 0 else abs(pull + (1 if beta[s] > 0 else -1))
            if violation > worst:
                worst = violation
            outside = violation > 0 and not inside[s]
            if outside and violation > height:
                peak, height = s, violation
            if peak and (not outside or s == starts[j + 1] - 1):
                entering[peak] = True
                peak, height = 0, 0.0
    return worst
