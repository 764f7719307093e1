"""Analyzer profiles: the data files that say how each maker uses ASTM or HL7."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, PlainValidator, ValidationError, ValidationInfo, field_validator, model_validator

from hemogate.gateway.analyzers.records import Delimiters, Position, Record, WireMessage
from hemogate.pipelines.analytes import ANALYTES, unit_factor
from hemogate.pipelines.cbc.extras import CodeList, code_key
from hemogate.pipelines.cbc.settings import WITH_CRITICAL_LIMIT
from hemogate.pipelines.interface import Section
from hemogate.pipelines.messages import UnusableInput

GENERIC = "generic"
_SHIPPED = Path(__file__).with_name("profiles")
# What a test code may stand for, other than an analyte.
AGE, SPECIMEN, PASSED_ON, IGNORED = ROLES = "age", "specimen", "passed_on", "ignored"
_FORMATS = ("astm", "astm1238", "hl7")
# Of each format, the records above a result: header, patient, specimen and order.
_CONTEXT_RECORDS = {
    "astm": {"H", "P", "O"},
    "astm1238": {"H", "P", "OBR"},
    "hl7": {"MSH", "PID", "PV1", "SPM", "SAC", "ORC", "OBR"},
}


def _pattern(text: object) -> re.Pattern[str]:
    try:
        return re.compile(str(text), re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None


Place = Annotated[Position, PlainValidator(Position.parse)]
Pattern = Annotated[re.Pattern[str], PlainValidator(_pattern)]
# It holds if, in any one of its tables, every position matches its pattern in full.
Condition = list[Annotated[dict[Place, Pattern], Field(min_length=1)]]


def holds(condition: Condition, records: Mapping[str, Record], delimiters: Delimiters) -> bool:
    for table in condition:
        for position, pattern in table.items():
            if not pattern.fullmatch(delimiters.text(records.get(position.record, []), position)):
                break
        else:
            return True
    return False


class IdPlace(Section):
    """A position that holds the sample's id, unless a condition says that it holds a rack or a counter."""

    at: Place
    unless: Condition = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _from_position(cls, place: object) -> object:
        return place if isinstance(place, dict) else {"at": place}


class Layout(Section):
    """Where one protocol's messages keep things. Of a list of positions, the first that is filled counts."""

    match: Condition = Field(default_factory=list)
    sample_id: list[IdPlace]
    patient_id: list[Place]
    birth_date: list[Place]
    # Each is a number and the unit in the next component.
    age: list[Place] = Field(default_factory=list)
    sex: list[Place]
    ward: list[Place] = Field(default_factory=list)
    measured_at: list[Place]
    collected_at: list[Place] = Field(default_factory=list)
    control: Condition
    control_lot: list[Place] = Field(default_factory=list)
    control_level: list[Place] = Field(default_factory=list)
    control_expires: list[Place] = Field(default_factory=list)
    # For a control's sample id, with the groups `lot` and `level`.
    control_id: Pattern | None = None
    # Whether the ranges that come with a control are its assay sheet's.
    assay_ranges: bool = False
    blank: Condition
    other_fluid: Condition
    specimen_type: list[Place] = Field(default_factory=list)
    unfit: Condition = Field(default_factory=list)
    preliminary: Condition = Field(default_factory=list)
    corrected: Condition = Field(default_factory=list)
    cancelled: Condition = Field(default_factory=list)
    withdrawn: Condition = Field(default_factory=list)
    five_part: Condition = Field(default_factory=list)
    test: Place
    value: Place
    unit: Place
    # The analyzer's own reference range. With none given, it is not read.
    range: list[Place] = Field(default_factory=list)
    failed: Condition
    doubtful: Condition
    alarm_row: Condition
    picture: Condition = Field(default_factory=list)
    comment: Place
    alarm_comment: Condition
    no_orders: list[str] = Field(default_factory=list)
    # The answer to a query for a tube that has work, and one test within it.
    order: list[str] = Field(default_factory=list)
    ordered_test: str = "^^^{code}"
    # The code of the OBX in which the analyzer wants its tests.
    test_mode: str = ""

    @cached_property
    def mark_fields(self) -> list[int]:
        """The fields of a result row that say whether it is final and can be trusted."""
        conditions = [self.failed, self.doubtful, self.preliminary, self.corrected, self.withdrawn]
        return sorted({place.field for place in _places(conditions) if place.record == self.test.record})


