"""What an analyzer's export says about its own results: alarms, errors and marks of doubt."""

import re
import unicodedata
from typing import Any

from hemogate.gateway.analyzers.profile import Profile
from hemogate.gateway.files.cells import Remembered
from hemogate.gateway.files.columns import Column
from hemogate.gateway.files.names import read_heading
from hemogate.gateway.files.numbers import is_missing, is_number

# Sysmex: "IP SUS(WBC)Blasts?" holds 1 or 0, "Error(Result)" is empty or not, and "WBC/M" holds WBC's mark.
_MESSAGE = re.compile(r"IP ?(?:ABN|SUS) ?\(\w+\) ?(.+)", re.IGNORECASE)
_ERROR = re.compile(r"Error ?\((?:Func|Result)\.?\)", re.IGNORECASE)
_MARK = re.compile(r"(.+)/M", re.IGNORECASE)
_SCORE = re.compile(r"Q-?flag|.*/M\]?$", re.IGNORECASE)
# Low reliability, and beyond linearity.
_DOUBTFUL = ("*", "@")
_NO_ALARM = ("", "normal", "negative", "high", "low", "nil", "yes", "true", "false")


class Marks:
    def __init__(self, header: list[str], columns: dict[str, Column], profile: Profile) -> None:
        self._named = Remembered(profile.name_alarm)
        self._listed = columns["alarms"].index if "alarms" in columns else None
        self._alarms, self._marks = {}, {}
        header = [unicodedata.normalize("NFKC", title) for title in header]
        for index, title in enumerate(header):
            if message := _MESSAGE.fullmatch(title):
                self._alarms[index] = message[1]
            elif _ERROR.fullmatch(title):
                self._alarms[index] = f"Analysis {title.lower()}"
            elif (mark := _MARK.fullmatch(title)) and (heading := read_heading(mark[1])):
                self._marks[index] = heading.name
        self.present = bool(self._alarms or self._marks or self._listed is not None)
        # A Q-flag is the score behind a message, and raises nothing of its own.
        scores = (index for index, title in enumerate(header) if self._alarms and _SCORE.match(title))
        self.indices = {*self._alarms, *self._marks, *scores}

    def add_to(self, message: dict[str, Any], cells: list[str]) -> None:
        alarms = [
            alarm
            for index, alarm in self._alarms.items()
            if cells[index].strip() not in ("0", "0.0") and not is_missing(cells[index])
        ]
        if self._listed is not None:
            words = (word.strip(" '\"[]") for word in re.split(r"[;,|\n]", cells[self._listed]))
            # The letters for high and low are not alarms.
            alarms += [
                word[:200] for word in words
                if word.lower() not in _NO_ALARM and word.strip("HLNA+-") and not (is_number(word) or is_missing(word))
            ]  # fmt: skip
        if alarms:
            message["alarms"] = list(dict.fromkeys(name for sent in alarms for name in self._named[sent]))[
                :100
            ]
        for index, name in self._marks.items():
            if cells[index].strip() in _DOUBTFUL and name in message["values"]:
                message.setdefault("doubtful", []).append(name)
