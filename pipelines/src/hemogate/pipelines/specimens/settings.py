"""The `[specimens]` and `[orders]` settings."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.interface import Section
from hemogate.pipelines.specimens.actions import MAX_NOTE_LENGTH
from hemogate.pipelines.specimens.differential import FINDINGS


class Tolerance(Section):
    """Two results disagree when they differ by more than both `percent` of the first and `floor`."""

    percent: float = Field(0, ge=0)
    floor: float = Field(0, ge=0)

    def around(self, first: float) -> float:
        return max(self.floor, self.percent / 100 * first)

    def allows(self, first: float, second: float) -> bool:
        # The margin keeps a difference of exactly the limit from failing by a rounding error.
        return abs(second - first) <= self.around(first) + 1e-9


# For the tests of a liver or thyroid panel.
_CHEMISTRY = Tolerance(percent=10)


def _defaults() -> dict[str, Tolerance]:
    # The percentages of the first five are their allowable errors.
    named = {
        "wbc": (10, 0.3), "rbc": (4, 0.1), "hgb": (4, 0.3), "hct": (4, 1), "plt": (25, 10), "mcv": (4, 0),
        "mch": (6, 0), "mchc": (6, 0), "rdw": (10, 0), "rdw_sd": (10, 0), "mpv": (20, 0),
        "retic_pct": (25, 0.5), "retic_abs": (25, 20), "nrbc_pct": (25, 1),
    }  # fmt: skip
    rest = {name: (25, 5 if name.endswith("_pct") else 0.3) for name in ANALYTES}
    return {
        name: Tolerance(percent=percent, floor=floor) for name, (percent, floor) in (rest | named).items()
    }


_KEYS = {
    "neut": "n", "band": "b", "lymph": "l", "atypical_lymph": "v", "mono": "m", "eo": "e", "baso": "a",
    "metamyelocyte": "t", "myelocyte": "y", "promyelocyte": "p", "blast": "x", "plasma_cell": "c", "other": "o",
    "nrbc": "r",
}  # fmt: skip
_COMMENTS = [
    "Platelet clumps are present, so the platelet count may be falsely low.",
    "Please send a citrate tube for the platelet count.",
    "The platelet count is confirmed on the smear.",
    "Red cells are normocytic and normochromic.",
    "Few white cells could be counted, so the percentages are imprecise.",
    "The specimen is old, which limits the morphology.",
]


class DifferentialSettings(Section):
    # The analyzers whose WBC leaves out nucleated red cells, even in a run that reports none.
    analyzers_correct_wbc: list[str] = Field(default_factory=list)
    # Those whose WBC includes them. For an analyzer in neither list, a person is asked.
    analyzers_include_nrbc: list[str] = Field(default_factory=list)
    # Per 100 white cells.
    correct_wbc_from_nrbc: float = Field(5, ge=0)
    # What one platelet in an oil-immersion field stands for, in 10^9/L.
    platelet_factor: float = Field(15, gt=0, le=100)
    comments: list[Annotated[str, Field(min_length=1, max_length=MAX_NOTE_LENGTH)]] = Field(
        _COMMENTS, max_length=100
    )
    # The counter's key for each class of cell.
    keys: dict[str, str] = Field(_KEYS)
    # The findings that are called when they are new for a patient.
    call_findings: list[str] = ["blasts", "parasites"]

    @field_validator("call_findings")
    @classmethod
    def _are_findings(cls, given: list[str]) -> list[str]:
        if unknown := set(given) - FINDINGS.keys():
            raise ValueError(f"{min(unknown)!r} is no finding; the findings are {', '.join(FINDINGS)}")
        return given

    @model_validator(mode="after")
    def _lists_no_analyzer_twice(self) -> Self:
        correcting = set(map(str.casefold, self.analyzers_correct_wbc))
        if both := [name for name in self.analyzers_include_nrbc if name.casefold() in correcting]:
            raise ValueError(f"{both[0]} is in both analyzers_correct_wbc and analyzers_include_nrbc")
        return self

    @field_validator("keys")
    @classmethod
    def _over_defaults(cls, given: dict[str, str]) -> dict[str, str]:
        if unknown := given.keys() - _KEYS.keys():
            raise ValueError(f"{min(unknown)!r} is not a class of cell; the classes are {', '.join(_KEYS)}")
        keys = {cell: key.lower() for cell, key in (_KEYS | given).items()}
        for key in keys.values():
            if len(key) != 1 or not key.isalpha():
                raise ValueError(f"{key!r} is not one letter; a fast run of digits would be taken for a scan")
            if len(cells := [cell for cell in keys if keys[cell] == key]) > 1:
                raise ValueError(f"the key {key!r} would count both {cells[0]} and {cells[1]}")
        return keys


class SpecimenSettings(Section):
    differential: DifferentialSettings = DifferentialSettings()
    # Sample ids that an analyzer or a bench counts up afresh each day.
    counter_pattern: re.Pattern[str] = re.compile(r"0*\d{1,4}")
    rerun_tolerance: dict[str, Tolerance] = Field(default_factory=_defaults)

    @field_validator("rerun_tolerance")
    @classmethod
    def _over_defaults(cls, given: dict[str, Tolerance]) -> dict[str, Tolerance]:
        if unknown := given.keys() - ANALYTES.keys():
            raise ValueError(f"{min(unknown)!r} is not an analyte")
        return _defaults() | given

    def agree(self, name: str, first: float, second: float) -> bool:
        return self.rerun_tolerance.get(name, _CHEMISTRY).allows(first, second)


class OrderSettings(Section):
    # From the collection, or else from the order's arrival.
    overdue_minutes: float = Field(240, gt=0)
    urgent_overdue_minutes: float = Field(60, gt=0)
    # The tests of each of the site's own codes. One with none is not for a hematology analyzer.
    panels: dict[str, list[Literal["cbc", "differential", "reticulocytes", "nrbc"]]] = Field(
        default_factory=dict
    )

    def seconds_allowed(self, urgent: bool | None) -> float:
        return 60 * (self.urgent_overdue_minutes if urgent else self.overdue_minutes)
