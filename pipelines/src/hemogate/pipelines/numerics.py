"""Array types, and the one way in which sequential kernels are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F, *, nogil: bool = True) -> F:
    """Compile with numba on first use, and keep the machine code for later processes."""
    import numba

    return cast(F, numba.njit(cache=True, nogil=nogil)(function))


def brief_kernel(function: F) -> F:
    """A kernel that takes microseconds. It keeps the interpreter's lock, since a change of threads takes longer."""
    return kernel(function, nogil=False)


def rmse(predicted: Floats, actual: Floats) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))
