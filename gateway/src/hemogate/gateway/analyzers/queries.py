"""Host queries: which tubes an analyzer asks about, and what it is told of each."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from hemogate.gateway.analyzers.lis_messages import is_from_lis
from hemogate.gateway.analyzers.records import Position, WireMessage
from hemogate.gateway.analyzers.samples import SIMULATOR
from hemogate.gateway.store.specimens import SqliteSpecimens
from hemogate.pipelines.specimens import panels
from hemogate.pipelines.specimens.rack import Rack
from hemogate.pipelines.specimens.record import BLOOD_COUNT, Order, Specimen
from hemogate.pipelines.specimens.register import Register
from hemogate.pipelines.specimens.settings import SpecimenSettings
from hemogate.pipelines.specimens.work import awaits_rerun
from hemogate.pipelines.state import State

# A rack holds ten tubes, and a tray some tens.
MAX_ASKED = 100
_HL7_PLACES = {
    "ORM": ("ORC-3.1", "ORC-2.1", "OBR-3.1", "OBR-2.1"),
    "QRY": ("QRD-8.1", "QRD-8.2"),
    "QBP": ("QPD-3.1",),
}


class QueriedSample(NamedTuple):
    """`field` is the sample as the query has it, for analyzers that want it back with its rack."""

    sample_id: str
    field: str = ""


class Work(NamedTuple):
    """What to run on a tube. `order` is empty where only a rule or a person has asked."""

    tube: Specimen
    order: Order
    tests: list[str]

    def codes(self, known: Mapping[str, Sequence[str]]) -> list[str]:
        """In the analyzer's words. `known` has codes for a test, or for several that are joined by +."""
        left, codes = list(self.tests), list[str]()
        while left:
            fitting = (name for name in known if left[0] in name.split("+") and {*name.split("+")} <= {*left})
            name = max(fitting, key=lambda each: each.count("+"), default=left[0])
            codes += known.get(name, [name])
            left = [test for test in left if test not in name.split("+")]
        return list(dict.fromkeys(codes))


# Each tube of a query, with its work if it has any.
QueriedWork = Sequence[tuple[QueriedSample, Work | None]]
FindWork = Callable[[WireMessage, str, float], QueriedWork]


def is_query(message: WireMessage) -> bool:
    if message.protocol == "astm":
        return "Q" in message.first
    return message.kind in _HL7_PLACES and not is_from_lis(message)


def asked_in(message: WireMessage) -> list[QueriedSample]:
    if message.protocol == "hl7":
        return [QueriedSample(next(filter(None, map(message.text, _HL7_PLACES[message.kind])), ""))]
    marks, asked = message.delimiters, list[QueriedSample]()
    for record in (each for each in message.records if each[0] == "Q"):
        # Status A withdraws the query.
        withdrawn = marks.text(record, Position.parse("Q-13")) == "A"
        for field in "".join(record[2:3]).split(marks.repeat)[: MAX_ASKED - len(asked)]:
            parts = [marks.plain(part) for part in field[:200].split(marks.component)]
            asked.append(QueriedSample("" if withdrawn else _sample_id(parts), field[:200]))
    return asked


def _sample_id(parts: list[str]) -> str:
    """Q-3 is patient^sample, the sample alone, or rack^position^sample with a letter for how that was read."""
    first, second, third, fourth = (*parts, "", "", "")[:4]
    if fourth in ("A", "B", "C", "M") or (third and len(second) <= 2 and (first or not second)):
        return third
    return second or first


def work_finder(db: sqlite3.Connection, settings: SpecimenSettings, zone: tzinfo | None) -> FindWork:
    def find(message: WireMessage, device: str, now: float) -> QueriedWork:
        register = Register(BLOOD_COUNT, State(rack=Rack(SqliteSpecimens(db), zone)), settings)
        simulated = SIMULATOR in (message.text("H-5.1"), message.text("MSH-3.1"))
        return [
            (asked, _work(register.asked_for(asked.sample_id, device, now, simulated)))
            for asked in asked_in(message)
        ]

    return find


def _work(tube: Specimen | None) -> Work | None:
    if tube is None or not (tests := panels.to_run(tube, again=awaits_rerun(tube))):
        return None
    return Work(tube, tube.order or Order([], tube.at), tests)


def local_time(seconds: float | None, now: datetime) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, now.tzinfo)
