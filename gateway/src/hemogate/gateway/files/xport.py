"""A SAS transport file, as the CDC publishes NHANES, as a grid of cells."""

import struct
import warnings
from collections.abc import Iterator
from math import isnan

from hemogate.gateway.files.numbers import spell
from hemogate.gateway.files.source import Source
from hemogate.pipelines.messages import UnusableInput

_SEXES = {"1": "M", "2": "F"}


def read_rows(source: Source) -> Iterator[tuple[int, list[str]]]:
    """The names, and then each record with its number."""
    import pandas as pd

    try:
        with source.open() as file, warnings.catch_warnings(action="error", category=UserWarning):
            reader = pd.read_sas(file, format="xport", encoding="cp1252", chunksize=2000)
    except (ValueError, KeyError, IndexError, struct.error, UserWarning):
        raise UnusableInput(f"{source.name} is a damaged or incomplete SAS transport file") from None
    names = list(reader.columns)
    yield 0, names
    with source.open() as file:
        for chunk in pd.read_sas(file, format="xport", encoding="cp1252", chunksize=2000):
            columns = {name: [_text(value) for value in chunk[name].tolist()] for name in names}
            if "RIAGENDR" in columns:
                columns["RIAGENDR"] = [_SEXES.get(code, "") for code in columns["RIAGENDR"]]
            yield from enumerate(map(list, zip(*columns.values(), strict=True)), chunk.index[0] + 1)


def _text(value: float | str) -> str:
    if isinstance(value, str):
        return value
    # pandas decodes the format's zero as 5.4e-79.
    return "" if isnan(value) else "0" if abs(value) < 1e-78 else spell(value)
