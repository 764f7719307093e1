"""An input's forms on its way through the gateway: delivered, read, and committed."""

from typing import Literal

from msgspec import Struct

from hemogate.pipelines.messages import Input, Message, Result

# `isolated` is simulated data in a real store, or the reverse. It is answered, and kept out of all state.
Outcome = Literal["accepted", "isolated", "rejected", "duplicate"]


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


class Entry(Struct, gc=False):
    """A delivery that has been read: it has an identity, and either an `input` or a `reason`."""

    id: str
    kind: str
    device: str
    payload: bytes
    received_at: float
    raw: bytes | None
    input: Input[Message] | None = None
    reason: str | None = None
    ref: str = ""
    at: float = 0.0
    subject: str | None = None
    # Set by the commit. A duplicate has the number of its original.
    outcome: Outcome = "accepted"
    seq: int = 0


class Outgoing(Struct, gc=False):
    """A result, and the bytes that are stored and published for it."""

    result: Result
    payload: bytes
    input_seq: int | None


class Committed(Struct):
    """What one transaction put on disk. Results are in the order of their inputs."""

    entries: list[Entry]
    results: list[Outgoing]
