"""Files of saved ASTM or HL7 traffic, with or without their framing."""

import re
import time
from collections.abc import Iterator
from typing import IO

from hemogate.gateway.analyzers.assembly import Assembler
from hemogate.gateway.analyzers.astm_frames import EOT, Frame, FrameScanner, Unframed
from hemogate.gateway.analyzers.profile import Profiles
from hemogate.gateway.analyzers.received import BAD_CHECKSUM, CUT_OFF, Received
from hemogate.gateway.analyzers.translation import Translator
from hemogate.gateway.intake.entries import Delivery

_CHUNK_BYTES = 64 * 1024
# Terminal programs and loggers spell out the control characters.
_SPELLED = {
    b"STX": b"\x02", b"ETX": b"\x03", b"EOT": b"\x04", b"ENQ": b"\x05", b"ACK": b"\x06", b"NAK": b"\x15",
    b"ETB": b"\x17", b"CR": b"\r", b"LF": b"\n", b"VT": b"\x0b", b"SB": b"\x0b", b"FS": b"\x1c", b"EB": b"\x1c",
}  # fmt: skip
_SPELLING = re.compile(rb"[<\[](%b)[>\]]" % b"|".join(_SPELLED))
# The length that some senders put before an MLLP block. Its bytes could pass for the start of a frame.
_LENGTH = re.compile(rb"\0[\0-\x40]..(?=\x0bMSH)", re.DOTALL)
_HEADER = re.compile(
    rb"(?:^|[\x00-\x1f]|\xef\xbb\xbf) *(?:[0-7]?H[^\w\s]{2}[\\^!~&@`]{2}|(?:MSH|FHS|BHS)[^\w\s][\\^!~&@$]{2})"
)


def is_saved_traffic(head: bytes) -> bool:
    """Whether the start of a file holds an ASTM or HL7 header."""
    return bool(_HEADER.search(_unspell(head)))


def read_saved(file: IO[bytes], profiles: Profiles, profile: str | None, device: str) -> Iterator[Delivery]:
    """A delivery for each sample, and one with a `problem` for each message that cannot be read."""
    translator = Translator(profiles, profile, device)
    for received in _messages(file):
        yield from translator.translate(received, time.time()).deliveries


def _unspell(data: bytes) -> bytes:
    return _LENGTH.sub(b"", _SPELLING.sub(lambda found: _SPELLED[found[1]], data))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    held = b""
    while chunk := file.read(_CHUNK_BYTES):
        data = _unspell(held + chunk)
        # The last bytes may be the start of a spelling or a length.
        held = data[-8:]
        yield data[:-8]
    yield held


def _messages(file: IO[bytes]) -> Iterator[Received]:
    """Frame numbers are not checked, since loggers join frames and drop their numbers' order."""
    scanner, assembler = FrameScanner(), Assembler()
    latest: Frame | None = None
    # A frame that failed its checksum, until the next shows whether it was sent again.
    damaged: Frame | None = None
    ends_a_line = True
    for chunk in _chunks(file):
        for token in scanner.feed(chunk):
            if isinstance(token, Unframed) and not (damaged or assembler.busy) and _HEADER.search(token.text):
                # Records without frames follow framed ones.
                latest = None
            if isinstance(token, Unframed) and latest is None:
                ends_a_line = token.text[-1] < 0x20
                yield from assembler.feed(token.text.replace(b"\x0b", b"\r").replace(b"\x1c", b"\r"))
            elif token == EOT and latest is not None and not damaged:
                yield from assembler.finish()
            elif isinstance(token, Frame):
                if latest is None or (not damaged and token != latest and _HEADER.match(token.text)):
                    yield from assembler.finish()
                frame = token if token.intact else _with_plain_line_ends(token)
                if damaged and damaged.body[:1] != frame.body[:1]:
                    yield from _feed_damaged(assembler, damaged)
                damaged = None if frame.intact else frame
                if not damaged and frame != latest:
                    yield from assembler.feed(frame.text, framed=True)
                latest = frame if not damaged or latest is None else latest
    if damaged:
        yield from _feed_damaged(assembler, damaged)
    if scanner.unfinished.strip():
        assembler.damage(CUT_OFF)
        yield from assembler.feed(scanner.unfinished, framed=True)
    for received in assembler.finish():
        cut = not ends_a_line and _stops_short(received.data)
        yield received._replace(problem=CUT_OFF) if cut else received


def _with_plain_line_ends(frame: Frame) -> Frame:
    """Undo what an editor does to the lines inside a frame. The checksum tells whether that was all."""
    return frame._replace(body=b"\r".join(filter(None, (line.rstrip() for line in frame.body.splitlines()))))


def _feed_damaged(assembler: Assembler, frame: Frame) -> Iterator[Received]:
    if not frame.body:
        yield from assembler.overflow()
    for line in frame.text.splitlines(keepends=True):
        if line.strip() or assembler.busy:
            assembler.damage(BAD_CHECKSUM)
            yield from assembler.feed(line)
    if assembler.busy:
        assembler.damage(BAD_CHECKSUM)


def _stops_short(data: bytes) -> bool:
    """HL7 has no terminator, so a cut shows only as a last OBX that stops at its value or unit, unlike the rest."""
    *others, last = data.splitlines()
    widths = [line.count(last[3:4]) for line in others if line.startswith(b"OBX")]
    return last.startswith(b"OBX") and last.count(last[3:4]) < min(7, min(widths, default=7))
