"""Gathering a stream of records into messages, in bounded memory."""

import re
from collections.abc import Iterator, Sequence

from hemogate.gateway.analyzers.received import KEPT_BYTES, MAX_MESSAGE_BYTES, TOO_LARGE, Received
from hemogate.gateway.analyzers.records import ASTM_HEADER, HL7_HEADER, IN_ASTM_1238, MAX_FIELD_LENGTH

# Padding, a byte order mark, or the frame number that some loggers leave before a record.
_BEFORE_A_RECORD = re.compile(rb"(?:\xef\xbb\xbf|[\x00-\x20])*(?:[0-7](?=(?:[A-Z]|OB[RX])\|))?")
_RECORD = re.compile(rb"[A-Z](?:[A-Z0-9]{2})?\|")
_BATCH_SEGMENTS = (b"FHS", b"BHS", b"BTS", b"FTS")
_IN_ASTM_1238 = {sent.encode(): kind.encode() for sent, kind in IN_ASTM_1238.items()}


class Assembler:
    """A message runs from its header to ASTM's L record, the next header, or a `finish`.

    After a failure an ASTM sender does not repeat the samples that it had finished (LIS02's storage rule).
    So each sample is handed over as soon as the next begins, under its header and a made-up L record.
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self._lines: list[bytes] = []
        self._size = 0
        self._problem: str | None = None
        self._patient: list[bytes] = []
        self._tube: list[bytes] = []
        self._has_results = False
        self._framed = False
        # The rest of a message that was refused for its size is passed over.
        self.overflowed = False

    @property
    def busy(self) -> bool:
        return bool(self._lines or self._partial)

    @property
    def unfinished(self) -> Sequence[bytes]:
        """The whole records of the message under way. Each message has a list of its own."""
        return self._lines

    def feed(self, text: bytes, framed: bool = False) -> Iterator[Received]:
        """Text that is not a record is line noise, unless it came in a frame: then it is handed over too."""
        self._framed = framed
        for piece in text.splitlines(keepends=True):
            self._partial += piece
            if self._size + len(self._partial) > MAX_MESSAGE_BYTES:
                yield from self.overflow()
            elif piece.endswith((b"\r", b"\n")):
                yield from self._end_line()

    def damage(self, problem: str) -> None:
        """Mark the message under way as one that must not be read."""
        self._problem = self._problem or problem

    def overflow(self) -> Iterator[Received]:
        kept, first = b"\r".join([*self._lines, self._partial[:KEPT_BYTES]])[:KEPT_BYTES], not self.overflowed
        self._clear()
        self._partial.clear()
        self.overflowed = True
        if first:
            yield Received(kept, TOO_LARGE)

    def finish(self) -> Iterator[Received]:
        """The stream has ended or broken off. An ASTM record that is cut short gets no line end."""
        cut = bool(self._partial.strip())
        yield from self._end_line()
        for received in self._hand_over():
            yield (
                received._replace(data=received.data[:-1]) if cut and received.data[:1] == b"H" else received
            )
        self._problem, self.overflowed = None, False

    def _end_line(self) -> Iterator[Received]:
        skipped = _BEFORE_A_RECORD.match(self._partial)
        line = bytes(self._partial[skipped.end() if skipped else 0 :]).rstrip(b"\r\n\x1c\x1a")
        self._partial.clear()
        if not line or line.startswith(_BATCH_SEGMENTS):
            return
        if ASTM_HEADER.match(line) or HL7_HEADER.match(line):
            yield from self._hand_over()
            self.overflowed = False
        elif self.overflowed or not (self._lines or self._framed or _RECORD.match(line)):
            return
        elif self._lines and ASTM_HEADER.match(self._lines[0]):
            yield from self._add_astm(line, self._lines[0][1:2])
            return
        self._add(line)

    def _add_astm(self, line: bytes, separator: bytes) -> Iterator[Received]:
        kind = line.partition(separator)[0].strip().upper()
        kind = _IN_ASTM_1238.get(kind, kind)
        tube = line.split(separator, 4)[2:4] if kind == b"O" else self._tube
        if self._has_results and (kind == b"P" or tube != self._tube):
            header, patient, problem = self._lines[0], self._patient, self._problem
            self._add(separator.join((b"L", b"1", b"N")))
            yield from self._hand_over()
            self._patient, self._problem = patient if kind == b"O" else [], problem
            for shared in (header, *self._patient):
                self._add(shared[:MAX_FIELD_LENGTH])
        self._add(line)
        self._tube = tube
        if kind == b"P":
            self._patient = [line]
        elif kind == b"R":
            self._has_results = True
        elif kind == b"L":
            yield from self._hand_over()

    def _add(self, line: bytes) -> None:
        self._lines.append(line)
        # Each line costs memory of its own, however short it is.
        self._size += max(len(line) + 1, 32)

    def _hand_over(self) -> Iterator[Received]:
        if self._lines:
            received = Received(b"\r".join(self._lines) + b"\r", self._problem)
            self._clear()
            yield received

    def _clear(self) -> None:
        self._lines, self._patient, self._tube = [], [], []
        self._size, self._problem, self._has_results = 0, None, False
