"""What a header says: the standard name of its column, and the unit."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

from hemogate.gateway.analyzers.profile import GENERIC, Profiles
from hemogate.gateway.analyzers.times import YEARS_IN
from hemogate.gateway.files.numbers import is_missing, is_number
from hemogate.pipelines.analytes import CATALOGUE, OTHER_FLUID_LOINC, chemistry_named, unit_factor
from hemogate.pipelines.cbc.extras import counts_abnormal_cells, usual_extra


def words_of(text: str) -> str:
    """Without letter case and accents, and with a space for punctuation."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return re.sub(r"(?:[^\w%#&]|_)+", " ", letters).strip()


@lru_cache(maxsize=4096)
def squash(text: str) -> str:
    return words_of(text).replace(" ", "")


def is_quantity(name: str) -> bool:
    """Whether it names an analyte, or a cell type such as `neut` that may be a percentage or a count."""
    return name in CATALOGUE or f"{name}_pct" in CATALOGUE


def _index(section: dict[str, list[str]]) -> dict[str, str]:
    return {squash(alias): name for name, aliases in section.items() for alias in (name, *aliases)}


profiles_in = cache(Profiles)
GENERIC_PROFILE = profiles_in(None).named(GENERIC)
_NAMES = tomllib.loads(files(__package__).joinpath("names.toml").read_text(encoding="utf-8"))
CELLS = tuple(_NAMES["cells"])
LISTING = _index(_NAMES["listing"])
WORDS = {name: re.compile(pattern) for name, pattern in _NAMES["words"].items()}
_EXTRAS = _index(_NAMES["extras"])
_FIELDS = _index(_NAMES["fields"])
FIELDS = frozenset(_FIELDS.values())
_RANKS = {alias: rank for rank, alias in enumerate(_FIELDS)}
# A test code that stands for a percentage and for a count names the bare cell type.
_QUANTITIES = {
    squash(code): names[0] if len(names) == 1 else names[0].rpartition("_")[0]
    for code, names in GENERIC_PROFILE.tests.items()
    if is_quantity(names[0])
} | _index(_NAMES["quantities"] | _NAMES["cells"])

_PERCENT = "%|percentage|percent|pourcentage|perc|pct|relative|rel|百分比|百分数|百分率|比率|比例"
_COUNT = "#|absolute|absolues?|absolus?|abs|number|nombre|num|no|绝对值|绝对数|计数|数目|总数|数"
_WORDS = (
    f"(?:{_PERCENT}|{_COUNT}|total|count|cnt|blood|serum|level|value|valeur|result|automated|auto|concentration|conc"
    "|polynucleaires|poly|pn|浓度|测定)*"
)
_QUANTITY = re.compile(f"({_WORDS}?)({'|'.join(sorted(_QUANTITIES, key=len, reverse=True))})({_WORDS})")
_BRACKETS = re.compile(r"\(((?:[^()]|\([^()]*\))*)\)|\[([^\]]*)\]")
_RANGE = re.compile(r"(?:ref\w*\W*)?[\d.,]+ ?[-–] ?[\d.,]+", re.IGNORECASE)
_WAVELENGTH = re.compile(r"(\d{3,5}(?:[.,]\d+)?|\d[.,]\d+e\+?0?[2-4]) ?(?:nm|\(nm\))?", re.IGNORECASE)
_UNIT = re.compile(
    r".*(?:[%‰]|/ ?(?:\d*[dmµμucnp\ufffd?]?l|mm\S+|cu ?mm|cmm|100\w*)|10[\^*e³⁶⁹¹].*)|f?mol|[fmnpµu]?[gl]|lakhs?",
    re.IGNORECASE,
)
# Sysmex exports hold whole numbers of tenths: PDW(10^(-1)fL).
SCALE = re.compile(r"10\^\((-\d)\)")
# A unit as a variable's name can hold it: g_dl, gdl, x10_9_l, 10e3_ul, per_ul.
_IN_A_NAME = re.compile(r"(?:x?10[e_.]?(\d+)|([a-z]+?))[_. ]*(?:per_)?([dunpm]?l|mm3)")
_MAX_LENGTH = 100
MIN_WAVELENGTHS = 3


class Heading(NamedTuple):
    """`name` is a bare cell type such as `neut` if the header does not tell a percentage from a count."""

    name: str
    unit: str | None = None
    # Of two columns for one thing, the lower rank is read. The standard name has the lowest.
    rank: int = 0


def wavelength_of(header: str) -> str | None:
    """The header as a plain number, if it is one in the range of wavelengths."""
    if not (found := _WAVELENGTH.fullmatch(unicodedata.normalize("NFKC", header).strip())):
        return None
    number = found[1].replace(",", ".")
    return f"{float(number):.10g}" if "e" in number.lower() else number


@lru_cache(maxsize=4096)
def read_heading(header: str) -> Heading | None:
    if len(header) > _MAX_LENGTH or re.fullmatch(r"[\d.,\s]*", header):
        return None
    # Written as an alias, the French HBG would also match the start of "Hb g/dL".
    header = re.sub(r"(?i)\bhbg\b", "HGB", header.strip().replace("（", "(").replace("）", ")"))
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
            # A LOINC code for moles per volume states a unit.
            implied = test.unit if (test := chemistry_named(outside[:end])) else ""
            found = _qualified(name, [rest, *remarks], implied or None)
            return found and found._replace(rank=int(squash(outside[:end]) != squash(found.name)))
    return None


def known_names(cells: list[str]) -> int:
    """How many cells are names that hemogate knows, if the row may be a header."""
    filled = [cell for cell in cells if not is_missing(cell)]
    bands = [float(band) for cell in filled if (band := wavelength_of(cell))]
    steps = {after > before for before, after in pairwise(bands)}
    words = [cell for cell in filled if not is_number(cell)]
    names = sum(bool(read_heading(cell)) or squash(cell) in LISTING for cell in words)
    if len(bands) >= MIN_WAVELENGTHS and len(steps) == 1 and 2 * len(bands) > len(filled):
        names += len(bands)
    return names if names > len(filled) - len(words) else 0


def count_analytes(cells: Iterable[str]) -> int:
    return sum(bool(heading and is_quantity(heading.name)) for heading in map(read_heading, cells))


def is_always_judged(header: str) -> bool:
    """Whether it names abnormal cells or a manual count, which are checked even beside a complete count."""
    rest, is_manual = WORDS["manual"].subn("", words := words_of(header))
    abnormal = counts_abnormal_cells(header) or re.match(r"(aly|lic)\b", words)
    return bool(abnormal or (is_manual and count_analytes([rest, *rest.split()])))


def looks_like_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(text.strip()))


@lru_cache(maxsize=1024)
def factor_of(name: str, unit: str) -> float | None:
    """What to multiply by to reach the standard unit; None if the quantity has no such unit."""
    unit = unit.strip().lower().replace("é", "e").replace("milliers", "10^3")
    if name not in CATALOGUE:
        return YEARS_IN.get(unit.rstrip(".")) if name == "age_years" else None
    # A wrong encoding turns µ into ? or U+FFFD. Sysmex XS exports have "10/uL%" for some counts.
    unit = re.sub(r"/[\ufffd?u]l%?$", "/ul", unit)
    if found := _IN_A_NAME.fullmatch(unit):
        amount = f"10^{found[1]}" if found[1] else found[2].removesuffix("per")
        return unit_factor(name, unit) or unit_factor(name, f"{amount}/{found[3]}")
    return unit_factor(name, unit)


def with_unit(name: str, unit: str | None) -> Heading:
    """A bare cell type takes the form that its unit belongs to."""
    if unit and name in CELLS:
        name = next((form for form in (f"{name}_pct", f"{name}_abs") if factor_of(form, unit)), name)
    return Heading(name, unit)


def is_extra(name: str, unit: str | None = None) -> bool:
    """Whether it names a test that is passed on with the result, and may have this unit."""
    return usual_extra(name, SCALE.sub("", unit or "")) == name


def _quantity(text: str) -> str | None:
    # Chinese headers mix in the English abbreviations, as in 平均RBC体积.
    key = squash(text) if text.isascii() else re.sub("(?<=平均)rbc|rbc(?=平均|分布)", "红细胞", squash(text))
    key = re.sub("(?<=meancell)(ha?emoglobin|hgb)", "hb", key.replace("meancorpuscular", "meancell"))
    if not (found := _QUANTITY.fullmatch(key)):
        test = None if "(" in text else chemistry_named(text)
        extras = (usual_extra(code, "") for code in (text, text.rstrip("% "), _EXTRAS.get(key, "")))
        return test.name if test else next(filter(None, extras), None)
    name, words = _QUANTITIES[found[2]], found[1] + found[3]
    percent = re.search(_PERCENT, words)
    if name in CELLS:
        return f"{name}_pct" if percent else f"{name}_abs" if re.search(_COUNT, words) else name
    # "Hb%" is a customary name for hemoglobin, but "PLT%" is no platelet count.
    return None if percent and name != "hgb" and not factor_of(name, "%") else name


def _fits(name: str, unit: str) -> bool:
    return bool(factor_of(with_unit(name, unit).name, unit)) or is_extra(name, unit)


def _qualified(name: str, remarks: list[str], implied: str | None) -> Heading | None:
    """The heading, given what follows the name and what stands in brackets."""
    unit = None
    for text in filter(None, remarks):
        if _fits(name, text):
            # Of two units, the first is the header's own, and the second is from a row below it.
            unit = unit if unit and _fits(name, unit) else text
        elif (again := _quantity(text) or _quantity(f"{name} {text}")) and again.startswith(name):
            name = again
        elif name == "rdw" and factor_of("rdw_sd", text):
            name, unit = "rdw_sd", text
        elif looks_like_unit(text):
            unit = unit or text
        elif text in OTHER_FLUID_LOINC or not _RANGE.fullmatch(text):
            # Another measurement, such as WBC-D or Hb (urine).
            return None
    return None if is_extra(name) and not is_extra(name, unit) else with_unit(name, unit or implied)
