"""The analyzers' connections: ports that are listened on, ports that are dialled, and serial ports."""

import asyncio
import logging
import socket
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import cast

from hemogate.gateway.analyzers import unfinished
from hemogate.gateway.analyzers.astm_link import AstmLink
from hemogate.gateway.analyzers.conversation import Conversation
from hemogate.gateway.analyzers.hl7_link import Hl7Link
from hemogate.gateway.analyzers.profile import Profiles
from hemogate.gateway.analyzers.settings import AnalyzerSettings, Endpoint
from hemogate.gateway.analyzers.tcp import cause_of, set_socket_options
from hemogate.gateway.analyzers.translation import Translator
from hemogate.gateway.intake.queue import Intake
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens.settings import SpecimenSettings

log = logging.getLogger(__name__)

REFUSALS = ("not_allowed", "too_many")
_REDIAL_SECONDS = 2
_DIAL_SECONDS = 10
_LOG_EVERY_SECONDS = 60


def check_listeners(settings: AnalyzerSettings) -> list[tuple[Endpoint, Translator]]:
    """Load the profiles, and see that each endpoint has what it needs. Opens nothing."""
    profiles = Profiles(settings.profile_dir)
    if any(endpoint.mode == "serial" for endpoint in settings.endpoints) and not find_spec(
        "serial_asyncio_fast"
    ):
        raise UnusableInput("a serial port needs an extra: pip install 'hemogate[serial]'")
    return [
        (endpoint, Translator(profiles, endpoint.profile, endpoint.device)) for endpoint in settings.endpoints
    ]


