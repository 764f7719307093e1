"""How the estimators read a DataFrame's cells, or a dict's values, and what they say of a wrong one."""

import warnings
from collections.abc import Iterable
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import Any

import pandas as pd

from hemogate.pipelines.analytes import ANALYTES as CATALOGUE
from hemogate.pipelines.cbc.messages import AGE_FIELDS
from hemogate.pipelines.numbers import read_number, split_bound
from hemogate.pipelines.numerics import Bools
from hemogate.pipelines.risk.weighting import ANALYTES

# A count with a wrong value under one of these names gets no score. The other values alone could look healthy.
CHECKED = (*ANALYTES, *AGE_FIELDS)


def number(value: Any) -> float | None:
    """None for what is missing or no number. A bound such as `<5` is its limit."""
    if isinstance(value, str):
        return read_number(split_bound(value)[1])
    return float(value) if isinstance(value, Real | Decimal) and isfinite(value) else None


def is_wrong(name: str, value: Any) -> bool:
    """Whether it is an impossible value of an analyte, or an age that cannot be read. Warns if so."""
    read = number(value)
    if name in AGE_FIELDS:
        wrong = bool(pd.notna(value) and str(value).strip()) if read is None else read < 0
        cause = "is not a number from 0 up"
    else:
        analyte = CATALOGUE[name]
        wrong = read is not None and not analyte.lowest <= read <= analyte.highest
        cause = f"is not possible in {analyte.unit}"
    if wrong:
        # The text leaves the value out, so that Python shows it once for a whole stream.
        warnings.warn(f"a count gets no score, since its {name} {cause}", stacklevel=2)
    return wrong


def wrong_cells(name: str, column: pd.Series) -> Bools:
    """`is_wrong` for a whole column."""
    suspects = column
    if name in CATALOGUE and pd.api.types.is_numeric_dtype(column):
        suspects = column[~column.between(CATALOGUE[name].lowest, CATALOGUE[name].highest)]
    wrong: Bools = column.isin([cell for cell in suspects.unique() if is_wrong(name, cell)]).to_numpy(bool)
    return wrong


def warn_of_coded_sex(sexes: Iterable[Any]) -> None:
    if any(number(sex) is not None for sex in sexes):
        warnings.warn("a sex that is coded as a number is taken as unknown: give F or M", stacklevel=2)
