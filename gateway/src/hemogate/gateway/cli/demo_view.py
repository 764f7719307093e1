"""The demo's terminal view: the results that come back from the broker, as any subscriber sees them."""

import asyncio
from collections import Counter, deque
from typing import Any

import aiomqtt
from msgspec import json
from rich.console import Console, Group
from rich.live import Live

from hemogate.gateway.cli.display import plain, table_of
from hemogate.gateway.cli.summaries import summary
from hemogate.gateway.service import Service
from hemogate.pipelines.topics import BrokerAddress


class _View:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._counts: Counter[str] = Counter()
        self._flagged: deque[dict[str, Any]] = deque(maxlen=5)
        self._latest: dict[str, dict[str, dict[str, Any]]] = {}

    def add(self, kind: str, device: str, result: dict[str, Any]) -> None:
        self._counts[kind] += 1
        if kind != "flags":
            self._latest.setdefault(kind, {})[device] = {"device": device, **summary(result)}
        elif result["flags"]:
            self._flagged.append(summary(result))

    def render(self) -> Group:
        models = self._service.intake.engine.models.models
        versions = [f"{name} {model.version}" for name, model in models.active.items()]
        versions += [f"{name} {model.version} (proposed)" for name, model in models.proposed.items()]
        counts = ", ".join(f"{count:,} {kind}" for kind, count in self._counts.items())
        return Group(
            plain(f"Results: {counts or 'none yet'}. Models: {', '.join(versions) or 'fitting'}."),
            *([table_of(self._flagged, "flags")] if self._flagged else []),
            *(table_of(list(rows.values())[-4:], kind) for kind, rows in self._latest.items()),
        )


async def watch(service: Service, address: BrokerAddress) -> None:
    """On a terminal the view redraws in place. Piped, it is printed every two seconds."""
    view, console = _View(service), Console()
    if not console.is_terminal:
        console = Console(width=140)
    Console(stderr=True, soft_wrap=True).print(
        f"All data is simulated. Console: {service.web.url}/  Metrics: {service.web.url}/metrics  "
        f"Broker: mqtt://{address}  Ctrl-C stops."
    )

    async def draw() -> None:
        with Live(console=console, auto_refresh=False) as live:
            while True:
                await asyncio.sleep(0.25 if console.is_terminal else 2)
                if console.is_terminal:
                    live.update(view.render(), refresh=True)
                else:
                    console.print(view.render())

    async with aiomqtt.Client(address.host, address.port) as client, asyncio.TaskGroup() as group:
        group.create_task(draw())
        await client.subscribe(f"hemogate/{service.settings.site.name}/out/#")
        async for message in client.messages:
            _, _, _, kind, device = message.topic.value.split("/", 4)
            view.add(kind, device, json.decode(message.payload))
