"""What a commit writes: the inputs that were read, and their results."""

from typing import Literal

from msgspec import Struct

from hemogate.pipelines.messages import Input, Message, Result

# `isolated` is simulated data in a real store, or the reverse. It is answered, and kept out of all state.
Outcome = Literal["accepted", "isolated", "rejected", "duplicate"]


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
    specimen: str | None = None
    # It was refused because its record had changed since its author saw it.
    stale: bool = False
    # A person or a program entered it, and waits for the answer.
    from_operator: bool = False
    # Its `reason` is a failure of hemogate, and no mistake of the sender.
    failed: bool = False

    @property
    def is_fault(self) -> bool:
        """Whether it was rejected because hemogate failed on it."""
        return self.outcome == "rejected" and self.failed

    @property
    def is_refused_form(self) -> bool:
        """Whether it is a person's entry that was refused. They were told why at once, so it needs no follow-up."""
        return self.from_operator and self.outcome == "rejected" and not self.is_fault


class Outgoing(Struct, gc=False):
    """A result, and the bytes that are stored and published for it."""

    result: Result
    payload: bytes
    input_seq: int | None
