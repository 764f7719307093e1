"""The syntax that ASTM (CLSI LIS02) and HL7 v2 share: records of fields, repeats and components."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

Protocol = Literal["astm", "hl7"]
# ASTM E1238 travels on the ASTM link, with HL7's OBR and OBX between its H and L records.
Format = Literal["astm", "astm1238", "hl7"]
# A record or segment. Its type comes first.
Record = list[str]

MAX_RECORDS = 20_000
# No id, code or alarm is longer, and a field that many samples share is read for each of them.
MAX_FIELD_LENGTH = 2000

# The records of ASTM E1238 that stand for an order and a result.
IN_ASTM_1238 = {"OBR": "O", "OBX": "R"}

ASTM_HEADER = re.compile(rb"H[^\w\s][^\w\s]{2}")
HL7_HEADER = re.compile(rb"MSH[^\w\s][^\w\s]{2}")

_POSITION = re.compile(r"([A-Z]|[A-Z][A-Z0-9]{2})-([1-9]\d*)(?:\.([1-9]\d*))?(?:\.([1-9]\d*))?")
# HL7 table 0211.
_CHARACTER_SETS = {f"8859/{part}": f"iso8859-{part}" for part in (*range(1, 10), 15)} | {
    "UNICODE": "utf-8",
    "UNICODE UTF-8": "utf-8",
    "UTF-8": "utf-8",
    "UTF8": "utf-8",
    "GB 18030-2000": "gb18030",
    "BIG-5": "big5",
}


class Unreadable(ValueError):
    """A message that cannot be read. The text says why."""


class Position(NamedTuple):
    """A place in a record. Component 0 is the whole field."""

    record: str
    field: int
    component: int
    subcomponent: int

    @classmethod
    def parse(cls, text: object) -> "Position":
        """`O-4.3` or `OBX-5`, numbered as the standards do: ASTM counts the record type, and HL7 does not."""
        if not (found := _POSITION.fullmatch(str(text).strip().upper())):
            raise ValueError(f"{text!r} is not a position such as O-4.3 or OBX-5")
        record, field, component, subcomponent = found.groups(default="0")
        return cls(record, int(field) - (len(record) == 1), int(component), int(subcomponent))


# Compared by identity, which is quick to hash. Messages that declare the same delimiters share one object.
@dataclass(frozen=True, eq=False)
class Delimiters:
    field: str
    component: str
    repeat: str
    escape: str
    subcomponent: str = ""

    def text(self, record: Record, position: Position) -> str:
        """What stands at a position, without padding or escapes. Of a component, the first repeat."""
        _, field, component, subcomponent = position
        if field >= len(record) or not (text := record[field][:MAX_FIELD_LENGTH]):
            return ""
        if component:
            parts = text.partition(self.repeat)[0].split(self.component, component)
            text = parts[component - 1] if component <= len(parts) else ""
            if subcomponent and self.subcomponent:
                parts = text.split(self.subcomponent, subcomponent)
                text = parts[subcomponent - 1] if subcomponent <= len(parts) else ""
        return self.plain(text)

    def plain(self, text: str) -> str:
        if self.escape in text:
            text = self._sequences.sub(self._character, text)
        text = text.strip()
        return "" if text == '""' else text

    def escaped(self, text: str) -> str:
        """Text that stays text in a field."""
        return text.translate(self._escapes)

    @cached_property
    def _letters(self) -> dict[str, str]:
        meant = self.field, self.component, self.repeat, self.escape, self.subcomponent
        return {letter: character for letter, character in zip("FSRET", meant, strict=True) if character}

    @cached_property
    def _sequences(self) -> re.Pattern[str]:
        mark = re.escape(self.escape)
        return re.compile(f"{mark}([{''.join(self._letters)}]|X(?:[0-9A-Fa-f]{{2}})+){mark}")

    @cached_property
    def _escapes(self) -> dict[int, str]:
        names = {code: f"X{code:02X}" for code in (*range(32), 127)}
        names |= {ord(character): letter for letter, character in self._letters.items()}
        return {code: f"{self.escape}{name}{self.escape}" for code, name in names.items()}

    def _character(self, found: re.Match[str]) -> str:
        return self._letters.get(found[1]) or bytes.fromhex(found[1][1:]).decode("latin-1")


HL7_DELIMITERS = Delimiters("|", "^", "~", "\\", "&")


@lru_cache(maxsize=64)
def _delimiters(format: Format, field: str, declared: str) -> Delimiters:
    # Loggers that quote their text double the backslash.
    marks = "".join(dict.fromkeys(declared))
    if format == "astm1238" and not marks.startswith("^"):
        format = "astm"
    if format == "astm" and len(marks) >= 2:
        return Delimiters(field, marks[1], marks[0], marks[2:3] or "&")
    if len(marks) >= 2:
        return Delimiters(field, marks[0], marks[1], marks[2:3] or "\\", marks[3:4])
    raise Unreadable("the header does not declare its delimiters")


class WireMessage:
    """One message. `lines` are its records as they were sent, and `records` the same as fields."""

    def __init__(self, data: bytes, encoding: str = "latin-1") -> None:
        """A character set that MSH-18 names takes the place of `encoding`."""
        self.lines = [kept for line in data.splitlines() if (kept := line.strip(b" \t\0"))]
        if len(self.lines) > MAX_RECORDS:
            raise Unreadable(f"the message has {len(self.lines):,} records, and the limit is {MAX_RECORDS:,}")
        first = self.lines[0] if self.lines else b""
        if not (HL7_HEADER.match(first) or ASTM_HEADER.match(first)):
            raise Unreadable("the message does not start with an MSH segment or an H record")
        self.protocol: Protocol = "hl7" if first.startswith(b"MSH") else "astm"
        header = first.decode("latin-1")
        field = header[3 if self.protocol == "hl7" else 1]
        fields = header.split(field, 18)
        if self.protocol == "hl7" and len(fields) > 17:
            encoding = _CHARACTER_SETS.get(fields[17].strip().upper(), encoding)
        self.encoding = encoding
        self.records = [line.decode(encoding, "replace").split(field) for line in self.lines]
        for record in self.records:
            record[0] = record[0].rstrip().upper()
        self.header = self.records[0]
        if self.protocol == "hl7":
            # MSH-1 is the separator itself.
            self.header.insert(1, field)
        # The first record of each type.
        self.first = {record[0]: record for record in reversed(self.records)}
        is_1238 = self.protocol == "astm" and bool(self.first.keys() & IN_ASTM_1238) and "R" not in self.first
        self.format: Format = "astm1238" if is_1238 else self.protocol
        self.delimiters = _delimiters(self.format, field, fields[1][:8])
        # HL7's message type. Some senders join it to the event, as ORU_R01.
        self.kind = self.text("MSH-9")[:3].upper()

    @property
    def is_whole(self) -> bool:
        """Whether an ASTM message ends in its terminator, with no code for an abort or an error."""
        last = self.records[-1]
        return last[0] == "L" and "".join(last[2:3]).strip() not in ("T", "R", "E")

    def text(self, position: str) -> str:
        """What stands at a position in the first record of its type."""
        place = position_of(position)
        return self.delimiters.text(record, place) if (record := self.first.get(place.record)) else ""

    @property
    def event(self) -> str:
        return (self.text("MSH-9.2") or self.text("MSH-9.1")[4:])[:3]

    def as_sent(self, position: str) -> str:
        """A whole field with its delimiters and escapes, to be echoed in an answer."""
        record, index, _, _ = position_of(position)
        return "".join(self.first.get(record, [])[index : index + 1])[:MAX_FIELD_LENGTH]


position_of = lru_cache(Position.parse)
