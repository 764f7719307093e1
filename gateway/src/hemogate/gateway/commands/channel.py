"""How a command reaches the running gateway: a loopback port, and two secrets in a private file of the data folder.

The command shows one secret and the gateway answers with the other, so whoever takes the port of a killed gateway
is told nothing. A Unix socket would limit the length of the folder's path, and trip up programs that copy the folder.
"""

import asyncio
import logging
import os
import secrets
import socket
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct, json, msgpack

from hemogate.gateway.commands.changes import Change, StoreWriter
from hemogate.gateway.intake.engine import log_fault
from hemogate.pipelines.messages import UnusableInput

log = logging.getLogger(__name__)

FILE_NAME = "gateway.json"
_HOST = "127.0.0.1"
_GREETING_SECONDS = 10
_SECRET_BYTES = 32


class Address(Struct):
    # The folder's inode, since a copy of the folder has this file too.
    folder: int
    port: int
    command_secret: bytes
    gateway_secret: bytes


class Reply(Struct):
    value: Any = None
    problem: str | None = None


async def serve(folder: Path, store_writer: StoreWriter) -> None:
    """Carry out commands for as long as the gateway runs."""

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.CancelledError):
            shown = await asyncio.wait_for(reader.readexactly(_SECRET_BYTES), _GREETING_SECONDS)
            if secrets.compare_digest(shown, address.command_secret):
                writer.write(address.gateway_secret)
                if request := await reader.read():
                    writer.write(msgpack.encode(await _carry_out(request, store_writer)))
        writer.close()

    server = await asyncio.start_server(converse, _HOST, 0)
    port = server.sockets[0].getsockname()[1]
    address = Address(
        folder.stat().st_ino, port, secrets.token_bytes(_SECRET_BYTES), secrets.token_bytes(_SECRET_BYTES)
    )
    try:
        # A full disk must not stop the gateway.
        while not _announce(folder, address):
            await asyncio.sleep(5)
        await asyncio.Future()
    finally:
        server.close()
        with suppress(OSError):
            (folder / FILE_NAME).unlink()


def _announce(folder: Path, address: Address) -> bool:
    try:
        (folder / FILE_NAME).unlink(missing_ok=True)
        with open(folder / FILE_NAME, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(json.encode(address))
    except OSError as error:
        log.error(
            "Commands cannot reach this gateway, since %s cannot be written: %s", FILE_NAME, error.strerror
        )
        return False
    return True


async def _carry_out(request: bytes, store_writer: StoreWriter) -> Reply:
    try:
        change = msgpack.decode(request, type=Change)
    except DecodeError:
        return Reply(problem="the running gateway does not know this command; is it of another version?")
    try:
        return Reply(await change.run(store_writer))
    except UnusableInput as error:
        return Reply(problem=str(error))
    except sqlite3.Error as error:
        return Reply(problem=f"the store cannot be used: {error}")
    except Exception as error:
        log_fault("A command", error)
        return Reply(problem=f"the gateway failed on this command ({type(error).__name__}); see its log")


def call(folder: Path) -> socket.socket | None:
    """A connection to the folder's gateway, if one answers."""
    with suppress(FileNotFoundError, ConnectionError, TimeoutError, DecodeError):
        address = json.decode((folder / FILE_NAME).read_bytes(), type=Address)
        if address.folder != folder.stat().st_ino:
            return None
        with socket.create_connection((_HOST, address.port), _GREETING_SECONDS) as connection:
            connection.sendall(address.command_secret)
            with connection.makefile("rb") as answer:
                if secrets.compare_digest(answer.read(_SECRET_BYTES), address.gateway_secret):
                    return connection.dup()
    return None


def ask(connection: socket.socket, change: Change) -> Any:
    """Return what the change gives, once it is on disk. An erasure can take minutes, so there is no time limit."""
    connection.settimeout(None)
    try:
        connection.sendall(msgpack.encode(change))
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as answer:
            reply = msgpack.decode(answer.read(), type=Reply)
    except (OSError, DecodeError):
        raise UnusableInput(
            "the gateway stopped before it confirmed this; check before you repeat it"
        ) from None
    if reply.problem is not None:
        raise UnusableInput(reply.problem)
    return reply.value
