"""Tests that come with a count and are none of its analytes: which are passed on, and which need a person.

An absent analyte reads as not ordered. One that came under an unknown name must therefore not pass unseen.
"""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from hemogate.pipelines.analytes import ANALYTES, unit_factor
from hemogate.pipelines.cbc.messages import Cbc, Extra
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.numbers import read_number, read_result
from hemogate.pipelines.units import plain_unit

# Each usual extra: the analytes whose units it may have, and the other names and LOINC codes that it comes under.
_USUAL = {
    "pdw": ("mpv rdw", "PDWa PDWs PDW-SD @PDW V_PDW 32207-3 51631-0"),
    "pdw_cv": ("rdw", "PDWc PDWR PDW%"),
    "pct": ("hct", "@PCT V_PCT THT Plateletcrit 51637-7"),
    "p_lcr": ("hct", "V_P_LCR LPCR 48386-7"),
    "p_lcc": ("plt", "V_P_LCC"),
    "ipf": ("hct", "IPF% 71693-6"),
    "ipf_abs": ("plt", "IPF#"),
    "ret_he": ("mch", "CHr RHE MCHr 71694-4"),
    "rbc_he": ("mch", ""),
    "delta_he": ("mch", ""),
    "irf": ("hct", "IRF% 33516-6"),
    "lfr": ("hct", ""),
    "mfr": ("hct", ""),
    "hfr": ("hct", ""),
    "mrv": ("mcv", ""),
    "hypo_he": ("hct", ""),
    "hyper_he": ("hct", ""),
    "micro_pct": ("hct", "MicroR Micro% MIC%"),
    "micro_abs": ("rbc", "Micro#"),
    "macro_pct": ("hct", "MacroR Macro% MAC%"),
    "macro_abs": ("rbc", "Macro#"),
    "lic_pct": ("hct", "LIC% *LIC%"),
    "lic_abs": ("wbc", "LIC# *LIC#"),
    "aly_pct": ("hct", "ALY% *ALY%"),
    "aly_abs": ("wbc", "ALY# *ALY#"),
    "mdw": ("mcv", ""),
    "nlr": ("hct", ""),
    "plr": ("hct", ""),
}
# Analyzers find a few atypical lymphocytes and large immature cells in normal blood.
# Each has the analyte whose unit it shares, and the most that passes.
_FEW_ARE_NORMAL = {
    "aly_pct": ("lymph_pct", 5.0),
    "aly_abs": ("lymph_abs", 0.5),
    "lic_pct": ("lymph_pct", 3.0),
    "lic_abs": ("lymph_abs", 0.3),
}
# Units that only an extra has.
_OWN_UNITS = {("pct", "ml/l"), ("pdw", "10(gsd)"), ("pdw", "gsd")}
# The units of chemistry, sedimentation and clotting times, which no analyte of a count has.
_OTHER_QUANTITY = re.compile(r"([munp]g|[unp]mol|[mu]?i?u|[un]kat|meq)/\w+|mm/\w+|s|sec|min")
# What normal blood has none of, or what a smear has to confirm, in a name whose words are parted by spaces.
_ABNORMAL_CELLS = re.compile(
    r"""(?ix) blast | m[yi][eé]lo[cz][iy]t | ^\W*(meta|myelo|promyelo)\W*($|pct|abs|\() | pro\W?(lympho|mono)[cz]
    | ^\W*(bands?|stabs?)\b | \bband\W*(form|neut|cell) | stabkern | plasma\W*(cell|cyt|zell) | atypical\W*cell
    | (atyp|abn|react|variant)\w*\W*lym | \blym\w*\W*(atyp|abn|react|variant)
    | (hairy|smudge|sickle|lymphoma|s[eé]zary)\W*cell | schi[sz]to[cz] | clump | malaria
    | 原始细胞 | 幼粒细胞 | 异[型常]淋巴 | 浆细胞 | 杆状核"""
)
_NONE_SEEN = re.compile(
    r"(?i)\s*(0*[.,]?0+ ?%?|-|n|no|false|nil|absent|neg\w*|no(ne|t)( seen| detected| present)?)\s*"
)
_ESTIMATED = re.compile(r"(?i)platelet|plt|thrombo[cz]|wbc|leu[ck]o")
_NOT_NORMAL = re.compile(r"(?i)(de|in)creas|reduc|inadequate|\b(low|high)\b")
_WORD = re.compile(r"[^\W\d_]")
_MAX_FLAGS = 20


def code_key(code: str) -> str:
    """A test code without the case, spaces and joining marks that vary between senders."""
    return re.sub(r"[\s_.()-]", "", code).upper()


_BY_CODE = {code_key(code): name for name, (_, codes) in _USUAL.items() for code in (name, *codes.split())}


class CodeList:
    """A list of test codes, in which `*` stands for any text."""

    def __init__(self, codes: Iterable[str] = ()) -> None:
        self._patterns = [re.sub(r"[?[]", r"[\g<0>]", code_key(code)) for code in codes]

    def __contains__(self, name: str) -> bool:
        key = code_key(name)
        return any(fnmatchcase(key, pattern) for pattern in self._patterns)


