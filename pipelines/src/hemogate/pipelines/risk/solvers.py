"""The three batch learners. Each returns a column of coefficients per target column."""

import numpy as np

from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.risk.sce import evolve

# Directions of the basis weaker than this, against the strongest, are rounding noise.
_RCOND = 1e-9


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


def sce(columns: Floats, targets: Floats, seed: int = 0, complexes: int = 4, shuffles: int = 400) -> Floats:
    """Shuffled complex evolution of the mean squared error, with no gradient.

    It searches whitened coordinates. There the error is the squared distance to one point plus a constant,
    so an evaluation costs one pass over the parameters, whatever the number of rows.
    """
    left, strengths, right = np.linalg.svd(columns, full_matrices=False)
    kept = strengths > _RCOND * strengths[0]
    if not kept.any():
        return np.zeros((columns.shape[1], targets.shape[1]))
    root_rows = np.sqrt(len(columns))
    moments = left[:, kept].T @ targets / root_rows
    squares = np.mean(targets**2, axis=0)
    found = [
        # No whitened coefficient can exceed the target's root mean square.
        evolve(np.ascontiguousarray(moment), square, 2 * np.sqrt(square), complexes, shuffles, seed + j)
        for j, (moment, square) in enumerate(zip(moments.T, squares, strict=True))
    ]
    return np.asarray((right[kept].T * root_rows / strengths[kept]) @ np.column_stack(found))
