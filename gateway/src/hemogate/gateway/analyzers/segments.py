"""Writing HL7 segments, within the lengths that the standard allows."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, tzinfo

from hemogate.gateway.analyzers.records import HL7_DELIMITERS, Delimiters
from hemogate.pipelines.specimens.record import Order

NAME_LENGTH, TEXT_LENGTH = 20, 199

# By the field's number, as they are sent.
Fields = Mapping[int, str]


class Writer:
    def __init__(self, marks: Delimiters = HL7_DELIMITERS) -> None:
        self.marks, self.text = marks, marks.escaped

    def cut(self, text: str, length: int = TEXT_LENGTH) -> str:
        """The text, escaped and cut so that it fits the length with its escapes. Do not use it for an id."""
        text = text[:length]
        while len(escaped := self.text(text)) > length:
            text = text[:-1]
        return escaped

    def lines(self, text: str) -> list[str]:
        """All of a text, in pieces that each fit a field's repeat."""
        pieces = [""]
        for escaped in map(self.text, text):
            if len(pieces[-1]) + len(escaped) > TEXT_LENGTH:
                pieces.append("")
            pieces[-1] += escaped
        return pieces

    def joined(self, *components: str) -> str:
        return self.marks.component.join(components).rstrip(self.marks.component)

    def segment(self, kind: str, fields: Fields) -> str:
        filled, separator = [""] * (max(fields) + 1), self.marks.field
        for number, field in fields.items():
            filled[number] = field
        # MSH-1 is the separator itself.
        filled[: 2 if kind == "MSH" else 1] = [kind]
        return separator.join(filled).rstrip(separator) + "\r"

    def header(self, fields: Fields) -> str:
        marks = self.marks
        declared = marks.component + marks.repeat + marks.escape + marks.subcomponent
        return self.segment("MSH", {2: declared, **fields})

    def issuer(self, name: str = "", universal: str = "", kind: str = "") -> list[str]:
        """A name that is too long for the first of the three places stands in the second, as a local one."""
        if len(self.text(name)) <= NAME_LENGTH:
            return [self.text(name), self.text(universal), self.text(kind)]
        return ["", self.text(universal or name), self.text(kind if universal else "L")]

    def number(self, components: Sequence[str]) -> str:
        """An order's number, and who issued it."""
        return self.joined(self.text("".join(components[:1])), *self.issuer(*components[1:4]))

    def code(self, components: Sequence[str]) -> str:
        lengths = (TEXT_LENGTH, TEXT_LENGTH, NAME_LENGTH) * 2
        return self.joined(*map(self.cut, components, lengths))

    def patient(self, id: str, authority: str | None, order: Order | None) -> str:
        """The PID segment. The id goes back in the form in which the order had it."""
        known = order if order and order.patient_id == id else Order([], 0)
        *issuer, kind = known.patient_id_form or (authority or "", "")
        mark = self.marks.subcomponent
        issued = mark.join(self.issuer(*issuer[:3])).rstrip(mark)
        # The name is required, and type U says that it is not given.
        name = self.joined(*map(self.cut, known.patient_name or ())) or self.joined(*[""] * 6, "U")
        cx = self.joined(self.text(id), "", "", issued, self.text(kind))
        return self.segment("PID", {1: "1", 3: cx, 5: name, 7: day(known.birth_date), 8: known.sex or ""})

    def visit(self, ward: str) -> str:
        """Class U: whether the patient is admitted is not known."""
        return self.segment("PV1", {1: "1", 2: "U", 3: self.cut(ward, NAME_LENGTH)})


def day(value: date | None) -> str:
    return f"{value.year:04}{value:%m%d}" if value else ""


def moment(time: datetime | float | None, zone: tzinfo | None) -> str:
    """On the site's clock and with its offset, so that a reader who ignores offsets is right too."""
    if time is None:
        return ""
    if not isinstance(time, datetime):
        time = datetime.fromtimestamp(time, UTC)
    local = time.replace(tzinfo=time.tzinfo or zone).astimezone(zone)
    # Before standard time, offsets had seconds.
    written = f"{local:%m%d%H%M%S%z}"
    return f"{local.year:04}{written}" if len(written) == 15 else moment(local, UTC)
