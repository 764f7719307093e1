"""One connection to the broker. asyncio owns the socket, and paho runs the session.

Messages themselves bypass paho. They go through `packets`, and a whole batch crosses the socket in one call.
Each connection has its own packet ids, so no acknowledgement meant for one can be sent on the next.
"""

import asyncio
import io
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from hemogate.gateway.mqtt import packets
from hemogate.pipelines.topics import BrokerAddress

# The broker may send this many inputs before the first is acknowledged. It bounds the batches of a backlog.
RECEIVE_MAXIMUM = 10_000
MAX_WINDOW = 1000
TIMEOUT_SECONDS = 10
# Pings go twice in each keep-alive time, so a silent broker is given up after two of those.
_MAX_UNANSWERED_PINGS = 4
_READ_BYTES = 256 * 1024
_NEVER_EXPIRES = 0xFFFFFFFF
# paho numbers its subscriptions from 1.
_PACKET_IDS = range(100, 65_536)


class Refused(ConnectionError):
    """The broker refused a request, and the text is its reason."""


class UnsupportedVersion(Refused):
    """The broker does not speak this version of MQTT."""


class TooLarge(Refused):
    """The broker has said that it takes no packet of this size."""


def reason_of(code: int) -> str:
    try:
        return str(ReasonCode(PacketTypes.PUBACK, identifier=code))
    except (KeyError, ValueError):
        return f"code {code}"


class _Buffers:
    """The bytes to and from paho, behind the methods of a socket."""

    def __init__(self) -> None:
        self.inbound = io.BytesIO()
        self.outbound = bytearray()

    def recv(self, size: int) -> bytes:
        if data := self.inbound.read(size):
            return data
        raise BlockingIOError

    def send(self, data: bytes) -> int:
        self.outbound += data
        return len(data)

    def close(self) -> None:
        pass

    def setblocking(self, flag: bool) -> None:
        pass


class _Client(paho.Client):
    """paho has no public way to be given a socket, so pyproject.toml allows only a tested version.

    With a socket of its own, paho must read every packet. To receive, acknowledge and answer one message
    then takes 170 µs of CPU, against 14 µs for this whole package (a backlog on Mosquitto, in one run).
    """

    buffers: _Buffers

    def _create_socket(self) -> Any:
        return self.buffers