class Port:
    """One endpoint and its open connections."""

    def __init__(
        self,
        endpoint: Endpoint,
        settings: AnalyzerSettings,
        new_conversation: Callable[[], Conversation],
    ) -> None:
        self.endpoint = endpoint
        # Oldest first.
        self.connections: dict[Conversation, None] = {}
        self.refused = Counter(dict.fromkeys(REFUSALS, 0))
        self._settings = settings
        self._new_conversation = new_conversation
        self._stopped = False
        self._logged_at: dict[str, float] = {}
        self._socket = self._bind() if endpoint.mode == "listen" else None

    async def run(self) -> None:
        try:
            await (self._keep_dialling() if self._socket is None else self._keep_accepting(self._socket))
        finally:
            self.stop_accepting()
            if self._socket is not None:
                self._socket.close()

    def stop_accepting(self) -> None:
        self._stopped = True
        for conversation in list(self.connections):
            conversation.close()

    def _bind(self) -> socket.socket:
        host, port = self.endpoint.host, self.endpoint.port
        try:
            server = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise UnusableInput(f"cannot listen on {self.endpoint}: {cause_of(error)}") from None
        server.setblocking(False)
        return server

    async def _keep_accepting(self, server: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        log.info(
            "%s: listening for %s on %s", self.endpoint.device, self.endpoint.protocol.upper(), self.endpoint
        )
        while True:
            try:
                connection, address = await loop.sock_accept(server)
            except OSError as error:
                self._warn("accept", f"cannot accept a connection: {cause_of(error)}")
                await asyncio.sleep(1)
                continue
            with suppress(OSError):
                if not self._stopped and self._admit(address[0]):
                    set_socket_options(connection)
                    self._track((await loop.connect_accepted_socket(self._new_conversation, connection))[1])
                    continue
            connection.close()
            # Let other tasks run during a flood of refused connections.
            await asyncio.sleep(0)

    def _admit(self, peer: str) -> bool:
        address = ip_address(peer)
        if not any(address in network for network in self._settings.allow):
            self.refused["not_allowed"] += 1
            self._warn("not_allowed", f"refused {peer}, which is not in analyzers.allow")
            return False
        if len(self.connections) >= (limit := self._settings.max_connections):
            self.refused["too_many"] += 1
            # Connections that never say anything must not lock an analyzer out.
            idle = next((other for other in self.connections if not other.has_sent_a_message), None)
            outcome = f"refused {peer}" if idle is None else "closed the oldest that has sent no message"
            self._warn("too_many", f"{limit} connections is the limit (analyzers.max_connections); {outcome}")
            if idle is None:
                return False
            del self.connections[idle]
            idle.close()
        return True

    async def _keep_dialling(self) -> None:
        while not self._stopped:
            try:
                conversation = await asyncio.wait_for(self._dial(), _DIAL_SECONDS)
            except (OSError, ValueError) as error:
                self._warn("dial", f"cannot open {self.endpoint}, and will keep trying: {cause_of(error)}")
            else:
                log.info("%s: connected to %s", self.endpoint.device, self.endpoint)
                self._logged_at.clear()
                self._track(conversation)
                await asyncio.shield(conversation.ended)
            await asyncio.sleep(_REDIAL_SECONDS)

    async def _dial(self) -> Conversation:
        loop, endpoint, conversation = asyncio.get_running_loop(), self.endpoint, self._new_conversation()
        if endpoint.mode == "serial":
            from serial_asyncio_fast import create_serial_connection

            bits, parity, stop = tuple(endpoint.format)
            await create_serial_connection(
                loop, lambda: cast(asyncio.Protocol, conversation), endpoint.host,
                baudrate=endpoint.port, bytesize=int(bits), parity=parity, stopbits=int(stop), exclusive=True,
            )  # fmt: skip
        else:
            transport, _ = await loop.create_connection(lambda: conversation, endpoint.host, endpoint.port)
            set_socket_options(transport.get_extra_info("socket"))
        return conversation

    def _track(self, conversation: Conversation) -> None:
        self.connections[conversation] = None
        conversation.ended.add_done_callback(lambda _: self.connections.pop(conversation, None))

    def _warn(self, topic: str, text: str) -> None:
        if (now := time.monotonic()) - self._logged_at.get(topic, -_LOG_EVERY_SECONDS) >= _LOG_EVERY_SECONDS:
            self._logged_at[topic] = now
            log.warning("%s: %s", self.endpoint.device, text)


class Listeners:
    """Listening ports are bound at once, so that a mistake shows before the gateway says that it is ready."""

    def __init__(
        self,
        settings: AnalyzerSettings,
        intake: Intake,
        timezone: tzinfo | None,
        data_dir: Path,
        db: sqlite3.Connection,
        specimens: SpecimenSettings,
    ) -> None:
        folder, checked = data_dir / unfinished.FOLDER, check_listeners(settings)

        def new_conversation(endpoint: Endpoint, translator: Translator) -> Conversation:
            link = Hl7Link() if endpoint.protocol == "hl7" else AstmLink()
            spool = unfinished.Spool(folder, endpoint.device)
            return Conversation(link, translator, intake, timezone, spool, specimens)

        self.ports = [
            Port(at, settings, partial(new_conversation, at, translator)) for at, translator in checked
        ]
        self._astm = [translator for endpoint, translator in checked if endpoint.protocol == "astm"]
        self._recover = partial(unfinished.recover, folder, self._astm, intake, db)
        self._intake = intake
        self._recovered = asyncio.Event()

    async def run(self) -> None:
        await self._recover()
        self._recovered.set()
        async with asyncio.TaskGroup() as group:
            for port in self.ports:
                group.create_task(port.run(), name=port.endpoint.device)
            for translator in self._astm:
                group.create_task(unfinished.store_unjoined(translator, self._intake), name="unjoined parts")

    def stop_accepting(self) -> None:
        """Take no more messages. Those under way are still stored and acknowledged."""
        for port in self.ports:
            port.stop_accepting()

    async def break_off(self, matches: Callable[[bytes], object]) -> None:
        """Close each connection whose unfinished message matches, and return once that is listed as cut off."""
        await self._recovered.wait()
        for conversation in [each for port in self.ports for each in port.connections]:
            if matches(b"\r".join(conversation.unfinished())):
                conversation.close()
                await asyncio.shield(conversation.ended)

    def forget_parts(self, is_erased: Callable[[bytes], object]) -> None:
        for translator in self._astm:
            translator.resumptions.forget(is_erased)
