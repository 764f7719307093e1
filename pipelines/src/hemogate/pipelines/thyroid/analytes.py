"""The liver and thyroid tests: their names, their units, and results as laboratories write them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from hemogate.pipelines.regression.headers import name_and_unit, plain_unit


class Analyte(NamedTuple):
    """`lowest` and `highest` bound the possible, not the healthy: beyond them the unit is in doubt."""

    label: str
    unit: str
    factors: Mapping[str, float]
    lowest: float
    highest: float
    aliases: str


_ENZYME = {"u/l": 1, "iu/l": 1, "ukat/l": 60, "nkat/l": 0.06}
_BILIRUBIN = {"mg/dl": 1, "mg/l": 0.1, "umol/l": 1 / 17.1}
_TSH = dict.fromkeys(("miu/l", "mu/l", "uiu/ml", "uu/ml", "mui/l", "uui/ml"), 1)
# The molar masses of T4 and T3 are 776.87 and 650.98 g/mol.
_T4 = {"ug/dl": 1, "ug/l": 0.1, "ng/ml": 0.1, "nmol/l": 0.077687}
_FT4 = {"ng/dl": 1, "ng/l": 0.1, "pg/ml": 0.1, "pmol/l": 0.077687}
_T3 = {"ng/dl": 1, "ng/ml": 100, "ug/l": 100, "nmol/l": 65.098}
_FT3 = {"pg/ml": 1, "ng/l": 1, "pg/dl": 0.01, "ng/dl": 10, "pmol/l": 0.65098}

ANALYTES = {
    "alt": Analyte("ALT", "U/L", _ENZYME, 1, 50_000, "alat sgpt gpt 1742_6"),
    "ast": Analyte("AST", "U/L", _ENZYME, 1, 50_000, "asat sgot got 1920_8"),
    "alb": Analyte("Albumin", "g/dL", {"g/dl": 1, "g/l": 0.1}, 0.3, 8, "albumin 1751_7"),
    "ggt": Analyte("GGT", "U/L", _ENZYME, 1, 20_000, "gamma_gt 2324_2"),
    "alp": Analyte("ALP", "U/L", _ENZYME, 3, 20_000, "alk_phos alkaline_phosphatase 6768_6"),
    "tbil": Analyte("Bilirubin", "mg/dL", _BILIRUBIN, 0, 90, "bilirubin total_bilirubin tbili 1975_2"),
    "dbil": Analyte("Direct bilirubin", "mg/dL", _BILIRUBIN, 0, 70, "direct_bilirubin dbili 1968_7"),
    "tsh": Analyte("TSH", "mIU/L", _TSH, 0, 5000, "thyrotropin 3016_3"),
    "t3": Analyte("T3", "ng/dL", _T3, 10, 2000, "tt3 total_t3 3053_6"),
    "t4": Analyte("T4", "ug/dL", _T4, 0, 40, "tt4 total_t4 3026_2"),
    "ft3": Analyte("Free T3", "pg/mL", _FT3, 0, 50, "free_t3"),
    "ft4": Analyte("Free T4", "ng/dL", _FT4, 0, 8, "free_t4 3024_7"),
}
_NAMES = {alias: name for name, analyte in ANALYTES.items() for alias in (name, *analyte.aliases.split())}
_BOUNDS = {"<": "<", "<=": "<", "≤": "<", ">": ">", ">=": ">", "≥": ">", None: ""}
# 1,234 is left unread, since its comma may mark thousands or decimals.
_RESULT = re.compile(r"\s*([<>]=?|[≤≥])?\s*(?![1-9]\d{0,2},\d{3}\s*$)(\d+[.,]?\d*|\.\d+)\s*")


class Reading(NamedTuple):
    """A result. With a `bound` of < or >, the true value lies on that side of `value`."""

    value: float
    bound: str = ""

    @property
    def likely(self) -> float:
        """For modelling, a result below the assay's limit counts as half of that limit."""
        return self.value / 2 if self.bound == "<" else self.value


def analyte_named(header: str) -> str | None:
    return _NAMES.get(name_and_unit(header)[0])


def unit_factor(name: str, unit: str) -> float | None:
    """What to multiply by to reach the analyte's own unit; None if it has no such unit."""
    return ANALYTES[name].factors.get(plain_unit(unit))


def read_result(sent: float | str | None) -> Reading | None:
    """None for a test that failed: null, a mask, or other text that is no number."""
    if not isinstance(sent, str):
        return None if sent is None else Reading(sent)
    match = _RESULT.fullmatch(sent)
    return match and Reading(float(match[2].replace(",", ".")), _BOUNDS[match[1]])
