"""A user's table as readings and labels. A row is a photograph, and the rows of one visit are one reading."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd

from hemogate.pipelines.analytes import unit_factor
from hemogate.pipelines.headers import name_and_unit
from hemogate.pipelines.jaundice.colour import FEATURES, completed
from hemogate.pipelines.jaundice.columns import FACTS, column_of, yes_or_no
from hemogate.pipelines.jaundice.grey import GREY, balanced
from hemogate.pipelines.jaundice.messages import MAX_BILIRUBIN_MG_DL
from hemogate.pipelines.jaundice.model import SkinReading
from hemogate.pipelines.jaundice.photograph import UnusablePhotograph, measure
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numerics import Floats, Ints
from hemogate.pipelines.regression.inputs import usual_inputs
from hemogate.pipelines.regression.tables import headers_by_quantity, refuse_derived
from hemogate.pipelines.study import numeric_columns, require_columns

_LABELS = ("bilirubin", "jaundiced")


def _features_or_fault(cell: object) -> dict[str, float] | str:
    data = cell() if callable(cell) else cell
    try:
        return measure(data) if isinstance(data, bytes) else "missing"
    except UnusablePhotograph as error:
        return error.fault.replace("_", " ")


def with_image_features(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Replace a column `image`, of files' bytes or of functions that return them. Also says what was unusable."""
    if "image" not in table or not any(isinstance(cell, bytes) or callable(cell) for cell in table["image"]):
        return table, []
    # Pillow decodes without the interpreter's lock.
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(_features_or_fault, table["image"]))
    faults = Counter(each for each in outcomes if isinstance(each, str))
    measured = pd.DataFrame([{} if isinstance(each, str) else each for each in outcomes], index=table.index)
    counts = ", ".join(f"{count} {fault}" for fault, count in faults.items())
    if measured.columns.empty:
        raise UnusableInput(f"no photograph can be used: {counts}")
    others = [header for header in table if header != "image" and column_of(header).name not in FEATURES]
    return table[others].join(measured), [f"Photographs left out: {counts}."] if faults else []


class Target(NamedTuple):
    """`values` are in mg/dL, which is the column times `factor`, or are 0 and 1 if there is no factor."""

    header: str
    values: Floats
    factor: float | None


def read_target(table: pd.DataFrame, header: str | None) -> Target:
    if header is None:
        found = headers_by_quantity(
            table, lambda each: name if (name := column_of(each).name) in _LABELS else None
        )
        header = found.get("bilirubin") or found.get("jaundiced") or ("folder" if "folder" in table else None)
    if header is None:
        raise UnusableInput("no column is called bilirubin or jaundiced; name the label with --target")
    require_columns(table, [header])
    answers = {cell: yes_or_no(cell) for cell in table[header].dropna().unique()}
    if None not in answers.values():
        return Target(
            header, table[header].astype(object).map(answers).to_numpy(float, na_value=np.nan), None
        )
    unit = name_and_unit(header)[1]
    factor = unit_factor("tbil", unit) if unit else column_of(header).factor
    if factor is None:
        raise UnusableInput(f"{header} has an unknown unit; use mg/dL or umol/L")
    values = numeric_columns(table, [header])[:, 0] * factor
    if len(np.unique(values[~np.isnan(values)])) < 3:
        raise UnusableInput(
            f"{header} must hold serum bilirubin, or else 1 and 0, yes and no, or jaundice and normal"
        )
    if len(wrong := values[(values < 0) | (values > MAX_BILIRUBIN_MG_DL)]):
        raise UnusableInput(
            f"{header} holds {wrong[0] / factor:g}, which is not a possible bilirubin in {unit or 'mg/dL'}; "
            "put its unit in the header, as in `bilirubin (umol/L)`"
        )
    return Target(header, values, factor)


def read_rows(table: pd.DataFrame, wanted: Sequence[str]) -> list[dict[str, float]]:
    """Each row's numbers, under the names and in the units of a `skin` message."""
    names = {*FEATURES, *FACTS, *GREY, *wanted}
    headers = headers_by_quantity(
        table, lambda each: name if (name := column_of(each).name) in names else None
    )
    values = numeric_columns(table, list(headers.values())) * [
        column_of(each).factor for each in headers.values()
    ]
    if "weight_g" in headers:
        weights = values[:, list(headers).index("weight_g")]
        # No infant weighs under 20 g or over 20 kg, so such numbers can only be kilograms.
        weights[weights < 20] *= 1000
    return [
        _in_neutral_light(
            {name: value for name, value in zip(headers, row, strict=True) if abs(value) < np.inf}
        )
        for row in values.tolist()
    ]


def _in_neutral_light(row: dict[str, float]) -> dict[str, float]:
    """A row whose grey reference is unusable loses its colours."""
    facts = {name: row.pop(name) for name in FACTS if name in row}
    return balanced(row) | facts


def choose_inputs(
    table: pd.DataFrame, rows: Sequence[dict[str, float]], target: Target, asked: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """The features and the facts. By default only known ones, so never an id or a consequence of the label."""
    known = list(map(completed, filter(None, rows)))
    if not asked:
        coloured = [row for row in known if row.keys() - FACTS]
        if not (features := usual_inputs(FEATURES, coloured)):
            raise UnusableInput(
                "no column is a colour feature such as red or r_mean; name the inputs with --features"
            )
        return features, usual_inputs(FACTS, coloured)
    names = list(dict.fromkeys(column_of(header).name for header in asked))
    for name in names:
        if name in (*_LABELS, column_of(target.header).name):
            raise UnusableInput(f"{name} is a label, so it cannot be an input")
        if not any(name in row for row in known):
            require_columns(table, [header for header in asked if column_of(header).name == name])
            raise UnusableInput(f"{name} holds no numbers")
        refuse_derived(name, np.array([row.get(name, np.nan) for row in rows]), target.values)
    if not (features := [name for name in names if name not in FACTS]):
        raise UnusableInput("--features must name at least one colour feature")
    return features, [name for name in names if name in FACTS]


def visits(
    table: pd.DataFrame,
    rows: Sequence[dict[str, float]],
    features: Sequence[str],
    labels: Floats | None = None,
) -> tuple[list[SkinReading], Ints]:
    """The readings, and the one that each row belongs to, or -1 for a row with none of the `features`.

    Rows are of one visit if they share an infant and a time or age, or else a sample id; and their label too.
    """
    ids = table.reindex(columns=["patient_id", "measured_at", "sample_id"]).astype(object)
    readings: list[SkinReading] = []
    numbers: dict[object, int] = {}
    belongs, aged = np.full(len(rows), -1), any("age_hours" in row for row in rows)
    for place, (patient, time, sample) in enumerate(ids.where(ids.notna(), None).itertuples(index=False)):
        photograph = {name: value for name, value in rows[place].items() if name not in FACTS}
        if photograph.keys().isdisjoint(features) and completed(photograph).keys().isdisjoint(features):
            continue
        facts = {name: rows[place][name] for name in FACTS if name in rows[place]}
        timed = patient is not None and (time is not None or aged)
        visit = (patient, time) if timed else place if sample is None else (patient, time, sample)
        key = visit, tuple(facts.items()), None if labels is None else labels[place]
        belongs[place] = numbers.setdefault(key, len(numbers))
        if belongs[place] == len(readings):
            readings.append(SkinReading([], facts))
        readings[belongs[place]].photographs.append(photograph)
    return readings, belongs
