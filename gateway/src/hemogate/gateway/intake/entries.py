"""An input's forms on its way through the gateway: delivered, read, and committed."""

from msgspec import Struct

from hemogate.gateway.store.entries import Entry, Outcome, Outgoing

__all__ = ["Committed", "Delivery", "Entry", "Outcome", "Outgoing"]


class Delivery(Struct, gc=False):
    """What a transport hands over.

    `payload` is the contract's JSON. A transport that translated it gives the original as `raw`, and one
    that could not gives the original as `payload`, with the `problem`.
    """

    kind: str
    device: str
    payload: bytes
    received_at: float
    raw: bytes | None = None
    problem: str | None = None
    from_operator: bool = False
    # Where it stood in a file.
    line: int | None = None
    # Its `problem` is a failure of hemogate, and no mistake of the sender.
    failed: bool = False


class Committed(Struct):
    """What one transaction put on disk. Results are in the order of their inputs."""

    entries: list[Entry]
    results: list[Outgoing]
