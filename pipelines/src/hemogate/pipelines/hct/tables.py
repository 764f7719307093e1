"""Spectra, targets and groups out of the tables given to `hemogate fit hct`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hemogate.pipelines.hct.calibration import MAX_ABSORBANCE
from hemogate.pipelines.hct.columns import names_blood
from hemogate.pipelines.hct.grids import resampler
from hemogate.pipelines.hct.messages import MAX_CHANNELS, SPECTROMETER_NAME, model_name
from hemogate.pipelines.hct.training import MIN_GROUPS
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Floats, Ints
from hemogate.pipelines.study import StudyRequest, numeric_columns, require_columns

_WAVELENGTH = re.compile(r"\d+(\.\d+)?")
_GROUPINGS = ("patient_id", "treatment_id", "sample_id")
_LINES = ("line", "line_id", "device")


class Examples(NamedTuple):
    """Oldest first, or else in the table's order."""

    target_name: str
    grid_nm: Floats
    spectra: Floats
    target: Floats
    groups: Ints
    lines: Ints | None
    # Each example's row of the table, counted from 1.
    rows: Ints
    notes: list[str]


def spectra_of(table: pd.DataFrame, names: Sequence[str] | None = None) -> tuple[Floats, Floats]:
    """Ascending wavelengths, and the spectra with NaN where they are unreadable. Empty columns are left out."""
    if others := [name for name in names or () if not _WAVELENGTH.fullmatch(name)]:
        raise UnusableInput(f"features of hct are wavelengths in nm, and `{others[0]}` is not a wavelength")
    columns = sorted(names or (name for name in table.columns if _WAVELENGTH.fullmatch(str(name))), key=float)
    if not 2 <= len(columns) <= MAX_CHANNELS:
        raise UnusableInput(
            f"a spectrum is 2 to {MAX_CHANNELS:,} columns named by their wavelength in nm, "
            f"and the file has {len(columns):,}"
        )
    grid_nm, spectra = np.array(columns, dtype=float), numeric_columns(table, columns)
    if (twice := grid_nm[1:][np.diff(grid_nm) == 0]).size:
        raise UnusableInput(f"two columns are named {twice[0]:g} nm")
    spectra[~(np.abs(spectra) < MAX_ABSORBANCE)] = np.nan
    filled = ~np.isnan(spectra).all(axis=0)
    if filled.sum() < 2:
        raise UnusableInput("the wavelength columns hold no numbers")
    return grid_nm[filled], spectra[:, filled]


def spectra_on(grid_nm: Floats, table: pd.DataFrame) -> Floats:
    own_nm, spectra = spectra_of(table)
    if np.isin(grid_nm, own_nm).all():
        return spectra[:, np.isin(own_nm, grid_nm)]
    return resampler(own_nm, grid_nm)(spectra)


def examples_of(request: StudyRequest) -> Examples:
    table, notes = request.table, []
    name = request.target or _only_target(table)
    grid_nm, spectra = spectra_of(table, request.features)
    target = numeric_columns(table, [name])[:, 0]
    if _WAVELENGTH.fullmatch(name) or not np.isfinite(target).any():
        raise UnusableInput(f"the target `{name}` must be a column of reference values")
    # A channel that often fails would otherwise cost all those rows.
    sound = np.isnan(spectra).mean(axis=0) <= np.median(np.isnan(spectra).mean(axis=0)) + 0.1
    grid_nm, spectra = grid_nm[sound], spectra[:, sound]
    usable = np.isfinite(target) & ~np.isnan(spectra).any(axis=1)
    if not (usable.all() and sound.all()):
        notes.append(
            f"Left out for missing values: {(~usable).sum():,} rows and {(~sound).sum():,} wavelengths."
        )
    rows = np.flatnonzero(usable)
    if "measured_at" in table:
        times = pd.to_datetime(table["measured_at"].iloc[rows], errors="coerce", utc=True, format="ISO8601")
        rows = rows[times.rank(method="first", na_option="top").to_numpy().argsort()]
    table = table.iloc[rows]
    groups, grouped_by = _groups(table, request.group, target[rows])
    lines = next((pd.factorize(table[column])[0] for column in _LINES if column in table), None)
    notes.append(f"Folds keep together the rows that share {grouped_by}.")
    return Examples(name, grid_nm, spectra[rows], target[rows], groups, lines, rows + 1, notes)


def _only_target(table: pd.DataFrame) -> str:
    names = ["hct"] if "hct" in table else [name for name in table.columns if names_blood(str(name))]
    if len(names) != 1:
        raise UnusableInput("name the column of reference values with --target")
    return str(names[0])


def _groups(table: pd.DataFrame, group: str | None, target: Floats) -> tuple[Ints, str]:
    """Repeated scans of one sample share its reference, which groups them when no column does."""
    repeated = (
        name
        for name in _GROUPINGS
        if name in table and MIN_GROUPS <= table[name].nunique() < table[name].count()
    )
    by_reference = np.unique(target, return_inverse=True)[1]
    if (group := group or next(repeated, None)) is None:
        return by_reference, "a reference value (--group names a column instead)"
    require_columns(table, [group])
    codes = pd.factorize(table[group])[0]
    return np.where(codes < 0, len(table) + by_reference, codes), f"`{group}`"


def model_of(table: pd.DataFrame) -> str:
    """The model's name, from a `spectrometer` column if there is one."""
    types = table["spectrometer"].dropna().astype(str).unique() if "spectrometer" in table else []
    if len(types) > 1 or not all(re.match(SPECTROMETER_NAME, name) for name in types):
        raise UnusableInput("`spectrometer` must name one type, in up to 40 letters, digits, '.', '_' or '-'")
    return model_name(next(iter(types), None))
