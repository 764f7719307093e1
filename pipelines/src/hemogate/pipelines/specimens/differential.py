"""A manual differential: what can be counted and graded on a slide, and the values that follow from it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hemogate.pipelines.analytes import THREE_PART_CELLS, WHITE_CELLS
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens.record import Report, Slide, Values


class CellClass(NamedTuple):
    """The LOINC codes are of its share and its absolute count. A usual class has the latter among the analytes."""

    label: str
    share_loinc: str
    count_loinc: str | None = None
    # With more than this percentage, the smear has this finding.
    finding: str | None = None
    above: float = 0


class Feature(NamedTuple):
    """From the grade `abnormal_from` on, the smear has `finding`."""

    label: str
    group: str
    loinc: str | None
    finding: str | None
    abnormal_from: int = 2


# Suggested findings, each of which makes a smear abnormal. A label may name any others.
FINDINGS = {
    "blasts": "Blasts",
    "immature_granulocytes": "Immature granulocytes",
    "atypical_lymphocytes": "Atypical lymphocytes",
    "plasma_cells": "Plasma cells",
    "toxic_changes": "Toxic granulation, Döhle bodies or vacuoles",
    "nrbc": "Nucleated red cells",
    "rbc_morphology": "Abnormal red-cell morphology",
    "rbc_fragments": "Red-cell fragments",
    "parasites": "Parasites",
    "platelet_clumps": "Platelet clumps",
    "giant_platelets": "Giant platelets",
}
# The prefix of the flag's code for a finding that needs a call.
CALLED_FINDING = "critical.smear."

# The words by which typed text names the two findings that need a call by default.
_OTHER_WORDS = {
    "blasts": r"(myelo|lympho|mono|megakaryo)?blasts?\b|auer\b",
    "parasites": r"parasit|malaria|plasmodi|falciparum|vivax|babesi|trypanosom|microfilari",
}
_NAMED_BY = {
    name: re.compile(rf"\b({_OTHER_WORDS.get(name, re.escape(label))})", re.IGNORECASE)
    for name, label in FINDINGS.items()
}
# "Non-falciparum malaria", "blasts not excluded", "blasts not seen before" and "CD34 negative blasts" deny nothing.
_DENIAL = re.compile(
    r"\b(no|not(?!\s+((be\s+)?(exclud|rul)|previously|seen\s+(before|previously)))|non(?![- ]\w)|none|nil"
    r"|neg(ative)?(?!\s+\w*blast)|absent|without)\b",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[,;\r\n]|[.!]\s|\b(?:but|with|and(?= no\b))\b|(?=\bwithout\b)", re.IGNORECASE)
# A denial may reach across these, as in "blasts - none", but not to a phrase that says what was seen.
_PHRASE_END = re.compile(r"[()]|\s[-\N{EN DASH}/]\s|\.(?=[a-z])|\band\b|(?=\bno\s+\w)", re.IGNORECASE)
_SEEN = re.compile(r"\b(seen|present|noted|found|identified|detected)\b|[1-9]0? ?%", re.IGNORECASE)

CELLS = {
    "neut": CellClass("Segmented neutrophils", "769-0"),
    "band": CellClass("Band neutrophils", "764-1", "26507-4"),
    "lymph": CellClass("Lymphocytes", "737-7"),
    "atypical_lymph": CellClass("Variant lymphocytes", "735-1", "26477-0", "atypical_lymphocytes", 5),
    "mono": CellClass("Monocytes", "744-3"),
    "eo": CellClass("Eosinophils", "714-6"),
    "baso": CellClass("Basophils", "707-0"),
    "metamyelocyte": CellClass("Metamyelocytes", "740-1", "30433-7", "immature_granulocytes", 2),
    "myelocyte": CellClass("Myelocytes", "749-2", "30446-9", "immature_granulocytes"),
    "promyelocyte": CellClass("Promyelocytes", "783-1", "26523-1", "immature_granulocytes"),
    "blast": CellClass("Blasts", "709-6", "30376-8", "blasts"),
    "plasma_cell": CellClass("Plasma cells", "13047-6", "30458-4", "plasma_cells"),
    "other": CellClass("Other cells", "51586-6", "30406-3", "Unclassified cells"),
}
COUNTED_WITH = {"neut": "band", "lymph": "atypical_lymph"}

_RED, _WHITE, _PLATELETS, _SHAPE = "Red cells", "White cells", "Platelets", "rbc_morphology"
FEATURES = {
    "anisocytosis": Feature("Anisocytosis", _RED, "702-1", _SHAPE),
    "microcytes": Feature("Microcytes", _RED, "741-9", _SHAPE),
    "macrocytes": Feature("Macrocytes", _RED, "738-5", _SHAPE),
    "hypochromia": Feature("Hypochromia", _RED, "728-6", _SHAPE),
    "polychromasia": Feature("Polychromasia", _RED, "10378-8", _SHAPE),
    "schistocytes": Feature("Schistocytes", _RED, "800-3", "rbc_fragments", 1),
    "spherocytes": Feature("Spherocytes", _RED, "802-9", _SHAPE),
    "sickle_cells": Feature("Sickle cells", _RED, "801-1", _SHAPE, 1),
    "target_cells": Feature("Target cells", _RED, "10381-2", _SHAPE),
    "teardrop_cells": Feature("Teardrop cells", _RED, "7791-7", _SHAPE),
    "elliptocytes": Feature("Elliptocytes", _RED, "11274-8", _SHAPE),
    "echinocytes": Feature("Echinocytes", _RED, "7790-9", _SHAPE),
    "acanthocytes": Feature("Acanthocytes", _RED, "7789-1", _SHAPE),
    "stomatocytes": Feature("Stomatocytes", _RED, "10380-4", _SHAPE),
    "bite_cells": Feature("Bite cells", _RED, "10371-3", _SHAPE),
    "basophilic_stippling": Feature("Basophilic stippling", _RED, "703-9", _SHAPE),
    "howell_jolly_bodies": Feature("Howell-Jolly bodies", _RED, "7793-3", _SHAPE),
    "rouleaux": Feature("Rouleaux", _RED, "7797-4", _SHAPE),
    "parasites": Feature("Parasites", _RED, None, "parasites", 1),
    "toxic_granulation": Feature("Toxic granulation", _WHITE, "803-7", "toxic_changes"),
    "dohle_bodies": Feature("Döhle bodies", _WHITE, "7792-5", "toxic_changes"),
    "vacuoles": Feature("Vacuolated neutrophils", _WHITE, "18319-4", "toxic_changes"),
    "hypersegmentation": Feature("Hypersegmented neutrophils", _WHITE, "765-8", "Hypersegmented neutrophils"),
    "auer_rods": Feature("Auer rods", _WHITE, "11281-3", "blasts", 1),
    "smudge_cells": Feature("Smudge cells", _WHITE, "7798-2", "Smudge cells"),
    "giant_platelets": Feature("Giant platelets", _PLATELETS, "5908-9", "giant_platelets"),
    "platelet_clumps": Feature("Platelet clumps", _PLATELETS, "7796-6", "platelet_clumps"),
}
GRADES = (1, 2, 3)


def percentages(counted: Mapping[str, float], cells: int) -> dict[str, float]:
    if unknown := counted.keys() - CELLS.keys():
        raise UnusableInput(f"{min(unknown)!r} is not a class of cell; the classes are {', '.join(CELLS)}")
    if abs((total := sum(counted.values())) - cells) > 0.5:
        raise UnusableInput(f"the differential adds up to {total:g}, and `cells` is {cells}")
    return {name: round(100 * counted[name] / cells, 1) for name in CELLS if name in counted}


def shares(slide: Slide) -> dict[str, float]:
    return percentages(slide.counted, slide.cells) if slide.cells else {}


def nrbc_per_100(slide: Slide) -> float | None:
    return None if slide.nrbc is None or not slide.cells else round(100 * slide.nrbc / slide.cells, 1)


def _absolute(wbc: float | None, share: float) -> float | None:
    return None if wbc is None else round(wbc * share / 100, 2)


def replacing(slide: Slide, values: Values) -> Values:
    """The five usual classes and NRBC by the manual count. The analyzer's other white cells are withheld."""
    if not (differential := shares(slide)):
        return {}
    others = [f"{cell}_{form}" for cell in (*THREE_PART_CELLS, "ig") for form in ("pct", "abs")]
    replaced: Values = {name: None for name in others if name in values}
    wbc = values.get("wbc")
    for cell in WHITE_CELLS:
        share = differential.get(cell, 0) + differential.get(COUNTED_WITH.get(cell, ""), 0)
        replaced[f"{cell}_pct"], replaced[f"{cell}_abs"] = round(share, 1), _absolute(wbc, share)
    if (nrbc := nrbc_per_100(slide)) is not None:
        replaced["nrbc_pct"], replaced["nrbc_abs"] = nrbc, _absolute(wbc, nrbc)
    return replaced


