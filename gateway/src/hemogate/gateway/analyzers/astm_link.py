"""The host's end of an ASTM link (CLSI LIS01), without I/O.

- A frame is acknowledged only after every message that it completes has been handed over.
- A frame's text is used once: a damaged frame or one out of turn gets NAK, and a repeated one gets ACK again.
- A message that breaks off is handed over as it stands, so that it is listed among the rejected messages.
- The host sends only answers to queries, and gives way if the analyzer bids at the same moment.
- Records that come with no frames (Sysmex's E1381-95 mode on TCP) are taken, and never acknowledged.
"""

from collections import deque
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from hemogate.gateway.analyzers.assembly import Assembler
from hemogate.gateway.analyzers.astm_answers import astm_answer
from hemogate.gateway.analyzers.astm_frames import (
    ACK,
    ENQ,
    EOT,
    NAK,
    Frame,
    FrameScanner,
    Unframed,
    frames_of,
)
from hemogate.gateway.analyzers.link import Steps
from hemogate.gateway.analyzers.records import ASTM_HEADER
from hemogate.gateway.analyzers.translation import Translation

# LIS01's timers: for a reply, for the next frame, and before the host bids again.
REPLY_SECONDS = 15.0
RECEIVE_SECONDS = 30.0
REBID_SECONDS = 20.0
# A sender gives up after a frame and six repeats. Any more, and its numbers could come round again.
MAX_TRIES = 7
_MAX_ANSWERS = 100


class AstmLink:
    patience_seconds = REPLY_SECONDS

    def __init__(self) -> None:
        self._scanner = FrameScanner()
        self._assembler = Assembler()
        self._state: Literal["neutral", "receiving", "bidding", "sending", "deferring"] = "neutral"
        self._accepted: Frame | None = None
        # Refusals in a row, by whichever side is receiving.
        self._refusals = 0
        self._answers: deque[list[bytes]] = deque(maxlen=_MAX_ANSWERS)
        self._unsent: deque[bytes] = deque()

    @property
    def timeout_seconds(self) -> float | None:
        if self._state in ("bidding", "sending"):
            return REPLY_SECONDS
        if self._state == "deferring":
            return REBID_SECONDS
        at_work = self._state == "receiving" or self._assembler.busy or self._scanner.in_frame
        return RECEIVE_SECONDS if at_work else None

    @property
    def unfinished(self) -> Sequence[bytes]:
        return self._assembler.unfinished

    def feed(self, data: bytes) -> Steps:
        for token in self._scanner.feed(data):
            if isinstance(token, Frame):
                yield from self._receive(token)
            elif isinstance(token, Unframed):
                if self._state == "neutral":
                    yield from self._receive_unframed(token.text)
            elif self._state in ("bidding", "sending"):
                yield from self._send(token)
            elif token == ENQ:
                yield from self._restart("receiving")
                yield ACK
            elif token == EOT:
                yield from self._restart("neutral")
        yield from self._bid()

    def stored(self, translation: Translation, problem: str | None, now: datetime) -> None:
        _, message, profile, found = translation
        if message is not None and profile is not None and "Q" in message.first:
            self._answers.append(astm_answer(message, profile, found, now))

    def expire(self) -> Steps:
        self._scanner = FrameScanner()
        if self._state in ("bidding", "sending"):
            self._answers.clear()
            yield EOT
        yield from self._restart("neutral")
        yield from self._bid()

    def _restart(self, state: Literal["neutral", "receiving"]) -> Steps:
        yield from self._assembler.finish()
        self._state, self._accepted, self._refusals = state, None, 0

    def _receive(self, frame: Frame) -> Steps:
        if self._state != "receiving":
            yield from self._restart("receiving")
        if not frame.body:
            yield from self._assembler.overflow()
        elif frame == self._accepted and not self._assembler.overflowed:
            self._refusals = 0
            yield ACK
            return
        elif frame.intact and self._is_next(frame):
            self._accepted, self._refusals = frame, 0
            yield from self._assembler.feed(frame.text, framed=True)
            yield NAK if self._assembler.overflowed else ACK
            return
        self._refusals += 1
        yield NAK

    def _is_next(self, frame: Frame) -> bool:
        # Some senders number each message from 1, within one transmission.
        if frame.number == 1 and ASTM_HEADER.match(frame.body, 1):
            return True
        expected = (self._accepted.number + 1) % 8 if self._accepted else 1
        return frame.number == expected and self._refusals < MAX_TRIES

    def _receive_unframed(self, text: bytes) -> Steps:
        for received in self._assembler.feed(text):
            waiting = len(self._answers)
            yield received
            if len(self._answers) > waiting:
                yield b"".join(record + b"\r" for record in self._answers.pop())

    def _bid(self) -> Steps:
        if self._answers and self._state == "neutral" and not self._scanner.in_frame:
            self._state, self._refusals = "bidding", 0
            self._unsent = deque(frames_of(self._answers[0]))
            yield ENQ

    def _send(self, reply: bytes) -> Steps:
        if reply == ENQ or (self._state == "bidding" and reply == NAK):
            # The analyzer is busy, or has bid too and will bid again.
            self._state = "deferring"
        elif self._state == "bidding":
            if reply == ACK:
                self._state = "sending"
                yield self._unsent[0]
        else:
            # EOT also acknowledges a frame. Its request to interrupt may be ignored.
            self._refusals = self._refusals + 1 if reply == NAK else 0
            if reply != NAK:
                self._unsent.popleft()
            if self._unsent and self._refusals < MAX_TRIES:
                yield self._unsent[0]
            else:
                self._answers.popleft()
                self._state = "neutral"
                yield EOT
