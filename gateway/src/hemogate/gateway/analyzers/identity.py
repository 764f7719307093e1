"""The sample id, and the patient id with its assigning authority."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hemogate.gateway.analyzers.profile import Layout, holds
from hemogate.gateway.analyzers.records import MAX_FIELD_LENGTH, Delimiters, Position, Record

# HL7 table 0203: the record number, the patient's internal or external id, and last the social security number.
_RANKS = {"MR": 0, "MRN": 0, "": 1, "PI": 1, "PT": 1, "SS": 3, "SSN": 3}
_OTHER_RANK = 2
_MAX_REPEATS = 20
# In one repeat: the id, the three parts of its authority, and its type.
_ID_PARTS = [Position("PID", 0, *part) for part in ((1, 0), (4, 1), (4, 2), (4, 3), (5, 0))]


class PatientId(NamedTuple):
    id: str
    authority: str = ""
    type: str = ""
    # The authority's name, universal id and the kind of that, and the id's type, as they were sent.
    form: tuple[str, ...] = ()

    @property
    def rank(self) -> int:
        return _RANKS.get(self.type, _OTHER_RANK)

    @property
    def issuer(self) -> str:
        """One authority's account numbers and record numbers may coincide, so any other type is named."""
        return self.authority if self.rank < _OTHER_RANK else f"{self.authority}/{self.type}".lstrip("/")


def sample_ids(layout: Layout, context: Mapping[str, Record], delimiters: Delimiters) -> list[str]:
    """What stands at each of the layout's places for an id, best first. A place may be empty."""
    return [
        ""
        if holds(place.unless, context, delimiters)
        else delimiters.text(context.get(place.at.record, []), place.at)
        for place in layout.sample_id
    ]


def patient_id(layout: Layout, context: Mapping[str, Record], delimiters: Delimiters) -> PatientId | None:
    """The best-ranked id. After the first position, an id with no type may be a bed number, so it ranks lower."""
    found = (
        (_OTHER_RANK if later and not each.type else each.rank, each)
        for later, position in enumerate(layout.patient_id)
        for each in _ids_at(context.get(position.record, []), position, delimiters)
        if each.id
    )
    return min(found, key=lambda ranked: ranked[0], default=(0, None))[1]


def _ids_at(record: Record, position: Position, delimiters: Delimiters) -> Iterator[PatientId]:
    if position.record != "PID" or position.field not in (2, 3, 4) or position[2:] != (1, 0):
        yield PatientId(delimiters.text(record, position))
    else:
        yield from patient_ids_in(record, position.field, delimiters)


def patient_ids_in(record: Record, number: int, delimiters: Delimiters) -> Iterator[PatientId]:
    """The field repeats, and each repeat is `id^check digit^scheme^authority^type`."""
    field = "".join(record[number : number + 1])[:MAX_FIELD_LENGTH]
    for repeat in filter(None, field.split(delimiters.repeat)[:_MAX_REPEATS]):
        id, name, universal_id, scheme, type = [delimiters.text([repeat], part) for part in _ID_PARTS]
        if not type and name.upper() in ("MR", "SS"):
            # The sender is one component short.
            name, type = "", name
        form = name[:150], universal_id[:150], scheme[:20], type[:20]
        yield PatientId(id, (name or universal_id)[:150], type.upper()[:20], form)
