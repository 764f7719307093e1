"""A table's counts as the score takes them, for `hemogate fit risk` and the estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hemogate.pipelines.analytes import ANALYTES as CATALOGUE
from hemogate.pipelines.cbc.groups import Patient
from hemogate.pipelines.cbc.messages import AGE_FIELDS
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numbers import split_bound
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.risk.positions import critical_weight
from hemogate.pipelines.risk.scales import Scales
from hemogate.pipelines.risk.statistics import SEXES, Counts, Weighed
from hemogate.pipelines.risk.weighting import ANALYTES
from hemogate.pipelines.study import column_numbers


@dataclass(frozen=True)
class CountTable:
    """A row per row of the table."""

    counts: Counts
    # Every analyte of a blood count that the table has, with NaN for what is missing or impossible.
    columns: dict[str, Floats]
    age_years: Floats
    # How many of its values are outside their ranges.
    out_of_range: Ints
    # The furthest weight of a critical value that is none of the score's analytes, or 0.
    other_critical: Floats

    def adults(self, min_age_years: float) -> Bools:
        """Which rows are of adults. A row with no age counts as an adult's."""
        return ~(self.age_years < min_age_years)

    def scores(self, weighed: Weighed, min_age_years: float) -> Floats:
        """The scores as a gateway publishes them, with NaN for a child and for a row with nothing to score."""
        own, other = weighed.scores, self.other_critical
        scores = np.where(np.abs(other) > np.nan_to_num(np.abs(own)), other, own)
        return np.where(self.adults(min_age_years), scores, np.nan)


def read_counts(table: pd.DataFrame, scales: Scales) -> CountTable:
    if repeated := sorted(set(table.columns[table.columns.duplicated()]) & set(CATALOGUE)):
        raise UnusableInput(f"there are two columns of {repeated[0]}")
    sent = {name: _possible(name, table[name]) for name in CATALOGUE if name in table}
    if sent.keys().isdisjoint(ANALYTES):
        raise UnusableInput(f"there is no column of a blood count, such as {', '.join(ANALYTES)}")
    absent = np.full(len(table), np.nan)
    columns = sent | _worked_out(sent, absent)
    patients, groups = _patients(table, scales)
    ages = np.array([patient.age_years for patient in patients], float)[groups]

    ranges = [scales.ranges.of(patient, sent) for patient in patients]
    out_of_range = np.zeros(len(table), np.int64)
    for name, values in sent.items():
        low, high = (
            np.array([each.get(name, (None, None)) for each in ranges], float).reshape(-1, 2)[groups].T
        )
        out_of_range += (values < low) | (values > high)

    critical, other = [scales.critical.of(patient) for patient in patients], np.zeros(len(table))
    for name in (name for name in columns if name not in ANALYTES):
        values = columns[name]
        for is_low in (True, False):
            limits = np.array([(each.low if is_low else each.high).get(name) for each in critical], float)[
                groups
            ]
            for i in np.flatnonzero(values < limits if is_low else values > limits):
                other[i] = max(other[i], critical_weight(values[i], limits[i], is_low), key=abs)

    counts = Counts(
        np.column_stack([columns.get(name, absent) for name in ANALYTES]),
        np.array([scales.of(patient) for patient in patients or [Patient()]]),
        groups,
        np.array([SEXES.index(patient.sex) for patient in patients], np.int64)[groups],
        (out_of_range == 0) & (other == 0),
    )
    return CountTable(counts, columns, ages, out_of_range, other)


def _possible(name: str, column: pd.Series) -> Floats:
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(object).map(
            lambda cell: split_bound(cell)[1] if isinstance(cell, str) else cell
        )
    values, analyte = column_numbers(column).to_numpy(), CATALOGUE[name]
    possible = (values >= analyte.lowest) & (values <= analyte.highest)
    if name in ANALYTES and possible.sum() < np.sum(~np.isnan(values)) / 2:
        raise UnusableInput(f"most {name} values are not possible in {analyte.unit}")
    return np.where(possible, values, np.nan)


def _worked_out(sent: dict[str, Floats], absent: Floats) -> dict[str, Floats]:
    """The cell counts, from their percentages in the rows that lack them."""
    counts = {}
    for cell in ("neut", "lymph", "gran"):
        own = sent.get(f"{cell}_abs", absent)
        if "wbc" in sent and f"{cell}_pct" in sent and np.isnan(own).any():
            # The gateway uses Python's `round`, which can differ from numpy's at a half.
            implied = [round(each, 3) for each in (sent["wbc"] * sent[f"{cell}_pct"] / 100).tolist()]
            counts[f"{cell}_abs"] = np.where(np.isnan(own), implied, own)
    return counts


def _patients(table: pd.DataFrame, scales: Scales) -> tuple[list[Patient], Ints]:
    """The distinct ages, sexes and wards, and each row's number among them."""
    columns = []
    ward = "ward" if "ward" in table else table.attrs.get("fields", {}).get("ward")
    for name in ("sex", ward, *AGE_FIELDS):
        cells = table.get(name, pd.Series(np.nan, table.index))
        if name in AGE_FIELDS:
            cells = column_numbers(cells).where(lambda ages: ages >= 0)
        columns.append(cells.astype(object).where(cells.notna(), None).tolist())
    numbers: dict[tuple[Any, ...], int] = {}
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in zip(*columns, strict=True)], np.int64)
    return [scales.patient(*key) for key in numbers], groups
