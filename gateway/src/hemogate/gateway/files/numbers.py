"""Numbers as people write them: either decimal mark, grouped thousands, and the spellings of "missing"."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from math import isfinite

from hemogate.pipelines.messages import UnusableInput

_MISSING = frozenset(("", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"))
# 1,234 and 1.234 are a thousandfold apart, and only the rest of the file tells which is meant.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"[+-]?(?:\d+|\d*([.,])\d+|\d+\.)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,' ’])(?:\d{2,3}\2)*\d{3})(?:(?!\2)([.,])(\d+))?")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    text = _tidy(cell)
    return bool(_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text))


def spell(number: float) -> str:
    """A stored number as text that has only one reading."""
    text = f"{number:.15g}"
    return f"{text}0" if _EITHER.fullmatch(text) else text


def _tidy(cell: str) -> str:
    # Full-width digits and narrow spaces are normalised. A superscript is not a digit, so it is left to fail.
    if not cell.isascii() and not re.search("[⁰¹²³⁴-⁹]", cell):
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    return cell.strip()


def _shown_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the cells that have one reading; "" if they are divided, None if none has a mark."""
    marks: Counter[str] = Counter()
    for cell in cells:
        if _EITHER.fullmatch(text := cell.strip()):
            continue
        if plain := _PLAIN.fullmatch(text):
            marks[plain[1]] += 1
        elif grouped := _GROUPED.fullmatch(text):
            marks[grouped[3] or {",": ".", ".": ","}.get(grouped[2], "")] += 1
    points, commas = marks["."], marks[","]
    if not points + commas:
        return None
    return "." if points > 9 * commas else "," if commas > 9 * points else ""


class Numbers:
    """Reads the cells of one file. All of its cells are looked through only if the first leave a doubt."""

    def __init__(
        self, first: Iterable[str], every: Callable[[], Iterable[str]], given: str | None, semicolons: bool
    ) -> None:
        self._every = every
        self._known = given or _shown_mark(first)
        # Whether `float` reads every cell that it accepts rightly.
        self._pointed = self._known == "." or (self._known is None and not semicolons)

    @cached_property
    def _mark(self) -> str | None:
        return _shown_mark(self._every()) if self._known is None else self._known

    def read_all(self, cells: Sequence[str]) -> list[float | None]:
        """`read` for many cells that seldom repeat, such as a spectrum's."""
        text = "\n".join(cells)
        if self._known == "," and "." not in text:
            plain = text.replace(",", ".").split("\n")
        else:
            plain = list(cells) if self._pointed else []
        with suppress(ValueError):
            numbers = list(map(float, plain))
            if len(numbers) == len(cells) and isfinite(sum(numbers)) and "_" not in text:
                return list(numbers)
        return list(map(self.read, cells))

    def read(self, cell: str) -> float | None:
        """None for a cell that is no number. Raises `UnusableInput` for one that has two readings."""
        text = _tidy(cell)
        if either := _EITHER.fullmatch(text):
            mark = "." if self._pointed and either[1] == "." else self._mark
            if not mark:
                raise UnusableInput(
                    f"{text} may be a decimal or a number of thousands; give --decimal point or --decimal comma"
                )
            text = text.replace(either[1], "." if either[1] == mark else "")
        elif _PLAIN.fullmatch(text):
            text = text.replace(",", ".")
        elif grouped := _GROUPED.fullmatch(text):
            text = f"{grouped[1].replace(grouped[2], '')}.{grouped[4] or 0}"
        else:
            return None
        return number if isfinite(number := float(text)) else None