def absolute_counts(differential: Mapping[str, float], wbc: float | None) -> Values:
    """In 10^9/L, of the classes that are not among the analytes."""
    return {cell: _absolute(wbc, share) for cell, share in differential.items() if cell not in WHITE_CELLS}


def finding_labels(findings: Iterable[str]) -> list[str]:
    return [FINDINGS.get(finding, finding) for finding in findings]


def finding_of(code: str) -> str | None:
    return code.removeprefix(CALLED_FINDING) if code.startswith(CALLED_FINDING) else None


def findings_named(texts: Sequence[str]) -> set[str]:
    """Ticked findings, and those that typed text names in a clause that denies nothing, or says were seen."""
    clauses = [clause for text in texts for clause in _CLAUSE_END.split(text)]
    seen = [phrase for clause in clauses for phrase in _PHRASE_END.split(clause) if _SEEN.search(phrase)]
    stated = "; ".join(words for words in (*clauses, *seen) if not _DENIAL.search(words))
    return {name for name, words in _NAMED_BY.items() if name in texts or words.search(stated)}


def reported_findings(report: Report | None) -> set[str]:
    """The findings that a report states: on its slide, as morphology, in a comment or in the pathologist's answer."""
    if report is None:
        return set()
    slide = report.slide or Slide()
    typed = [*slide.comments, report.comment or "", report.answer.interpretation if report.answer else ""]
    return findings_named([*report.morphology, *findings(slide), *typed])