class Words(Section):
    """How senders word things, for rows and comments that no other key explains."""

    alarm: Pattern
    finding: Pattern
    raised: Pattern
    lowered: Pattern
    control: Pattern
    control_level: Pattern
    blank: Pattern
    other_fluid: Pattern
    blood: Pattern
    housekeeping: Pattern


def _places(value: object) -> Iterator[Position]:
    if isinstance(value, Position):
        yield value
    elif isinstance(value, IdPlace):
        yield from _places([value.at, value.unless])
    elif isinstance(value, list | dict):
        for item in value:
            yield from _places(item)


class Profile(Section):
    name: str
    encoding: str
    timezone: ZoneInfo | None = None
    differential: Literal["3-part", "5-part"] | None = None
    astm: Layout
    astm1238: Layout
    hl7: Layout
    # What each `code_key` may stand for. The unit decides between several.
    tests: dict[str, list[str]]
    # The analyzer's codes for each test that can be ordered, or for several that are joined by +.
    order_codes: dict[str, list[str]]
    unit_sets: dict[str, dict[str, str]]
    unit_repairs: dict[str, str]
    alarms: dict[str, Pattern]
    # Other measurements of each analyte, which must not take the place of the reported one.
    second_channels: dict[str, list[str]]
    words: Words

    @field_validator(*_FORMATS)
    @classmethod
    def _names_readable_records(cls, layout: Layout, info: ValidationInfo) -> Layout:
        """A position in a record that the key cannot see would always read as empty, with no warning."""
        result, comment = {layout.test.record}, {layout.comment.record}
        readable = dict.fromkeys(("value", "unit", "range", "failed", "doubtful", "alarm_row"), result)
        readable["alarm_comment"] = comment
        context = (
            _CONTEXT_RECORDS[str(info.field_name)] | result | {"R" if info.field_name == "astm" else "OBX"}
        )
        for key in ("control_lot", "control_level", "control_expires"):
            readable[key] = {*_CONTEXT_RECORDS[str(info.field_name)], "INV"}
        for key, value in layout:
            for place in _places(value):
                if key in ("match", "comment", "test"):
                    possible = info.field_name == "astm1238" or (len(place.record) == 1) == ("H" in context)
                else:
                    possible = place.record in readable.get(key, context)
                if not possible:
                    raise ValueError(f"{key}: {place.record} is not a record that it can look at")
        return layout

    @field_validator("second_channels")
    @classmethod
    def _are_of_analytes(cls, channels: dict[str, list[str]]) -> dict[str, list[str]]:
        if unknown := channels.keys() - ANALYTES.keys():
            raise ValueError(f"{min(unknown)!r} is no analyte; they are {', '.join(ANALYTES)}")
        return channels

    @field_validator("encoding")
    @classmethod
    def _keeps_ascii(cls, encoding: str) -> str:
        try:
            if b"H|1\r".decode(encoding, "replace") == "H|1\r":
                return encoding
        except LookupError:
            pass
        raise ValueError(f"{encoding!r} is not a character set that extends ASCII")

    @field_validator("tests", "unit_sets")
    @classmethod
    def _names_analytes(cls, table: dict[str, Any]) -> dict[str, Any]:
        if unknown := {name for names in table.values() for name in names} - {*ANALYTES, *ROLES}:
            raise ValueError(f"{min(unknown)!r} is no analyte; they are {', '.join(ANALYTES)}")
        return table

    @field_validator("unit_sets")
    @classmethod
    def _names_units(cls, sets: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        for units in sets.values():
            for name, unit in units.items():
                if name not in ANALYTES or unit_factor(name, unit) is None:
                    raise ValueError(f"{unit!r} is no unit of {name}")
        return sets

    @cached_property
    def mapped_tests(self) -> dict[tuple[Delimiters, str, str], Any]:
        """The cache of `map_test`, since an analyzer sends the same few tests and units all day."""
        return {}

    @cached_property
    def channels(self) -> dict[str, str]:
        """The analyte of each second channel's `code_key`."""
        return {code_key(code): name for name, codes in self.second_channels.items() for code in codes}

    @cached_property
    def _patterns(self) -> dict[str, CodeList]:
        return {
            role: CodeList(code for code, names in self.tests.items() if "*" in code and role in names)
            for role in (PASSED_ON, IGNORED)
        }

    def role_by_pattern(self, label: str) -> str | None:
        """For a test that has no entry of its own, the list in which a code with `*` covers it."""
        return next((role for role, names in self._patterns.items() if label in names), None)

    def name_alarm(self, sent: str) -> list[str]:
        """The analyzer's words, after each name that the profile has for them. The review rules read both."""
        text = " ".join(sent[:150].replace("_", " ").split())
        return [f"{name}: {text}" for name, pattern in self.alarms.items() if pattern.search(text)] or [text]

    def layout(self, message: WireMessage) -> Layout:
        layout: Layout = getattr(self, message.format)
        return layout


class Profiles:
    """The site's profiles and the shipped ones. A site's file hides the shipped one of its name."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder is not None and not folder.is_dir():
            raise UnusableInput(f"analyzers.profile_dir: {folder} is not a folder")
        self._files = [*(sorted(folder.glob("*.toml")) if folder else ()), *sorted(_SHIPPED.glob("*.toml"))]
        self._by_name: dict[str, Profile] = {}
        # Every profile extends the generic one, which is also the longest to parse.
        self._read = cache(_read_file)
        for file in self._files:
            if file.stem.lower() not in self._by_name:
                self._by_name[file.stem.lower()] = self._load(file)

    def named(self, name: str) -> Profile:
        if (profile := self._by_name.get(name.lower())) is None:
            known = ", ".join(sorted(self._by_name))
            raise UnusableInput(f"there is no analyzer profile {name!r}; choose from {known}")
        return profile

    def matching(self, message: WireMessage) -> Profile:
        for profile in self._by_name.values():
            if holds(profile.layout(message).match, message.first, message.delimiters):
                return profile
        return self._by_name[GENERIC]

    def _load(self, file: Path) -> Profile:
        try:
            return Profile.model_validate(self._resolve(file, ()) | {"name": file.stem.lower()})
        except ValidationError as error:
            problem = error.errors()[0]
            cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
            place = ".".join(map(str, problem["loc"]))
            raise UnusableInput(f"{file}: {place}: {cause.removeprefix('Value error, ')}") from None

    def _resolve(self, file: Path, children: tuple[Path, ...]) -> dict[str, Any]:
        """A file's keys laid over those of the profile that it extends."""
        own = dict(self._read(file))
        if file == _SHIPPED / f"{GENERIC}.toml":
            return own
        seen = (*children, file)
        same_name = any(other not in seen and other.stem == file.stem.lower() for other in self._files)
        name = str(own.pop("extends", file.stem if same_name else GENERIC)).lower()
        parent = next(
            (other for other in self._files if other.stem.lower() == name and other not in seen), None
        )
        if parent is None:
            raise UnusableInput(f"{file}: extends: there is no other profile {name!r}")
        merged = self._resolve(parent, seen)
        if name != file.stem.lower():
            # A variant must not capture the analyzers of the profile that it extends.
            for protocol in _FORMATS:
                if isinstance(merged[protocol], dict):
                    merged[protocol] = merged[protocol] | {"match": []}
        for code, names in own["tests"].items():
            hidden = WITH_CRITICAL_LIMIT.intersection([*names, *merged["tests"].get(code, ())])
            if hidden and (role := next(filter(ROLES.__contains__, names), None)):
                raise UnusableInput(
                    f"{file}: tests.{role} covers {ANALYTES[min(hidden)].label}, which has a critical limit"
                )
        for key, value in own.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if both_tables else value
        return merged


def _read_file(file: Path) -> dict[str, Any]:
    try:
        keys = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        return keys | {"tests": _by_code(keys.get("tests", {}))}
    except ValueError as error:
        raise UnusableInput(f"{file}: {error}") from None


def _by_code(tests: object) -> dict[str, list[str]]:
    if not isinstance(tests, dict):
        raise ValueError("tests: give a table")
    names: dict[str, list[str]] = {}
    for name, codes in tests.items():
        for code in codes if isinstance(codes, list) else [codes]:
            if name not in (known := names.setdefault(code_key(str(code)), [])):
                known.append(name)
    return names
