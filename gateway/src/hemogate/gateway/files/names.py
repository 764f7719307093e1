"""What a header says: the contract's name for its column, and the unit."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from hemogate.gateway.analyzers.profile import GENERIC, Profile, Profiles
from hemogate.gateway.files.units import factor_of, is_quantity, looks_like_unit
from hemogate.pipelines.thyroid.analytes import analyte_named


def squash(text: str) -> str:
    """A name without its letter case, accents, spaces and punctuation."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if letter.isalnum() or letter in "%#&")


def _index(*sections: dict[str, list[str]]) -> dict[str, str]:
    return {
        squash(alias): name for section in sections for name in section for alias in (name, *section[name])
    }


def _codes_of(profile: Profile) -> dict[str, str]:
    """An analyzer profile's test codes. One that stands for a percentage and a count names the bare cell type."""
    return {
        squash(code): names[0] if len(names) == 1 else names[0].rpartition("_")[0]
        for code, names in profile.tests.items()
        if is_quantity(names[0])
    }


profiles_in = cache(Profiles)
_NAMES = tomllib.loads(files(__package__).joinpath("names.toml").read_text(encoding="utf-8"))
CELLS = tuple(_NAMES["cells"])
LISTING = _index(_NAMES["listing"])
_FIELDS = _index(_NAMES["fields"])
FIELDS = frozenset(_FIELDS.values())
_RANKS = {alias: rank for rank, alias in enumerate(_FIELDS)}
_QUANTITIES = _codes_of(profiles_in(None).named(GENERIC)) | _index(_NAMES["quantities"], _NAMES["cells"])

_PERCENT, _COUNT = "%|percentage|percent|perc|pct|relative|rel", "#|absolute|abs|number|num"
_WORDS = f"(?:{_PERCENT}|{_COUNT}|total|count|cnt|blood|serum|level|value|result|automated|auto|concentration|conc)*"
_QUANTITY = re.compile(f"({_WORDS}?)({'|'.join(sorted(_QUANTITIES, key=len, reverse=True))})({_WORDS})")
_BRACKETS = re.compile(r"\(((?:[^()]|\([^()]*\))*)\)|\[([^\]]*)\]")
_RANGE = re.compile(r"(?:ref\w*\W*)?[\d.,]+ ?[-–] ?[\d.,]+", re.IGNORECASE)
_WAVELENGTH = re.compile(r"(\d{3,5}(?:[.,]\d+)?|\d[.,]\d+e\+?0?[2-4]) ?(?:nm|\(nm\))?", re.IGNORECASE)
_MAX_LENGTH = 100


class Heading(NamedTuple):
    """`name` is a bare cell type such as `neut` if the header does not tell a percentage from a count."""

    name: str
    unit: str | None = None
    # Of two columns for one thing, the lower rank is read. The contract's own name has the lowest.
    rank: int = 0


def wavelength_of(header: str) -> str | None:
    """The header as a plain number, if it is one in the range of wavelengths."""
    found = _WAVELENGTH.fullmatch(unicodedata.normalize("NFKC", header).strip())
    if found is None:
        return None
    number = found[1].replace(",", ".")
    return f"{float(number):.10g}" if "e" in number.lower() else number


@lru_cache(maxsize=4096)
def read_heading(header: str) -> Heading | None:
    if len(header) > _MAX_LENGTH or re.fullmatch(r"[\d.,\s]*", header):
        return None
    header = header.strip().replace("（", "(").replace("）", ")")
    outside = _BRACKETS.sub(" ", header).strip()
    remarks = [(round_ or square).strip() for round_, square in _BRACKETS.findall(header)]
    for key in (squash(header), squash(outside)):
        if key in _FIELDS:
            return Heading(_FIELDS[key], None, _RANKS[key])
    # The name is the longest start of the header that is one, and the rest has to be a unit.
    ends = [gap.start() for gap in re.finditer(r"[\s_,:./-]|(?<=[%#])|$", outside)]
    for end in reversed(ends):
        if name := _quantity(outside[:end]):
            rest = re.sub(r"^[\s_,:.-]*(in[ _])?", "", outside[end:])
            found = _qualified(name, rest, remarks)
            return found and found._replace(rank=int(squash(outside[:end]) != squash(found.name)))
    return None


def with_unit(name: str, unit: str | None) -> Heading:
    """A bare cell type takes the form that its unit belongs to."""
    if unit and name in CELLS:
        name = next((form for form in (f"{name}_pct", f"{name}_abs") if factor_of(form, unit)), name)
    return Heading(name, unit)


def resembles_analyte(header: str) -> bool:
    """Whether it has an analyte's name in it, or a unit."""
    header = header[:_MAX_LENGTH]
    words = re.split(r"[\W_]+", header.lower())
    units = (round_ or square for round_, square in _BRACKETS.findall(header))
    return (
        any(map(_quantity, words))
        or any(map(looks_like_unit, units))
        or bool(re.search(r"[%#]|_pct$|_abs$", header))
    )


def _quantity(text: str) -> str | None:
    if not (found := _QUANTITY.fullmatch(squash(text))):
        return None if "(" in text else analyte_named(text)
    name, words = _QUANTITIES[found[2]], found[1] + found[3]
    percent = re.search(_PERCENT, words)
    if name in CELLS:
        return f"{name}_pct" if percent else f"{name}_abs" if re.search(_COUNT, words) else name
    # "Hb%" is a customary name for hemoglobin, but "PLT%" is no platelet count.
    return None if percent and name != "hgb" and not factor_of(name, "%") else name


def _qualified(name: str, rest: str, remarks: list[str]) -> Heading | None:
    """The heading, given what follows the name and what stands in brackets."""
    unit = None
    for text in filter(None, (rest, *remarks)):
        if factor_of(with_unit(name, text).name, text):
            # Of two units, the first is the header's own, and the second is from a row below it.
            unit = unit if unit and factor_of(with_unit(name, unit).name, unit) else text
        elif (again := _quantity(text) or _quantity(f"{name} {text}")) and again.startswith(name):
            name = again
        elif name == "rdw" and factor_of("rdw_sd", text):
            name, unit = "rdw_sd", text
        elif looks_like_unit(text):
            unit = unit or text
        elif not _RANGE.fullmatch(text):
            # Another measurement, such as WBC-D or Hb (urine).
            return None
    return with_unit(name, unit)
