"""Whole numbers that an xlsx workbook displays with leading zeros, as it does an id such as 000123.

The library that reads the cells does not give their formats, so they are read here.
"""

import re
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import ZipFile

# A format's pieces: quoted text, an escaped character, a spacer such as `_)`, a part in brackets, or one character.
_PIECE = re.compile(r'"[^"]*"|[\\_].|\[[^\]]*\]|.')
_CELL = re.compile(r"([A-Z]+)(\d+)")


def _pattern(code: str) -> list[str]:
    """For a format that pads, its texts with "" for each digit's place. Empty for any other format."""
    pieces = [piece for piece in _PIECE.findall(code.partition(";")[0].lstrip("#")) if piece[0] not in "[_"]
    if pieces.count("0") < 2 or any(len(piece) == 1 and piece not in "0-/() " for piece in pieces):
        return []
    return ["" if piece == "0" else piece.strip('"').removeprefix("\\") for piece in pieces if piece != '""']


def displayed(number: int, pattern: list[str]) -> str:
    """Digits beyond the pattern's places go in its first one."""
    places = pattern.count("")
    digits = str(number).zfill(places)
    filling = iter([digits[: 1 - places], *digits[1 - places :]])
    return "".join(piece or next(filling) for piece in pattern)


def padded_cells(book: ZipFile, sheet_name: str) -> dict[int, list[tuple[int, list[str]]]]:
    """By row, the column and the pattern of each cell with such a format. Rows and columns count from 0."""
    if "xl/styles.xml" not in book.namelist():
        return {}
    styles = fromstring(book.read("xl/styles.xml"))
    formats = {
        each.get("numFmtId"): _pattern(each.get("formatCode", ""))
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    patterns = {
        str(number): pattern
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (pattern := formats.get(style.get("numFmtId")))
    }
    found: dict[int, list[tuple[int, list[str]]]] = {}
    if not patterns:
        return found
    row = -1
    for _, element in iterparse(book.open(_path_of(book, sheet_name))):
        if element.tag.endswith("}row"):
            # A row or a cell without an address follows the one before it.
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                address = _CELL.fullmatch(cell.get("r", ""))
                column = _column(address[1]) if address else column + 1
                if pattern := patterns.get(cell.get("s", "0")):
                    found.setdefault(row, []).append((column, pattern))
            element.clear()
    return found


def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _path_of(book: ZipFile, sheet_name: str) -> str:
    sheets = fromstring(book.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    sheet = next(each for each in sheets if each.get("name") == sheet_name)
    link = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"
