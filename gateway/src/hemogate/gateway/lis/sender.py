"""The connection to the LIS: one message out, and its acknowledgement back."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from hemogate.gateway.analyzers.mllp import BlockScanner, block
from hemogate.gateway.analyzers.records import Unreadable, WireMessage
from hemogate.gateway.analyzers.tcp import tune
from hemogate.gateway.lis.settings import LisSettings


class Answer(NamedTuple):
    """MSA-1, and what the LIS said with it."""

    code: str
    text: str

    @property
    def accepted(self) -> bool:
        return self.code in ("AA", "CA")

    @property
    def may_pass(self) -> bool:
        """A reject, unlike an error, may have nothing to do with the message."""
        return self.code in ("AR", "CR", "CE")


class Sender:
    def __init__(self, settings: LisSettings) -> None:
        self._settings = settings
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, message: bytes, control_id: str) -> Answer:
        """Raises `OSError` if no answer comes. The LIS may have the message all the same."""
        if self._streams is not None:
            # A LIS may hang up after each message, or when it has been idle.
            with suppress(ConnectionError):
                return await self._exchange(message, control_id)
        return await self._exchange(message, control_id)

    def close(self) -> None:
        if self._streams is not None:
            self._streams[1].transport.abort()
            self._streams = None

    async def _exchange(self, message: bytes, control_id: str) -> Answer:
        try:
            async with asyncio.timeout(self._settings.ack_timeout_seconds):
                if self._streams is None:
                    self._streams = await asyncio.open_connection(*self._settings.host_and_port)
                    tune(self._streams[1].get_extra_info("socket"))
                reader, writer = self._streams
                writer.write(block(message))
                scanner = BlockScanner()
                while data := await reader.read(65536):
                    for received in scanner.feed(data):
                        if answer := _answer_to(control_id, received.data):
                            return answer
                raise ConnectionError("it hung up without an acknowledgement")
        except BaseException:
            self.close()
            raise


def _answer_to(control_id: str, data: bytes) -> Answer | None:
    try:
        message = WireMessage(data)
    except Unreadable:
        return None
    said = (message.text(position) for position in ("MSA-3", "ERR-8", "ERR-7", "ERR-3.2", "ERR-1"))
    answer = Answer(message.text("MSA-1").upper(), next(filter(None, said), "")[:500])
    about = message.text("MSA-2")
    # A LIS that could not parse the message cannot name it.
    is_ours = about.lower() == control_id or (not about and not answer.accepted)
    return answer if is_ours and answer.code in ("AA", "AE", "AR", "CA", "CE", "CR") else None
