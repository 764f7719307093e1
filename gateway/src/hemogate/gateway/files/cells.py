"""One cell's meaning: an id, a specimen type, an age, or an analyte's value."""

import re
from functools import lru_cache
from typing import NamedTuple

from hemogate.gateway.files.columns import Column
from hemogate.gateway.files.names import GENERIC_PROFILE, SCALE, WORDS, factor_of, words_of
from hemogate.gateway.files.numbers import Numbers, is_missing
from hemogate.pipelines.ages import JUST_BORN
from hemogate.pipelines.analytes import ANALYTES, CATALOGUE
from hemogate.pipelines.numbers import split_bound

# A column has few distinct cells, so this is most of the reader's speed.
cached_by_cell = lru_cache(maxsize=5000)

_TRUTHS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
# A number, then perhaps a unit, and letters for high and low (which decide nothing) or a star for doubtful.
_ANNOTATED = re.compile(
    r"(?P<before>[*↑↓]|[HL]{1,2} )? *(?P<bound>[<>≤≥]=?)? *"
    r"(?P<number>[\d.,．]+(?:[ \xa0\u202f']\d{3}(?![\d/]))*(?:[eE][+-]\d+(?!/))?)"
    r"\s*(?P<unit>.*?)\s*(?P<after>[*↑↓!]+|(?<![/\w%])\(?(?:[HL]{1,2}|N|High|Low)\)?|(?<=\d)[HL])?"
)
_AGE_PART = re.compile(r"([\d.,]+)\s*([^\W\d]*)\.?\s*")


class MarkedValue(NamedTuple):
    """A value that needs more than a number: a mask, a unit for the pipeline to judge, or a mark of doubt."""

    value: float | str
    unit: str | None = None
    doubtful: bool = False


def read_id(cell: str) -> str | None:
    """An id, without the ="007" that protects it from a spreadsheet, or the 7.0 that a data frame makes of it."""
    if (text := cell.strip()).isdigit():
        return text
    if wrapped := re.fullmatch(r'="(.*)"|(\d+)\.0', text):
        text = wrapped[2] or wrapped[1]
    return None if is_missing(text) else text


@cached_by_cell
def read_specimen(cell: str) -> str | None:
    """`control`, `blank`, `blood` or `other fluid`; None for a word that is not known."""
    words, known = words_of(cell[:200]), GENERIC_PROFILE.words
    if known.other_fluid.search(words):
        return "other fluid"
    materials = (kind for kind in ("control", "blank") if getattr(known, kind).fullmatch(words))
    return next(materials, "blood" if known.blood.search(words) else None)


def read_truth(cell: str) -> bool | None:
    return _TRUTHS.get(cell.strip().lower())


def read_age(cell: str, column: Column, numbers: Numbers) -> float | None:
    """Years, from such as 54, 054Y, 3 months, 1y 6m and 90+."""
    text = cell.strip().lstrip(">≥= ").rstrip("+")
    if not text or len(text) > 40 or _AGE_PART.sub("", text):
        return None
    years = 0.0
    for count, unit in _AGE_PART.findall(text):
        number, factor = numbers.read(count), factor_of("age_years", unit) if unit else column.factor
        if number is None or factor is None:
            return None
        years += number * factor
    return round(years, 6) or JUST_BORN * ((factor or 1) < 1 / 20)


def read_value(cell: str, column: Column, numbers: Numbers) -> float | MarkedValue | None:
    """None if the cell is empty. A blood count's analyte is converted to its standard unit; other tests are not."""
    if is_missing(cell):
        return None
    text, unit, factor, starred = cell.strip()[:200], column.unit, column.factor, False
    if (number := numbers.read(text)) is None and (parts := _ANNOTATED.fullmatch(text)):
        unit, starred = parts["unit"] or unit, "*" in f"{parts['before']}{parts['after']}"
        if parts["unit"] and column.name in CATALOGUE:
            factor = factor_of(column.name, parts["unit"]) or 0
        if (number := numbers.read(parts["number"]) if factor else None) is not None and parts["bound"]:
            return MarkedValue(f"{'<' if parts['bound'][0] in '<≤' else '>'}{number:g}", unit)
    if number is None:
        return MarkedValue(text)
    if (analyte := ANALYTES.get(column.name)) is None:
        if scaled := SCALE.match(unit or ""):
            number, unit = round(number * 10 ** int(scaled[1]), 6), scaled.string[scaled.end() :]
        return MarkedValue(number, unit, starred)
    value = round(number * factor, 6)
    if column.doubtful and unit == column.unit and analyte.lowest <= value <= analyte.highest:
        return MarkedValue(number, "not stated" if unit is None else f"not {unit}")
    return MarkedValue(value, None, True) if starred else value


def read_range(cell: str, value: str, column: Column) -> str:
    """A reference range as it is written. If it names no unit, it has that of the value beside it."""
    parts = _ANNOTATED.fullmatch(value.strip()[:200])
    return with_own_unit(cell.strip(" ()[]")[:100], (parts and parts["unit"]) or column.unit or "")[:200]


def with_bound(cell: str, comparator: str) -> str:
    """The cell with < or > before it, if that is what the comparator says."""
    found = WORDS["bound"].fullmatch(comparator.strip().lower())
    if not found or is_missing(cell) or split_bound(cell)[0]:
        return cell
    return ("<" if found["below"] else ">") + cell.strip()


def with_own_unit(cell: str, unit: str) -> str:
    """The cell with the unit after its number. A letter for high or low stays last."""
    number = cell.strip().rstrip("HL*↑↓ ")
    if not number[-1:].isdigit() or is_missing(unit):
        return cell
    return f"{number} {unit.strip()} {cell.strip()[len(number) :].strip()}".rstrip()
