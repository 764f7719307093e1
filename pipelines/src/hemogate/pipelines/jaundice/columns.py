"""What the columns of a table of skin readings mean."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from hemogate.pipelines.analytes import CHEMISTRY
from hemogate.pipelines.headers import name_and_unit
from hemogate.pipelines.jaundice.colour import CHANNELS, FEATURES
from hemogate.pipelines.jaundice.grey import GREY

FACTS = ("age_hours", "gestation_weeks", "weight_g")


class Column(NamedTuple):
    """A quantity, and what to multiply the column by to reach its unit."""

    name: str
    factor: float = 1


def _spellings(name: str, names: str, units: Mapping[str, float]) -> dict[str, Column]:
    """Each of `names` with each unit, as in `age_days` and `age(days)`."""
    return {
        f"{spelled}_{unit}".strip("_"): Column(name, factor)
        for spelled in names.split()
        for unit, factor in units.items()
    }


_SERUM_UNITS = {"mg_dl": 1, "umol_l": CHEMISTRY["tbil"].factors["umol/l"]}
_MEANINGS = {
    **{name: Column(name) for name in FEATURES},
    **{f"{channel}_sd": Column(f"{channel}_std") for channel in CHANNELS},
    **{name: Column(f"{name}_mean") for name in CHANNELS if name not in ("y", "h", "s", "l")},
    **{name: Column(f"{name[0]}_mean") for name in ("red", "green", "blue", "red_mean", "green_mean", "blue_mean")},
    **{f"{word}_{channel[:length]}": Column(f"grey_{channel[0]}") for word in ("grey", "gray")
       for channel in ("red", "green", "blue") for length in (1, None)},
    **_spellings("age_hours", "age", {"h": 1, "hour": 1, "hours": 1, "d": 24, "day": 24, "days": 24}),
    **_spellings("gestation_weeks", "gestation gestational_age", {"": 1, "week": 1, "weeks": 1, "days": 1 / 7}),
    **_spellings("weight_g", "weight birth_weight", {"": 1, "g": 1, "kg": 1000}),
    **_spellings("bilirubin", "bilirubin serum_bilirubin total_bilirubin tsb sbr tbil", {"": 1} | _SERUM_UNITS),
    **_spellings("bilirubin", "blood", _SERUM_UNITS),
    **_spellings("jaundiced", "jaundiced jaundice label", {"": 1}),
}  # fmt: skip
_ANSWERS = {
    **dict.fromkeys(["1", "1.0", "true", "yes", "y", "jaundice", "jaundiced", "positive"], True),
    **dict.fromkeys(["0", "0.0", "false", "no", "n", "normal", "healthy", "negative"], False),
}


@lru_cache(maxsize=4096)
def column_of(header: str) -> Column:
    """An unknown header names a feature of the user's own."""
    name, unit = name_and_unit(header)
    spelled = name_and_unit(f"{name}_{unit}")[0]
    return _MEANINGS.get(spelled, Column(spelled))


def yes_or_no(cell: object) -> bool | None:
    return _ANSWERS.get(str(cell).strip().lower())


def is_skin_table(headers: Iterable[str]) -> bool:
    return sum(column_of(header).name in FEATURES for header in headers) >= 3


def _quantities(cells: Mapping[str, Any]) -> dict[str, Any]:
    """The cells by quantity, in standard units.

    Text is left unchanged, so that the message's validation reports it.
    """
    columns = zip(map(column_of, cells), cells.values(), strict=True)
    return {
        name: cell * factor if isinstance(cell, int | float) else cell for (name, factor), cell in columns
    }


def skin_fields(cells: Mapping[str, Any]) -> dict[str, Any]:
    """A row's part of a `skin` message."""
    found = _quantities(cells)
    fields = {name: found[name] for name in FACTS if name in found}
    # An age in days is sent as `age_days`, because a whole number of days does not give the hour.
    ages = {column_of(key).factor: cell for key, cell in cells.items() if column_of(key).name == "age_hours"}
    if ages:
        del fields["age_hours"]
        fields |= {"age_hours": ages[1]} if 1 in ages else {"age_days": ages[24]}
    if "phototherapy" in found:
        answer = yes_or_no(found["phototherapy"])
        fields["phototherapy"] = found["phototherapy"] if answer is None else answer
    return fields | {"features": {name: found[name] for name in (*FEATURES, *GREY) if name in found}}


def reference_fields(cells: Mapping[str, Any]) -> dict[str, Any]:
    """A row's part of a `bilirubin-reference` message, which is empty if the row has no label."""
    found = _quantities(cells)
    if found.get("bilirubin") is not None:
        return {"bilirubin": found["bilirubin"]}
    answer = yes_or_no(found.get("jaundiced"))
    return {} if answer is None else {"jaundiced": answer}
