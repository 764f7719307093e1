"""The four learners on a table. Each returns a column of coefficients per target column."""

from collections.abc import Callable

import numpy as np

from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.risk import online
from hemogate.pipelines.risk.sce import minimise, minimise_squares

# Singular values below this share of the largest are rounding noise.
_RCOND = 1e-9

# A loss is called with the targets and the predictions.
Loss = Callable[[Floats, Floats], float]


def bls(columns: Floats, targets: Floats) -> Floats:
    """Batch least squares. The inverse in Eq. 24 does not exist, so this is the minimum-norm solution."""
    return np.asarray(np.linalg.lstsq(columns, targets, rcond=_RCOND)[0], dtype=float)


def lslc(columns: Floats, targets: Floats, bound: float = 3000.0, max_norm: float = 5000.0) -> Floats:
    """Eq. 27: least squares with each coefficient within ±`bound` and their norm within `max_norm`.

    The norm limit acts through its Lagrange multiplier, a ridge penalty that is raised until the limit holds.
    """
    from scipy.optimize import brentq, lsq_linear

    orthogonal, triangular = np.linalg.qr(columns)
    size = columns.shape[1]

    def solve(projected: Floats) -> Floats:
        def bounded(log_penalty: float) -> Floats:
            system = np.vstack([triangular, np.exp(log_penalty) * np.eye(size)])
            wanted = np.concatenate([projected, np.zeros(size)])
            return np.asarray(lsq_linear(system, wanted, (-bound, bound), method="bvls", tol=1e-14).x)

        if np.linalg.norm(free := bounded(-14)) <= max_norm:
            return free
        return bounded(
            brentq(lambda penalty: np.linalg.norm(bounded(penalty)) - max_norm, -14, 30, xtol=1e-9)
        )

    return np.column_stack([solve(projected) for projected in (orthogonal.T @ targets).T])


def sce(
    columns: Floats,
    targets: Floats,
    seed: int = 0,
    complexes: int = 4,
    shuffles: int = 400,
    loss: Loss | None = None,
) -> Floats:
    """Shuffled complex evolution of `loss`, or else of the mean squared error, in whitened coordinates.

    There the squared error is the distance to the least-squares answer plus a constant. So its evaluation costs
    one pass over the parameters, and the search converges on the solution that `bls` gives.
    """
    left, strengths, right = np.linalg.svd(columns, full_matrices=False)
    kept = strengths > _RCOND * strengths[0]
    if not kept.any():
        return np.zeros((columns.shape[1], targets.shape[1]))
    root_rows = np.sqrt(len(columns))
    whitened = np.ascontiguousarray(left[:, kept]) * root_rows

    def search(target: Floats, own_seed: int) -> Floats:
        square = float(np.mean(target**2))
        if loss is None:
            return minimise_squares(
                target @ whitened / len(target), square, complexes, shuffles, own_seed
            ).point
        # A loss may favour predictions as large as the largest target.
        high = np.full(whitened.shape[1], 2 * np.abs(target).max())
        return minimise(
            lambda point: loss(target, whitened @ point), -high, high,
            complexes=complexes, shuffles=shuffles, tolerance=0, seed=own_seed,
        ).point  # fmt: skip

    found = [search(np.ascontiguousarray(target), seed + j) for j, target in enumerate(targets.T)]
    return np.asarray((right[kept].T * root_rows / strengths[kept]) @ np.column_stack(found))


def inn(columns: Floats, targets: Floats, whitening: Floats, step: float = online.STEP) -> Floats:
    """One pass of the gateway's online steps from zero, in row order."""
    found = np.zeros((targets.shape[1], columns.shape[1]))
    for coefficients, target in zip(found, targets.T, strict=True):
        online.learn(coefficients, columns, np.array(target), whitening, step, np.empty(len(whitening)))
    return found.T
