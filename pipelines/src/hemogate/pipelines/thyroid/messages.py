"""The `chemistry` payload, and its results in conventional units."""

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from hemogate.pipelines.messages import Sample
from hemogate.pipelines.regression.headers import name_and_unit
from hemogate.pipelines.thyroid.analytes import ANALYTES, Reading, analyte_named, read_result, unit_factor

Text = Annotated[str, Meta(max_length=200)]
FEMALE = {"f": 1.0, "female": 1.0, "m": 0.0, "male": 0.0}


class Panel(NamedTuple):
    """A test that failed or is in doubt has None. Each doubt is a flag."""

    readings: dict[str, Reading | None]
    doubts: list[dict[str, Any]]


class Chemistry(Sample, kw_only=True):
    """An absent test was not ordered; null or text that is no number means that it failed."""

    kind = "chemistry"

    values: Annotated[dict[Text, float | Text | None], Meta(max_length=500)]
    units: dict[Text, Text | None] | None = None
    age_years: Annotated[float, Meta(ge=0, le=150)] | None = None
    sex: Text | None = None
    specimen: Literal["patient", "control", "blank"] = "patient"

    def panel(self) -> Panel:
        panel = Panel({}, [])
        units = {analyte_named(key): unit for key, unit in (self.units or {}).items()}
        for key, sent in self.values.items():
            if (name := analyte_named(key)) is None:
                continue
            if (reading := read_result(sent)) is not None:
                unit = (units.get(name) or "").strip() or name_and_unit(key)[1]
                reading = _converted(name, reading, unit, panel)
            if panel.readings.setdefault(name, reading) != reading:
                _doubt(panel, "conflict", name, "was sent twice, with different results")
        return panel

    def facts(self) -> dict[str, float]:
        found = {"age_years": self.age_years, "sex": FEMALE.get((self.sex or "").strip().lower())}
        return {name: value for name, value in found.items() if value is not None}


def _converted(name: str, reading: Reading, unit: str, panel: Panel) -> Reading | None:
    analyte = ANALYTES[name]
    factor = unit_factor(name, unit) if unit else 1
    if factor is None:
        _doubt(panel, "unit", name, f"has the unknown unit {unit!r}")
        return None
    value = float(f"{reading.value * factor:.5g}")
    # A converted result cannot have been meant in another unit, so an extreme one is believed.
    slack = 1 if factor == 1 else 3
    if not analyte.lowest / slack <= value <= analyte.highest * slack:
        _doubt(panel, "implausible", name, f"{value:g} is not plausible in {analyte.unit}; check its unit")
        return None
    return Reading(value, reading.bound)


def _doubt(panel: Panel, code: str, name: str, text: str) -> None:
    panel.readings[name] = None
    panel.doubts.append(
        {"code": f"{code}.{name}", "message": f"{ANALYTES[name].label} {text}", "analyte": name}
    )
