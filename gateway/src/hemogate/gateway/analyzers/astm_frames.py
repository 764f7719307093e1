"""The frames of the ASTM link (CLSI LIS01): STX, a number, text, ETB or ETX, and a checksum."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hemogate.gateway.analyzers.received import MAX_MESSAGE_BYTES

STX, ETX, EOT, ENQ, ACK, NAK, ETB = (bytes([code]) for code in (2, 3, 4, 5, 6, 21, 23))

_OUTSIDE_A_FRAME = re.compile(rb"[\x02\x04\x05\x06\x15]")
_INSIDE_A_FRAME = re.compile(rb"[\x02\x03\x04\x05\x17]")
# Every receiver takes frames of this size.
_TEXT_BYTES = 240


class Frame(NamedTuple):
    """`body` runs from the number through ETB or ETX, and is empty for a frame over the size limit."""

    body: bytes
    checksum: bytes

    @property
    def intact(self) -> bool:
        return self.body[:1].isdigit() and self.checksum.upper() == _checksum(self.body)

    @property
    def number(self) -> int:
        return self.body[0] - ord("0")

    @property
    def text(self) -> bytes:
        """Its part of the records. ETX ends a record, and ETB may cut one anywhere."""
        return self.body[1:-1] + (b"\r" if self.body.endswith(ETX) else b"")


class Unframed(NamedTuple):
    """Bytes outside any frame: line ends, noise, or records sent with no link layer."""

    text: bytes


def _checksum(body: bytes) -> bytes:
    return b"%02X" % (sum(body) % 256)


def frames_of(records: list[bytes]) -> list[bytes]:
    frames: list[bytes] = []
    for record in records:
        text = record + b"\r"
        for start in range(0, len(text), _TEXT_BYTES):
            end = ETX if start + _TEXT_BYTES >= len(text) else ETB
            body = b"%d" % ((len(frames) + 1) % 8) + text[start : start + _TEXT_BYTES] + end
            frames.append(STX + body + _checksum(body) + b"\r\n")
    return frames


class FrameScanner:
    """Cuts a stream into frames, control characters and loose text, wherever its reads were cut."""

    def __init__(self) -> None:
        # None outside a frame.
        self._body: bytearray | None = None
        # None until the body is complete.
        self._checksum: bytes | None = None

    @property
    def in_frame(self) -> bool:
        return self._body is not None

    @property
    def unfinished(self) -> bytes:
        """The text of the frame under way."""
        return bytes(self._body or b"")[1:]

    def feed(self, data: bytes) -> Iterator[Frame | Unframed | bytes]:
        at = 0
        while at < len(data):
            if self._body is None:
                found = _OUTSIDE_A_FRAME.search(data, at)
                if (end := found.start() if found else len(data)) > at:
                    yield Unframed(data[at:end])
                at = end + 1
                if found and found[0] == STX:
                    self._body, self._checksum = bytearray(), None
                elif found:
                    yield found[0]
            elif self._checksum is None:
                found = _INSIDE_A_FRAME.search(data, at)
                if found and found[0] not in (ETX, ETB):
                    # The sender has abandoned this frame.
                    self._body, at = None, found.start()
                    continue
                end = found.end() if found else len(data)
                self._body += data[at:end]
                at, self._checksum = end, b"" if found else None
                if len(self._body) > MAX_MESSAGE_BYTES:
                    self._body = None
                    yield Frame(b"", b"")
            else:
                taken = data[at : at + 2 - len(self._checksum)]
                at, self._checksum = at + len(taken), self._checksum + taken
                if len(self._checksum) == 2:
                    body, self._body = bytes(self._body), None
                    yield Frame(body, self._checksum)
