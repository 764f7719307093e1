"""The receiving end of HL7 over MLLP, without I/O: an answer to each message, once it is stored."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice

from hemogate.gateway.analyzers.assembly import Assembler
from hemogate.gateway.analyzers.link import Steps
from hemogate.gateway.analyzers.mllp import BlockScanner, block
from hemogate.gateway.analyzers.received import TOO_LARGE, Received
from hemogate.gateway.analyzers.records import HL7_DELIMITERS, WireMessage
from hemogate.gateway.analyzers.translation import HL7_RESULTS, Translation

RECEIVE_SECONDS = 60.0
# Messages that arrive together share a commit, up to this many.
_MAX_TOGETHER = 100

# For each kind of query, the type and the MSA code of the answer that there is no order.
_NO_ORDERS = {"ORM": ("ORR^O02", "AR"), "QRY": ("QCK^Q02", "AA"), "QBP": ("RSP^K11^RSP_K11", "AA")}
_LATER_HEADER = re.compile(rb"[\r\n][ \t\0]*MSH")
_UNKNOWN_SENDER = WireMessage(b"MSH|^~\\&|||||||||P|2.5.1")


class Hl7Link:
    # An acknowledgement names its message, so a late one does no harm.
    patience_seconds = math.inf

    def __init__(self) -> None:
        self._scanner = BlockScanner()
        self._answers: list[bytes] = []

    @property
    def timeout_seconds(self) -> float | None:
        return RECEIVE_SECONDS if self._scanner.busy else None

    def feed(self, data: bytes) -> Steps:
        return self._answering(self._scanner.feed(data))

    def stored(self, translation: Translation, problem: str | None, now: datetime) -> None:
        self._answers.append(_answer(translation.message, problem, now))

    def expire(self) -> Steps:
        return self._answering(self._scanner.finish())

    def _answering(self, messages: Iterator[Received]) -> Steps:
        waiting = chain.from_iterable(map(_unbatched, messages))
        while together := list(islice(waiting, _MAX_TOGETHER)):
            self._answers = []
            yield together
            for received, answer in zip(together, self._answers, strict=False):
                # A sender that broke off is not waiting, and would take this for its next message's answer.
                if answer and received.problem in (None, TOO_LARGE):
                    yield block(answer)


def _unbatched(received: Received) -> Iterator[Received]:
    """A block may hold several messages, each with a header of its own."""
    if received.problem is None and _LATER_HEADER.search(received.data):
        assembler = Assembler()
        yield from assembler.feed(received.data)
        yield from assembler.finish()
    else:
        yield received


def _answer(message: WireMessage | None, problem: str | None, now: datetime) -> bytes:
    """In the sender's own delimiters and character set."""
    if message is None or message.protocol != "hl7":
        message = _UNKNOWN_SENDER
    if (kind := message.kind) == "ACK":
        return b""
    marks = message.delimiters
    sent = [message.field("MSH", index) for index in range(19)]
    reply, code, after = f"ACK^{HL7_DELIMITERS.escaped(message.text('MSH-9.2')[:3])}".strip("^"), "AA", []
    if problem is not None:
        code = "AE" if kind in HL7_RESULTS else "AR"
    elif kind in _NO_ORDERS:
        reply, code = _NO_ORDERS[kind]
        if kind == "QRY":
            after = [["QAK", message.field("QRD", 4) or "SR", "NF"]]
        elif kind == "QBP":
            asked = [message.field("QPD", index) for index in (1, 2, 3)]
            after = [["QAK", asked[1], "NF", asked[0]], ["QPD", *asked]]
    if kind not in _NO_ORDERS and (sent[15], sent[16]) == ("AL", "NE"):
        # In enhanced mode, this sender asks only whether the message was committed.
        code = f"C{code[1]}"
    header = [
        "MSH", sent[2], sent[5] or "hemogate", sent[6], sent[3], sent[4], f"{now:%Y%m%d%H%M%S}", "",
        reply.replace("^", marks.component), f"{now:%y%m%d%H%M%S%f}", sent[11] or "P", sent[12] or "2.5.1",
        "", "", "", "", "", sent[18],
    ]  # fmt: skip
    segments = [header, ["MSA", code, sent[10], marks.escaped((problem or "")[:80])], *after]
    text = "".join(marks.field.join(segment).rstrip(marks.field) + "\r" for segment in segments)
    return text.encode(message.encoding, "replace")
