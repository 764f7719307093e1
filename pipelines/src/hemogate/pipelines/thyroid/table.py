"""A user's table as the inputs and the target of a thyroid fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hemogate.pipelines.analytes import CHEMISTRY, chemistry_named, unit_factor
from hemogate.pipelines.headers import name_and_unit
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numbers import read_result
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.regression.inputs import USUAL_SHARE
from hemogate.pipelines.regression.tables import headers_by_quantity, refuse_derived
from hemogate.pipelines.study import require_columns
from hemogate.pipelines.thyroid.messages import is_female
from hemogate.pipelines.thyroid.refit import INPUTS


def quantity_of(header: str) -> str:
    test = chemistry_named(header)
    return test.name if test else {"gender": "sex"}.get(header.lower(), header)


class ChemistryTable:
    """Columns by quantity, whatever their headers' spelling, with tests in conventional units."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table

    def header(self, name: str) -> str | None:
        return headers_by_quantity(
            self._table.columns, lambda each: name if quantity_of(each) == name else None
        ).get(name)

    def factor(self, name: str) -> float:
        """From the unit in a test's header to its conventional one."""
        test = chemistry_named(self.header(name) or name)
        factor = unit_factor(*test) if test and test.unit else 1
        if factor is None:
            raise UnusableInput(
                f"{self.header(name)} has an unknown unit; use {', '.join(CHEMISTRY[name].factors)}"
            )
        return factor

    def numbers(self, name: str) -> Floats:
        """NaN for what is empty, masked or other text."""
        header = self.header(name) or name
        require_columns(self._table, [header])
        cells = self._table[header]
        if not pd.api.types.is_numeric_dtype(cells):
            read = _sex if name == "sex" else _result
            cells = cells.map({cell: read(cell) for cell in cells.dropna().unique()})
        values: Floats = cells.to_numpy(float, na_value=np.nan) * self.factor(name)
        return np.where(np.isfinite(values), values, np.nan)

    def matrix(self, names: Sequence[str]) -> Floats:
        return np.column_stack([self.numbers(name) for name in names])

    def why_not_deployable(self, name: str) -> str | None:
        """Why a gateway could not match this column with the values in its messages."""
        if name not in (*INPUTS, "tsh"):
            return f"`chemistry` messages do not hold {name}"
        if name == "sex" and pd.api.types.is_numeric_dtype(self._table[self.header(name)]):
            return "sex is coded in numbers; write F and M"
        if name in CHEMISTRY:
            analyte, values = CHEMISTRY[name], self.numbers(name)
            if np.mean((values < analyte.lowest) | (values > analyte.highest)) > 0.01:
                return f"{name} is not in {analyte.unit}; put its unit in the header, as in `ft4 (pmol/L)`"
        return None


def _sex(cell: object) -> float:
    return np.nan if (female := is_female(str(cell))) is None else female


def _result(cell: object) -> float:
    reading = read_result(str(cell))
    return reading.likely if reading else np.nan


class Choice(NamedTuple):
    target: str
    inputs: list[str]


def choose_columns(table: ChemistryTable, target: str | None, features: Sequence[str] | None) -> Choice:
    """By default TSH, from each other test that most rows have, and age and sex."""
    target = quantity_of(target or "tsh")
    values = table.numbers(target)
    known = ~np.isnan(values)
    if len(np.unique(values[known])) < 3:
        raise UnusableInput(
            f"{target} holds no measured values. The target is a number such as TSH: "
            "a status follows from TSH and free T4 by their ranges, and `hemogate score` gives it"
        )
    if features:
        inputs = list(dict.fromkeys(map(quantity_of, features)))
    else:
        present = [name for name in INPUTS if name != target and table.header(name)]
        inputs = [name for name in present if np.mean(~np.isnan(table.numbers(name)[known])) >= USUAL_SHARE]
        if not CHEMISTRY.keys() & inputs:
            raise UnusableInput(
                f"most rows hold none of {', '.join(INPUTS[:-2])}; name the inputs with --features"
            )
    for name in inputs:
        if name == target or (target in name_and_unit(name)[0].split("_") and name not in CHEMISTRY):
            raise UnusableInput(f"{name} is the target or is derived from it, so it cannot be an input")
        refuse_derived(name, table.numbers(name), values)
    return Choice(target, inputs)
