"""The rules file: its form, and a site's changes to it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hemogate.pipelines.analytes import ANALYTES, THREE_PART_CELLS, WHITE_CELLS
from hemogate.pipelines.cbc.conditions import Condition
from hemogate.pipelines.cbc.data_files import read_packaged, read_site_file
from hemogate.pipelines.cbc.groups import Names
from hemogate.pipelines.cbc.history import TRACKED
from hemogate.pipelines.cbc.wrong_patient import WrongPatient
from hemogate.pipelines.interface import Section
from hemogate.pipelines.specimens.settings import Tolerance

OTHER = "other"
# The names that stand for several analytes.
PANELS = {
    "differential": [
        f"{cell}_{form}" for cell in (*WHITE_CELLS, *THREE_PART_CELLS, "ig") for form in ("pct", "abs")
    ],
    "indices": ["mcv", "mch", "mchc", "rdw", "rdw_sd"],
    "reticulocytes": ["retic_pct", "retic_abs"],
    "nrbc": ["nrbc_pct", "nrbc_abs"],
}


def _analytes(names: list[str]) -> list[str]:
    for name in names:
        if name not in ANALYTES and name not in PANELS:
            raise ValueError(f"{name!r} is neither an analyte nor one of {', '.join(PANELS)}")
    return list(dict.fromkeys(analyte for name in names for analyte in PANELS.get(name, [name])))


Analytes = Annotated[Names, AfterValidator(_analytes)]


class Rule(Section):
    """It fires when any of its conditions holds."""

    when: list[Condition] = Field(min_length=1)
    action: Literal["review", "hold", "note", "off"] = "review"
    advice: str = ""
    first: bool = False
    # A promoted model may stand in for it.
    learnable: bool = False
    # Values that are not reported, and values that are reported only once a person has verified the tube.
    withhold: Analytes = Field(default_factory=list)
    pending: Analytes = Field(default_factory=list)
    further_tests: Names = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.learnable and not all(each.is_plain_limit for each in self.when):
            raise ValueError("only a rule of plain limits can be `learnable`")
        if self.learnable and (self.withhold or self.pending or self.further_tests):
            raise ValueError("a rule with `withhold`, `pending` or `further_tests` needs `learnable = false`")
        if self.first and self.withhold:
            raise ValueError("a rule with `withhold` needs `first = false`, or a repeat would be reported")
        if self.pending and self.action == "note":
            raise ValueError("`pending` needs a person to verify the tube, so `action` cannot be `note`")
        return self


class Rulebook(Section):
    version: int
    look_back_days: float = Field(ge=0)
    delta_hours: float = Field(gt=0)
    delta: dict[str, Tolerance]
    # By analyte, with `other` for the rest.
    worse: dict[str, Tolerance]
    near_critical: dict[str, Tolerance]
    wrong_patient: WrongPatient
    alarms: dict[str, re.Pattern[str]]
    rule: dict[Annotated[str, Field(pattern=r"^\w{1,40}$")], Rule]

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for name in (*self.delta, *self.wrong_patient.spread):
            if name not in TRACKED:
                raise ValueError(f"deltas are kept for {', '.join(TRACKED)}, and not for {name!r}")
        if unknown := {*self.worse, *self.near_critical} - {*ANALYTES, OTHER}:
            raise ValueError(f"{min(unknown)!r} is not an analyte")
        for id, rule in self.rule.items():
            for condition in rule.when:
                if condition.alarm and condition.alarm not in self.alarms:
                    raise ValueError(f"rule {id}: [alarms] has no {condition.alarm!r}")
                if condition.delta and condition.analyte not in self.delta:
                    raise ValueError(f"rule {id}: [delta] has no {condition.analyte!r}")
        return self

    def is_worse(self, name: str, earlier: float, value: float, *, low: bool) -> bool:
        """Whether the value is clearly lower (with `low`) or higher than before. A fall to half always counts."""
        if low and value <= earlier / 2 < earlier:
            return True
        return (value < earlier) == low and not self.worse.get(name, self.worse[OTHER]).allows(earlier, value)

    def near_critical_of(self, name: str) -> Tolerance:
        return self.near_critical.get(name, self.near_critical[OTHER])


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def read_rulebook(site_file: Path | None = None) -> Rulebook:
    """The packaged rules under a site's changes. A mistake in those raises a ValueError that names it."""
    packaged = read_packaged("rules.toml")

    def over_packaged(changes: dict[str, Any]) -> Rulebook:
        document = _merged(packaged, changes)
        for id, rule in document["rule"].items() if isinstance(document["rule"], dict) else ():
            if isinstance(rule, dict) and "when" not in rule:
                raise ValueError(f"there is no rule {id} to change; a new rule needs `when`")
        if document != packaged and document["version"] == packaged["version"]:
            raise ValueError(
                f"give it a `version` other than {packaged['version']}, so that results show which rules they had"
            )
        return Rulebook.model_validate(document)

    return Rulebook(**packaged) if site_file is None else read_site_file(site_file, over_packaged)
