"""The demo's site: an embedded broker, a gateway with a simulated past, and live simulated devices."""

import asyncio
import logging
import socket
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from amqtt.broker import Broker

from hemogate.gateway.cli import demo_bench
from hemogate.gateway.cli.demo_view import watch
from hemogate.gateway.intake.entries import Delivery
from hemogate.gateway.service import Service
from hemogate.gateway.settings import Settings, load_settings
from hemogate.gateway.store import outbox, worklist
from hemogate.pipelines.topics import BrokerAddress
from hemogate.simulators.catalogue import SIMULATORS, find_simulator
from hemogate.simulators.events import Event, Scenario, at_speed
from hemogate.simulators.publishing import publish


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def run_demo(folder: Path, http: str, duration: float | None) -> None:
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    logging.getLogger("transitions").setLevel(logging.CRITICAL)
    bind = f"127.0.0.1:{_free_port()}"
    settings = load_settings(
        broker={"url": f"mqtt://{bind}", "protocol": "3.1.1"},
        store={"data_dir": folder, "simulated": True},
        http={"address": http},
    )
    service = Service(settings)
    service.stop_on_signals()
    anonymous = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "tcp", "bind": bind}}, "plugins": anonymous})
    await broker.start()
    if duration is not None:
        asyncio.get_running_loop().call_later(duration, service.stopping.set)
    try:
        async with asyncio.TaskGroup() as group:
            site = group.create_task(_simulate(service, settings), name="simulators")
            group.create_task(service.run(), name="gateway")
            await service.stopping.wait()
            site.cancel()
    finally:
        await broker.shutdown()


def _load_past(service: Service, events: list[Event]) -> int:
    """Commit a simulator's history as finished work. Returns the number of the last result."""
    engine, reader, now = service.intake.engine, service.intake.reader, time.time()
    engine.commit(
        [reader.read(Delivery(event.kind, event.device, event.payload, now)) for event in events], now
    )
    for _ in range(demo_bench.STEPS):
        waiting = worklist.waiting(engine.db, None, len(events))
        engine.commit([reader.read(demo_bench.next_action(tube, now)) for tube in waiting], now)
    return outbox.newest(engine.db)


async def _simulate(service: Service, settings: Settings) -> None:
    address, site = BrokerAddress.parse(settings.broker.url), settings.site.name
    start = datetime.now(UTC).replace(microsecond=0)
    scenarios = {
        kind: Scenario(start, devices=pace.demo_devices, faults=True, controls=True)
        for kind, pace in SIMULATORS.items()
    }
    assert service.link is not None
    await service.link.subscribed.wait()
    async with asyncio.TaskGroup() as group:
        group.create_task(watch(service, address), name="view")
        # The first refits run while the other histories load.
        for kind, scenario in scenarios.items():
            past = await asyncio.to_thread(list, find_simulator(kind).history(scenario))
            service.link.publisher.skip_to(await service.intake.call(partial(_load_past, service, past)))
        for kind, scenario in scenarios.items():
            events = at_speed(find_simulator(kind).traffic(scenario), SIMULATORS[kind].demo_speed)
            group.create_task(publish(events, address, site), name=kind)
