"""INN, the online learner: one gradient step per result (Eq. 26, with its sign corrected).

The basis columns are nearly collinear, so plain steps crawl. Each step is therefore taken in a whitened
basis and normalised by the row's length there.
"""

import numpy as np

from hemogate.pipelines.numerics import Bools, Floats, kernel
from hemogate.pipelines.risk.weighting import ANALYTES, POWERS, basis

STEP = 0.2


def _preconditioner() -> Floats:
    """The inverse second moment of the basis, for independent analytes that are bell-shaped on 0..1."""
    grid = np.linspace(0, 1, 201)
    density = (grid * (1 - grid)) ** 2
    density /= density.sum()
    one = basis(grid[:, None])
    means = density @ one
    own = (one.T * density) @ one
    count = len(ANALYTES)
    moment = np.kron(np.outer(means, means), 1 - np.eye(count)) + np.kron(own, np.eye(count))
    return np.asarray(np.linalg.inv(moment + 1e-6 * np.eye(count * len(POWERS))))


PRECONDITIONER = _preconditioner()


@kernel
def predict(coefficients: Floats, columns: Floats) -> Floats:
    """`columns @ coefficients`, summed in one order whatever the number of rows, which BLAS is not."""
    predicted = np.zeros((columns.shape[0], coefficients.shape[1]))
    for i in range(columns.shape[0]):
        for k in range(columns.shape[1]):
            for j in range(coefficients.shape[1]):
                predicted[i, j] += columns[i, k] * coefficients[k, j]
    return predicted


@kernel
def predict_then_learn(
    coefficients: Floats, columns: Floats, targets: Floats, learn: Bools, preconditioner: Floats, step: float
) -> Floats:
    """Predict each row, then update `coefficients` in place if it is marked `learn`."""
    predicted = np.empty_like(targets)
    directions = predict(preconditioner, columns)
    for i in range(columns.shape[0]):
        estimate = predict(coefficients, columns[i : i + 1])
        length = 1e-12
        for k in range(columns.shape[1]):
            length += directions[i, k] * columns[i, k]
        for j in range(targets.shape[1]):
            predicted[i, j] = estimate[0, j]
            if learn[i]:
                gain = step * (targets[i, j] - estimate[0, j]) / length
                for k in range(columns.shape[1]):
                    coefficients[k, j] += gain * directions[i, k]
    return predicted
