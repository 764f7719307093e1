"""The connection to the LIS: one message out, and its acknowledgements back."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

from hemogate.gateway.analyzers.mllp import BlockScanner, block
from hemogate.gateway.analyzers.records import Unreadable, WireMessage
from hemogate.gateway.analyzers.tcp import cause_of, set_socket_options
from hemogate.gateway.lis.settings import LisSettings

_CONNECT_SECONDS = 10
# In place of MSA-1, where there is no acknowledgement.
NO_ANSWER, NOT_SENT = "no answer", "not sent"


class Answer(NamedTuple):
    """MSA-1, and what the LIS said with it."""

    code: str
    text: str

    @property
    def accepted(self) -> bool:
        return self.code in ("AA", "CA")

    @property
    def is_temporary(self) -> bool:
        """A reject or no answer may be the LIS's own trouble, so a retry may succeed. AE is about the message."""
        return self.code in ("AR", "CR", "CE", NO_ANSWER)

    @property
    def reason(self) -> str:
        return f"{self.code}: {self.text or 'no reason given'}"


HUNG_UP = Answer(NO_ANSWER, "it hung up without an acknowledgement")


class Unreachable(Exception):
    """No connection could be made, so the LIS has seen nothing. The text is the cause."""


class _Connection(asyncio.Protocol):
    """One connection. It is read all the time, since a LIS that has said CA may say more at any moment."""

    def __init__(self, on_late_answer: Callable[[str, Answer], None]) -> None:
        self.used = False
        # Whether an answer to some other message came while the latest was awaited.
        self.answered_another = False
        self._on_late_answer = on_late_answer
        self._scanner = BlockScanner()
        self._awaited: tuple[str, asyncio.Future[Answer]] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        set_socket_options(transport.get_extra_info("socket"))

    def send(self, message: bytes, control_id: str) -> asyncio.Future[Answer]:
        self.used, self._awaited = True, (control_id, asyncio.Future())
        self.answered_another = False
        self.transport.write(block(message))
        return self._awaited[1]

    def data_received(self, data: bytes) -> None:
        for received in self._scanner.feed(data):
            if (found := _read_answer(received.data)) is not None:
                about, answer = found
                # A LIS that could not parse the message cannot name it.
                if self._awaited and (about == self._awaited[0] or not (about or answer.accepted)):
                    self._settle(answer)
                else:
                    self.answered_another = True
                    self._on_late_answer(about, answer)

    def connection_lost(self, error: Exception | None) -> None:
        self._settle(HUNG_UP)

    def _settle(self, answer: Answer) -> None:
        if self._awaited and not self._awaited[1].done():
            self._awaited[1].set_result(answer)
        self._awaited = None


class Sender:
    def __init__(self, settings: LisSettings, on_late_answer: Callable[[str, Answer], None]) -> None:
        """`on_late_answer` gets MSA-2 and the answer, for any message but the one that is awaited."""
        self._settings = settings
        self._on_late_answer = on_late_answer
        self._connection: _Connection | None = None
        # How many messages went out and got no answer. The LIS may have filed any of them.
        self.unanswered = 0

    async def connect(self) -> _Connection:
        """Open a connection unless there is one, or raise `Unreachable`."""
        if self._connection is None or self._connection.transport.is_closing():
            try:
                async with asyncio.timeout(min(_CONNECT_SECONDS, self._settings.ack_timeout_seconds)):
                    _, self._connection = await asyncio.get_running_loop().create_connection(
                        lambda: _Connection(self._on_late_answer), *self._settings.host_and_port
                    )
            except (OSError, UnicodeError) as error:
                raise Unreachable(cause_of(error)) from None
        return self._connection

    async def send(self, message: bytes, control_id: str) -> Answer:
        """After `NO_ANSWER`, and after `Unreachable` too, the LIS may have the message all the same."""
        # A LIS may hang up after each message.
        was_used = (await self.connect()).used
        answer = await self._exchange(message, control_id)
        return await self._exchange(message, control_id) if was_used and answer == HUNG_UP else answer

    def close(self) -> None:
        if self._connection is not None:
            self._connection.transport.abort()

    async def _exchange(self, message: bytes, control_id: str) -> Answer:
        connection, seconds, answer = await self.connect(), self._settings.ack_timeout_seconds, None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    answer = await connection.send(message, control_id)
        finally:
            if answer is None:
                self.close()
            self.unanswered += answer in (None, HUNG_UP)
        if answer is None and connection.answered_another:
            return Answer(NO_ANSWER, f"no answer in {seconds:g} s had this message's MSH-10 in MSA-2")
        return answer or Answer(NO_ANSWER, f"it was silent for {seconds:g} s")


def _read_answer(data: bytes) -> tuple[str, Answer] | None:
    """MSA-2, which names the message, and the answer."""
    try:
        message = WireMessage(data)
    except Unreadable:
        return None
    said = (message.text(position) for position in ("MSA-3", "ERR-8", "ERR-7", "ERR-3.2", "ERR-1"))
    answer = Answer(message.text("MSA-1").upper(), next(filter(None, said), "")[:500])
    return (
        (message.text("MSA-2").lower(), answer)
        if answer.code in ("AA", "AE", "AR", "CA", "CE", "CR")
        else None
    )