def abnormal_cells(differential: Mapping[str, float]) -> list[str]:
    return [cell for cell, share in differential.items() if CELLS[cell].finding and share > CELLS[cell].above]


def findings(slide: Slide) -> list[str]:
    """What makes it an abnormal smear."""
    found = [CELLS[cell].finding for cell in abnormal_cells(shares(slide))]
    found += ["nrbc"] if (nrbc_per_100(slide) or 0) >= 1 else []
    found += [
        FEATURES[name].finding
        for name, grade in slide.grades.items()
        if grade >= FEATURES[name].abnormal_from
    ]
    return list(dict.fromkeys(filter(None, found)))


def results(report: Report) -> dict[str, float | str | None]:
    """What a report says of the slide, besides its analytes. Each is a result of its own for the LIS."""
    found: dict[str, float | str | None] = {
        f"differential.{cell}": share for cell, share in report.differential.items()
    }
    found |= {f"differential.count.{cell}": count for cell, count in report.absolute_counts.items()}
    slide = report.slide or Slide()
    own = {
        "differential.cells": slide.cells,
        "uncorrected_wbc": report.uncorrected_wbc,
        **{f"grade.{name}": f"{grade}+" for name, grade in slide.grades.items()},
        "platelet_estimate": slide.platelet_estimate,
        "interpretation": report.answer.interpretation if report.answer else None,
    }
    return found | {name: value for name, value in own.items() if value is not None}