class SiteTests(NamedTuple):
    """The tests that a site has named."""

    passed_on: CodeList = CodeList()
    ignored: CodeList = CodeList()


def usual_extra(code: str, unit: str) -> str | None:
    """The extra's usual name, if its unit fits. PCT in ng/mL is procalcitonin, not plateletcrit."""
    if (name := _BY_CODE.get(code_key(code))) is None:
        return None
    if not unit or (name, plain_unit(unit)) in _OWN_UNITS:
        return name
    return name if not analytes_in(unit).isdisjoint(_USUAL[name][0].split()) else None


def counts_abnormal_cells(name: str) -> bool:
    return bool(_ABNORMAL_CELLS.search(name.replace("_", " ")))


def sort_extras(
    cbc: Cbc, unknown: Iterable[str], counted: Collection[str], site: SiteTests
) -> tuple[dict[str, Extra], list[Flag]]:
    """The tests to pass on, and the flags for the `unknown` names in `values`. `counted` are the analytes sent."""
    extras = {name: extra for name, extra in (cbc.extras or {}).items() if name not in site.ignored}
    flags, unread = [], []
    for name in unknown:
        if name in site.ignored:
            continue
        value, unit, label = cbc.values[name], (cbc.units or {}).get(name) or "", name[:100]
        known_as = label if name in site.passed_on else usual_extra(label, unit)
        abnormal = known_as is None and counts_abnormal_cells(label) and _could_be_a_count(unit, ())
        if known_as is None and not (unit or abnormal) and _is_words(value) and not _disputes(label, value):
            unread.append(label)
            continue
        extras[known_as if known_as and known_as not in extras else label] = Extra(value, unit)
        number = value if isinstance(value, float) else None
        shown = f"{value or 'no result' if number is None else format(number, 'g')}"
        sent = f"{shown} {unit}".strip()
        if abnormal:
            if not _NONE_SEEN.fullmatch(shown):
                message = f"Abnormal cells are reported: {label} ({sent})"
                flags.append(Flag("check.abnormal_cells", message, "review", value=number))
        elif known_as is None and _could_be_a_count(unit, counted):
            message = f"The unknown test {label} ({sent}) could be a count with a limit"
            flags.append(Flag("check.unknown_test", message, "review", value=number))
    flags[:0] = [
        flag
        for name in _FEW_ARE_NORMAL
        if name in extras and name not in site.passed_on and (flag := _more_than_a_few(name, extras[name]))
    ]
    if len(flags) > _MAX_FLAGS:
        flags[_MAX_FLAGS:] = [
            Flag("check.unknown_test", f"{len(flags) - _MAX_FLAGS} more tests are unknown", "review")
        ]
    if unread:
        flags.append(Flag("check.unread", f"Text that was not read: {', '.join(unread)}"[:200], "note"))
    if doubted := [name for name in extras if name.lower() in (cbc.doubtful or ())]:
        message = f"The analyzer marks {', '.join(doubted)[:150]} as unreliable"
        flags.append(Flag("check.doubtful.extras", message, "review"))
    return extras, flags


def _more_than_a_few(name: str, extra: Extra) -> Flag | None:
    like, limit = _FEW_ARE_NORMAL[name]
    sent = str(extra.value or "").strip()
    number = extra.value if isinstance(extra.value, float) else read_number(sent)
    factor = unit_factor(like, extra.unit) if extra.unit else 1
    value = round(number * factor, 6) if number is not None and factor else None
    # A result that is not a plain number in a known unit may be high.
    few = not sent or sent.startswith("<") or _NONE_SEEN.fullmatch(sent) if value is None else value <= limit
    if few:
        return None
    shown = f"{sent} {extra.unit}".strip()[:100]
    message = f"Abnormal cells are reported: {_USUAL[name][1].split()[0]} ({shown})"
    return Flag("check.abnormal_cells", message, "review", value=value, limit=limit)


def _is_words(value: float | str | None) -> bool:
    """Neither a number nor a mask."""
    return isinstance(value, str) and bool(_WORD.search(value)) and read_result(value) is None


def _disputes(name: str, value: object) -> bool:
    """Whether an estimate says in words that a count is not normal."""
    return bool(_ESTIMATED.search(name) and _NOT_NORMAL.search(str(value)))


def _could_be_a_count(unit: str, counted: Collection[str]) -> bool:
    """Only a unit can rule it out: one of another quantity, or one whose analytes were all sent."""
    if analytes := analytes_in(unit):
        return not analytes.issubset(counted)
    return not _OTHER_QUANTITY.fullmatch(plain_unit(unit))


@lru_cache(maxsize=256)
def analytes_in(unit: str) -> frozenset[str]:
    """The analytes that may have this unit."""
    plain = plain_unit(unit)
    return frozenset(name for name, analyte in ANALYTES.items() if plain in analyte.factors)
