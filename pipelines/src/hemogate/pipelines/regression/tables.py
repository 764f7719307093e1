"""Reads from a user's table which patient each row is of, and which columns must not be inputs."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Floats, Ints
from hemogate.pipelines.study import require_columns


def patient_groups(table: pd.DataFrame, column: str | None, rows: Floats) -> Ints:
    """Each row's patient as a number, from `column` or else `patient_id`.

    Rows with no id count as one patient only if their values are identical.
    """
    column = column or ("patient_id" if "patient_id" in table else None)
    named = np.full(len(table), -1)
    if column:
        require_columns(table, [column])
        named = pd.factorize(table[column])[0]
    copies = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(rows), index=False))[0]
    return np.where(named < 0, len(table) + copies, named)


def headers_by_quantity(headers: Iterable[str], quantity_of: Callable[[str], str | None]) -> dict[str, str]:
    """The header that holds each quantity that `quantity_of` recognises."""
    found: dict[str, str] = {}
    for header in headers:
        if (name := quantity_of(header)) and found.setdefault(name, header) != header:
            raise UnusableInput(f"the columns {found[name]} and {header} both hold {name}; remove one")
    return found


def refuse_derived(header: str, column: Floats, target: Floats) -> None:
    """Refuse an input that is a monotonic function of the target, such as its logarithm or a cutoff on it."""
    known = ~np.isnan(column) & ~np.isnan(target)
    if len(np.unique(target[known])) < 20:
        return
    for signed in (column[known], -column[known]):
        steps = np.diff(signed[np.lexsort((signed, target[known]))])
        if (steps >= 0).all() and steps.any():
            raise UnusableInput(f"{header} is derived from the target, so it cannot be an input")
