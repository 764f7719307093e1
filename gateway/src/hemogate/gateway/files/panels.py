"""A row as a `cbc` or `chemistry` message: its analytes, extras and unknown tests, and what the export says of them."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from itertools import chain, groupby
from typing import Any

from hemogate.gateway.analyzers.profile import PASSED_ON
from hemogate.gateway.files.cells import MarkedValue, cached_by_cell, read_range, read_specimen, read_value
from hemogate.gateway.files.columns import Column, before_unit, profile_of
from hemogate.gateway.files.context import NotScored
from hemogate.gateway.files.names import WORDS, is_always_judged, is_extra, read_heading, squash, words_of
from hemogate.gateway.files.numbers import is_missing, is_number
from hemogate.gateway.files.survey import Survey
from hemogate.gateway.files.table import mostly
from hemogate.pipelines.analytes import ANALYTES, CHEMISTRY, WHITE_CELLS
from hemogate.pipelines.cbc.extras import code_key

# A message holds 500 values.
_MAX_UNKNOWN = 400
# The analytes that have a review limit. If a row lacks one, an unknown column may hold it, and is checked.
_LIMITED = [{name} for name in ("wbc", "rbc", "hgb", "hct", "mcv", "mchc", "rdw", "plt")] + [
    {f"{cell}_pct", f"{cell}_abs", f"{three_part}_pct", f"{three_part}_abs"}
    for cell, three_part in zip(WHITE_CELLS, ("gran", "lymph", "mid", "mid", "mid"), strict=True)
]
# Sysmex: "IP SUS(WBC)Blasts?" and "Error(Result)" are messages, "Q-Flag(…)" is a score, and "WBC Suspect" a summary.
_MESSAGE = re.compile(r"(?i)(?:IP ?\w+\.? ?\(\w+\) ?|(?=Err(?:or|eur) ?\())(.+)")
_SUMMARY = re.compile(r"(?i)Positi\w+ ?\(Morph\W+|\w{3} Suspect|Action Message.*")
_Q_FLAG = re.compile(r"(?i)Q[- _]?flag\W*(.+?)\)?")
# "WBC/M" holds WBC's mark: * is low reliability, and @ is beyond linearity.
_MARK = re.compile(r"(?i)\[?(.+)/M\]?")
Readers = dict[int, Callable[[str], list[str]]]


class Panel:
    def __init__(self, survey: Survey, kind: str, otherwise: "Panel | None" = None) -> None:
        """`otherwise` is for a row that has none of this kind's tests."""
        self._survey, self._kind, self._marks, self._otherwise = (
            survey,
            kind,
            AnalyzerFlags(survey),
            otherwise,
        )
        found, is_count = survey.columns, kind == "cbc"
        own = [found[name] for name in (ANALYTES if is_count else CHEMISTRY) if name in found]
        self._analytes = list(map(self._reader, own))
        extras = [found[name] for name in found if is_extra(name)] + survey.table.named(PASSED_ON)
        self._extras = list(map(self._reader, extras if is_count else []))
        spare = [each for each in survey.table.named("", *ANALYTES) if is_count and each not in own]
        owners = {each.index: _range_owner(each, found) for each in spare}
        self._ranges = [(at, owner) for at, owner in owners.items() if owner]
        others = (each for each in spare if not owners[each.index])
        groups = groupby(others, self._wanted)
        self._others = [(wanted, list(map(self._reader, group))) for wanted, group in groups if wanted]
        self.indices = [*(at for _, at, _ in self._analytes + self._extras), *self._marks.indices]
        self.indices += (at for at, _ in self._ranges)
        self.indices += (each.index for each in spare if is_always_judged(each.header))

    def _reader(self, column: Column) -> tuple[str, int, Any]:
        read = partial(read_value, column=column, numbers=self._survey.numbers)
        name = column.header[:190] if column.name in ("", PASSED_ON) else column.name
        spare = name in ANALYTES and column is not self._survey.columns.get(name)
        return f"{column.header[:190]} (unread)" if spare else name, column.index, cached_by_cell(read)

    def _wanted(self, column: Column) -> list[set[str]]:
        """Sets of analytes. An unknown column is checked in a row that has no analyte of one of the sets."""
        words, cells = words_of(column.header), self._survey.table.filled(column, 50)
        channels = profile_of(self._survey.table.options).channels
        if analyte := column.name or channels.get(code_key(before_unit(column.header))):
            return [{analyte}]
        no_count = not words or WORDS["no_count"].search(words) or read_specimen(words) == "other fluid"
        if no_count or column.index in self._marks.indices:
            return []
        if is_always_judged(column.header):
            return [set()]
        # Columns of words, dates, ids, row numbers, or only 0 and 1 hold no cell counts.
        labels = set(cells) <= {"0", "1"} or cells == [str(n + 1) for n in range(len(cells))]
        results = mostly(WORDS["result"].fullmatch, cells) and not (labels and len(cells) > 3)
        return _LIMITED if results or not cells else []

    def build(self, cells: list[str], fields: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
        values = {name: value for name, at, read in self._analytes if (value := read(cells[at])) is not None}
        if not values and self._otherwise:
            return self._otherwise.build(cells, fields)
        if not values:
            raise NotScored("no blood count" if self._kind == "cbc" else "no liver or thyroid test")
        due = (group for wanted, group in self._others if any(map(values.keys().isdisjoint, wanted)))
        sent = [(name, value) for name, at, read in chain(*due) if (value := read(cells[at])) is not None]
        values.update(sent[:_MAX_UNKNOWN])
        fields["values"] = values
        for name, at, read in self._extras:
            if extra := read(cells[at]):
                fields.setdefault("extras", {})[name] = {"value": extra.value, "unit": extra.unit or ""}
        if MarkedValue in map(type, values.values()):
            for name, value in values.items():
                if isinstance(value, MarkedValue):
                    values[name] = value.value
                    if value.unit:
                        fields.setdefault("units", {})[name] = value.unit
                    if value.doubtful:
                        fields.setdefault("doubtful", []).append(name)
        for at, owner in self._ranges:
            if owner.name in values and not is_missing(cells[at]):
                fields.setdefault("ranges", {})[owner.name] = read_range(cells[at], cells[owner.index], owner)
        self._marks.add_to(fields, cells)
        return [(self._kind, fields)]


def _range_owner(column: Column, found: dict[str, Column]) -> Column | None:
    """The analyte's column, for one headed such as `HGB reference range`."""
    ending = WORDS["range"].search(column.header[:200])
    heading = read_heading(column.header[: ending.start()]) if ending and not ending["limit"] else None
    return found.get(heading.name) if heading and heading.name in ANALYTES else None


def _abbreviates(short: str, full: str) -> bool:
    letters = iter(full)
    return short[:3] == full[:3] and all(letter in letters for letter in short)


class AnalyzerFlags:
    """What an analyzer's export says about its own results: alarms, errors, comments, status and marks of doubt."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._profile = survey, profile_of(survey.table.options)
        words, columns = self._profile.words, survey.table.named("", "alarms", "comment")
        titles = [unicodedata.normalize("NFKC", column.header[:200]) for column in columns]
        # Where the export has the message itself, its score raises nothing of its own.
        messages = {squash(found[1]) for found in map(_MESSAGE.fullmatch, titles) if found}
        readers, self._summaries = Readers(), Readers()
        owners = {squash(before_unit(column.header)): column.name for column in survey.columns.values()}
        self._marks: dict[int, str] = {}
        for column, title in zip(columns, titles, strict=True):
            names_alarms = words.finding if title.endswith("?") else words.alarm
            if found := _MARK.fullmatch(title):
                heading = read_heading(found[1])
                self._marks[column.index] = owners.get(squash(found[1]), heading.name if heading else "")
            elif found := _Q_FLAG.fullmatch(title):
                name = "" if any(_abbreviates(squash(found[1]), each) for each in messages) else found[1]
                readers[column.index] = partial(self._scored, name)
            elif found := _MESSAGE.fullmatch(title):
                readers[column.index] = partial(self._raised, found[1])
            elif _SUMMARY.fullmatch(title):
                self._summaries[column.index] = cached_by_cell(partial(self._raised, title))
            elif column.name == "alarms" or (not column.name and names_alarms.search(title)):
                readers[column.index] = partial(self._listed, title)
            elif column.name or WORDS["comment_header"].search(words_of(title)):
                readers[column.index] = self._commented
        self._alarms = [(index, cached_by_cell(read)) for index, read in readers.items()]
        self._statuses = [column.index for column in survey.table.named("status")]
        self.indices = {*readers, *self._marks, *self._summaries, *self._statuses}

    def add_to(self, message: dict[str, Any], cells: list[str]) -> None:
        said = words_of(" ".join(cells[index] for index in self._statuses)) if self._statuses else ""
        for status in ("corrected", "preliminary", "cancelled") if said else ():
            if WORDS[status].search(said):
                message["status"] = status
        # A summary counts only in a row that has none of the messages that it sums up.
        alarms = [alarm for index, read in self._alarms for alarm in read(cells[index])]
        if alarms := alarms or [alarm for at, read in self._summaries.items() for alarm in read(cells[at])]:
            message["alarms"] = list(dict.fromkeys(message.get("alarms", []) + alarms))[:100]
        for index, name in self._marks.items():
            if cells[index].strip() in ("*", "@") and name in message["values"]:
                message.setdefault("doubtful", []).append(name)

    def _raised(self, name: str, cell: str) -> list[str]:
        lowered = is_missing(cell) or self._profile.words.lowered.fullmatch(cell.strip().removesuffix(".0"))
        return self._profile.name_alarm(name) if name and not lowered else []

    def _scored(self, name: str, cell: str) -> list[str]:
        """Sysmex raises a suspect message from a Q-flag of 100."""
        return self._raised(name, cell) if (self._survey.numbers.read(cell) or 0) >= 100 else []

    def _commented(self, cell: str) -> list[str]:
        return self._raised(cell.strip()[:200], cell) if self._profile.words.finding.search(cell) else []

    def _listed(self, title: str, cell: str) -> list[str]:
        # A bare yes or code is named by its column.
        alarms = []
        for word in (word.strip(" '\"[]") for word in re.split(r"[;,|\n]", cell)):
            if "?" in title or not WORDS["out_of_range"].fullmatch(word.lower()):
                bare = is_number(word) or self._profile.words.raised.fullmatch(word)
                alarms += self._raised(title if bare else word, word)
        return alarms
