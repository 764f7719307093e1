"""A file's numbers: either decimal mark, grouped thousands, and the spellings of "missing"."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from math import isfinite

from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.numbers import read_number

_MISSING = frozenset(("", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"))
# 1,234 and 1.234 are a thousandfold apart, and only the rest of the file tells which is meant.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,'’\s])(?:\d{2,3}\2)*\d{3})(?:(?!\2)([.,])(\d+))?")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    plain = cell.replace(".", "", 1).isdecimal()
    return plain or read_number(cell) is not None or bool(_GROUPED.fullmatch(cell.strip()))


def as_text(value: object) -> str:
    """A stored value as a cell. A number is spelled so that its point cannot mean thousands."""
    if not isinstance(value, float):
        return "; ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    text = f"{value:.15g}"
    return f"{text}0" if _AMBIGUOUS.fullmatch(text) else text


def _shown_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the unambiguous cells; "" if they disagree, and None if none has a mark."""
    marks: Counter[str] = Counter()
    for text in map(str.strip, cells):
        if grouped := _GROUPED.fullmatch(text):
            marks[grouped[3] or {",": ".", ".": ","}.get(grouped[2], "")] += not _AMBIGUOUS.fullmatch(text)
        elif plain := _DECIMAL.fullmatch(text):
            marks[plain[1]] += 1
    points, commas = marks["."], marks[","]
    return "." if points > 9 * commas else "," if commas > 9 * points else "" if points else None


class Numbers:
    """Reads the cells of one file. `every` gives them all, and is called only if `first` shows no mark."""

    def __init__(
        self, first: Iterable[str], every: Callable[[], Iterable[str]], given: str | None, semicolons: bool
    ) -> None:
        known = given or _shown_mark(first)
        self._mark = cache(lambda: _shown_mark(every()) if known is None else known)
        # The decimal mark for `float` and pandas. If it is in doubt, \x01 makes them read only whole numbers.
        self.plain_mark = known or ("." if known is None and not semicolons else "\x01")
        self.read = lru_cache(maxsize=2000)(self._read)

    def read_all(self, cells: Sequence[str]) -> list[float | None]:
        """`read` for many cells that seldom repeat, such as a spectrum's."""
        text = "\0".join(cells)
        if "_" not in text and (self.plain_mark == "." or "." not in text):
            with suppress(ValueError):
                numbers = list(map(float, text.replace(self.plain_mark, ".").split("\0")))
                if len(numbers) == len(cells) and isfinite(sum(numbers)):
                    return list(numbers)
        return list(map(self.read, cells))

    def _read(self, cell: str) -> float | None:
        """None for a cell that is not a number. Raises `UnusableInput` for an ambiguous one."""
        if ambiguous := _AMBIGUOUS.fullmatch(text := cell.strip()):
            if not (mark := "." if self.plain_mark == ambiguous[1] == "." else self._mark()):
                advice = "give --decimal point or --decimal comma"
                raise UnusableInput(f"{text} may be a decimal or a number of thousands; {advice}")
            text = text.replace(ambiguous[1], "." if ambiguous[1] == mark else "")
        elif grouped := _GROUPED.fullmatch(text):
            text = f"{grouped[1].replace(grouped[2], '')}.{grouped[4] or 0}"
        return read_number(text)
