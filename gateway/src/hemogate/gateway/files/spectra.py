"""A spectrometer's own export, which has a row per wavelength, as a `spectrum` message."""

import re
from collections.abc import Collection
from contextlib import ExitStack
from itertools import chain, islice, pairwise, takewhile, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from hemogate.gateway.files.dates import read_unordered
from hemogate.gateway.files.delimited import Delimited
from hemogate.gateway.files.names import MIN_WAVELENGTHS, count_analytes, read_heading, wavelength_of
from hemogate.gateway.files.numbers import Numbers, is_number
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.pictures import is_picture
from hemogate.gateway.files.source import Source, files_in
from hemogate.gateway.files.table import Grid, top_rows
from hemogate.pipelines.hct.messages import MAX_CHANNELS
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Floats

SPECTROMETER = re.compile(r"(?i)wave|\bnm\b|_nm|spectr|lambda|λ|longueur|wellenl|波长")
# Ocean Optics writes "Date: Sat Mar 14 08:15:00 CET 2026". Few of its names for zones are unambiguous.
_DATE = re.compile(r"Date: *(\w{3} \w{3} \d\d [\d:]{8}) (?:(GMT|UTC)|\S+) (\d{4})")
# One part of the light in ten billion, which is beyond any spectrometer.
_HIGHEST_ABSORBANCE = 10


def _is_band(cells: list[str]) -> bool:
    grouped = re.fullmatch(r"\s*\d\d?\W\d{3}[.,]\d+\s*", cells[0])
    return len(cells) > 1 and is_number(cells[0]) and bool(grouped or wavelength_of(cells[0]))


def is_spectrum(top: Collection[list[str]]) -> bool:
    """Whether ordered wavelengths run down the first column, alone or below a spectrometer's words."""
    above, rows = list(takewhile(lambda row: not _is_band(row), top)), list(filter(_is_band, top))[:10]
    bands = (float(nm) for row in rows if (nm := wavelength_of(row[0])))
    steps = {after > before for before, after in pairwise(bands)}
    if len(rows) < MIN_WAVELENGTHS or len(steps) > 1 or count_analytes(chain(*above)):
        return False
    # A table's ids may look like wavelengths.
    of_ids = above and (read_heading(above[-1][0]) or any(map(wavelength_of, above[-1][2:])))
    return bool(SPECTROMETER.search(" ".join(chain(*above))) and not of_ids) if above else len(rows[0]) <= 3


def read_folder(folder: Path, options: ReadOptions, stack: ExitStack) -> list[tuple[None, Any]]:
    """Each text file's spectrum, or why it is refused. Beside spectra, the other files are named."""
    read: dict[str, dict[str, Any] | str] = {}
    for name, path in (files := files_in(folder)).items():
        try:
            grid = Delimited(Source(path, options.encoding, stack)) if not is_picture(path) else None
            if grid and is_spectrum(top_rows(grid).values()):
                read[name] = read_spectrum(name, grid, options)
        except UnusableInput as error:
            read[name] = f"{name}: {error}"
    if not any(isinstance(found, dict) for found in read.values()):
        return []
    if others := ", ".join(name for name in files if name not in read):
        options.note(f"these files hold no spectrum: {others}")
    return [(None, found) for found in read.values()]


def read_spectrum(name: str, grid: Grid, options: ReadOptions) -> dict[str, Any]:
    """Each file is a treatment of its own, named as the file is."""
    rows = list(islice(filter(_is_band, (cells for _, cells in grid())), MAX_CHANNELS + 1))
    if len(rows) > MAX_CHANNELS or len({row[0] for row in rows}) < len(rows):
        raise UnusableInput(f"a spectrum has one row per wavelength, and a limit of {MAX_CHANNELS:,} of them")
    above = list(takewhile(lambda row: not _is_band(row), top_rows(grid).values()))
    # A mark in a wavelength is taken as the file's decimal mark.
    mark = options.decimal or "".join(re.findall("[.,]", rows[0][0] + rows[1][0]))[-1:] or None
    numbers = Numbers(chain(*rows), lambda: (), mark, semicolons=True)
    values = [np.array(numbers.read_all(cells), float) for cells in zip_longest(*rows, fillvalue="")]
    titles = map(" ".join, zip_longest(*above[-2:], [""] * len(rows[0]), fillvalue=""))
    columns = [column for column in zip(titles, values, strict=False) if np.nan_to_num(column[1]).any()]
    fields = {"sample_id": name[-200:], "treatment_id": name[-200:], "wavelengths_nm": values[0].tolist()}
    if found := _DATE.search(" ".join(chain(*above))):
        fields["measured_at"] = read_unordered(f"{found[1]} {found[3]} {found[2] or ''}")
    with np.errstate(all="ignore"):
        return fields | {"absorbance": _absorbance(columns[1:]).round(9).tolist()}


def _absorbance(columns: list[tuple[str, Floats]]) -> Any:
    """From the absorbance, the transmittance or reflectance, or the counts of sample, dark and reference."""

    def titled(pattern: str) -> list[Floats]:
        return [values for title, values in columns if re.search(pattern, title.lower())]

    if len(found := titled(r"\babs")) == 1:
        return _as_it_stands(found[0])
    if len(found := titled("transm|reflect|%")) == 1:
        return -np.log10(found[0] / (100 if titled("%") or np.nanmedian(found[0]) > 1.5 else 1))
    if len(sample := titled("sample")) == len(reference := titled(r"\bref")) == 1:
        dark = next(iter(titled("dark")), 0)
        return np.log10((reference[0] - dark).clip(0)) - np.log10((sample[0] - dark).clip(0))
    if len(columns) == 1 and not titled("counts"):
        return _as_it_stands(columns[0][1])
    raise UnusableInput(
        "there is a row per wavelength, but no single column of absorbance, transmittance or reflectance, "
        "nor counts with their reference; save one spectrum a file"
    )


def _as_it_stands(absorbance: Floats) -> Floats:
    if (largest := np.abs(absorbance[np.isfinite(absorbance)]).max(initial=0)) > _HIGHEST_ABSORBANCE:
        raise UnusableInput(
            f"its values reach {largest:g}, and no absorbance is over {_HIGHEST_ABSORBANCE}. They may be raw "
            "counts or percent; export the spectrum in absorbance mode"
        )
    return absorbance
