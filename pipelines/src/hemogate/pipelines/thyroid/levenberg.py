"""Penalised nonlinear least squares by scipy's Levenberg-Marquardt."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky
from scipy.optimize import leastsq

from hemogate.pipelines.numerics import Floats


def levenberg_marquardt(
    errors: Callable[[Floats], Floats],
    slopes: Callable[[Floats], Floats],
    start: Floats,
    penalty: Floats,
    evaluations: int,
) -> Floats:
    """Minimise |errors(w)|² + w·penalty·w. `slopes` gives the Jacobian, with a row per weight.

    MINPACK would factor the whole Jacobian at each step. Its steps depend only on the inner products of errors
    and slopes, so it is handed their Cholesky factor: the same path, on one row per weight and not per patient.
    """

    def length(weights: Floats) -> Floats:
        found, rotated = errors(weights), np.zeros(len(weights) + 1)
        rotated[0] = np.sqrt(found @ found + weights @ penalty @ weights)
        return rotated

    def factor(weights: Floats) -> Floats:
        found, jacobian = errors(weights), slopes(weights)
        products = np.empty((len(weights) + 1,) * 2)
        products[0, 0] = found @ found + weights @ penalty @ weights
        products[0, 1:] = products[1:, 0] = jacobian @ found + penalty @ weights
        products[1:, 1:] = jacobian @ jacobian.T + penalty
        products[np.diag_indices_from(products)] += 1e-12 * products.trace()
        return np.asarray(cholesky(products)[:, 1:])

    solved = leastsq(
        length,
        start,
        Dfun=factor,
        maxfev=evaluations,
        ftol=1e-5,
        diag=np.ones(len(start)),
        factor=1,
        full_output=True,
    )
    return np.asarray(solved[0])
