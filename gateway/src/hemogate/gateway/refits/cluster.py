"""Running a fit on a Dask cluster."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_CONNECT_SECONDS = 20


class ClusterUnavailable(ConnectionError):
    pass


def compute(fit: Callable[[], T], dask_scheduler: str | None) -> T:
    """Call `fit` here, or on a worker. There, its `joblib.Parallel` loops spread over all the workers."""
    if dask_scheduler is None:
        return fit()
    from distributed import Client
    from joblib import Parallel, delayed, parallel_config

    try:
        client = Client(dask_scheduler, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except OSError:
        raise ClusterUnavailable(f"no Dask scheduler answers at {dask_scheduler}") from None
    with client, parallel_config("dask", n_jobs=-1):
        outcome: T = Parallel()([delayed(fit)()])[0]
    return outcome
