"""Checks that inputs reach the gateway. Mosquitto grants any subscription, and then withholds what its ACL forbids."""

import secrets
import time

from hemogate.gateway.mqtt.connection import Connection

KIND = "probe"
_OPENING = b'{"probe":"'
# In seconds, as counted by `tick`.
EVERY, PATIENCE, _AFTER_REFUSAL = 5, 5, 10


def is_probe(kind: str, payload: bytes) -> bool:
    return kind == KIND and payload.startswith(_OPENING)


class InputProbe:
    """The gateway publishes a probe among the inputs, and expects it back. A real input shows the same."""

    def __init__(self, prefix: str) -> None:
        self.proven = False
        # Why it is not proven, once that is known.
        self.problem: str | None = None
        # All that the broker had for the gateway at this monotonic time has arrived.
        self.caught_up_to = 0.0
        self._prefix = prefix
        self._topic = ""
        self._sent: tuple[bytes, float] | None = None
        self._refused = False
        self._ticks = self._silent_ticks = 0

    async def begin(self, connection: Connection, user: str | None) -> None:
        """On each new connection. The shipped ACL lets an account publish inputs under its own name."""
        self._topic = f"{self._prefix}{KIND}/{user or 'gateway'}".replace("+", "_").replace("#", "_")
        if not self._refused:
            self.proven = False
            await self._first_probe(connection)

    async def tick(self, connection: Connection, *, busy: bool) -> None:
        """Call it every second. While the gateway is `busy` with inputs, a probe may be queued behind them."""
        self._ticks += 1
        if self._refused:
            # Each refused probe ends the connection, so they are sent seldom.
            if not self.proven and self._ticks >= _AFTER_REFUSAL:
                await self._first_probe(connection)
            return
        if self._sent is not None and not busy:
            self._silent_ticks += 1
        if self._silent_ticks >= PATIENCE:
            self.proven = False
            self.problem = (
                f"inputs are not arriving: a probe sent to {self._topic} did not come back; "
                f"check that the broker's ACL lets this user read {self._prefix}#, and write that topic"
            )
        if self._ticks >= EVERY and (self._sent is None or not busy):
            self._probe(connection)

    def note_input(self) -> None:
        self.proven, self.problem, self._silent_ticks = True, None, 0

    def note_probe(self, payload: bytes) -> None:
        # An earlier one may have been queued under an earlier ACL.
        if self._sent is not None and payload == self._sent[0]:
            self.caught_up_to, self._sent = self._sent[1], None
            self.note_input()

    async def _first_probe(self, connection: Connection) -> None:
        self._probe(connection)
        try:
            await connection.round_trip()
        except ConnectionError:
            self._refused = True
            self.problem = (
                f"inputs may not be arriving, since the broker refused a probe; "
                f"check that its ACL lets this user write {self._topic}, and read {self._prefix}#"
            )
            raise
        self._refused = False

    def _probe(self, connection: Connection) -> None:
        self._sent = _OPENING + secrets.token_hex(8).encode() + b'"}', time.monotonic()
        self._ticks = 0
        connection.publish(self._topic, self._sent[0])
