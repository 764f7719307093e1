"""A message as it comes off a link or out of a file, and the ways in which it can arrive damaged."""

from typing import NamedTuple

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
# Of a message over the limit, this much is kept.
KEPT_BYTES = 64 * 1024

TOO_LARGE = f"the message is over the limit of {MAX_MESSAGE_BYTES:,} bytes"
CUT_OFF = "the message was cut off before its end"
UNFRAMED = "the message came without MLLP's start and end bytes"
BAD_CHECKSUM = "a frame does not match its checksum, so its text is not as sent"
# Reading the message again under another profile cannot help with these.
DAMAGE = (TOO_LARGE, CUT_OFF, UNFRAMED, BAD_CHECKSUM)


class Received(NamedTuple):
    """`data` is the records without their framing, and `problem` one of `DAMAGE`."""

    data: bytes
    problem: str | None = None