class Connection(asyncio.BufferedProtocol):
    """Set `on_message` before `open`. `closed` ends with the reason.

    `on_published` gets a packet id and a reason code. A refusal ends the connection,
    as Mosquitto 2.0.11 and RabbitMQ do anyway.
    """

    def __init__(self, client_id: str, version_5: bool) -> None:
        self.on_message: Callable[[str, bytes, int], None] = lambda topic, payload, packet_id: None
        self.on_published: Callable[[int, int], None] = lambda packet_id, code: None
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[ConnectionError] = self._loop.create_future()
        # How many publications may be unconfirmed: at most the broker's Receive Maximum.
        self.window = MAX_WINDOW
        self.session_present = False
        self.version_5 = version_5
        self._largest_packet = float("inf")
        self._keepalive_seconds = 0
        self._unanswered_pings = 0
        self._pings: deque[Callable[[], None]] = deque()
        self._reading = True
        self._reply: asyncio.Future[None] = self._loop.create_future()
        self._transport: asyncio.Transport | None = None
        self._buffers = _Buffers()
        self._received = bytearray()
        # asyncio would otherwise map and unmap this much memory for each read.
        self._read_buffer = memoryview(bytearray(_READ_BYTES))
        self._packet_ids = cycle(_PACKET_IDS)
        client = self._client = _Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version_5 else False,
            protocol=paho.MQTTv5 if version_5 else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        client.buffers = self._buffers
        client.on_connect = self._connected
        client.on_subscribe = lambda _, __, ___, reasons, ____: self._replied("the subscription", reasons[0])
        client.on_disconnect = lambda _, __, ___, reason, ____: self._end(
            ConnectionError(f"disconnected: {reason}")
        )
        client.on_socket_register_write = self._flush_soon

    async def open(
        self,
        address: BrokerAddress,
        keepalive_seconds: int,
        will: tuple[str, bytes],
        tls: ssl.SSLContext | None,
    ) -> None:
        self._keepalive_seconds = keepalive_seconds
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await self._loop.create_connection(lambda: self, address.host, address.port, ssl=tls)
            if address.username:
                self._client.username_pw_set(address.username, address.password)
            self._client.will_set(*will, qos=1, retain=True)
            options: dict[str, Any] = {}
            if self.version_5:
                properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
                properties.SessionExpiryInterval = _NEVER_EXPIRES
                properties.ReceiveMaximum = RECEIVE_MAXIMUM
                options = {"clean_start": False, "properties": properties}
            self._client.connect(address.host, address.port, keepalive_seconds, **options)
            await self._await_reply()
        self._keep_alive()

    async def subscribe(self, topic_filter: str, qos: int = 1) -> None:
        self._client.subscribe(topic_filter, qos=qos)
        await self._await_reply()

    def unsubscribe(self, topic_filter: str) -> None:
        self._client.unsubscribe(topic_filter)

    async def round_trip(self) -> None:
        """Return once the broker has read all that was sent, and has kept the connection."""
        self.ping(lambda: None if self._reply.done() else self._reply.set_result(None))
        await self._await_reply()

    def ping(self, on_answer: Callable[[], None] = lambda: None) -> None:
        self._pings.append(on_answer)
        self._write(packets.PINGREQ)

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> int:
        """Returns the packet id that `on_published` will be given, or raises `TooLarge`."""
        packet_id = next(self._packet_ids)
        packet = packets.publish(topic, payload, packet_id, retain, self.version_5)
        if len(packet) > self._largest_packet:
            raise TooLarge(f"it has {len(packet):,} bytes, and the broker takes {self._largest_packet:,}")
        self._write(packet)
        return packet_id

    def acknowledge(self, packet_id: int) -> None:
        self._write(packets.puback(packet_id))

    def set_reading(self, reading: bool) -> None:
        if self._transport is not None and not self.closed.done():
            self._reading = reading
            (self._transport.resume_reading if reading else self._transport.pause_reading)()

    async def disconnect(self) -> None:
        """Send what is queued and then DISCONNECT, so that the broker drops the will."""
        self._client.disconnect()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(self.closed), 2)

    def abort(self) -> None:
        self._end(ConnectionError("given up"))
        if self._transport is not None:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._received += self._read_buffer[:nbytes]
        self._unanswered_pings = 0
        try:
            for packet, body in packets.take_packets(self._received):
                if self.closed.done():
                    break
                if packet[0] >> 4 == packets.PUBLISH:
                    self.on_message(*packets.read_publish(packet, body, self.version_5))
                elif packet[0] >> 4 == packets.PUBACK:
                    self._published(*packets.read_puback(packet, body))
                elif packet[0] >> 4 == packets.PINGRESP:
                    if self._pings:
                        self._pings.popleft()()
                else:
                    self._buffers.inbound = io.BytesIO(packet)
                    self._client.loop_read()
        except (IndexError, KeyError, ValueError):
            self._end(ConnectionError("the other end does not speak MQTT"))

    def connection_lost(self, error: Exception | None) -> None:
        self._end(ConnectionError(str(error or "the broker closed the connection")))

    def _keep_alive(self) -> None:
        """paho would do this, but version 2.1 ignores a broker's Server Keep Alive."""
        if self._unanswered_pings >= _MAX_UNANSWERED_PINGS:
            self._end(ConnectionError("the broker does not answer"))
        elif not self.closed.done():
            self._unanswered_pings += self._reading
            self.ping()
            self._loop.call_later(self._keepalive_seconds / 2, self._keep_alive)

    def _write(self, packet: bytes) -> None:
        if not self._buffers.outbound:
            self._flush_soon()
        self._buffers.outbound += packet

    def _flush_soon(self, *_: object) -> None:
        self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._client.loop_write()
        data, self._buffers.outbound = self._buffers.outbound, bytearray()
        if self._transport is not None and not self._transport.is_closing():
            self._transport.write(data)

    def _connected(self, _: Any, __: Any, flags: Any, reason: Any, properties: Any) -> None:
        self.session_present = flags.session_present
        self.window = min(MAX_WINDOW, getattr(properties, "ReceiveMaximum", MAX_WINDOW))
        self._largest_packet = getattr(properties, "MaximumPacketSize", self._largest_packet)
        self._keepalive_seconds = getattr(properties, "ServerKeepAlive", 0) or self._keepalive_seconds
        self._replied("the connection", reason)

    def _published(self, packet_id: int, code: int) -> None:
        if code >= 128:
            self._end(Refused(f"the broker refused a message: {reason_of(code)}"))
        self.on_published(packet_id, code)

    def _replied(self, request: str, reason: Any) -> None:
        if reason.is_failure:
            refusal = UnsupportedVersion if reason.value == packets.UNSUPPORTED_VERSION else Refused
            self._end(refusal(f"the broker refused {request}: {reason}"))
        elif not self._reply.done():
            self._reply.set_result(None)

    async def _await_reply(self) -> None:
        either: list[asyncio.Future[Any]] = [self._reply, self.closed]
        await asyncio.wait(either, timeout=TIMEOUT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if self.closed.done():
            raise self.closed.result()
        if not self._reply.done():
            raise ConnectionError("the broker does not answer")
        self._reply = self._loop.create_future()

    def _end(self, reason: ConnectionError) -> None:
        if not self.closed.done():
            self.closed.set_result(reason)
            if self._transport is not None:
                self._loop.call_soon(self._transport.close)
