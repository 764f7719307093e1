"""Which records of a message belong together: each order with its patient, specimen and results."""

from collections.abc import Iterator
from dataclasses import dataclass

from hemogate.gateway.analyzers.records import MAX_FIELD_LENGTH, Record, WireMessage

_PATIENT = {"P", "PID"}
LEVELS = _PATIENT | {"PV1", "O", "SPM", "SAC", "ORC", "OBR"}


@dataclass
class Order:
    """Record numbers in the message: of its header, patient, specimen and order, by type, and of its results."""

    message: WireMessage
    levels: dict[str, int]
    rows: list[int]

    @property
    def patient(self) -> int | None:
        return self.levels.get("P", self.levels.get("PID"))

    def context(self) -> dict[str, Record]:
        return {kind: self.message.records[place] for kind, place in self.levels.items()}


def orders_in(message: WireMessage) -> Iterator[Order]:
    """Levels nest in the order of their arrival, so a specimen may lead its orders (OUL) or follow (ORU)."""
    header = {message.header[0]: 0}
    order = Order(message, dict(header), [])
    for place, record in enumerate(message.records[1:], 1):
        kind = record[0]
        if kind not in LEVELS:
            order.rows.append(place)
        elif kind in _PATIENT and len(order.levels) == 1 and _are_comments(message, order.rows):
            # A comment on the header may be an alarm, so it stays with the first patient.
            order.levels[kind] = place
        elif kind in order.levels or kind in _PATIENT:
            yield order
            above = {level: at for level, at in order.levels.items() if at < order.levels.get(kind, 0)}
            order = Order(message, header | above | {kind: place}, [])
        else:
            order.levels[kind] = place
    yield order


def _are_comments(message: WireMessage, rows: list[int]) -> bool:
    return not any(message.records[place][0] in ("R", "OBX") for place in rows)


def excerpt(orders: list[Order]) -> bytes:
    """A message of its own that holds just these orders, in the analyzer's bytes."""
    message = orders[0].message
    lines = {
        place: message.lines[place][:MAX_FIELD_LENGTH] for order in orders for place in order.levels.values()
    }
    lines |= {place: message.lines[place] for order in orders for place in order.rows}
    if message.protocol == "astm":
        lines[len(message.lines) - 1] = message.lines[-1][:MAX_FIELD_LENGTH]
    return b"".join(lines[place] + b"\r" for place in sorted(lines))
