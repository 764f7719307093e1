"""A file of labelled counts as cases: its target, its variables, and what the rules say of each row."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.hindsight import Hindsight
from hemogate.pipelines.cbc.judge import Judge
from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.cbc.pipeline import CbcPipeline
from hemogate.pipelines.interface import Models
from hemogate.pipelines.messages import Input, UnusableInput
from hemogate.pipelines.numerics import Floats
from hemogate.pipelines.sex import IS_MALE, SEXES
from hemogate.pipelines.smear.cases import Case, Cases
from hemogate.pipelines.smear.label_words import LABEL_WORDS
from hemogate.pipelines.smear.labels import review_codes
from hemogate.pipelines.smear.model import ALARM_PREFIX
from hemogate.pipelines.state import State
from hemogate.pipelines.study import StudyRequest, column_numbers, require_columns

_TARGETS = ("abnormal", "smear_abnormal", "smear_positive", "smear")
_WEIGHT = "audit_weight"
_NOT_VARIABLES = {"sample_id", "patient_id", "measured_at", "reviewed_at", "simulated", _WEIGHT}
_SEX_WORDS = {word: IS_MALE[sex] for word, sex in SEXES.items()}


def _numbers(column: pd.Series) -> Floats:
    """Yes and no are 1 and 0. Any other text, such as a mask, is missing."""
    numbers = column_numbers(column)
    if not pd.api.types.is_numeric_dtype(column):
        words = column.astype(str).str.strip().str.lower()
        numbers = numbers.fillna(words.map(_SEX_WORDS if column.name == "sex" else LABEL_WORDS).astype(float))
    values: Floats = numbers.to_numpy(float, copy=True)
    values[~np.isfinite(values)] = np.nan
    return values


def read_labels(column: pd.Series) -> Floats:
    """1 or 0, and NaN for an empty cell."""
    labels = _numbers(column)
    blank = (column.isna() | (column.astype(str).str.strip() == "")).to_numpy()
    if (odd := ~blank & (labels != 0) & (labels != 1)).any():
        raise UnusableInput(
            f"{column.name} must hold 1 or 0, yes or no, or abnormal or normal, "
            f"but row {odd.argmax() + 1} has {str(column.iloc[odd.argmax()])!r}"
        )
    return labels


def _is_readable(column: pd.Series) -> bool:
    return bool(np.sum(~np.isnan(_numbers(column))) > column.notna().sum() / 2)


def is_available_live(name: str, alarms: Sequence[str]) -> bool:
    """Whether a gateway has this variable for a live count."""
    return name in ANALYTES or name in ("age_years", "sex", *(ALARM_PREFIX + alarm for alarm in alarms))


def variables_in(table: pd.DataFrame, names: Sequence[str]) -> list[dict[str, float]]:
    require_columns(table, names)
    rows = np.column_stack([_numbers(table[name]) for name in names]).tolist()
    return [{name: value for name, value in zip(names, row, strict=True) if value == value} for row in rows]


class LabelledTable:
    def __init__(self, request: StudyRequest) -> None:
        self._request, table = request, request.table
        self.notes: list[str] = []
        target = request.target or next((name for name in _TARGETS if name in table), None)
        if target is None:
            raise UnusableInput("name the column that says which smears were abnormal, with --target")
        group = request.group or ("patient_id" if "patient_id" in table else None)
        require_columns(table, [target, *filter(None, [group]), *(request.features or ())])
        labels = self._labels(table[target])
        self.variables = self._choose_variables(table, {target, group})
        context = [
            name for name in table if name in ANALYTES or name in ("age_years", "sex") or _is_alarm(name)
        ]
        samples = variables_in(table, list(dict.fromkeys([*self.variables, *(set(context) - {target})])))
        times, weights = self._times(table), self._weights(table)
        self.dated = None not in times and len(set(times)) > 1
        self.judge = Judge(request.settings.cbc)
        self.held, self._alarm_columns = (
            0,
            [name for name in {*context, *self.variables} - {target} if _is_alarm(name)],
        )
        simulated = "simulated" in table and bool((_numbers(table["simulated"]) == 1).any())
        codes = self._apply_rules(self._counts(table, samples, times), len(table))
        rows = zip(
            _texts(table, "sample_id"),
            _texts(table, group),
            times,
            samples,
            codes,
            labels,
            weights,
            strict=True,
        )
        self.cases = Cases(
            [
                Case(name or f"row {row}", patient, at, sample, own, bool(label), weight, (), simulated, row)
                for row, (name, patient, at, sample, own, label, weight) in enumerate(rows, 1)
                if label == label
            ]
        )

    def _labels(self, column: pd.Series) -> Floats:
        labels = read_labels(column)
        if (blank := np.isnan(labels)).any():
            self.notes.append(f"{blank.sum():,} rows without a value for {column.name} were left out.")
        if len(set(labels[~blank])) < 2:
            raise UnusableInput(f"{column.name} must have both abnormal and normal rows")
        return labels

    def _choose_variables(self, table: pd.DataFrame, taken: set[str | None]) -> list[str]:
        if features := self._request.features:
            for name in features:
                if name in taken:
                    raise UnusableInput(f"{name} cannot be a feature as well as the target or the group")
                if not _is_readable(table[name]):
                    raise UnusableInput(f"most of the column {name} is not numbers")
            return list(dict.fromkeys(features))
        usable = [name for name in table if name not in taken | _NOT_VARIABLES and _is_readable(table[name])]
        if not usable:
            raise UnusableInput("the file has no column of numbers to learn from")
        if not any(name in ANALYTES for name in usable):
            return usable
        # Other columns of an export may be what the microscope found, which would give the answer away.
        chosen = [name for name in usable if is_available_live(name, ()) or _is_alarm(name)]
        if others := [name for name in usable if name not in chosen]:
            self.notes.append(
                f"Not part of a blood count, and unused unless in --features: {', '.join(others)}."
            )
        return chosen

    def _times(self, table: pd.DataFrame) -> list[float | None]:
        if "measured_at" in table:
            times = pd.to_datetime(table["measured_at"], utc=True, errors="coerce", format="ISO8601")
            if times.notna().all():
                return list((times - datetime.fromtimestamp(0, UTC)).dt.total_seconds())
            self.notes.append(
                "Some rows have no readable time, so deltas are off and the split is by patient only."
            )
        return [None] * len(table)

    def _weights(self, table: pd.DataFrame) -> list[float]:
        if _WEIGHT not in table:
            return [1.0] * len(table)
        weights = _numbers(table[_WEIGHT].fillna(1))
        if not (weights > 0).all():
            raise UnusableInput(
                f"{_WEIGHT} must be a positive number, and row {(weights > 0).argmin() + 1} is not"
            )
        return list(weights.tolist())

    def _counts(
        self, table: pd.DataFrame, samples: list[dict[str, float]], times: list[float | None]
    ) -> Iterator[Input[Cbc]]:
        """Each row that has a count, as an analyzer would have sent it. Its id is its row index."""
        sexes, headers = {code: sex for sex, code in IS_MALE.items()}, table.attrs.get("fields", {})
        patients, wards, devices, listed = (
            _texts(table, headers.get(name, name)) for name in ("patient_id", "ward", "device", "alarms")
        )
        days, hours = (_known(table, name) for name in ("age_days", "specimen_age_hours"))
        for row, (sample, at) in enumerate(zip(samples, times, strict=True)):
            values: dict[str, Any] = {name: value for name, value in sample.items() if name in ANALYTES}
            alarms = [each.strip() for each in re.split("[;,|]", listed[row] or "") if each.strip()]
            alarms += [name.removeprefix(ALARM_PREFIX) for name in self._alarm_columns if sample.get(name)]
            cbc = Cbc(
                sample_id=f"row {row}", patient_id=patients[row], undated=at is None, values=values, alarms=alarms,
                measured_at=None if at is None else datetime.fromtimestamp(at, UTC), ward=wards[row],
                age_years=sample.get("age_years"), age_days=days[row], sex=sexes.get(sample.get("sex", -1)),
                specimen_age_hours=hours[row],
            )  # fmt: skip
            if values:
                yield Input(f"{row:016}", devices[row] or "file", at or 0, at or 0, cbc)

    def _apply_rules(self, counts: Iterable[Input[Cbc]], rows: int) -> list[list[str]]:
        """The flags that stop each row's release, from the live pipeline.

        Drift detection is off, because a file's rows need not be one analyzer's stream.
        """
        codes: list[list[str]] = [[] for _ in range(rows)]
        batch = sorted(counts, key=lambda item: item.at)
        pipeline = CbcPipeline(self._request.settings)
        pipeline.hindsight = Hindsight(last_of_tube={item.id for item in batch}, stops={})
        for result in pipeline.process(batch, State(), Models()):
            if result.kind == "flags":
                codes[int(result.body["id"])] = review_codes(result.body["flags"])
                self.held += result.body["decision"] == "hold"
        return codes


def _known(table: pd.DataFrame, name: str) -> list[float | None]:
    numbers = _numbers(table[name]).tolist() if name in table else [-1.0] * len(table)
    return [number if number >= 0 else None for number in numbers]


def _is_alarm(name: str) -> bool:
    return re.search(r"(^|_)(alarm|flag)(_|$)", name) is not None


def _texts(table: pd.DataFrame, name: str | None) -> list[str | None]:
    if name is None or name not in table:
        return [None] * len(table)
    return [None if pd.isna(cell) else str(cell).strip() or None for cell in table[name]]
