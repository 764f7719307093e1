"""Publishing events at their due times, with QoS 1."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterable

import aiomqtt

from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.topics import BrokerAddress, topic
from hemogate.simulators.events import Event

# Unconfirmed messages at a time. Mosquitto's default allows 20.
_WINDOW = 20


async def publish(
    events: Iterable[Event],
    address: BrokerAddress,
    site: str,
    on_confirmed: Callable[[], None] = lambda: None,
    tls: ssl.SSLContext | None = None,
) -> int:
    """Returns how many the broker confirmed, which is all of them."""
    client = aiomqtt.Client(
        address.host,
        address.port,
        username=address.username,
        password=address.password,
        tls_context=(tls or ssl.create_default_context()) if address.tls else None,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )
    client.pending_calls_threshold = _WINDOW
    window, loop, confirmed = asyncio.Semaphore(_WINDOW), asyncio.get_running_loop(), 0

    async def send(event: Event) -> None:
        nonlocal confirmed
        await client.publish(topic(site, "in", event.kind, event.device), event.payload, qos=1)
        confirmed += 1
        window.release()
        on_confirmed()

    try:
        async with client, asyncio.TaskGroup() as group:
            started = loop.time()
            for event in events:
                if (early := started + event.offset_seconds - loop.time()) > 0:
                    await asyncio.sleep(early)
                await window.acquire()
                group.create_task(send(event))
    except* aiomqtt.MqttError as errors:
        failure = UnusableInput(
            f"the broker at {address} failed after {confirmed:,} messages: {errors.exceptions[0]}"
        )
    except* UnusableInput as errors:
        failure = UnusableInput(str(errors.exceptions[0]))
    else:
        return confirmed
    raise failure
